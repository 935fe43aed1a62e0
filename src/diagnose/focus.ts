// Finds the subject that somebody asked about, also by the name of its VM or Node.
import {type Found, type Graph, ifFound, isA} from '../fleet/graph.js'
import {controlPlaneNamespace, type Hosted, HostedClusters, NodePools} from '../fleet/hypershift.js'
import * as kinds from '../fleet/kinds.js'
import {RELATIONS} from '../fleet/relations.js'
import type {Machine} from '../model/cluster-api.js'
import {MANAGEMENT} from '../model/cluster-ref.js'
import type {Index} from '../model/reader.js'
import type {Resource} from '../model/resource.js'
import type {Unknown} from '../model/seen.js'
import type {Selector} from '../model/selector.js'

/** Without a name, every Cluster of the namespace. Without a namespace, those of all. */
export interface Focus {
  readonly namespace?: string
  /** Left out beside a name, it is any of a cluster, a machine, a VM or a Node. */
  readonly resource?: Resource
  readonly name?: string
  readonly selector?: Selector
}

export const FOCUS_KINDS: readonly Resource[] = [
  kinds.Clusters,
  kinds.Machines,
  kinds.KubevirtClusters,
  kinds.KubevirtMachines,
  kinds.MachineDeployments,
  kinds.MachinePools,
  kinds.VirtualMachines,
  kinds.Instances,
  kinds.Nodes,
  HostedClusters,
  NodePools,
]

const byName: Index<kinds.Reporter> = {name: 'name', valuesOf: ({metadata}) => [metadata.name]}
const byVmName: Index<Machine> = {name: 'VM name', valuesOf: ({spec}) => [spec.infrastructureRef?.name]}
const byNodeName: Index<Machine> = {
  name: 'Node name',
  valuesOf: ({spec, status}) => [status?.nodeRef?.name ?? spec.infrastructureRef?.name],
}

function matchesOf(
  resource: Resource,
  namespace: string | undefined,
  name: string,
  graph: Graph,
): readonly Found[] | Unknown {
  const isHosted = resource === kinds.VirtualMachines || resource === kinds.Instances
  if (namespace && !isHosted && resource !== kinds.Nodes) {
    const vertex = graph.get(MANAGEMENT, resource, {namespace, name})
    return vertex.is === 'unknown' ? vertex : vertex.is === 'present' ? [vertex] : []
  }
  const index = isHosted ? byVmName : resource === kinds.Nodes ? byNodeName : undefined
  const holder: Resource = index ? kinds.Machines : resource
  const query = {namespace, where: [(index ?? byName) as typeof byName, name]} as const
  const listed = graph.source.list(MANAGEMENT, holder, query)
  return listed.is === 'unknown' ? listed : (graph.list(MANAGEMENT, holder, query) ?? [])
}

/** A HostedCluster's Cluster, or a NodePool's deployment or MachineSet. HyperShift makes none for what it refuses. */
function madeFor({resource, key, value: {spec}}: Found<Hosted>, graph: Graph): Found | undefined {
  const namespace = controlPlaneNamespace({...key, name: spec?.clusterName ?? key.name})
  const get = (kind: Resource, name: string | undefined): Found | undefined =>
    name ? ifFound(graph.get(MANAGEMENT, kind, {namespace, name})) : undefined
  return resource === HostedClusters
    ? get(kinds.Clusters, spec?.infraID)
    : (get(kinds.MachineDeployments, key.name) ?? get(kinds.MachineSets, key.name))
}

/** The clusters, machines and groups that go by a name. Where none is found and some kind is unread, why. */
export function subjectsNamed(
  {resource, namespace}: Focus,
  name: string,
  graph: Graph,
): readonly Found[] | Unknown {
  const searched = resource
    ? [resource]
    : [kinds.Clusters, kinds.Machines, kinds.VirtualMachines, kinds.Nodes]
  const results = searched.map((kind) => matchesOf(kind, namespace, name, graph))
  const subjects = results
    .flatMap((result) => ('is' in result ? [] : result))
    .map((found) => {
      if (isA(found, kinds.KubevirtMachines))
        return ifFound(graph.one(RELATIONS.owningMachine, found)) ?? found
      return isA(found, HostedClusters) || isA(found, NodePools) ? (madeFor(found, graph) ?? found) : found
    })
  const distinct = [...new Map(subjects.map((subject) => [subject.value, subject])).values()]
  const unread = results.find((result) => 'is' in result)
  return unread && (distinct.length === 0 || unread.why === 'pending') ? unread : distinct
}
