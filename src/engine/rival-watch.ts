import {childController, onAbort} from '../kube/abort.js'
import type {Client} from '../kube/client.js'
import {type Clock, systemClock} from '../kube/clock.js'
import {asUnknown} from '../kube/errors.js'
import {fieldEquals} from '../kube/paths.js'
import {Deployments, type Lease, Leases} from '../model/core.js'
import {holderDeploymentOf, standsFor, watchedNamespaceOf} from '../model/lease-scope.js'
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

/** No two clocks of one cluster are this far apart, so a Lease this old, and well past its own duration, needs no watching. */
const LONG_DEAD_MS = 300_000
const FORBIDDEN_RETRY_MS = 30_000

const longDeadMsOf = (lease: Lease): number => Math.max(LONG_DEAD_MS, 2 * durationMsOf(lease))
/** A holder that is well renews sooner: every 2 s of 15 by default, and every 26 s of 137 on OpenShift. */
const overdueMsOf = (lease: Lease): number => Math.max(RETRY_PERIOD_MS * 1.5, durationMsOf(lease) / 5)

type ReadLeases = (isLive: boolean) => Promise<Known<readonly Lease[]>>

/** `deciding`: its Lease was renewed lately, but not yet before our eyes. */
interface Rival {
  readonly is: 'deciding' | 'live'
  readonly lease: ObjectKey
  readonly holder: string
  /** The longest that it is watched. */
  readonly durationMs: number
  /** How many of our shards it is held for. */
  readonly shards?: number
  /** The one namespace that its controller watches. Without it, the Lease stands for all. */
  readonly watched?: string
}

export type RivalState =
  | {readonly is: 'starting'}
  /** `overdue` is a Lease that a hasty watch did not wait out. */
  | {readonly is: 'absent'; readonly overdue?: Lease}
  /** The weightiest, and beside it all the others. */
  | (Rival & {readonly others: readonly Rival[]})
  | {readonly is: 'unreadable'; readonly cause: Unknown}

const rivalsIn = (state: RivalState): readonly Rival[] => ('others' in state ? [state, ...state.others] : [])
const idOf = ({lease}: Rival): string => keyText(lease)

function stateOf(rivals: readonly Rival[]): RivalState | undefined {
  const weight = ({is, watched}: Rival): number => (is === 'live' ? 2 : 0) + (watched ? 0 : 1)
  const [first, ...others] = rivals.toSorted((a, b) => weight(b) - weight(a))
  return first && {...first, others}
}

/** Whether there is a namespace, or may be one, in which no rival is at work. */
function leavesRoom(state: RivalState): boolean {
  return state.is === 'absent' || ('others' in state && rivalsIn(state).every(({watched}) => watched))
}

interface RivalOptions {
  readonly rival: RivalName
  /** The namespace that the run works in; none for all. */
  readonly scope?: string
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
  /** The Leases of that name that were found, and that stand for all namespaces. */
  leases: readonly Lease[] = []
  private readonly clocks = new Map<
    string,
    {readonly clock: LeaseClock; readonly overdueAt: number; first: 'recent' | 'long-dead' | 'superseded'}
  >()
  /** By Lease: what the controller of its holder watches. */
  private readonly scopes = new Map<string, {holder?: string; watched: Promise<string | undefined>}>()
  private looks = 0
  private lastLook = 0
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

  get isDeciding(): boolean {
    const {state} = this
    if (state.is === 'starting') return true
    const rivals = rivalsIn(state)
    const isSettledBy = (rival: Rival): boolean =>
      rivals.some(({is, watched}) => is === 'live' && (!watched || watched === rival.watched))
    return !rivals.every(isSettledBy)
  }

  /** As far as it concerns the objects of one namespace. Without one, of any. */
  stateIn(namespace: string | undefined): RivalState {
    if (!('others' in this.state)) return this.state
    return (
      stateOf(rivalsIn(this.state).filter(({watched}) => standsFor(watched, namespace))) ?? {is: 'absent'}
    )
  }

  /** That no rival is there was last read live too long ago for a write. */
  get isStale(): boolean {
    return leavesRoom(this.state) && msSince(this.readAt) > RENEW_DEADLINE_MS
  }

  /** Makes sure of an absence, unless that was done a moment ago. Callers share one read. */
  async refresh(): Promise<void> {
    if (!leavesRoom(this.state) || msSince(this.readAt) < RETRY_PERIOD_MS) return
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
    const remaining = new Set(state && rivalsIn(state).map(idOf))
    const hasLeft =
      this.state.is === 'unreadable' || rivalsIn(this.state).some((each) => !remaining.has(idOf(each)))
    if (state && leavesRoom(state) && hasLeft) state = await this.assess(true)
    if (state && !this.options.signal.aborted) this.enter(state)
  }

  private get nameSelector(): string {
    return fieldEquals('metadata.name', RIVAL_LEASES[this.options.rival].name)
  }

  private readerByName(): ReadLeases {
    const {rival, scope, signal, trustsNamespace} = this.options
    const {name, namespace: usual} = RIVAL_LEASES[rival]
    const expected = new Set([this.options.namespace ?? usual, usual])
    // A controller of this namespace alone, as under HyperShift, keeps its Lease here.
    const readers = [...new Set([...expected, scope ?? usual])].map((namespace) => {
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
      const decisive = [
        ...reads.slice(0, trustsNamespace || reads[0]?.is === 'present' ? 1 : expected.size),
        ...reads.slice(expected.size).filter((seen) => seen.is !== 'unknown' || seen.why !== 'forbidden'),
      ]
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
    const look = ++this.looks
    const scoped = await Promise.all(
      leases.value.map(async (lease) => ({lease, watched: await this.watchedBy(lease)})),
    )
    // A later look may have overtaken this one while a Deployment was read.
    if (this.options.signal.aborted || look < this.lastLook) return undefined
    this.lastLook = look
    if (isLive) this.readAt = startedAt
    this.leases = scoped.flatMap(({lease, watched}) => (watched ? [] : lease))
    const tracked = scoped
      .filter(
        ({lease, watched}) =>
          lease.spec?.holderIdentity && standsFor(watched, this.options.scope) && this.options.heeds(lease),
      )
      .map((held) => ({...held, ...this.track(held.lease)}))
    const active = tracked.filter(({leftMs}) => leftMs > 0)
    if (active.length > 0) this.judgeAfter(Math.min(...active.map(({leftMs}) => leftMs + 1), LONG_DEAD_MS))
    const rivals = active.map(
      ({lease, watched, isRenewed, isHurried}): Rival => ({
        is: isRenewed ? 'live' : 'deciding',
        lease: keyOf(lease),
        holder: lease.spec?.holderIdentity ?? '',
        durationMs: Math.min(isHurried ? overdueMsOf(lease) : Infinity, durationMsOf(lease)),
        shards: recordedShards(lease),
        watched,
      }),
    )
    return stateOf(rivals) ?? {is: 'absent', overdue: tracked.find(({isHurried}) => isHurried)?.lease}
  }

  /** Read once for each holder: other flags make another pod. */
  private watchedBy(lease: Lease): Promise<string | undefined> | undefined {
    const deployment = holderDeploymentOf(lease)
    if (!deployment) return undefined
    const id = keyText(lease.metadata)
    const holder = lease.spec?.holderIdentity
    const known = this.scopes.get(id)
    if (known && known.holder === holder) return known.watched
    const watched = this.management
      .see(Deployments, deployment, {signal: this.options.signal})
      .then((seen) => {
        if (seen.is === 'unknown' && seen.why !== 'forbidden') this.scopes.delete(id)
        return watchedNamespaceOf(ifPresent(seen))
      })
    this.scopes.set(id, {holder, watched})
    return watched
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
    const isNew = leavesRoom(this.state)
    const tracked = this.clocks.get(id) ?? {
      clock: new LeaseClock(),
      overdueAt: performance.now() + overdueMsOf(lease) - Math.max(0, ageMs || 0),
      first: ageMs > longDeadMsOf(lease) ? 'long-dead' : isNew ? 'superseded' : 'recent',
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
    const summary = (of: RivalState): string =>
      [
        of.is,
        ...rivalsIn(of)
          .map(({is, holder}) => `${is} ${holder}`)
          .sort(),
      ].join()
    const isSame = summary(state) === summary(this.state)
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
