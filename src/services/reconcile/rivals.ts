import type {Standing} from '../../engine/guard.js'
import type {Election} from '../../engine/leader-election.js'
import {durationMsOf} from '../../engine/lease.js'
import type {Reconciler, RivalName} from '../../engine/reconciler.js'
import {RIVAL_NAMES, type RivalState, RivalWatch} from '../../engine/rival-watch.js'
import {recordedShards} from '../../engine/sharding.js'
import {Client} from '../../kube/client.js'
import type {Lease} from '../../model/core.js'
import {formatDuration} from '../../model/duration.js'
import {keyText, type ObjectKey} from '../../model/object.js'
import {capitalized, counted, someOf} from '../../model/text.js'
import {type Candidacy, electionFor, providerLease} from './election.js'

const UNDECIDED: Standing = {
  is: 'barred',
  isPending: true,
  reason: 'CheckingLease',
  message: "The rival controller's Lease is being checked.",
}

interface RivalsOptions extends Candidacy {
  isAsked(reconciler: Reconciler): boolean
}

function isOutage(state: RivalState): state is Extract<RivalState, {is: 'unreadable'}> {
  return state.is === 'unreadable' && state.cause.why === 'unreachable'
}

function objectionTo(
  rival: RivalName,
  state: RivalState,
): {reason: string; cause: string; next: string} | undefined {
  if (state.is === 'live') {
    const force = rival === 'core' ? "write only Nodes' taints and annotations" : 'write anyway'
    const purpose = state.shards
      ? ` for ${counted(state.shards, 'shard')}`
      : state.watched
        ? ` for namespace ${state.watched}`
        : ''
    return {
      reason: 'RivalLive',
      cause: `${capitalized(RIVAL_NAMES[rival])} is running: ${state.holder} holds Lease ${keyText(state.lease)}${purpose}.`,
      next: `Use --dry-run to see the plan, --nudge to have it reconcile now, or --force to ${force}.`,
    }
  }
  if (state.is !== 'unreadable') return undefined
  return {
    reason: 'RivalUnknown',
    cause: `Cannot tell whether ${RIVAL_NAMES[rival]} is running. ${state.cause.message}`,
    next: 'Or use --lease-namespace to say where its Lease is, --dry-run, --nudge, or --force to write anyway.',
  }
}

/** Keeps us from writing beside a controller that does the same job, or beside another copy of ourselves. */
export class Rivals {
  election?: Election
  /** A connection of its own, so that a renewal never queues behind the reconcilers' requests. A dry run renews nothing. */
  private readonly client: Client
  private readonly watches = new Map<RivalName, RivalWatch>()
  private readonly hasObjected = new Set<RivalName>()
  private readonly said = new Map<RivalName, string | undefined>()
  private ownLease?: ObjectKey
  private reconcilers: readonly Reconciler[] = []
  private isStarted = false

  constructor(
    management: Client,
    private readonly options: RivalsOptions,
  ) {
    const {endpoint, credentials} = management.server
    this.client = options.request.dryRun
      ? management
      : new Client(endpoint, {
          ...options.connection.options,
          name: management.server.options.name,
          credentials,
        })
  }

  get isDeciding(): boolean {
    return [...this.watches.values()].some((watch) => watch.isDeciding)
  }

  async start(reconcilers: readonly Reconciler[]): Promise<void> {
    const {request, signal} = this.options
    this.reconcilers = reconcilers
    const rivals = new Set(reconcilers.flatMap((reconciler) => this.rivalsOf(reconciler)))
    const elects = request.leaderElect || request.shard
    for (const rival of elects ? new Set<RivalName>(['provider', ...rivals]) : rivals) {
      const onChange = (state: RivalState): void => {
        if (this.isStarted) this.announce(rival, state)
      }
      this.watches.set(
        rival,
        new RivalWatch(this.client, {
          rival,
          scope: this.options.connection.scope,
          namespace: request.leaseNamespace,
          // The flag usually names the provider's namespace, which says nothing of core.
          trustsNamespace: !reconcilers.some((each) => each.rival === rival && this.isOptional(each)),
          isHasty: request.dryRun,
          heeds: (lease) => this.heedsLease(rival, lease),
          signal,
          onChange,
        }),
      )
    }
    await Promise.all([...this.watches.values()].map((watch) => watch.start()))
    if (elects) await this.enterElection()
    else if (request.mode === 'watch')
      this.options.notice(
        'Holding no Lease, so a second copy would write too. Use -A with --leader-elect to hold one.',
      )
    this.isStarted = true
    for (const [rival, {state}] of this.watches) this.announce(rival, state)
  }

  /** A watch that has gone silent shows no rival either, so a write takes a live look at the Leases. */
  async refresh(reconciler: Reconciler): Promise<void> {
    await Promise.all(this.rivalsOf(reconciler).map((rival) => this.watches.get(rival)?.refresh()))
  }

  /** Without a namespace, only a rival over the whole run counts. */
  standing(
    reconciler: Reconciler,
    namespace = this.options.connection.scope ?? '',
    isWriting = false,
  ): Standing {
    if (!this.isStarted) return UNDECIDED
    const leadership = this.election?.leadership
    if (leadership?.is === 'standing-by') return {is: 'barred', reason: 'NotLeader', message: leadership.why}
    const rival = this.rivalOver(reconciler)
    const state = rival && this.watches.get(rival)?.stateIn(namespace)
    if (state?.is === 'starting' || state?.is === 'deciding') return UNDECIDED
    if (state && isOutage(state)) {
      return {is: 'barred', isPending: true, reason: 'ManagementUnreachable', message: state.cause.message}
    }
    const isStale = (each: RivalName): boolean => {
      const watch = this.watches.get(each)
      return watch?.isStale === true && watch.stateIn(namespace).is === 'absent'
    }
    if (isWriting && this.rivalsOf(reconciler).some(isStale)) return UNDECIDED
    const objection = rival && state && objectionTo(rival, state)
    if (!objection) return {is: 'clear', term: leadership?.term}
    if (!this.options.request.force) {
      return {is: 'barred', reason: objection.reason, message: `${objection.cause} ${objection.next}`}
    }
    const mayBeLive = state?.is === 'live' || this.isOptional(reconciler)
    return {is: mayBeLive ? 'limited' : 'clear', term: leadership?.term}
  }

  /** Core Cluster API is nearly always running, so work that is left to it is no refusal unless it was asked for. */
  isOptional(reconciler: Reconciler): boolean {
    return reconciler.rival === 'core' && !this.options.isAsked(reconciler)
  }

  /** Call it once all writing has stopped. */
  async close(): Promise<void> {
    await this.election?.release()
    this.client.close()
  }

  private heedsRival(reconciler: Reconciler): boolean {
    const {nudge, dryRun, force} = this.options.request
    if (nudge) return false
    if (force) return reconciler.rival === 'core'
    // A dry run leaves out what a real run would leave to core.
    return !dryRun || this.isOptional(reconciler)
  }

  /** Upstream's provider leaves core's work alone, but our shards take that on too. */
  private rivalsOf(reconciler: Reconciler): RivalName[] {
    const {rival} = reconciler
    if (!rival || !this.heedsRival(reconciler)) return []
    const {force, dryRun} = this.options.request
    return rival === 'core' && !force && !dryRun ? [rival, 'provider'] : [rival]
  }

  private heedsLease(rival: RivalName, lease: Lease): boolean {
    if (rival !== 'provider') return true
    // Who holds the one that we compete for is the election's business.
    if (this.ownLease && keyText(this.ownLease) === keyText(lease.metadata)) return false
    return this.reconcilers.some((each) => each.rival === rival) || recordedShards(lease) !== undefined
  }

  /** The rival that has the say over a reconciler now. */
  private rivalOver(reconciler: Reconciler): RivalName | undefined {
    const [own, other] = this.rivalsOf(reconciler)
    const state = other && this.watches.get(other)?.state
    return state && 'shards' in state && state.shards ? other : own
  }

  private async enterElection(): Promise<void> {
    const provider = this.watches.get('provider')
    const lease = providerLease(provider?.leases ?? [], this.options)
    this.ownLease = lease
    await provider?.judge()
    this.election = electionFor(this.client, lease, this.options)
    await this.election.start()
  }

  private announce(rival: RivalName, state: RivalState): void {
    const affected = this.reconcilers.filter((reconciler) => this.rivalOver(reconciler) === rival)
    const text =
      affected.length > 0 || state.is === 'deciding' ? this.noticeOf(rival, state, affected) : undefined
    // Each of many controllers that watch one namespace changes the state, but seldom the words.
    if (text && text !== this.said.get(rival)) this.options.notice(text)
    this.said.set(rival, text)
    this.options.onChange()
  }

  private noticeOf(rival: RivalName, state: RivalState, affected: readonly Reconciler[]): string | undefined {
    const {force, mode} = this.options.request
    const isOptional = affected.every((reconciler) => this.isOptional(reconciler))
    if (state.is === 'deciding') {
      return `Watching Lease ${keyText(state.lease)} for up to ${formatDuration(state.durationMs)}, to see whether ${state.holder} renews it.`
    }
    if (state.is === 'absent' && state.overdue) {
      const {metadata} = state.overdue
      return `Lease ${keyText(metadata)} is overdue, so this plan takes ${RIVAL_NAMES[rival]} for stopped. A real run first watches it for up to ${formatDuration(durationMsOf(state.overdue))}.`
    }
    if (isOutage(state) && (isOptional || mode === 'once')) return undefined
    const objection = objectionTo(rival, state)
    if (!objection)
      return this.hasObjected.delete(rival) ? `Resuming: ${RIVAL_NAMES[rival]} is not running.` : undefined
    this.hasObjected.add(rival)
    if (force)
      return state.is === 'live' || isOptional
        ? `${objection.cause} Only Nodes' taints and annotations are written beside it.`
        : undefined
    if (state.is === 'live' && state.watched && this.options.connection.scope === undefined) {
      const namespaces = [state, ...state.others].flatMap(({watched}) => watched ?? []).sort()
      return `${capitalized(RIVAL_NAMES[rival])} holds a Lease for ${someOf(namespaces)}, so its work in ${namespaces.length > 1 ? 'those namespaces' : 'that namespace'} is left to it.`
    }
    if (isOptional) return `${objection.cause} The Nodes of Machines and MachinePools are left to it.`
    return mode === 'watch' || isOutage(state)
      ? `Standing by. ${objection.cause}`
      : `${objection.cause} ${objection.next}`
  }
}
