import {type ConditionUpdate, conditionOf, fails, holds, isTrue} from '../../model/conditions.js'
import {sentence} from '../../model/failure.js'
import type {DataVolume, VirtualMachine, VirtualMachineInstance} from '../../model/kubevirt.js'
import {runStrategyOf} from '../../model/kubevirt.js'

const TERMINAL_LABEL = 'capk.cluster.x-k8s.io/vm-is-terminal'

interface NotReady {
  readonly reason: string
  readonly message: string
  readonly gist: string
  readonly dataVolume?: DataVolume
}

function dataVolumeTrouble(dataVolume: DataVolume): NotReady {
  const {name} = dataVolume.metadata
  const phase = dataVolume.status?.phase ?? ''
  const inPhase = {
    message: `DataVolume ${name} ${phase ? `is in phase ${phase}` : 'has not started'}.`,
    gist: phase,
    dataVolume,
  }
  if (phase === 'Pending' || phase === 'Failed') return {...inPhase, reason: `DV${phase}`}
  const running = conditionOf(dataVolume, 'Running')
  if (running?.status !== 'False') return {...inPhase, reason: 'DVNotReady'}
  const gist = running.message || running.reason || phase
  const reason = running.reason === 'ImagePullFailed' ? 'DVImagePullFailed' : 'DVNotReady'
  return {reason, gist, dataVolume, message: sentence(`DataVolume ${name} is not importing: ${gist}`)}
}

export function whyNotReady(vm: VirtualMachine, dataVolumes: readonly DataVolume[]): NotReady {
  const scheduled = conditionOf(vm, 'PodScheduled')
  if (scheduled?.status === 'False' && scheduled.reason === 'Unschedulable') {
    const gist = scheduled.message ?? ''
    return {reason: 'Unschedulable', gist, message: gist || 'No host can run the VM.'}
  }
  const unfinished =
    scheduled?.status === 'True' ? undefined : dataVolumes.find(({status}) => status?.phase !== 'Succeeded')
  if (unfinished) return dataVolumeTrouble(unfinished)
  const gist = vm.status?.printableStatus ?? ''
  return {
    reason: 'VMNotReady',
    gist,
    message: gist ? `The VM is not ready: it is ${gist}.` : 'The VM has not started yet.',
  }
}

export function hasTwoRunStrategies({spec}: VirtualMachine): boolean {
  return spec.running !== undefined && spec.runStrategy !== undefined
}

export function hasEnded({status}: VirtualMachineInstance): boolean {
  return status?.phase === 'Succeeded' || status?.phase === 'Failed'
}

/** Why a VM that still runs cannot go on running, if so. */
export function whyStranded(instance: VirtualMachineInstance): string | undefined {
  const host = instance.status?.evacuationNodeName
  return host && !hasEnded(instance) && !isTrue(instance, 'LiveMigratable')
    ? `The VM must leave host ${host} and cannot be live-migrated.`
    : undefined
}

/** Why the VM will not run again by itself, if so. */
export function whyTerminal(vm: VirtualMachine, instance: VirtualMachineInstance): string | undefined {
  const phase = instance.status?.phase
  for (const [kind, {metadata}] of [
    ['VM', vm],
    ['VMI', instance],
  ] as const) {
    const why = metadata.labels?.[TERMINAL_LABEL]
    if (why !== undefined) return sentence(`The ${kind} is labelled as terminal${why ? `: ${why}` : ''}`)
  }
  const strategy = runStrategyOf(vm)
  const staysDown =
    strategy === 'RerunOnFailure'
      ? phase === 'Succeeded'
      : hasEnded(instance) && (strategy === 'Halted' || strategy === 'Once')
  return staysDown
    ? `The VMI has ended in phase ${phase}, and run strategy ${strategy} will not restart it.`
    : undefined
}

export function liveMigratability(instance: VirtualMachineInstance): ConditionUpdate[] {
  const type = 'VMLiveMigratable'
  const {status, reason, message} = conditionOf(instance, 'LiveMigratable') ?? {}
  if (status === 'True') return [holds(type)]
  return status === 'False' ? [{...fails(type, reason || 'NotLiveMigratable', message), gist: ''}] : []
}
