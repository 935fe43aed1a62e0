/** Counts work under way against a limit. Work that stalls is probably silent, so it soon stops counting. */
export class Slots {
  private used = 0

  constructor(
    private readonly limit: number,
    private readonly longestHoldMs: number,
    private readonly onFree: () => void,
  ) {}

  get free(): number {
    return Math.max(0, this.limit - this.used)
  }

  /** Returns the way to give the slot back. */
  take(): () => void {
    let isHeld = true
    const release = (): void => {
      if (!isHeld) return
      isHeld = false
      clearTimeout(timer)
      this.used--
      this.onFree()
    }
    const timer = setTimeout(release, this.longestHoldMs)
    this.used++
    return release
  }
}
