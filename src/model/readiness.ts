import {type Condition, conditionOf, type HasConditions, isTrue} from './conditions.js'
import {fieldAt, recordsIn, textAt} from './fields.js'
import {CRD, groupKindOf} from './group-kind.js'
import {type AnyObject, isDeleting} from './object.js'
import {maskText} from './secret-text.js'

/** kstatus's words. */
export interface Readiness {
  readonly status: 'Current' | 'InProgress' | 'Failed' | 'Terminating' | 'NotFound'
  readonly message: string
}

type Rule = (object: AnyObject, conditions: HasConditions) => Readiness | undefined

const CURRENT: Readiness = {status: 'Current', message: ''}
const inProgress = (message: string): Readiness => ({status: 'InProgress', message})
const failed = (message: string): Readiness => ({status: 'Failed', message})
const told = ({type, status, reason, message}: Condition): string =>
  maskText([reason, message].filter(Boolean).join(': ')) || `${type} is ${status}`

function countAt(object: AnyObject, part: 'spec' | 'status', field: string, fallback = 0): number {
  const count = fieldAt(object, part, field)
  return typeof count === 'number' ? count : fallback
}

/** The first of the status counts that is below what is wanted. */
function shortfall(
  object: AnyObject,
  wanted: number,
  counts: Readonly<Record<string, string>>,
): Readiness | undefined {
  const [field, word] =
    Object.entries(counts).find(([name]) => countAt(object, 'status', name) < wanted) ?? []
  return field
    ? inProgress(`${countAt(object, 'status', field)} of ${wanted} replicas are ${word}`)
    : undefined
}

function replicaShortfall(
  object: AnyObject,
  counts: Readonly<Record<string, string>>,
): Readiness | undefined {
  const wanted = countAt(object, 'spec', 'replicas', 1)
  const surplus = countAt(object, 'status', 'replicas') - wanted
  return (
    shortfall(object, wanted, {replicas: 'created', ...counts}) ??
    (surplus > 0 ? inProgress(`old replicas still to stop: ${surplus}`) : undefined)
  )
}

const RULES: Readonly<Record<string, Rule>> = {
  [CRD](_, conditions) {
    const [names, established] = [
      conditionOf(conditions, 'NamesAccepted'),
      conditionOf(conditions, 'Established'),
    ]
    if (names?.status === 'False') return failed(told(names))
    if (established?.status === 'False' && established.reason !== 'Installing')
      return failed(told(established))
    return established?.status === 'True' ? undefined : inProgress('not established yet')
  },
  'Deployment.apps'(object, conditions) {
    const progressing = conditionOf(conditions, 'Progressing')
    if (progressing?.reason === 'ProgressDeadlineExceeded') return failed(told(progressing))
    // With the largest deadline, the controller sets no Progressing condition.
    const hasNoDeadline = countAt(object, 'spec', 'progressDeadlineSeconds') === 2 ** 31 - 1
    const isRolledOut = hasNoDeadline || progressing?.reason === 'NewReplicaSetAvailable'
    return (
      replicaShortfall(object, {
        updatedReplicas: 'updated',
        readyReplicas: 'ready',
        availableReplicas: 'available',
      }) ??
      (isRolledOut && isTrue(conditions, 'Available') ? undefined : inProgress('the rollout is not complete'))
    )
  },
  'StatefulSet.apps'(object) {
    if (textAt(object, 'spec', 'updateStrategy', 'type') === 'OnDelete') return undefined
    const partition = Number(fieldAt(object, 'spec', 'updateStrategy', 'rollingUpdate', 'partition') ?? 0)
    const isRolledOut =
      partition > 0 ||
      textAt(object, 'status', 'currentRevision') === textAt(object, 'status', 'updateRevision')
    return (
      replicaShortfall(object, {readyReplicas: 'ready'}) ??
      shortfall(object, countAt(object, 'spec', 'replicas', 1) - partition, {updatedReplicas: 'updated'}) ??
      (isRolledOut ? undefined : inProgress('the rollout is not complete'))
    )
  },
  'DaemonSet.apps'(object) {
    if (countAt(object, 'status', 'observedGeneration') === 0)
      return inProgress('its controller has not seen it yet')
    return shortfall(object, countAt(object, 'status', 'desiredNumberScheduled'), {
      currentNumberScheduled: 'scheduled',
      updatedNumberScheduled: 'updated',
      numberReady: 'ready',
      numberAvailable: 'available',
    })
  },
  'ReplicaSet.apps': (object) =>
    replicaShortfall(object, {readyReplicas: 'ready', availableReplicas: 'available'}),
  'Job.batch'(object, conditions) {
    const failure = conditionOf(conditions, 'Failed')
    if (failure?.status === 'True') return failed(told(failure))
    return isTrue(conditions, 'Complete') || textAt(object, 'status', 'startTime')
      ? undefined
      : inProgress('not started yet')
  },
  Pod(object, conditions) {
    const phase = textAt(object, 'status', 'phase')
    const waits = recordsIn(fieldAt(object, 'status', 'containerStatuses')).map((status) =>
      textAt(status, 'state', 'waiting', 'reason'),
    )
    if (waits.includes('CrashLoopBackOff')) return failed('CrashLoopBackOff')
    const isDone = phase === 'Succeeded' || phase === 'Failed'
    return isDone || isTrue(conditions, 'Ready')
      ? undefined
      : inProgress(`${phase ?? 'Pending'}, and not ready`)
  },
  PersistentVolumeClaim: (object) =>
    textAt(object, 'status', 'phase') === 'Bound' ? undefined : inProgress('not bound yet'),
}

/** Follows kstatus: the first rule that matches decides. */
export function readinessOf(object: AnyObject | undefined): Readiness {
  if (!object) return {status: 'NotFound', message: 'it has been deleted'}
  if (isDeleting(object)) return {status: 'Terminating', message: 'it is being deleted'}
  const {generation} = object.metadata
  if (generation !== undefined && countAt(object, 'status', 'observedGeneration', generation) !== generation)
    return inProgress(`its controller has not seen generation ${generation} yet`)
  // A custom resource may keep anything under this name.
  const conditions = {
    status: {conditions: recordsIn(fieldAt(object, 'status', 'conditions'))},
  } as unknown as HasConditions
  const [reconciling, stalled, ready] = ['Reconciling', 'Stalled', 'Ready'].map((type) =>
    conditionOf(conditions, type),
  )
  if (reconciling?.status === 'True') return inProgress(told(reconciling))
  if (stalled?.status === 'True') return failed(told(stalled))
  const rule = RULES[groupKindOf(object)]
  if (rule) return rule(object, conditions) ?? CURRENT
  return ready && ready.status !== 'True' ? inProgress(told(ready)) : CURRENT
}
