import {CLUSTER_LABEL, UNINITIALIZED_TAINT} from '../../model/cluster-api.js'
import {conditionOf} from '../../model/conditions.js'
import {type Node, Nodes, Pods} from '../../model/core.js'
import {isDeleting, type KubeObject, type ObjectKey, timestamp} from '../../model/object.js'
import {hasFault} from '../faults.js'
import {type Guest, isBootstrapped, isControlPlane, userDataOf} from './guest.js'
import {Vmis, Vms} from './kinds.js'
import type {Simulator} from './simulator.js'
import type {Site, Table} from './site.js'

// Admission puts it on every new Node, and a controller that we lack takes it off.
const NOT_READY_TAINT = 'node.kubernetes.io/not-ready'

function readiness(isUp: boolean) {
  const lastTransitionTime = timestamp(new Date())
  const state = isUp
    ? {status: 'True', reason: 'KubeletReady', message: 'kubelet is posting ready status'}
    : {status: 'Unknown', reason: 'NodeStatusUnknown', message: 'Kubelet stopped posting node status.'}
  return {type: 'Ready', ...state, lastTransitionTime, lastHeartbeatTime: lastTransitionTime}
}

interface Computer {
  readonly name: string
  readonly version?: string
  readonly address?: string
  readonly uid?: string
  readonly isControlPlane?: boolean
}

export function newNode({name, version, address, uid, isControlPlane}: Computer) {
  const role = isControlPlane ? {'node-role.kubernetes.io/control-plane': ''} : undefined
  return {
    metadata: {name, labels: {'kubernetes.io/hostname': name.slice(0, 63), ...role}},
    spec: {
      taints: role ? Object.keys(role).map((key) => ({key, effect: 'NoSchedule'})) : [UNINITIALIZED_TAINT],
    },
    status: {
      conditions: [readiness(true)],
      addresses: [...(address ? [{type: 'InternalIP', address}] : []), {type: 'Hostname', address: name}],
      nodeInfo: {
        kubeletVersion: version,
        systemUUID: uid,
        bootID: uid,
        operatingSystem: 'linux',
        architecture: 'amd64',
        osImage: 'Simulated guest',
      },
    },
  }
}

function nodeOf(guest: Guest, userData: string) {
  const {metadata, status} = guest.vmi
  return newNode({
    name: metadata.name,
    uid: metadata.uid,
    address: status?.interfaces?.[0]?.ipAddress,
    version: /kubernetesVersion: (\S+)/.exec(userData)?.[1],
    isControlPlane: isControlPlane(guest),
  })
}

/** Shows on a Node whether its kubelet runs. */
export async function keepNode(nodes: Table<Node>, given: Node, isUp: boolean): Promise<void> {
  const taints = given.spec?.taints?.filter(({key}) => key !== NOT_READY_TAINT)
  const node = await nodes.patch(given, {spec: taints && {taints}})
  const ready = readiness(isUp)
  if (conditionOf(node, 'Ready')?.status !== ready.status) await nodes.setStatus(node, {conditions: [ready]})
}

/** Registers a Node for each bootstrapped guest of a cluster, and again if that Node is deleted. */
export async function simulateKubelets(simulator: Simulator, host: Site, workload: Site): Promise<void> {
  const {signal, pace} = simulator
  const [vms, vmis, nodes] = await Promise.all([host.table(Vms), host.table(Vmis), workload.table(Nodes)])
  const joined = new Map<string, ObjectKey>()

  const wake = simulator.loop('kubelet', async (key, wakeIn) => {
    const vmi = vmis.get(key)
    const guest = vmi?.metadata.labels?.[CLUSTER_LABEL] ? {vmi, vm: vms.get(key)} : undefined
    const isUp = guest !== undefined && isBootstrapped(guest, pace, wakeIn) && !hasFault(guest.vm, 'no-node')
    if (isUp) joined.set(key.name, key)
    else if (!joined.has(key.name)) return
    let node = nodes.get({name: key.name})
    if (isUp) node ??= await nodes.ensure(nodeOf(guest, await userDataOf(host.client, guest)))
    if (node && isUp) node = await nodes.setStatus(node, {nodeInfo: {bootID: guest.vmi.metadata.uid}})
    if (node) await keepNode(nodes, node, isUp)
    if (!isUp) joined.delete(key.name)
  })
  for (const table of [vms, vmis]) table.onChange(signal, ({metadata}: KubeObject) => wake(metadata))
  nodes.onChange(signal, ({metadata}, {after}) => {
    const key = joined.get(metadata.name)
    if (key && !after) wake(key)
  })
}

/** Ends each terminating pod at once, as if its containers had stopped. A finalizer still holds one. */
export async function finishTerminatingPods(simulator: Simulator, workload: Site): Promise<void> {
  const pods = await workload.table(Pods)
  const wake = simulator.loop('Pod', async (key) => {
    const pod = pods.get(key)
    if (pod && isDeleting(pod)) await pods.deleteNow(pod)
  })
  pods.onChange(simulator.signal, (pod) => isDeleting(pod) && wake(pod.metadata))
}
