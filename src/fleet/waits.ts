import {type ObjectRef, refTo} from '../model/action.js'
import {type Cluster, Clusters, hasPausedAnnotation, PAUSED_ANNOTATION} from '../model/cluster-api.js'
import {type ClusterRole, MANAGEMENT} from '../model/cluster-ref.js'
import {conditionOf, type HasConditions} from '../model/conditions.js'
import {isDeleting, type KubeObject, keyText} from '../model/object.js'
import {cannotSee, type Next} from '../model/plan.js'
import {ifPresent, present, type Seen, type Unknown} from '../model/seen.js'
import {counted} from '../model/text.js'
import type {Severity, Wait} from './tree.js'

/** A reconciler only waits on these, but they will not pass by themselves. */
const TAKES_A_PERSON = new Set([
  'Unschedulable',
  'DVFailed',
  'DVImagePullFailed',
  'VMCreateFailed',
  'NodeNotFound',
])

/** Finalizers and budgets hold up every deletion for a moment. Only one that lasts is a fault. */
const OVERDUE_MS = 300_000

export function severityOf({is, reason, unknown}: Pick<Next, 'is' | 'reason' | 'unknown'>): Severity {
  if (unknown?.why === 'forbidden' || unknown?.why === 'unreachable') return 'unknown'
  return is === 'failed' || TAKES_A_PERSON.has(reason) ? 'blocked' : 'waiting'
}

/** A planner's verdict as a wait. `on` stands in where the planner names no object. */
export function waitOf(next: Next, on: ObjectRef, since?: string): Wait {
  const {reason, message, unknown} = next
  const target = next.on ?? on
  return {
    reason,
    message,
    severity: severityOf(next),
    on: {cluster: target.cluster, resource: target.resource, key: target.key},
    since: unknown ? undefined : since,
  }
}

export function blindTo(role: ClusterRole, unknown: Unknown, on: ObjectRef): Wait {
  return waitOf(cannotSee(role, unknown), on)
}

/** Since when one of these conditions has not been true; else, since the object was made. */
export function unreadySince(
  object: (KubeObject & HasConditions) | undefined,
  ...types: readonly string[]
): string | undefined {
  const failing = [...types, 'Ready']
    .map((type) => conditionOf(object, type))
    .find((condition) => condition && condition.status !== 'True')
  return failing?.lastTransitionTime ?? object?.metadata.creationTimestamp
}

export function severityAfter(since: string | undefined, now: Date): Severity {
  return now.getTime() - Date.parse(since ?? '') > OVERDUE_MS ? 'blocked' : 'waiting'
}

/** For an object that is being deleted, and has nothing left to wait for but its finalizers. */
export function heldByFinalizers(on: ObjectRef, object: KubeObject | undefined, now: Date): Wait | undefined {
  const {finalizers = [], deletionTimestamp: since} = object?.metadata ?? {}
  if (!object || !isDeleting(object) || finalizers.length === 0) return undefined
  const holders = finalizers.length === 1 ? 'the finalizer' : `${counted(finalizers.length, 'finalizer')}:`
  return {
    reason: 'FinalizerHeld',
    message: `The deletion of ${on.resource.kind} ${keyText(on.key)} is held by ${holders} ${finalizers.join(', ')}.`,
    severity: severityAfter(since, now),
    on,
    since,
  }
}

export function unpaused<T extends KubeObject>(object: T): T {
  if (!hasPausedAnnotation(object)) return object
  const {[PAUSED_ANNOTATION]: _, ...annotations} = object.metadata.annotations ?? {}
  return {...object, metadata: {...object.metadata, annotations}}
}

export function unpausedCluster(seen: Seen<Cluster>): Seen<Cluster> {
  const cluster = ifPresent(seen)
  return cluster?.spec?.paused ? present({...cluster, spec: {...cluster.spec, paused: false}}) : seen
}

type Pausable = readonly [on: ObjectRef, object: KubeObject & HasConditions]

export function pauseWait(cluster: Cluster | undefined, ...members: readonly Pausable[]): Wait | undefined {
  const annotated = members.find(([, object]) => hasPausedAnnotation(object))
  const [on, object] =
    annotated ?? (cluster?.spec?.paused ? [refTo(MANAGEMENT, Clusters, cluster), cluster] : [])
  if (!on) return undefined
  const how = annotated ? `the annotation ${PAUSED_ANNOTATION}` : 'spec.paused'
  const recorded = conditionOf(object, 'Paused')
  return {
    reason: 'Paused',
    message: `${on.resource.kind} ${on.key.name} is paused by ${how}, so no controller acts on it.`,
    severity: 'waiting',
    on,
    since: recorded?.status === 'True' ? recorded.lastTransitionTime : undefined,
  }
}

/** A pause comes first, but must not hide a fault. A paused Cluster is its own blocker, not each ready member's. */
export function behindPause(pause: Wait | undefined, wait: Wait | undefined): Wait | undefined {
  if (!pause || wait?.severity === 'blocked') return wait
  if (!wait) return pause.on.resource === Clusters ? undefined : pause
  return {...pause, message: `${pause.message} Behind that: ${wait.message}`}
}
