// Conditions as Cluster API words and sums them. "Standard" ones are v1beta2's, and "legacy" ones v1beta1's.
import type {Condition, Severity} from '../../../model/conditions.js'
import {type KubeObject, timestamp} from '../../../model/object.js'

const LISTED_GROUPS = 3
const STANDARD_REASON = /^[A-Za-z]\w*$/

export const yes = (type: string, reason = type, message = ''): Condition => ({
  type,
  status: 'True',
  reason,
  message,
})
export const no = (type: string, reason = `Not${type}`, message = ''): Condition => ({
  type,
  status: 'False',
  reason,
  message,
})
export const unknown = (type: string, reason: string, message: string): Condition => ({
  type,
  status: 'Unknown',
  reason,
  message,
})

/** A condition that is true while something goes on, such as `ScalingUp`. */
export const activity = (type: string, message: string | false): Condition =>
  message ? yes(type, type, message) : no(type)

export const legacyYes = (type: string): Condition => ({type, status: 'True'})
export const legacyNo = (
  type: string,
  reason?: string,
  message?: string,
  severity: Severity = 'Info',
): Condition => ({
  type,
  status: 'False',
  severity,
  reason,
  message: message || undefined,
})

export const holds = (condition: Condition | undefined): boolean => condition?.status === 'True'

export function find(conditions: readonly Condition[] | undefined, type: string): Condition | undefined {
  return conditions?.find((condition) => condition.type === type)
}

/** Another object's condition, under the name that its owner gives it. */
export function mirror(type: string, {status, reason = '', message = ''}: Condition): Condition {
  return {type, status, reason: STANDARD_REASON.test(reason) ? reason : 'NoReasonReported', message}
}

/** The first input that does not hold, under a new name. */
export function legacySummary(type: string, inputs: readonly Condition[]): Condition {
  const failing = inputs.find((input) => !holds(input))
  return failing ? legacyNo(type, failing.reason, failing.message, failing.severity) : legacyYes(type)
}

/** A message that is a list itself goes below its label, indented. */
export function bullet(label: string, message = ''): string {
  return message.startsWith('* ') ? `* ${label}:\n${message.replace(/^/gm, '  ')}` : `* ${label}: ${message}`
}

function worstOf(type: string, word: string, troubles: readonly Condition[], message: string): Condition {
  if (troubles.length === 0) return yes(type, word)
  return troubles.some(({status}) => status === 'False')
    ? no(type, `Not${word}`, message)
    : unknown(type, word === 'Healthy' ? 'HealthUnknown' : `${word}Unknown`, message)
}

/** Sums up several conditions of one object. */
export function summary(type: string, inputs: readonly Condition[]): Condition {
  const troubles = inputs.filter((input) => !holds(input))
  const lines = troubles.map((trouble) => bullet(trouble.type, trouble.message || trouble.reason))
  return worstOf(type, type, troubles, lines.join('\n'))
}

/** Sums up one condition of several objects. Those that say the same share a line. `word` is the reason if all hold. */
export function aggregate<T extends KubeObject>(
  type: string,
  word: string,
  objects: readonly T[],
  conditionOf: (object: T) => Condition | undefined,
): Condition {
  const troubles: Condition[] = []
  const groups = new Map<string, T[]>()
  for (const object of objects) {
    const condition = conditionOf(object) ?? unknown(word, word, `Condition ${word} not yet reported`)
    if (holds(condition)) continue
    troubles.push(condition)
    groups.set(condition.message ?? '', [...(groups.get(condition.message ?? '') ?? []), object])
  }
  const lines = [...groups].map(([message, group]) => {
    const names = group.map(({metadata}) => metadata.name).sort()
    const more = names.length > LISTED_GROUPS ? `, ... (${names.length - LISTED_GROUPS} more)` : ''
    const kind = `${group[0]?.kind}${names.length > 1 ? 's' : ''}`
    return bullet(`${kind} ${names.slice(0, LISTED_GROUPS).join(', ')}${more}`, message)
  })
  return worstOf(type, word, troubles, lines.sort().slice(0, LISTED_GROUPS).join('\n'))
}

/**
 * Sets some conditions and keeps those of other writers. A standard one is dated by its status, and a
 * legacy one by any change.
 */
export function merged(
  current: readonly Condition[] | undefined,
  updates: readonly Condition[],
  datedBy: readonly (keyof Condition)[],
): Condition[] | undefined {
  const byType = new Map(current?.map((condition) => [condition.type, condition]))
  for (const update of updates) {
    const before = byType.get(update.type)
    const since = datedBy.every((field) => before?.[field] === update[field]) && before?.lastTransitionTime
    byType.set(update.type, {...update, lastTransitionTime: since || timestamp(new Date())})
  }
  return byType.size > 0 ? [...byType.values()] : undefined
}
