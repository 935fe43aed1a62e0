import {randomBytes} from 'node:crypto'
import {type Condition, conditionOf, isTrue} from '../../../model/conditions.js'
import type {MergePatch} from '../../../model/merge-patch.js'
import {beside, isDeleting, keyOf, keyText} from '../../../model/object.js'
import {hasFault} from '../../faults.js'
import type {Vm, Vmi} from '../kinds.js'
import {controlledBy} from '../site.js'
import {
  hasLasted,
  no,
  POD_TERMINATING,
  phaseSince,
  record,
  type Turn,
  VM_FINALIZER,
  withConditions,
  yes,
} from './host.js'
import {isHostDown} from './hosts.js'
import {
  abandonLauncher,
  bindLauncher,
  ensureLauncher,
  failImagePull,
  launcherOf,
  moveLauncher,
  removeLaunchers,
  runLauncher,
  setUnschedulable,
} from './launcher.js'
import {refusalByQuota} from './quota.js'
import {claimNamesOf, isBound} from './storage.js'

const NOT_RUNNING = no('Ready', 'GuestNotRunning', 'Guest VM is not reported as running')
const PAUSED = yes('Paused', 'PausedIOError', 'VMI was paused, low-level IO error detected')

/** The time keeps its milliseconds, which pace the next stage. */
function entering(vmi: Vmi | undefined, phase: string, ...conditions: (Condition | string)[]): MergePatch {
  const before = vmi?.status?.phaseTransitionTimestamps ?? []
  return {
    phase,
    phaseTransitionTimestamps: [...before, {phase, phaseTransitionTimestamp: new Date().toISOString()}],
    conditions: withConditions(vmi?.status?.conditions, ...conditions),
  }
}

const setConditions = (turn: Turn, vmi: Vmi, ...conditions: (Condition | string)[]): Promise<Vmi> =>
  turn.vmis.patch(vmi, {status: {conditions: withConditions(vmi.status?.conditions, ...conditions)}})

export async function createInstance(turn: Turn, vm: Vm): Promise<Vmi> {
  const {metadata, spec} = vm.spec.template ?? {}
  const vmi = await turn.vmis.ensure({
    metadata: {
      ...keyOf(vm),
      labels: metadata?.labels,
      annotations: metadata?.annotations,
      finalizers: [VM_FINALIZER],
      ownerReferences: [controlledBy(vm)],
    },
    spec,
    status: entering(
      undefined,
      'Pending',
      no('Ready', 'PodNotExists', 'virt-launcher pod has not yet been scheduled'),
    ),
  })
  await record(turn, vm, 'virtualmachine-controller', [
    'Normal',
    'SuccessfulCreate',
    `Started the virtual machine by creating the new virtual machine instance ${vmi.metadata.name}`,
  ])
  return vmi
}

/** Says once, on the VMI and in an Event, why it has no launcher pod. */
async function holdBack(
  turn: Turn,
  vmi: Vmi,
  event: Parameters<typeof record>[3],
  message: string,
  ...more: Condition[]
): Promise<void> {
  const [, reason] = event
  if (conditionOf(vmi, 'Synchronized')?.reason === reason) return
  await setConditions(turn, vmi, no('Synchronized', reason, message), ...more)
  await record(turn, vmi, 'virtualmachine-controller', event)
}

async function launch(turn: Turn, vm: Vm, vmi: Vmi): Promise<unknown> {
  const claims = claimNamesOf(vmi.spec).map((name) => beside(vmi, name))
  const missing = claims.find((key) => !turn.claims.get(key))
  if (missing) {
    const message = `PVC ${keyText(missing)} does not exist, waiting for it to appear`
    return holdBack(
      turn,
      vmi,
      ['Normal', 'FailedPvcNotFound', message],
      message,
      no('PodScheduled', 'Unschedulable', message),
    )
  }
  if (hasFault(vm, 'quota')) {
    const refusal = await refusalByQuota(turn, vmi)
    return holdBack(
      turn,
      vmi,
      ['Warning', 'FailedCreate', `Error creating pod: ${refusal}`],
      `failed to create virtual machine pod: ${refusal}`,
    )
  }
  await ensureLauncher(turn, vmi)
  return turn.vmis.patch(vmi, {
    status: entering(vmi, 'Scheduling', NOT_RUNNING, 'Synchronized', 'PodScheduled'),
  })
}

async function schedule(turn: Turn, vm: Vm, vmi: Vmi): Promise<unknown> {
  const pod = await ensureLauncher(turn, vmi)
  const nodeName = pod.spec?.nodeName
  if (!nodeName) {
    const isUnbound = claimNamesOf(vmi.spec).some((name) => !isBound(turn.claims.get(beside(vmi, name))))
    const isTooBig = hasFault(vm, 'unschedulable')
    const host = isUnbound || isTooBig ? undefined : turn.nextHost(vmi)
    if (host) return bindLauncher(turn, pod, host)
    const {size} = turn.hosts.store
    const cause = isUnbound
      ? 'pod has unbound immediate PersistentVolumeClaims. not found'
      : `${size} ${isTooBig ? 'Insufficient memory' : "node(s) had untolerated taint(s) or didn't match Pod's node affinity/selector"}.`
    const unschedulable = no('PodScheduled', 'Unschedulable', `0/${size} nodes are available: ${cause}`)
    await setUnschedulable(turn, pod, unschedulable)
    return setConditions(turn, vmi, unschedulable)
  }
  if (hasFault(vm, 'image-pull')) {
    if (conditionOf(vmi, 'Synchronized')) return undefined
    const message = await failImagePull(turn, pod, vmi)
    return setConditions(turn, vmi, 'PodScheduled', no('Synchronized', 'ImagePullBackOff', message))
  }
  await runLauncher(turn, pod, vmi)
  const activePods = {[pod.metadata.uid ?? '']: nodeName}
  return turn.vmis.patch(vmi, {
    status: {...entering(vmi, 'Scheduled', 'PodScheduled', 'Synchronized'), nodeName, activePods},
  })
}

async function crash(turn: Turn, vmi: Vmi): Promise<void> {
  await turn.vmis.patch(vmi, {status: entering(vmi, 'Failed', POD_TERMINATING)})
  await record(turn, vmi, 'virt-handler', ['Warning', 'Stopped', 'The VirtualMachineInstance crashed.'])
}

/** Pauses the guest while its volume is full. A pause that somebody else wrote stays. */
async function keepPaused(turn: Turn, vmi: Vmi, isFull: boolean): Promise<Vmi> {
  if (isFull === (conditionOf(vmi, 'Paused')?.reason === PAUSED.reason)) return vmi
  if (!isFull) return setConditions(turn, vmi, 'Paused', yes('Ready'))
  const gate =
    'the status of pod readiness gate "kubevirt.io/virtual-machine-unpaused" is not "True", but False'
  const paused = await setConditions(turn, vmi, PAUSED, no('Ready', 'ReadinessGatesNotReady', gate))
  const message = `VM Paused due to not enough space on volume: ${vmi.spec.volumes?.[0]?.name}`
  await record(turn, vmi, 'virt-handler', ['Warning', 'IOerror', message])
  return paused
}

function newInterface(turn: Turn): object {
  const ipAddress = turn.nextAddress()
  const mac = `02:${[...randomBytes(5)].map((byte) => byte.toString(16).padStart(2, '0')).join(':')}`
  return {name: 'default', mac, ipAddress, ipAddresses: [ipAddress]}
}

/** What a running guest reports. An address that somebody else wrote stays. */
function guestStatus(turn: Turn, vm: Vm, vmi: Vmi, conditions = vmi.status?.conditions): MergePatch {
  const migratable = hasFault(vm, 'not-migratable')
    ? no('LiveMigratable', 'DisksNotLiveMigratable', 'cannot migrate VMI: its volume is not shared')
    : yes('LiveMigratable')
  const eviction = vmi.status?.evacuationNodeName
    ? yes('EvictionRequested', 'EvictionRequested', 'VMI is marked for eviction')
    : 'EvictionRequested'
  return {
    conditions: withConditions(conditions, migratable, eviction),
    interfaces: hasFault(vm, 'no-ip') ? null : (vmi.status?.interfaces ?? [newInterface(turn)]),
  }
}

/** Only these strategies move an evicted VMI. With `External`, it waits for somebody to delete it. */
async function migration(turn: Turn, vmi: Vmi): Promise<MergePatch | undefined> {
  const {evacuationNodeName: sourceNode, migrationState: state} = vmi.status ?? {}
  if (!sourceNode || !vmi.spec.evictionStrategy?.startsWith('LiveMigrate') || !isTrue(vmi, 'LiveMigratable'))
    return undefined
  const now = new Date().toISOString()
  if (!state || state.completed) {
    const targetNode = turn.nextHost(vmi)
    if (!targetNode) return undefined
    return {
      migrationState: {
        sourceNode,
        targetNode,
        startTimestamp: now,
        endTimestamp: null,
        completed: null,
      },
    }
  }
  if (!hasLasted(turn, state.startTimestamp, turn.pace.stepMs)) return undefined
  const target = await moveLauncher(turn, vmi, state.targetNode)
  return {
    nodeName: state.targetNode,
    activePods: {[target.metadata.uid ?? '']: state.targetNode},
    evacuationNodeName: null,
    migrationState: {endTimestamp: now, completed: true},
  }
}

/** Moves a VMI on by one stage. */
export async function runInstance(turn: Turn, vm: Vm, vmi: Vmi): Promise<unknown> {
  const phase = vmi.status?.phase ?? 'Pending'
  if (vmi.status?.activePods) {
    const pod = launcherOf(turn, vmi)
    // Nobody is left on a dead host to end the pod, so the VMI stays as it was until the pod is forced out.
    if (pod && isHostDown(turn.hosts, vmi.status.nodeName)) {
      await abandonLauncher(turn, pod)
      return setConditions(turn, vmi, POD_TERMINATING)
    }
    if (!pod || isDeleting(pod))
      return turn.vmis.patch(vmi, {status: entering(vmi, 'Failed', POD_TERMINATING)})
  }
  if (phase !== 'Running' && !hasLasted(turn, phaseSince(vmi), turn.pace.stepMs)) return undefined
  if (phase === 'Pending') return launch(turn, vm, vmi)
  if (phase === 'Scheduling') return schedule(turn, vm, vmi)
  if (hasFault(vm, 'crash-loop')) return crash(turn, vmi)
  if (phase === 'Running') {
    const current = await keepPaused(turn, vmi, hasFault(vm, 'disk-full'))
    return turn.vmis.patch(current, {
      status: {...guestStatus(turn, vm, current), ...(await migration(turn, current))},
    })
  }
  const conditions = withConditions(vmi.status?.conditions, yes('Ready'))
  await turn.vmis.patch(vmi, {
    status: {...entering(vmi, 'Running'), ...guestStatus(turn, vm, vmi, conditions)},
  })
  return record(turn, vmi, 'virt-handler', ['Normal', 'Started', 'VirtualMachineInstance started.'])
}

/** Shuts a deleted VMI down, and lets it go. */
export async function stopInstance(turn: Turn, vmi: Vmi): Promise<unknown> {
  if (launcherOf(turn, vmi) && isHostDown(turn.hosts, vmi.status?.nodeName)) return undefined
  if (vmi.status?.phase === 'Running')
    return turn.vmis.patch(vmi, {status: entering(vmi, 'Succeeded', POD_TERMINATING)})
  if (!hasLasted(turn, phaseSince(vmi), turn.pace.stepMs)) return undefined
  await removeLaunchers(turn, vmi)
  return turn.vmis.release(vmi, VM_FINALIZER)
}
