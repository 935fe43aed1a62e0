import {patch, refTo} from '../../model/action.js'
import type {WorkloadRef} from '../../model/cluster-ref.js'
import {Nodes} from '../../model/core.js'
import type {VirtualMachineInstance} from '../../model/kubevirt.js'
import {cannotSee, waiting} from '../../model/plan.js'
import {ifPresent} from '../../model/seen.js'
import {isNodeBack, isStopRequested, mark, marksOf, NO_MARKS, recorded} from './eviction-marks.js'
import type {MachinePlan} from './machine-plan.js'
import {Costly, type MachineFacts} from './observe.js'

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

  const isCalledOff = recorded(subject).uid === running.metadata.uid
  const found = ifPresent(node)
  if (!isCalledOff && !isNodeBack(subject, running, found)) {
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
