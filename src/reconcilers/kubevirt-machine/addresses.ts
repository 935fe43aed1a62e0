import type {KubevirtMachine} from '../../model/capk.js'
import type {Address} from '../../model/cluster-api.js'
import type {VirtualMachineInstance} from '../../model/kubevirt.js'

const LINK_LOCAL = /^(169\.254\.|fe[89ab][0-9a-f]:)/i

function distinctAndUsable(addresses: readonly Address[]): Address[] {
  const usable = addresses.filter(({type, address}) => !(type.endsWith('IP') && LINK_LOCAL.test(address)))
  return [...new Map(usable.map((entry) => [`${entry.type} ${entry.address}`, entry])).values()]
}

/** The machine's addresses: the recorded ones, if they differ only by order or by entries of no use. */
export function addressesOf(machine: KubevirtMachine, instance: VirtualMachineInstance): readonly Address[] {
  const {name} = machine.metadata
  // The guest's own interfaces, such as a CNI's, hold addresses that do not lead to the machine.
  const networks = instance.status?.interfaces?.filter((each) => each.name) ?? []
  const ips = networks.flatMap(({ipAddress, ipAddresses = []}) =>
    ipAddress && !ipAddresses.includes(ipAddress) ? [ipAddress, ...ipAddresses] : ipAddresses,
  )
  const wanted = distinctAndUsable([
    {type: 'Hostname', address: name},
    ...ips.filter(Boolean).flatMap((address) => [
      {type: 'InternalIP', address},
      {type: 'ExternalIP', address},
    ]),
    {type: 'InternalDNS', address: name},
  ])
  const recorded = machine.status?.addresses ?? []
  const isSame = [recorded, [...recorded, ...wanted]].every(
    (list) => distinctAndUsable(list).length === wanted.length,
  )
  return isSame ? recorded : wanted
}
