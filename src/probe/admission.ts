const STARTS_PER_TURN = 8
const MOST_ANSWERING = 48
/** A server that shakes hands and then stalls costs us nothing, so it soon stops counting. */
const LONGEST_HOLD_MS = 500

/**
 * Starts probes as fast as this process can serve them, so that our own backlog never uses up a
 * cluster's timeout. Only probes that are being answered count as load: silent ones hold nobody up.
 */
export class Admission {
  private readonly waiting: (() => void)[] = []
  private answering = 0
  private isScheduled = false

  turn(): Promise<void> {
    return new Promise((start) => {
      this.waiting.push(start)
      this.schedule()
    })
  }

  /** Counts a probe as load. Returns the way to stop counting it. */
  hold(): () => void {
    let isHeld = true
    const release = (): void => {
      if (!isHeld) return
      isHeld = false
      clearTimeout(timer)
      this.answering--
      this.schedule()
    }
    const timer = setTimeout(release, LONGEST_HOLD_MS)
    this.answering++
    return release
  }

  private schedule(): void {
    if (this.isScheduled || this.waiting.length === 0) return
    this.isScheduled = true
    // By then every reply that had arrived has been dealt with.
    setImmediate(() => {
      this.isScheduled = false
      if (this.answering >= MOST_ANSWERING) return
      for (const start of this.waiting.splice(0, STARTS_PER_TURN)) start()
      this.schedule()
    })
  }
}
