import {type Action, disruptive, patch, refTo} from '../../model/action.js'
import {type KubevirtMachine, KubevirtMachines} from '../../model/capk.js'
import {MANAGEMENT, type WorkloadRef} from '../../model/cluster-ref.js'
import {conditionOf} from '../../model/conditions.js'
import {type Node, Nodes, type Pod, Pods} from '../../model/core.js'
import {type VirtualMachineInstance, VirtualMachineInstances} from '../../model/kubevirt.js'
import {isDeleting, keyText, timestamp} from '../../model/object.js'
import {cannotSee, only, waiting} from '../../model/plan.js'
import {ifPresent, type Unknown} from '../../model/seen.js'
import {counted, someOf} from '../../model/text.js'
import type {MachinePlan} from './machine-plan.js'
import {Costly, type MachineFacts} from './observe.js'

const DEADLINE_ANNOTATION = 'capk.cluster.x-k8s.io/vmi-deletion-grace-time'
const CORDONED_ANNOTATION = 'capk.cluster.x-k8s.io/node-cordoned'
const DRAIN_MS = 600_000
const DRAIN_RECHECK_MS = 5000
/** On a Node that has gone silent, a pod that has been terminating this long never will finish. */
const ABANDONED_POD_MS = 300_000
const RFC_3339 = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)$/

/** KubeVirt wants the VMI off its host, and leaves the timing to us. */
export function isEvicted(instance: VirtualMachineInstance): boolean {
  return (
    !isDeleting(instance) &&
    instance.spec.evictionStrategy === 'External' &&
    Boolean(instance.status?.evacuationNodeName)
  )
}

export function isUnderEviction({metadata: {annotations}}: KubevirtMachine): boolean {
  return annotations?.[DEADLINE_ANNOTATION] !== undefined || annotations?.[CORDONED_ANNOTATION] !== undefined
}

function deadlineOf({metadata}: KubevirtMachine): Date | undefined {
  const text = metadata.annotations?.[DEADLINE_ANNOTATION] ?? ''
  return RFC_3339.test(text) && !Number.isNaN(Date.parse(text)) ? new Date(text) : undefined
}

function annotate(
  subject: KubevirtMachine,
  annotations: Record<string, string | null | undefined>,
  why: string,
): Action[] {
  return patch(MANAGEMENT, KubevirtMachines, subject, {metadata: {annotations}}, why)
}

function holdsUpDrain({metadata}: Pod, node: Node, now: Date): boolean {
  const isMirror = metadata.annotations?.['kubernetes.io/config.mirror'] !== undefined
  const isDaemon = metadata.ownerReferences?.some(({kind, controller}) => controller && kind === 'DaemonSet')
  const terminatingMs = now.getTime() - Date.parse(metadata.deletionTimestamp ?? '')
  const isAbandoned = conditionOf(node, 'Ready')?.status === 'Unknown' && terminatingMs > ABANDONED_POD_MS
  return !isMirror && !isDaemon && !isAbandoned
}

/** Time in which nobody can drain must not count, so the deadline is withdrawn, and set anew once the Node is seen. */
function planBlind(subject: KubevirtMachine, unknown: Unknown): MachinePlan {
  const why = 'the drain deadline must not run while the workload cluster cannot be seen'
  const next = cannotSee('workload', unknown)
  return {
    actions: annotate(subject, {[DEADLINE_ANNOTATION]: null}, why),
    next: {
      ...next,
      message: `The VM must leave its host, but its Node cannot be drained from here. ${next.message}`,
    },
  }
}

export function planEviction(
  {subject, infra, node, pods}: MachineFacts,
  instance: VirtualMachineInstance,
  workload: WorkloadRef,
  now: Date,
): MachinePlan {
  const host = instance.status?.evacuationNodeName
  const instanceRef = refTo(infra, VirtualMachineInstances, instance)
  if (!node || !pods)
    return {
      ...only(waiting('Draining', `The VM must leave host ${host}.`, {on: instanceRef})),
      needs: Costly.pods,
    }
  if (node.is === 'unknown') return planBlind(subject, node)
  if (pods.is === 'unknown') return planBlind(subject, pods)

  const deadline = deadlineOf(subject) ?? new Date(now.getTime() + DRAIN_MS)
  const draining = deadline > now ? ifPresent(node) : undefined
  const toCordon = draining && !draining.spec?.unschedulable ? draining : undefined
  const remaining = draining ? pods.value.filter((pod) => holdsUpDrain(pod, draining, now)) : []
  // The mark goes before the cordon, so that a run that is cut off between them cannot leave the Node cordoned for good.
  const marks = {
    [DEADLINE_ANNOTATION]: deadlineOf(subject) ? undefined : timestamp(deadline),
    [CORDONED_ANNOTATION]: toCordon && 'true',
  }
  const why = `the VM must leave host ${host}`
  const cordon = toCordon ? patch(workload, Nodes, toCordon, {spec: {unschedulable: true}}, why) : []
  const actions: Action[] = [
    ...annotate(subject, marks, `${why}, so a drain begins`),
    ...cordon.map((action) => ({...action, event: 'Cordoned'})),
    ...remaining
      .filter((pod) => !isDeleting(pod))
      .map((pod): Action => ({verb: 'evict', ...refTo(workload, Pods, pod), seen: pod, why})),
  ]
  // Pods can still land on a Node until it is cordoned, so only a list taken after that shows it drained.
  if (remaining.length === 0 && !toCordon) {
    const cause = deadline > now ? 'its Node is drained' : 'the drain deadline has passed'
    actions.push({
      verb: 'delete',
      ...instanceRef,
      seen: instance,
      inForeground: true,
      why: `${why}, and ${cause}`,
    })
  }
  const left = `${counted(remaining.length, 'pod')} (${someOf(remaining.map(({metadata}) => keyText(metadata)))})`
  const message =
    remaining.length > 0
      ? `Its Node still runs ${left}; at ${timestamp(deadline)} the VM restarts regardless.`
      : `The VM must leave host ${host}.`
  const recheckMs =
    Math.max(0, Math.min(DRAIN_RECHECK_MS, deadline.getTime() - now.getTime())) || DRAIN_RECHECK_MS
  return {actions: actions.map(disruptive), next: waiting('Draining', message, {on: instanceRef, recheckMs})}
}

/** Adds to a plan the clearing up after an eviction that is over. */
export function planAfterEviction(
  {subject, node}: MachineFacts,
  workload: WorkloadRef,
  isVmBack: boolean,
  plan: MachinePlan,
): MachinePlan {
  const cleared = annotate(subject, {[DEADLINE_ANNOTATION]: null}, 'the VMI is no longer being evicted')
  const tidied = {...plan, actions: [...cleared, ...plan.actions]}
  if (!isVmBack || subject.metadata.annotations?.[CORDONED_ANNOTATION] === undefined) return tidied
  if (!node) return {...tidied, needs: Costly.node}
  if (node.is === 'unknown') return {...tidied, next: cannotSee('workload', node)}
  const why = 'the VM is back after its eviction'
  const uncordon =
    node.is === 'present'
      ? patch(
          workload,
          Nodes,
          node.value,
          {spec: {unschedulable: node.value.spec?.unschedulable ? null : undefined}},
          why,
        )
      : []
  return {
    ...tidied,
    actions: [
      ...tidied.actions,
      ...uncordon.map((action) => ({...action, event: 'Uncordoned'})),
      ...annotate(subject, {[CORDONED_ANNOTATION]: null}, why),
    ],
  }
}
