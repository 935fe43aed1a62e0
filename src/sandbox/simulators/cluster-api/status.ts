import {
  CLUSTER_API_GROUP,
  hasPausedAnnotation,
  isV1beta1,
  legacyStatus,
  standardConditions,
} from '../../../model/cluster-api.js'
import {type Condition, conditionOf, type HasConditions} from '../../../model/conditions.js'
import type {MergePatch} from '../../../model/merge-patch.js'
import type {KubeObject} from '../../../model/object.js'
import type {Table} from '../site.js'
import {find, holds, legacyNo, legacyYes, merged, mirror, no, yes} from './conditions.js'

/** The model tells versions apart in the core group only. The kubeadm kinds follow the same layout. */
export function asCoreKind(object: KubeObject): KubeObject {
  return {...object, apiVersion: object.apiVersion?.replace(/^.*\//, `${CLUSTER_API_GROUP}/`)}
}

export const standardCondition = (object: KubeObject, type: string): Condition | undefined =>
  find(standardConditions(asCoreKind(object)), type)

export const legacyCondition = (object: KubeObject, type: string): Condition | undefined =>
  find(legacyStatus(asCoreKind(object)).conditions, type)

/** One thing, as each version says it. */
export interface Both {
  readonly standard: Condition
  readonly legacy: Condition
}

export interface StatusParts {
  readonly standard: readonly Condition[]
  readonly legacy?: readonly Condition[]
  readonly standardFields?: MergePatch
  readonly legacyFields?: MergePatch
  /** Flags that never revert: `[v1beta1's name, v1beta2's name, whether it is reached]`. */
  readonly latches?: readonly (readonly [string, string, boolean])[]
}

function placed(object: KubeObject, parts: StatusParts): MergePatch {
  const owner = asCoreKind(object)
  const observedGeneration = owner.metadata.generation
  const observed = parts.standard.map((condition) => ({...condition, observedGeneration}))
  const standard = {
    ...parts.standardFields,
    conditions: merged(standardConditions(owner), observed, ['status']),
  }
  const legacy = {
    ...parts.legacyFields,
    conditions: merged(legacyStatus(owner).conditions, parts.legacy ?? [], ['status', 'reason', 'message']),
  }
  const reached = parts.latches?.filter(([, , isReached]) => isReached) ?? []
  const flags = Object.fromEntries(reached.map((names) => [names[isV1beta1(owner) ? 0 : 1], true]))
  return isV1beta1(owner)
    ? {...legacy, ...flags, v1beta2: standard}
    : {...standard, initialization: flags, deprecated: {v1beta1: legacy}}
}

/** Puts each part of a status where the object's API version keeps it, beside what others wrote. */
export function statusFor(object: KubeObject, parts: StatusParts): MergePatch {
  return {
    ...placed(object, {...parts, standard: [...parts.standard, no('Paused')]}),
    observedGeneration: object.metadata.generation,
  }
}

/** All that a controller writes on a paused object. */
export function reportPause<T extends KubeObject>(table: Table<T>, object: T): Promise<T> {
  const message = hasPausedAnnotation(object)
    ? `${object.kind} has the cluster.x-k8s.io/paused annotation`
    : 'Cluster spec.paused is set to true'
  return table.setStatus(object, placed(object, {standard: [yes('Paused', 'Paused', message)]}))
}

/** A provider object's `Ready`, as its owner repeats it. */
export function infrastructureReady(
  kind: string | undefined,
  provider: HasConditions | undefined,
  isProvisioned: boolean,
): Both {
  const type = 'InfrastructureReady'
  const ready = conditionOf(provider, 'Ready')
  if (ready && !holds(ready))
    return {
      standard: mirror(type, ready),
      legacy: legacyNo(type, ready.reason, ready.message, ready.severity),
    }
  // In v1beta2 a true condition reads as provisioned, so it waits for that.
  if (isProvisioned) return {standard: yes(type, 'Ready'), legacy: legacyYes(type)}
  return {
    standard: provider
      ? no(type, 'NotReady', `${kind} status.initialization.provisioned is false`)
      : no(type, 'DoesNotExist', `${kind} does not exist`),
    legacy: legacyNo(type, 'WaitingForInfrastructure'),
  }
}
