// What a launcher's containers print.
import {createHash} from 'node:crypto'
import {beside} from '../../../model/object.js'
import {hasFault} from '../../faults.js'
import {type Guest, isBootstrapped} from '../guest.js'
import type {LogOf} from '../kubelet-api.js'
import {phaseSince, type Turn} from './host.js'
import {CONSOLE, launcherName} from './launcher.js'

const OK = '[\u001b[0;32m  OK  \u001b[0m]'

function consoleOf(guest: Guest, isDone: boolean): string[] {
  const {name, uid = ''} = guest.vmi.metadata
  if (guest.vmi.status?.phase !== 'Running') return []
  const address = guest.vmi.status.interfaces?.[0]?.ipAddress
  const hex = createHash('sha256').update(uid).digest('hex')
  const boot = [
    '\u001b[2J\u001b[01;01HBooting from Hard Disk...',
    '[    0.000000] Linux version 6.8.0 (a simulated guest)',
    `${OK} Reached target network.target - Network.`,
  ]
  const join = [
    `ci-info: |  eth0  | True | ${address} | 255.255.0.0 | global |`,
    `+ kubeadm join --token ${hex.slice(0, 6)}.${hex.slice(6, 22)} --node-name ${name}`,
    '[preflight] Running pre-flight checks',
  ]
  const failure = [
    `error execution phase preflight: couldn't validate the identity of the API Server: could not find a JWS signature in the cluster-info ConfigMap for token ID "${hex.slice(0, 6)}"`,
    'To see the stack trace of this error execute with --v=5 or higher',
    'cc_scripts_user.py[WARNING]: Failed to run module scripts_user (scripts in /var/lib/cloud/instance/scripts)',
  ]
  const end = hasFault(guest.vm, 'join-fails') ? failure : isDone ? ['This node has joined the cluster:'] : []
  const told = address ? [...join, ...end] : []
  return [...boot, ...told.map((text) => `[    9.000000] cloud-init[912]: ${text}`)].map(
    (text) => `${text}\r`,
  )
}

function launcherLogOf({vmi: {metadata, status}}: Guest): string[] {
  const said = ['Connected to libvirt daemon', 'Domain defined.']
  if (status?.phase === 'Running') said.push('Domain started.')
  if (status?.phase === 'Failed') said.push('Domain crashed.')
  return said.map((msg) =>
    JSON.stringify({component: 'virt-launcher', level: 'info', msg, name: metadata.name}),
  )
}

export function launcherLogs({pods, vms, vmis, pace}: Pick<Turn, 'pods' | 'vms' | 'vmis' | 'pace'>): LogOf {
  return (key, container, previous) => {
    const pod = pods.get(key)
    const vmi = pod && vmis.get(beside(pod, pod.metadata.annotations?.['kubevirt.io/domain'] ?? ''))
    if (!pod || !vmi || previous) return undefined
    const guest = {vmi, vm: vms.get(vmi.metadata)}
    const {creationTimestamp = ''} = pod.metadata
    // A guest that has migrated does not boot again.
    const isTarget = pod.metadata.name === launcherName(vmi) && vmi.status?.migrationState !== undefined
    const booted = isTarget ? [`${vmi.metadata.name} login:`] : consoleOf(guest, isBootstrapped(guest, pace))
    const start = Math.max(Date.parse(creationTimestamp), Date.parse(phaseSince(vmi) ?? '') || 0)
    const texts = container === CONSOLE.name ? booted : launcherLogOf(guest)
    return {lines: texts.map((text, at) => [start + at, text]), isOver: pod.status?.phase === 'Succeeded'}
  }
}
