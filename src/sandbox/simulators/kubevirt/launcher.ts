// The pod that a VMI runs in, as KubeVirt, the scheduler and the host's kubelet write it.
import {createHash} from 'node:crypto'
import {type Condition, conditionOf} from '../../../model/conditions.js'
import {type Pod, Pods} from '../../../model/core.js'
import {beside, isDeleting, keyOf, keyText, timestamp} from '../../../model/object.js'
import type {Vmi} from '../kinds.js'
import {controlledBy} from '../site.js'
import {no, record, type Turn, withConditions, yes} from './host.js'
import {claimNamesOf} from './storage.js'

const COMPUTE = {name: 'compute', image: 'localhost/virt-launcher'}
export const CONSOLE = {name: 'guest-console-log', image: COMPUTE.image}
const GRACE_SECONDS = 60
const UNPAUSED = yes('kubevirt.io/virtual-machine-unpaused', 'NotPaused', 'the virtual machine is not paused')

/** The same for each try, and new for each migration. */
export function launcherName({metadata: {name, uid}, status}: Vmi): string {
  const hash = createHash('sha256').update(`${uid} ${status?.migrationState?.startTimestamp}`)
  return `virt-launcher-${name}-${hash.digest('hex').slice(0, 5)}`
}

/** After a migration, the pod on the former host stays behind, completed. */
export function launcherOf({pods}: Turn, vmi: Vmi): Pod | undefined {
  return pods.ownedBy(vmi).find(({status}) => status?.phase !== 'Succeeded')
}

/** Each container disk is pulled by an init container. */
function diskContainers({spec}: Vmi): {readonly name: string; readonly image: string}[] {
  return (spec.volumes ?? []).flatMap(({name, containerDisk}) =>
    containerDisk ? {name: `volume${name}-init`, image: containerDisk.image} : [],
  )
}

function containersOf({spec}: Vmi): (typeof COMPUTE)[] {
  const {autoattachSerialConsole = true, logSerialConsole = true} = spec.domain?.devices ?? {}
  return autoattachSerialConsole && logSerialConsole ? [COMPUTE, CONSOLE] : [COMPUTE]
}

function createLauncher(turn: Turn, vmi: Vmi, nodeName?: string): Promise<Pod> {
  const {name, uid = '', labels} = vmi.metadata
  return turn.pods.ensure({
    metadata: {
      ...beside(vmi, launcherName(vmi)),
      labels: {
        ...labels,
        'kubevirt.io': 'virt-launcher',
        'kubevirt.io/created-by': uid,
        'vm.kubevirt.io/name': name.slice(0, 63),
      },
      annotations: {'kubevirt.io/domain': name},
      ownerReferences: [controlledBy(vmi)],
    },
    spec: {
      nodeName,
      nodeSelector: {...vmi.spec.nodeSelector, 'kubevirt.io/schedulable': 'true'},
      restartPolicy: 'Never',
      terminationGracePeriodSeconds: GRACE_SECONDS,
      initContainers: diskContainers(vmi),
      containers: containersOf(vmi),
      volumes: claimNamesOf(vmi.spec).map((claimName, index) => ({
        name: `claim-${index}`,
        persistentVolumeClaim: {claimName},
      })),
    },
  })
}

export async function ensureLauncher(turn: Turn, vmi: Vmi): Promise<Pod> {
  const existing = launcherOf(turn, vmi)
  if (existing) return existing
  const pod = await createLauncher(turn, vmi)
  const message = `Created virtual machine pod ${pod.metadata.name}`
  await record(turn, vmi, 'virtualmachine-controller', ['Normal', 'SuccessfulCreate', message])
  return pod
}

export async function bindLauncher(turn: Turn, pod: Pod, host: string): Promise<void> {
  await turn.pods.client.call(Pods, {
    verb: 'create',
    method: 'POST',
    key: keyOf(pod),
    subresource: 'binding',
    headers: {'content-type': 'application/json'},
    body: JSON.stringify({apiVersion: 'v1', kind: 'Binding', metadata: keyOf(pod), target: {name: host}}),
  })
  const message = `Successfully assigned ${keyText(pod.metadata)} to ${host}`
  await Promise.all([
    turn.pods.reread(keyOf(pod)),
    record(turn, pod, 'default-scheduler', ['Normal', 'Scheduled', message]),
  ])
}

export async function setUnschedulable(turn: Turn, pod: Pod, condition: Condition): Promise<void> {
  const {type, message = ''} = condition
  if (conditionOf(pod, type)?.message === message) return
  await turn.pods.setStatus(pod, {conditions: withConditions(pod.status?.conditions, condition, UNPAUSED)})
  await record(turn, pod, 'default-scheduler', ['Warning', 'FailedScheduling', message])
}

const inState = (container: object, state: object, ready = false): object => ({
  ...container,
  imageID: '',
  ready,
  restartCount: 0,
  state,
})

/** Fails the first image that the pod needs. Gives what the kubelet then says of it. */
export async function failImagePull(turn: Turn, pod: Pod, vmi: Vmi): Promise<string> {
  const disks = diskContainers(vmi)
  const [first = COMPUTE] = disks
  const message = `Back-off pulling image "${first.image}"`
  const statusOf = (container: object): object =>
    inState(container, {
      waiting: container === first ? {reason: 'ImagePullBackOff', message} : {reason: 'PodInitializing'},
    })
  const unready = ['Ready', 'ContainersReady'].map((type) =>
    no(type, 'ContainersNotReady', `containers with unready status: [${COMPUTE.name}]`),
  )
  await turn.pods.setStatus(pod, {
    conditions: withConditions(pod.status?.conditions, UNPAUSED, ...unready),
    initContainerStatuses: disks.map(statusOf),
    containerStatuses: containersOf(vmi).map(statusOf),
  })
  await record(turn, pod, 'kubelet', [
    'Warning',
    'Failed',
    `Failed to pull image "${first.image}": not found`,
  ])
  return message
}

export function runLauncher(turn: Turn, pod: Pod, vmi: Vmi): Promise<Pod> {
  const well = ['PodScheduled', 'ContainersReady', 'Ready'].map((type) => yes(type))
  return turn.pods.setStatus(pod, {
    phase: 'Running',
    conditions: withConditions(pod.status?.conditions, UNPAUSED, ...well),
    initContainerStatuses: diskContainers(vmi).map((disk) =>
      inState(disk, {terminated: {exitCode: 0, reason: 'Completed'}}, true),
    ),
    containerStatuses: containersOf(vmi).map((container) =>
      inState(container, {running: {startedAt: timestamp(new Date())}}, true),
    ),
  })
}

/** Gives the pod on the new host. */
export async function moveLauncher(turn: Turn, vmi: Vmi, host: string): Promise<Pod> {
  const target = await runLauncher(turn, await createLauncher(turn, vmi, host), vmi)
  for (const pod of turn.pods.ownedBy(vmi).filter(({metadata}) => metadata.uid !== target.metadata.uid)) {
    const conditions = withConditions(pod.status?.conditions, no('Ready', 'PodCompleted'))
    await turn.pods.setStatus(pod, {phase: 'Succeeded', conditions})
  }
  return target
}

/** What Kubernetes does to the pods of a silent Node. It would wait five minutes before it deletes them. */
export async function abandonLauncher(turn: Turn, pod: Pod): Promise<void> {
  if (isDeleting(pod)) return
  const target = yes(
    'DisruptionTarget',
    'DeletionByTaintManager',
    'Taint manager: deleting due to NoExecute taint',
  )
  await turn.pods.setStatus(pod, {conditions: withConditions(pod.status?.conditions, no('Ready'), target)})
  await turn.pods.delete(pod)
  await turn.pods.reread(keyOf(pod))
  await record(turn, pod, 'node-controller', ['Warning', 'NodeNotReady', 'Node is not ready'])
  const message = `Marking for deletion Pod ${keyText(pod.metadata)}`
  await record(turn, pod, 'taint-eviction-controller', ['Normal', 'TaintManagerEviction', message])
}

export async function removeLaunchers(turn: Turn, vmi: Vmi): Promise<void> {
  for (const pod of turn.pods.ownedBy(vmi)) await turn.pods.deleteNow(pod)
}
