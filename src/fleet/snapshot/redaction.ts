import {OWNER_ANNOTATION} from '../../model/annotations.js'
import {type Secret, Secrets} from '../../model/core.js'
import {groupKind} from '../../model/group-kind.js'
import {maskSecrets} from '../../model/masking.js'
import {isRecord, type KubeObject} from '../../model/object.js'
import {apiVersionOf} from '../../model/resource.js'
import {HIDDEN} from '../../model/secret-text.js'
import type {SavedObject} from './recorder.js'

/** KubeVirt gives a guest this annotation as its Ignition configuration. */
const IGNITION_ANNOTATION = 'kubevirt.io/ignitiondata'
/** What a pod passes to its programs. A snapshot leaves the team, so it takes no guess at which of it is secret. */
const PASSED = new Set(['command', 'args'])

function withoutData({metadata, type, data}: Secret): object {
  const owner = metadata.annotations?.[OWNER_ANNOTATION]
  return {
    metadata: {...metadata, annotations: owner && {[OWNER_ANNOTATION]: owner}},
    type,
    data: data && Object.fromEntries(Object.keys(data).map((key) => [key, HIDDEN])),
  }
}

function hideMore(value: unknown, holder: string, isTenants: boolean): unknown {
  if (Array.isArray(value)) return value.map((item) => hideMore(item, holder, isTenants))
  if (!isRecord(value)) return isTenants && PASSED.has(holder) ? HIDDEN : value
  return Object.fromEntries(
    Object.entries(value).map(([name, field]) => {
      const isPassed = name === 'value' && (holder === 'env' || holder === 'httpHeaders')
      return [name, isPassed || name === IGNITION_ANNOTATION ? HIDDEN : hideMore(field, name, isTenants)]
    }),
  )
}

/** An object as a snapshot holds it. */
export function redacted({cluster, resource, object}: SavedObject): KubeObject {
  const type = {
    apiVersion: object.apiVersion ?? apiVersionOf(resource.group, resource.versions[0]),
    kind: resource.kind,
  }
  if (groupKind(resource) === groupKind(Secrets)) return {...type, ...withoutData(object)} as KubeObject
  return hideMore(maskSecrets({...type, ...object, ...type}), '', cluster.role === 'workload') as KubeObject
}

/** Adds the paths of the fields in which something is hidden, without the places in lists. */
export function noteMasked(value: unknown, path: string, paths: Set<string>): void {
  if (typeof value === 'string' && value.includes(HIDDEN)) paths.add(path)
  else if (Array.isArray(value)) for (const item of value) noteMasked(item, path, paths)
  else if (isRecord(value))
    for (const [name, field] of Object.entries(value))
      noteMasked(field, path ? `${path}.${name}` : name, paths)
}
