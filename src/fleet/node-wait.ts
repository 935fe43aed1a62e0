import {refTo} from '../model/action.js'
import {UNINITIALIZED_TAINT} from '../model/cluster-api.js'
import type {WorkloadRef} from '../model/cluster-ref.js'
import {conditionOf} from '../model/conditions.js'
import {type Node, Nodes} from '../model/core.js'
import {isUninitializedTaint} from '../reconcilers/shared/node-marks.js'
import type {Wait} from './tree.js'

const CLOUD_TAINT = 'node.cloudprovider.kubernetes.io/uninitialized'

/** A Node that is ready, but takes no pods. */
export function taintWait(workload: WorkloadRef, node: Node): Wait | undefined {
  const taint = node.spec?.taints?.find((found) => isUninitializedTaint(found) || found.key === CLOUD_TAINT)
  if (!taint) return undefined
  const isCores = taint.key === UNINITIALIZED_TAINT.key
  const remover = isCores ? 'Core Cluster API' : "The workload cluster's cloud controller manager"
  return {
    reason: 'TaintLeftOn',
    message: `Node ${node.metadata.name} still has the taint ${taint.key}, so it takes no pods. ${remover} removes it.`,
    severity: 'waiting',
    on: refTo(workload, Nodes, node),
    since: taint.timeAdded ?? conditionOf(node, 'Ready')?.lastTransitionTime,
  }
}

const segmentsOf = (id: string): string[] => id.toLowerCase().trim().split('/').filter(Boolean)

function differenceOf(wanted: string, actual: string): string | undefined {
  if (wanted.toLowerCase() === actual.toLowerCase()) return 'in letter case'
  const [ours, theirs] = [segmentsOf(wanted), segmentsOf(actual)]
  if (ours.join('/') === theirs.join('/')) return 'in slashes or spaces'
  // A bare number is an index, which every scale set has.
  const name = ours.at(-1) ?? ''
  return name === theirs.at(-1) && /[a-z]/.test(name) ? 'before the last slash' : undefined
}

/** Cluster API compares whole IDs, so a Node whose ID is nearly right is never matched. */
export function nearMatchWait(
  workload: WorkloadRef,
  wantedIds: readonly string[],
  nodes: readonly Node[],
): Wait | undefined {
  const actualIds = new Set(nodes.map(({spec}) => spec?.providerID))
  const unmatched = wantedIds.filter((id) => id && !actualIds.has(id))
  for (const node of unmatched.length > 0 ? nodes : []) {
    const actual = node.spec?.providerID
    if (!actual || wantedIds.includes(actual)) continue
    for (const wanted of unmatched) {
      const difference = differenceOf(wanted, actual)
      if (!difference) continue
      return {
        reason: 'ProviderIDMismatch',
        message: `Node ${node.metadata.name} has the provider ID ${actual}, not ${wanted}. They differ only ${difference}, but must be equal. A Node's ID cannot be changed: correct what sets it, then delete the Node, so that it registers anew.`,
        severity: 'blocked',
        on: refTo(workload, Nodes, node),
        since: node.metadata.creationTimestamp,
      }
    }
  }
  return undefined
}
