import {CLUSTER_LABEL, UNINITIALIZED_TAINT} from '../../model/cluster-api.js'
import {Pods} from '../../model/core.js'
import {isDeleting, type KubeObject, keyText, type ObjectKey} from '../../model/object.js'
import {hasFault} from '../faults.js'
import {clusterOf, type Guest, isBootstrapped, isControlPlane, userDataOf} from './guest.js'
import {Computers, Vmis, Vms} from './kinds.js'
import {conditionsOf, keepNode} from './node.js'
import type {Simulator} from './simulator.js'
import type {Site} from './site.js'
import {NODE_CLUSTER_ANNOTATION} from './workload-front.js'

interface Registration {
  readonly cluster: ObjectKey
  readonly name: string
  readonly version?: string
  readonly address?: string
  readonly uid?: string
  readonly isControlPlane?: boolean
}

const addressesOf = (address: string | undefined) => (address ? [{type: 'InternalIP', address}] : undefined)
const addressOf = ({vmi}: Guest): string | undefined => vmi.status?.interfaces?.[0]?.ipAddress

export function newNode({name, cluster, version, address, uid, isControlPlane}: Registration) {
  const role = isControlPlane ? {'node-role.kubernetes.io/control-plane': ''} : undefined
  return {
    metadata: {
      name,
      labels: {'kubernetes.io/hostname': name.slice(0, 63), ...role},
      annotations: {[NODE_CLUSTER_ANNOTATION]: keyText(cluster)},
    },
    spec: {
      taints: role ? Object.keys(role).map((key) => ({key, effect: 'NoSchedule'})) : [UNINITIALIZED_TAINT],
    },
    status: {
      conditions: conditionsOf(true),
      addresses: addressesOf(address),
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
  const {metadata} = guest.vmi
  return newNode({
    name: metadata.name,
    uid: metadata.uid,
    cluster: clusterOf(guest.vmi),
    address: addressOf(guest),
    version: /kubernetesVersion: (\S+)/.exec(userData)?.[1],
    isControlPlane: isControlPlane(guest.vmi),
  })
}

/** Registers a Node for each bootstrapped guest of a cluster, and again if that Node is deleted. */
export async function simulateKubelets(simulator: Simulator, host: Site, workload: Site): Promise<void> {
  const {signal, pace} = simulator
  const [vms, vmis, nodes] = await Promise.all([host.table(Vms), host.table(Vmis), workload.table(Computers)])
  const joined = new Map<string, ObjectKey>()

  const wake = simulator.loop('kubelet', async (key, wakeIn) => {
    const vmi = vmis.get(key)
    const guest = vmi?.metadata.labels?.[CLUSTER_LABEL] ? {vmi, vm: vms.get(key)} : undefined
    const isUp = guest !== undefined && isBootstrapped(guest, pace, wakeIn) && !hasFault(guest.vm, 'no-node')
    if (isUp) joined.set(key.name, key)
    else if (!joined.has(key.name)) return
    let node = nodes.get({name: key.name})
    if (isUp) node ??= await nodes.ensure(nodeOf(guest, await userDataOf(host.client, guest)))
    const bootID = vmi?.metadata.uid
    if (node && isUp && (node.status?.nodeInfo?.bootID !== bootID || !node.status?.addresses))
      node = await nodes.setStatus(node, {nodeInfo: {bootID}, addresses: addressesOf(addressOf(guest))})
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
