import type {Resource} from '../model/resource.js'
import {flag, listOf, mapOf, maybe, number, type Shape, shaped, text, time} from '../model/shape.js'

const texts = (...names: string[]): Record<string, Shape> =>
  Object.fromEntries(names.map((name) => [name, text]))

const METADATA = shaped(
  {name: text},
  {
    ...texts('namespace', 'uid', 'resourceVersion'),
    generation: number,
    creationTimestamp: maybe(time),
    deletionTimestamp: time,
    labels: mapOf(text),
    annotations: mapOf(text),
    finalizers: listOf(text),
    ownerReferences: listOf(shaped(texts('apiVersion', 'kind', 'name', 'uid'), {controller: flag})),
    managedFields: listOf(shaped({}, {...texts('manager', 'operation', 'subresource'), time})),
  },
)
const CONDITIONS = listOf(
  shaped(texts('type', 'status'), {...texts('reason', 'message'), lastTransitionTime: maybe(time)}),
)
const TAINTS = listOf(shaped(texts('key', 'effect'), texts('value')))
const SYSTEM = texts('kubeletVersion', 'osImage', 'kernelVersion', 'containerRuntimeVersion', 'architecture')

/** The fields that are read, of the kinds that are read from a workload cluster. */
const BY_KIND: Readonly<Record<string, Shape>> = {
  Node: shaped(
    {},
    {
      spec: shaped({}, {providerID: text, unschedulable: flag, taints: TAINTS}),
      status: shaped({}, {conditions: CONDITIONS, nodeInfo: shaped({}, SYSTEM)}),
    },
  ),
  Pod: shaped(
    {},
    {spec: shaped({}, {nodeName: text}), status: shaped({}, {phase: text, conditions: CONDITIONS})},
  ),
  Event: shaped(
    {involvedObject: shaped({}, texts('apiVersion', 'kind', 'namespace', 'name', 'uid'))},
    {
      ...texts('type', 'reason', 'message', 'reportingComponent'),
      count: number,
      firstTimestamp: maybe(time),
      lastTimestamp: maybe(time),
      eventTime: maybe(time),
      source: shaped({}, texts('component')),
    },
  ),
  NodeMetrics: shaped({containers: (value) => value === undefined}, {usage: mapOf(text)}),
}

/** A real API server vouches for the types of its objects' fields. Whatever answers for a tenant does not. */
export function isWellFormed({kind}: Resource, wire: {readonly metadata: unknown}): boolean {
  return METADATA(wire.metadata) && (BY_KIND[kind]?.(wire) ?? true)
}
