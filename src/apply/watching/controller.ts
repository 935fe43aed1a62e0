import {childController} from '../../kube/abort.js'
import type {Client} from '../../kube/client.js'
import {systemClock} from '../../kube/clock.js'
import {Exit, explain, Failure} from '../../model/failure.js'
import {someOf} from '../../model/text.js'
import {Backoff} from '../../watch/backoff.js'
import type {Context} from '../context.js'
import type {Input, InputOptions} from '../input/load.js'
import type {Pass} from '../pass.js'
import {exitOf, type Report} from '../report.js'
import {DriftWatch, type WatchOptions} from './drift.js'
import {type IsSettled, watchSources} from './sources.js'

/** Lets the events of one edit share a pass. */
const GATHERING_MS = 50
/** Keeps a fight with another controller from becoming a flood. */
const SHORTEST_GAP_MS = 500
const RETRY = 'a retry'
const POLL = 'a poll'

export interface Counts {
  events: number
  dropped: number
  passes: number
}

export interface ControllerOptions {
  readonly signal: AbortSignal
  readonly syncPeriodMs: number
  load(): Promise<Input>
  /** Called once: the set keeps its name whatever the input becomes. */
  contextFor(input: Input): Promise<Context>
  pass(context: Context, input: Input): Promise<Pass>
  /** `isRoutine` is a retry or a poll, which nothing new has caused. */
  onPass(report: Report, cause: string, isRoutine: boolean): void
  onWatching(): void
  onTrouble(message: string): void
}

/** Keeps a set applied until the signal aborts. */
export class Controller {
  private readonly causes = new Set<string>()
  private readonly backoff = new Backoff()
  private wakeUp = new AbortController()
  private isInputStale = false
  private needsRetry = false

  constructor(
    private readonly client: Client,
    private readonly sources: InputOptions,
    private readonly counts: Counts,
    private readonly options: ControllerOptions,
  ) {}

  /** Throws only at the start, where bad input or a cluster out of reach is most likely a mistake. */
  async run(): Promise<void> {
    const {options, counts} = this
    const isSettled = await watchSources(this.client, this.sources, this.watchOptions(true))
    let input = await options.load()
    const context = await options.contextFor(input)
    const drift = new DriftWatch(this.client, context.set, this.watchOptions(false))
    for (let causes = ['the start']; !options.signal.aborted; causes = await this.nextCauses()) {
      input = (this.isInputStale && (await this.reload(isSettled))) || input
      counts.passes++
      drift.hold()
      const pass = await options.pass(context, input).catch((error: unknown) => {
        if (counts.passes === 1) throw error
        return this.complain(error)
      })
      await drift.release(pass?.steps)
      if (pass)
        options.onPass(
          pass.report,
          someOf(causes),
          causes.every((cause) => cause === RETRY || cause === POLL),
        )
      if (counts.passes === 1) options.onWatching()
      this.needsRetry ||= !pass || exitOf(pass.report) !== Exit.ok
    }
  }

  /** A broken edit leaves the last good input in force. */
  private async reload(isSettled: IsSettled): Promise<Input | undefined> {
    this.isInputStale = false
    try {
      const input = await this.options.load()
      // A file that is being written again will be announced again.
      return (await isSettled()) ? input : undefined
    } catch (error) {
      this.complain(error, ' The last good input stays in force.')
      if (error instanceof Failure && error.exit !== Exit.usage) this.isInputStale = this.needsRetry = true
      return undefined
    }
  }

  private complain(error: unknown, ending = ''): undefined {
    if (!(error instanceof Failure) || this.options.signal.aborted) throw error
    this.options.onTrouble(explain(error) + ending)
  }

  private async nextCauses(): Promise<string[]> {
    const {signal} = this.options
    const earliest = performance.now() + SHORTEST_GAP_MS
    this.wakeUp = childController(signal)
    while (this.causes.size === 0 && !signal.aborted) {
      const pauseMs = this.needsRetry ? this.backoff.nextMs(new Date()) : this.options.syncPeriodMs
      await systemClock.sleep(pauseMs, this.wakeUp.signal)
      if (this.needsRetry && this.causes.size === 0) this.causes.add(RETRY)
    }
    this.wakeUp.abort()
    await systemClock.sleep(Math.max(GATHERING_MS, earliest - performance.now()), signal)
    const causes = [...this.causes]
    this.causes.clear()
    this.needsRetry = false
    return causes
  }

  private watchOptions(isSource: boolean): WatchOptions {
    const {signal, syncPeriodMs, onTrouble} = this.options
    const request = (cause: string): void => {
      this.isInputStale ||= isSource
      this.causes.add(cause)
      this.wakeUp.abort()
    }
    const onEvent = (cause?: string): void => {
      this.counts.events++
      if (cause) request(cause)
      else this.counts.dropped++
    }
    return {signal, syncPeriodMs, onTrouble, onEvent, onPoll: () => request(POLL)}
  }
}
