import {conditionOf} from '../../model/conditions.js'
import {timestamp} from '../../model/object.js'
import type {Computer} from './kinds.js'
import type {Table} from './site.js'

// Admission puts the first on every new Node. A controller that we lack keeps both true.
const NOT_READY_TAINT = 'node.kubernetes.io/not-ready'
const UNREACHABLE_TAINT = 'node.kubernetes.io/unreachable'

const WELL = [
  {type: 'MemoryPressure', status: 'False', reason: 'KubeletHasSufficientMemory'},
  {type: 'DiskPressure', status: 'False', reason: 'KubeletHasNoDiskPressure'},
  {type: 'PIDPressure', status: 'False', reason: 'KubeletHasSufficientPID'},
  {type: 'Ready', status: 'True', reason: 'KubeletReady', message: 'kubelet is posting ready status'},
]
const SILENT = {
  status: 'Unknown',
  reason: 'NodeStatusUnknown',
  message: 'Kubelet stopped posting node status.',
}

export function conditionsOf(isUp: boolean) {
  const lastTransitionTime = timestamp(new Date())
  return WELL.map((well) => ({
    ...well,
    ...(!isUp && SILENT),
    lastTransitionTime,
    lastHeartbeatTime: lastTransitionTime,
  }))
}

/** Shows on a Node whether its kubelet runs. */
export async function keepNode(nodes: Table<Computer>, given: Computer, isUp: boolean): Promise<void> {
  const others =
    given.spec?.taints?.filter(({key}) => key !== NOT_READY_TAINT && key !== UNREACHABLE_TAINT) ?? []
  const taints = isUp ? others : [...others, {key: UNREACHABLE_TAINT, effect: 'NoSchedule'}]
  const node = await nodes.patch(given, {spec: {taints: taints.length > 0 ? taints : null}})
  if (conditionOf(node, 'Ready')?.status !== (isUp ? 'True' : SILENT.status))
    await nodes.setStatus(node, {conditions: conditionsOf(isUp)})
}
