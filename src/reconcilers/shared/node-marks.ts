import {type Action, patch} from '../../model/action.js'
import {UNINITIALIZED_TAINT} from '../../model/cluster-api.js'
import type {WorkloadRef} from '../../model/cluster-ref.js'
import {type Node, Nodes, type Taint} from '../../model/core.js'

export const NODE_ANNOTATION_PREFIX = 'cluster.x-k8s.io/'

export function isUninitializedTaint({key, effect}: Taint): boolean {
  return key === UNINITIALIZED_TAINT.key && effect === UNINITIALIZED_TAINT.effect
}

/** Says on a Node whose it is, and lets pods onto it. In `annotations`, `null` removes one. */
export function markNode(
  workload: WorkloadRef,
  node: Node,
  owner: {readonly kind: string; readonly name: string} | undefined,
  annotations: Readonly<Record<string, string | null>> = {},
): Action[] {
  const taints = node.spec?.taints ?? []
  const isTainted = taints.some(isUninitializedTaint)
  const wanted = {
    metadata: {
      annotations: {
        ...annotations,
        [`${NODE_ANNOTATION_PREFIX}cluster-name`]: workload.cluster.name,
        [`${NODE_ANNOTATION_PREFIX}cluster-namespace`]: workload.cluster.namespace,
        [`${NODE_ANNOTATION_PREFIX}owner-kind`]: owner?.kind ?? null,
        [`${NODE_ANNOTATION_PREFIX}owner-name`]: owner?.name ?? null,
      },
    },
    spec: isTainted ? {taints: taints.filter((taint) => !isUninitializedTaint(taint))} : undefined,
  }
  const why = isTainted
    ? 'the Node is matched, so its uninitialized taint can go'
    : "the Node's annotations are out of date"
  return patch(workload, Nodes, node, wanted, why).map((action) => ({...action, isSafeBesideRival: true}))
}
