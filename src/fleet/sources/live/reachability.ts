import {systemClock} from '../../../kube/clock.js'
import {asUnknown} from '../../../kube/errors.js'
import {KubevirtClusters} from '../../../model/capk.js'
import {type Cluster, Clusters, referredName} from '../../../model/cluster-api.js'
import {
  type ClusterRef,
  clusterText,
  kubeconfigSecretOf,
  MANAGEMENT,
  type WorkloadRef,
} from '../../../model/cluster-ref.js'
import {beside, keyText} from '../../../model/object.js'
import {ifPresent, type Unknown, unknown} from '../../../model/seen.js'
import {isNetworkFailure, type ProbeResult} from '../../../probe/result.js'
import {infraTarget, workloadTarget} from '../../../probe/sources.js'
import type {ProbeTarget} from '../../../probe/target.js'
import type {ClusterCache} from '../../../watch/cluster-cache.js'
import type {Probes} from './probes.js'

/** The share of the timeout after which an infra cluster that has not answered is probed. */
const GRACE = 1 / 4

/**
 * Keeps a silent cluster from holding up a single look. `probe` is the judge of silence: its timeout runs
 * only while a cluster is being asked, so our own backlog is never held against one.
 */
export class Reachability {
  private readonly silences = new Map<string, Promise<Unknown>>()
  private readonly answering = new Set<string>()

  constructor(
    private readonly cache: ClusterCache,
    private readonly probes: Probes,
    private readonly signal: AbortSignal,
  ) {}

  async targetOf({cluster: key}: WorkloadRef): Promise<ProbeTarget> {
    const cluster: Cluster = ifPresent(await this.cache.get(MANAGEMENT, Clusters, key)) ?? {metadata: key}
    const name = referredName(cluster.spec?.infrastructureRef, KubevirtClusters)
    const provider = name
      ? await this.cache.get(MANAGEMENT, KubevirtClusters, beside(cluster, name))
      : undefined
    return workloadTarget(this.cache, cluster, ifPresent(provider))
  }

  /** The cluster's first probe. */
  async probed(workload: WorkloadRef): Promise<ProbeResult | undefined> {
    const target = await this.targetOf(workload)
    // What the management cluster has to say about the route comes first, so that its slowness is not counted.
    const {registry} = this.cache
    const route = target.infra
      ? registry.client({role: 'infra', secret: target.infra})
      : registry.client(workload)
    await Promise.all([route.catch(asUnknown), target.prepare?.().catch(asUnknown)])
    return this.probes.historyOf(keyText(workload.cluster))?.latest ?? this.probes.probe(target)
  }

  async within<T>(cluster: ClusterRef, read: () => Promise<T>): Promise<T | Unknown> {
    if (cluster.role === 'workload') return failureOf(cluster, await this.probed(cluster)) ?? read()
    if (!kubeconfigSecretOf(cluster)) return read()
    const id = clusterText(cluster)
    const silence = this.silences.get(id) ?? this.silenceOf(cluster)
    this.silences.set(id, silence)
    return Promise.race([read(), silence])
  }

  /** Spares an infra cluster its probe. */
  hasAnswered(cluster: ClusterRef): void {
    this.answering.add(clusterText(cluster))
  }

  /** Settles only if the cluster stays silent. */
  private async silenceOf(infra: ClusterRef): Promise<Unknown> {
    const secret = kubeconfigSecretOf(infra)
    await systemClock.sleep(this.probes.timeoutMs * GRACE, this.signal)
    const isAnswering = (): boolean => this.answering.has(clusterText(infra)) || this.signal.aborted
    const result =
      secret && !isAnswering() ? await this.probes.once(infraTarget(this.cache, secret)) : undefined
    return (isAnswering() ? undefined : failureOf(infra, result)) ?? new Promise(() => {})
  }
}

function failureOf(cluster: ClusterRef, result: ProbeResult | undefined): Unknown | undefined {
  return result && isNetworkFailure(result)
    ? unknown('unreachable', `Cannot reach ${clusterText(cluster)}. ${result.message}`)
    : undefined
}
