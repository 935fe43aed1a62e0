import {Controller} from '../../engine/controller.js'
import type {PassResult} from '../../engine/pass.js'
import {type Job, jobId, type Reconciler} from '../../engine/reconciler.js'
import {aborted, childController} from '../../kube/abort.js'
import {jittered, systemClock} from '../../kube/clock.js'
import {UnknownFact} from '../../kube/errors.js'
import {segment} from '../../kube/paths.js'
import {KubevirtMachines} from '../../model/capk.js'
import {Clusters, Machines} from '../../model/cluster-api.js'
import {MANAGEMENT} from '../../model/cluster-ref.js'
import {Secrets} from '../../model/core.js'
import {formatDuration} from '../../model/duration.js'
import {Exit, explain, Failure} from '../../model/failure.js'
import type {Resource} from '../../model/resource.js'
import {ClusterCache} from '../../watch/cluster-cache.js'
import {DEFAULT_SYNC_PERIOD_MS} from '../../watch/list-watch.js'
import {type Connection, connectionText, resolveConnection} from '../connection.js'
import {Disruptions} from './disruptions.js'
import {checkCandidacy} from './election.js'
import type {Item} from './item.js'
import {type Monitoring, withMonitoring} from './monitoring/serve.js'
import {nudging} from './nudge.js'
import {Ledger} from './report.js'
import type {ReconcileListener, ReconcileRequest} from './request.js'
import {Rivals} from './rivals.js'
import {awaitingMachines} from './scaling.js'
import {Selection, type Unlisted} from './selection.js'
import {confined, hostedFor} from './shard.js'
import {isEssential, readTargets, type Targets} from './targets.js'

/** A single run that lasts longer than this keeps its lists fresh, so that it still notices a pause. */
const WATCH_AFTER_MS = 2000
/** How long a run that stays waits for a remote cluster's first answer. A later answer wakes whoever needed it. */
const PATIENCE_MS = 2000
/** How long a run that is stopped goes on leaving the Events for what it has made. */
const LAST_EVENTS_MS = 2000

class Run {
  private readonly stopping: AbortController
  /** Rivals are heeded for as long as anything is written. */
  private readonly closing = childController()
  private readonly cache: ClusterCache
  private readonly selection: Selection
  private readonly rivals: Rivals
  private readonly disruptions: Disruptions
  private readonly controller: Controller
  private readonly ledger: Ledger
  /** The jobs of the first sync that have not had their pass. */
  private firstSync?: Set<string>

  constructor(
    private readonly request: ReconcileRequest,
    private readonly targets: Targets,
    private readonly connection: Connection,
    private readonly listener: ReconcileListener,
    private readonly monitoring: Monitoring,
    outerSignal: AbortSignal,
  ) {
    const {mode, dryRun, concurrency, qps, burst, syncPeriodMs} = request
    const {reconcilers, isAsked} = targets
    const follows = mode !== 'once'
    const notice = (text: string): void => listener.notice(text)
    this.stopping = childController(outerSignal)
    const {signal} = this.stopping
    this.cache = new ClusterCache(connection.endpoint, {
      ...connection.options,
      ...{concurrency, qps, burst, syncPeriodMs, readOnly: dryRun},
      keepsWhole: request.shard && hostedFor(request.shard),
      ...(follows
        ? {patienceMs: PATIENCE_MS}
        : {watchAfterMs: WATCH_AFTER_MS, byName: Selection.namesAll(targets)}),
    })
    this.ledger = new Ledger(mode !== 'watch')
    this.selection = new Selection(this.cache, targets, connection.scope, request.shard)
    this.rivals = new Rivals(this.cache.registry.management, {
      request,
      connection,
      isAsked,
      signal: this.closing.signal,
      notice,
      onChange: () => {
        this.controller.resume()
        this.stopIfFinished()
      },
    })
    this.disruptions = new Disruptions(this.cache, {
      isAllowed: request.allowDisruption,
      onRoom: (job) => this.controller.add(job),
      allowsQuorumLoss: request.allowQuorumLoss,
      dryRun,
      most: request.maxDisruptions,
      confirm: listener.confirm,
      reconcilers,
      namespace: connection.scope,
      signal,
    })
    this.controller = new Controller(this.cache, {
      ...{reconcilers, dryRun, follows, signal, notice, workersPerLane: concurrency},
      guard: {
        standing: ({reconciler, key}, isWriting) =>
          this.rivals.standing(reconciler, key.namespace, isWriting),
        refresh: (reconciler) => this.rivals.refresh(reconciler),
        admitDisruption: (job, actions) => this.disruptions.admit(job, actions),
      },
      monitor: monitoring.metrics?.queue,
      laneOf: (job) => this.selection.tenantOf(job),
      isSelected: (job) => this.selection.has(job),
      beforeFirstWrite: () => notice(`Writing to ${connectionText(connection)}.`),
      onDone: (job, result) => this.take(job, result),
      onIdle: () => this.stopIfFinished(),
    })
    monitoring.follow({cache: this.cache, rivals: this.rivals, reconcilers, concurrency})
  }

  async run(): Promise<Item[]> {
    const {signal} = this.stopping
    const starting = this.start()
    try {
      this.listener.onStart?.(() => this.ledger.progress())
      await Promise.race([starting, aborted(signal)])
      await aborted(signal)
      // An empty report would say that all is settled.
      if (!this.firstSync) throw signal.reason
    } finally {
      this.stopping.abort()
      const stopped = this.controller.stop()
      if (this.controller.owesEvents)
        await Promise.race([stopped, systemClock.sleep(LAST_EVENTS_MS, this.closing.signal)])
      this.closing.abort(signal.reason)
      this.cache.close()
      await Promise.allSettled([starting, stopped])
      await this.rivals.close()
    }
    return this.ledger.items()
  }

  private async start(): Promise<void> {
    const {mode, timeoutMs} = this.request
    if (mode === 'wait' && timeoutMs) void this.expireAfter(timeoutMs)
    if (mode !== 'watch') this.readAhead()
    await this.selection.resolve()
    const {jobs, unlisted} = await this.selection.jobs()
    this.stopping.signal.throwIfAborted()
    this.judgeUnlisted(unlisted)
    for (const job of jobs) this.ledger.expect(job)
    const atWork = this.targets.reconcilers.filter(
      (reconciler) => mode !== 'once' || jobs.some((job) => job.reconciler === reconciler),
    )
    await this.rivals.start(atWork)
    this.firstSync = new Set(jobs.map(jobId))
    this.monitoring.health.start()
    for (const job of jobs) this.controller.add(job)
    if (jobs.length === 0) this.finishFirstSync()
    if (mode !== 'once') void this.poll()
    this.stopIfFinished()
  }

  /** Asks at once for what the provider's passes would come to one after another. */
  private readAhead(): void {
    const own = this.targets.reconcilers.filter(isEssential).map(({resource}) => resource)
    if (own.length === 0) return
    const kinds: Resource[] = [...own, Secrets]
    if (own.includes(KubevirtMachines)) kinds.push(Machines)
    // A run that writes may first have to wait for a Lease, and must know of a pause from after that.
    if (this.request.dryRun) kinds.push(Clusters)
    const {schemas} = this.cache.registry.management
    // Whoever needs an answer also hears of its failure.
    void Promise.allSettled([
      ...kinds.map((kind) => this.cache.source(MANAGEMENT, kind, this.connection.scope)),
      ...own.map((kind) => schemas.statusFieldsOf(kind)),
      schemas.version(Clusters),
    ])
  }

  /** A kind that cannot be listed ends the run only if it is needed, and a controller waits even for that. */
  private judgeUnlisted(unlisted: readonly Unlisted[]): void {
    const mayMend = ({why: {why}}: Unlisted): boolean =>
      this.request.mode === 'watch' && (why === 'not-served' || why === 'forbidden')
    const fatal = unlisted.find((kind) => kind.isRequired && !mayMend(kind))
    if (fatal) throw new UnknownFact(fatal.why)
    for (const {reconciler, why, isRequired} of unlisted) {
      if (isRequired || why.why === 'forbidden')
        this.listener.notice(`${reconciler.name} has nothing to work on. ${why.message}`)
    }
  }

  private async expireAfter(timeoutMs: number): Promise<void> {
    await systemClock.sleep(timeoutMs, this.stopping.signal)
    if (this.stopping.signal.aborted) return
    const expiry = new Failure(
      `Gave up waiting after ${formatDuration(timeoutMs)}.`,
      'Use --timeout to wait longer.',
      Exit.unsettled,
    )
    if (this.firstSync) this.listener.notice(explain(expiry))
    this.stopping.abort(expiry)
  }

  private async poll(): Promise<void> {
    const {signal} = this.stopping
    while (!signal.aborted) {
      await systemClock.sleep(jittered(this.request.syncPeriodMs ?? DEFAULT_SYNC_PERIOD_MS), signal)
      // Over healthy watches this reads only memory.
      const {jobs} = await this.selection.jobs().catch((error: unknown) => {
        if (!signal.aborted) throw error
        return {jobs: []}
      })
      for (const job of [...jobs, ...this.ledger.jobs()]) this.controller.add(job)
    }
  }

  private take(job: Job, result: PassResult | undefined): void {
    const isStopped = this.stopping.signal.aborted
    if (result) this.monitoring.metrics?.passed(result)
    if (result) this.disruptions.passed(result)
    if (result && !this.isLeftAlone(result)) {
      const item = this.ledger.record(result, isStopped)
      if (item) this.listener.onItem?.(item)
    } else if (!isStopped) {
      this.ledger.drop(job)
    }
    const awaitsLease = result?.verdict.is === 'barred' && this.rivals.isDeciding
    if (!awaitsLease && this.firstSync?.delete(jobId(job)) && this.firstSync.size === 0)
      this.finishFirstSync()
  }

  /** A controller that stands by, and work that is left to core, get one notice rather than a row each. */
  private isLeftAlone({job, verdict, writes}: PassResult): boolean {
    if (verdict.is !== 'barred' || writes.length > 0) return false
    return this.request.mode === 'watch' || (!verdict.isPending && this.rivals.isOptional(job.reconciler))
  }

  private finishFirstSync(): void {
    if (this.request.mode === 'watch' && !this.stopping.signal.aborted) this.listener.onWatching?.()
  }

  private stopIfFinished(): void {
    const {mode} = this.request
    const isAtRest = this.firstSync && this.controller.isIdle && !this.rivals.isDeciding
    if (isAtRest && (mode === 'once' || (mode === 'wait' && this.ledger.isAllOver))) this.stopping.abort()
  }
}

/** The reconcilers, as this kind of run needs them. */
function adapted(targets: Targets, {nudge, shard, mode}: ReconcileRequest): readonly Reconciler[] {
  const now = systemClock.now()
  if (nudge) return targets.reconcilers.map((reconciler) => nudging(reconciler, now))
  if (shard) return targets.reconcilers.map((reconciler) => confined(reconciler, shard))
  return mode === 'wait' ? awaitingMachines(targets) : targets.reconcilers
}

/** Runs the reconcilers in this process. When the signal aborts, it gives what was done until then. */
export async function reconcile(
  request: ReconcileRequest,
  listener: ReconcileListener,
  signal: AbortSignal,
): Promise<Item[]> {
  const asked = readTargets(request)
  checkCandidacy(request, asked)
  if (request.leaseNamespace !== undefined) segment(request.leaseNamespace)
  const connection = resolveConnection(request)
  const targets = {...asked, reconcilers: adapted(asked, request)}
  const items = await withMonitoring(request, listener, (monitoring) => {
    const options = {...connection.options, onReply: monitoring.metrics?.onReply}
    return new Run(request, targets, {...connection, options}, listener, monitoring, signal).run()
  })
  if (items.length === 0 && !signal.aborted) {
    listener.notice(
      `Nothing to reconcile in ${connection.scope ? `namespace ${connection.scope}` : 'any namespace'}.`,
    )
  }
  return items
}
