import type {Client} from '../kube/client.js'
import {Failure} from '../model/failure.js'
import {VirtualMachineInstances, VirtualMachines} from '../model/kubevirt.js'
import {keyText, type ObjectKey} from '../model/object.js'
import {staging} from './faults.js'

/** Replaces the faults staged on a VM. */
export async function stageFaults(host: Client, vm: ObjectKey, faults: readonly string[]): Promise<void> {
  await host.patch(VirtualMachines, vm, {metadata: {annotations: staging(...faults)}})
}

/** Marks the VMI as KubeVirt does when its host is drained. */
export async function evict(host: Client, vm: ObjectKey): Promise<void> {
  const {phase, nodeName} = (await host.get(VirtualMachineInstances, vm))?.status ?? {}
  if (phase !== 'Running')
    throw new Failure(`VM ${keyText(vm)} is not running, so it cannot be evicted.`, 'Wait until it runs.')
  await host.patch(VirtualMachineInstances, vm, {status: {evacuationNodeName: nodeName}})
}

export async function restart(host: Client, vm: ObjectKey): Promise<void> {
  await host.delete(VirtualMachineInstances, vm)
}
