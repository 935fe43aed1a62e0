import {onAbort} from '../kube/abort.js'
import {systemClock} from '../kube/clock.js'
import {KubevirtClusters, KubevirtMachines} from '../model/capk.js'
import {CLUSTER_API_GROUP, Clusters, MachinePools, Machines, referredName} from '../model/cluster-api.js'
import {
  type ClusterRef,
  clusterText,
  type InfraRef,
  infraRef,
  kubeconfigSecretOf,
  MANAGEMENT,
  workloadRef,
} from '../model/cluster-ref.js'
import {Events, Nodes, Pods, Secrets, Services} from '../model/core.js'
import {Failure} from '../model/failure.js'
import {DataVolumes, VirtualMachineInstances, VirtualMachines} from '../model/kubevirt.js'
import {type AnyObject, beside, type KubeObject, keyText} from '../model/object.js'
import type {Resource} from '../model/resource.js'
import {ifPresent} from '../model/seen.js'
import {Backoff} from '../watch/backoff.js'
import type {ClusterCache} from '../watch/cluster-cache.js'
import {originOf} from './entries.js'
import {clusterNameOf, Family, infraSiteOf, type Root} from './family.js'
import {Feed, type FeedContext, type Target} from './feed.js'
import {kindOf} from './kinds.js'
import {Relatives} from './relatives.js'
import {WatchLife} from './watch-life.js'

type Part = Omit<Target, 'cluster' | 'namespace'>

const part = (resource: Parameters<typeof kindOf>[0], selectors?: Partial<Part>): Part => ({
  kind: kindOf(resource),
  ...selectors,
})

// Owners come before what they own, so that each first list can tell what belongs.
const OF_CLUSTERS = [
  part(Clusters),
  part(KubevirtClusters),
  part({group: `controlplane.${CLUSTER_API_GROUP}`, plural: 'kubeadmcontrolplanes'}),
  part({group: CLUSTER_API_GROUP, plural: 'machinedeployments'}),
  part({group: CLUSTER_API_GROUP, plural: 'machinesets'}),
  part(MachinePools),
]
const OF_MACHINES = [
  part(Machines),
  part(KubevirtMachines),
  part({group: `bootstrap.${CLUSTER_API_GROUP}`, plural: 'kubeadmconfigs'}),
  part(Events),
]
const INFRA_OF_CLUSTERS = [part(Services), part(Events)]
const INFRA_OF_MACHINES = [
  part(VirtualMachines),
  part(VirtualMachineInstances),
  part(DataVolumes),
  part(Pods, {labelSelector: 'kubevirt.io=virt-launcher'}),
  part(Events),
]
const OF_WORKLOAD = [part(Nodes), part(Events, {fieldSelector: 'involvedObject.kind=Node'})]

export const ROOT_KINDS: readonly Resource[] = [Clusters, Machines, KubevirtClusters, KubevirtMachines]

/** Opens a feed for each kind and place in which the roots have relatives, as those places become known. */
export class Related {
  private readonly family: Family
  private readonly audiences = new Map<string, Relatives>()
  private readonly sites = new Set<string>()
  private readonly remoteClusters = new Map<string, ClusterRef>()
  private readonly managementListed: Promise<void> | undefined

  constructor(
    namespace: string,
    roots: readonly Root[],
    cache: ClusterCache,
    private readonly context: FeedContext,
  ) {
    this.family = new Family(namespace, roots)
    const hasCluster = roots.some(({kind}) => kind.endsWith('Cluster'))
    const parts = hasCluster ? [...OF_CLUSTERS, ...OF_MACHINES] : OF_MACHINES
    this.managementListed = this.open(
      MANAGEMENT,
      cache.registry.management.server.endpoint.server,
      namespace,
      parts,
      false,
    )
    const stopListening = cache.listen({
      onChange: ({resource, before}) => {
        if (resource === Secrets && before) this.reconnect(before)
      },
    })
    onAbort(context.signal, stopListening)
  }

  private open(
    cluster: ClusterRef,
    server: string,
    namespace: string | undefined,
    parts: readonly Part[],
    isLate: boolean,
  ): Promise<void> | undefined {
    if (kubeconfigSecretOf(cluster)) this.remoteClusters.set(clusterText(cluster), cluster)
    let turn = this.managementListed
    for (const {kind, ...selectors} of parts) {
      const id = [server, namespace, kind.name].join(' ')
      const shared = this.audiences.get(id)
      // With central infra, one watch carries the Events of both clusters.
      if (shared) shared.alsoServe(cluster)
      else {
        const audience = new Relatives(cluster, kind, this.family, this.context, {
          turn,
          isLate,
          onMember: (member, isNews) => this.follow(member, isNews),
          onGrowth: () => this.settle(),
        })
        this.audiences.set(id, audience)
        const {answered} = new Feed({cluster, kind, namespace, ...selectors}, audience, this.context)
        turn = Promise.all([turn, answered]).then(() => {})
      }
    }
    this.settle()
    return turn
  }

  /** Watches do not wait for each other, so an object can come before the one that makes it a relative. */
  private settle(): void {
    for (let size = -1; size !== this.family.size; ) {
      size = this.family.size
      for (const audience of this.audiences.values()) audience.reconsider()
    }
  }

  /** Opens the places that a member of the management cluster leads to. */
  private follow(member: AnyObject, isLate: boolean): void {
    const clusterName = clusterNameOf(member)
    if (member.kind === 'KubevirtMachine' || member.kind === 'KubevirtCluster') {
      if (this.isNewSite(member.kind, clusterName, infraSiteOf(member)))
        this.context.channel.run(this.openInfra(member, isLate))
    } else if (clusterName && (member.kind === 'Cluster' || member.kind === 'Machine')) {
      const workload = workloadRef(member, clusterName)
      // A step later, so that no feed is opened in the middle of another's list.
      if (this.isNewSite(clusterName))
        queueMicrotask(() => this.open(workload, clusterText(workload), undefined, OF_WORKLOAD, isLate))
    }
  }

  private isNewSite(...parts: unknown[]): boolean {
    const {size} = this.sites
    return this.sites.add(JSON.stringify(parts)).size > size
  }

  private async openInfra(holder: KubeObject, isLate: boolean): Promise<void> {
    const {registry, channel, signal, syncPeriodMs} = this.context
    const infra = await this.infraOf(holder)
    const parts = holder.kind === 'KubevirtMachine' ? INFRA_OF_MACHINES : INFRA_OF_CLUSTERS
    const resource = parts[0]?.kind.name ?? ''
    const life = new WatchLife((step) => channel.push({...originOf(infra), type: 'WATCH', resource, ...step}))
    const backoff = new Backoff()
    for (let tries = 0; !signal.aborted; tries++) {
      try {
        const {server} = (await registry.client(infra)).server.endpoint
        const usual = await registry.infraNamespace(infra, holder.metadata.namespace ?? '')
        this.open(infra, server, infraSiteOf(holder).namespace ?? usual, parts, isLate || tries > 0)
        return
      } catch (error) {
        if (!(error instanceof Failure)) throw error
        const retryInMs = Math.min(syncPeriodMs, backoff.nextMs(new Date()))
        life.moved({type: 'backoff', error, retryInMs})
        await systemClock.sleep(retryInMs, signal)
      }
    }
  }

  /** A KubevirtMachine that names no infra cluster is on its KubevirtCluster's. */
  private async infraOf(holder: KubeObject): Promise<InfraRef> {
    const {secret} = infraSiteOf(holder)
    const clusterName = clusterNameOf(holder)
    if (secret || !clusterName || holder.kind !== 'KubevirtMachine') return infraRef(holder, secret)
    const {management} = this.context.registry
    const cluster = ifPresent(await management.see(Clusters, beside(holder, clusterName)))
    const name = referredName(cluster?.spec?.infrastructureRef, KubevirtClusters)
    const provider = name
      ? ifPresent(await management.see(KubevirtClusters, beside(holder, name)))
      : undefined
    return infraRef(holder, provider?.spec?.infraClusterSecretRef)
  }

  /** Asking for a cluster's client closes one that has old credentials, and its feeds then start anew. */
  private reconnect(secret: KubeObject): void {
    for (const cluster of this.remoteClusters.values()) {
      if (keyText(kubeconfigSecretOf(cluster) ?? {name: ''}) !== keyText(secret.metadata)) continue
      // The feeds report a Secret that has become unusable.
      this.context.registry.client(cluster).catch(() => {})
    }
  }
}
