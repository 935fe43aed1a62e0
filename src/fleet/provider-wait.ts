import {type ObjectRef, refTo} from '../model/action.js'
import {type KubevirtMachine, KubevirtMachines} from '../model/capk.js'
import {MANAGEMENT, workloadRef} from '../model/cluster-ref.js'
import {conditionOf} from '../model/conditions.js'
import {Nodes} from '../model/core.js'
import {sentence} from '../model/failure.js'
import {VirtualMachineInstances, VirtualMachines} from '../model/kubevirt.js'
import {isDeleting} from '../model/object.js'
import {ifPresent} from '../model/seen.js'
import {
  BOOTSTRAP_SUCCEEDED,
  type MachinePlan,
  VM_PROVISIONED,
} from '../reconcilers/kubevirt-machine/machine-plan.js'
import type {MachineFacts} from '../reconcilers/kubevirt-machine/observe.js'
import {planMachine} from '../reconcilers/kubevirt-machine/plan.js'
import type {Wait} from './tree.js'
import {refineVmWait} from './vm-wait.js'
import {heldByFinalizers, severityOf, unreadySince, waitOf} from './waits.js'

/** Waits that end with a controller's next pass, unless that controller is down. */
const TURNS: Readonly<Record<string, Wait['turnOf']>> = {
  WaitingForOwner: 'core',
  WaitingForSSHKeys: 'provider',
  WaitingForBootstrapCheck: 'provider',
}

const refOf = (subject: KubevirtMachine): ObjectRef => refTo(MANAGEMENT, KubevirtMachines, subject)

/** What a KubevirtMachine's own status says, for when its VM cannot be looked at. */
export function recordedWait(subject: KubevirtMachine): Wait | undefined {
  const {ready, failureMessage} = subject.status ?? {}
  const base = {on: refOf(subject), since: unreadySince(subject, VM_PROVISIONED, BOOTSTRAP_SUCCEEDED)}
  if (failureMessage)
    return {...base, reason: 'VMTerminal', message: sentence(failureMessage), severity: 'blocked'}
  if (ready) return undefined
  const failing = [VM_PROVISIONED, BOOTSTRAP_SUCCEEDED]
    .map((type) => conditionOf(subject, type))
    .find((condition) => condition?.status === 'False')
  const recorded = failing?.reason ?? 'WaitingForProvider'
  const reason = recorded === 'BootstrapFailed' ? 'BootstrapUnfinished' : recorded
  const message = sentence(failing?.message || 'Its KubevirtMachine is not ready')
  return {...base, reason, message, severity: severityOf({is: 'waiting', reason})}
}

function deletionWait(
  {subject, infra, vm, instance}: MachineFacts,
  plan: MachinePlan,
  now: Date,
): Wait | undefined {
  const own = heldByFinalizers(refOf(subject), subject, now)
  if (plan.next.is === 'settled') return own
  const wait = waitOf(plan.next, refOf(subject), subject.metadata.deletionTimestamp)
  const remaining = wait.on.resource === VirtualMachines ? ifPresent(vm) : undefined
  if (remaining && isDeleting(remaining)) {
    const onInstance = {cluster: infra, resource: VirtualMachineInstances, key: wait.on.key}
    return (
      heldByFinalizers(onInstance, ifPresent(instance), now) ??
      heldByFinalizers(wait.on, remaining, now) ??
      wait
    )
  }
  if (plan.actions.length === 0) return wait
  return {
    ...wait,
    message: `${own?.message} ${wait.on.resource === KubevirtMachines ? '' : wait.message}`.trim(),
    turnOf: 'provider',
  }
}

/** The VM is up, and what is left is for the provider's controller to write down. */
function unrecorded({subject}: MachineFacts, {actions}: MachinePlan): Wait | undefined {
  const naming = actions.find(({resource}) => resource === Nodes)
  const isRecorded = subject.status?.ready && subject.spec?.providerID
  if (isRecorded && !naming) return undefined
  const on =
    isRecorded && naming ? {cluster: naming.cluster, resource: Nodes, key: naming.key} : refOf(subject)
  return {
    reason: 'WaitingForProvider',
    message: isRecorded
      ? `Node ${subject.metadata.name} has joined, but has no provider ID yet.`
      : 'The VM is ready, but its KubevirtMachine does not say so yet.',
    severity: 'waiting',
    on,
    since: unreadySince(subject),
    turnOf: 'provider',
  }
}

/** The planner knows which cluster it could not see, but names no object there. */
function unseenObject(facts: MachineFacts, {next}: MachinePlan): ObjectRef {
  const {subject, infra, vmKey, clusterName = ''} = facts
  if (next.unknown && next.unknown === facts.node)
    return {cluster: workloadRef(subject, clusterName), resource: Nodes, key: {name: vmKey.name}}
  if (next.unknown && next.unknown === facts.vm)
    return {cluster: infra, resource: VirtualMachines, key: vmKey}
  if (next.unknown && next.unknown === facts.instance)
    return {cluster: infra, resource: VirtualMachineInstances, key: vmKey}
  return refOf(subject)
}

/** What the `kubevirt-machine` reconciler would wait for, in more detail than its conditions hold. */
export function providerWait(facts: MachineFacts, now: Date): Wait | undefined {
  const {subject} = facts
  const plan = planMachine(facts, now)
  const {next} = plan
  if (isDeleting(subject) && !next.unknown) return deletionWait(facts, plan, now)
  if (next.is === 'settled') return unrecorded(facts, plan)

  const since = unreadySince(subject, VM_PROVISIONED, BOOTSTRAP_SUCCEEDED)
  const wait = {...waitOf(next, unseenObject(facts, plan), since), turnOf: TURNS[next.reason]}
  const recorded = recordedWait(subject)
  const vm = ifPresent(facts.vm)
  const instance = ifPresent(facts.instance)
  if (vm && /^(VMNotReady|Unschedulable|DV)/.test(next.reason)) return refineVmWait(wait, facts, vm)
  if (wait.severity === 'unknown' && recorded?.severity === 'blocked')
    return {...recorded, message: `${recorded.message} This is as last recorded. ${wait.message}`}
  switch (next.reason) {
    case 'VMNotReady':
      return recorded?.reason === 'VMCreateFailed'
        ? recorded
        : {...wait, reason: 'WaitingForVM', turnOf: 'provider'}
    case 'Draining':
      return {
        ...wait,
        since: conditionOf(instance, 'EvictionRequested')?.lastTransitionTime,
        turnOf: 'provider',
      }
    case 'WaitingForAddress':
    case 'WaitingForNode':
    case 'BootstrapUnfinished':
      return {...wait, since: conditionOf(instance, 'Ready')?.lastTransitionTime ?? since}
    case 'BootstrapUnverified':
      return {...wait, severity: 'unknown'}
    case 'ProviderIDMismatch':
      return {...wait, since: ifPresent(facts.node)?.metadata.creationTimestamp}
    default:
      return wait
  }
}
