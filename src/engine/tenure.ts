import {childController} from '../kube/abort.js'
import {type Clock, systemClock} from '../kube/clock.js'
import {RENEW_DEADLINE_MS} from './lease.js'

export type Leadership =
  | {readonly is: 'leading' /** Aborts when we may no longer write. */; readonly term: AbortSignal}
  | {readonly is: 'standing-by'; readonly why: string}

/** By both clocks: timers stand still while a laptop sleeps, and the wall clock can be set back. */
export interface Moment {
  readonly wallMs: number
  readonly elapsedMs: number
}

export function momentNow(clock: Clock = systemClock): Moment {
  return {wallMs: clock.now().getTime(), elapsedMs: performance.now()}
}

export function msSince(from: Moment, clock?: Clock): number {
  const now = momentNow(clock)
  return Math.max(now.wallMs - from.wallMs, now.elapsedMs - from.elapsedMs)
}

interface TenureOptions {
  /** Why we stand by, once the time has run out. */
  readonly lapse: string
  readonly clock?: Clock
  onChange(leadership: Leadership): void
}

/** The right to write that a Lease's renewal gives. It runs out well before anybody else may take that Lease. */
export class Tenure {
  private state: Leadership = {is: 'standing-by', why: 'The election has not begun.'}
  private term?: {readonly ending: AbortController; readonly from: Moment; readonly timer: NodeJS.Timeout}

  constructor(private readonly options: TenureOptions) {}

  /** Looks at the clocks, since a process that was paused may get here before its timers do. */
  get leadership(): Leadership {
    if (this.term && this.leftMs(this.term.from) <= 0) this.standBy(this.options.lapse)
    return this.state
  }

  now(): Moment {
    return momentNow(this.options.clock)
  }

  /** Others count a Lease's life from when its renewal landed, so `from` must be no later than that. */
  extend(from: Moment): void {
    const wasLeading = this.leadership.is === 'leading'
    const leftMs = this.leftMs(from)
    if (leftMs <= 0) return
    const ending = this.term?.ending ?? childController()
    clearTimeout(this.term?.timer)
    this.term = {ending, from, timer: setTimeout(() => this.standBy(this.options.lapse), leftMs)}
    if (wasLeading) return
    this.state = {is: 'leading', term: ending.signal}
    this.options.onChange(this.state)
  }

  standBy(why: string): void {
    if (this.state.is === 'standing-by' && this.state.why === why) return
    this.end(why)
    this.options.onChange(this.state)
  }

  /** Tells nobody. */
  end(why = 'The run has ended.'): void {
    const {term} = this
    this.state = {is: 'standing-by', why}
    this.term = undefined
    clearTimeout(term?.timer)
    term?.ending.abort()
  }

  private leftMs(from: Moment): number {
    return RENEW_DEADLINE_MS - msSince(from, this.options.clock)
  }
}
