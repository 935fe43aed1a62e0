import {OWNER_ANNOTATION} from '../../model/annotations.js'
import {CLUSTER_LABEL, type Cluster, type Machine, referredName} from '../../model/cluster-api.js'
import type {KubeObject} from '../../model/object.js'
import type {Resource} from '../../model/resource.js'

/** The Cluster that something on an infra cluster is made for. Its name can be lost with the Cluster itself. */
export interface Tenant {
  readonly namespace: string
  readonly cluster: string | undefined
}

export function ownerMark({namespace, cluster}: Tenant): Record<string, string> {
  return {[OWNER_ANNOTATION]: `${namespace}/${cluster}`}
}

/** Whose a Service or a Secret is, where its mark or its label shows that it is not this tenant's. */
export function otherTenantOf({metadata}: KubeObject, tenant: Tenant): string | undefined {
  const mark = metadata.annotations?.[OWNER_ANNOTATION]
  const [namespace = tenant.namespace, cluster = metadata.labels?.[CLUSTER_LABEL]] = mark?.split('/') ?? []
  const isOtherCluster = cluster !== undefined && tenant.cluster !== undefined && cluster !== tenant.cluster
  return namespace !== tenant.namespace || isOtherCluster ? `Cluster ${mark ?? cluster}` : undefined
}

/** Whose a Service is, if it is not this tenant's. Whoever makes one for a cluster gives it the cluster label. */
export function otherOwnerOfService(service: KubeObject, tenant: Tenant): string | undefined {
  return service.metadata.labels?.[CLUSTER_LABEL] ? otherTenantOf(service, tenant) : 'no cluster'
}

/** What a Cluster or a Machine has as its infrastructure, if that is not the given object. */
export function otherInfrastructureOf(
  owner: Cluster | Machine | undefined,
  resource: Resource,
  {metadata}: KubeObject,
): string | undefined {
  const reference = owner?.spec?.infrastructureRef
  if (!reference?.name || referredName(reference, resource) === metadata.name) return undefined
  return `${reference.kind} ${reference.name}`
}
