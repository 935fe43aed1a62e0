// The other control-plane machines of a cluster, which decide whether and when this one may go down.
import {type KubevirtMachine, KubevirtMachines} from '../../model/capk.js'
import {
  isControlPlaneMachine,
  type Machine,
  Machines,
  referredName,
  standardConditions,
} from '../../model/cluster-api.js'
import {type ClusterRole, MANAGEMENT, type WorkloadRef} from '../../model/cluster-ref.js'
import {conditionOf, isTrue} from '../../model/conditions.js'
import type {Node} from '../../model/core.js'
import type {VirtualMachine, VirtualMachineInstance} from '../../model/kubevirt.js'
import {isDeleting, keyText} from '../../model/object.js'
import {type Member, type Quorum, quorumWithout} from '../../model/quorum.js'
import type {Reader} from '../../model/reader.js'
import {absent, ifPresent, type Known, present, type Seen, type Unknown} from '../../model/seen.js'
import {byCluster} from '../shared/indexes.js'
import {getBeside} from '../shared/observe.js'
import {isNodeBack, isStopRequested, isUnderEviction, mustLeave, recorded} from './eviction-marks.js'
import {findNode, nodeClues} from './node.js'

/** etcd starts after the kubelet, and the control plane's controller takes a while to notice. */
const ETCD_START_MS = 300_000

interface Hosted {
  readonly vm: Seen<VirtualMachine>
  readonly instance: Seen<VirtualMachineInstance>
}

export interface Peer extends Hosted {
  readonly machine: Machine
  readonly kubevirtMachine: Seen<KubevirtMachine>
  readonly node: Seen<Node>
}

export async function observePeers(
  reader: Reader,
  own: Machine,
  workload: WorkloadRef,
  locate: (peer: KubevirtMachine) => Promise<Hosted>,
): Promise<Known<readonly Peer[]>> {
  if (!isControlPlaneMachine(own)) return present([])
  const machines = await reader.list<Machine>(MANAGEMENT, Machines, {
    namespace: own.metadata.namespace,
    where: [byCluster, keyText(workload.cluster)],
  })
  if (machines.is === 'unknown') return machines
  const observePeer = async (machine: Machine): Promise<Peer> => {
    const name = referredName(machine.spec.infrastructureRef, KubevirtMachines)
    const kubevirtMachine = await getBeside(reader, KubevirtMachines, machine, name)
    const provided = ifPresent(kubevirtMachine)
    const [{vm, instance}, node] = await Promise.all([
      provided ? locate(provided) : {vm: absent, instance: absent},
      findNode(reader, workload, nodeClues(provided ?? machine, machine), true),
    ])
    return {machine, kubevirtMachine, vm, instance, node}
  }
  const others = machines.value.filter(
    (machine) => isControlPlaneMachine(machine) && machine.metadata.name !== own.metadata.name,
  )
  return present(await Promise.all(others.map(observePeer)))
}

/** The first fact about the peers that could not be read, and where. */
export function blindSpotOf(peers: readonly Peer[]): [ClusterRole, Unknown] | undefined {
  const facts = peers.flatMap(({kubevirtMachine, vm, instance, node}): [ClusterRole, Seen<unknown>][] => [
    ['management', kubevirtMachine],
    ['infra', vm],
    ['infra', instance],
    ['workload', node],
  ])
  return facts.find((fact): fact is [ClusterRole, Unknown] => fact[1].is === 'unknown')
}

export function hasJoined({machine, kubevirtMachine, node}: Peer): boolean {
  const providerID = machine.spec.providerID || ifPresent(kubevirtMachine)?.spec?.providerID
  return node.is === 'present' || Boolean(machine.status?.nodeRef || providerID)
}

function isEtcdDown(machine: Machine): boolean {
  const conditions = [...(standardConditions(machine) ?? []), ...(machine.status?.conditions ?? [])]
  return conditions.find(({type}) => type === 'EtcdMemberHealthy')?.status === 'False'
}

/** A Node says Ready for most of a minute after its VM has gone, so the VMI has a say too. */
function isHealthy(peer: Peer): boolean {
  return isUpButForNode(peer) && isTrue(ifPresent(peer.node), 'Ready')
}

/** All that the management and infra clusters know of a machine's health. */
export function isUpButForNode({machine, kubevirtMachine, vm, instance}: Peer): boolean {
  const running = ifPresent(instance)
  const isUp = running && isTrue(running, 'Ready') && !isDeleting(running) && !isStopRequested(ifPresent(vm))
  return !isDeleting(machine) && (kubevirtMachine.is === 'absent' || isUp === true) && !isEtcdDown(machine)
}

/** etcd's quorum while a machine is down, and the peers that do not count towards it. */
export function quorumOf(
  own: Machine,
  peers: readonly Peer[],
): Quorum & {readonly unhealthy: readonly string[]} {
  const {name} = own.metadata
  const others = peers
    .filter(hasJoined)
    .map((peer): Member => ({name: peer.machine.metadata.name, isHealthy: isHealthy(peer)}))
  return {
    ...quorumWithout([{name, isHealthy: true}, ...others], [name]),
    unhealthy: others.filter((member) => !member.isHealthy).map((member) => member.name),
  }
}

/**
 * The peer whose eviction goes first. A machine marks itself and only then looks for its peers' marks, so of two
 * runs that start at once, at least one sees the other. Where several drains have begun, as upstream's controller
 * can leave them, they end in the order of their names.
 */
export function peerAhead(
  subject: KubevirtMachine,
  hasBegun: boolean,
  peers: readonly Peer[],
  now: Date,
): KubevirtMachine | undefined {
  const isAhead = ({machine, kubevirtMachine, vm, instance, node}: Peer): boolean => {
    const {status, lastTransitionTime = ''} = conditionOf(ifPresent(node), 'Ready') ?? {}
    const isJustBack = status === 'True' && now.getTime() - Date.parse(lastTransitionTime) < ETCD_START_MS
    if (isJustBack && isEtcdDown(machine)) return true
    const peer = ifPresent(kubevirtMachine)
    if (!peer || !isUnderEviction(peer)) return false
    const running = ifPresent(instance)
    if (!running || isDeleting(running) || isStopRequested(ifPresent(vm))) return true
    // Its marks outlast its eviction until a run that includes it clears them.
    if (!mustLeave(running)) return !(isTrue(running, 'Ready') && isNodeBack(peer, running, ifPresent(node)))
    const hasYetToGo = (recorded(peer).uid ?? running.metadata.uid) === running.metadata.uid
    return !hasBegun || !hasYetToGo || peer.metadata.name < subject.metadata.name
  }
  return ifPresent(peers.find(isAhead)?.kubevirtMachine)
}
