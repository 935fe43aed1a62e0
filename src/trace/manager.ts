import type {Difference, Step} from '../model/field-diff.js'
import {sameJson} from '../model/merge-patch.js'
import {isRecord, type KubeObject, type ManagedFieldsEntry} from '../model/object.js'

type FieldSet = Readonly<Record<string, unknown>>

/** What one manager owns at or below some field, before a write or after it. */
interface Claim {
  readonly manager: string
  readonly isCurrent: boolean
  readonly fields: FieldSet
}

function claimsOf(object: KubeObject, isCurrent: boolean): Claim[] {
  return (object.metadata.managedFields ?? []).map(({manager = '', fieldsV1 = {}}) => ({
    manager,
    isCurrent,
    fields: fieldsV1,
  }))
}

/** `k:{"type":"Ready"}` names a list's item by some of its fields. */
function namesItem(member: string, item: Readonly<Record<string, unknown>>): boolean {
  try {
    const key: unknown = member.startsWith('k:') && JSON.parse(member.slice(2))
    return isRecord(key) && Object.entries(key).every(([name, value]) => sameJson(item[name], value))
  } catch {
    return false
  }
}

function descend(claim: Claim, step: Step): Claim[] {
  const member =
    typeof step === 'string'
      ? `f:${step}`
      : Object.keys(claim.fields).find((key) => isRecord(step.item) && namesItem(key, step.item))
  const fields = member && claim.fields[member]
  return isRecord(fields) ? [{...claim, fields}] : []
}

/** Nobody owns anything below, so the field is one value that is written whole. */
const isAtomic = (claims: readonly Claim[]): boolean =>
  claims.every(({fields}) => Object.keys(fields).length === 0)

/** A write takes each value that it changes from its other owners. What it removes has no owner left. */
function ownersOf({steps, from, to}: Difference, all: readonly Claim[]): string[] {
  let claims = all
  const current = (): string[] => claims.filter(({isCurrent}) => isCurrent).map(({manager}) => manager)
  for (const step of steps) {
    const below = claims.flatMap((claim) => descend(claim, step))
    if (below.length === 0) return claims !== all && isAtomic(claims) ? current() : []
    claims = below
  }
  if (to === null) return []
  if (Array.isArray(to) && !isAtomic(claims)) {
    // A set, such as the finalizers: the owners of the items that stayed did nothing.
    const added = to.filter((item) => !(Array.isArray(from) && from.includes(item)))
    claims = claims.filter(({fields}) => added.some((item) => `v:${JSON.stringify(item)}` in fields))
  }
  return current()
}

function sole(managers: readonly (string | undefined)[]): string | null {
  return (new Set(managers).size === 1 && managers[0]) || null
}

const stampOf = ({manager, operation, subresource, time}: ManagedFieldsEntry): string =>
  JSON.stringify([manager, operation, subresource, time])

export function lastWriteOf(object: KubeObject): string | undefined {
  return object.metadata.managedFields
    ?.flatMap(({time}) => time ?? [])
    .sort()
    .at(-1)
}

/** The only manager that a new object has. */
export function creatorOf(object: KubeObject): string | null {
  return sole((object.metadata.managedFields ?? []).map(({manager}) => manager))
}

/**
 * Who made a change, where managed fields prove it. The latest timestamp alone does not: it counts in
 * seconds, and an update that only removes fields leaves it as it was.
 */
export function writerOf(
  before: KubeObject,
  after: KubeObject,
  changed: readonly Difference[],
  isOneWrite: boolean,
): string | null {
  const claims = [...claimsOf(before, false), ...claimsOf(after, true)]
  const owners = changed.map((difference) => ownersOf(difference, claims))
  const [first, ...others] = isOneWrite ? owners.filter((names) => names.length > 0) : owners
  if (first) return sole(first.filter((name) => others.every((names) => names.includes(name))))
  if (!isOneWrite) return null
  const oldStamps = new Set(before.metadata.managedFields?.map(stampOf))
  const restamped = after.metadata.managedFields?.filter((entry) => !oldStamps.has(stampOf(entry))) ?? []
  return sole(restamped.map(({manager}) => manager))
}
