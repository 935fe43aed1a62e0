import {isRecord} from './object.js'

/** The names and list positions that lead to a field. */
export type FieldPath = readonly (string | number)[]

/** A field of an object that no server has validated yet, or nothing if the way there is not as expected. */
export function fieldAt(value: unknown, ...path: string[]): unknown {
  return path.reduce(
    (holder, name) => (isRecord(holder) && Object.hasOwn(holder, name) ? holder[name] : undefined),
    value,
  )
}

export function textAt(value: unknown, ...path: string[]): string | undefined {
  const field = fieldAt(value, ...path)
  return typeof field === 'string' ? field : undefined
}

export function recordsIn(list: unknown): Record<string, unknown>[] {
  return Array.isArray(list) ? list.filter(isRecord) : []
}

export function textsIn(list: unknown): string[] {
  return Array.isArray(list) ? list.filter((item) => typeof item === 'string') : []
}
