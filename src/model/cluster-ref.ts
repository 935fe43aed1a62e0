import {kubeconfigSecretName} from './cluster-api.js'
import type {ObjectReference} from './core.js'
import {HYPERSHIFT_ADMIN_SECRET} from './hosted.js'
import {type KubeObject, keyText, type ObjectKey} from './object.js'

/** Names one of the clusters that a machine lives in, without connecting to it. */
export type ClusterRef = {readonly role: 'management'} | InfraRef | WorkloadRef

export interface InfraRef {
  readonly role: 'infra'
  /** The Secret with its kubeconfig. Without one, the infra cluster is the management cluster. */
  readonly secret?: ObjectKey
}

export interface WorkloadRef {
  readonly role: 'workload'
  readonly cluster: ObjectKey
}

export type ClusterRole = ClusterRef['role']

export const MANAGEMENT: ClusterRef = {role: 'management'}

export function infraRef(holder: KubeObject, secret: ObjectReference | undefined): InfraRef {
  if (!secret) return {role: 'infra'}
  return {
    role: 'infra',
    secret: {namespace: secret.namespace || holder.metadata.namespace, name: secret.name ?? ''},
  }
}

export function workloadRef(member: KubeObject, clusterName: string): WorkloadRef {
  return {role: 'workload', cluster: {namespace: member.metadata.namespace, name: clusterName}}
}

/** The one name for a management cluster that also holds the VMs. */
export function canonicalRef(ref: ClusterRef): ClusterRef {
  return ref.role === 'infra' && !ref.secret ? MANAGEMENT : ref
}

/** The Secret on the management cluster that holds a cluster's kubeconfig. */
export function kubeconfigSecretOf(ref: ClusterRef): ObjectKey | undefined {
  if (ref.role === 'workload') return {...ref.cluster, name: kubeconfigSecretName(ref.cluster.name)}
  return ref.role === 'infra' ? ref.secret : undefined
}

/** Every Secret whose change can change the way into a cluster. */
export function kubeconfigSecretsOf(ref: ClusterRef): ObjectKey[] {
  const usual = kubeconfigSecretOf(ref)
  if (!usual) return []
  return ref.role === 'workload' ? [usual, {...ref.cluster, name: HYPERSHIFT_ADMIN_SECRET}] : [usual]
}

/** For messages, and as a map key. */
export function clusterText(ref: ClusterRef): string {
  if (ref.role === 'workload') return `workload cluster ${keyText(ref.cluster)}`
  if (ref.role === 'infra' && ref.secret) return `the infra cluster of Secret ${keyText(ref.secret)}`
  return 'the management cluster'
}
