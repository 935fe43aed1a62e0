// HyperShift's own kinds. They lie in one namespace, and all that they make of Cluster API in another.
import type {KubeObject, ObjectKey} from '../model/object.js'
import {HYPERSHIFT_GROUP} from '../model/polarity.js'
import {defineResource} from '../model/resource.js'
import {epochOf, type Instant} from '../model/time.js'
import type {Reporter} from './kinds.js'

export interface Hosted extends Reporter {
  readonly spec?: {
    /** A time, or `true`. */
    readonly pausedUntil?: string
    /** Of a HostedCluster: the name of its Cluster. */
    readonly infraID?: string
    /** Of a NodePool: the name of its HostedCluster. */
    readonly clusterName?: string
  }
}

export const HostedClusters = defineResource<Hosted>(HYPERSHIFT_GROUP, ['v1beta1'], 'HostedCluster')
export const NodePools = defineResource<Hosted>(HYPERSHIFT_GROUP, ['v1beta1'], 'NodePool')

/** The HostedCluster or NodePool that an object of Cluster API was made for. */
export function originOf({metadata}: KubeObject, annotation: 'cluster' | 'nodePool'): ObjectKey | undefined {
  const [namespace, name] = metadata.annotations?.[`${HYPERSHIFT_GROUP}/${annotation}`]?.split('/') ?? []
  return namespace && name ? {namespace, name} : undefined
}

export function controlPlaneNamespace({namespace, name}: ObjectKey): string {
  return `${namespace}-${name.replaceAll('.', '-')}`
}

export function isPausedUntil({spec}: Hosted, now: Instant): boolean {
  return /^(true|t|1)$/i.test(spec?.pausedUntil ?? '') || epochOf(spec?.pausedUntil) > now.getTime()
}
