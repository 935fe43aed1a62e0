// The library's declarations must compile without client-node. So the kinds that take their types from it are
// left out of them, and those that the library shows are spelled out and checked against it.
import type {
  CoreV1Event,
  V1Lease,
  V1NodeSpec,
  V1ObjectReference,
  V1Pod,
  V1Service,
  V1Taint,
} from '@kubernetes/client-node'
import {OWNER_ANNOTATION} from './annotations.js'
import type {Condition} from './conditions.js'
import {type AnyObject, isRecord, type KubeObject} from './object.js'
import {defineResource, slim} from './resource.js'
import {Sensitive} from './sensitive.js'
import type {PartOf, Wire} from './wire.js'

/** @internal */
export type Checked = [
  PartOf<V1ObjectReference, ObjectReference>,
  PartOf<V1Taint, Taint>,
  PartOf<V1NodeSpec, NonNullable<Node['spec']>>,
]

/** @internal */
type BuiltIn<Model> = KubeObject & Wire<Omit<Model, keyof KubeObject>>

export interface ObjectReference {
  readonly apiVersion?: string
  readonly kind?: string
  readonly namespace?: string
  readonly name?: string
  readonly uid?: string
}

export interface Secret extends KubeObject {
  readonly type?: string
  readonly data?: Readonly<Record<string, Sensitive>>
}

function mapData(data: unknown, convert: (value: unknown) => unknown): Record<string, unknown> {
  return Object.fromEntries(
    Object.entries(isRecord(data) ? data : {}).map(([key, value]) => [key, convert(value)]),
  )
}

export const Secrets = defineResource<Secret>('', ['v1'], 'Secret', {
  decode(wire) {
    // Other annotations can hold a copy of the data.
    const owner = wire.metadata.annotations?.[OWNER_ANNOTATION]
    const metadata = {...wire.metadata, annotations: owner ? {[OWNER_ANNOTATION]: owner} : undefined}
    const data = mapData(wire.data, (value) => Sensitive.fromBase64(String(value ?? '')))
    return slim(wire.type === undefined ? {metadata} : {metadata, type: wire.type, data})
  },
  encode(body) {
    if (!('data' in body)) return body
    return {
      ...body,
      data: mapData(body.data, (value) => (value instanceof Sensitive ? value.revealBase64() : value)),
    }
  },
  isWhole: (secret) => secret.type !== undefined,
})

/** @internal */
export type Service = BuiltIn<V1Service>

/** @internal */
export const Services = defineResource<Service>('', ['v1'], 'Service')

export interface Taint {
  readonly key: string
  readonly effect: string
  readonly value?: string
  readonly timeAdded?: string
}

export interface Node extends KubeObject {
  readonly spec?: {
    readonly providerID?: string
    readonly unschedulable?: boolean
    readonly taints?: readonly Taint[]
  }
  readonly status?: {
    readonly conditions?: readonly Condition[]
    readonly nodeInfo?: {readonly kubeletVersion?: string; readonly [field: string]: unknown}
  }
}

/** Leaves out images, volumes and heartbeat times: most of a Node's size, and nearly all of its churn. */
function decodeNode(wire: AnyObject): Node {
  const node = slim<Node>(wire)
  const conditions = node.status?.conditions?.map(({type, status, reason, message, lastTransitionTime}) => ({
    type,
    status,
    reason,
    message,
    lastTransitionTime,
  }))
  return {...node, status: {conditions, nodeInfo: node.status?.nodeInfo}}
}

export const Nodes = defineResource<Node>('', ['v1'], 'Node', {namespaced: false, decode: decodeNode})

/** @internal */
export type Pod = BuiltIn<V1Pod>

/** @internal */
export const Pods = defineResource<Pod>('', ['v1'], 'Pod')

/** @internal */
export type Lease = BuiltIn<V1Lease>

/** @internal */
export const Leases = defineResource<Lease>('coordination.k8s.io', ['v1'], 'Lease')

/** @internal */
export type Event = BuiltIn<CoreV1Event>

/** @internal */
export const Events = defineResource<Event>('', ['v1'], 'Event')

export interface JsonSchema {
  readonly properties?: Readonly<Record<string, JsonSchema>>
}

export interface CustomResourceDefinition extends KubeObject {
  readonly spec: {
    readonly versions: readonly {
      readonly name: string
      readonly served: boolean
      readonly storage: boolean
      readonly schema?: {readonly openAPIV3Schema?: JsonSchema}
    }[]
  }
  readonly status?: {readonly conditions?: readonly Condition[]; readonly storedVersions?: readonly string[]}
}

export const CustomResourceDefinitions = defineResource<CustomResourceDefinition>(
  'apiextensions.k8s.io',
  ['v1'],
  'CustomResourceDefinition',
  {namespaced: false},
)

export const Namespaces = defineResource('', ['v1'], 'Namespace', {namespaced: false})
export const ConfigMaps = defineResource('', ['v1'], 'ConfigMap')
export const ServiceAccounts = defineResource('', ['v1'], 'ServiceAccount')
export const Deployments = defineResource('apps', ['v1'], 'Deployment')
export const Roles = defineResource('rbac.authorization.k8s.io', ['v1'], 'Role')
export const RoleBindings = defineResource('rbac.authorization.k8s.io', ['v1'], 'RoleBinding')
