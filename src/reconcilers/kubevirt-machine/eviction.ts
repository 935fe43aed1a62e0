// Whether a VM that must leave its host may go now, and what the guards must know of that.
import {type Disruption, disruptive, refTo} from '../../model/action.js'
import {type KubevirtMachine, KubevirtMachines} from '../../model/capk.js'
import {isControlPlaneMachine, type Machine} from '../../model/cluster-api.js'
import {type ClusterRole, MANAGEMENT, type WorkloadRef} from '../../model/cluster-ref.js'
import {Nodes} from '../../model/core.js'
import {
  type VirtualMachine,
  type VirtualMachineInstance,
  VirtualMachineInstances,
} from '../../model/kubevirt.js'
import {keyText} from '../../model/object.js'
import {cannotSee, failed, only, type Plan, waiting} from '../../model/plan.js'
import {ifPresent, type Unknown} from '../../model/seen.js'
import {counted} from '../../model/text.js'
import {blindSpotOf, type Peer, peerAhead, quorumOf} from './control-plane.js'
import {DRAIN_RECHECK_MS, planDrain, planReplacement} from './drain.js'
import {isEvicted, isStopRequested, mark, marksOf, NO_MARKS, recorded} from './eviction-marks.js'
import {nodeClues} from './node.js'
import {Costly, type MachineFacts} from './observe.js'
import {whyStranded} from './vm-state.js'

/** Time in which nobody can drain must not count, so the deadline is withdrawn, and set anew once all is seen. */
function planBlind(subject: KubevirtMachine, role: ClusterRole, unknown: Unknown): Plan {
  const why = `the drain deadline must not run while the ${role} cluster cannot be seen`
  const next = cannotSee(role, unknown)
  return {
    actions: mark(subject, {deadline: null}, why),
    next: {
      ...next,
      message: `The VM must leave its host, but its Node cannot be drained from here. ${next.message}`,
    },
  }
}

/** What it costs a cluster that this machine is down. */
function stakesOf(
  machine: Machine | undefined,
  peers: readonly Peer[],
  {cluster}: WorkloadRef,
): Pick<Disruption, 'group' | 'quorumLoss'> & {readonly outage?: string} {
  if (!machine || !isControlPlaneMachine(machine)) return {}
  const group = `the control plane of Cluster ${keyText(cluster)}`
  const {is, members, needed, left, unhealthy} = quorumOf(machine, peers)
  if (is === 'kept') return {group}
  const outage = `the API of Cluster ${cluster.name} will be down until it is back`
  if (is === 'lone') return {group, outage}
  const culprits = unhealthy.length > 0 ? ` Not healthy: ${unhealthy.join(', ')}.` : ''
  const quorumLoss = `Cluster ${cluster.name} would lose etcd's quorum, which takes ${needed} of its ${members} control-plane machines: ${counted(left, 'healthy one')} would be left.${culprits}`
  return {group, outage, quorumLoss}
}

function describe(instance: VirtualMachineInstance): string {
  const restart = 'drain its Node and then restart its VM'
  const report = 'report it as failed, which can get its Machine replaced'
  if (!isEvicted(instance)) return report
  return whyStranded(instance) ? `${restart}, and meanwhile ${report}` : restart
}

export function planEviction(
  {subject, infra, machine, node, pods, peers}: MachineFacts,
  vm: VirtualMachine,
  instance: VirtualMachineInstance,
  workload: WorkloadRef,
  now: Date,
): Plan {
  const host = instance.status?.evacuationNodeName
  const on = refTo(infra, VirtualMachineInstances, instance)
  const leaving = `The VM must leave host ${host}`
  if (isStopRequested(vm)) return only(waiting('Draining', `${leaving}, and KubeVirt is stopping it.`, {on}))
  if (!node || !pods || !peers) return {...only(waiting('Draining', `${leaving}.`, {on})), needs: Costly.pods}
  if (node.is === 'unknown') return planBlind(subject, 'workload', node)
  if (pods.is === 'unknown') return planBlind(subject, 'workload', pods)
  if (peers.is === 'unknown') return planBlind(subject, 'management', peers)
  const blindSpot = blindSpotOf(peers.value)
  if (blindSpot) return planBlind(subject, ...blindSpot)

  const found = ifPresent(node)
  const {isReferred, providerID} = nodeClues(subject, ifPresent(machine))
  const actual = found?.spec?.providerID
  if (found && actual && actual !== providerID && !isReferred) {
    const message = `${leaving}, but it is not clear which Node to drain: Node ${found.metadata.name} has the provider ID ${actual}, not ${providerID}. Delete the Node, so that it registers anew.`
    return only(failed('ProviderIDMismatch', message, {on: refTo(workload, Nodes, found)}))
  }

  // A mark for an earlier VMI means that the machine has not been well since.
  const {uid = instance.metadata.uid} = recorded(subject)
  const isCordonedByUs = marksOf(subject).cordoned !== undefined && found?.spec?.unschedulable === true
  const hasBegun = isCordonedByUs || uid !== instance.metadata.uid
  const withdrawal = mark(subject, hasBegun ? {deadline: null} : NO_MARKS, 'its eviction has to wait')
  const ahead = peerAhead(subject, hasBegun, peers.value, now)
  if (ahead) {
    const message = `${leaving}, but control-plane machines go one at a time, and ${ahead.metadata.name} is not yet back.`
    const details = {on: refTo(MANAGEMENT, KubevirtMachines, ahead), recheckMs: DRAIN_RECHECK_MS}
    return {actions: withdrawal, next: waiting('DisruptionLimit', message, details)}
  }

  const {outage, ...stakes} = stakesOf(ifPresent(machine), peers.value, workload)
  const why = `the VM must leave host ${host}${outage ? ` (${outage})` : ''}`
  const departure = {subject, infra, workload, vm, instance, node: found, pods: pods.value, why}
  const {actions, next} = isEvicted(instance) ? planDrain(departure, now) : planReplacement(departure)
  const disruption = {...stakes, what: describe(instance), because: why, hasBegun, withdrawal}
  return {actions: actions.map((action) => ({...disruptive(action), disruption})), next}
}
