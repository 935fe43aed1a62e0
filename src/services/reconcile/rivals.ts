import type {Standing} from '../../engine/guard.js'
import {LeaderElection} from '../../engine/leader-election.js'
import type {Reconciler, RivalName} from '../../engine/reconciler.js'
import {RIVAL_LEASES, type RivalState, RivalWatch} from '../../engine/rival-watch.js'
import {Client} from '../../kube/client.js'
import {formatDuration} from '../../model/duration.js'
import {keyText, type ObjectKey} from '../../model/object.js'
import {capitalized} from '../../model/text.js'
import type {Connection} from '../connection.js'
import type {ReconcileRequest} from './request.js'

const NAMES: Readonly<Record<RivalName, string>> = {
  provider: "the provider's controller",
  core: 'core Cluster API',
}
const UNDECIDED: Standing = {
  is: 'barred',
  isPending: true,
  reason: 'CheckingLease',
  message: "The rival controller's Lease is being checked.",
}

export interface RivalsOptions {
  readonly request: ReconcileRequest
  readonly connection: Connection
  isAsked(reconciler: Reconciler): boolean
  readonly signal: AbortSignal
  notice(text: string): void
  /** Standings may have changed. */
  onChange(): void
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
    return {
      reason: 'RivalLive',
      cause: `${capitalized(NAMES[rival])} is running: ${state.holder} holds Lease ${keyText(state.lease)}.`,
      next: `Use --dry-run to see the plan, --nudge to have it reconcile now, or --force to ${force}.`,
    }
  }
  if (state.is !== 'unreadable') return undefined
  return {
    reason: 'RivalUnknown',
    cause: `Cannot tell whether ${NAMES[rival]} is running. ${state.cause.message}`,
    next: 'Or use --lease-namespace to say where its Lease is, --dry-run, --nudge, or --force to write anyway.',
  }
}

/** Keeps us from writing beside a controller that does the same job, or beside another copy of ourselves. */
export class Rivals {
  /** A connection of its own, so that a renewal never queues behind the reconcilers' requests. */
  private readonly client: Client
  private readonly watches = new Map<RivalName, RivalWatch>()
  private readonly hasObjected = new Set<RivalName>()
  private election?: LeaderElection
  private ownLease?: ObjectKey
  private reconcilers: readonly Reconciler[] = []
  private isStarted = false

  constructor(
    management: Client,
    private readonly options: RivalsOptions,
  ) {
    const {endpoint, credentials} = management.server
    this.client = new Client(endpoint, {
      ...options.connection.options,
      name: management.server.options.name,
      credentials,
    })
  }

  get isDeciding(): boolean {
    return [...this.watches.values()].some(({state}) => state.is === 'starting' || state.is === 'deciding')
  }

  async start(reconcilers: readonly Reconciler[]): Promise<void> {
    const {request, signal} = this.options
    this.reconcilers = reconcilers
    const rivals = new Set(
      reconcilers.filter((reconciler) => this.heedsRival(reconciler)).map(({rival}) => rival),
    )
    for (const rival of request.leaderElect ? new Set<RivalName>(['provider', ...rivals]) : rivals) {
      const onChange = (state: RivalState): void => {
        if (this.isStarted) this.announce(rival, state)
      }
      this.watches.set(
        rival,
        new RivalWatch(this.client, {
          rival,
          namespace: request.leaseNamespace,
          // The flag usually names the provider's namespace, which says nothing of core.
          trustsNamespace: !reconcilers.some((each) => each.rival === rival && this.isOptional(each)),
          ownLease: () => this.ownLease,
          signal,
          onChange,
        }),
      )
    }
    await Promise.all([...this.watches.values()].map((watch) => watch.start()))
    if (request.leaderElect) await this.enterElection()
    else if (request.mode === 'watch')
      this.options.notice(
        'Holding no Lease, so a second copy would write too. Use --leader-elect to hold one.',
      )
    this.isStarted = true
    for (const [rival, {state}] of this.watches) this.announce(rival, state)
  }

  standing(reconciler: Reconciler): Standing {
    if (!this.isStarted) return UNDECIDED
    const leadership = this.election?.leadership
    if (leadership?.is === 'standing-by') return {is: 'barred', reason: 'NotLeader', message: leadership.why}
    const state = this.heedsRival(reconciler) ? this.watches.get(reconciler.rival)?.state : undefined
    if (state?.is === 'starting' || state?.is === 'deciding') return UNDECIDED
    if (state && isOutage(state)) {
      return {is: 'barred', isPending: true, reason: 'ManagementUnreachable', message: state.cause.message}
    }
    const objection = state && objectionTo(reconciler.rival, state)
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

  private async enterElection(): Promise<void> {
    const {request, connection, signal, notice, onChange} = this.options
    const provider = this.watches.get('provider')
    const usual = RIVAL_LEASES.provider
    const found = provider?.leases.find(({spec}) => spec?.holderIdentity) ?? provider?.leases[0]
    const namespace =
      request.leaseNamespace ??
      found?.metadata.namespace ??
      (connection.isInCluster ? connection.namespace : usual.namespace)
    const lease = {namespace, name: usual.name}
    this.ownLease = lease
    await provider?.judge()
    const election: LeaderElection = new LeaderElection(this.client, {
      lease,
      signal,
      onChange(leadership) {
        notice(
          leadership.is === 'leading'
            ? `Leading: holding Lease ${keyText(lease)} as ${election.identity}.`
            : `Standing by. ${leadership.why}`,
        )
        onChange()
      },
    })
    this.election = election
    if (!request.allNamespaces || request.objects.length > 0 || request.selector || request.only) {
      notice(
        "While this run holds the Lease, the provider's controller stands by for every namespace and object. Use -A, with no other selection, to take on all its work.",
      )
    }
    await election.start()
  }

  private announce(rival: RivalName, state: RivalState): void {
    const affected = this.reconcilers.filter(
      (reconciler) => reconciler.rival === rival && this.heedsRival(reconciler),
    )
    const text = affected.length > 0 ? this.noticeOf(rival, state, affected) : undefined
    if (text) this.options.notice(text)
    this.options.onChange()
  }

  private noticeOf(rival: RivalName, state: RivalState, affected: readonly Reconciler[]): string | undefined {
    const {force, mode} = this.options.request
    const isOptional = affected.every((reconciler) => this.isOptional(reconciler))
    if (state.is === 'deciding') {
      return isOptional
        ? undefined
        : `Watching Lease ${keyText(state.lease)} for up to ${formatDuration(state.durationMs)}, to see whether ${state.holder} renews it.`
    }
    if (isOutage(state) && (isOptional || mode === 'once')) return undefined
    const objection = objectionTo(rival, state)
    if (!objection)
      return this.hasObjected.delete(rival) ? `Resuming: ${NAMES[rival]} is not running.` : undefined
    this.hasObjected.add(rival)
    if (force)
      return state.is === 'live' || isOptional
        ? `${objection.cause} Only Nodes' taints and annotations are written beside it.`
        : undefined
    if (isOptional) return `${objection.cause} The Nodes of Machines and MachinePools are left to it.`
    return mode === 'watch' || isOutage(state)
      ? `Standing by. ${objection.cause}`
      : `${objection.cause} ${objection.next}`
  }
}
