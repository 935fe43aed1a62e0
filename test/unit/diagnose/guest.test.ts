import {expect, test} from 'vitest'
import {decodeLog} from '../../../src/model/log-lines.js'
import {present, unknown} from '../../../src/model/seen.js'
import {ago, condition, TestFleet} from './fleet.js'

const BOOT = '[    0.000000] Linux version 6.8.0-45-generic'
const PREFLIGHT = '[   20.1] cloud-init[900]: [preflight] Running pre-flight checks'
const JOINED = '[   40.1] cloud-init[900]: This node has joined the cluster:'
const JOIN_ERROR =
  "[  320.1] cloud-init[900]: error execution phase preflight: couldn't validate the identity of the API Server"
const SCRIPT_ERROR =
  'cc_scripts_user.py[WARNING]: Failed to run module scripts_user (scripts in /var/lib/cloud)'
const OOM = '[ 90.0] Out of memory: Killed process 812 (kubelet) total-vm:1kB'
const PANIC = '[ 1.2] Kernel panic - not syncing: VFS: Unable to mount root fs on unknown-block(0,0)'

function why(fleet, lines, read = () => present(decodeLog(Buffer.from(lines.join('\r\n'))))) {
  fleet.patch('Pod/virt-launcher-w0', {spec: {initContainers: [{name: 'guest-console-log'}]}})
  const asked = []
  const result = fleet.why({}, {log: (log) => asked.push(log) && read()})
  return {...result, asked, reasons: result.blockers.map(({reason}) => reason)}
}
const unjoined = () => new TestFleet().unjoined()
const silent = () =>
  new TestFleet().set('Node/w0', condition('Ready', 'Unknown', 'NodeStatusUnknown', undefined, 30))

// reason, what fails, and what overcomes it
test.each([
  [
    'NoBootableDisk',
    ['Booting from Hard Disk...', 'Boot failed: not a bootable disk', 'No bootable device.'],
    BOOT,
  ],
  [
    'NoBootableDisk',
    ['BdsDxe: No bootable option or device was found.'],
    'BdsDxe: starting Boot0001 "UEFI Misc Device"',
  ],
  ['KernelPanic', [BOOT, PANIC], BOOT],
  ['GuestDiskFull', [PREFLIGHT, 'write /var/lib/containerd/x: no space left on device'], JOINED],
  ['GuestOutOfMemory', [PREFLIGHT, OOM], JOINED],
  [
    'IgnitionFailed',
    ['[ 4.1] ignition[601]: Ignition failed: failed to create files', 'Entering emergency mode.'],
    BOOT,
  ],
  [
    'IgnitionWaiting',
    ['[ 4.1] ignition[601]: GET error: Get "https://localhost/ignition": i/o timeout'],
    'ignition[601]: GET result: OK',
  ],
  ['EmergencyShell', ['You are in emergency mode. After logging in, type "journalctl -xb"'], 'w0 login:'],
  [
    'NoDHCPLease',
    [BOOT, 'dhclient[400]: No DHCPOFFERS received.'],
    'dhclient[400]: DHCPACK of 127.20.1.1 from 127.20.0.1',
  ],
  ['KubeadmJoinFailed', [PREFLIGHT, JOIN_ERROR], PREFLIGHT],
  ['KubeadmJoinFailed', [PREFLIGHT, JOIN_ERROR, SCRIPT_ERROR, BOOT], JOINED],
  [
    'KubeadmInitFailed',
    [
      '[init] Using Kubernetes version: v1.34.1',
      PREFLIGHT,
      'error: error execution phase wait-control-plane: timed out',
    ],
    'Your Kubernetes control-plane has initialized successfully!',
  ],
  ['TalosFailed', ['[ 8.0] [talos] entering maintenance service'], '[ 99.0] [talos] boot sequence: done: 9s'],
  ['CloudInitFailed', ['util.py[WARNING]: Failed loading yaml blob. Invalid format at line 9'], JOINED],
  ['CloudInitFailed', [SCRIPT_ERROR], PREFLIGHT],
])('%s, until it is overcome: %j', (reason, lines, recovery) => {
  expect(why(unjoined(), lines).said).toEqual([expect.stringMatching(`^blocked ${reason}: `)])
  expect(why(unjoined(), [...lines, recovery]).reasons).toEqual(['WaitingForNode'])
})

test("quotes kubeadm's checks, and suggests the whole log", () => {
  const checks = ['NumCPU]: the number of available CPUs 1 is less than 2', 'Swap]: swap is on']
  const lines = [
    'error execution phase preflight: Some fatal errors occurred:',
    ...checks.map((text) => `[ERROR ${text}`),
  ]
  const {blockers} = why(
    unjoined(),
    lines.map((text) => `${ago(7)} [ 9.1] cloud-init[9]: \t${text}`),
  )
  expect(blockers).toMatchObject([
    {
      message: `kubeadm join has failed in VMI a/w0: [ERROR ${checks[0]}.`,
      since: ago(7).replace('.000', ''),
      next: 'kubectl capk logs machine/w0 --tail=100 -n a',
      evidence: lines.map((message) => ({source: 'console', message})),
    },
  ])
})

test.each([
  [['Memory cgroup out of memory: Killed process 7 (java)']],
  [['eth0: DHCPv4 address 127.20.1.1/16', 'dhcp4 (eth1): request timed out']],
  [[JOINED, SCRIPT_ERROR]],
  [['[WARNING FileExisting-socat]: socat not found in system path']],
])('%j is no failure', (lines) => expect(why(unjoined(), lines).reasons).toEqual(['WaitingForNode']))

test('a guest that has only just started may still get its lease', () => {
  const fleet = unjoined().set(
    'VirtualMachineInstance/w0',
    condition('Ready', 'True', undefined, undefined, 1),
  )
  expect(why(fleet, ['udhcpc: no lease, failing']).said).toEqual([
    expect.stringMatching(/^waiting NoDHCPLease/),
  ])
})

test('only what can end a guest, and came shortly before, explains a silent Node', () => {
  expect(why(silent(), [JOINED, `${ago(31)} ${PANIC}`]).reasons).toEqual(['KernelPanic'])
  expect(why(silent(), [JOINED, `${ago(31)} ${OOM}`]).reasons).toEqual(['GuestOutOfMemory'])
  expect(why(silent(), [`${ago(300)} ${OOM}`, `${ago(31)} ${JOIN_ERROR}`]).reasons).toEqual([
    'NodeReadyUnknown',
  ])
})

test('overlapping ranges are the cause of a failed join', () => {
  const fleet = unjoined().patch('Cluster/blue', {
    spec: {clusterNetwork: {pods: {cidrBlocks: ['127.20.0.0/16']}}},
  })
  expect(why(fleet, [JOIN_ERROR]).reasons).toEqual(['NetworkOverlap'])
})

test('asks for no log of a machine that is well, or whose VM is not up', () => {
  expect(why(new TestFleet(), [PANIC]).asked).toEqual([])
  expect(why(new TestFleet().starting(), [PANIC]).asked).toEqual([])
})

test('does not ask a dead host for a log', () => {
  const {reasons, asked} = why(silent().set('Node/host-1', condition('Ready', 'Unknown')), [PANIC])
  expect([reasons, asked]).toEqual([['HostDown'], []])
})

test('says that a console could not be read', () => {
  const {reasons, notices} = why(unjoined(), [], () => unknown('forbidden', 'Cannot get pods/log.'))
  expect([reasons, notices]).toEqual([
    ['WaitingForNode'],
    ['Part of the answer is missing. Cannot get pods/log.'],
  ])
})

test('a Node that is Ready before its machine has a provider ID outweighs errors on the console', () => {
  const joined = () =>
    new TestFleet()
      .patch('Machine/w0', {spec: {providerID: null}, status: {nodeRef: null}})
      .patch('KubevirtMachine/w0', {spec: {providerID: null}, status: {ready: false}})
      .lease('capk-system', 'controller-leader-election-capk', 30)
  expect(why(joined(), [SCRIPT_ERROR]).reasons).toEqual(['ControllerDown'])
  expect(why(joined().remove('Node/w0'), [SCRIPT_ERROR]).reasons).toEqual(['CloudInitFailed'])
  // A control-plane machine's kubelet registers before its etcd member is added.
  expect(why(joined(), [PREFLIGHT, JOIN_ERROR]).reasons).toEqual(['KubeadmJoinFailed'])
  const unfinished = joined().set('KubevirtMachine/w0', condition('BootstrapExecSucceeded', 'False'))
  expect(why(unfinished, [SCRIPT_ERROR]).reasons).toEqual(['CloudInitFailed'])
})
