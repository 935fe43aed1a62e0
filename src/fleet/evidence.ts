import type {Observer} from '../engine/reconciler.js'
import {type ObjectRef, refId} from '../model/action.js'
import type {HasConditions} from '../model/conditions.js'
import {type Event, Events} from '../model/core.js'
import type {KubeObject} from '../model/object.js'
import {ifPresent} from '../model/seen.js'
import type {Launcher} from './kinds.js'
import {type Evidence, placeOf} from './tree.js'

const MOST_CONDITIONS = 3
const MOST_EVENTS = 3
/** Trouble shows as True in these. */
const TROUBLE_WHEN_TRUE = /Pressure$|^(NetworkUnavailable|Failure|EvictionRequested|Paused|Deleting)$/
/** Neither value of these stands in anything's way. */
const NEUTRAL =
  /Migratable$|^(AgentConnected|UpToDate|RollingOut|Scaling(Up|Down)|Remediating|Updating|Bound)$/

/** An object that may know why. */
export interface Witness {
  readonly ref: ObjectRef
  readonly object: KubeObject & HasConditions
}

function conditionsOf({ref, object}: Witness): Evidence[] {
  const troubles = (object.status?.conditions ?? []).filter(
    ({type, status}) => !NEUTRAL.test(type) && TROUBLE_WHEN_TRUE.test(type) === (status === 'True'),
  )
  // `Ready` only sums the others up.
  const particular = troubles.filter(({type}) => type !== 'Ready' && type !== 'Available')
  return (particular.length > 0 ? particular : troubles).map(
    ({type, status, reason, message = '', lastTransitionTime}) => ({
      source: 'condition',
      of: placeOf(ref),
      title: [`${type}=${status}`, reason].filter(Boolean).join(' '),
      message,
      time: lastTransitionTime ?? undefined,
    }),
  )
}

function containersOf({ref, object}: Witness): Evidence[] {
  const {initContainerStatuses = [], containerStatuses = []} = (object as Launcher).status ?? {}
  return [...initContainerStatuses, ...containerStatuses].flatMap(({name, state}) => {
    const {reason, message} = state?.waiting ?? {}
    return message ? {source: 'container', of: placeOf(ref), title: `${name} ${reason}`, message} : []
  })
}

const filed = new WeakMap<readonly Event[], Map<string, Event[]>>()

function eventsAbout(events: readonly Event[], kind: string, name: string): Event[] {
  let index = filed.get(events)
  if (!index) {
    index = new Map()
    for (const event of events) {
      const id = `${event.involvedObject?.kind}/${event.involvedObject?.name}`
      index.set(id, [...(index.get(id) ?? []), event])
    }
    filed.set(events, index)
  }
  return index.get(`${kind}/${name}`) ?? []
}

async function warningsOf(observer: Observer, ref: ObjectRef): Promise<Evidence[]> {
  const scope = {namespace: ref.key.namespace ?? 'default', fieldSelector: 'type=Warning'}
  const events = ifPresent(await observer.select(ref.cluster, Events, scope)) ?? []
  return eventsAbout(events, ref.resource.kind, ref.key.name).map((event) => ({
    source: 'event',
    of: placeOf(ref),
    title: event.reason ?? 'Warning',
    message: event.message ?? '',
    time: event.lastTimestamp ?? event.eventTime ?? event.metadata.creationTimestamp,
    count: event.count,
  }))
}

/** VMs copy their VMI's conditions, and VMIs their pod's. */
function distinct(evidence: readonly Evidence[]): Evidence[] {
  const said = new Set<string>()
  return evidence.filter(({title, message}) => !said.has(title + message) && said.add(title + message))
}

/**
 * The conditions of the object at fault, or else of the first witness that has any to show, and the latest
 * warnings about all of them. `formerly` names objects whose Events outlive them.
 */
export async function gatherEvidence(
  observer: Observer,
  on: ObjectRef,
  witnesses: readonly Witness[],
  formerly: readonly ObjectRef[] = [],
): Promise<Evidence[]> {
  const atFault = witnesses.filter(({ref}) => refId(ref) === refId(on))
  const conditions = [...atFault, ...witnesses].map(conditionsOf).find((found) => found.length > 0) ?? []
  const refs = [...witnesses.map(({ref}) => ref), ...formerly]
  const warnings = (await Promise.all(refs.map((ref) => warningsOf(observer, ref)))).flat()
  warnings.sort((a, b) => Date.parse(b.time ?? '') - Date.parse(a.time ?? ''))
  return [
    ...conditions.slice(0, MOST_CONDITIONS),
    ...witnesses.flatMap(containersOf),
    ...distinct(warnings).slice(0, MOST_EVENTS),
  ]
}
