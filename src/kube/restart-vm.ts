import {VirtualMachineRequests} from '../model/kubevirt.js'
import {keyText, type ObjectKey} from '../model/object.js'
import {qualifiedName} from '../model/resource.js'
import type {Client, WriteOptions} from './client.js'
import {resourcePath} from './paths.js'

/** Asks KubeVirt to replace a VM's VMI. It is never sent twice, since a second request could stop the new VMI. */
export async function restartVm(client: Client, vm: ObjectKey, {signal, fence}: WriteOptions): Promise<void> {
  await client.server.request({
    method: 'PUT',
    path: resourcePath(VirtualMachineRequests, VirtualMachineRequests.versions[0], vm, 'restart'),
    doing: `update ${qualifiedName(VirtualMachineRequests)}/restart ${keyText(vm)}`,
    headers: {'content-type': 'application/json', accept: 'application/json, */*'},
    body: '{}',
    retry: false,
    signal,
    fence,
  })
}
