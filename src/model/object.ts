export type Labels = Readonly<Record<string, string>>

export interface OwnerReference {
  readonly apiVersion: string
  readonly kind: string
  readonly name: string
  readonly uid: string
  readonly controller?: boolean
  readonly blockOwnerDeletion?: boolean
}

export interface ManagedFieldsEntry {
  readonly manager?: string
  readonly operation?: string
  readonly apiVersion?: string
  readonly subresource?: string
  readonly time?: string
  readonly fieldsType?: string
  readonly fieldsV1?: Readonly<Record<string, unknown>>
}

export interface Metadata {
  readonly name: string
  readonly namespace?: string
  readonly uid?: string
  readonly resourceVersion?: string
  readonly generation?: number
  readonly creationTimestamp?: string
  readonly deletionTimestamp?: string
  readonly labels?: Labels
  readonly annotations?: Labels
  readonly finalizers?: readonly string[]
  readonly ownerReferences?: readonly OwnerReference[]
  readonly managedFields?: readonly ManagedFieldsEntry[]
}

export interface KubeObject {
  readonly apiVersion?: string
  readonly kind?: string
  readonly metadata: Metadata
}

/** An object of a kind that is known only at run time. */
export type AnyObject = KubeObject & Readonly<Record<string, unknown>>

/** Names an object within its kind. Cluster-scoped objects have no namespace. */
export interface ObjectKey {
  readonly namespace?: string
  readonly name: string
}

export function keyOf({metadata: {namespace, name}}: KubeObject): ObjectKey {
  return {namespace, name}
}

/** `namespace/name`, or the bare name: both a map key and what people read. */
export function keyText({namespace, name}: ObjectKey): string {
  return namespace ? `${namespace}/${name}` : name
}

/** The key of another object in the same namespace. */
export function beside(object: KubeObject, name: string): ObjectKey {
  return {namespace: object.metadata.namespace, name}
}

export function groupOf(apiVersion: string): string {
  return apiVersion.slice(0, Math.max(0, apiVersion.indexOf('/')))
}

export function ownerOf(object: KubeObject, type: {group: string; kind: string}): OwnerReference | undefined {
  return object.metadata.ownerReferences?.find(
    (owner) => owner.kind === type.kind && groupOf(owner.apiVersion) === type.group,
  )
}

export function isDeleting(object: KubeObject): boolean {
  return object.metadata.deletionTimestamp !== undefined
}

export function hasFinalizer(object: KubeObject, finalizer: string): boolean {
  return object.metadata.finalizers?.includes(finalizer) ?? false
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value)
}

/** RFC 3339 in whole seconds, as Kubernetes stores times. */
export function timestamp(time: Date): string {
  return time.toISOString().replace(/\.\d+Z$/, 'Z')
}
