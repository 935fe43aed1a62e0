import {randomBytes} from 'node:crypto'
import {type Condition, conditionOf, isTrue} from '../../../model/conditions.js'
import type {MergePatch} from '../../../model/merge-patch.js'
import {keyOf, timestamp} from '../../../model/object.js'
import {hasFault} from '../../faults.js'
import type {Vm, Vmi} from '../kinds.js'
import {controlledBy} from '../site.js'
import {hasLasted, no, phaseSince, record, type Turn, VM_FINALIZER, withConditions, yes} from './host.js'
import {bindLauncher, ensureLauncher, removeLaunchers, setLauncherStatus} from './launcher.js'

const NO_ROOM = '0/3 nodes are available: 3 Insufficient memory.'
const NO_IMAGE = 'Back-off pulling image: manifest unknown'
const NOT_RUNNING = no('Ready', 'GuestNotRunning', 'Guest VM is not reported as running')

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
    `Started the virtual machine by creating the instance ${vmi.metadata.name}`,
  ])
  return vmi
}

async function schedule(turn: Turn, vm: Vm, vmi: Vmi): Promise<unknown> {
  const pod = await ensureLauncher(turn, vmi)
  const nodeName = pod.spec?.nodeName
  if (!nodeName) {
    if (!hasFault(vm, 'unschedulable')) return bindLauncher(turn, pod, turn.nextHost())
    if (conditionOf(vmi, 'PodScheduled')) return undefined
    const unschedulable = no('PodScheduled', 'Unschedulable', NO_ROOM)
    await setLauncherStatus(turn, pod, 'Pending', unschedulable)
    await record(turn, pod, 'default-scheduler', ['Warning', 'FailedScheduling', NO_ROOM])
    return setConditions(turn, vmi, unschedulable)
  }
  if (hasFault(vm, 'image-pull')) {
    if (conditionOf(vmi, 'Synchronized')) return undefined
    await setLauncherStatus(turn, pod, 'Pending', no('Ready', 'ContainersNotReady'), {
      waiting: {reason: 'ImagePullBackOff', message: NO_IMAGE},
    })
    await record(turn, pod, 'kubelet', ['Warning', 'Failed', 'Failed to pull image: manifest unknown'])
    return setConditions(turn, vmi, 'PodScheduled', no('Synchronized', 'ImagePullBackOff', NO_IMAGE))
  }
  await setLauncherStatus(turn, pod, 'Running', yes('Ready'), {running: {startedAt: timestamp(new Date())}})
  return turn.vmis.patch(vmi, {
    status: {...entering(vmi, 'Scheduled', 'PodScheduled', 'Synchronized'), nodeName},
  })
}

async function crash(turn: Turn, vmi: Vmi): Promise<void> {
  await turn.vmis.patch(vmi, {
    status: entering(vmi, 'Failed', no('Ready', 'PodTerminating', 'virt-launcher pod is terminating')),
  })
  await record(turn, vmi, 'virt-handler', ['Warning', 'Stopped', 'The VirtualMachineInstance crashed.'])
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
  const eviction = vmi.status?.evacuationNodeName ? yes('EvictionRequested') : 'EvictionRequested'
  return {
    conditions: withConditions(conditions, migratable, eviction),
    interfaces: hasFault(vm, 'no-ip') ? null : (vmi.status?.interfaces ?? [newInterface(turn)]),
  }
}

/** Only these strategies move an evicted VMI. With `External`, it waits for somebody to delete it. */
function migration(turn: Turn, vmi: Vmi): MergePatch | undefined {
  const {evacuationNodeName: sourceNode, migrationState: state} = vmi.status ?? {}
  if (!sourceNode || !vmi.spec.evictionStrategy?.startsWith('LiveMigrate') || !isTrue(vmi, 'LiveMigratable'))
    return undefined
  const now = new Date().toISOString()
  if (!state || state.completed) {
    return {
      migrationState: {
        sourceNode,
        targetNode: turn.nextHost(sourceNode),
        startTimestamp: now,
        endTimestamp: null,
        completed: null,
      },
    }
  }
  if (!hasLasted(turn, state.startTimestamp, turn.pace.stepMs)) return undefined
  return {
    nodeName: state.targetNode,
    evacuationNodeName: null,
    migrationState: {endTimestamp: now, completed: true},
  }
}

/** Moves a VMI on by one stage. */
export async function runInstance(turn: Turn, vm: Vm, vmi: Vmi): Promise<unknown> {
  const phase = vmi.status?.phase ?? 'Pending'
  if (phase !== 'Running' && !hasLasted(turn, phaseSince(vmi), turn.pace.stepMs)) return undefined
  if (phase === 'Pending') return turn.vmis.patch(vmi, {status: entering(vmi, 'Scheduling', NOT_RUNNING)})
  if (phase === 'Scheduling') return schedule(turn, vm, vmi)
  if (hasFault(vm, 'crash-loop')) return crash(turn, vmi)
  if (phase === 'Running')
    return turn.vmis.patch(vmi, {status: {...guestStatus(turn, vm, vmi), ...migration(turn, vmi)}})
  const conditions = withConditions(vmi.status?.conditions, yes('Ready'))
  await turn.vmis.patch(vmi, {
    status: {...entering(vmi, 'Running'), ...guestStatus(turn, vm, vmi, conditions)},
  })
  return record(turn, vmi, 'virt-handler', ['Normal', 'Started', 'VirtualMachineInstance started.'])
}

/** Shuts a deleted VMI down, and lets it go. */
export async function stopInstance(turn: Turn, vmi: Vmi): Promise<unknown> {
  if (vmi.status?.phase === 'Running') {
    return turn.vmis.patch(vmi, {
      status: entering(vmi, 'Succeeded', no('Ready', 'PodTerminating', 'virt-launcher pod is terminating')),
    })
  }
  if (!hasLasted(turn, phaseSince(vmi), turn.pace.stepMs)) return undefined
  await removeLaunchers(turn, vmi)
  return turn.vmis.release(vmi, VM_FINALIZER)
}
