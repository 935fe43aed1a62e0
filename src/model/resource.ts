import type {AnyObject, KubeObject} from './object.js'

/** A kind of object, and where an API server keeps it. `T` is what reading one gives. */
export interface Resource<T extends KubeObject = KubeObject> {
  readonly group: string
  /** The versions we understand, best first. With several, the installed CRD's storage version is used. */
  readonly versions: readonly [string, ...string[]]
  /** Others that will do for reading, while a conversion webhook is down. */
  readonly fallbackVersions?: readonly string[]
  readonly kind: string
  readonly plural: string
  readonly namespaced: boolean
  /** Cuts an object, as the server sent it, down to what is kept. Without it, objects stay whole. */
  decode?(wire: AnyObject): T
  /** Turns a body or a patch into what the server expects. */
  encode?(body: object): object
  /** Where set, lists and watches carry metadata only, and this says whether a stored object is whole. */
  isWhole?(object: T): boolean
}

/** `machines.cluster.x-k8s.io`, or `secrets`: the name that RBAC and kubectl use. */
export function qualifiedName({plural, group}: Pick<Resource, 'plural' | 'group'>): string {
  return group ? `${plural}.${group}` : plural
}

export function apiVersionOf(group: string, version: string): string {
  return group ? `${group}/${version}` : version
}

const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration'

/** Drops the bookkeeping that often outweighs the rest of an object. */
export function slim<T extends KubeObject>(wire: AnyObject): T {
  if (!('managedFields' in wire.metadata) && wire.metadata.annotations?.[LAST_APPLIED] === undefined)
    return wire as KubeObject as T
  const {managedFields: _, ...metadata} = wire.metadata
  if (metadata.annotations?.[LAST_APPLIED] !== undefined) {
    const {[LAST_APPLIED]: _copy, ...annotations} = metadata.annotations
    metadata.annotations = annotations
  }
  // The server has validated the object against its schema; this is where we take its word.
  return {...wire, metadata} as KubeObject as T
}

/** Declares a namespaced kind whose plural is regular and whose objects are kept slim. */
export function defineResource<T extends KubeObject>(
  group: string,
  versions: Resource['versions'],
  kind: string,
  rest: Partial<Resource<T>> = {},
): Resource<T> {
  return {group, versions, kind, plural: `${kind.toLowerCase()}s`, namespaced: true, decode: slim, ...rest}
}
