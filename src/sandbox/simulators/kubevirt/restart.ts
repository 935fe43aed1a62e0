import type {Client} from '../../../kube/client.js'
import {runStrategyOf} from '../../../model/kubevirt.js'
import type {ObjectKey} from '../../../model/object.js'
import {Vmis, Vms} from '../kinds.js'

export interface Refusal {
  readonly code: number
  readonly reason: string
  readonly message: string
  readonly details?: object
}

/** The `restart` subresource. It only leaves a request on the VM, which the VM's controller then carries out. */
export async function requestRestart(client: Client, key: ObjectKey): Promise<Refusal | undefined> {
  const conflict = (message: string): Refusal => ({code: 409, reason: 'Conflict', message})
  const [vm, vmi] = await Promise.all([client.get(Vms, key), client.get(Vmis, key)])
  if (!vm)
    return {code: 404, reason: 'NotFound', message: `virtualmachine.kubevirt.io "${key.name}" not found`}
  const strategy = runStrategyOf(vm)
  if (strategy === 'Halted' || strategy === 'Once') return conflict(`a VM that is ${strategy} cannot restart`)
  if (!vmi) return conflict('the VM is not running')
  if (vm.status?.stateChangeRequests?.length) return conflict('a stop or start is already under way')
  const stateChangeRequests = [{action: 'Stop', uid: vmi.metadata.uid}, {action: 'Start'}]
  await client.patch(
    Vms,
    key,
    {status: {stateChangeRequests}},
    {subresource: 'status', fieldManager: 'virt-api'},
  )
  return undefined
}
