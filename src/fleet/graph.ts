import type {ObjectRef} from '../model/action.js'
import type {KubevirtCluster, KubevirtMachine} from '../model/capk.js'
import {type ContractReference, clusterNameOf} from '../model/cluster-api.js'
import {type ClusterRef, type ClusterRole, workloadRef} from '../model/cluster-ref.js'
import {inheritsInfra, placeOfService, placeOfVm} from '../model/infra-place.js'
import type {LogLine} from '../model/log-lines.js'
import {groupOf, type KubeObject, keyOf, type ObjectKey} from '../model/object.js'
import {defineResource, type Resource} from '../model/resource.js'
import {
  absent,
  absentIfNotServed,
  ifPresent,
  type Known,
  present,
  type Seen,
  type Unknown,
} from '../model/seen.js'
import {KubevirtClusters, KubevirtMachines, REFERRED_KINDS} from './kinds.js'
import {RELATIONS, type Relation, relationsFrom} from './relations.js'
import type {FleetSource, LogRef, ObjectQuery} from './source.js'

/** Stands for the subresource in a gap. */
const POD_LOGS = defineResource('', ['v1'], 'PodLog', {plural: 'pod logs'})

/** An object's place in the fleet, and what is known of it. */
export type Vertex<T extends KubeObject = KubeObject> = ObjectRef & Seen<T>
export type Found<T extends KubeObject = KubeObject> = Extract<Vertex<T>, {is: 'present'}>

/** An object with all that is judged together with it. */
export interface Branch {
  readonly vertex: Vertex
  /** How its holder leads to it. The root has none. */
  readonly relation?: Relation
  readonly parts: readonly Branch[]
}

/** A kind that was asked for and could not be read. */
export interface Gap extends Unknown {
  readonly role: ClusterRole
  readonly resource: Resource
}

export interface Site {
  readonly cluster: ClusterRef
  readonly namespace?: string
  /** Why it is not known where to look. */
  readonly problem?: Unknown
}

export function isA<T extends KubeObject>(
  vertex: Vertex | undefined,
  resource: Resource<T>,
): vertex is Found<T> {
  return vertex?.is === 'present' && vertex.resource === resource
}

export function ifFound<T extends KubeObject>(vertex: Vertex<T> | undefined): Found<T> | undefined {
  return vertex?.is === 'present' ? vertex : undefined
}

/** The objects of a source, joined by the table of relations. It reads only what is asked of it. */
export class Graph {
  /** Nothing that failed to be read goes unsaid, whatever its reader made of it. */
  readonly gaps = new Map<string, Gap>()

  constructor(readonly source: FleetSource) {}

  get<T extends KubeObject>(cluster: ClusterRef, resource: Resource<T>, key: ObjectKey): Vertex<T> {
    return this.vertex(cluster, resource, key, this.source.get(cluster, resource, key))
  }

  /** Nothing, where the kind cannot be read. A kind that is not installed has no objects. */
  list<T extends KubeObject>(
    cluster: ClusterRef,
    resource: Resource<T>,
    query: ObjectQuery<T> = {},
  ): Found<T>[] | undefined {
    const listed = this.source.list(cluster, resource, query)
    if (listed.is === 'present')
      return listed.value.map((value) => ({cluster, resource, key: keyOf(value), is: 'present', value}))
    this.note(cluster, resource, listed)
    return listed.why === 'not-served' ? [] : undefined
  }

  /** The end of a log. Nothing, where it is not read. */
  log(log: LogRef): readonly LogLine[] | undefined {
    const tail = this.source.log(log)
    if (tail?.is === 'unknown') this.note(log.cluster, POD_LOGS, tail)
    return ifPresent(tail)
  }

  /** What a relation leads to. Nothing, where a list that it rests on cannot be read. */
  all<From extends KubeObject, To extends KubeObject>(
    relation: Relation<From, To>,
    from: Found<From>,
  ): Vertex<To>[] | undefined {
    const {to, where, labels} = relation
    const site = this.siteOf(relation, from)
    if (to && where)
      return this.list(site.cluster, to, {namespace: site.namespace, labels, where: where(from.value)})
    if (!relation.names) return undefined
    const vertices: Vertex<To>[] = []
    for (const target of relation.names(from.value)) {
      const reference = typeof target === 'string' ? {name: target} : target
      if (!reference?.name) continue
      const vertex = this.referred(site, to, reference, reference.name)
      if (!relation.isOptional || absentIfNotServed(vertex).is !== 'absent') vertices.push(vertex)
    }
    return vertices
  }

  one<From extends KubeObject, To extends KubeObject>(
    relation: Relation<From, To>,
    from: Found<From> | undefined,
  ): Vertex<To> | undefined {
    return from && this.all(relation, from)?.[0]
  }

  /** Those that exist. */
  found<From extends KubeObject, To extends KubeObject>(
    relation: Relation<From, To>,
    from: Found<From> | undefined,
  ): Found<To>[] {
    return (from && this.all(relation, from)?.filter((vertex) => vertex.is === 'present')) ?? []
  }

  /** `also` is followed even where its `when` says no. */
  branch(vertex: Vertex, also?: Relation, relation?: Relation): Branch {
    const parts: Branch[] = []
    if (vertex.is === 'present')
      for (const next of relationsFrom(vertex.resource)) {
        const isPart = next.role === 'part' || next.role === 'evidence'
        if (isPart && (next === also || (next.when?.(vertex.value) ?? true)))
          for (const part of this.all(next, vertex) ?? []) parts.push(this.branch(part, also, next))
      }
    return {vertex, relation, parts}
  }

  /** The infrastructure of the Cluster that an object is part of. Where that Cluster is not there, the Cluster. */
  infrastructureOf(member: Found): Vertex | undefined {
    const cluster = this.one(RELATIONS.cluster, member)
    return cluster?.is === 'present' ? this.one(RELATIONS.clusterInfrastructure, cluster) : cluster
  }

  /** Where a relation looks for its targets. It reads none of them. */
  siteOf({on}: Relation, from: Found): Site {
    if (!on) return {cluster: from.cluster, namespace: from.key.namespace}
    if (on === 'workload') return {cluster: workloadRef(from.value, clusterNameOf(from.value) ?? '')}
    const machine: KubevirtMachine | undefined = isA(from, KubevirtMachines) ? from.value : undefined
    const above = machine && inheritsInfra(machine) ? this.infrastructureOf(from) : undefined
    // An infra cluster's name is handed down before its VM is made, so only a first look needs to wait for it.
    if (above?.is === 'unknown' && (above.why === 'pending' || !machine?.spec?.providerID))
      return {cluster: {role: 'infra'}, problem: above}
    const {infra, namespace} = machine
      ? placeOfVm(machine, isA(above, KubevirtClusters) ? above.value : undefined)
      : placeOfService(from.value as KubevirtCluster)
    const usual = namespace ? present(namespace) : this.source.infraNamespace(infra, from.key)
    return usual.is === 'present'
      ? {cluster: infra, namespace: usual.value}
      : {cluster: infra, problem: usual}
  }

  private referred<T extends KubeObject>(
    site: Site,
    fixed: Resource<T> | undefined,
    {apiGroup, apiVersion = '', kind = '', namespace}: ContractReference,
    name: string,
  ): Vertex<T> {
    const group = fixed?.group ?? apiGroup ?? groupOf(apiVersion)
    const served = (fixed ? present(fixed) : this.resourceOf(group, kind)) as Known<Resource<T>>
    const resource = served.is === 'present' ? served.value : defineResource<T>(group, [''], kind)
    const key = {namespace: resource.namespaced ? namespace || site.namespace : undefined, name}
    const problem = served.is === 'unknown' ? served : site.problem
    return problem ? this.vertex(site.cluster, resource, key, problem) : this.get(site.cluster, resource, key)
  }

  private resourceOf(group: string, kind: string): Known<Resource> {
    const known = REFERRED_KINDS.find((resource) => resource.kind === kind && resource.group === group)
    return known ? present(known) : this.source.resourceOf(group, kind)
  }

  private vertex<T extends KubeObject>(
    cluster: ClusterRef,
    resource: Resource<T>,
    key: ObjectKey,
    seen: Seen<T>,
  ): Vertex<T> {
    if (seen.is === 'present') return {cluster, resource, key, is: 'present', value: seen.value}
    if (seen.is === 'unknown') this.note(cluster, resource, seen)
    return {cluster, resource, key, ...(seen.is === 'unknown' ? seen : absent)}
  }

  private note({role}: ClusterRef, resource: Resource, unknown: Unknown): void {
    // A kind that is not installed hides nothing, and whoever needs it says so.
    if (unknown.why !== 'pending' && unknown.why !== 'not-served')
      this.gaps.set(`${resource.kind} ${unknown.message}`, {...unknown, role, resource})
  }
}

/** Holders come before their parts. */
export function verticesOf(branch: Branch, into: Branch[] = []): Branch[] {
  into.push(branch)
  for (const part of branch.parts) verticesOf(part, into)
  return into
}
