import {type Action, patch} from '../../model/action.js'
import type {Machine} from '../../model/cluster-api.js'
import type {WorkloadRef} from '../../model/cluster-ref.js'
import {type Node, Nodes} from '../../model/core.js'
import {neededPatch} from '../../model/merge-patch.js'
import type {Labels} from '../../model/object.js'
import {markNode, NODE_ANNOTATION_PREFIX} from '../shared/node-marks.js'

/** Core lists it among the Machine's labels, but takes it from the infrastructure machine's status. */
const INTERRUPTIBLE_LABEL = 'cluster.x-k8s.io/interruptible'

const PROPAGATED = {
  labels:
    /^(node-role\.kubernetes\.io|([^/]+\.)?(node-restriction\.kubernetes\.io|node\.cluster\.x-k8s\.io))\//,
  annotations: /^([^/]+\.)?node\.cluster\.x-k8s\.io\//,
}

/** The Machine's entries that belong on its Node, `null` for those it has dropped, and the annotation that lists them. */
function propagated(
  field: keyof typeof PROPAGATED,
  machine: Machine,
  node: Node,
): {entries: Record<string, string | null>; record: Labels} {
  const recordKey = `${NODE_ANNOTATION_PREFIX}${field}-from-machine`
  const earlier = node.metadata.annotations?.[recordKey]?.split(',').filter(Boolean) ?? []
  const interruptible = node.metadata[field]?.[INTERRUPTIBLE_LABEL]
  const fromInfrastructure: Labels = interruptible === undefined ? {} : {[INTERRUPTIBLE_LABEL]: interruptible}
  // Core can be told to propagate more. What it once did propagate is kept up while the Machine has it.
  const current = Object.entries({...machine.metadata[field], ...fromInfrastructure}).filter(
    ([key]) => PROPAGATED[field].test(key) || earlier.includes(key),
  )
  return {
    entries: Object.fromEntries([...earlier.map((key) => [key, null]), ...current]),
    record: {
      [recordKey]: current
        .map(([key]) => key)
        .sort()
        .join(','),
    },
  }
}

/** Labels go first: the taint is there to keep pods off until the labels that steer them have arrived. */
export function planNodeRepair(workload: WorkloadRef, machine: Machine, node: Node): Action[] {
  const labels = propagated('labels', machine, node)
  const annotations = propagated('annotations', machine, node)
  const hasStaleLabels = neededPatch(node.metadata.labels, labels.entries) !== undefined
  const relabelling = {metadata: {labels: labels.entries, annotations: labels.record}}
  const owner = machine.metadata.ownerReferences?.find(({controller}) => controller)
  return [
    ...(hasStaleLabels
      ? patch(workload, Nodes, node, relabelling, "the Node's labels differ from its Machine's")
      : []),
    ...markNode(workload, node, {
      owner,
      taints: machine.spec.taints ?? [],
      annotations: {
        ...annotations.entries,
        ...annotations.record,
        ...(hasStaleLabels ? {} : labels.record),
        [`${NODE_ANNOTATION_PREFIX}machine`]: machine.metadata.name,
      },
    }),
  ]
}
