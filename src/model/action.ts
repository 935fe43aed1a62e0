import {type ClusterRef, canonicalRef, clusterText, MANAGEMENT} from './cluster-ref.js'
import {type MergePatch, neededPatch} from './merge-patch.js'
import {hasFinalizer, isRecord, type KubeObject, keyOf, keyText, type ObjectKey} from './object.js'
import {qualifiedName, type Resource} from './resource.js'
import type {Sensitive} from './sensitive.js'

/** One object in one cluster. */
export interface ObjectRef {
  readonly cluster: ClusterRef
  readonly resource: Resource
  readonly key: ObjectKey
}

/** A disruption of several steps, whose first marks it on the reconciled object. */
export interface Disruption {
  /** As in "It would …, because …". One consent covers all the steps. */
  readonly what: string
  readonly because: string
  /** Of the disruptions in one group, only one may be under way. */
  readonly group?: string
  /** Says how it would cost a cluster its quorum, which takes a consent of its own. */
  readonly quorumLoss?: string
  /** It has gone past its mark, so the cap no longer turns it back. */
  readonly hasBegun: boolean
  /** What is written in place of the steps if it has to wait. */
  readonly withdrawal: readonly Action[]
}

interface Intent extends ObjectRef {
  readonly why: string
  /** It takes capacity from a running cluster, so it needs the user's consent. */
  readonly isDisruptive?: boolean
  readonly disruption?: Disruption
  /** A later write without which this one only does harm. The right to make it is checked now. */
  readonly leadsTo?: Action
  /** A live rival makes the same write and guards it the same way, so the two cannot fight. */
  readonly isSafeBesideRival?: boolean
  /** The reason of the Event that records it, where the verb gives none. */
  readonly event?: string
  /** Has the executor fill a Secret with an SSH key pair, around the given private key or a new one. */
  readonly keyPair?: {readonly privateKey?: Sensitive}
}

/** A write. All but `create` hold the object as it was seen, and fail if it is no longer that. */
export type Action = Intent &
  (
    | {
        readonly verb: 'create'
        readonly body: KubeObject
        /** Stands in, in a dry run, for what the server would fill in. */
        readonly defaults?: MergePatch
      }
    | {
        readonly verb: 'patch'
        readonly seen: KubeObject
        readonly patch: MergePatch
        readonly subresource?: 'status'
        readonly releasesFinalizer?: boolean
      }
    | {readonly verb: 'delete'; readonly seen: KubeObject; readonly inForeground?: boolean}
    | {readonly verb: 'evict'; readonly seen: KubeObject}
    /** Asks KubeVirt to replace a VM's VMI. That request takes no precondition. */
    | {readonly verb: 'restart'; readonly seen: KubeObject}
  )

export type Outcome = {readonly action: Action} & (
  | {readonly is: 'done'}
  /** Left to a rival. */
  | {readonly is: 'skipped'}
  /** `blocked` passes with time, `refused` takes a flag, and `failed` stops the actions after it. */
  | {
      readonly is: 'blocked' | 'refused' | 'failed'
      readonly reason: string
      readonly message: string
      /** For a refusal whose cause can pass. */
      readonly recheckMs?: number
      /** A failure that trying again cannot mend. */
      readonly isFinal?: boolean
      /** The marks of its disruption were taken back. */
      readonly isWithdrawn?: boolean
    }
)

export function refTo(cluster: ClusterRef, resource: Resource, object: KubeObject): ObjectRef {
  return {cluster, resource, key: keyOf(object)}
}

/** The same for every way to name one object. */
export function refId({cluster, resource, key}: ObjectRef): string {
  return `${clusterText(canonicalRef(cluster))} ${qualifiedName(resource)} ${keyText(key)}`
}

export function create<T extends KubeObject>(
  cluster: ClusterRef,
  resource: Resource<T>,
  body: T,
  why: string,
): Extract<Action, {verb: 'create'}> {
  return {verb: 'create', ...refTo(cluster, resource, body), body, why}
}

/** One patch with just what differs from `wanted`, or none. */
export function patch(
  cluster: ClusterRef,
  resource: Resource,
  seen: KubeObject,
  wanted: MergePatch,
  why: string,
): Action[] {
  const needed = neededPatch(seen, wanted)
  return needed ? [{verb: 'patch', ...refTo(cluster, resource, seen), seen, patch: needed, why}] : []
}

export function patchStatus(
  resource: Resource,
  seen: KubeObject,
  status: MergePatch,
  why: string,
): Action | undefined {
  const [action] = patch(MANAGEMENT, resource, seen, {status}, why)
  return action?.verb === 'patch' ? {...action, subresource: 'status'} : undefined
}

/** None for an object that is already going. */
export function remove(cluster: ClusterRef, resource: Resource, seen: KubeObject, why: string): Action[] {
  return seen.metadata.deletionTimestamp
    ? []
    : [{verb: 'delete', ...refTo(cluster, resource, seen), seen, why}]
}

export function addFinalizer(resource: Resource, seen: KubeObject, finalizer: string, why: string): Action[] {
  if (hasFinalizer(seen, finalizer)) return []
  return patch(
    MANAGEMENT,
    resource,
    seen,
    {metadata: {finalizers: [...(seen.metadata.finalizers ?? []), finalizer]}},
    why,
  )
}

function joined(first: MergePatch, second: MergePatch): MergePatch {
  const parts = Object.entries(second).map(([key, value]) => {
    const earlier = first[key]
    return [key, isRecord(earlier) && isRecord(value) ? joined(earlier, value) : value]
  })
  return {...first, ...Object.fromEntries(parts)}
}

/** Makes one write of the patches of one object that open a plan. */
export function withOpeningPatchesJoined(actions: readonly Action[]): readonly Action[] {
  const [first, second, ...rest] = actions
  if (first?.verb !== 'patch' || second?.verb !== 'patch' || first.seen !== second.seen) return actions
  if (first.subresource !== second.subresource || [first, second].some(cannotBeUndone)) return actions
  return withOpeningPatchesJoined([
    {...first, patch: joined(first.patch, second.patch), why: `${first.why}, and ${second.why}`},
    ...rest,
  ])
}

export function releaseFinalizer(
  resource: Resource,
  seen: KubeObject,
  finalizer: string,
  why: string,
): Action {
  const finalizers = seen.metadata.finalizers?.filter((name) => name !== finalizer)
  const target = refTo(MANAGEMENT, resource, seen)
  return {verb: 'patch', ...target, seen, patch: {metadata: {finalizers}}, releasesFinalizer: true, why}
}

export function disruptive(action: Action): Action {
  return {...action, isDisruptive: true}
}

export function cannotBeUndone(action: Action): boolean {
  return action.verb === 'patch'
    ? Boolean(action.releasesFinalizer || action.isDisruptive)
    : action.verb !== 'create'
}
