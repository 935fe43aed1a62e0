import {sameJson} from './merge-patch.js'
import {type KubeObject, timestamp} from './object.js'
import {maskText} from './secret-text.js'

export type Severity = 'Error' | 'Warning' | 'Info'

export interface Condition {
  readonly type: string
  readonly status: string
  readonly reason?: string
  readonly message?: string
  readonly severity?: Severity
  readonly lastTransitionTime?: string
  readonly observedGeneration?: number
}

/** Cluster API's own conditions, which have a severity (`old`), or Kubernetes' standard ones (`new`). */
export type ConditionShape = 'old' | 'new'

export interface HasConditions {
  readonly status?: {readonly conditions?: readonly Condition[]}
}

export function conditionOf(object: HasConditions | undefined, type: string): Condition | undefined {
  return object?.status?.conditions?.find((condition) => condition.type === type)
}

export function isTrue(object: HasConditions | undefined, type: string): boolean {
  return conditionOf(object, type)?.status === 'True'
}

export interface ConditionUpdate extends Condition {
  /**
   * What the message has to say; by default, all of it. A stored message that says as much is kept,
   * so that we and a controller with other wording do not rewrite each other.
   */
  readonly gist?: string
}

export function holds(type: string, reason?: string): Condition {
  return {type, status: 'True', reason}
}

export function fails(
  type: string,
  reason: string,
  message?: string,
  severity: Severity = 'Info',
): Condition {
  return {type, status: 'False', reason, message, severity}
}

const VALID_REASON = /^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$/
const MAX_MESSAGE_LENGTH = 10_240

/** Gives a condition exactly the fields that the shape's schema accepts. */
function inShape(condition: Condition, shape: ConditionShape, generation: number | undefined): Condition {
  const {type, status, reason} = condition
  const message = condition.message?.slice(0, MAX_MESSAGE_LENGTH)
  if (shape === 'new') {
    const fallback = status === 'True' ? type : 'NoReasonReported'
    const validReason = reason && VALID_REASON.test(reason) ? reason : fallback
    return {type, status, reason: validReason, message: message ?? '', observedGeneration: generation}
  }
  if (status === 'True') return {type, status}
  const severity = status === 'False' ? (condition.severity ?? 'Info') : undefined
  return {type, status, severity, reason: reason || undefined, message: message || undefined}
}

function hasMoved(before: Condition, after: Condition, shape: ConditionShape): boolean {
  const fields =
    shape === 'new' ? (['status'] as const) : (['status', 'severity', 'reason', 'message'] as const)
  return fields.some((field) => before[field] !== after[field])
}

interface ConditionContext {
  readonly shape: ConditionShape
  readonly owner: KubeObject
  readonly now: Date
}

/**
 * Sets some conditions and keeps the rest, with `Ready` first and the others by name. Kept ones
 * from before an upgrade of the CRD are brought into the new shape, or it would refuse the list.
 */
export function setConditions(
  current: readonly Condition[] | undefined,
  updates: readonly ConditionUpdate[],
  {shape, owner, now}: ConditionContext,
): Condition[] {
  const byType = new Map(current?.map((condition) => [condition.type, condition]))
  const outdated = [...byType.values()].filter(
    ({reason, message}) => shape === 'new' && (!reason || message === undefined),
  )
  // Only our own words are masked: the rest of the list is written back as its authors wrote it.
  const ours = updates.map((update) => ({...update, message: update.message && maskText(update.message)}))
  const changes: readonly ConditionUpdate[] = [...outdated, ...ours]
  for (const update of changes) {
    const before = byType.get(update.type)
    const wanted = inShape(update, shape, owner.metadata.generation)
    const isSameState = before?.status === wanted.status && before.reason === wanted.reason
    const gist = maskText(update.gist ?? wanted.message ?? '')
    const saysEnough = isSameState && before.message !== undefined && maskText(before.message).includes(gist)
    const after = saysEnough ? {...wanted, message: before.message} : wanted
    const since = before && !hasMoved(before, after, shape) ? before.lastTransitionTime : undefined
    byType.set(update.type, {...after, lastTransitionTime: since ?? timestamp(now)})
  }
  const conditions = [...byType.values()]
  if (sameJson(conditions, current)) return conditions
  const rank = ({type}: Condition): string => (type === 'Ready' ? '' : type)
  return conditions.sort((a, b) => (rank(a) < rank(b) ? -1 : 1))
}

const WORST_FIRST: readonly (Severity | undefined)[] = ['Error', 'Warning', 'Info', undefined]

/** The `Ready` condition that sums up the given types. The old shape has none until one of them is set. */
export function summarize(
  conditions: readonly Condition[],
  types: readonly string[],
  shape: ConditionShape,
): Condition | undefined {
  const inputs = types.map((type) => conditions.find((condition) => condition.type === type) ?? type)
  const reported = inputs.filter((input) => typeof input !== 'string')
  const failing = reported.filter(({status}) => status === 'False')
  if (shape === 'old') {
    const [worst] = failing.sort((a, b) => WORST_FIRST.indexOf(a.severity) - WORST_FIRST.indexOf(b.severity))
    const source = worst ?? reported.find(({status}) => status !== 'True') ?? reported[0]
    return source && {...source, type: 'Ready'}
  }
  const lines = inputs.flatMap((input) => {
    if (typeof input === 'string') return `* ${input}: Condition not yet reported`
    return input.status === 'True' ? [] : `* ${input.type}: ${input.message || input.reason}`
  })
  const message = lines.join('\n')
  if (failing.length > 0) return fails('Ready', 'IssuesReported', message)
  if (lines.length > 0) return {type: 'Ready', status: 'Unknown', reason: 'UnknownReported', message}
  return holds('Ready', 'InfoReported')
}
