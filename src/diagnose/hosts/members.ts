// The members of a cluster's etcd and their hosts, by the reconciler's own rules.
import {type Found, type Graph, ifFound, isA, type Vertex} from '../../fleet/graph.js'
import * as kinds from '../../fleet/kinds.js'
import {RELATIONS} from '../../fleet/relations.js'
import type {KubevirtMachine} from '../../model/capk.js'
import {isControlPlaneMachine, type Machine, referredName} from '../../model/cluster-api.js'
import {conditionOf, isTrue} from '../../model/conditions.js'
import {type Member, quorumWithout} from '../../model/quorum.js'
import {absent, ifPresent, type Unknown} from '../../model/seen.js'
import {counted} from '../../model/text.js'
import {hasJoined, isUpButForNode, type Peer} from '../../reconcilers/kubevirt-machine/control-plane.js'
import {nodeOf} from '../analyzers/nodes/matching.js'
import type {Assessment} from '../assessment.js'

const MOST_NOTICES = 5

/** A Machine, and as much as was read of what runs it. A Machine of another provider has nothing more. */
export interface PlacedMachine {
  readonly machine: Found<Machine>
  readonly provider?: Vertex<KubevirtMachine>
  readonly vm?: Vertex<kinds.VirtualMachine>
  readonly instance?: Vertex<kinds.Instance>
  readonly node?: Vertex<kinds.Node>
}

export interface PlacedMember extends Member {
  readonly host?: string
  /** What could not be read of it. It counts as healthy unless the rest says otherwise. */
  readonly doubt?: Unknown
}

export function providerOf(machine: Found<Machine>, graph: Graph): Vertex<KubevirtMachine> | undefined {
  const name = referredName(machine.value.spec.infrastructureRef, kinds.KubevirtMachines)
  return name ? graph.get(machine.cluster, kinds.KubevirtMachines, {...machine.key, name}) : undefined
}

/** With its VM and its Node, which cost a read of its infra namespace and of its workload cluster. */
export function inFull(placed: PlacedMachine, graph: Graph): PlacedMachine {
  const {machine, provider} = placed
  const vm = graph.one(RELATIONS.vm, ifFound(provider))
  const instance = placed.instance ?? graph.one(RELATIONS.instance, ifFound(vm))
  const mayHaveNode = instance?.is === 'present' || RELATIONS.node.when?.(machine.value)
  return {...placed, vm, instance, node: mayHaveNode ? nodeOf(machine, graph) : undefined}
}

export function controlPlaneOf(cluster: Found<kinds.Cluster> | undefined, graph: Graph): PlacedMachine[] {
  return graph
    .found(RELATIONS.machines, cluster)
    .filter(({value}) => isControlPlaneMachine(value))
    .map((machine) => inFull({machine, provider: providerOf(machine, graph)}, graph))
}

function peerOf({machine, provider, vm, instance, node}: PlacedMachine): Peer {
  return {
    machine: machine.value,
    kubevirtMachine: provider ?? absent,
    vm: vm ?? absent,
    instance: instance ?? absent,
    node: node ?? absent,
  }
}

export function standingOf(placed: PlacedMachine): PlacedMember {
  const {machine, provider, vm, instance, node} = placed
  const unread = [provider, instance ?? vm].find((fact) => fact?.is === 'unknown')
  const peer = peerOf(placed)
  const isUp = isUpButForNode(unread ? {...peer, kubevirtMachine: absent} : peer)
  // What core last recorded stands in for a Node that was not asked for.
  const recorded = conditionOf(machine.value, 'NodeReady') ?? conditionOf(machine.value, 'NodeHealthy')
  const isReady =
    node && node.is !== 'unknown' ? isTrue(ifPresent(node), 'Ready') : !recorded || recorded.status === 'True'
  const isNodeInDoubt = node?.is === 'unknown' && !(recorded && /^(pending|not-dumped)$/.test(node.why))
  return {
    name: machine.key.name,
    host: ifFound(instance)?.value.status?.nodeName,
    isHealthy: isUp && isReady && hasJoined(peer),
    doubt: unread ?? (isNodeInDoubt ? node : undefined),
  }
}

export function membersAmong(machines: readonly PlacedMachine[]): PlacedMember[] {
  return machines
    .filter((one) => isControlPlaneMachine(one.machine.value) && hasJoined(peerOf(one)))
    .map(standingOf)
}

/** Why it is not known whether one more of these has joined. */
export function unseenJoin(machines: readonly PlacedMachine[]): Unknown | undefined {
  return machines
    .flatMap((one) => (one.node?.is === 'unknown' && !hasJoined(peerOf(one)) ? one.node : []))
    .at(0)
}

/** Unless kubeadm is told of an etcd elsewhere, each control-plane machine is taken to run a member. */
export function hasExternalEtcd(cluster: Found<kinds.Cluster> | undefined, graph: Graph): boolean {
  const controlPlane = graph.one(RELATIONS.controlPlane, cluster)
  return (
    isA(controlPlane, kinds.KubeadmControlPlanes) &&
    Boolean(controlPlane.value.spec?.kubeadmConfigSpec?.clusterConfiguration?.etcd?.external)
  )
}

/** Whether a quorum that holds now would be lost with these members. */
export function restsOn(members: readonly Member[], names: readonly string[]): boolean {
  const {left, needed} = quorumWithout(members, [])
  return left >= needed && quorumWithout(members, names).is !== 'kept'
}

/** For a cluster that has several members of etcd on one host, and cannot do without them. */
function quorumNotice(cluster: Found<kinds.Cluster>, graph: Graph): string | undefined {
  const members = membersAmong(controlPlaneOf(cluster, graph))
  for (const host of new Set(members.flatMap(({host}) => host ?? []))) {
    const names = members.filter((member) => member.host === host).map(({name}) => name)
    if (names.length > 1 && restsOn(members, names) && !hasExternalEtcd(cluster, graph))
      return `The etcd quorum of Cluster ${cluster.key.namespace}/${cluster.key.name} rests on host ${host}, which runs ${names.length} of its ${members.length} members.`
  }
  return undefined
}

export function quorumNotices(roots: readonly Assessment[], graph: Graph): string[] {
  const notices = roots.flatMap(({branch: {vertex}, isContext}) =>
    !isContext && isA(vertex, kinds.Clusters) ? (quorumNotice(vertex, graph) ?? []) : [],
  )
  const more = notices.length - MOST_NOTICES
  if (more <= 0) return notices
  const rest = `The same holds for ${counted(more, 'more cluster')}; \`top hosts\` shows them all.`
  return [...notices.slice(0, MOST_NOTICES), rest]
}
