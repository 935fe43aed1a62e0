/** A probe takes about 10 ms of our own time, so a first wave of this size uses a fifth of the timeout. */
const TIMEOUT_MS_PER_FIRST_START = 50
const LARGEST_FIRST_WAVE = 64
const LONGEST_GATHERING_MS = 250
const STARTS_PER_TURN = 8
const MOST_ANSWERING = 48
/** A server that shakes hands and then stalls costs us nothing, so it soon stops counting. */
const LONGEST_HOLD_MS = 500
/** Well within what load balancers allow an idle connection. */
const LONGEST_DEFERRAL_MS = 5000
/** Each open connection takes about 70 KB. */
const MOST_DEFERRED = 700

/**
 * Starts probes as fast as this process can serve them, so that our own backlog never uses up a
 * cluster's timeout. Only probes that are being answered count as load: silent ones hold nobody up.
 */
export class Admission {
  private readonly waiting: (() => void)[] = []
  private readonly connected: {readonly since: number; resume(): void}[] = []
  private readonly firstWave: number
  private preparing = 0
  private answering = 0
  /** Set while the first wave is being gathered. */
  private gathering?: NodeJS.Timeout
  private isScheduled = false

  constructor(timeoutMs: number) {
    this.firstWave = Math.min(LARGEST_FIRST_WAVE, Math.ceil(timeoutMs / TIMEOUT_MS_PER_FIRST_START))
  }

  /**
   * Gives what was prepared, once it is the probe's turn. Those that are asked for together start
   * together: handshakes would otherwise hold up the reading of the last kubeconfigs.
   */
  async admit<T>(preparation: Promise<T>): Promise<T> {
    if (this.preparing++ === 0 && this.waiting.length === 0 && this.answering === 0) {
      this.gathering ??= setTimeout(() => this.startFirstWave(), LONGEST_GATHERING_MS)
    }
    await preparation.catch(() => {})
    await new Promise<void>((start) => {
      this.waiting.push(start)
      this.preparing--
      if (!this.gathering) this.schedule()
      else if (this.preparing === 0 || this.waiting.length >= this.firstWave) this.startFirstWave()
    })
    return preparation
  }

  /**
   * Runs the questions of a probe that has connected, once it is their turn. Handshakes go first, so
   * that the questions are asked while the last silent cluster's timeout runs, and not before it starts.
   */
  async ask<T>(questions: () => Promise<T>): Promise<T> {
    await new Promise<void>((resume) => {
      this.connected.push({since: performance.now(), resume})
      this.schedule()
    })
    return questions().finally(this.hold())
  }

  /** Counts a probe as load. Returns the way to stop counting it. */
  private hold(): () => void {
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

  private startFirstWave(): void {
    clearTimeout(this.gathering)
    this.gathering = undefined
    this.start(this.firstWave)
  }

  private start(count: number): void {
    for (const start of this.waiting.splice(0, count)) start()
    this.schedule()
  }

  private schedule(): void {
    if (this.isScheduled || this.waiting.length + this.connected.length === 0) return
    this.isScheduled = true
    // By then every reply that had arrived has been dealt with.
    setImmediate(() => {
      this.isScheduled = false
      if (this.answering >= MOST_ANSWERING) return
      const count = Math.min(STARTS_PER_TURN, this.firstWave)
      const deferredMs = performance.now() - (this.connected[0]?.since ?? Infinity)
      const areQuestionsDue =
        this.waiting.length === 0 || this.connected.length > MOST_DEFERRED || deferredMs > LONGEST_DEFERRAL_MS
      if (areQuestionsDue) for (const {resume} of this.connected.splice(0, count)) resume()
      this.start(areQuestionsDue ? 0 : count)
    })
  }
}
