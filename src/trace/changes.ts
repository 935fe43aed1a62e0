import type {Event, ObjectReference} from '../model/core.js'
import {type Difference, differences, type FieldChange, ORDER} from '../model/field-diff.js'
import type {AnyObject} from '../model/object.js'
import type {Change} from '../watch/store.js'
import {type ChangeEntry, type EventNote, objectText} from './entries.js'
import {creatorOf, lastWriteOf, writerOf} from './manager.js'
import {isReady} from './readiness.js'

/** How a change came to be known: `initial` and `gap` are lists, the first and a later one. */
export type Learned = 'watch' | 'initial' | 'gap'

/** These move with every heartbeat, or with a change that is shown anyway. */
const CONDITION_NOISE: readonly unknown[] = [
  'lastHeartbeatTime',
  'lastProbeTime',
  'lastTransitionTime',
  'lastUpdateTime',
  'observedGeneration',
]
/** A masked copy of what is shown anyway. */
const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration'
const LISTS_WHOSE_ORDER_MATTERS: readonly unknown[] = ['initContainers', 'env', 'interfaces', 'disks']
/** The entry itself says these. */
const IDENTITY = new Set(['apiVersion', 'kind', 'metadata.name', 'metadata.namespace', 'metadata.uid'])

function isNoise({steps}: Difference): boolean {
  if (steps.at(-1) === ORDER) return !LISTS_WHOSE_ORDER_MATTERS.includes(steps.at(-2))
  if (steps.at(-1) === LAST_APPLIED) return true
  return steps.at(-3) === 'conditions' && CONDITION_NOISE.includes(steps.at(-1))
}

const withoutSteps = ({path, from, to}: Difference): FieldChange => ({path, from, to})

/** An Event of either API group. */
type AnyEvent = Partial<Event> & {
  readonly regarding?: ObjectReference
  readonly note?: string
  readonly series?: {readonly count?: number}
}

function eventNote(object: AnyObject): EventNote | undefined {
  const event: AnyEvent = object
  const about = object.kind === 'Event' ? (event.involvedObject ?? event.regarding) : undefined
  if (!about) return undefined
  return {
    type: event.type ?? 'Normal',
    reason: event.reason ?? '',
    about: objectText({kind: about.kind ?? '', namespace: about.namespace ?? null, name: about.name ?? ''}),
    message: event.message ?? event.note ?? '',
    count: event.series?.count ?? event.count ?? 1,
  }
}

type Content = Pick<ChangeEntry, 'manager' | 'writtenAt' | 'changes' | 'noise'>

function modification(before: AnyObject, after: AnyObject, learned: Learned): Content {
  const changed = differences(before, after)
  const noise = changed.filter(isNoise).map(withoutSteps)
  return {
    manager: writerOf(before, after, changed, learned === 'watch'),
    writtenAt: lastWriteOf(after) ?? null,
    changes: changed.filter((difference) => !isNoise(difference)).map(withoutSteps),
    noise: noise.length > 0 ? noise : undefined,
  }
}

function creation(object: AnyObject): Content {
  const fields = differences(undefined, object).filter(({path}) => !IDENTITY.has(path))
  return {manager: creatorOf(object), changes: fields.map(withoutSteps)}
}

/** The objects must be masked already. `withFields: false` spares the work of listing a new object's fields. */
export function describeChange(
  {before, after}: Change<AnyObject>,
  learned: Learned,
  withFields = true,
): Omit<ChangeEntry, 'time' | 'cluster' | 'resource'> {
  const {kind = '', metadata} = after ?? before ?? {metadata: {name: ''}}
  const nothing: Content = {manager: null, changes: []}
  return {
    type: before && after ? 'MODIFIED' : after ? 'ADDED' : 'DELETED',
    kind,
    namespace: metadata.namespace ?? null,
    name: metadata.name,
    uid: metadata.uid,
    resourceVersion: after?.metadata.resourceVersion,
    ...(before && after
      ? modification(before, after, learned)
      : after && withFields
        ? creation(after)
        : nothing),
    afterGap: learned === 'gap',
    initial: learned === 'initial' || undefined,
    ready: (after && isReady(after)) || undefined,
    event: after && eventNote(after),
  }
}
