import {conditionOf} from '../../../model/conditions.js'
import {beside, isDeleting} from '../../../model/object.js'
import {hasFault} from '../../faults.js'
import type {Dv, Vm} from '../kinds.js'
import {controlledBy} from '../site.js'
import {hasLasted, no, record, type Turn, withConditions, yes} from './host.js'
import {ensureClaim, isBound} from './storage.js'

const STAGES = {
  pending: {phase: 'Pending', progress: 'N/A', running: no('Running')},
  scheduled: {phase: 'ImportScheduled', progress: 'N/A', running: no('Running', 'ContainerCreating')},
  importing: {phase: 'ImportInProgress', progress: '42.00%', running: yes('Running')},
  done: {phase: 'Succeeded', progress: '100.0%', running: no('Running', 'Completed', 'Import Complete')},
  failed: {
    phase: 'Failed',
    progress: 'N/A',
    running: no('Running', 'Error', 'Unable to process data: no space left on device'),
  },
  unpulled: {
    phase: 'ImportInProgress',
    progress: 'N/A',
    running: no('Running', 'ImagePullFailed', 'Unable to pull the image: manifest unknown'),
  },
}

function nextStage(vm: Vm, {status}: Dv): (typeof STAGES)[keyof typeof STAGES] {
  if (!status?.phase) return STAGES.pending
  if (status.phase === 'Pending') return STAGES.scheduled
  if (hasFault(vm, 'import-fails')) return STAGES.failed
  if (hasFault(vm, 'import-image-pull')) return STAGES.unpulled
  return status.progress === STAGES.importing.progress && !hasFault(vm, 'import-slow')
    ? STAGES.done
    : STAGES.importing
}

async function advance(turn: Turn, vm: Vm, dv: Dv): Promise<Dv> {
  if (isDeleting(dv)) return dv
  const claim = await ensureClaim(turn, dv, dv.metadata.name, dv.spec?.storage ?? dv.spec?.pvc)
  if (dv.status?.phase === 'Succeeded') return dv
  const {phase, progress, running} = isBound(claim) ? nextStage(vm, dv) : STAGES.pending
  if (phase === dv.status?.phase && running.reason === conditionOf(dv, 'Running')?.reason) return dv
  if (!hasLasted(turn, dv.status?.conditions?.[0]?.lastHeartbeatTime, turn.pace.stepMs)) return dv

  const isDone = phase === 'Succeeded'
  const bound =
    phase === 'Pending'
      ? no('Bound', 'Pending', `PVC ${dv.metadata.name} Pending`)
      : yes('Bound', 'Bound', `PVC ${dv.metadata.name} Bound`)
  const conditions = withConditions(
    dv.status?.conditions,
    bound,
    running,
    isDone ? yes('Ready') : no('Ready'),
  )
  const lastHeartbeatTime = new Date().toISOString()
  const moved = await turn.dvs.setStatus(dv, {
    phase,
    progress,
    conditions: conditions.map((condition) => ({...condition, lastHeartbeatTime})),
  })
  if (isDone)
    await record(turn, dv, 'datavolume-import-controller', [
      'Normal',
      'ImportSucceeded',
      `Imported into PVC ${dv.metadata.name}`,
    ])
  else if (running.reason && running.message)
    await record(turn, dv, 'datavolume-import-controller', ['Warning', running.reason, running.message])
  return moved
}

export function hasImportFailed(dv: Dv): boolean {
  return [STAGES.failed, STAGES.unpulled].some(
    ({running}) => running.reason === conditionOf(dv, 'Running')?.reason,
  )
}

/** Creates the VM's DataVolumes and moves each import on by one stage. */
export async function importVolumes(turn: Turn, vm: Vm): Promise<Dv[]> {
  const volumes: Dv[] = []
  for (const template of vm.spec.dataVolumeTemplates ?? []) {
    const {name = '', annotations, labels} = template.metadata ?? {}
    const metadata = {
      ...beside(vm, name),
      annotations,
      labels: {...labels, 'kubevirt.io/created-by': vm.metadata.uid ?? ''},
      ownerReferences: [controlledBy(vm)],
    }
    volumes.push(await advance(turn, vm, await turn.dvs.ensure({...template, metadata})))
  }
  return volumes
}
