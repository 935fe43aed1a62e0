import type {Client} from '../kube/client.js'
import {Nodes} from '../model/core.js'
import {BadInput} from '../model/failure.js'
import {VirtualMachineInstances, VirtualMachines} from '../model/kubevirt.js'
import {keyText, type ObjectKey} from '../model/object.js'
import {staging} from './faults.js'

const BY_SANDBOX = {fieldManager: 'sandbox'}

/** Replaces the faults staged on a VM. */
export async function stageFaults(host: Client, vm: ObjectKey, faults: readonly string[]): Promise<void> {
  await host.patch(VirtualMachines, vm, {metadata: {annotations: staging(...faults)}}, BY_SANDBOX)
}

/** Gives the name of the host that it runs on. */
export async function checkRunning(host: Client, vm: ObjectKey): Promise<string | undefined> {
  const {phase, nodeName} = (await host.get(VirtualMachineInstances, vm))?.status ?? {}
  if (phase !== 'Running') throw new BadInput(`VM ${keyText(vm)} is not running.`, 'Wait until it runs.')
  return nodeName
}

/** Marks the VMI as KubeVirt does when its host is drained. */
export async function evict(host: Client, vm: ObjectKey): Promise<void> {
  await host.patch(
    VirtualMachineInstances,
    vm,
    {status: {evacuationNodeName: await checkRunning(host, vm)}},
    BY_SANDBOX,
  )
}

export async function restart(host: Client, vm: ObjectKey): Promise<void> {
  await host.delete(VirtualMachineInstances, vm)
}

/** As `virtctl stop` and `virtctl start` do. */
export async function setHalted(host: Client, vm: ObjectKey, isHalted: boolean): Promise<void> {
  const spec = {running: null, runStrategy: isHalted ? 'Halted' : 'Always'}
  await host.patch(VirtualMachines, vm, {spec}, BY_SANDBOX)
}

/** Takes a host such as `host-3` down with every VM on it, or brings it back. */
export async function setHostDown(infra: Client, name: string, isDown: boolean): Promise<void> {
  const annotations = isDown ? staging('host-down') : staging()
  await infra.patch(Nodes, {name}, {metadata: {annotations}}, BY_SANDBOX)
}
