// What goes on inside a VM, as its kubelet, its SSH server and its API server show it.
import {connect} from 'node:net'
import type {Duplex} from 'node:stream'
import type {Client} from '../../kube/client.js'
import {ROLE_LABEL} from '../../model/capk.js'
import {Secrets} from '../../model/core.js'
import {beside, isDeleting} from '../../model/object.js'
import {hasFault} from '../faults.js'
import {LOOPBACK} from '../servers/ports.js'
import type {Vm, Vmi} from './kinds.js'
import {hasLasted, phaseSince} from './kubevirt/host.js'
import type {Pace, Workload} from './simulator.js'

export interface Guest {
  readonly vm?: Vm
  readonly vmi: Vmi
}

export const isRunning = ({vmi}: Guest): boolean => vmi.status?.phase === 'Running' && !isDeleting(vmi)
export const isControlPlane = ({vmi}: Guest): boolean => vmi.metadata.labels?.[ROLE_LABEL] === 'control-plane'

export function isBootstrapped(guest: Guest, pace: Pace, wakeIn: (ms: number) => void = () => {}): boolean {
  if (!isRunning(guest) || hasFault(guest.vm, 'bootstrap-hangs')) return false
  return hasLasted({wakeIn}, phaseSince(guest.vmi), pace.bootstrapMs)
}

/** What cloud-init would read from the VM's config drive. */
export async function userDataOf(client: Client, {vmi}: Guest): Promise<string> {
  const name = vmi.spec.volumes?.find((volume) => volume.cloudInitConfigDrive)?.cloudInitConfigDrive
    ?.secretRef?.name
  const secret = name ? await client.get(Secrets, beside(vmi, name)) : undefined
  return secret?.data?.userdata?.revealText() ?? ''
}

/** Takes over a connection to one of a guest's ports. */
export type Listener = (connection: Duplex) => void

export function relayTo(port: number): Listener {
  return (connection) => {
    const target = connect({host: LOOPBACK, port, noDelay: true})
    target.on('error', () => connection.destroy())
    connection.on('close', () => target.destroy())
    connection.pipe(target).pipe(connection)
  }
}

/** Who answers on port 6443, if anybody does. */
export function apiServerOf(guest: Guest, pace: Pace, workload: Workload | undefined): Listener | undefined {
  const isUp = isControlPlane(guest) && isBootstrapped(guest, pace) && !hasFault(guest.vm, 'api-down')
  if (!isUp || workload?.server.pid === undefined) return undefined
  return hasFault(guest.vm, 'api-hangs') ? (connection) => connection.resume() : relayTo(workload.server.port)
}
