import type {Found, Graph} from '../fleet/graph.js'
import {type Event, Events} from '../fleet/kinds.js'
import type {Index} from '../model/reader.js'
import {epochOf, type Time} from '../model/time.js'

const bySubject: Index<Event> = {name: 'subject', valuesOf: ({involvedObject}) => [involvedObject?.name]}

export function timeOfEvent({series, lastTimestamp, eventTime, metadata}: Event): Time {
  return series?.lastObservedTime ?? lastTimestamp ?? eventTime ?? metadata.creationTimestamp
}

/** Those of an earlier object of the same name do not count. A kubelet gives a Node's name as its UID. */
function isAbout(event: Event, {resource, value: {metadata}}: Found): boolean {
  const {kind, uid} = event.involvedObject
  if (kind !== resource.kind) return false
  return uid && metadata.uid && uid !== metadata.name
    ? uid === metadata.uid
    : !(epochOf(timeOfEvent(event)) < epochOf(metadata.creationTimestamp))
}

/** The Warning Events of whatever has had an object's name, newest first. */
export function warningsByName({cluster, key}: Found, graph: Graph): Event[] {
  const query = {namespace: key.namespace ?? 'default', fields: {type: 'Warning'}}
  return (graph.list(cluster, Events, {...query, where: [bySubject, key.name]}) ?? [])
    .map(({value}) => value)
    .sort((a, b) => epochOf(timeOfEvent(b)) - epochOf(timeOfEvent(a)))
}

/** An object's Warning Events, newest first. */
export function warningsOf(object: Found, graph: Graph): Event[] {
  return warningsByName(object, graph).filter((event) => isAbout(event, object))
}

export function latestWarning(object: Found | undefined, graph: Graph, reason = /./): Event | undefined {
  return object && warningsOf(object, graph).find((event) => reason.test(event.reason ?? ''))
}
