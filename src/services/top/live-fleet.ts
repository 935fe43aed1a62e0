import type {Commands} from '../../diagnose/commands.js'
import {Graph, ifFound, isA} from '../../fleet/graph.js'
import {KubevirtMachines, Machines} from '../../fleet/kinds.js'
import {RELATIONS} from '../../fleet/relations.js'
import type {LiveSource} from '../../fleet/sources/live/live-source.js'
import {type Metered, Meters} from '../../fleet/sources/live/usage.js'
import {type ClusterRef, MANAGEMENT} from '../../model/cluster-ref.js'
import {keyText, type ObjectKey} from '../../model/object.js'
import type {Resource} from '../../model/resource.js'
import type {ProbeTarget} from '../../probe/target.js'
import {Follower} from '../live/follower.js'
import {FleetStore} from './fleet-store.js'
import {clusterIdOf, type ObjectRow, type ViewName} from './rows.js'

/** Follows a fleet for a screen: only what is looked at, or is in trouble, is worth a connection or a probe. */
export class LiveFleet extends Follower<FleetStore> {
  readonly meters: Meters
  /** A printout shows nothing until it has everything, so no read gains by waiting for another. */
  printout?: {readonly hasEveryRow: boolean}
  private readonly dialled = new Set<string>()
  private attention: {readonly view?: ViewName; readonly rows: readonly ObjectRow[]} = {rows: []}

  constructor(
    source: LiveSource,
    scope: string | undefined,
    commands: Commands,
    protected readonly changed: () => void,
  ) {
    const store = new FleetStore(source, {
      commands,
      live: source,
      usageOf: (cluster, node) => this.meters.usageOf(cluster, node),
      onTrouble: (cluster) => queueMicrotask(() => this.dial(cluster)),
    })
    super(source, store, scope)
    this.meters = new Meters(source.cache.registry, (cluster) => store.touch(`usage ${cluster}`))
  }

  /** Whether rows still lack what a first list of the management or an infra cluster will bring. */
  get isJoining(): boolean {
    const logs = this.source.cache.watchLogs()
    return logs.some(({cluster, source}) => source.mode === 'starting' && cluster.role !== 'workload')
  }

  targetOf({namespace, cluster: name}: Pick<ObjectRow, 'namespace' | 'cluster'>): ProbeTarget | undefined {
    return this.probeTargetOf({namespace, name})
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
    const {probes} = this.source
    const byCluster = new Map(rows.map((row) => [clusterIdOf(row), row]))
    if (view === 'clusters' && rows.length > 0)
      probes.advance(
        [...byCluster.keys()],
        (id) => this.targetOf(byCluster.get(id) ?? {cluster: ''}),
        // In a large fleet, one lost probe would else show a cluster as down for minutes.
        (id) => probes.historyOf(id)?.hasJustFailed ?? false,
      )
    // Until then the rows are not in their order, and a connection would only slow the list down.
    if (!this.hasMachines) return
    for (const id of byCluster.keys()) this.dial(id)
    if (view === 'machines') this.meters.advance([...byCluster.values()].map((row) => this.metered(row)))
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

  /** A workload cluster is dialled only once it matters. */
  protected override defers(cluster: ClusterRef, resource: Resource): boolean {
    if (
      cluster.role !== 'workload' ||
      this.printout?.hasEveryRow ||
      this.dialled.has(keyText(cluster.cluster))
    )
      return !this.printout && super.defers(cluster, resource)
    this.store.read(`dial ${keyText(cluster.cluster)}`)
    return true
  }

  protected override forget(cluster: ObjectKey): void {
    this.dialled.delete(keyText(cluster))
    super.forget(cluster)
  }

  private dial(cluster: string): void {
    if (this.dialled.has(cluster)) return
    this.dialled.add(cluster)
    this.store.touch(`dial ${cluster}`)
  }
}
