import type {MergePatch} from '../../../model/merge-patch.js'
import {hasFault} from '../../faults.js'
import {type Computer, Computers, type Vmi} from '../kinds.js'
import {keepNode} from '../node.js'
import type {Simulator} from '../simulator.js'
import type {Site, Table} from '../site.js'

/** It takes only the VMs that ask for it, so that it can go down without harming the others. */
export const RESERVED_HOST = 'host-4'
const HOSTS = ['host-1', 'host-2', 'host-3', RESERVED_HOST]

export function isHostDown(hosts: Table<Computer>, name: string | undefined): boolean {
  return name !== undefined && hasFault(hosts.get({name}), 'host-down')
}

/** Picks, in turn, a host that is up, is not cordoned, fits the VMI's selector and does not run it already. */
export function nextHostAmong(hosts: Table<Computer>): (vmi: Vmi) => string | undefined {
  let placements = 0
  return ({spec, status}) => {
    const wanted = spec.nodeSelector?.['kubernetes.io/hostname']
    const fitting = HOSTS.filter(
      (name) =>
        (wanted ? name === wanted : name !== RESERVED_HOST) &&
        name !== status?.nodeName &&
        !isHostDown(hosts, name) &&
        !hosts.get({name})?.spec?.unschedulable,
    )
    return fitting[placements++ % fitting.length]
  }
}

const ALLOCATABLE = {memory: '512Gi', cpu: '128'}

/** The Nodes that VMs run on. `kubelet` is the status that leads the API server to their logs, on loopback. */
export async function simulateHosts(
  simulator: Simulator,
  site: Site,
  kubelet: MergePatch,
): Promise<Table<Computer>> {
  const hosts = await site.table(Computers)
  const wasDown = new Map<string, boolean>()
  const keep = async (name: string): Promise<void> => {
    const labels = {'kubernetes.io/hostname': name, 'kubevirt.io/schedulable': 'true'}
    const host = await hosts.setStatus(await hosts.ensure({metadata: {name, labels}}), {
      ...kubelet,
      allocatable: ALLOCATABLE,
    })
    const isDown = isHostDown(hosts, name)
    // Only a change of the fault is written, so a condition that somebody else wrote stays.
    if (wasDown.get(name) !== isDown) await keepNode(hosts, host, !isDown)
    wasDown.set(name, isDown)
  }
  for (const name of HOSTS) await keep(name)
  const wake = simulator.loop('host', ({name}) => keep(name))
  hosts.onChange(simulator.signal, ({metadata}, {after}) => {
    if (!after) wasDown.delete(metadata.name)
    if (HOSTS.includes(metadata.name)) wake(metadata)
  })
  return hosts
}
