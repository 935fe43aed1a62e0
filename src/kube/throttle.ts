import pLimit, {type LimitFunction} from 'p-limit'
import {systemClock} from './clock.js'

export interface Load {
  /** Requests at once. Watches do not count. */
  readonly concurrency?: number
  readonly qps?: number
  readonly burst?: number
}

export const DEFAULT_CONCURRENCY = 16

/** Bounds the load on one server. A 429 halves the requests at once, and successes win them back. */
export class Throttle {
  private readonly ceiling: number
  private readonly limit: LimitFunction
  private allowed: number
  private pausedUntil = 0
  /** When the rate limit's bucket is full again. */
  private refilledAt = 0

  constructor(private readonly load: Load) {
    this.ceiling = load.concurrency ?? DEFAULT_CONCURRENCY
    this.allowed = this.ceiling
    this.limit = pLimit(this.ceiling)
  }

  get isBusy(): boolean {
    return this.limit.activeCount + this.limit.pendingCount > 0
  }

  run<T>(work: () => Promise<T>, signal: AbortSignal): Promise<T> {
    return this.limit(async () => {
      const delayMs = Math.max(this.takeToken(), this.pausedUntil - performance.now())
      if (delayMs > 0) await systemClock.sleep(delayMs, signal)
      signal.throwIfAborted()
      const result = await work()
      if (this.allowed < this.ceiling) this.allow(this.allowed + 1 / this.allowed)
      return result
    })
  }

  slowDown(pauseMs: number): void {
    const now = performance.now()
    // The requests that were under way together count as one refusal.
    if (now >= this.pausedUntil) this.allow(this.allowed / 2)
    this.pausedUntil = Math.max(this.pausedUntil, now + pauseMs)
  }

  private allow(requests: number): void {
    this.allowed = Math.min(this.ceiling, Math.max(1, requests))
    this.limit.concurrency = Math.floor(this.allowed)
  }

  private takeToken(): number {
    const {qps} = this.load
    if (!qps) return 0
    const now = performance.now()
    const intervalMs = 1000 / qps
    this.refilledAt = Math.max(this.refilledAt, now) + intervalMs
    return this.refilledAt - (this.load.burst ?? Math.ceil(qps)) * intervalMs - now
  }
}
