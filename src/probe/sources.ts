import {type Endpoint, hostPortText} from '../kube/endpoint.js'
import {KubeconfigError, NotServed, UnknownFact} from '../kube/errors.js'
import {selectEntries, Unusable} from '../kube/kubeconfig/document.js'
import {readForeignKubeconfig} from '../kube/kubeconfig/foreign.js'
import type {loadKubeconfig} from '../kube/kubeconfig/local.js'
import {toEndpoint} from '../kube/kubeconfig/to-endpoint.js'
import {type KubevirtCluster, KubevirtClusters, KubevirtMachines} from '../model/capk.js'
import {
  CLUSTER_LABEL,
  type Cluster,
  Clusters,
  legacyStatus,
  referredName,
  standardConditions,
} from '../model/cluster-api.js'
import {type ClusterRef, infraRef, kubeconfigSecretOf, MANAGEMENT, workloadRef} from '../model/cluster-ref.js'
import {type Condition, conditionOf} from '../model/conditions.js'
import {Secrets} from '../model/core.js'
import {type Member, Members} from '../model/kubesphere.js'
import {beside, type KubeObject, keyOf, keyText, type ObjectKey} from '../model/object.js'
import type {Resource} from '../model/resource.js'
import {ifPresent, type Known, present, unknown} from '../model/seen.js'
import type {Selector} from '../model/selector.js'
import type {ClusterCache} from '../watch/cluster-cache.js'
import type {Access, ProbeTarget} from './target.js'

export interface TargetScope {
  /** Left out for all namespaces. */
  readonly namespace?: string
  readonly selector?: Selector
}

/** The closest to what a probe sees comes first. */
const STORED_CONDITIONS = ['RemoteConnectionProbe', 'Available', 'Ready']

async function listed<T extends KubeObject>(
  cache: ClusterCache,
  resource: Resource<T>,
  {namespace, selector}: TargetScope,
): Promise<Known<readonly T[]>> {
  const list = await cache.list(MANAGEMENT, resource, resource.namespaced ? {namespace} : {})
  if (list.is === 'present')
    return present(list.value.filter(({metadata}) => selector?.(metadata.labels) ?? true))
  if (list.why !== 'forbidden') return list
  // RBAC refuses before the server looks whether it has the kind at all.
  return cache.registry.management.schemas.servedVersion(resource).then(
    () => list,
    (error: unknown) => (error instanceof NotServed ? unknown('not-served', error.message) : list),
  )
}

function inSecret(cache: ClusterCache, ref: ClusterRef): Pick<ProbeTarget, 'ref' | 'prepare' | 'access'> {
  const secret = kubeconfigSecretOf(ref)
  return {
    ref,
    async prepare() {
      const seen = secret && (await cache.get(MANAGEMENT, Secrets, secret))
      if (seen?.is === 'unknown') throw new UnknownFact(seen)
    },
    async access() {
      const client = await cache.registry.client(ref)
      const {endpoint, options} = client.server
      const vmNamespace = ref.role === 'infra' ? await cache.registry.infraNamespace(ref, '') : undefined
      const {tunnel} = options
      const via = cache.registry.tunnelHostOf(client)
      const infraServer = via && (await cache.registry.client(via)).server.endpoint.server
      return {endpoint, tunnel, infraServer, vmNamespace}
    },
  }
}

function storedCondition(cluster: Cluster): Condition | undefined {
  const conditions = [...(standardConditions(cluster) ?? []), ...(legacyStatus(cluster).conditions ?? [])]
  return STORED_CONDITIONS.map((type) => conditionOf({status: {conditions}}, type)).find(Boolean)
}

function providerId(cluster: Cluster): string {
  return keyText(beside(cluster, referredName(cluster.spec?.infrastructureRef, KubevirtClusters) ?? ''))
}

export function workloadTarget(
  cache: ClusterCache,
  cluster: Cluster,
  provider?: KubevirtCluster,
): ProbeTarget {
  const {host, port} = cluster.spec?.controlPlaneEndpoint ?? {}
  const infra = provider && infraRef(provider, provider.spec?.infraClusterSecretRef)
  return {
    source: 'capi',
    ...keyOf(cluster),
    ...inSecret(cache, workloadRef(cluster, cluster.metadata.name)),
    statedServer: host && port ? `https://${hostPortText({host, port})}` : undefined,
    stored: storedCondition(cluster),
    infra: infra?.secret,
  }
}

export async function workloadTargets(
  cache: ClusterCache,
  scope: TargetScope,
): Promise<Known<ProbeTarget[]>> {
  const [clusters, providers] = await Promise.all([
    listed(cache, Clusters, scope),
    cache.list(MANAGEMENT, KubevirtClusters, {namespace: scope.namespace}),
  ])
  if (clusters.is === 'unknown') return clusters
  const providerOf = new Map(ifPresent(providers)?.map((provider) => [keyText(provider.metadata), provider]))
  return present(
    clusters.value.map((cluster) => workloadTarget(cache, cluster, providerOf.get(providerId(cluster)))),
  )
}

/** The external infra clusters that the selected clusters, or single machines of theirs, run on. */
export async function infraTargets(cache: ClusterCache, scope: TargetScope): Promise<Known<ProbeTarget[]>> {
  const {namespace, selector} = scope
  const [providers, machines, clusters] = await Promise.all([
    listed(cache, KubevirtClusters, {namespace}),
    cache.list(MANAGEMENT, KubevirtMachines, {namespace}),
    selector ? listed(cache, Clusters, scope) : present([]),
  ])
  if (providers.is === 'unknown') return providers
  if (clusters.is === 'unknown') return clusters
  const providerIds = new Set(clusters.value.map(providerId))
  const clusterIds = new Set(clusters.value.map(({metadata}) => keyText(metadata)))
  const clusterOf = (machine: KubeObject): string =>
    keyText(beside(machine, machine.metadata.labels?.[CLUSTER_LABEL] ?? ''))
  const secrets = new Map<string, ObjectKey>()
  for (const holder of [
    ...providers.value.filter(({metadata}) => !selector || providerIds.has(keyText(metadata))),
    ...(ifPresent(machines) ?? []).filter((machine) => !selector || clusterIds.has(clusterOf(machine))),
  ]) {
    const {secret} = infraRef(holder, holder.spec?.infraClusterSecretRef)
    if (secret) secrets.set(keyText(secret), secret)
  }
  return present([...secrets.values()].map((secret) => infraTarget(cache, secret)))
}

export function infraTarget(cache: ClusterCache, secret: ObjectKey): ProbeTarget {
  return {source: 'infra', ...secret, ...inSecret(cache, {role: 'infra', secret})}
}

function memberAccess({metadata, spec: {connection}}: Member): Access {
  const origin = `KubeSphere Cluster ${metadata.name}`
  if (connection.kubeconfig) return readForeignKubeconfig(connection.kubeconfig, origin)
  const next =
    connection.type === 'proxy' ? 'It gets one when its agent connects.' : 'Set spec.connection.kubeconfig.'
  throw new KubeconfigError('no-kubeconfig', `${origin} has no kubeconfig.`, next)
}

export async function memberTargets(cache: ClusterCache, scope: TargetScope): Promise<Known<ProbeTarget[]>> {
  const members = await listed(cache, Members, scope)
  if (members.is === 'unknown') return members
  return present(
    members.value.map((member) => ({
      source: 'kubesphere',
      name: member.metadata.name,
      member,
      stored: conditionOf(member, 'Ready'),
      access: async () => memberAccess(member),
    })),
  )
}

/** Each context as its file has it. Flags such as `--token` are left out: they are meant for one cluster. */
export function contextTargets({config}: ReturnType<typeof loadKubeconfig>): ProbeTarget[] {
  const endpointOf = (context: string): Endpoint => {
    try {
      const {cluster, user} = selectEntries(config, {context})
      return toEndpoint(cluster, user)
    } catch (error) {
      if (!(error instanceof Unusable)) throw error
      throw new KubeconfigError('bad-kubeconfig', `The kubeconfig ${error.message}.`, 'Correct this context.')
    }
  }
  return [...config.contexts.keys()]
    .filter(Boolean)
    .map((name) => ({source: 'contexts', name, access: async () => ({endpoint: endpointOf(name)})}))
}
