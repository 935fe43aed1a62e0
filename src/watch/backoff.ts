const FIRST_MS = 800
const LONGEST_MS = 30_000
const RESET_AFTER_MS = 120_000

/** client-go's back-off for watches: it doubles, adds up to as much again, and starts over after a calm spell. */
export class Backoff {
  private failures = 0
  private lastFailureAt = 0

  nextMs(now: Date): number {
    if (now.getTime() - this.lastFailureAt > RESET_AFTER_MS) this.failures = 0
    this.lastFailureAt = now.getTime()
    return Math.min(LONGEST_MS, FIRST_MS * 2 ** this.failures++) * (1 + Math.random())
  }

  reset(): void {
    this.failures = 0
  }
}
