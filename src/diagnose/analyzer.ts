import type {Found, Graph, Vertex} from '../fleet/graph.js'
import type {Relation} from '../fleet/relations.js'
import type {ObjectRef} from '../model/action.js'
import type {Condition} from '../model/conditions.js'
import {sentence} from '../model/failure.js'
import type {LogLine} from '../model/log-lines.js'
import {type KubeObject, keyText} from '../model/object.js'
import {allConditions, amiss} from '../model/polarity.js'
import type {Resource} from '../model/resource.js'
import {type Instant, latest, type Time} from '../model/time.js'
import {CATALOGUE, type Controller, type Reason, type Values} from './catalogue.js'
import {SHORT_KINDS} from './description.js'

/** An object that is named, whether or not it was read. */
export type Named = Vertex | ObjectRef

interface Details {
  /** What its reporter said. */
  readonly words?: string
  readonly since?: Time
  /** In place of the catalogue's. */
  readonly turnOf?: Controller
  /** What the next command looks at, if not the object at fault. */
  readonly inspect?: Named
  readonly container?: string
}

export interface Finding extends Omit<Details, 'words'> {
  readonly reason: Reason
  readonly message: string
  /** The object that is waited for, or is at fault. */
  readonly at: Named
  /** The lines of its console that tell of it. */
  readonly quotes?: readonly LogLine[]
}

export type Findings = Finding | undefined | false | readonly (Finding | undefined | false)[]

/** A pure function from one object to what is wrong with it. What it asks the graph for is what gets read. */
export interface Analyzer {
  /** Kinds, or the relations that lead to its objects. */
  readonly of: readonly (Resource | Relation)[]
  analyze(object: Found, graph: Graph, now: Instant): Findings
}

export function analyzer<T extends KubeObject>(
  of: Resource<T> | Relation<never, T> | readonly (Resource<T> | Relation<never, T>)[],
  analyze: (object: Found<T>, graph: Graph, now: Instant) => Findings,
): Analyzer {
  return {of: [of].flat() as Analyzer['of'], analyze}
}

/** On the management cluster the namespace is the subject's own, and goes without saying. */
export function objectText({cluster, resource: {kind}, key}: ObjectRef): string {
  return `${SHORT_KINDS[kind] ?? kind} ${cluster.role === 'management' ? key.name : keyText(key)}`
}

/** Cluster API writes its messages as nested lists. */
function flattened(words: string): string {
  return words.replace(/^\s*\* /, '').replace(/(:?)\n\s*(?:\* )?/g, (_, colon) => (colon ? ': ' : '; '))
}

export function finding<R extends Reason>(reason: R, at: Named, details: Values<R> & Details): Finding {
  const {words, since, turnOf, inspect, container} = details as Details
  const values: Readonly<Record<string, unknown>> = {...details, object: objectText(at)}
  const lead = CATALOGUE[reason].says.replace(/\{(\w+)\}/g, (_, name: string) => String(values[name]))
  const message = sentence(words?.trim() ? `${lead}: ${flattened(words)}` : lead)
  return {reason, at, message, since, turnOf, inspect, container}
}

/** A condition's message and age. */
export function asTold(condition: Condition | undefined): Details {
  return {words: condition?.message || condition?.reason, since: condition?.lastTransitionTime}
}

/** When the last of these conditions came true. */
export function trueSince(object: KubeObject | undefined, ...types: readonly string[]): Time {
  const met = allConditions(object).filter(({type, status}) => status === 'True' && types.includes(type))
  return latest(met.map(({lastTransitionTime}) => lastTransitionTime))
}

/** Since when one of these conditions has been amiss; else, since the object was made. */
export function unreadySince(object: KubeObject | undefined, ...types: readonly string[]): Time {
  return amiss(object, ...types, 'Ready')?.lastTransitionTime ?? object?.metadata.creationTimestamp
}
