import {Counter, collectDefaultMetrics, Gauge, Histogram, Registry} from 'prom-client'
import type {PassResult, Verdict} from '../../../engine/pass.js'
import type {Reconciler} from '../../../engine/reconciler.js'
import type {ServerOptions} from '../../../kube/api-server.js'
import {DEFAULT_CONCURRENCY} from '../../../kube/throttle.js'
import type {ClusterCache} from '../../../watch/cluster-cache.js'
import type {Rivals} from '../rivals.js'
import {controllerOf, QueueMetrics} from './queue-metrics.js'

/** Some of controller-runtime's bounds, so that series of both can be summed. */
const RECONCILE_BUCKETS = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 30, 60]

const RESULTS: Readonly<Record<Exclude<Verdict['is'], 'barred'>, string>> = {
  settled: 'success',
  paused: 'success',
  gone: 'success',
  waiting: 'requeue_after',
  refused: 'requeue_after',
  failed: 'error',
}

/** The parts of a run that are looked at for each scrape. */
export interface Measured {
  readonly cache: ClusterCache
  readonly rivals: Rivals
  readonly reconcilers: readonly Reconciler[]
  readonly concurrency?: number
}

/** A run's Prometheus metrics, under controller-runtime's names wherever it has one. */
export class Metrics {
  private readonly registry = new Registry()
  readonly queue = new QueueMetrics(this.registry)
  private run?: Measured

  private readonly passes = new Counter(
    this.named('controller_runtime_reconcile_total', 'Passes, by result.', 'controller', 'result'),
  )
  private readonly errors = new Counter(
    this.named('controller_runtime_reconcile_errors_total', 'Passes that failed.', 'controller'),
  )
  private readonly terminalErrors = new Counter(
    this.named(
      'controller_runtime_terminal_reconcile_errors_total',
      'Failures that are not retried.',
      'controller',
    ),
  )
  private readonly seconds = new Histogram({
    ...this.named('controller_runtime_reconcile_time_seconds', 'The length of a pass.', 'controller'),
    buckets: RECONCILE_BUCKETS,
  })
  private readonly workers = new Gauge(
    this.named('controller_runtime_active_workers', 'Passes that are running.', 'controller'),
  )
  private readonly mostWorkers = new Gauge(
    this.named(
      'controller_runtime_max_concurrent_reconciles',
      'The most passes at once for one Cluster.',
      'controller',
    ),
  )
  private readonly requests = new Counter(
    this.named('rest_client_requests_total', 'Requests to API servers.', 'code', 'method', 'host'),
  )
  private readonly leases = new Gauge(
    this.named('leader_election_master_status', '1 while this process holds the Lease.', 'name'),
  )
  private readonly mayWrite = new Gauge(
    this.named('capk_may_write', '1 while no Lease and no rival bars the reconciler.', 'controller'),
  )
  private readonly writes = new Counter(
    this.named('capk_writes_total', 'Writes that were made.', 'controller', 'cluster', 'verb'),
  )
  private readonly watches = new Gauge(
    this.named('capk_watches', 'Kinds that are followed, by how.', 'cluster', 'mode'),
  )

  constructor() {
    collectDefaultMetrics({register: this.registry})
  }

  readonly onReply: ServerOptions['onReply'] = ({method, server, status}) =>
    this.requests.inc({code: status ?? '<error>', method, host: new URL(server).host})

  follow(run: Measured): void {
    this.run = run
    // A rate misses the first increase of a series that did not start at 0.
    for (const controller of new Set(run.reconcilers.map(controllerOf))) {
      for (const result of new Set(Object.values(RESULTS))) this.passes.inc({controller, result}, 0)
      for (const counter of [this.errors, this.terminalErrors]) counter.inc({controller}, 0)
      this.seconds.zero({controller})
      this.mostWorkers.set({controller}, run.concurrency ?? DEFAULT_CONCURRENCY)
    }
  }

  passed({job, verdict, writes}: PassResult): void {
    const controller = controllerOf(job.reconciler)
    for (const {action} of writes)
      this.writes.inc({controller, cluster: action.cluster.role, verb: action.verb})
    if (verdict.is === 'barred') return
    this.passes.inc({controller, result: RESULTS[verdict.is]})
    this.seconds.observe({controller}, this.queue.secondsRunning(job))
    if (verdict.is === 'failed') this.errors.inc({controller})
    if (verdict.is === 'failed' && verdict.isFinal) this.terminalErrors.inc({controller})
  }

  async page(): Promise<{text: string; type: string}> {
    if (this.run) this.sample(this.run)
    return {text: await this.registry.metrics(), type: this.registry.contentType}
  }

  private sample({cache, rivals, reconcilers}: Measured): void {
    for (const reconciler of reconcilers) {
      const controller = controllerOf(reconciler)
      this.workers.set({controller}, this.queue.sample(reconciler))
      this.mayWrite.set({controller}, Number(rivals.standing(reconciler).is !== 'barred'))
    }
    for (const {key, isHeld} of rivals.election?.leases ?? [])
      this.leases.set({name: key.name}, Number(isHeld))
    this.watches.reset()
    for (const {client, mode} of cache.sources())
      this.watches.inc({cluster: client === cache.registry.management ? 'management' : 'remote', mode})
  }

  private named(
    name: string,
    help: string,
    ...labelNames: string[]
  ): {name: string; help: string; labelNames: string[]; registers: Registry[]} {
    return {name, help, labelNames, registers: [this.registry]}
  }
}
