import type {Found} from '../../../fleet/graph.js'
import type {Node} from '../../../fleet/kinds.js'
import {UNINITIALIZED_TAINT} from '../../../model/cluster-api.js'
import {conditionOf} from '../../../model/conditions.js'
import {stateOfCondition} from '../../../model/polarity.js'
import {asTold, type Finding, finding} from '../../analyzer.js'
import {conditionText} from '../../own-state.js'

const CLOUD_TAINT = 'node.cloudprovider.kubernetes.io/uninitialized'

/** What a Node says of itself. */
export function nodeTrouble(node: Found<Node>): Finding | undefined {
  const {metadata, spec, status} = node.value
  const ready = conditionOf(node.value, 'Ready')
  const since = ready?.lastTransitionTime ?? metadata.creationTimestamp
  if (ready?.status !== 'True')
    return finding(ready?.status === 'Unknown' ? 'NodeReadyUnknown' : 'NodeNotReady', node, {
      ...asTold(ready),
      since,
    })
  const failing = status?.conditions?.find((condition) => stateOfCondition(condition) === 'failing')
  if (failing) return finding('NodeUnhealthy', node, {...asTold(failing), condition: conditionText(failing)})
  const taint = spec?.taints?.find(({key}) => key === UNINITIALIZED_TAINT.key || key === CLOUD_TAINT)
  if (!taint) return undefined
  const isCores = taint.key === UNINITIALIZED_TAINT.key
  return finding('TaintLeftOn', node, {
    taint: taint.key,
    remover: isCores ? 'Core Cluster API' : "The workload cluster's cloud controller manager",
    since: taint.timeAdded ?? since,
    turnOf: isCores ? 'core' : undefined,
  })
}
