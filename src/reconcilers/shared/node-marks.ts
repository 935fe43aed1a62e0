import {type Action, patch} from '../../model/action.js'
import {type MachineTaint, UNINITIALIZED_TAINT} from '../../model/cluster-api.js'
import type {WorkloadRef} from '../../model/cluster-ref.js'
import {type Node, Nodes, type Taint} from '../../model/core.js'
import {sameJson} from '../../model/merge-patch.js'

export const NODE_ANNOTATION_PREFIX = 'cluster.x-k8s.io/'

export function isUninitializedTaint({key, effect}: Taint): boolean {
  return key === UNINITIALIZED_TAINT.key && effect === UNINITIALIZED_TAINT.effect
}

const TAINTS_ANNOTATION = `${NODE_ANNOTATION_PREFIX}taints-from-machine`

const taintId = ({key, effect}: Taint): string => `${key}:${effect}`

/**
 * The Node's taints with a Machine's, and core's record of the ones that are kept up. A Node that has
 * the record, even an empty one, has had its `OnInitialization` taints.
 */
function withMachineTaints(node: Node, wanted: readonly MachineTaint[]): {taints: Taint[]; record: string} {
  const earlier = node.metadata.annotations?.[TAINTS_ANNOTATION]?.split(',')
  const kept = wanted.filter(({propagation}) => propagation === 'Always')
  const dropped = earlier?.filter((id) => !wanted.some((taint) => taintId(taint) === id))
  const taints = new Map(node.spec?.taints?.map((taint) => [taintId(taint), taint]))
  for (const id of dropped ?? []) taints.delete(id)
  for (const {key, effect, value} of earlier ? kept : wanted) {
    const taint = {key, effect, value}
    const current = taints.get(taintId(taint))
    if (!current || (current.value ?? '') !== (value ?? '')) taints.set(taintId(taint), taint)
  }
  return {taints: [...taints.values()], record: kept.map(taintId).sort().join(',')}
}

interface NodeMarks {
  readonly owner: {readonly kind: string; readonly name: string} | undefined
  /** `null` removes one. */
  readonly annotations?: Readonly<Record<string, string | null>>
  /** Left out, the taints that came from a Machine stay as they are. */
  readonly taints?: readonly MachineTaint[]
}

/** Says on a Node whose it is, and lets pods onto it. One patch, so that it is never open without its taints. */
export function markNode(workload: WorkloadRef, node: Node, marks: NodeMarks): Action[] {
  const {owner, annotations} = marks
  const current = node.spec?.taints ?? []
  const isOpening = current.some(isUninitializedTaint)
  const isTracked = isOpening || marks.taints?.length || node.metadata.annotations?.[TAINTS_ANNOTATION]
  const propagated = marks.taints && isTracked ? withMachineTaints(node, marks.taints) : undefined
  const taints = (propagated?.taints ?? current).filter((taint) => !isUninitializedTaint(taint))
  const hasStaleTaints = !sameJson(taints, current)
  const wanted = {
    metadata: {
      annotations: {
        ...annotations,
        [TAINTS_ANNOTATION]: propagated?.record,
        [`${NODE_ANNOTATION_PREFIX}cluster-name`]: workload.cluster.name,
        [`${NODE_ANNOTATION_PREFIX}cluster-namespace`]: workload.cluster.namespace,
        [`${NODE_ANNOTATION_PREFIX}owner-kind`]: owner?.kind ?? null,
        [`${NODE_ANNOTATION_PREFIX}owner-name`]: owner?.name ?? null,
      },
    },
    spec: hasStaleTaints ? {taints} : undefined,
  }
  const why = isOpening
    ? 'the Node is matched, so its uninitialized taint can go'
    : `the Node's ${hasStaleTaints ? 'taints' : 'annotations'} are out of date`
  return patch(workload, Nodes, node, wanted, why).map((action) => ({...action, isSafeBesideRival: true}))
}

/** Whether a Node's annotations give it to somebody else. */
export function hasOtherOwner({metadata: {annotations}}: Node, kind: string, name: string): boolean {
  const [markedKind, markedName] = ['owner-kind', 'owner-name'].map(
    (key) => annotations?.[NODE_ANNOTATION_PREFIX + key],
  )
  return markedName !== undefined && (markedKind !== kind || markedName !== name)
}
