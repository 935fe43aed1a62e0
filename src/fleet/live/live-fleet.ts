import {childController} from '../../kube/abort.js'
import {type KubevirtCluster, KubevirtClusters} from '../../model/capk.js'
import {
  type Cluster,
  Clusters,
  clusterNameOf,
  type Machine,
  MachinePools,
  Machines,
  referredName,
} from '../../model/cluster-api.js'
import {kubeconfigSecretOf, MANAGEMENT, workloadRef} from '../../model/cluster-ref.js'
import {Secrets} from '../../model/core.js'
import {DataVolumes} from '../../model/kubevirt.js'
import {beside, type KubeObject, keyText} from '../../model/object.js'
import type {Resource} from '../../model/resource.js'
import {ifPresent} from '../../model/seen.js'
import {workloadTarget} from '../../probe/sources.js'
import type {ProbeTarget} from '../../probe/target.js'
import type {CacheChange} from '../../watch/cluster-cache.js'
import {type Feed, Feeds} from './feed.js'
import type {LiveCache} from './live-cache.js'
import type {JoinContext} from './machine-rows.js'
import {MachineTable} from './machine-table.js'
import {PoolWaits} from './pool-waits.js'
import {type ProbeSettings, Probes} from './probes.js'
import {clusterIdOf, type ObjectRow} from './rows.js'
import {type Metered, Meters} from './usage.js'
import type {AnySource} from './watch-log.js'

const TICK_MS = 1000
const TICKS_BETWEEN_RETRIES = 10

/** What is being looked at, which decides what is worth a connection. */
interface Attention {
  readonly probed?: readonly ObjectRow[]
  readonly judgesPools?: boolean
  /** Machines whose Nodes and usage are wanted. */
  readonly inspected?: readonly ObjectRow[]
}

/** Keeps the joins of a fleet up to date with its watches, and says when anything has changed. */
export class LiveFleet {
  /** Goes up with every change that is not only to a machine's row. */
  version = 0
  readonly feeds: Feeds
  readonly machines = new MachineTable()
  readonly probes: Probes
  readonly meters: Meters
  readonly poolWaits: PoolWaits
  private readonly closing = childController()
  private readonly watchedClusters = new Set<string>()
  private readonly hasListed = new WeakSet<AnySource>()
  private readonly ticker: NodeJS.Timeout
  private attention: Attention = {}
  private work?: NodeJS.Immediate
  private ticks = 0

  constructor(
    readonly cache: LiveCache,
    readonly scope: string | undefined,
    probing: ProbeSettings,
    private readonly onChange: () => void,
  ) {
    this.feeds = new Feeds(cache, (feed) => this.onMove(feed))
    this.probes = new Probes(probing, this.closing.signal, () => this.changed())
    this.poolWaits = new PoolWaits(cache, this.closing.signal, () => this.changed())
    this.meters = new Meters(cache.registry, (clusterId) => {
      this.machines.touchCluster(clusterId)
      this.changed()
    })
    cache.listen({
      onChange: (change) => this.take(change),
      onPage: (objects, source) => this.takePage(objects, source),
      onTransition: ({type}, source) => {
        for (const feed of this.feeds.all().filter((feed) => feed.source === source)) {
          if (type === 'synced' && !this.hasListed.has(source)) this.onMove(feed)
          else void feed.askWhy()
        }
        if (type === 'synced') this.hasListed.add(source)
        this.changed()
      },
    })
    for (const resource of [Machines, Clusters, KubevirtClusters]) this.managed<KubeObject>(resource)
    this.ticker = setInterval(() => this.tick(), TICK_MS)
  }

  /** Whether more is on its way. */
  get isBusy(): boolean {
    const {machines, probes, meters, poolWaits, feeds} = this
    return (
      machines.isBehind ||
      probes.isBusy ||
      meters.isBusy ||
      poolWaits.isBusy ||
      feeds.all().some(({isLoading}) => isLoading)
    )
  }

  /** Whether rows still lack what a first list of the management or an infra cluster will bring. */
  get isJoining(): boolean {
    return this.feeds.all().some(({cluster, isLoading}) => isLoading && cluster.role !== 'workload')
  }

  managed<T extends KubeObject>(resource: Resource<T>): Feed<T> {
    return this.feeds.of(MANAGEMENT, resource, {namespace: this.scope})
  }

  providerOf(cluster: Cluster): KubevirtCluster | undefined {
    const name = referredName(cluster.spec?.infrastructureRef, KubevirtClusters)
    return name ? ifPresent(this.managed(KubevirtClusters).get(beside(cluster, name))) : undefined
  }

  targetOf({namespace, cluster: name}: Pick<ObjectRow, 'namespace' | 'cluster'>): ProbeTarget | undefined {
    const cluster = ifPresent(this.managed(Clusters).get({namespace, name}))
    return cluster && workloadTarget(this.cache, cluster, this.providerOf(cluster))
  }

  attend(attention: Attention): void {
    const isNewlyProbing = attention.probed?.length && !this.attention.probed?.length
    this.attention = attention
    if (isNewlyProbing) this.advance()
  }

  /** Starts what is due. It runs on a clock, so that rows which only scroll past cost no connection. */
  advance(): void {
    if (this.attention.judgesPools) this.poolWaits.advance(this.managed(MachinePools).all())
    const probed = new Map(this.attention.probed?.map((row) => [row.id, row]))
    if (probed.size > 0) {
      this.probes.advance([...probed.keys()], (id) => {
        const row = probed.get(id)
        return row && this.targetOf(row)
      })
    }
    // Until then the rows are not in their order, and a connection would only slow the list down.
    if (this.managed(Machines).isLoading) return
    const inspected = new Map(this.attention.inspected?.map((row) => [clusterIdOf(row), row]))
    for (const id of inspected.keys()) this.watchNodesOf(id)
    this.meters.advance(
      [...inspected].map(([id, {namespace, cluster}]): Metered => {
        const site = this.machines.joinedIn(id).find(({site}) => site?.vms.namespace)?.site
        return {
          cluster: {namespace, name: cluster},
          site: site && {infra: site.infra, namespace: site.vms.namespace},
        }
      }),
    )
  }

  close(): void {
    clearInterval(this.ticker)
    clearImmediate(this.work)
    this.closing.abort()
    this.probes.close()
    this.cache.close()
  }

  private tick(): void {
    this.advance()
    if (++this.ticks % TICKS_BETWEEN_RETRIES > 0) return
    // No event says that a route has become known, or that a Secret which cannot be watched has changed.
    for (const feed of this.feeds.all()) if (feed.cluster.role !== 'management') void feed.connect()
  }

  private watchNodesOf(clusterId: string): void {
    if (this.watchedClusters.has(clusterId)) return
    this.watchedClusters.add(clusterId)
    this.machines.touchCluster(clusterId)
    this.changed()
  }

  private onMove(feed: Feed): void {
    if (feed.resource === Machines && feed.hasSynced) this.machines.replace(this.managed(Machines).all())
    for (const clusterId of feed.users) this.machines.touchCluster(clusterId)
    this.changed()
  }

  private takePage(objects: readonly KubeObject[], source: AnySource): void {
    if (source.resource.kind === Machines.kind && !this.hasListed.has(source))
      for (const machine of objects) this.machines.set(machine as Machine, false)
    this.changed()
  }

  private take({resource: {kind}, before, after}: CacheChange): void {
    const object = after ?? before
    if (!object) return
    const {namespace, name} = object.metadata
    if (kind === Machines.kind) {
      if (after) this.machines.set(after as Machine, true)
      else this.machines.delete(object)
    } else if (kind === Clusters.kind || kind === KubevirtClusters.kind) {
      const cluster = kind === Clusters.kind ? name : (clusterNameOf(object) ?? name)
      this.machines.touchCluster(clusterIdOf({namespace, cluster}))
      if (kind === Clusters.kind && !after) this.forget(object)
    } else if (kind === Secrets.kind) {
      this.reconnect(keyText(object.metadata))
    } else if (kind === DataVolumes.kind) {
      this.machines.touchTroubled()
    } else {
      this.machines.touchNamed(name)
    }
    this.changed()
  }

  private reconnect(secretId: string): void {
    for (const feed of this.feeds.all()) {
      const secret = kubeconfigSecretOf(feed.cluster)
      if (secret && keyText(secret) === secretId) void feed.connect()
    }
  }

  private forget(cluster: Cluster): void {
    this.watchedClusters.delete(keyText(cluster.metadata))
    this.probes.forget(workloadTarget(this.cache, cluster))
    this.feeds.drop(workloadRef(cluster, cluster.metadata.name))
  }

  private changed(): void {
    if (this.closing.signal.aborted) return
    this.version++
    this.work ??= setImmediate(() => this.catchUp())
  }

  private catchUp(): void {
    const context: JoinContext = {
      feeds: this.feeds,
      scope: this.scope,
      isEarly: this.managed(Machines).isLoading,
      watchesNodesOf: (clusterId) => this.watchedClusters.has(clusterId),
      usageOf: (clusterId, name) => this.meters.usageOf(clusterId, name),
    }
    this.machines.catchUp(context, (row) => {
      if (row.waitsFor && row.vm === 'Running') this.watchNodesOf(clusterIdOf(row))
    })
    this.work = this.machines.isBehind ? setImmediate(() => this.catchUp()) : undefined
    this.onChange()
  }
}
