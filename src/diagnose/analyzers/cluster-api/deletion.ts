import {type Found, ifFound} from '../../../fleet/graph.js'
import * as kinds from '../../../fleet/kinds.js'
import {RELATIONS} from '../../../fleet/relations.js'
import type {Machine} from '../../../model/cluster-api.js'
import type {Condition} from '../../../model/conditions.js'
import {isDeleting} from '../../../model/object.js'
import {amiss} from '../../../model/polarity.js'
import {counted, someOf} from '../../../model/text.js'
import {earliest, latest, type Time} from '../../../model/time.js'
import {analyzer, asTold, type Finding, finding, trueSince} from '../../analyzer.js'
import {controllerOfFinalizers} from '../../controllers.js'
import {whatHoldsDrain} from '../nodes/drain.js'

const HOOK = /^pre-(drain|terminate)\.delete\.hook\.machine\.cluster\.x-k8s\.io/
/** Every KubeadmControlPlane Machine has it all its life. */
const KCP_HOOK = 'pre-terminate.delete.hook.machine.cluster.x-k8s.io/kcp-cleanup'
/** Each stage of a deletion, by the old condition that is False during it. */
const STAGES = {
  PreDrainDeleteHookSucceeded: 'WaitingForPreDrainHook',
  DrainingSucceeded: 'DrainingNode',
  VolumeDetachSucceeded: 'WaitingForVolumeDetach',
  PreTerminateDeleteHookSucceeded: 'WaitingForPreTerminateHook',
}

export function deletingSince({value}: Found): Time {
  return earliest(value.metadata.deletionTimestamp, amiss(value, 'Deleting')?.lastTransitionTime)
}

function stageOf(machine: Machine): Condition | undefined {
  const standard = amiss(machine, 'Deleting')
  if (standard) return standard
  // A stage that has timed out leaves its condition False, so the last one counts.
  for (const [type, reason] of Object.entries(STAGES).reverse()) {
    const condition = amiss(machine, type)
    if (condition) return {...condition, reason}
  }
  return undefined
}

/** A drain may take long, and the stages after it are not to blame for that. */
function stageSince(machine: Found<Machine>): Time {
  const {nodeDrainStartTime, waitForNodeVolumeDetachStartTime} = machine.value.status?.deletion ?? {}
  return latest([
    deletingSince(machine),
    nodeDrainStartTime,
    waitForNodeVolumeDetachStartTime,
    trueSince(machine.value, ...Object.keys(STAGES)),
  ])
}

export function heldByFinalizers(object: Found): Finding | undefined {
  const {finalizers = []} = object.value.metadata
  if (!isDeleting(object.value) || finalizers.length === 0) return undefined
  const holders = finalizers.length === 1 ? 'the finalizer' : `${counted(finalizers.length, 'finalizer')}:`
  return finding('FinalizerHeld', object, {
    finalizers: `${holders} ${finalizers.join(', ')}`,
    words: amiss(object.value, 'Deleting')?.message,
    since: deletingSince(object),
    turnOf: controllerOfFinalizers(finalizers),
  })
}

/** Core runs hooks, drains the Node, waits for its volumes, runs more hooks, and then deletes the infrastructure. */
export const machineDeletion = analyzer(kinds.Machines, (machine, graph) => {
  if (!isDeleting(machine.value)) return undefined
  const infrastructure = graph.one(RELATIONS.infrastructure, machine)
  if (
    infrastructure?.is === 'absent' ||
    (infrastructure?.is === 'present' && isDeleting(infrastructure.value))
  )
    return undefined
  const stage = stageOf(machine.value)
  const told = {words: stage?.message, since: stageSince(machine)}
  const node = machine.value.status?.nodeRef ? graph.one(RELATIONS.node, machine) : undefined
  const hooksOf = (moment: string): string[] =>
    Object.keys(machine.value.metadata.annotations ?? {}).filter((key) => HOOK.exec(key)?.[1] === moment)
  // Where core has recorded no stage, the first that has work to do is the one that it will reach.
  const next =
    hooksOf('drain').length > 0
      ? 'WaitingForPreDrainHook'
      : node && node.is !== 'absent'
        ? 'DrainingNode'
        : 'WaitingForPreTerminateHook'

  switch (stage?.reason ?? next) {
    case 'WaitingForPreDrainHook':
      return finding('DeletionHook', machine, {hooks: hooksOf('drain').join(', '), since: told.since})
    case 'DrainingNode': {
      const draining = {...told, node: node?.key.name ?? '', why: 'its Machine is being deleted'}
      return [
        node && whatHoldsDrain(node, machine, graph, told.since),
        finding('Draining', node ?? machine, {...draining, turnOf: 'core'}),
      ]
    }
    case 'WaitingForVolumeDetach': {
      const attached = ifFound(node)?.value.status?.volumesAttached?.map(({name}) => name) ?? []
      const unnamed = /\n/.test(told.words ?? '') ? '' : someOf(attached)
      return finding('WaitingForVolumeDetach', machine, {
        ...told,
        words: unnamed || told.words,
        inspect: node,
      })
    }
    case 'WaitingForPreTerminateHook': {
      const hooks = hooksOf('terminate')
      const others = hooks.filter((hook) => hook !== KCP_HOOK)
      if (others.length > 0)
        return finding('DeletionHook', machine, {hooks: others.join(', '), since: told.since})
      if (stage && hooks.length > 0) {
        const inspect = graph.one(RELATIONS.controlPlane, ifFound(graph.one(RELATIONS.cluster, machine)))
        return finding('WaitingForEtcdRemoval', machine, {since: told.since, inspect})
      }
    }
  }
  return finding('Deleting', machine, {...asTold(stage), ...told})
})
