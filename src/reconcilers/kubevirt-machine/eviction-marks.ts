// What shows that a machine is being evicted: on its VM and VMI, and in our annotations.
import {type Action, patch} from '../../model/action.js'
import {EVICTION_ANNOTATION} from '../../model/annotations.js'
import {type KubevirtMachine, KubevirtMachines} from '../../model/capk.js'
import {MANAGEMENT} from '../../model/cluster-ref.js'
import {conditionOf} from '../../model/conditions.js'
import type {Node} from '../../model/core.js'
import type {VirtualMachine, VirtualMachineInstance} from '../../model/kubevirt.js'
import {isDeleting} from '../../model/object.js'
import {whyStranded} from './vm-state.js'

const DEADLINE_ANNOTATION = 'capk.cluster.x-k8s.io/vmi-deletion-grace-time'
const CORDONED_ANNOTATION = 'capk.cluster.x-k8s.io/node-cordoned'
const RFC_3339 = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)$/

export const DRAIN_MS = 600_000

/** In a change, `null` removes a mark. */
interface Marks<Removal = never> {
  readonly record?: string | Removal
  readonly deadline?: string | Removal
  readonly cordoned?: string | Removal
}

export const NO_MARKS: Marks<null> = {record: null, deadline: null, cordoned: null}

export function marksOf({metadata: {annotations}}: KubevirtMachine): Marks {
  return {
    record: annotations?.[EVICTION_ANNOTATION],
    deadline: annotations?.[DEADLINE_ANNOTATION],
    cordoned: annotations?.[CORDONED_ANNOTATION],
  }
}

export function mark(subject: KubevirtMachine, marks: Marks<null>, why: string): Action[] {
  const annotations = {
    [EVICTION_ANNOTATION]: marks.record,
    [DEADLINE_ANNOTATION]: marks.deadline,
    [CORDONED_ANNOTATION]: marks.cordoned,
  }
  return patch(MANAGEMENT, KubevirtMachines, subject, {metadata: {annotations}}, why)
}

export function isUnderEviction(subject: KubevirtMachine): boolean {
  return Object.values(marksOf(subject)).some((value) => value !== undefined)
}

export function recordFor(instance: VirtualMachineInstance, node: Node | undefined): string {
  return [instance.metadata.uid, node?.status?.nodeInfo?.bootID].filter(Boolean).join(',')
}

/** The VMI that the eviction is for, and the boot that its Node last reported before it went. */
export function recorded(subject: KubevirtMachine): {readonly uid?: string; readonly bootId?: string} {
  const [uid, bootId] = marksOf(subject).record?.split(',') ?? []
  return {uid, bootId}
}

/** A deadline belongs to one VMI. Upstream does not record which, so its drain must have begun in this one's life. */
export function deadlineFor(subject: KubevirtMachine, {metadata}: VirtualMachineInstance): Date | undefined {
  const {deadline = ''} = marksOf(subject)
  const time = RFC_3339.test(deadline) ? Date.parse(deadline) : Number.NaN
  if (Number.isNaN(time)) return undefined
  const {uid} = recorded(subject)
  const isItsOwn = uid
    ? uid === metadata.uid
    : time - DRAIN_MS >= Date.parse(metadata.creationTimestamp ?? '')
  return isItsOwn ? new Date(time) : undefined
}

/** A Node goes on saying Ready for a while after its kubelet has gone, so that word must be the new guest's. */
export function isNodeBack(
  subject: KubevirtMachine,
  instance: VirtualMachineInstance,
  node: Node | undefined,
): boolean {
  const {bootId} = recorded(subject)
  const {status, lastTransitionTime = ''} = conditionOf(node, 'Ready') ?? {}
  const isNews =
    !bootId ||
    node?.status?.nodeInfo?.bootID !== bootId ||
    Date.parse(lastTransitionTime) > Date.parse(instance.metadata.creationTimestamp ?? '')
  return status === 'True' && isNews
}

/** KubeVirt wants the VMI off its host, and leaves the timing to us. */
export function isEvicted(instance: VirtualMachineInstance): boolean {
  return (
    !isDeleting(instance) &&
    instance.spec.evictionStrategy === 'External' &&
    Boolean(instance.status?.evacuationNodeName)
  )
}

/** The VMI must leave its host, and no live migration will take it away. */
export function mustLeave(instance: VirtualMachineInstance): boolean {
  return isEvicted(instance) || (!isDeleting(instance) && whyStranded(instance) !== undefined)
}

/** KubeVirt has accepted a request to stop the VM, though its VMI may not show that yet. */
export function isStopRequested(vm: VirtualMachine | undefined): boolean {
  return vm?.status?.stateChangeRequests?.some(({action}) => action === 'Stop') ?? false
}
