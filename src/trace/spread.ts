import {onAbort} from '../kube/abort.js'
import {systemClock} from '../kube/clock.js'
import {type KubevirtCluster, KubevirtClusters} from '../model/capk.js'
import {Clusters, clusterNameOf, referredName} from '../model/cluster-api.js'
import {
  type ClusterRef,
  clusterText,
  kubeconfigSecretOf,
  kubeconfigSecretsOf,
  MANAGEMENT,
  workloadRef,
} from '../model/cluster-ref.js'
import {Secrets} from '../model/core.js'
import {Failure} from '../model/failure.js'
import {inheritsInfra, placeOfService, placeOfVm} from '../model/infra-place.js'
import {type AnyObject, beside, type KubeObject, keyText} from '../model/object.js'
import {ifPresent} from '../model/seen.js'
import {Backoff} from '../watch/backoff.js'
import type {ClusterCache} from '../watch/cluster-cache.js'
import {originOf} from './entries.js'
import {Feed, type FeedContext, type FeedScope} from './feed.js'
import {type Membership, owningClusterOf, Relatives} from './relatives.js'
import {WatchLife} from './watch-life.js'

export type Part = Omit<FeedScope, 'cluster' | 'namespace'>

/** What to watch in each place, and which of the objects found there are of interest. */
export interface Reach {
  /** Of the management cluster; none for all. */
  readonly namespace?: string
  readonly membership: Membership
  readonly management: readonly Part[]
  readonly infraOfClusters: readonly Part[]
  readonly infraOfMachines: readonly Part[]
  readonly workload: readonly Part[]
}

const placeOf = (holder: KubeObject, provider?: KubevirtCluster) =>
  holder.kind === 'KubevirtMachine' ? placeOfVm(holder, provider) : placeOfService(holder)

/** Spreads a trace from the management cluster to the infra and workload clusters that its members lead to. */
export class Spread {
  private readonly audiences = new Map<string, Relatives>()
  private readonly sites = new Set<string>()
  private readonly remoteClusters = new Map<string, ClusterRef>()
  private readonly managementListed: Promise<void> | undefined

  constructor(
    private readonly reach: Reach,
    cache: ClusterCache,
    private readonly context: FeedContext,
  ) {
    this.managementListed = this.open(
      MANAGEMENT,
      cache.registry.management.server.endpoint.server,
      reach.namespace,
      reach.management,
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
      const idIn = (scope?: string): string => [server, scope, kind.name].join(' ')
      const shared = this.audiences.get(idIn(undefined)) ?? this.audiences.get(idIn(namespace))
      // With central infra, one watch carries a kind for both clusters.
      if (shared) shared.alsoServe(cluster)
      else {
        const audience = new Relatives(cluster, kind, this.reach.membership, this.context, {
          turn,
          isLate,
          onMember: (member, isNews) => this.follow(member, isNews),
          onGrowth: () => this.settle(),
        })
        this.audiences.set(idIn(namespace), audience)
        const {answered} = new Feed({cluster, kind, namespace, ...selectors}, audience, this.context)
        turn = Promise.all([turn, answered]).then(() => {})
      }
    }
    this.settle()
    return turn
  }

  /** Watches do not wait for each other, so an object can come before the one that makes it a relative. */
  private settle(): void {
    for (let size = -1; size !== this.reach.membership.size; ) {
      size = this.reach.membership.size
      for (const audience of this.audiences.values()) audience.reconsider()
    }
  }

  /** Opens the places that a member of the management cluster leads to. */
  private follow(member: AnyObject, isLate: boolean): void {
    const clusterName = owningClusterOf(member)
    if (member.kind === 'KubevirtMachine' || member.kind === 'KubevirtCluster') {
      if (this.isNewSite(member.kind, member.metadata.namespace, clusterName, placeOf(member)))
        this.context.channel.run(this.openInfra(member, isLate))
    } else if (clusterName && (member.kind === 'Cluster' || member.kind === 'Machine')) {
      const workload = workloadRef(member, clusterName)
      // A step later, so that no feed is opened in the middle of another's list.
      if (this.isNewSite(workload))
        queueMicrotask(() =>
          this.open(workload, clusterText(workload), undefined, this.reach.workload, isLate),
        )
    }
  }

  private isNewSite(...parts: unknown[]): boolean {
    const {size} = this.sites
    return this.sites.add(JSON.stringify(parts)).size > size
  }

  private async openInfra(holder: KubeObject, isLate: boolean): Promise<void> {
    const {registry, channel, signal, syncPeriodMs} = this.context
    const {infra, namespace} = placeOf(holder, await this.providerOf(holder))
    const parts = holder.kind === 'KubevirtMachine' ? this.reach.infraOfMachines : this.reach.infraOfClusters
    const resource = parts[0]?.kind.name ?? ''
    const life = new WatchLife((step) => channel.push({...originOf(infra), type: 'WATCH', resource, ...step}))
    const backoff = new Backoff()
    for (let tries = 0; !signal.aborted; tries++) {
      try {
        const {server} = (await registry.client(infra)).server.endpoint
        const usual = await registry.infraNamespace(infra, holder.metadata.namespace ?? '')
        this.open(infra, server, namespace ?? usual, parts, isLate || tries > 0)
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
  private async providerOf(holder: KubeObject): Promise<KubevirtCluster | undefined> {
    const clusterName = clusterNameOf(holder)
    if (!clusterName || holder.kind !== 'KubevirtMachine' || !inheritsInfra(holder)) return undefined
    const {management} = this.context.registry
    const cluster = ifPresent(await management.see(Clusters, beside(holder, clusterName)))
    const name = referredName(cluster?.spec?.infrastructureRef, KubevirtClusters)
    return name ? ifPresent(await management.see(KubevirtClusters, beside(holder, name))) : undefined
  }

  /** Asking for a cluster's client closes one that has old credentials, and its feeds then start anew. */
  private reconnect(secret: KubeObject): void {
    for (const cluster of this.remoteClusters.values()) {
      if (!kubeconfigSecretsOf(cluster).map(keyText).includes(keyText(secret.metadata))) continue
      // The feeds report a Secret that has become unusable.
      this.context.registry.client(cluster).catch(() => {})
    }
  }
}
