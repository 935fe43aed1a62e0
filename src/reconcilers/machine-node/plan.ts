import {refTo} from '../../model/action.js'
import {type ConditionUpdate, conditionOf, fails, holds, isTrue} from '../../model/conditions.js'
import {type Node, Nodes} from '../../model/core.js'
import {sentence} from '../../model/failure.js'
import {isDeleting} from '../../model/object.js'
import {cannotSee, failed, type Next, only, type Plan, pauseOf, settled, waiting} from '../../model/plan.js'
import {someOf} from '../../model/text.js'
import type {MachineNodeFacts} from './observe.js'
import {planNodeRepair} from './propagation.js'

const NODE_HEALTHY = 'NodeHealthy'
const NODE_READY = 'NodeReady'
const PRESSURES = ['MemoryPressure', 'DiskPressure', 'PIDPressure']

export interface MachineNodePlan extends Plan {
  readonly findings?: {
    readonly node?: Node
    /** v1beta1's condition, and v1beta2's. */
    readonly healthy: ConditionUpdate
    readonly ready: ConditionUpdate
  }
}

function withoutNode(next: Next, isLost: boolean, severity: 'Info' | 'Warning' | 'Error'): MachineNodePlan {
  const ready = {
    type: NODE_READY,
    status: isLost ? 'False' : 'Unknown',
    reason: isLost ? 'NodeDeleted' : 'InspectionFailed',
  }
  return {
    actions: [],
    next,
    findings: {
      healthy: fails(NODE_HEALTHY, next.reason, undefined, severity),
      ready: {...ready, message: next.message, gist: ''},
    },
  }
}

export function planMachineNode(facts: MachineNodeFacts): MachineNodePlan {
  const {subject, cluster, workload, nodes} = facts
  const {clusterName} = subject.spec
  const pause = pauseOf(subject, cluster)
  if (pause) return only(pause)
  if (isDeleting(subject)) return only(settled('Deleting', 'Core Cluster API drains and removes its Node.'))
  if (cluster.is === 'absent')
    return only(
      failed('ClusterNotFound', `Its Cluster, ${clusterName}, does not exist. Restore that, or delete this.`),
    )
  if (facts.providerID.is === 'unknown') return only(cannotSee('management', facts.providerID))
  const providerID = facts.providerID.value
  if (!providerID)
    return withoutNode(waiting('WaitingForNodeRef', 'It has no provider ID yet.'), false, 'Info')
  if (nodes.is === 'unknown') return only(cannotSee('workload', nodes))

  const [node, ...twins] = nodes.value
  const referred = subject.status?.nodeRef?.name
  if (!node && referred)
    return withoutNode(waiting('NodeNotFound', `Its Node, ${referred}, is gone.`), true, 'Error')
  if (!node)
    return withoutNode(
      waiting('NodeProvisioning', `No Node has the provider ID ${providerID} yet.`),
      false,
      'Warning',
    )
  if (twins.length > 0) {
    const names = someOf(nodes.value.map(({metadata}) => metadata.name).sort())
    return only(
      failed(
        'DuplicateProviderID',
        `Nodes ${names} all have the provider ID ${providerID}. Delete the stale ones.`,
        {isFinal: true},
      ),
    )
  }

  const {name} = node.metadata
  const {status = 'Unknown', message = ''} = conditionOf(node, 'Ready') ?? {}
  const isReady = status === 'True'
  const troubles = [
    ...(isReady ? [] : [`Ready is ${status}`]),
    ...PRESSURES.filter((type) => isTrue(node, type)),
  ]
  const unreadyReason = status === 'False' ? 'NodeNotReady' : 'NodeReadyUnknown'
  return {
    actions: planNodeRepair(workload, subject, node),
    next: isReady
      ? settled('NodeReady', `Node ${name} is ready.`)
      : waiting(unreadyReason, sentence(`Node ${name} is not ready${message && `: ${message}`}`), {
          on: refTo(workload, Nodes, node),
        }),
    findings: {
      node,
      healthy:
        troubles.length === 0
          ? holds(NODE_HEALTHY)
          : {
              ...fails(
                NODE_HEALTHY,
                'NodeConditionsFailed',
                `Node conditions: ${troubles.join(', ')}.`,
                'Warning',
              ),
              gist: '',
            },
      ready: isReady ? holds(NODE_READY) : {type: NODE_READY, status, reason: unreadyReason, message},
    },
  }
}
