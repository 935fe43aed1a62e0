import {type Condition, isTrue} from './conditions.js'
import type {Node, ObjectReference, Taint} from './core.js'
import {type AnyObject, groupOf, type KubeObject, ownerOf} from './object.js'
import {defineResource, type Resource, slim} from './resource.js'

export const CLUSTER_API_GROUP = 'cluster.x-k8s.io'
export const CLUSTER_LABEL = 'cluster.x-k8s.io/cluster-name'
export const CONTROL_PLANE_LABEL = 'cluster.x-k8s.io/control-plane'
export const PAUSED_ANNOTATION = 'cluster.x-k8s.io/paused'
export const CLUSTER_API_SECRET_TYPE = 'cluster.x-k8s.io/secret'
export const UNINITIALIZED_TAINT = {key: 'node.cluster.x-k8s.io/uninitialized', effect: 'NoSchedule'} as const

const VERSIONS = ['v1beta2', 'v1beta1'] as const

/** v1beta1 gives `apiVersion`; v1beta2 gives `apiGroup`. */
export interface ContractReference extends ObjectReference {
  readonly apiGroup?: string
}

export interface Endpoint {
  readonly host?: string
  readonly port?: number
}

export interface Address {
  readonly type: string
  readonly address: string
}

/** Each version keeps the other version's status fields in a corner of its own. */
interface VersionedStatus<Legacy = unknown> {
  readonly phase?: string
  readonly conditions?: readonly Condition[]
  readonly infrastructureReady?: boolean
  readonly initialization?: {readonly infrastructureProvisioned?: boolean}
  readonly v1beta2?: {readonly conditions?: readonly Condition[]}
  readonly deprecated?: {readonly v1beta1?: Legacy & {readonly conditions?: readonly Condition[]}}
}

export interface Cluster extends KubeObject {
  readonly spec?: {
    readonly paused?: boolean
    readonly infrastructureRef?: ContractReference
    readonly controlPlaneRef?: ContractReference
    readonly controlPlaneEndpoint?: Endpoint
  }
  readonly status?: VersionedStatus
}

export interface MachineTaint extends Taint {
  /** `Always` is kept up; `OnInitialization` is added once. */
  readonly propagation?: string
}

export interface Machine extends KubeObject {
  readonly spec: {
    readonly clusterName: string
    readonly version?: string
    readonly providerID?: string
    readonly taints?: readonly MachineTaint[]
    readonly bootstrap?: {readonly dataSecretName?: string; readonly configRef?: ContractReference}
    readonly infrastructureRef?: ContractReference
  }
  readonly status?: VersionedStatus & {
    readonly nodeRef?: ObjectReference
    readonly nodeInfo?: NonNullable<Node['status']>['nodeInfo']
    readonly addresses?: readonly Address[]
    /** When each stage of its deletion began. */
    readonly deletion?: Readonly<Record<string, string | undefined>>
  }
}

export interface NodeCounts {
  readonly readyReplicas?: number
  readonly availableReplicas?: number
  readonly unavailableReplicas?: number
}

export interface MachinePool extends KubeObject {
  readonly spec: {
    readonly clusterName: string
    readonly replicas?: number
    readonly providerIDList?: readonly string[]
    readonly minReadySeconds?: number
    readonly template?: {readonly spec?: Partial<Machine['spec']> & {readonly minReadySeconds?: number}}
  }
  readonly status?: VersionedStatus<NodeCounts> &
    NodeCounts & {readonly replicas?: number; readonly nodeRefs?: readonly ObjectReference[]}
}

export const Clusters = defineResource<Cluster>(CLUSTER_API_GROUP, VERSIONS, 'Cluster')
/** v1beta1's schema leaves it to a webhook to require a spec. */
function withSpec<T extends KubeObject>(wire: AnyObject): T {
  return slim(wire.spec ? wire : {...wire, spec: {clusterName: ''}})
}

export const Machines = defineResource<Machine>(CLUSTER_API_GROUP, VERSIONS, 'Machine', {decode: withSpec})
export const MachinePools = defineResource<MachinePool>(CLUSTER_API_GROUP, VERSIONS, 'MachinePool', {
  decode: withSpec,
})

type CoreObject = KubeObject & {readonly status?: VersionedStatus}

export function isV1beta1(object: KubeObject): boolean {
  return object.apiVersion === `${CLUSTER_API_GROUP}/v1beta1`
}

/** The name in a reference, if it refers to the given kind. */
export function referredName(
  reference: ContractReference | undefined,
  resource: Resource,
): string | undefined {
  const group = reference?.apiGroup ?? groupOf(reference?.apiVersion ?? '')
  return reference?.kind === resource.kind && group === resource.group ? reference.name : undefined
}

/** Latched where the version allows: a cluster's machines are still looked after while its condition dips. */
export function isInfrastructureReady(object: CoreObject): boolean {
  if (isV1beta1(object)) return object.status?.infrastructureReady === true
  return (
    object.status?.initialization?.infrastructureProvisioned === true || isTrue(object, 'InfrastructureReady')
  )
}

export function isControlPlaneInitialized(cluster: Cluster): boolean {
  return isTrue(cluster, 'ControlPlaneInitialized')
}

export function isControlPlaneMachine(machine: Machine): boolean {
  return machine.metadata.labels?.[CONTROL_PLANE_LABEL] !== undefined
}

export function hasPausedAnnotation(object: KubeObject): boolean {
  return object.metadata.annotations?.[PAUSED_ANNOTATION] !== undefined
}

export function kubeconfigSecretName(clusterName: string): string {
  return `${clusterName}-kubeconfig`
}

/** The status fields of v1beta1, wherever the object's version keeps them. */
export function legacyStatus(object: CoreObject): NodeCounts & {readonly conditions?: readonly Condition[]} {
  return (isV1beta1(object) ? object.status : object.status?.deprecated?.v1beta1) ?? {}
}

/** The conditions of v1beta2, wherever the object's version keeps them. */
export function standardConditions(object: CoreObject): readonly Condition[] | undefined {
  return isV1beta1(object) ? object.status?.v1beta2?.conditions : object.status?.conditions
}

/** Places both versions' status fields where the object's own version keeps them. */
export function versionedStatus(
  object: CoreObject,
  legacy: Readonly<Record<string, unknown>>,
  conditions: readonly Condition[] | undefined,
): Record<string, unknown> {
  return isV1beta1(object) ? {...legacy, v1beta2: {conditions}} : {conditions, deprecated: {v1beta1: legacy}}
}

export function minReadySeconds(pool: MachinePool): number {
  return (isV1beta1(pool) ? pool.spec.minReadySeconds : pool.spec.template?.spec?.minReadySeconds) ?? 0
}

/** The Cluster that an object says it is part of. */
export function clusterNameOf(object: KubeObject & {readonly spec?: object}): string | undefined {
  const {spec = {}, metadata} = object
  if ('clusterName' in spec && typeof spec.clusterName === 'string') return spec.clusterName
  return ownerOf(object, Clusters)?.name ?? metadata.labels?.[CLUSTER_LABEL]
}
