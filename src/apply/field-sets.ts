import {fieldAt} from '../model/fields.js'
import {CRD, groupKindOf} from '../model/group-kind.js'
import {sameJson} from '../model/merge-patch.js'
import {type AnyObject, isRecord, type KubeObject, type ManagedFieldsEntry} from '../model/object.js'

/** A manager's fields. Keys are `f:name`, `k:{"key":…}` for a list item, `v:value` for a set's, and `.` for the node itself. */
export type FieldSet = Readonly<Record<string, unknown>>

export function childrenOf(fields: FieldSet | undefined): [key: string, fields: FieldSet][] {
  return Object.entries(fields ?? {}).flatMap(([key, child]) =>
    key !== '.' && isRecord(child) ? [[key, child]] : [],
  )
}

export function appliedEntry(object: KubeObject, fieldManager: string): ManagedFieldsEntry | undefined {
  return object.metadata.managedFields?.find(
    ({manager, operation, subresource}) => manager === fieldManager && operation === 'Apply' && !subresource,
  )
}

export function union(sets: readonly (FieldSet | undefined)[]): FieldSet {
  const merged = new Map<string, FieldSet[]>()
  for (const [key, child] of sets.flatMap((set) => Object.entries(set ?? {})))
    if (isRecord(child)) merged.set(key, [...(merged.get(key) ?? []), child])
  return Object.fromEntries(
    [...merged].map(([key, children]) => {
      const inner = union(children)
      // An empty node means the node itself, which needs its dot once it has children.
      const needsDot =
        Object.keys(inner).length > 0 && children.some((child) => Object.keys(child).length === 0)
      return [key, needsDot ? {'.': {}, ...inner} : inner]
    }),
  )
}

/** Whether a `k:` or `v:` key names the item. A manifest may leave out a key field that has a default. */
export function itemMatcher(key: string): (item: unknown, mayOmit?: boolean) => boolean {
  if (!/^[kv]:/.test(key)) return () => false
  const named: unknown = JSON.parse(key.slice(2))
  if (key.startsWith('v:') || !isRecord(named)) return (item) => sameJson(item, named)
  return (item, mayOmit) =>
    isRecord(item) &&
    Object.entries(named).every(
      ([field, value]) => item[field] === value || (mayOmit && item[field] === undefined),
    )
}

function holds(fields: FieldSet, wanted: unknown, live: unknown): boolean {
  const children = childrenOf(fields)
  if (children.length === 0) return sameJson(wanted ?? null, live ?? null)
  if (isRecord(wanted)) {
    return (
      children.length === Object.keys(wanted).length &&
      children.every(([key, child]) => {
        const name = key.slice(2)
        return Object.hasOwn(wanted, name) && holds(child, wanted[name], fieldAt(live, name))
      })
    )
  }
  if (!Array.isArray(wanted) || !Array.isArray(live) || wanted.length !== children.length) return false
  const owned = children.map(([key, child]) => ({matches: itemMatcher(key), child}))
  let previous = -1
  return wanted.every((item) => {
    const entry = owned.find(({matches}) => matches(item, true))
    const at = entry ? live.findIndex((candidate) => entry.matches(candidate)) : -1
    const isInOrder = at > previous
    previous = at
    return entry !== undefined && isInOrder && holds(entry.child, item, live[at])
  })
}

/**
 * Proves, without a request, that applying would change nothing: the manager owns exactly the wanted
 * fields, and each has the wanted value. Any doubt is a no, and the server then judges by a dry run.
 */
export function isApplied(wanted: AnyObject, live: AnyObject, fieldManager: string): boolean {
  const entry = appliedEntry(live, fieldManager)
  const {
    apiVersion,
    kind: _kind,
    metadata: {name: _name, namespace: _namespace, ...metadata},
    ...content
  } = wanted
  if (!entry?.fieldsV1 || entry.apiVersion !== apiVersion || live.apiVersion !== apiVersion) return false
  // Generators leave an empty status in CRDs, which the server ignores.
  const {status: _status, ...withoutStatus} = content as Record<string, unknown>
  return holds(entry.fieldsV1, {...(groupKindOf(wanted) === CRD ? withoutStatus : content), metadata}, live)
}
