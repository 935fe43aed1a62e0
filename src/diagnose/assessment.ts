// Arranges a cluster's subjects, each under its holder, and judges them from the members up.
import {type Branch, type Found, type Graph, ifFound, type Vertex} from '../fleet/graph.js'
import {HostedClusters, NodePools, originOf} from '../fleet/hypershift.js'
import * as kinds from '../fleet/kinds.js'
import {groupOfMachine, RELATIONS, type Relation} from '../fleet/relations.js'
import {
  clusterNameOf,
  isControlPlaneInitialized,
  isInfrastructureReady,
  type Machine,
  referredName,
} from '../model/cluster-api.js'
import {MANAGEMENT} from '../model/cluster-ref.js'
import {isDeleting, keyText, type ObjectKey} from '../model/object.js'
import {finding} from './analyzer.js'
import {CATALOGUE} from './catalogue.js'
import {type Context, judge, type Verdict} from './ranking.js'

export const NO_CLUSTER = '(none)'

/** A subject, what holds it up, and the subjects below it. */
export interface Assessment {
  readonly branch: Branch
  readonly verdict?: Verdict
  readonly members: readonly Assessment[]
  /** It is shown only as the holder of what was asked about. */
  readonly isContext?: boolean
}

export interface AssessmentContext extends Context {
  /** Shows each VMI's launcher, even where that explains nothing. */
  readonly showsLaunchers?: boolean
  /** In place of `assessMachine`, for whoever remembers its results. */
  recall?(machine: Found<Machine>): Assessment
}

export function flatten(assessments: readonly Assessment[], into: Assessment[] = []): Assessment[] {
  for (const one of assessments) {
    into.push(one)
    flatten(one.members, into)
  }
  return into
}

export function verdictsIn(assessments: readonly Assessment[]): Verdict[] {
  return flatten(assessments)
    .map(({verdict}) => verdict)
    .filter((verdict) => verdict !== undefined)
}

function assess(
  vertex: Vertex,
  context: AssessmentContext,
  {
    members = [],
    awaited = [],
    relation,
  }: {members?: readonly Assessment[]; awaited?: readonly Assessment[]; relation?: Relation} = {},
): Assessment {
  const branch = context.graph.branch(
    vertex,
    context.showsLaunchers ? RELATIONS.launchers : undefined,
    relation,
  )
  const excuses = verdictsIn([...members, ...awaited])
  // A holder that cannot be read matters only where its members tell nothing.
  const verdict = vertex.is === 'unknown' && excuses.length > 0 ? undefined : judge(branch, context, excuses)
  return {branch, verdict, members}
}

export function assessMachine(machine: Found<Machine>, context: AssessmentContext): Assessment {
  return assess(machine, context)
}

export function clusterKeyOf({key, value}: Found): ObjectKey {
  return {namespace: key.namespace, name: clusterNameOf(value) ?? NO_CLUSTER}
}

/** A Cluster that is gone still has members, which find it by its name alone. */
function membersOf<T extends kinds.Reporter>(
  relation: Relation<kinds.Cluster, T>,
  cluster: Vertex,
  graph: Graph,
): Found<T>[] {
  const {key} = cluster
  const named: Found = {
    cluster: MANAGEMENT,
    resource: kinds.Clusters,
    key,
    is: 'present',
    value: {metadata: key},
  }
  return graph.found(relation, named).sort((a, b) => (a.key.name < b.key.name ? -1 : 1))
}

const idOf = ({resource, key}: Vertex): string => `${resource.kind}/${key.name}`

/** A cluster's machines, by the `Kind/name` of their group. */
function machinesByGroup(
  cluster: Vertex<kinds.Cluster>,
  context: AssessmentContext,
  only?: Vertex,
): Map<string, Assessment[]> {
  const groups = new Map<string, Assessment[]>()
  for (const machine of membersOf(RELATIONS.machines, cluster, context.graph)) {
    const {kind, name} = groupOfMachine(machine.value, ifFound(cluster)?.value) ?? {}
    const id = `${kind}/${name}`
    if (only && id !== idOf(only)) continue
    const group = groups.get(id) ?? []
    group.push(context.recall?.(machine) ?? assessMachine(machine, context))
    groups.set(id, group)
  }
  return groups
}

const isLeaving = ({branch: {vertex}}: Assessment): boolean =>
  vertex.is === 'present' && isDeleting(vertex.value)

function assessInfrastructure(
  cluster: Vertex<kinds.Cluster>,
  context: AssessmentContext,
  awaited: readonly Assessment[] = [],
): Assessment[] {
  const relation = RELATIONS.clusterInfrastructure
  const referred = context.graph.one(relation, ifFound(cluster))
  return referred ? [assess(referred, context, {relation, awaited})] : []
}

/** KubevirtClusters and KubevirtMachines that name the cluster as theirs, and that nothing refers to. */
function strays(cluster: Vertex<kinds.Cluster>, context: AssessmentContext): Assessment[] {
  const {graph} = context
  const provider = referredName(ifFound(cluster)?.value.spec?.infrastructureRef, kinds.KubevirtClusters)
  const referred = new Set(
    membersOf(RELATIONS.machines, cluster, graph).map(({value}) => value.spec.infrastructureRef?.name),
  )
  return [
    ...membersOf(RELATIONS.kubevirtClusters, cluster, graph)
      .filter(({key}) => key.name !== provider)
      .map((stray) => assess(stray, context, {relation: RELATIONS.clusterInfrastructure})),
    ...membersOf(RELATIONS.kubevirtMachines, cluster, graph)
      .filter(({key}) => !referred.has(key.name))
      .map((stray) => assess(stray, context, {relation: RELATIONS.infrastructure})),
  ]
}

/** The NodePools for which HyperShift has made no deployment or MachineSet. */
function barePools(
  hosted: Found | undefined,
  groups: readonly Assessment[],
  awaited: readonly Assessment[],
  context: AssessmentContext,
): Assessment[] {
  const made = new Set(
    groups.map(({branch: {vertex}}) => vertex.is === 'present' && originOf(vertex.value, 'nodePool')?.name),
  )
  return context.graph
    .found(RELATIONS.nodePools, hosted)
    .filter(({key}) => !made.has(key.name))
    .map((pool) => assess(pool, context, {awaited}))
}

export function assessCluster(cluster: Vertex<kinds.Cluster>, context: AssessmentContext): Assessment {
  const {graph} = context
  const found = ifFound(cluster)
  const machines = machinesByGroup(cluster, context)
  const take = (group: Vertex): Assessment[] => {
    const members = machines.get(idOf(group)) ?? []
    machines.delete(idOf(group))
    return members
  }
  const isStarting = found && !isControlPlaneInitialized(found.value)
  // What is deleted together with its Cluster keeps its finalizer until the machines are gone.
  const leaving = found && isDeleting(found.value) ? [...machines.values()].flat().filter(isLeaving) : []
  const infrastructure = assessInfrastructure(cluster, context, leaving)
  const controlPlane = (found ? (graph.all(RELATIONS.controlPlane, found) ?? []) : []).map((vertex) =>
    assess(vertex, context, {
      members: take(vertex),
      awaited: isStarting ? [...infrastructure, ...leaving] : leaving,
      relation: RELATIONS.controlPlane,
    }),
  )
  const awaited = isStarting ? [...infrastructure, ...controlPlane] : []
  const workers = [
    ...membersOf(RELATIONS.deployments, cluster, graph),
    ...membersOf(RELATIONS.sets, cluster, graph).filter(
      ({value}) => !value.metadata.ownerReferences?.some(({kind}) => kind === kinds.MachineDeployments.kind),
    ),
    ...membersOf(RELATIONS.pools, cluster, graph),
  ].map((group) => assess(group, context, {members: take(group), awaited}))
  const members = [
    ...infrastructure,
    ...controlPlane,
    ...workers,
    ...barePools(ifFound(graph.one(RELATIONS.hostedCluster, found)), workers, controlPlane, context),
    ...[...machines.values()].flat(),
    ...strays(cluster, context),
    ...membersOf(RELATIONS.healthChecks, cluster, graph).map((check) => assess(check, context)),
  ]
  const whole = assess(cluster, context, {members})
  const isLeftBehind =
    cluster.is === 'absent' &&
    cluster.key.name !== NO_CLUSTER &&
    members.some(({branch}) => branch.vertex.is === 'present' && !isDeleting(branch.vertex.value))
  return isLeftBehind
    ? {...whole, verdict: {...finding('ClusterNotFound', cluster, {}), severity: 'blocked'}}
    : whole
}

function shownAround(vertex: Vertex, members: readonly Assessment[]): Assessment {
  return {branch: {vertex, parts: []}, members, isContext: true}
}

function groupAround(
  machine: Found<Machine>,
  cluster: Vertex<kinds.Cluster>,
  graph: Graph,
): Vertex | undefined {
  const {kind, name = ''} = groupOfMachine(machine.value, ifFound(cluster)?.value) ?? {}
  const resource = [kinds.MachineDeployments, kinds.MachineSets, kinds.MachinePools].find(
    (one) => one.kind === kind,
  )
  if (resource) return graph.get(MANAGEMENT, resource, {...machine.key, name})
  return kind ? graph.one(RELATIONS.controlPlane, ifFound(cluster)) : undefined
}

/** One machine, deployment or pool, with as much of its cluster as holds it up. */
export function assessPart(part: Found, context: AssessmentContext): Assessment {
  const {graph} = context
  if (part.resource === NodePools) return assess(part, context)
  if (part.resource === HostedClusters) {
    const own = assess(part, context)
    return {...own, members: barePools(part, [], [own], context)}
  }
  const cluster = graph.get(MANAGEMENT, kinds.Clusters, clusterKeyOf(part))
  const found = ifFound(cluster)
  const isMachine = part.resource === kinds.Machines
  const relation = part.resource === kinds.KubevirtMachines ? RELATIONS.infrastructure : undefined
  const members = isMachine || relation ? [] : [...machinesByGroup(cluster, context, part).values()].flat()
  const own = assess(part, context, {members, relation})
  const group = isMachine ? groupAround(part as Found<Machine>, cluster, graph) : undefined
  const verdicts = verdictsIn([own])
  const isCutOff = verdicts.some(
    ({reason}) => CATALOGUE[reason].follows === 'control plane' || reason === 'NodeReadyUnknown',
  )
  const isStarting = verdicts.length > 0 && found && !isControlPlaneInitialized(found.value)
  const whole =
    found && (isCutOff || isStarting || !isInfrastructureReady(found.value))
      ? assessCluster(cluster, context)
      : undefined
  // Its cluster's infrastructure and control plane are shown only where they may be what it waits for.
  const upstream = (whole?.members ?? []).filter(
    (member) =>
      member.branch.relation === RELATIONS.clusterInfrastructure ||
      (member.branch.relation === RELATIONS.controlPlane && isCutOff),
  )
  const shown = upstream.filter((member) => verdictsIn([member]).some(({severity}) => severity !== 'unknown'))
  const isShown = flatten(shown).some(({branch}) => idOf(branch.vertex) === idOf(part))
  const around = shownAround(cluster, isShown ? shown : [...shown, group ? shownAround(group, [own]) : own])
  return isCutOff && whole?.verdict?.reason === 'APIServerDown' ? {...around, verdict: whole.verdict} : around
}

/** Every Cluster of a namespace or of all, and those that only their members still name. */
export function clustersIn(namespace: string | undefined, graph: Graph): Vertex<kinds.Cluster>[] {
  const keys = new Map<string, ObjectKey>()
  for (const {key} of graph.list(MANAGEMENT, kinds.Clusters, {namespace}) ?? []) keys.set(keyText(key), key)
  const {Machines, MachineDeployments, MachinePools, KubevirtClusters, KubevirtMachines} = kinds
  for (const resource of [Machines, MachineDeployments, MachinePools, KubevirtClusters, KubevirtMachines])
    for (const member of graph.list<kinds.Reporter>(MANAGEMENT, resource, {namespace}) ?? []) {
      const key = clusterKeyOf(member)
      if (key.name !== NO_CLUSTER) keys.set(keyText(key), key)
    }
  return [...keys]
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([, key]) => graph.get(MANAGEMENT, kinds.Clusters, key))
}

/** KubevirtClusters and KubevirtMachines that name no cluster, and that nothing refers to. */
export function assessLoose(namespace: string | undefined, context: AssessmentContext): Assessment[] {
  const {graph} = context
  const pairs = [
    [kinds.KubevirtClusters, kinds.Clusters, RELATIONS.clusterInfrastructure],
    [kinds.KubevirtMachines, kinds.Machines, RELATIONS.infrastructure],
  ] as const
  return pairs.flatMap(([resource, holders, relation]) => {
    const loose = (graph.list<kinds.Reporter>(MANAGEMENT, resource, {namespace}) ?? []).filter(
      ({value}) => !clusterNameOf(value),
    )
    const all = loose.length > 0 ? graph.list<kinds.Cluster | Machine>(MANAGEMENT, holders, {namespace}) : []
    const referred = new Set(
      all?.map(({key, value}) => keyText({...key, name: value.spec?.infrastructureRef?.name ?? ''})),
    )
    return loose
      .filter(({key}) => !referred.has(keyText(key)))
      .map((stray) => assess(stray, context, {relation}))
  })
}
