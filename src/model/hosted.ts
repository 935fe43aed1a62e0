// Control planes that run as pods on the management cluster.
import type {Cluster} from './cluster-api.js'
import type {ObjectKey} from './object.js'

/** On HyperShift's Cluster API objects: `namespace/name` of their HostedCluster. */
export const HOSTED_CLUSTER_ANNOTATION = 'hypershift.openshift.io/cluster'
/** HyperShift's Service, and the host in the kubeconfig that it writes for Cluster API. */
export const HYPERSHIFT_SERVICE = 'kube-apiserver'
/** Beside that kubeconfig, with the published address. */
export const HYPERSHIFT_ADMIN_SECRET = 'admin-kubeconfig'

/** A host that resolves only inside a cluster, whichever that is. */
export const INTERNAL_NAME = /^kubernetes(\.default)?$|\.svc$|\.cluster\.local$/

const HOSTED_KINDS: readonly (string | undefined)[] = ['HostedControlPlane', 'KamajiControlPlane']

export function hasHostedControlPlane(cluster: Cluster | undefined): boolean {
  return HOSTED_KINDS.includes(cluster?.spec?.controlPlaneRef?.kind)
}

export function isHyperShift(cluster: Cluster | undefined): boolean {
  return (
    cluster?.spec?.controlPlaneRef?.kind === 'HostedControlPlane' ||
    cluster?.metadata.annotations?.[HOSTED_CLUSTER_ANNOTATION] !== undefined
  )
}

/** The Service before a hosted control plane's pods. Kamaji's has the name of its control plane. */
export function hostedServiceOf(cluster: Cluster): ObjectKey {
  const name = isHyperShift(cluster) ? HYPERSHIFT_SERVICE : cluster.spec?.controlPlaneRef?.name
  return {namespace: cluster.metadata.namespace, name: name ?? cluster.metadata.name}
}

/** A host name as a pod in some namespace would read it. Unless it is certain, it may be an ordinary name too. */
export interface InClusterName {
  /** None for a name that is no Service's, such as a pod's. */
  readonly service?: Required<ObjectKey>
  readonly isCertain: boolean
}

export function inClusterName(host: string, ownNamespace: string): InClusterName | undefined {
  const bare = host.replace(/\.$/, '')
  const [name = '', namespace = ownNamespace, zone, ...domain] = bare.split('.')
  // An address, or this machine.
  if (!/^[a-z][a-z\d-]*$/.test(name) || bare === 'localhost')
    return /\.(svc|cluster\.local)$/.test(bare) ? {isCertain: true} : undefined
  const service = {namespace, name}
  if (zone === 'svc')
    return {service, isCertain: namespace === ownNamespace || (domain.at(-1) ?? 'local') === 'local'}
  if (/\.(svc|cluster\.local)$/.test(bare)) return {isCertain: true}
  return zone === undefined && namespace === ownNamespace ? {service, isCertain: false} : undefined
}
