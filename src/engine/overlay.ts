import type {Action, ObjectRef} from '../model/action.js'
import {refId} from '../model/action.js'
import {applyMergePatch} from '../model/merge-patch.js'
import {type KubeObject, keyOf, timestamp} from '../model/object.js'
import type {Query} from '../model/reader.js'
import {apiVersionOf} from '../model/resource.js'
import {Store} from '../watch/store.js'

interface Projection {
  /** Nothing, for an object that would be gone. */
  readonly object: KubeObject | undefined
  /** Only a status would differ, and no plan's writes follow from that. */
  readonly isStatusOnly: boolean
}

type Kind = Omit<ObjectRef, 'key'>

/** What an action would leave, short of what only a server or a controller can add. */
export function project(action: Action, current: KubeObject | undefined, now: Date): KubeObject | undefined {
  if (action.verb === 'create') {
    const {group, versions, kind} = action.resource
    const metadata = {...action.body.metadata, uid: `projected ${refId(action)}`, generation: 1}
    return {
      apiVersion: apiVersionOf(group, versions[0]),
      kind,
      ...applyMergePatch(action.body, action.defaults ?? {}),
      metadata,
    }
  }
  const before = current ?? action.seen
  if (action.verb === 'restart')
    return applyMergePatch(before, {status: {stateChangeRequests: [{action: 'Stop'}, {action: 'Start'}]}})
  const change = action.verb === 'patch' ? action.patch : {metadata: {deletionTimestamp: timestamp(now)}}
  const after = applyMergePatch(before, change)
  const isHeld = action.verb === 'evict' || Boolean(after.metadata.finalizers?.length)
  return after.metadata.deletionTimestamp && !isHeld ? undefined : after
}

/** The writes of a dry run, laid over what the clusters really hold. */
export class Overlay {
  private readonly projections = new Map<string, Projection>()
  private readonly stores = new Map<string, Store<KubeObject>>()

  get(ref: ObjectRef): Projection | undefined {
    return this.projections.get(refId(ref))
  }

  write(action: Action, now: Date): KubeObject | undefined {
    const before = this.get(action)
    const object = project(action, before?.object, now)
    const isStatusOnly =
      action.verb === 'patch' && action.subresource === 'status' && (before?.isStatusOnly ?? true)
    this.projections.set(refId(action), {object, isStatusOnly})
    this.storeOf(action).set(action.key, object)
    return object
  }

  /** A real list as the writes would leave it. Only an index can say which other objects would join it. */
  over<T extends KubeObject>(kind: Kind, real: readonly T[], {namespace, where}: Query<T>): T[] {
    const projected = (object: T): Projection | undefined => this.get({...kind, key: keyOf(object)})
    if (!where) return real.flatMap((object) => (projected(object) ?? {object}).object ?? []) as T[]
    const joined = (this.storeOf(kind) as unknown as Store<T>).find(...where)
    const inScope = joined.filter(({metadata}) => !namespace || metadata.namespace === namespace)
    return [...real.filter((object) => !projected(object)), ...inScope]
  }

  private storeOf(kind: Kind): Store<KubeObject> {
    const id = refId({...kind, key: {name: ''}})
    const store = this.stores.get(id) ?? new Store()
    this.stores.set(id, store)
    return store
  }
}
