import {BadInput} from '../model/failure.js'
import {differences, type FieldChange} from '../model/field-diff.js'
import {isRecord} from '../model/object.js'
import type {ChangeEntry} from './entries.js'

/** `.name` for a field, and `[type=Ready]` for a place in a list. */
export type FieldPath = readonly string[]

const STEP = /(?:^\.?|\.)((?:[\w/-]|\\\.)+)|\[(["'])(.*?)\2\]|(\[[^"'].*?\])(?=[.[]|$)/gsy

function stepsOf(path: string): FieldPath | undefined {
  const steps = [...path.matchAll(STEP)]
  if (path === '' || steps.map(([text]) => text).join('') !== path) return undefined
  return steps.map(([, name, , quoted, place]) => place ?? `.${quoted ?? name?.replaceAll('\\.', '.')}`)
}

/** As a trace prints it, or as kubectl's JSONPath spells a plain field. */
export function parseFieldPath(text: string): FieldPath {
  const steps = stepsOf(text.replace(/^\{(.*)\}$/, '$1'))
  if (steps?.every((step) => step.startsWith('.') || /^\[(?:\*|\d+|\w+=.*)\]$/.test(step))) return steps
  throw new BadInput(
    `--field "${text}" is not the path of a field.`,
    `Write it like spec.replicas, status.conditions[type=Ready] or 'metadata.labels["a.b/c"]'.`,
  )
}

/** A wanted path that names no item of a list means each of them. */
function relation(path: FieldPath, wanted: FieldPath): 'within' | 'above' | 'apart' {
  let matched = 0
  for (const step of path) {
    const next = wanted[matched]
    if (next === undefined) break
    if (step === next || (next === '[*]' && step.startsWith('['))) matched++
    else if (step.startsWith('.') || next.startsWith('[')) return 'apart'
  }
  return matched === wanted.length ? 'within' : 'above'
}

/** An item that comes or goes is one change, of which only a part may be wanted. */
function narrow(change: FieldChange, wanted: readonly FieldPath[]): FieldChange[] {
  const relations = wanted.map((field) => relation(stepsOf(change.path) ?? [], field))
  if (relations.includes('within')) return [change]
  if (!relations.includes('above')) return []
  const [before, after] = [change.from ?? {}, change.to ?? {}]
  if (!isRecord(before) || !isRecord(after)) return [before, after].some(Array.isArray) ? [change] : []
  return differences(before, after).flatMap(({path, from, to}) =>
    narrow({path: `${change.path}${path.startsWith('[') ? '' : '.'}${path}`, from, to}, wanted),
  )
}

/** The entry with only the changes at or below the paths, if it has any. A deletion takes every field with it. */
export function withOnlyFields(entry: ChangeEntry, wanted: readonly FieldPath[]): ChangeEntry | undefined {
  // What is asked for by name is no noise.
  const changes = [...entry.changes, ...(entry.noise ?? [])].flatMap((change) => narrow(change, wanted))
  return changes.length > 0 || entry.type === 'DELETED' ? {...entry, changes, noise: undefined} : undefined
}
