import {type Action, type Outcome, patchStatus} from '../../model/action.js'
import {
  isV1beta1,
  legacyStatus,
  type Machine,
  Machines,
  standardConditions,
  versionedStatus,
} from '../../model/cluster-api.js'
import {setConditions} from '../../model/conditions.js'
import type {Node, ObjectReference} from '../../model/core.js'
import type {MachineNodeFacts} from './observe.js'
import type {MachineNodePlan} from './plan.js'

function referenceTo({metadata: {name, uid}}: Node, machine: Machine): ObjectReference {
  return isV1beta1(machine) ? {apiVersion: 'v1', kind: 'Node', name, uid} : {name}
}

/** Only the fields that every release's schema has. A field that the server prunes would be written in every pass. */
function infoOf(node: Node | undefined): object | undefined {
  const {swap: _, ...info} = node?.status?.nodeInfo ?? {}
  return node?.status?.nodeInfo && info
}

export function reportMachineNode(
  {subject}: MachineNodeFacts,
  {findings, next}: MachineNodePlan,
  _: readonly Outcome[],
  now: Date,
): Action | undefined {
  if (!findings) return undefined
  const {node, healthy, ready} = findings
  const legacy = {
    conditions: setConditions(legacyStatus(subject).conditions, [healthy], {
      shape: 'old',
      owner: subject,
      now,
    }),
  }
  const standard = setConditions(standardConditions(subject), [ready], {shape: 'new', owner: subject, now})
  const nodeRef = node && !subject.status?.nodeRef?.name ? referenceTo(node, subject) : undefined
  const status = {...versionedStatus(subject, legacy, standard), nodeRef, nodeInfo: infoOf(node)}
  return patchStatus(
    Machines,
    subject,
    status,
    nodeRef ? `Node ${nodeRef.name} has its provider ID` : `to report ${next.reason}`,
  )
}
