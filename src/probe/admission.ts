import pLimit, {type LimitFunction} from 'p-limit'
import {Slots} from './slots.js'

/** A probe takes up to 10 ms of our own time, so a first wave of this size uses a fifth of the timeout. */
const TIMEOUT_MS_PER_FIRST_START = 50
const LARGEST_FIRST_WAVE = 64
const LONGEST_GATHERING_MS = 250
const STEPS_PER_TURN = 8
/** How many at once, and for how many milliseconds one counts. */
const DIALLING = [64, 250] as const
const ANSWERING = [48, 500] as const
const TUNNELLING = [16, 750] as const
/** Well within what load balancers allow an idle connection. */
const LONGEST_DEFERRAL_MS = 8000
/** Each open connection takes about 70 KB. */
const MOST_DEFERRED = 900

type Release = () => void

/**
 * Lets probes take each costly step as fast as this process can serve them, so that our own backlog
 * waits here, where no timeout runs, and not in sockets, where it would look like a slow cluster.
 */
export class Admission {
  private readonly toStart: (() => void)[] = []
  private readonly toShakeHands: (() => void)[] = []
  private readonly toAsk: {readonly since: number; resume(): void}[] = []
  private readonly dialling = new Slots(...DIALLING, () => this.schedule())
  private readonly answering = new Slots(...ANSWERING, () => this.schedule())
  private readonly tunnels = new Map<string, LimitFunction>()
  private readonly firstWave: number
  private preparing = 0
  /** Set while the first wave is being gathered. */
  private gathering?: NodeJS.Timeout
  private freeHandshakes = 0
  private isScheduled = false

  constructor(timeoutMs: number) {
    this.firstWave = Math.min(LARGEST_FIRST_WAVE, Math.ceil(timeoutMs / TIMEOUT_MS_PER_FIRST_START))
  }

  /**
   * The turn to dial, once the preparation has settled. Probes that are asked for together start
   * together: handshakes would otherwise hold up the reading of the last kubeconfigs.
   */
  async start(preparation: Promise<unknown>): Promise<Release> {
    if (this.preparing++ === 0 && this.isIdle) {
      this.gathering ??= setTimeout(() => this.startFirstWave(), LONGEST_GATHERING_MS)
    }
    await preparation.catch(() => {})
    return new Promise((resolve) => {
      this.toStart.push(() => resolve(this.dialling.take()))
      this.preparing--
      if (!this.gathering) this.schedule()
      else if (this.preparing === 0 || this.toStart.length >= this.firstWave) this.startFirstWave()
    })
  }

  /** The turn to open a tunnel. Each costs its infra cluster a connection, so each of those has a queue. */
  tunnel(infraServer: string): Promise<Release> {
    const [most, longestHoldMs] = TUNNELLING
    const limit = this.tunnels.get(infraServer) ?? pLimit(most)
    this.tunnels.set(infraServer, limit)
    return new Promise((enter) => {
      const hold = (leave: Release): void => {
        setTimeout(leave, longestHoldMs).unref()
        enter(leave)
      }
      void limit(() => new Promise<void>(hold))
    })
  }

  async handshake(): Promise<void> {
    if (this.freeHandshakes-- > 0) return
    await new Promise<void>((resume) => {
      this.toShakeHands.push(resume)
      this.schedule()
    })
  }

  /** Comes last, so that questions are asked while the last silent cluster's timeout runs, not before it starts. */
  ask(): Promise<Release> {
    return new Promise((resolve) => {
      this.toAsk.push({since: performance.now(), resume: () => resolve(this.answering.take())})
      this.schedule()
    })
  }

  private get isIdle(): boolean {
    return this.toStart.length + this.toShakeHands.length + this.toAsk.length === 0
  }

  private startFirstWave(): void {
    clearTimeout(this.gathering)
    this.gathering = undefined
    const wave = this.toStart.splice(0, Math.min(this.firstWave, this.dialling.free))
    this.freeHandshakes = wave.length
    for (const resume of wave) resume()
    this.schedule()
  }

  private schedule(): void {
    if (this.isScheduled || this.isIdle) return
    this.isScheduled = true
    // By then every reply that had arrived has been dealt with.
    setImmediate(() => {
      this.isScheduled = false
      const steps = this.nextSteps(Math.min(STEPS_PER_TURN, this.firstWave, this.answering.free))
      for (const resume of steps) resume()
      if (steps.length > 0) this.schedule()
    })
  }

  private nextSteps(most: number): (() => void)[] {
    const {toStart, toShakeHands, toAsk} = this
    const deferredMs = performance.now() - (toAsk[0]?.since ?? Infinity)
    const areQuestionsDue = toAsk.length > MOST_DEFERRED || deferredMs > LONGEST_DEFERRAL_MS
    if (!areQuestionsDue) {
      if (toShakeHands.length > 0) return toShakeHands.splice(0, most)
      const starts = this.gathering ? [] : toStart.splice(0, Math.min(most, this.dialling.free))
      if (starts.length > 0) return starts
    }
    return toAsk.splice(0, most).map(({resume}) => resume)
  }
}
