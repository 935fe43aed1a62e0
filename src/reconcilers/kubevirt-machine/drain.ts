// The steps of an eviction, once it is known that the machine may go.
import {type Action, patch, patchStatus, refTo} from '../../model/action.js'
import {type KubevirtMachine, KubevirtMachines} from '../../model/capk.js'
import type {InfraRef, WorkloadRef} from '../../model/cluster-ref.js'
import {conditionOf} from '../../model/conditions.js'
import {type Node, Nodes, type Pod, Pods} from '../../model/core.js'
import {
  runStrategyOf,
  type VirtualMachine,
  type VirtualMachineInstance,
  VirtualMachineInstances,
  VirtualMachines,
} from '../../model/kubevirt.js'
import {isDeleting, keyText, timestamp} from '../../model/object.js'
import {failed, only, type Plan, waiting} from '../../model/plan.js'
import {counted, someOf} from '../../model/text.js'
import {DRAIN_MS, deadlineFor, mark, recordFor} from './eviction-marks.js'
import {whyStranded} from './vm-state.js'

export const DRAIN_RECHECK_MS = 5000
/** On a Node that has gone silent, a pod that has been terminating this long never will finish. */
const ABANDONED_POD_MS = 300_000

export interface Departure {
  readonly subject: KubevirtMachine
  readonly infra: InfraRef
  readonly workload: WorkloadRef
  readonly vm: VirtualMachine
  readonly instance: VirtualMachineInstance
  readonly node: Node | undefined
  readonly pods: readonly Pod[]
  readonly why: string
}

function holdsUpDrain({metadata}: Pod, node: Node, now: Date): boolean {
  const isMirror = metadata.annotations?.['kubernetes.io/config.mirror'] !== undefined
  const isDaemon = metadata.ownerReferences?.some(({kind, controller}) => controller && kind === 'DaemonSet')
  const terminatingMs = now.getTime() - Date.parse(metadata.deletionTimestamp ?? '')
  const isAbandoned = conditionOf(node, 'Ready')?.status === 'Unknown' && terminatingMs > ABANDONED_POD_MS
  return !isMirror && !isDaemon && !isAbandoned
}

/** How a drained VM is taken off its host: its VMI is deleted, or KubeVirt is asked to restart it, or it is left alone. */
export function wayOut(vm: VirtualMachine): 'delete' | 'restart' | undefined {
  const strategy = runStrategyOf(vm)
  if (strategy === 'Always' || strategy === 'Once') return 'delete'
  return strategy === 'Manual' || strategy === 'RerunOnFailure' ? 'restart' : undefined
}

/** The write after which KubeVirt makes a new VMI, if the run strategy has one. */
function restartOf({infra, vm, instance}: Departure, why: string): Action | undefined {
  const verb = wayOut(vm)
  if (verb === 'delete')
    return {verb, ...refTo(infra, VirtualMachineInstances, instance), seen: instance, inForeground: true, why}
  return verb && {verb, ...refTo(infra, VirtualMachines, vm), seen: vm, why}
}

/** Cluster API takes `failureReason` as leave to replace the Machine. */
function reportStranded({subject, instance}: Departure): Action[] {
  const failureMessage = whyStranded(instance)
  if (!failureMessage || subject.status?.failureReason) return []
  const status = {failureReason: 'UpdateError', failureMessage}
  const why = `the VM must leave host ${instance.status?.evacuationNodeName} and cannot migrate`
  return [patchStatus(KubevirtMachines, subject, status, why) ?? []].flat()
}

/** For a VM that cannot migrate, and that KubeVirt does not leave to us to restart. */
export function planReplacement(departure: Departure): Plan {
  const {subject, infra, vm, instance, node, why} = departure
  const marking = mark(subject, {record: recordFor(instance, node)}, why)
  const on = refTo(infra, VirtualMachines, vm)
  return {
    actions: marking.length > 0 ? marking : reportStranded(departure),
    next: failed('VMTerminal', `${whyStranded(instance)} Replace the Machine.`, {on, isFinal: true}),
  }
}

export function planDrain(departure: Departure, now: Date): Plan {
  const {subject, infra, workload, vm, instance, node, pods, why} = departure
  const toCordon = node?.spec?.unschedulable ? undefined : node
  const stored = deadlineFor(subject, instance)
  // A deadline that has passed over an open Node has timed no drain.
  const deadline = stored && (stored > now || !toCordon) ? stored : new Date(now.getTime() + DRAIN_MS)
  const remaining = node && deadline > now ? pods.filter((pod) => holdsUpDrain(pod, node, now)) : []
  const cause = deadline > now ? 'its Node is drained' : 'the drain deadline has passed'
  const restart = restartOf(departure, `${why}, and ${cause}`)
  const leaving = `The VM must leave host ${instance.status?.evacuationNodeName}`
  if (!restart) {
    const message = `${leaving}, but under run strategy ${runStrategyOf(vm)} it would not start again, so it is left alone.`
    return only(failed('VMWouldNotRestart', message, {on: refTo(infra, VirtualMachines, vm)}))
  }

  const steps = (): Action[] => {
    // The marks go alone. Other runs must see them, and a run that is cut off must not leave a Node cordoned for good.
    const marks = {
      record: recordFor(instance, node),
      deadline: deadline === stored ? undefined : timestamp(deadline),
      cordoned: toCordon && 'true',
    }
    const marking = mark(subject, marks, `${why}, so a drain begins`)
    if (marking.length > 0) return marking
    // Pods can still land on a Node until it is cordoned, so only a list taken after that shows it drained.
    if (!toCordon && remaining.length === 0) return [restart]
    const cordon = toCordon ? patch(workload, Nodes, toCordon, {spec: {unschedulable: true}}, why) : []
    const evictions = remaining
      .filter((pod) => !isDeleting(pod))
      .map((pod): Action => ({verb: 'evict', ...refTo(workload, Pods, pod), seen: pod, why}))
    return [
      ...cordon.map((action) => ({...action, event: 'Cordoned'})),
      ...(toCordon ? [] : reportStranded(departure)),
      ...evictions,
    ]
  }
  const left = `${counted(remaining.length, 'pod')} (${someOf(remaining.map(({metadata}) => keyText(metadata)))})`
  const message =
    remaining.length > 0
      ? `Its Node still runs ${left}; at ${timestamp(deadline)} the VM restarts regardless.`
      : `${leaving}.`
  const recheckMs =
    Math.max(0, Math.min(DRAIN_RECHECK_MS, deadline.getTime() - now.getTime())) || DRAIN_RECHECK_MS
  return {
    actions: steps().map((step) => (step === restart ? step : {...step, leadsTo: restart})),
    next: waiting('Draining', message, {on: refTo(infra, VirtualMachineInstances, instance), recheckMs}),
  }
}
