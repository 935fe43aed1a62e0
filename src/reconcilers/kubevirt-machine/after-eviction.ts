import {patch, refTo} from '../../model/action.js'
import type {WorkloadRef} from '../../model/cluster-ref.js'
import {conditionOf} from '../../model/conditions.js'
import {type Node, Nodes} from '../../model/core.js'
import type {VirtualMachineInstance} from '../../model/kubevirt.js'
import {cannotSee, waiting} from '../../model/plan.js'
import {ifPresent} from '../../model/seen.js'
import {isStopRequested, mark, marksOf, NO_MARKS, recorded} from './eviction-marks.js'
import type {MachinePlan} from './machine-plan.js'
import {Costly, type MachineFacts} from './observe.js'

/** A Node goes on saying Ready for a while after its kubelet has gone, so that word must be the new guest's. */
function isReadyAgain(node: Node, instance: VirtualMachineInstance, oldBootId: string | undefined): boolean {
  const {status, lastTransitionTime = ''} = conditionOf(node, 'Ready') ?? {}
  const isNews =
    !oldBootId ||
    node.status?.nodeInfo?.bootID !== oldBootId ||
    Date.parse(lastTransitionTime) > Date.parse(instance.metadata.creationTimestamp ?? '')
  return status === 'True' && isNews
}

/** Adds to a plan the end of an eviction, which lasts until the Node is back. `running` is the VMI, if that is up. */
export function planAfterEviction(
  {subject, vm, node}: MachineFacts,
  workload: WorkloadRef,
  running: VirtualMachineInstance | undefined,
  plan: MachinePlan,
): MachinePlan {
  const cleared = mark(subject, {deadline: null}, 'the VMI is no longer being evicted')
  const tidied = {...plan, actions: [...cleared, ...plan.actions]}
  const {record, cordoned} = marksOf(subject)
  if (!running || isStopRequested(ifPresent(vm)) || (record ?? cordoned) === undefined) return tidied
  if (!node) return {...tidied, needs: Costly.node}
  if (node.is === 'unknown') return {...tidied, next: cannotSee('workload', node)}

  const {uid, bootId} = recorded(subject)
  const isCalledOff = uid === running.metadata.uid
  const found = ifPresent(node)
  if (!isCalledOff && !(found && isReadyAgain(found, running, bootId))) {
    if (!found || plan.next.is !== 'settled') return tidied
    const message = `The VM is back after its eviction, but Node ${found.metadata.name} is not yet Ready again.`
    return {...tidied, next: waiting('WaitingForNode', message, {on: refTo(workload, Nodes, found)})}
  }
  const why = isCalledOff ? 'its eviction was called off' : 'the machine is back after its eviction'
  const uncordon =
    cordoned !== undefined && found?.spec?.unschedulable
      ? patch(workload, Nodes, found, {spec: {unschedulable: null}}, why)
      : []
  return {
    ...plan,
    actions: [
      ...plan.actions,
      ...uncordon.map((action) => ({...action, event: 'Uncordoned'})),
      ...mark(subject, NO_MARKS, why),
    ],
  }
}
