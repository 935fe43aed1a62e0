import {refTo} from '../model/action.js'
import {conditionOf} from '../model/conditions.js'
import {sentence} from '../model/failure.js'
import {
  DataVolumes,
  runStrategyOf,
  type VirtualMachine,
  VirtualMachineInstances,
  VirtualMachines,
} from '../model/kubevirt.js'
import {ifPresent} from '../model/seen.js'
import {counted} from '../model/text.js'
import type {MachineFacts} from '../reconcilers/kubevirt-machine/observe.js'
import type {Wait} from './tree.js'
import {unreadySince} from './waits.js'

const IMAGE_PULL = new Set(['ErrImagePull', 'ImagePullBackOff'])
const VOLUME_MISSING = new Set(['ErrorPvcNotFound', 'ErrorDataVolumeNotFound'])

type FailingVm = VirtualMachine & {
  readonly status?: {readonly startFailure?: {readonly consecutiveFailCount?: number}}
}

function saying(lead: string, detail: string | undefined): string {
  return sentence(detail ? `${lead}: ${detail}` : lead)
}

function volumeWait(wait: Wait, {dataVolumes}: MachineFacts): Wait {
  const volume = dataVolumes?.map(ifPresent).find((seen) => seen?.metadata.name === wait.on.key.name)
  const running = conditionOf(volume, 'Running')
  const name = `DataVolume ${wait.on.key.name}`
  // CDI retries a failing import for ever, without leaving its phase.
  if (wait.reason === 'DVFailed' || (running?.status === 'False' && running.reason === 'Error')) {
    const message = saying(`The import of ${name} fails`, running?.message)
    return {...wait, reason: 'DVFailed', severity: 'blocked', message, since: unreadySince(volume, 'Running')}
  }
  const progress = volume?.status?.progress
  const isImporting = running?.status === 'True' && progress?.endsWith('%')
  const message = isImporting ? `${name} is importing: ${progress} done.` : wait.message
  return {...wait, message, since: unreadySince(volume)}
}

/** Tells apart what the provider's conditions all call `VMNotReady`, and points at the object that shows it. */
export function refineVmWait(wait: Wait, facts: MachineFacts, vm: FailingVm): Wait {
  if (wait.on.resource === DataVolumes) return volumeWait(wait, facts)
  const instance = ifPresent(facts.instance)
  const onVm = refTo(facts.infra, VirtualMachines, vm)
  const on = instance ? refTo(facts.infra, VirtualMachineInstances, instance) : onVm
  const {printableStatus: state = '', startFailure} = vm.status ?? {}
  const since = unreadySince(instance ?? vm, 'PodScheduled', 'Synchronized')
  const blocked = (reason: string, message: string, at = on): Wait => ({
    reason,
    message,
    severity: 'blocked',
    on: at,
    since,
  })
  const either = (type: string) => conditionOf(instance, type) ?? conditionOf(vm, type)

  const scheduled = either('PodScheduled')
  if (scheduled?.reason === 'Unschedulable' || state === 'ErrorUnschedulable')
    return blocked('Unschedulable', saying('No host can run the VM', scheduled?.message))
  const synchronized = either('Synchronized')
  if (IMAGE_PULL.has(state) || IMAGE_PULL.has(synchronized?.reason ?? ''))
    return blocked('ImagePullFailed', saying("The VM's image cannot be pulled", synchronized?.message))
  const failures = startFailure?.consecutiveFailCount
  if (state === 'CrashLoopBackOff' || failures) {
    const message = saying(
      'The VM crashes as it starts',
      failures ? `${counted(failures, 'failure')} in a row` : '',
    )
    // Each attempt is a new VMI, so only the machine knows when the trouble began.
    return {...blocked('CrashLoop', message, onVm), since: wait.since}
  }
  if (VOLUME_MISSING.has(state))
    return blocked('VolumeNotFound', saying('A volume of the VM does not exist', scheduled?.message))
  if (state === 'DataVolumeError') return blocked('DVFailed', "The import of the VM's volume fails.", onVm)
  const failure = conditionOf(vm, 'Failure')
  const refusal =
    failure?.status === 'True' ? failure : synchronized?.reason === 'FailedCreate' && synchronized
  if (refusal) return blocked('VMStartFailed', saying('KubeVirt cannot start the VM', refusal.message))
  if (state === 'Paused') return blocked('VMPaused', 'The VM is paused.')
  const strategy = runStrategyOf(vm)
  if (state === 'Stopped' && (strategy === 'Halted' || strategy === 'Manual'))
    return blocked('VMStopped', `The VM is stopped, and run strategy ${strategy} will not start it.`, onVm)
  return {...wait, since}
}
