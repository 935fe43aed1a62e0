import {childController} from '../kube/abort.js'
import {NetworkError} from '../kube/errors.js'
import {formatDuration} from '../model/duration.js'

/** Ends a probe's work when its time is up. */
export class Deadline {
  /** The timeout as text, once it has run out. */
  expired?: string
  private readonly controller: AbortController
  private timer?: NodeJS.Timeout
  private endsAt = 0

  constructor(
    private readonly ms: number,
    parent: AbortSignal,
  ) {
    this.controller = childController(parent)
    this.restart()
  }

  get signal(): AbortSignal {
    return this.controller.signal
  }

  /** 0 means no limit. */
  restart(ms = this.ms): void {
    clearTimeout(this.timer)
    if (ms > 0) this.expireIn(ms, ms)
  }

  /** Stops the clock for a wait of our own making. */
  async excusing<T>(wait: Promise<T>): Promise<T> {
    clearTimeout(this.timer)
    const leftMs = this.endsAt - performance.now()
    const result = await wait
    this.expireIn(Math.max(1, leftMs), this.ms)
    return result
  }

  end(): void {
    clearTimeout(this.timer)
    this.controller.abort(null)
  }

  private expireIn(leftMs: number, wholeMs: number): void {
    this.endsAt = performance.now() + leftMs
    this.timer = setTimeout(() => {
      this.expired = formatDuration(wholeMs)
      this.controller.abort(new NetworkError('timeout', `no answer within ${this.expired}`))
    }, leftMs)
  }
}
