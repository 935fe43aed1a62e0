import {childController, onAbort} from '../kube/abort.js'
import type {Client} from '../kube/client.js'
import {type Clock, systemClock} from '../kube/clock.js'
import {asUnknown} from '../kube/errors.js'
import {fieldEquals} from '../kube/paths.js'
import {type Lease, Leases} from '../model/core.js'
import {keyOf, keyText, type ObjectKey} from '../model/object.js'
import {ifPresent, type Known, present, type Seen, type Unknown} from '../model/seen.js'
import {Source} from '../watch/source.js'
import {durationMsOf, LeaseClock, RENEW_DEADLINE_MS, RETRY_PERIOD_MS} from './lease.js'
import type {RivalName} from './reconciler.js'
import {recordedShards} from './sharding.js'
import {momentNow, msSince} from './tenure.js'

export const RIVAL_LEASES: Readonly<Record<RivalName, Required<ObjectKey>>> = {
  provider: {namespace: 'capk-system', name: 'controller-leader-election-capk'},
  core: {namespace: 'capi-system', name: 'controller-leader-election-capi'},
}

export const RIVAL_NAMES: Readonly<Record<RivalName, string>> = {
  provider: "the provider's controller",
  core: 'core Cluster API',
}

/** No two clocks of one cluster are this far apart, so a Lease this old needs no watching. */
const LONG_DEAD_MS = 300_000
/** A holder that is well renews its Lease sooner than this. */
const OVERDUE_MS = RETRY_PERIOD_MS * 1.5
const FORBIDDEN_RETRY_MS = 30_000

type ReadLeases = (isLive: boolean) => Promise<Known<readonly Lease[]>>

export type RivalState =
  | {readonly is: 'starting'}
  /** `overdue` is a Lease that a hasty watch did not wait out. */
  | {readonly is: 'absent'; readonly overdue?: Lease}
  /** `deciding`: it was renewed lately, but not yet before our eyes. */
  | {
      readonly is: 'deciding' | 'live'
      readonly lease: ObjectKey
      readonly holder: string
      /** The longest that it is watched. */
      readonly durationMs: number
      /** How many of our shards it is held for. */
      readonly shards?: number
    }
  | {readonly is: 'unreadable'; readonly cause: Unknown}

interface RivalOptions {
  readonly rival: RivalName
  /** Where to look without the right to look everywhere. */
  readonly namespace?: string
  /** Takes a Lease that is missing from `namespace` for missing, although the usual one cannot be read. */
  readonly trustsNamespace: boolean
  /** For a dry run, where a wrong guess costs nothing: a holder that has missed one renewal counts as gone. */
  readonly isHasty?: boolean
  /** Whether a Lease of that name is any of our business. */
  heeds(lease: Lease): boolean
  readonly signal: AbortSignal
  onChange(state: RivalState): void
}

/** Follows whether a controller in the cluster is at work, by its Lease. It only reads. */
export class RivalWatch {
  state: RivalState = {is: 'starting'}
  /** The Leases of that name that were found. */
  leases: readonly Lease[] = []
  private readonly clocks = new Map<
    string,
    {readonly clock: LeaseClock; readonly overdueAt: number; first: 'recent' | 'long-dead' | 'superseded'}
  >()
  private read?: ReadLeases
  private expiry?: NodeJS.Timeout
  /** When the last live read that was answered began. The first list is one. */
  private readAt = momentNow()
  private refreshing?: Promise<void>

  constructor(
    private readonly management: Client,
    private readonly options: RivalOptions,
  ) {}

  /** Resolves once the Leases have been read, when the state may still be `deciding`. */
  async start(): Promise<void> {
    onAbort(this.options.signal, () => clearTimeout(this.expiry))
    const trying = childController(this.options.signal)
    const everywhere = this.source(undefined, trying.signal)
    await everywhere.start()
    if (everywhere.mode === 'by-name') trying.abort()
    const listLive = (): ReturnType<ReadLeases> =>
      this.management
        .list(Leases, {fieldSelector: this.nameSelector, signal: trying.signal})
        .then(({items}) => present(items), asUnknown)
    this.read = trying.signal.aborted
      ? this.readerByName()
      : (isLive) => (isLive ? listLive() : everywhere.list())
    await this.judge()
  }

  /** That no rival is there was last read live too long ago for a write. */
  get isStale(): boolean {
    return this.state.is === 'absent' && msSince(this.readAt) > RENEW_DEADLINE_MS
  }

  /** Makes sure of an absence, unless that was done a moment ago. Callers share one read. */
  async refresh(): Promise<void> {
    if (this.state.is !== 'absent' || msSince(this.readAt) < RETRY_PERIOD_MS) return
    this.refreshing ??= this.assess(true)
      .then((state) => state && this.enter(state))
      .finally(() => {
        this.refreshing = undefined
      })
    await this.refreshing
  }

  /** For when `heeds` has changed its mind. */
  async judge(): Promise<void> {
    let state = await this.assess(false)
    // A watch that has gone silent looks just like a rival that has stopped renewing.
    if (state?.is === 'absent' && this.state.is !== 'absent' && this.state.is !== 'starting')
      state = await this.assess(true)
    if (state && !this.options.signal.aborted) this.enter(state)
  }

  private get nameSelector(): string {
    return fieldEquals('metadata.name', RIVAL_LEASES[this.options.rival].name)
  }

  private readerByName(): ReadLeases {
    const {rival, signal, trustsNamespace} = this.options
    const {name, namespace: usual} = RIVAL_LEASES[rival]
    const readers = [...new Set([this.options.namespace ?? usual, usual])].map((namespace) => {
      let isForbidden = false
      const sleep: Clock['sleep'] = (ms, until) =>
        systemClock.sleep(isForbidden ? FORBIDDEN_RETRY_MS : ms, until)
      const source = this.source(namespace, signal, {...systemClock, sleep})
      return async (isLive: boolean): Promise<Seen<Lease>> => {
        await source.start()
        const seen = await (isLive ? source.readLive({namespace, name}) : source.get({namespace, name}))
        isForbidden = seen.is === 'unknown' && seen.why === 'forbidden'
        return seen
      }
    })
    return async (isLive) => {
      const reads = await Promise.all(readers.map((read) => read(isLive)))
      const decisive = trustsNamespace || reads[0]?.is === 'present' ? reads.slice(0, 1) : reads
      return (
        decisive.find((seen) => seen.is === 'unknown') ??
        present(reads.flatMap((seen) => ifPresent(seen) ?? []))
      )
    }
  }

  private async assess(isLive: boolean): Promise<RivalState | undefined> {
    const startedAt = momentNow()
    const leases = await this.read?.(isLive)
    if (!leases || this.options.signal.aborted) return undefined
    if (leases.is === 'unknown') {
      if (isLive) this.judgeAfter(RETRY_PERIOD_MS)
      return {is: 'unreadable', cause: leases}
    }
    if (isLive) this.readAt = startedAt
    this.leases = leases.value
    const held = leases.value.filter((lease) => lease.spec?.holderIdentity && this.options.heeds(lease))
    const tracked = held.map((lease) => ({lease, ...this.track(lease)}))
    const active = tracked.filter(({leftMs}) => leftMs > 0)
    const rival = active.find(({isRenewed}) => isRenewed) ?? active[0]
    if (!rival) return {is: 'absent', overdue: tracked.find(({isHurried}) => isHurried)?.lease}
    this.judgeAfter(Math.min(rival.leftMs + 1, LONG_DEAD_MS))
    const {lease, isRenewed} = rival
    const holder = lease.spec?.holderIdentity ?? ''
    return {
      is: isRenewed ? 'live' : 'deciding',
      lease: keyOf(lease),
      holder,
      durationMs: rival.isHurried ? Math.min(OVERDUE_MS, durationMsOf(lease)) : durationMsOf(lease),
      shards: recordedShards(lease),
    }
  }

  private judgeAfter(ms: number): void {
    clearTimeout(this.expiry)
    this.expiry = setTimeout(() => this.judgeSoon(), ms)
  }

  private judgeSoon(): void {
    this.judge().catch((error: unknown) => {
      if (!this.options.signal.aborted) throw error
    })
  }

  private track(lease: Lease): {leftMs: number; isRenewed: boolean; isHurried: boolean} {
    const id = keyText(lease.metadata)
    const ageMs =
      (this.management.server.time?.getTime() ?? Number.NaN) - Date.parse(lease.spec?.renewTime ?? '')
    const isNew = this.state.is === 'absent'
    const tracked = this.clocks.get(id) ?? {
      clock: new LeaseClock(),
      overdueAt: performance.now() + OVERDUE_MS - Math.max(0, ageMs || 0),
      first: ageMs > LONG_DEAD_MS ? 'long-dead' : isNew ? 'superseded' : 'recent',
    }
    this.clocks.set(id, tracked)
    if (tracked.clock.observe(lease)) tracked.first = 'superseded'
    const isHurried = tracked.first === 'recent' && this.options.isHasty === true
    const leftMs = tracked.first === 'long-dead' ? 0 : tracked.clock.leftMs(lease)
    return {
      leftMs: isHurried ? Math.min(leftMs, tracked.overdueAt - performance.now()) : leftMs,
      isRenewed: tracked.first === 'superseded',
      isHurried,
    }
  }

  private enter(state: RivalState): void {
    const holderOf = (of: RivalState): string => ('holder' in of ? of.holder : '')
    const isSame = state.is === this.state.is && holderOf(state) === holderOf(this.state)
    this.state = state
    if (!isSame) this.options.onChange(state)
  }

  private source(namespace: string | undefined, signal: AbortSignal, clock?: Clock): Source<Lease> {
    const judge = (): void => this.judgeSoon()
    return new Source(this.management, Leases, {
      namespace,
      fieldSelector: this.nameSelector,
      clock,
      syncPeriodMs: RETRY_PERIOD_MS,
      signal,
      onChange: judge,
      onTransition: judge,
    })
  }
}
