import {refTo} from '../model/action.js'
import {type KubevirtCluster, type KubevirtMachine, KubevirtMachines, vmKey} from '../model/capk.js'
import {
  type Cluster,
  isInfrastructureReady,
  legacyStatus,
  type Machine,
  Machines,
  referredName,
  standardConditions,
} from '../model/cluster-api.js'
import {infraRef, MANAGEMENT, workloadRef} from '../model/cluster-ref.js'
import {conditionOf} from '../model/conditions.js'
import {type Node, Nodes} from '../model/core.js'
import {sentence} from '../model/failure.js'
import type {DataVolume, VirtualMachine, VirtualMachineInstance} from '../model/kubevirt.js'
import {beside, isDeleting} from '../model/object.js'
import {ifPresent, type Known, present, type Seen, unknown} from '../model/seen.js'
import type {MachineFacts} from '../reconcilers/kubevirt-machine/observe.js'
import {planMachineNode} from '../reconcilers/machine-node/plan.js'
import {nearMatchWait, taintWait} from './node-wait.js'
import {providerWait, recordedWait} from './provider-wait.js'
import {withStandIns} from './stand-ins.js'
import type {Wait} from './tree.js'
import {
  behindPause,
  blindTo,
  heldByFinalizers,
  pauseWait,
  severityOf,
  unpaused,
  unpausedCluster,
  unreadySince,
  waitOf,
} from './waits.js'

/** A machine's objects. Where one is left out, the status of the others stands in for it. */
export interface HeldMachine {
  readonly machine: Machine
  readonly cluster?: Seen<Cluster>
  readonly kubevirtCluster?: Seen<KubevirtCluster>
  readonly kubevirtMachine?: Seen<KubevirtMachine>
  readonly vm?: Seen<VirtualMachine>
  readonly instance?: Seen<VirtualMachineInstance>
  readonly dataVolumes?: readonly Seen<DataVolume>[]
  /** The Node that the Machine refers to, or else the one with the KubevirtMachine's name. */
  readonly node?: Seen<Node>
  /** The Nodes with the Machine's provider ID. */
  readonly nodes?: Known<readonly Node[]>
  /** All that the reconciler's own `observe` found, where it was run. */
  readonly facts?: MachineFacts
}

const HOOK = /^pre-(drain|terminate)\.delete\.hook\.machine\.cluster\.x-k8s\.io/
const NOT_HELD = unknown('unreachable', 'It has not been read.')

export function nodeNameOf({status, spec, metadata}: Machine): string {
  return status?.nodeRef?.name ?? spec.infrastructureRef?.name ?? metadata.name
}

function factsOf(held: HeldMachine, subject: KubevirtMachine): MachineFacts | undefined {
  const {machine, cluster, kubevirtCluster, vm, instance, dataVolumes, node} = held
  if (held.facts) return held.facts
  if (!cluster || !kubevirtCluster || !vm || !instance) return undefined
  const key = vmKey(subject, ifPresent(vm)?.metadata.namespace ?? '')
  const secret =
    subject.spec?.infraClusterSecretRef ?? ifPresent(kubevirtCluster)?.spec?.infraClusterSecretRef
  return withStandIns({
    ...{subject, cluster, kubevirtCluster, vm, instance, dataVolumes},
    node: node ?? (subject.status?.nodeupdated ? NOT_HELD : undefined),
    shape: present('new'),
    machine: present(machine),
    clusterName: machine.spec.clusterName,
    infra: infraRef(subject, secret),
    site: {location: {infra: infraRef(subject, secret), namespace: key.namespace ?? ''}, isRecorded: true},
    vmKey: key,
    userDataKey: key,
  })
}

/** What the Machine's own conditions say. */
function coreWait(machine: Machine, type: string, fallback: string, message: string): Wait {
  const condition = conditionOf(machine, type)
  const reason = (condition?.status === 'False' && condition.reason) || fallback
  return {
    reason,
    message: sentence(condition?.message || message),
    severity: severityOf({is: 'waiting', reason}),
    on: refTo(MANAGEMENT, Machines, machine),
    since: unreadySince(machine, type),
  }
}

function infrastructureWait(held: HeldMachine, now: Date): Wait | undefined {
  const {machine, kubevirtMachine} = held
  const name = referredName(machine.spec.infrastructureRef, KubevirtMachines)
  if (!name || !kubevirtMachine) {
    return isInfrastructureReady(machine)
      ? undefined
      : coreWait(
          machine,
          'InfrastructureReady',
          'WaitingForInfrastructure',
          'Its infrastructure is not ready',
        )
  }
  const on = {cluster: MANAGEMENT, resource: KubevirtMachines, key: beside(machine, name)}
  if (kubevirtMachine.is === 'unknown') return blindTo('management', kubevirtMachine, on)
  if (kubevirtMachine.is === 'absent') {
    const message = `Its KubevirtMachine, ${name}, does not exist. Replace the Machine.`
    const at = refTo(MANAGEMENT, Machines, machine)
    return {
      reason: 'KubevirtMachineNotFound',
      message,
      severity: 'blocked',
      on: at,
      since: unreadySince(machine),
    }
  }
  const facts = factsOf(held, kubevirtMachine.value)
  if (!facts) return heldByFinalizers(on, kubevirtMachine.value, now) ?? recordedWait(kubevirtMachine.value)
  const machineNow = present(unpaused(machine))
  return providerWait(
    {
      ...facts,
      subject: unpaused(facts.subject),
      machine: machineNow,
      cluster: unpausedCluster(facts.cluster),
    },
    now,
  )
}

/** Core Cluster API runs hooks, drains the Node, deletes the KubevirtMachine and then lets the Machine go. */
function deletionWait(held: HeldMachine, now: Date): Wait | undefined {
  const {machine, kubevirtMachine} = held
  const on = refTo(MANAGEMENT, Machines, machine)
  const provider = ifPresent(kubevirtMachine)
  if (provider && isDeleting(provider)) return infrastructureWait(held, now)
  if (kubevirtMachine?.is === 'absent') return heldByFinalizers(on, machine, now)

  const base = {severity: 'waiting', since: machine.metadata.deletionTimestamp} as const
  const stage = standardConditions(machine)?.find(({type}) => type === 'Deleting')
  const isDrained =
    legacyStatus(machine).conditions?.some(
      ({type, status}) => type === 'DrainingSucceeded' && status === 'True',
    ) ||
    (stage?.status === 'True' && stage.reason !== 'DrainingNode')
  const node = isDrained ? undefined : ifPresent(held.node)
  const hooks = Object.keys(machine.metadata.annotations ?? {}).filter(
    (key) => HOOK.test(key) && (!node || key.startsWith('pre-drain')),
  )
  if (hooks.length > 0)
    return {
      ...base,
      on,
      reason: 'DeletionHook',
      message: `Its deletion waits for the hook ${hooks.join(', ')}.`,
    }
  if (!node) {
    const message = sentence(stage?.message || 'It is being deleted')
    return {...base, on, reason: 'Deleting', message, turnOf: 'core'}
  }
  return {
    ...base,
    reason: 'Draining',
    message: `It is being deleted, once Node ${node.metadata.name} is drained.`,
    on: refTo(workloadRef(machine, machine.spec.clusterName), Nodes, node),
    turnOf: 'core',
  }
}

function nodeWait({machine, cluster = NOT_HELD, node, nodes: listed}: HeldMachine): Wait | undefined {
  const {clusterName, providerID} = machine.spec
  const isReferred = Boolean(machine.status?.nodeRef?.name)
  const named = ifPresent(node)
  const matching = named && providerID && named.spec?.providerID === providerID ? [named] : []
  const nodes = listed ?? (node?.is === 'unknown' ? node : node && present(matching))
  if (!nodes) {
    if (!isReferred) return coreWait(machine, 'NodeRef', 'WaitingForNode', 'It has no Node yet')
    const type = ['NodeReady', 'NodeHealthy'].find((name) => conditionOf(machine, name)?.status === 'False')
    return type ? coreWait(machine, type, 'NodeNotReady', 'Its Node is not ready') : undefined
  }

  const workload = workloadRef(machine, clusterName)
  const owner = cluster.is === 'unknown' ? present({metadata: {name: clusterName}}) : unpausedCluster(cluster)
  const {next, findings} = planMachineNode({
    providerID: present(machine.spec.providerID),
    subject: unpaused(machine),
    cluster: owner,
    workload,
    nodes,
  })
  const self = refTo(MANAGEMENT, Machines, machine)
  const found = findings?.node
  if (next.is === 'settled' && found) {
    const message = `Node ${found.metadata.name} is ready, but the Machine does not refer to it yet.`
    const unreferred: Wait = {
      ...waitOf({is: 'waiting', reason: 'WaitingForNodeRef', message}, self),
      turnOf: 'core',
    }
    return (
      taintWait(workload, found) ?? (isReferred ? undefined : {...unreferred, since: unreadySince(found)})
    )
  }
  const name = nodeNameOf(machine)
  const on =
    next.unknown || next.reason.startsWith('Node') ? {cluster: workload, resource: Nodes, key: {name}} : self
  const wait = waitOf(next, on, unreadySince(found ?? machine, 'NodeReady', 'NodeHealthy'))
  if (next.reason === 'WaitingForNodeRef') return {...wait, turnOf: 'core'}
  return (!found && named && providerID && nearMatchWait(workload, [providerID], [named])) || wait
}

/** What a machine waits for first, or nothing if it is ready. */
export function machineWait(held: HeldMachine, now: Date): Wait | undefined {
  const {machine} = held
  const provider = ifPresent(held.kubevirtMachine)
  const pause = pauseWait(
    ifPresent(held.cluster),
    [refTo(MANAGEMENT, Machines, machine), machine],
    ...(provider ? [[refTo(MANAGEMENT, KubevirtMachines, provider), provider] as const] : []),
  )
  const wait = isDeleting(machine)
    ? deletionWait(held, now)
    : (infrastructureWait(held, now) ?? nodeWait(held))
  return behindPause(pause, wait)
}
