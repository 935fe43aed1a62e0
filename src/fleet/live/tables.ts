import {Clusters, clusterNameOf, type MachinePool, MachinePools, Machines} from '../../model/cluster-api.js'
import {beside, type KubeObject, keyText} from '../../model/object.js'
import type {Resource} from '../../model/resource.js'
import {absent, ifPresent} from '../../model/seen.js'
import type {Selector} from '../../model/selector.js'
import {KubeadmControlPlanes, MachineDeployments} from '../kinds.js'
import type {Feed} from './feed.js'
import {clusterRow, poolRow} from './group-rows.js'
import type {LiveFleet} from './live-fleet.js'
import {
  clusterIdOf,
  isObjectRow,
  type MachineRow,
  type Row,
  type Staleness,
  type Table,
  type ViewName,
} from './rows.js'

/** The kinds whose objects are the rows of each view. */
export const KINDS_OF: Readonly<Record<ViewName, readonly Resource[]>> = {
  clusters: [Clusters],
  machines: [Machines],
  pools: [KubeadmControlPlanes, MachineDeployments, MachinePools],
  watches: [],
}

/** The rows of each view, made when they are asked for and kept until something changes. */
export class Tables {
  private made?: {readonly view: ViewName; readonly stamp: string; readonly rows: readonly Row[]}

  constructor(
    private readonly fleet: LiveFleet,
    private readonly selector: Selector = () => true,
  ) {}

  /** `mayBeOld` takes the view's rows as they were last made. */
  of(view: ViewName, mayBeOld = false): Table {
    const {fleet} = this
    const feeds = KINDS_OF[view].map((resource) => fleet.managed(resource))
    const stamp = [fleet.machines.version, view === 'machines' ? 0 : fleet.version].join()
    const isOld = this.made?.stamp !== stamp || view === 'watches'
    if (this.made?.view !== view || (isOld && !mayBeOld)) this.made = {view, stamp, rows: this.rowsOf(view)}
    const {rows} = this.made
    // A fleet need not have every kind of pool, or any volumes.
    const problems = (all: readonly Feed[]): string[] =>
      all.flatMap(({problem}) => (problem && problem.why !== 'not-served' ? problem.message : []))
    if (feeds.length > 0 && feeds.every(({problem}) => problem))
      return {rows: [], state: 'failed', problem: problems(feeds)[0] ?? feeds[0]?.problem?.message}
    const isJoining = view === 'machines' && rows.length === 0 && fleet.machines.isBehind
    if (isJoining || feeds.some(({isLoading}) => isLoading))
      return {rows, state: 'loading', problem: feeds.find(({delay}) => delay)?.delay}
    // A workload cluster that cannot be read shows in its own rows, and is common enough while one starts.
    const shared = fleet.feeds.all().filter(({cluster}) => cluster.role !== 'workload')
    return {
      rows,
      state: 'ready',
      problem: view === 'watches' ? undefined : problems([...feeds, ...shared])[0],
    }
  }

  stalenessOf(row: Row): Staleness | undefined {
    if (!isObjectRow(row)) return undefined
    const {fleet} = this
    const resource = Object.values(KINDS_OF)
      .flat()
      .find(({kind}) => kind === row.kind)
    const own = (resource && fleet.managed(resource).staleness) ?? fleet.managed(Machines).staleness
    if (own || row.kind === Machines.kind) return own ?? fleet.machines.stalenessOf(row.id)
    // A cluster's or pool's counts come from its machines.
    const clusterId = clusterIdOf(row)
    return fleet.feeds.all().find(({staleness, users}) => staleness && users.has(clusterId))?.staleness
  }

  /** The oldest of what all rows depend on. */
  staleness(): Staleness | undefined {
    return this.fleet.feeds
      .all()
      .flatMap(({cluster, staleness}) => (cluster.role === 'workload' ? [] : (staleness ?? [])))
      .sort((a, b) => a.since.getTime() - b.since.getTime())[0]
  }

  private rowsOf(view: ViewName): Row[] {
    const {fleet} = this
    const isSelected = ({metadata}: KubeObject): boolean => this.selector(metadata.labels)
    if (view === 'watches') return fleet.cache.watchLogs().map((log) => log.row())
    if (view === 'machines') {
      const rows: Row[] = []
      for (const {machine, joined} of fleet.machines.all())
        if (joined && isSelected(machine)) rows.push(joined.row)
      return rows
    }
    const objects = KINDS_OF[view].flatMap((resource) => fleet.managed(resource).all()).filter(isSelected)
    return objects.map((object) => (view === 'clusters' ? this.clusterRow(object) : this.poolRow(object)))
  }

  private membersOf(clusterId: string): MachineRow[] {
    return this.fleet.machines.joinedIn(clusterId).map(({row}) => row)
  }

  private clusterRow(cluster: KubeObject): Row {
    const {fleet} = this
    const id = keyText(cluster.metadata)
    const members = fleet.managed(Machines).hasSynced ? this.membersOf(id) : undefined
    return clusterRow(cluster, fleet.providerOf(cluster), members, fleet.probes.historyOf(id))
  }

  private poolRow(pool: KubeObject): Row {
    const {fleet} = this
    const key = beside(pool, clusterNameOf(pool) ?? '')
    const cluster = fleet.managed(Clusters).get(key)
    const members = this.membersOf(keyText(key)).filter(
      (row) => row.pool === `${pool.kind}/${pool.metadata.name}`,
    )
    const own = pool.kind === MachinePools.kind ? fleet.poolWaits.of(pool as MachinePool) : undefined
    return poolRow(pool, cluster && ifPresent(cluster) ? cluster : absent, members, own)
  }
}
