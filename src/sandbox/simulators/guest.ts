// What goes on inside a VM, as its kubelet, its SSH server and its API server show it.

import {connect} from 'node:net'
import type {Duplex} from 'node:stream'
import type {Client} from '../../kube/client.js'
import {MACHINE_NAMESPACE_LABEL, ROLE_LABEL} from '../../model/capk.js'
import {CLUSTER_LABEL} from '../../model/cluster-api.js'
import {Secrets} from '../../model/core.js'
import {beside, isDeleting, type KubeObject, keyText, type ObjectKey} from '../../model/object.js'
import {hasFault} from '../faults.js'
import {LOOPBACK} from '../servers/ports.js'
import type {Vm, Vmi} from './kinds.js'
import {hasLasted, isFrozen, phaseSince} from './kubevirt/host.js'
import type {Pace, Workload} from './simulator.js'

export interface Guest {
  readonly vm?: Vm
  readonly vmi: Vmi
}

export const isRunning = ({vmi}: Guest): boolean =>
  vmi.status?.phase === 'Running' && !isDeleting(vmi) && !isFrozen(vmi)
export const isControlPlane = ({metadata}: KubeObject): boolean =>
  metadata.labels?.[ROLE_LABEL] === 'control-plane'

/** The Cluster that a VM or VMI is a machine of. */
export function clusterOf({metadata: {namespace, labels}}: KubeObject): ObjectKey {
  return {namespace: labels?.[MACHINE_NAMESPACE_LABEL] ?? namespace, name: labels?.[CLUSTER_LABEL] ?? ''}
}

export function isBootstrapped(guest: Guest, pace: Pace, wakeIn: (ms: number) => void = () => {}): boolean {
  if (!isRunning(guest) || hasFault(guest.vm, 'bootstrap-hangs') || hasFault(guest.vm, 'join-fails'))
    return false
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

export function runsApiServer(guest: Guest, pace: Pace, wakeIn?: (ms: number) => void): boolean {
  return isControlPlane(guest.vmi) && isBootstrapped(guest, pace, wakeIn) && !hasFault(guest.vm, 'api-down')
}

/** Who answers on port 6443, if anybody does. */
export function apiServerOf(guest: Guest, pace: Pace, {server, front}: Workload): Listener | undefined {
  if (!runsApiServer(guest, pace) || server.pid === undefined) return undefined
  if (hasFault(guest.vm, 'api-hangs')) return (connection) => connection.resume()
  return (connection) => front.serve(connection, keyText(clusterOf(guest.vmi)))
}
