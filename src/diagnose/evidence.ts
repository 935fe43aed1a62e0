import {type Branch, type Found, type Graph, isA, verticesOf} from '../fleet/graph.js'
import {Pods} from '../fleet/kinds.js'
import {refId} from '../model/action.js'
import {epochOf} from '../model/time.js'
import {failingContainers} from './containers.js'
import {type Evidence, placeOf} from './description.js'
import {timeOfEvent, warningsOf} from './events.js'
import {conditionsIn, conditionText, isSummary} from './own-state.js'
import type {Verdict} from './ranking.js'

const MOST_CONDITIONS = 3
const MOST_EVENTS = 3

function conditionsOf(object: Found): Evidence[] {
  const failing = conditionsIn('failing', object.value)
  const particular = failing.filter((condition) => !isSummary(condition))
  return (particular.length > 0 ? particular : failing).map((condition) => ({
    source: 'condition',
    of: placeOf(object),
    title: [conditionText(condition), condition.reason].filter(Boolean).join(' '),
    message: condition.message ?? '',
    time: condition.lastTransitionTime ?? undefined,
  }))
}

function containersOf(object: Found): Evidence[] {
  return failingContainers(isA(object, Pods) ? object.value : undefined).map(
    ({container, reason, message}) => ({
      source: 'container',
      of: placeOf(object),
      title: `${container} ${reason}`,
      message,
    }),
  )
}

function eventsOf(object: Found, graph: Graph): Evidence[] {
  return warningsOf(object, graph).map((event) => ({
    source: 'event',
    of: placeOf(object),
    title: event.reason ?? 'Warning',
    message: event.message ?? '',
    time: timeOfEvent(event) ?? undefined,
    count: event.series?.count ?? event.count,
  }))
}

/** The newest of each title stands for the rest. */
function distinct(evidence: readonly Evidence[]): Evidence[] {
  const said = new Set<string>()
  return evidence.filter(
    ({title}) => !said.has(title.split(' ')[0] ?? '') && said.add(title.split(' ')[0] ?? ''),
  )
}

/** The conditions of the object at fault, and the latest warnings about the subject's parts on its cluster. */
export function evidenceFor({at, quotes}: Verdict, subject: Branch, graph: Graph): Evidence[] {
  // A guest that prints has got past whatever its pod was warned of.
  if (quotes)
    return quotes.map(({time, text}) => ({
      source: 'console',
      of: placeOf(at),
      title: '',
      message: text,
      time,
    }))
  const beside = verticesOf(subject).flatMap(({vertex}) =>
    vertex.is === 'present' && vertex.cluster.role === at.cluster.role && refId(vertex) !== refId(at)
      ? vertex
      : [],
  )
  const objects = 'is' in at && at.is === 'present' ? [at, ...beside.reverse()] : beside.reverse()
  const conditions = objects.map(conditionsOf).find((found) => found.length > 0) ?? []
  const warnings = objects
    .flatMap((object) => eventsOf(object, graph))
    .sort((a, b) => epochOf(b.time) - epochOf(a.time))
  return [
    ...distinct(conditions).slice(0, MOST_CONDITIONS),
    ...objects.flatMap(containersOf),
    ...distinct(warnings).slice(0, MOST_EVENTS),
  ]
}
