import {setTimeout as delay} from 'node:timers/promises'

export interface Clock {
  now(): Date
  /** Resolves after the time, or as soon as the signal aborts. It never rejects. */
  sleep(ms: number, signal?: AbortSignal): Promise<void>
}

export const systemClock: Clock = {
  now: () => new Date(),
  sleep: (ms, signal) => delay(ms, undefined, {signal}).catch(() => {}),
}

/** Up to a tenth less, so that loops drift apart and "within one period" stays true. */
export function jittered(periodMs: number): number {
  return periodMs * (1 - Math.random() / 10)
}
