import {
  API_SERVER_PORT,
  isExternallyManaged,
  KubevirtClusters,
  MACHINE_NAMESPACE_LABEL,
  ROLE_LABEL,
  serviceKey,
} from '../model/capk.js'
import {CLUSTER_LABEL, Clusters, referredName} from '../model/cluster-api.js'
import {type InfraRef, infraRef, MANAGEMENT, type WorkloadRef} from '../model/cluster-ref.js'
import {isTrue} from '../model/conditions.js'
import {Services} from '../model/core.js'
import {hasHostedControlPlane} from '../model/hosted.js'
import {type VirtualMachineInstance, VirtualMachineInstances} from '../model/kubevirt.js'
import {recordedServiceLocation} from '../model/location.js'
import {beside, isDeleting, keyOf, type ObjectKey} from '../model/object.js'
import type {Index, Reader} from '../model/reader.js'
import {absentIfNotServed, ifPresent, type Seen, type Unknown} from '../model/seen.js'
import {NetworkError} from './errors.js'
import {NoTunnel} from './tunnel.js'

/** How VMs and workload API servers are reached. `auto` is `direct` inside a cluster. */
export type Route = 'auto' | 'direct' | 'tunnel'

/** Where a workload cluster's control-plane VMs are. */
export interface TunnelSite {
  readonly infra: InfraRef
  readonly namespace: string
  /** Its control plane may then be hosted by a provider that we do not know. */
  readonly isManagedElsewhere: boolean
}

function cannotTell({message}: Unknown): NetworkError {
  const detail = `Cannot tell whether the workload cluster's address is internal to its infra cluster. ${message}`
  return new NetworkError('no-route', detail, undefined, 'With a route of your own, use --route direct.')
}

function known<T>(seen: Seen<T>): T | undefined {
  if (seen.is === 'unknown' && seen.why !== 'not-served') throw cannotTell(seen)
  return ifPresent(absentIfNotServed(seen))
}

/**
 * Where to tunnel to for a workload API server, or nothing to dial it. A cluster IP may be a stranger's
 * address on the local network, so it is never dialled on a guess.
 */
export async function tunnelSiteOf(
  reader: Reader,
  workload: WorkloadRef,
  host: {readonly name: string; readonly isAddress: boolean},
  route: Route,
): Promise<TunnelSite | undefined> {
  if (route === 'direct' || (route === 'auto' && !host.isAddress)) return undefined
  const cluster = known(await reader.get(MANAGEMENT, Clusters, workload.cluster))
  const name = referredName(cluster?.spec?.infrastructureRef, KubevirtClusters)
  const provider =
    cluster && name ? known(await reader.get(MANAGEMENT, KubevirtClusters, beside(cluster, name))) : undefined
  // Another provider's cluster has no VMs to go through, and a hosted control plane will never have any.
  if (!provider || hasHostedControlPlane(cluster)) return undefined

  const recorded = recordedServiceLocation(provider)
  const infra = infraRef(provider, provider.spec?.infraClusterSecretRef ?? recorded?.infra.secret)
  const isLoadBalanced = provider.spec?.controlPlaneServiceTemplate?.spec?.type === 'LoadBalancer'
  if (route === 'auto' && isLoadBalanced) return undefined
  const infraNamespace = await reader.infraNamespace(infra, workload.cluster.namespace ?? '')
  const usual = serviceKey(provider, workload.cluster.name, ifPresent(infraNamespace) ?? '')
  const key = {...usual, namespace: recorded?.namespace ?? usual.namespace}
  const site = {infra, namespace: key.namespace ?? '', isManagedElsewhere: isExternallyManaged(provider)}
  if (route === 'tunnel') return known(infraNamespace) === undefined ? undefined : site

  const service = infraNamespace.is === 'unknown' ? infraNamespace : await reader.get(infra, Services, key)
  if (service.is === 'present') {
    const {clusterIP, clusterIPs = []} = service.value.spec ?? {}
    return [clusterIP, ...clusterIPs].includes(host.name) ? site : undefined
  }
  // A cluster IP gets into a kubeconfig only by way of the endpoint that we set.
  const endpoint = provider.spec?.controlPlaneEndpoint
  if (endpoint?.host !== host.name || endpoint.port !== API_SERVER_PORT || isExternallyManaged(provider))
    return undefined
  if (service.is === 'unknown') throw cannotTell(service)
  return site
}

const controlPlaneOf: Index<VirtualMachineInstance> = {
  name: 'control plane of cluster',
  valuesOf: ({metadata: {labels}}) =>
    labels?.[ROLE_LABEL] === 'control-plane' ? [labels[CLUSTER_LABEL]] : [],
}

/** The ready VMIs that a workload cluster's Service would send a connection to. */
export async function controlPlaneInstances(
  reader: Reader,
  {cluster}: WorkloadRef,
  site: TunnelSite,
): Promise<ObjectKey[]> {
  const where = [controlPlaneOf, cluster.name] as const
  const listed = await reader.list(site.infra, VirtualMachineInstances, {namespace: site.namespace, where})
  if (listed.is === 'unknown') throw new NoTunnel(listed.message)
  const ready = listed.value.filter(
    (instance) =>
      isTrue(instance, 'Ready') &&
      !isDeleting(instance) &&
      (instance.metadata.labels?.[MACHINE_NAMESPACE_LABEL] ?? cluster.namespace) === cluster.namespace,
  )
  if (ready.length > 0) return ready.map(keyOf)
  if (site.isManagedElsewhere && listed.value.length === 0)
    throw new NoTunnel(
      'the cluster has no control-plane VM, and its endpoint is managed by another controller',
      'Dial that endpoint with --route direct.',
    )
  throw new NetworkError(
    'no-route',
    'no control-plane VM is ready to tunnel to',
    undefined,
    'Wait for one, or ask why not.',
  )
}
