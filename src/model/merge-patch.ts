import {isRecord} from './object.js'
import {Sensitive} from './sensitive.js'

/** A JSON merge patch (RFC 7386): `null` removes a field, and a list is replaced whole. */
export type MergePatch = Readonly<Record<string, unknown>>

const isMergeable = (value: unknown): value is Record<string, unknown> =>
  isRecord(value) && !(value instanceof Sensitive)

/** Equality of JSON values, where a field that is `undefined` is a field that is missing. */
export function sameJson(a: unknown, b: unknown): boolean {
  if (a === b) return true
  if (typeof a !== 'object' || typeof b !== 'object') return false
  if (a instanceof Sensitive) return b instanceof Sensitive && a.equals(b)
  if (Array.isArray(a)) {
    return Array.isArray(b) && a.length === b.length && a.every((item, index) => sameJson(item, b[index]))
  }
  if (!isMergeable(a) || !isMergeable(b)) return false
  for (const key in a) if (!sameJson(a[key], b[key])) return false
  for (const key in b) if (b[key] !== undefined && !Object.hasOwn(a, key)) return false
  return true
}

/** The part of `wanted` that would change `current`, or nothing. Fields left `undefined` stay as they are. */
export function neededPatch(current: unknown, wanted: MergePatch): MergePatch | undefined {
  const changes = Object.entries(wanted).flatMap(([key, value]): [string, unknown][] => {
    const before = isMergeable(current) && Object.hasOwn(current, key) ? current[key] : undefined
    if (value === undefined || sameJson(before ?? null, value)) return []
    const change = isMergeable(value) ? neededPatch(before, value) : value
    return change === undefined ? [] : [[key, change]]
  })
  return changes.length > 0 ? Object.fromEntries(changes) : undefined
}

export function applyMergePatch<T>(target: T, patch: MergePatch): T {
  const fields = new Map(Object.entries(isMergeable(target) ? target : {}))
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) fields.delete(key)
    else if (value !== undefined) {
      fields.set(key, isMergeable(value) ? applyMergePatch(fields.get(key), value) : value)
    }
  }
  return Object.fromEntries(fields) as T
}
