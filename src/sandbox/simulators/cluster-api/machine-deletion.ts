import {isApiError} from '../../../kube/errors.js'
import type {Machine} from '../../../model/cluster-api.js'
import type {Condition} from '../../../model/conditions.js'
import {Pods} from '../../../model/core.js'
import {isDeleting, isRecord, keyOf, keyText, ownerOf, timestamp} from '../../../model/object.js'
import type {Computer} from '../kinds.js'
import {legacyNo, legacyYes} from './conditions.js'
import {referred, type Turn} from './core.js'
import {reportMachine} from './machine-status.js'

export const MACHINE_FINALIZER = 'machine.cluster.x-k8s.io'
/** Every Machine of a KubeadmControlPlane has it, and loses it when no other hook is left. */
export const CLEANUP_HOOK = 'pre-terminate.delete.hook.machine.cluster.x-k8s.io/kcp-cleanup'
const DRAIN_RETRY_MS = 1000

/** Gives a line for each pod that a disruption budget keeps on the Node. */
async function drain({nodes, workload: {site}}: Turn, node: Computer): Promise<string[]> {
  await nodes.patch(node, {spec: {unschedulable: true}})
  const pods = (await site.table(Pods)).store
    .all()
    .filter(
      (pod) =>
        pod.spec?.nodeName === node.metadata.name &&
        !isDeleting(pod) &&
        !ownerOf(pod, {group: 'apps', kind: 'DaemonSet'}),
    )
  const kept: string[] = []
  for (const pod of pods) {
    try {
      await site.client.call(Pods, {
        verb: 'create',
        method: 'POST',
        key: keyOf(pod),
        subresource: 'eviction',
        headers: {'content-type': 'application/json'},
        body: JSON.stringify({apiVersion: 'policy/v1', kind: 'Eviction', metadata: keyOf(pod)}),
        retry: false,
      })
    } catch (error) {
      if (!isApiError(error, 'throttled')) throw error
      const causes = error.status.details?.causes?.map(({message}) => message) ?? []
      const refusal = ["cannot evict pod as it would violate the pod's disruption budget.", ...causes]
      kept.push(`* Pod ${keyText(pod.metadata)}: ${refusal.join(' ')}`)
    }
  }
  return kept
}

function startOf({status}: Machine, field: string): string {
  const recorded = status && 'deletion' in status && isRecord(status.deletion) && status.deletion[field]
  return typeof recorded === 'string' ? recorded : timestamp(new Date())
}

/** Hooks, drain, volumes, hooks again, infrastructure, bootstrap config, Node: each waits for the one before. */
export async function deleteMachine(turn: Turn, found: Machine): Promise<unknown> {
  const {cluster, machines, infraMachines, configs, nodes} = turn
  const annotations = Object.keys(found.metadata.annotations ?? {})
  const node = nodes.get({name: found.status?.nodeRef?.name ?? found.spec.infrastructureRef?.name ?? ''})
  const legacy: Condition[] = []
  const startTimes: Record<string, string> = {}
  let machine = found
  const waitIn = (stage: string, message: string, ...failing: Condition[]): Promise<Machine> =>
    reportMachine(turn, machine, {stage, message, legacy: [...legacy, ...failing], startTimes})
  const hooks = (kind: string): string =>
    annotations.filter((name) => name.startsWith(`${kind}.delete.hook.`) && name !== CLEANUP_HOOK).join(',')
  const mayStart = (exclusion: string): boolean =>
    !isDeleting(cluster) && !annotations.includes(`machine.cluster.x-k8s.io/${exclusion}`)

  if (hooks('pre-drain')) {
    const message = `Waiting for pre-drain hooks to succeed (hooks: ${hooks('pre-drain')})`
    return waitIn(
      'WaitingForPreDrainHook',
      message,
      legacyNo('PreDrainDeleteHookSucceeded', 'WaitingExternalHook'),
    )
  }
  legacy.push(legacyYes('PreDrainDeleteHookSucceeded'))

  if (node && mayStart('exclude-node-draining')) {
    startTimes.nodeDrainStartTime = startOf(machine, 'nodeDrainStartTime')
    const kept = await drain(turn, node)
    if (kept.length > 0) {
      turn.wakeIn(DRAIN_RETRY_MS)
      const message = [
        `Drain not completed yet (started at ${startTimes.nodeDrainStartTime}):`,
        ...kept,
      ].join('\n')
      return waitIn('DrainingNode', message, legacyNo('DrainingSucceeded', 'Draining', message))
    }
    legacy.push(legacyYes('DrainingSucceeded'))
  }

  if (node && mayStart('exclude-wait-for-node-volume-detach')) {
    const since = startOf(machine, 'waitForNodeVolumeDetachStartTime')
    startTimes.waitForNodeVolumeDetachStartTime = since
    const volumes = node.status?.volumesAttached?.map(({name}) => name).join(', ')
    if (volumes) {
      const stage = 'WaitingForVolumeDetach'
      const message = `Waiting for Node volumes to be detached (started at ${since})\n* Node with .status.volumesAttached entries not matching a PersistentVolume: ${volumes}`
      return waitIn(
        stage,
        message,
        legacyNo('VolumeDetachSucceeded', stage, 'Waiting for node volumes to be detached'),
      )
    }
    legacy.push(legacyYes('VolumeDetachSucceeded'))
  }

  if (hooks('pre-terminate')) {
    const message = `Waiting for pre-terminate hooks to succeed (hooks: ${hooks('pre-terminate')})`
    const waiting = legacyNo('PreTerminateDeleteHookSucceeded', 'WaitingExternalHook')
    return waitIn('WaitingForPreTerminateHook', message, waiting)
  }
  legacy.push(legacyYes('PreTerminateDeleteHookSucceeded'))
  machine = await machines.patch(machine, {metadata: {annotations: {[CLEANUP_HOOK]: null}}})

  const provider = referred(infraMachines, machine, machine.spec.infrastructureRef)
  if (provider) {
    await waitIn('WaitingForInfrastructureDeletion', `Waiting for ${provider.kind} to be deleted`)
    return infraMachines.delete(provider)
  }
  const config = referred(configs, machine, machine.spec.bootstrap?.configRef)
  if (config) {
    await waitIn('WaitingForBootstrapDeletion', `Waiting for ${config.kind} to be deleted`)
    return configs.delete(config)
  }
  if (node) await nodes.client.delete(nodes.resource, keyOf(node))
  return machines.release(machine, MACHINE_FINALIZER)
}
