import {OWNER_ANNOTATION} from '../../model/annotations.js'
import {CLUSTER_LABEL} from '../../model/cluster-api.js'
import type {KubeObject} from '../../model/object.js'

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
