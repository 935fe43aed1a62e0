import {randomUUID} from 'node:crypto'
import {hostname} from 'node:os'
import {childController} from '../kube/abort.js'
import type {Client} from '../kube/client.js'
import {type Clock, systemClock} from '../kube/clock.js'
import {isApiError} from '../kube/errors.js'
import {type Lease, Leases} from '../model/core.js'
import {explain, Failure} from '../model/failure.js'
import {keyText, type ObjectKey} from '../model/object.js'
import {LEASE_DURATION_MS, LeaseClock, microTime, RENEW_DEADLINE_MS, RETRY_PERIOD_MS} from './lease.js'

const CANDIDATE_JITTER = 1.2

export type Leadership =
  | {readonly is: 'leading' /** Aborts when we may no longer write. */; readonly term: AbortSignal}
  | {readonly is: 'standing-by'; readonly why: string}

export interface ElectionOptions {
  readonly lease: ObjectKey
  readonly signal: AbortSignal
  readonly clock?: Clock
  onChange(leadership: Leadership): void
}

/** Competes for a Lease as client-go does, but stands by again, rather than exiting, when it is lost. */
export class LeaderElection {
  readonly identity = `${hostname()}_${randomUUID()}`
  private readonly clock: Clock
  private readonly leaseClock = new LeaseClock()
  private state: Leadership = {is: 'standing-by', why: 'The election has not begun.'}
  private term?: {readonly ending: AbortController; wallMs: number; elapsedMs: number; timer?: NodeJS.Timeout}
  private campaign?: Promise<void>

  constructor(
    private readonly client: Client,
    private readonly options: ElectionOptions,
  ) {
    this.clock = options.clock ?? systemClock
  }

  /** Checked against both clocks: timers stand still while a laptop sleeps, and the wall clock can be set back. */
  get leadership(): Leadership {
    const {term} = this
    const ageMs =
      term && Math.max(this.clock.now().getTime() - term.wallMs, performance.now() - term.elapsedMs)
    if (ageMs !== undefined && ageMs >= RENEW_DEADLINE_MS) this.lapse()
    return this.state
  }

  /** Makes the first attempt, so that a missing right or namespace is an error, and goes on in the background. */
  async start(): Promise<void> {
    await this.attempt()
    this.campaign = this.keepTrying()
  }

  /** Call it once the signal has aborted and all writing has stopped. */
  async release(): Promise<void> {
    await this.campaign
    this.endTerm()
    const signal = AbortSignal.timeout(RETRY_PERIOD_MS)
    try {
      const lease = await this.client.get(Leases, this.options.lease, {signal})
      if (lease?.spec?.holderIdentity !== this.identity) return
      const now = microTime(this.clock.now())
      const spec = {
        ...lease.spec,
        holderIdentity: '',
        leaseDurationSeconds: 1,
        acquireTime: now,
        renewTime: now,
      }
      await this.client.update(Leases, {...lease, spec}, {signal})
    } catch (error) {
      // It then runs out by itself.
      if (!(error instanceof Failure) && !signal.aborted) throw error
    }
  }

  private async keepTrying(): Promise<void> {
    const {signal} = this.options
    while (!signal.aborted) {
      await this.clock.sleep(RETRY_PERIOD_MS * (this.term ? 1 : 1 + Math.random() * CANDIDATE_JITTER), signal)
      await this.attempt().catch((error: unknown) => {
        if (!signal.aborted && this.leadership.is !== 'leading') this.standBy(explain(error))
      })
    }
  }

  private async attempt(): Promise<void> {
    const call = childController(this.options.signal)
    const overdue = new Failure(`Lease ${keyText(this.options.lease)} could not be renewed in time.`)
    const deadline = setTimeout(() => call.abort(overdue), RENEW_DEADLINE_MS / 2)
    // Others may count the Lease's life from the moment the write lands, so ours counts from before it.
    const startedAt = {wallMs: this.clock.now().getTime(), elapsedMs: performance.now()}
    try {
      if (await this.claim(call.signal)) this.lead(startedAt)
    } catch (error) {
      if (!isApiError(error, 'conflict', 'already-exists')) throw error
    } finally {
      clearTimeout(deadline)
      call.abort()
    }
  }

  private async claim(signal: AbortSignal): Promise<boolean> {
    const current = await this.client.get(Leases, this.options.lease, {signal})
    const holder = current?.spec?.holderIdentity
    if (current) this.leaseClock.observe(current)
    if (current && holder && holder !== this.identity && this.leaseClock.leftMs(current) > 0) {
      this.standBy(`Lease ${keyText(this.options.lease)} is held by ${holder}.`)
      return false
    }
    const now = microTime(this.clock.now())
    const tenure =
      holder === this.identity
        ? {}
        : {acquireTime: now, leaseTransitions: current ? (current.spec?.leaseTransitions ?? 0) + 1 : 0}
    const spec = {
      ...current?.spec,
      ...tenure,
      holderIdentity: this.identity,
      leaseDurationSeconds: LEASE_DURATION_MS / 1000,
      renewTime: now,
    }
    const lease: Lease = {metadata: this.options.lease, ...current, spec}
    await (current
      ? this.client.update(Leases, lease, {signal})
      : this.client.create(Leases, lease, {signal}))
    return true
  }

  private lead(renewedAt: {wallMs: number; elapsedMs: number}): void {
    const wasLeading = this.leadership.is === 'leading'
    const ending = this.term?.ending ?? childController()
    clearTimeout(this.term?.timer)
    const leftMs = renewedAt.elapsedMs + RENEW_DEADLINE_MS - performance.now()
    this.term = {ending, ...renewedAt, timer: setTimeout(() => this.lapse(), leftMs)}
    if (wasLeading) return
    this.state = {is: 'leading', term: ending.signal}
    this.options.onChange(this.state)
  }

  private lapse(): void {
    this.standBy(`Lease ${keyText(this.options.lease)} was not renewed in time.`)
  }

  private standBy(why: string): void {
    const isNews = this.state.is === 'leading' || this.state.why !== why
    this.state = {is: 'standing-by', why}
    this.endTerm()
    if (isNews) this.options.onChange(this.state)
  }

  private endTerm(): void {
    clearTimeout(this.term?.timer)
    this.term?.ending.abort()
    this.term = undefined
  }
}
