import type {Graph, Vertex} from '../../fleet/graph.js'
import * as kinds from '../../fleet/kinds.js'
import type {Resource} from '../../model/resource.js'
import {Field} from './field.js'

/** Where each version of Cluster API, and each provider, refers to what its machines are made from. */
export const MACHINE_SOURCES = [
  'spec.template.spec.infrastructureRef',
  'spec.machineTemplate.spec.infrastructureRef',
  'spec.machineTemplate.infrastructureRef',
  'spec.infrastructureTemplate',
  'spec.infrastructureRef',
] as const

export interface Link {
  /** Its name, which is where a reference is most often wrong. */
  readonly field: Field
  readonly vertex: Vertex
  /** The object, where it exists. */
  readonly target?: Field
}

/** Follows a reference, or with `to`, also a bare name. */
export function follow(reference: Field, graph: Graph, to?: Resource, namespace?: string): Link | undefined {
  const field = reference.keys.length > 0 ? reference.at('name') : reference
  const [apiGroup, apiVersion, kind, own] = ['apiGroup', 'apiVersion', 'kind', 'namespace'].map(
    (name) => reference.at(name).text,
  )
  if (!to && !kind) return undefined
  const names = () => [{apiGroup, apiVersion, kind, namespace: own ?? namespace, name: field.text}]
  const vertex = graph.one({from: [], to, role: 'input', names}, reference.of)
  return (
    vertex && {field, vertex, target: vertex.is === 'present' ? new Field(vertex, {via: field}) : undefined}
  )
}

export function classOf(cluster: Field, graph: Graph): Link | undefined {
  const topology = cluster.at('spec', 'topology')
  return follow(
    topology.first('classRef', 'class'),
    graph,
    kinds.ClusterClasses,
    topology.at('classNamespace').text,
  )
}

/** The reference to one template of a ClusterClass, such as a worker class's `infrastructure`. */
export function templateIn(part: Field, name: string): Field {
  return part.first(`${name}.templateRef`, `${name}.ref`, `template.${name}.ref`)
}
