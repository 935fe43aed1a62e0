import {controllerNotices} from '../../diagnose/controllers.js'
import {Graph, ifFound, isA} from '../../fleet/graph.js'
import {Clusters, KubevirtClusters, Machines} from '../../fleet/kinds.js'
import {RELATIONS} from '../../fleet/relations.js'
import {LiveCache} from '../../fleet/sources/live/live-cache.js'
import type {LiveSource} from '../../fleet/sources/live/live-source.js'
import type {Machine} from '../../model/cluster-api.js'
import {type ClusterRef, MANAGEMENT} from '../../model/cluster-ref.js'
import {keyOf, type ObjectKey} from '../../model/object.js'
import type {Resource} from '../../model/resource.js'
import {workloadTarget} from '../../probe/sources.js'
import type {ProbeTarget} from '../../probe/target.js'
import type {CacheChange, CacheOptions} from '../../watch/cluster-cache.js'
import type {Connection, ConnectionRequest} from '../connection.js'
import type {LiveDiagnosis} from './diagnosis.js'

const TICK_MS = 1000
const TICKS_BETWEEN_RETRIES = 10
const FIRST_LISTS = 'first lists'
/** How often to list what may not be watched, and the longest wait before trying again. */
const SYNC_PERIOD_MS = 15_000
/** client-go's 45 seconds would be a long time for a dead connection to look alive. */
const LIVENESS = {HTTP2_READ_IDLE_TIMEOUT_SECONDS: '10', HTTP2_PING_TIMEOUT_SECONDS: '5'}
const FIRST_PAGE_SIZE = 100

/** For following a large fleet. It cannot write. */
export function followingCache(
  {env}: ConnectionRequest,
  {endpoint, options}: Connection,
  more?: CacheOptions,
): LiveCache {
  return new LiveCache(endpoint, {
    ...options,
    env: {...LIVENESS, ...env},
    syncPeriodMs: SYNC_PERIOD_MS,
    firstPageSize: FIRST_PAGE_SIZE,
    isCompact: true,
    ...more,
  })
}

/** Drives a diagnosis from watches and a clock. A subclass decides what is worth a connection or a probe. */
export abstract class Follower<Store extends LiveDiagnosis<unknown>> {
  protected hasMachines = false
  private readonly ticker: NodeJS.Timeout
  private outages = 0
  private work?: NodeJS.Immediate
  private ticks = 0

  constructor(
    readonly source: LiveSource,
    readonly store: Store,
    protected readonly scope: string | undefined,
  ) {
    store.onChange = () => this.schedule()
    source.tracker = {
      onRead: (topic, log) => store.read(topic, log),
      onChange: (topic) => {
        store.touch(topic)
        if (topic === 'watches') this.schedule()
      },
      defers: (cluster, resource) => this.defers(cluster, resource),
    }
    source.cache.listen({
      onChange: (change) => this.take(change),
      onPage: (objects, {resource}) => {
        if (resource.kind !== Machines.kind || this.hasMachines) return
        for (const machine of objects) store.setMachine(keyOf(machine), machine as Machine)
      },
      onTransition: ({type}, {resource: {kind}}) => {
        if (kind !== Machines.kind && kind !== Clusters.kind) return
        if (kind === Machines.kind && !this.hasMachines) store.touch(FIRST_LISTS)
        this.hasMachines ||= kind === Machines.kind
        if (type === 'synced') store.load(scope)
      },
    })
    store.load(scope)
    this.ticker = setInterval(() => this.tick(), TICK_MS)
  }

  /** Starts what is due. It runs once a second. */
  abstract advance(): void

  /** Some work has been done, or a watch or a controller has come or gone. */
  protected abstract readonly changed: () => void

  /** Whether more is on its way that could change a verdict. */
  get isBusy(): boolean {
    return this.store.isBehind || this.source.isLoading || this.source.probes.isBusy
  }

  close(): void {
    clearInterval(this.ticker)
    clearImmediate(this.work)
    this.source.close()
  }

  /** Has the store work off whatever is due. */
  schedule(): void {
    this.work ??= setImmediate(() => {
      this.store.catchUp()
      this.work = undefined
      if (this.store.isBehind) this.schedule()
      this.changed()
    })
  }

  protected probeTargetOf(key: ObjectKey): ProbeTarget | undefined {
    const graph = new Graph(this.source)
    const cluster = ifFound(graph.get(MANAGEMENT, Clusters, key))
    const provider = graph.one(RELATIONS.clusterInfrastructure, cluster)
    if (!cluster || (provider?.is === 'unknown' && provider.why === 'pending')) return undefined
    return workloadTarget(
      this.source.cache,
      cluster.value,
      isA(provider, KubevirtClusters) ? provider.value : undefined,
    )
  }

  /** No long list competes with that of the Machines. */
  protected defers(_cluster: ClusterRef, resource: Resource): boolean {
    if (this.hasMachines || resource === Machines || resource === Clusters || resource === KubevirtClusters)
      return false
    this.store.read(FIRST_LISTS)
    return true
  }

  /** Lets go of a Cluster that is gone. */
  protected forget(cluster: ObjectKey): void {
    this.store.setCluster(cluster, false)
    this.source.forget({role: 'workload', cluster})
  }

  private take({resource: {kind}, before, after}: CacheChange): void {
    const object = after ?? before
    if (!object) return
    if (kind === Machines.kind) this.store.setMachine(keyOf(object), after as Machine | undefined, true)
    if (kind !== Clusters.kind) return
    if (after) this.store.setCluster(keyOf(object), true)
    else this.forget(keyOf(object))
  }

  private tick(): void {
    this.advance()
    const outages = this.hasMachines ? controllerNotices(new Graph(this.source), [], this.scope).length : 0
    this.store.touchOverdue(outages !== this.outages)
    if (outages !== this.outages) this.changed()
    this.outages = outages
    if (++this.ticks % TICKS_BETWEEN_RETRIES === 0) this.source.retry()
  }
}
