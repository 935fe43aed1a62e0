// Rows from assessments. `why` draws the same assessments, so the two cannot disagree.
import {type Assessment, flatten} from '../../diagnose/assessment.js'
import {byCause} from '../../diagnose/causes.js'
import type {Commands} from '../../diagnose/commands.js'
import {WORST_FIRST} from '../../diagnose/description.js'
import {type Found, type Graph, ifFound, isA, type Vertex, verticesOf} from '../../fleet/graph.js'
import * as kinds from '../../fleet/kinds.js'
import {groupOfMachine, RELATIONS} from '../../fleet/relations.js'
import type {ProbeHistory} from '../../fleet/sources/live/probes.js'
import type {Machine} from '../../model/cluster-api.js'
import {kubeconfigSecretOf} from '../../model/cluster-ref.js'
import {conditionOf, isTrue} from '../../model/conditions.js'
import {placeOfService} from '../../model/infra-place.js'
import {primaryAddress} from '../../model/kubevirt.js'
import {keyText} from '../../model/object.js'
import {allConditions} from '../../model/polarity.js'
import type {ClusterRow, MachineRow, ObjectRow, PoolRow, Row} from './rows.js'

type Standing = Pick<Row, 'health' | 'waitsFor'>

export interface Projecting {
  readonly graph: Graph
  readonly commands: Commands
}

/** The first cause at or below a subject, and the worst severity there. */
function standingOf(subject: Assessment, {graph, commands}: Projecting, root = subject): Standing {
  if (!subject.verdict && subject.members.length === 0) return {health: 'ok', waitsFor: undefined}
  const held = byCause([subject === root ? root : {...root, verdict: undefined, members: [subject]}]).flat()
  const health = WORST_FIRST.find((severity) => held.some(({verdict}) => verdict.severity === severity))
  const [first] = held
  if (!first || !health) return {health: 'ok', waitsFor: undefined}
  const {vertex} = first.branch
  const {reason, message, since} = first.verdict
  const lead =
    vertex === subject.branch.vertex
      ? ''
      : `${vertex.key.name}${held.length > 1 ? ` and ${held.length - 1} more` : ''}: `
  const next = commands.after(first.verdict, vertex, graph)
  return {health, waitsFor: {reason, message: lead + message, since: since ?? undefined, next}}
}

function identityOf({resource, key, value}: Found, cluster: string): Omit<ObjectRow, keyof Standing> {
  return {
    id: keyText(key),
    kind: resource.kind,
    namespace: key.namespace,
    name: key.name,
    cluster,
    createdAt: value.metadata.creationTimestamp,
  }
}

const isUnread = (vertex: Vertex | undefined): boolean => vertex?.is === 'unknown' && vertex.why !== 'pending'

function nodeStatus(machine: Machine, node: Vertex | undefined): string | undefined {
  if (isA(node, kinds.Nodes))
    return `${isTrue(node.value, 'Ready') ? 'Ready' : 'NotReady'}${node.value.spec?.unschedulable ? ',Cordoned' : ''}`
  if (node?.is !== 'unknown') return undefined
  if (node.why !== 'pending' && node.why !== 'not-dumped') return 'unknown'
  if (!machine.status?.nodeRef) return undefined
  // What core last recorded stands in, for as long as the Node itself is not read.
  const {status} = conditionOf(machine, 'NodeReady') ?? conditionOf(machine, 'NodeHealthy') ?? {}
  return status === 'True' ? 'Ready' : status === 'False' ? 'NotReady' : 'unknown'
}

export function machineRow(
  machine: Found<Machine>,
  assessment: Assessment,
  projecting: Projecting,
): MachineRow {
  const {spec, status} = machine.value
  const parts = verticesOf(assessment.branch)
  const [provider, vm, instance, node] = [
    RELATIONS.infrastructure,
    RELATIONS.vm,
    RELATIONS.instance,
    RELATIONS.node,
  ].map((wanted) => parts.find(({relation}) => relation === wanted)?.vertex)
  const running = isA(instance, kinds.Instances) ? instance.value : undefined
  const group = groupOfMachine(
    machine.value,
    ifFound(projecting.graph.one(RELATIONS.cluster, machine))?.value,
  )
  const secret = vm && kubeconfigSecretOf(vm.cluster)
  // Spreading these would take a quarter of a healthy machine's time.
  return Object.assign(identityOf(machine, spec.clusterName), standingOf(assessment, projecting), {
    pool: group && `${group.kind}/${group.name}`,
    phase: status?.phase,
    vm: isA(vm, kinds.VirtualMachines)
      ? (vm.value.status?.printableStatus ?? 'Created')
      : isUnread(vm ?? provider)
        ? 'unknown'
        : undefined,
    address: running
      ? primaryAddress(running)
      : status?.addresses?.find(({type}) => type?.endsWith('IP'))?.address,
    host: running?.status?.nodeName,
    node: nodeStatus(machine.value, node),
    version: spec.version,
    infra: secret && keyText(secret),
  })
}

function machinesIn(assessments: readonly Assessment[]): {machines: Machine[]; ready: number} {
  const all = flatten(assessments).filter(({branch}) => isA(branch.vertex, kinds.Machines))
  return {
    machines: all.map(({branch}) => (branch.vertex as Found<Machine>).value),
    ready: all.filter(({verdict}) => !verdict).length,
  }
}

export function clusterRow(
  cluster: Found<kinds.Cluster>,
  assessment: Assessment,
  history: ProbeHistory | undefined,
  projecting: Projecting,
): ClusterRow {
  const {machines, ready} = machinesIn(assessment.members)
  const provider = projecting.graph.one(RELATIONS.clusterInfrastructure, cluster)
  const secret = isA(provider, kinds.KubevirtClusters)
    ? placeOfService(provider.value).infra.secret
    : undefined
  return {
    ...identityOf(cluster, cluster.key.name),
    ...standingOf(assessment, projecting),
    phase: cluster.value.status?.phase,
    version: history?.latest.version ?? machines.find(({spec}) => spec.version)?.spec.version,
    machines: projecting.graph.all(RELATIONS.machines, cluster) && {ready, total: machines.length},
    infra: secret && keyText(secret),
    probe: history?.latest,
    probedAt: history?.probedAt.toISOString(),
    latenciesMs: history?.latenciesMs ?? [],
  }
}

const POOLS: readonly unknown[] = [
  RELATIONS.controlPlane,
  kinds.MachineDeployments,
  kinds.MachineSets,
  kinds.MachinePools,
]

/** A cluster's control plane, deployments and pools, each with its object. */
export function poolRows(cluster: Assessment, projecting: Projecting): [Found, PoolRow][] {
  return cluster.members.flatMap((member): [Found, PoolRow][] => {
    const {vertex, relation} = member.branch
    if (vertex.is !== 'present' || !(POOLS.includes(relation) || POOLS.includes(vertex.resource))) return []
    const {spec, status}: kinds.MachineGroup = vertex.value
    const {machines, ready} = machinesIn(member.members)
    // A pool or a hosted control plane need not have Machines.
    const hasMachines = machines.length > 0
    const running = hasMachines
      ? machines.map((machine) => machine.status?.nodeInfo?.kubeletVersion)
      : [status?.version]
    const marks = machines.flatMap(
      (machine) => allConditions(machine).find(({type}) => type === 'UpToDate') ?? [],
    )
    const row: PoolRow = {
      ...identityOf(vertex, cluster.branch.vertex.key.name),
      id: `${keyText(vertex.key)} ${vertex.resource.kind}`,
      ...standingOf(member, projecting, cluster),
      desired: spec?.replicas,
      current: hasMachines ? machines.length : (status?.replicas ?? 0),
      ready: hasMachines ? ready : (status?.readyReplicas ?? 0),
      upToDate:
        marks.length > 0
          ? marks.filter(({status}) => status === 'True').length
          : (status?.upToDateReplicas ?? status?.updatedReplicas),
      phase: status?.phase,
      version: spec?.version ?? spec?.template?.spec?.version,
      runningVersions: [...new Set(running)]
        .filter((version) => typeof version === 'string')
        .sort((a, b) => a.localeCompare(b, 'en', {numeric: true})),
    }
    return [[vertex, row]]
  })
}
