import type {ClusterRef, ClusterRole} from '../model/cluster-ref.js'
import {type KubeObject, keyOf, keyText, type ObjectKey} from '../model/object.js'
import type {Query} from '../model/reader.js'
import type {Resource} from '../model/resource.js'
import type {Change} from '../watch/store.js'

/** Looks up what is already in memory of the management cluster. */
export interface Held {
  held<T extends KubeObject>(resource: Resource<T>, where: NonNullable<Query<T>['where']>): T[]
}

/** Drops updates that cannot matter. Creations and deletions always pass. */
export interface Filter<T> {
  readonly name: string
  passes(before: T, after: T): boolean
}

/** Which change wakes a reconciler, and for which of its objects. It is data, so that a trace can explain it. */
export interface Trigger<T extends KubeObject = KubeObject> {
  readonly role: ClusterRole
  readonly resource: Resource<T>
  readonly filter?: Filter<T>
  /** The index or reference that leads from the changed object to the keys. */
  readonly via: string
  keys(object: T, memory: Held, cluster: ClusterRef): readonly ObjectKey[]
}

export interface ObservedChange extends Change<KubeObject> {
  readonly cluster: ClusterRef
  readonly resource: Resource
}

export interface Wake {
  readonly trigger: Trigger
  readonly keys: readonly ObjectKey[]
  /** The filter's name, where it dropped the change. There are then no keys. */
  readonly droppedBy?: string
}

/** Checks a trigger against its own kind, and lets it join a list of others. */
export function trigger<T extends KubeObject>(definition: Trigger<T>): Trigger {
  return definition
}

export function ownChanges(resource: Resource): Trigger {
  return {role: 'management', resource, via: 'itself', keys: (object) => [keyOf(object)]}
}

export function wakesOf(triggers: readonly Trigger[], change: ObservedChange, memory: Held): Wake[] {
  const {cluster, resource, before, after} = change
  return triggers
    .filter((candidate) => candidate.resource === resource && candidate.role === cluster.role)
    .map((trigger) => {
      const {filter} = trigger
      if (before && after && filter && !filter.passes(before, after))
        return {trigger, keys: [], droppedBy: filter.name}
      // A change can move an object from one key to another, and both need to know.
      const keys = [before, after].flatMap((object) => (object ? trigger.keys(object, memory, cluster) : []))
      return {trigger, keys: [...new Map(keys.map((key) => [keyText(key), key])).values()]}
    })
}
