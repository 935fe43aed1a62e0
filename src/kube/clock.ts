import {onAbort} from './abort.js'

export interface Clock {
  now(): Date
  /** Resolves after the time, or as soon as the signal aborts. It never rejects. */
  sleep(ms: number, signal?: AbortSignal): Promise<void>
}

export const systemClock: Clock = {
  now: () => new Date(),
  // Node's own would build an error, stack and all, for each sleep that is cut short.
  sleep: (ms, signal) =>
    new Promise((resolve) => {
      const timer = setTimeout(() => {
        stopListening()
        resolve()
      }, ms)
      const stopListening = onAbort(signal, () => {
        clearTimeout(timer)
        resolve()
      })
    }),
}

/** Up to a tenth less, so that loops drift apart and "within one period" stays true. */
export function jittered(periodMs: number): number {
  return periodMs * (1 - Math.random() / 10)
}
