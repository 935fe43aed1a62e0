import type {Commands} from '../../diagnose/commands.js'
import {controllerNotices} from '../../diagnose/controllers.js'
import {Graph, ifFound, isA} from '../../fleet/graph.js'
import {Clusters, KubevirtClusters, KubevirtMachines, Machines} from '../../fleet/kinds.js'
import {RELATIONS} from '../../fleet/relations.js'
import type {LiveSource} from '../../fleet/sources/live/live-source.js'
import {type Metered, Meters} from '../../fleet/sources/live/usage.js'
import type {Machine} from '../../model/cluster-api.js'
import {type ClusterRef, MANAGEMENT} from '../../model/cluster-ref.js'
import {keyOf, keyText} from '../../model/object.js'
import type {Resource} from '../../model/resource.js'
import {workloadTarget} from '../../probe/sources.js'
import type {ProbeTarget} from '../../probe/target.js'
import type {CacheChange} from '../../watch/cluster-cache.js'
import {FleetStore} from './fleet-store.js'
import {clusterIdOf, type ObjectRow, type ViewName} from './rows.js'

const TICK_MS = 1000
const TICKS_BETWEEN_RETRIES = 10
const FIRST_LISTS = 'first lists'

/** Drives a store from watches, and decides what is worth a connection or a probe. */
export class LiveFleet {
  readonly store: FleetStore
  readonly meters: Meters
  private readonly dialled = new Set<string>()
  private readonly ticker: NodeJS.Timeout
  private attention: {readonly view?: ViewName; readonly rows: readonly ObjectRow[]} = {rows: []}
  private hasMachines = false
  private outages = 0
  private work?: NodeJS.Immediate
  private ticks = 0

  constructor(
    readonly source: LiveSource,
    private readonly scope: string | undefined,
    commands: Commands,
    private readonly onChange: () => void,
  ) {
    this.meters = new Meters(source.cache.registry, (cluster) => this.store.touch(`usage ${cluster}`))
    this.store = new FleetStore(source, {
      commands,
      live: source,
      usageOf: (cluster, node) => this.meters.usageOf(cluster, node),
      onTrouble: (cluster) => queueMicrotask(() => this.dial(cluster)),
      onChange: () => this.schedule(),
    })
    source.tracker = {
      onRead: (topic, log) => this.store.read(topic, log),
      onChange: (topic) => {
        this.store.touch(topic)
        if (topic === 'watches') this.schedule()
      },
      defers: (cluster, resource) => this.defers(cluster, resource),
    }
    source.cache.listen({
      onChange: (change) => this.take(change),
      onPage: (objects, {resource}) => {
        if (resource.kind !== Machines.kind || this.hasMachines) return
        for (const machine of objects) this.store.setMachine(keyOf(machine), machine as Machine)
      },
      onTransition: ({type}, {resource: {kind}}) => {
        if (kind !== Machines.kind && kind !== Clusters.kind) return
        if (kind === Machines.kind && !this.hasMachines) this.store.touch(FIRST_LISTS)
        this.hasMachines ||= kind === Machines.kind
        if (type === 'synced') this.store.load(scope)
      },
    })
    this.store.load(scope)
    this.ticker = setInterval(() => this.tick(), TICK_MS)
  }

  /** Whether more is on its way that could change a verdict. */
  get isBusy(): boolean {
    return this.store.isBehind || this.source.isLoading || this.source.probes.isBusy
  }

  /** Whether rows still lack what a first list of the management or an infra cluster will bring. */
  get isJoining(): boolean {
    const logs = this.source.cache.watchLogs()
    return logs.some(({cluster, source}) => source.mode === 'starting' && cluster.role !== 'workload')
  }

  targetOf({namespace, cluster: name}: Pick<ObjectRow, 'namespace' | 'cluster'>): ProbeTarget | undefined {
    const graph = new Graph(this.source)
    const cluster = ifFound(graph.get(MANAGEMENT, Clusters, {namespace, name}))
    const provider = graph.one(RELATIONS.clusterInfrastructure, cluster)
    if (!cluster || (provider?.is === 'unknown' && provider.why === 'pending')) return undefined
    return workloadTarget(
      this.source.cache,
      cluster.value,
      isA(provider, KubevirtClusters) ? provider.value : undefined,
    )
  }

  /** Says which rows are looked at. Only a view of clusters probes, and only one of machines asks for usage. */
  attend(view: ViewName, rows: readonly ObjectRow[]): void {
    const isNew = view !== this.attention.view || this.attention.rows.length === 0
    this.attention = {view, rows}
    if (isNew && view === 'clusters') this.advance()
  }

  /** Starts what is due. It runs on a clock, so that rows which only scroll past cost no connection. */
  advance(): void {
    const {view, rows} = this.attention
    const byCluster = new Map(rows.map((row) => [clusterIdOf(row), row]))
    if (view === 'clusters' && rows.length > 0)
      this.source.probes.advance([...byCluster.keys()], (id) =>
        this.targetOf(byCluster.get(id) ?? {cluster: ''}),
      )
    // Until then the rows are not in their order, and a connection would only slow the list down.
    if (!this.hasMachines) return
    for (const id of byCluster.keys()) this.dial(id)
    if (view === 'machines') this.meters.advance([...byCluster.values()].map((row) => this.metered(row)))
  }

  close(): void {
    clearInterval(this.ticker)
    clearImmediate(this.work)
    this.source.close()
  }

  private metered({namespace, name, cluster}: ObjectRow): Metered {
    const graph = new Graph(this.source)
    const provider = graph.one(
      RELATIONS.infrastructure,
      ifFound(graph.get(MANAGEMENT, Machines, {namespace, name})),
    )
    const vm = isA(provider, KubevirtMachines) ? ifFound(graph.one(RELATIONS.vm, provider)) : undefined
    const site = vm?.cluster.role === 'infra' ? {infra: vm.cluster, namespace: vm.key.namespace} : undefined
    return {cluster: {namespace, name: cluster}, site}
  }

  /** No long list competes with that of the Machines, and a workload cluster is dialled only once it matters. */
  private defers(cluster: ClusterRef, resource: Resource): boolean {
    if (cluster.role === 'workload' && !this.dialled.has(keyText(cluster.cluster))) {
      this.store.read(`dial ${keyText(cluster.cluster)}`)
      return true
    }
    if (this.hasMachines || resource === Machines || resource === Clusters || resource === KubevirtClusters)
      return false
    this.store.read(FIRST_LISTS)
    return true
  }

  private dial(cluster: string): void {
    if (this.dialled.has(cluster)) return
    this.dialled.add(cluster)
    this.store.touch(`dial ${cluster}`)
  }

  private take({resource: {kind}, before, after}: CacheChange): void {
    const object = after ?? before
    if (!object) return
    if (kind === Machines.kind) this.store.setMachine(keyOf(object), after as Machine | undefined, true)
    if (kind !== Clusters.kind) return
    this.store.setCluster(keyOf(object), after !== undefined)
    if (after) return
    this.dialled.delete(keyText(object.metadata))
    this.source.forget({role: 'workload', cluster: keyOf(object)})
  }

  private tick(): void {
    this.advance()
    const outages = this.hasMachines ? controllerNotices(new Graph(this.source), [], this.scope).length : 0
    this.store.touchOverdue(outages !== this.outages)
    if (outages !== this.outages) this.onChange()
    this.outages = outages
    if (++this.ticks % TICKS_BETWEEN_RETRIES === 0) this.source.retry()
  }

  /** Has the store work off whatever is due. */
  schedule(): void {
    this.work ??= setImmediate(() => {
      this.store.catchUp()
      this.work = undefined
      if (this.store.isBehind) this.schedule()
      this.onChange()
    })
  }
}
