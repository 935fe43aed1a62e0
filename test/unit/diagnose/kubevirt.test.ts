import {describe, expect, test} from 'vitest'
import {ago, condition, object, TestFleet} from './fleet.js'

const [VM, VMI, POD] = ['VirtualMachine/w0', 'VirtualMachineInstance/w0', 'Pod/virt-launcher-w0']
const starting = (minutes?) => new TestFleet().starting('w0', minutes)
const stopped = (runStrategy) =>
  starting()
    .remove(VMI, POD)
    .patch(VM, {spec: {runStrategy}, status: {printableStatus: 'Stopped'}})
const refused = (message, reason = 'FailedCreate') =>
  starting()
    .remove(POD)
    .set(VMI, condition('Synchronized', 'False', reason, message))
const waitingIn = (reason, message, lastState?) =>
  starting().patch(POD, {
    status: {initContainerStatuses: [{name: 'init', state: {waiting: {reason, message}}, lastState}]},
  })
const withVolume = (status) =>
  starting()
    .remove(VMI, POD)
    .patch(VM, {spec: {dataVolumeTemplates: [{metadata: {name: 'disk'}}]}})
    .add(
      object('cdi.kubevirt.io/v1beta1', 'DataVolume', 'disk', {
        metadata: {creationTimestamp: ago(60)},
        status,
      }),
    )
const withClaim = (storageClassName) =>
  starting()
    .patch(VM, {
      spec: {template: {spec: {volumes: [{name: 'root', persistentVolumeClaim: {claimName: 'data'}}]}}},
    })
    .set(
      VM,
      condition('PodScheduled', 'False', 'Unschedulable', 'pod has unbound immediate PersistentVolumeClaims'),
    )
    .add(
      object('v1', 'PersistentVolumeClaim', 'data', {spec: {storageClassName}, status: {phase: 'Pending'}}),
      object('storage.k8s.io/v1', 'StorageClass', 'fast'),
    )
const evacuating = (minutes) =>
  new TestFleet()
    .patch(VMI, {status: {evacuationNodeName: 'host-1'}})
    .set(
      VMI,
      condition('LiveMigratable'),
      condition('EvictionRequested', 'True', undefined, undefined, minutes),
    )
const migration = (name, phase, minutes) =>
  object('kubevirt.io/v1', 'VirtualMachineInstanceMigration', name, {
    spec: {vmiName: 'w0'},
    status: {
      phase,
      migrationState: {
        endTimestamp: ago(minutes),
        failureReason: phase === 'Failed' ? 'too slow' : undefined,
      },
    },
  })
const onDeadHost = (fleet, name) =>
  fleet
    .set(`VirtualMachineInstance/${name}`, condition('Ready', 'False'))
    .set('Node/host-1', condition('Ready', 'Unknown', 'NodeStatusUnknown', 'Kubelet stopped'))

test('a healthy fleet has no blocker and no notice', () => {
  expect(new TestFleet(2).why()).toMatchObject({said: [], notices: [], exit: 0})
})

test.each<[string, () => TestFleet, RegExp]>([
  [
    'a VM that has only just begun',
    () => starting(1),
    /^waiting VMNotReady: VMI a\/w0 is not ready \(Starting\)/,
  ],
  ['one that began an hour ago', starting, /^blocked VMNotReady/],
  ['Halted', () => stopped('Halted'), /^blocked VMStopped: .*Halted/],
  ['Manual', () => stopped('Manual'), /^blocked VMStopped: .*Manual/],
  [
    'RerunOnFailure after a power-off',
    () => stopped('RerunOnFailure'),
    /^blocked VMStopped: .*RerunOnFailure/,
  ],
  [
    'Once, ended',
    () =>
      starting()
        .patch(VM, {spec: {runStrategy: 'Once'}})
        .patch(VMI, {status: {phase: 'Failed'}}),
    /VMStopped: .*Once/,
  ],
  [
    'a start that was asked for',
    () => stopped('Manual').patch(VM, {status: {stateChangeRequests: [{action: 'Start'}]}}),
    /VMNotReady/,
  ],
  [
    'two run strategies',
    () => new TestFleet().patch(VM, {spec: {running: true}}),
    /^blocked InvalidRunStrategy/,
  ],
  [
    'a pause for a full volume',
    () =>
      new TestFleet()
        .set(VMI, condition('Ready', 'False'), condition('Paused', 'True', 'PausedIOError', 'IO error'))
        .warn(VMI, 'IOerror', 'no space on root'),
    /^blocked VMPaused: .*IO error\. no space on root/,
  ],
  [
    'a quota',
    () => refused('pods "x" is forbidden: exceeded quota: small, requested: cpu=2'),
    /^blocked QuotaExceeded: ResourceQuota a\/small .*cpu=2/,
  ],
  [
    'an admission webhook',
    () => refused('admission webhook "policy" denied the request'),
    /^blocked VMStartFailed: .*"policy" denied/,
  ],
  [
    'a missing network',
    () => refused('failed to locate network attachment definition a/blue'),
    /^blocked NetworkNotFound: .*a\/blue/,
  ],
  [
    'a missing claim',
    () => refused('PVC a/data does not exist', 'FailedPvcNotFound'),
    /^blocked VolumeNotFound: .*a\/data/,
  ],
  [
    'a missing storage class',
    () => withClaim('slow'),
    /^blocked StorageClassNotFound: StorageClass slow, which claim data/,
  ],
  [
    'a claim that is not provisioned',
    () => withClaim('fast').warn('PersistentVolumeClaim/data', 'ProvisioningFailed', 'pool is full'),
    /^blocked ClaimPending: .*pool is full/,
  ],
  [
    'an image',
    () => waitingIn('ImagePullBackOff', 'Back-off').warn(POD, 'Failed', 'Failed to pull image: denied'),
    /^blocked ImagePullFailed: .*denied/,
  ],
  [
    'an init container',
    () => waitingIn('CrashLoopBackOff', '', {terminated: {reason: 'OOMKilled', exitCode: 137}}),
    /^blocked LauncherFailing: Container init .*OOMKilled/,
  ],
  [
    'no sandbox',
    () => starting().warn(POD, 'FailedCreatePodSandBox', 'no addresses left'),
    /^blocked PodNetworkFailed: .*no addresses left/,
  ],
  [
    'a mount',
    () => starting().warn(POD, 'FailedAttachVolume', 'Multi-Attach error'),
    /^blocked MountFailed: .*Multi-Attach/,
  ],
  [
    'lost user data',
    () => starting().warn(POD, 'FailedMount', 'secret "w0-userdata" not found'),
    /^blocked UserDataNotFound/,
  ],
  [
    'crashes',
    () => starting().patch(VM, {status: {startFailure: {consecutiveFailCount: 3}}}),
    /^blocked CrashLoop: .*3 failures/,
  ],
  [
    'an import under way',
    () => withVolume({phase: 'ImportInProgress', progress: '42%'}),
    /^waiting DVNotReady: .*42% done/,
  ],
  [
    'an import that fails',
    () =>
      withVolume({
        phase: 'ImportInProgress',
        conditions: [condition('Running', 'False', 'Error', 'HTTP 404')],
      }),
    /^blocked DVFailed: .*404/,
  ],
  [
    'an import without its image',
    () => withVolume({conditions: [condition('Running', 'False', 'ImagePullFailed', 'unknown')]}),
    /^blocked DVImagePullFailed/,
  ],
  ['an import that has not begun', () => withVolume({phase: 'Pending'}), /^blocked DVPending/],
  ['a volume that waits for its pod', () => withVolume({phase: 'WaitForFirstConsumer'}), /VMNotReady/],
  [
    'a dead host',
    () => onDeadHost(new TestFleet(), 'w0'),
    /^blocked HostDown: Host host-1 .*Kubelet stopped/,
  ],
  [
    'a dead virt-handler',
    () =>
      starting()
        .patch(VMI, {status: {nodeName: 'host-1'}})
        .patch('Node/host-1', {metadata: {labels: {'kubevirt.io/schedulable': 'false'}}}),
    /^blocked VirtHandlerDown: .*host-1/,
  ],
  [
    'a launcher that does not end',
    () => new TestFleet().set(VMI, condition('Ready', 'False')).deleting(POD, 60, []),
    /^blocked LauncherStuck: Pod a\/virt-launcher-w0/,
  ],
  ['a migration', () => evacuating(1), /^waiting Migrating/],
  [
    'a migration that fails',
    () => evacuating(60).add(migration('m1', 'Failed', 50)),
    /^blocked MigrationFailing: .*too slow/,
  ],
  [
    'a failure before the last success',
    () => evacuating(1).add(migration('m1', 'Failed', 50), migration('m2', 'Succeeded', 40)),
    /^waiting Migrating/,
  ],
  [
    'an eviction by drain',
    () => evacuating(1).patch(VMI, {spec: {evictionStrategy: 'External'}}),
    /^waiting Draining: Node w0 .*leave host host-1/,
  ],
  [
    'one that would not start again',
    () =>
      evacuating(1)
        .patch(VMI, {spec: {evictionStrategy: 'External'}})
        .patch(VM, {spec: {runStrategy: 'Halted'}}),
    /^blocked VMWouldNotRestart/,
  ],
  [
    'one under Once, which gets a new VMI when its own is deleted',
    () =>
      evacuating(1)
        .patch(VMI, {spec: {evictionStrategy: 'External'}})
        .patch(VM, {spec: {runStrategy: 'Once'}}),
    /^waiting Draining/,
  ],
  [
    'one that would cost etcd its quorum',
    () =>
      evacuating(1)
        .patch(VMI, {spec: {evictionStrategy: 'External'}})
        .patch('Machine/w0', {metadata: {labels: {'cluster.x-k8s.io/control-plane': ''}}})
        .patch('KubeadmControlPlane/blue', {spec: {replicas: 2}})
        .patch('MachineDeployment/md', {spec: {replicas: 0}}),
    /^waiting QuorumAtRisk: .*1 of the 2 members/,
  ],
  [
    'a VMI that is gone before its VM has noticed',
    () => new TestFleet().remove(VMI),
    /^waiting VMNotReady: .*no VMI/,
  ],
  [
    'no address',
    () =>
      starting()
        .patch(VMI, {status: {phase: 'Running'}})
        .set(VMI, condition('Ready'))
        .set(VM, condition('Ready')),
    /^blocked WaitingForAddress: .*no guest agent/,
  ],
])('%s', (_, fleet, said) => {
  expect(fleet().why().said).toEqual([expect.stringMatching(said)])
})

describe('the present beats the past', () => {
  const unschedulable = () =>
    starting()
      .set(VMI, condition('PodScheduled', 'False', 'Unschedulable', 'old selector'))
      .set(POD, condition('PodScheduled', 'False', 'Unschedulable', 'old selector'))

  test('a stopped VM is stopped, whatever it once failed at', () => {
    const fleet = stopped('Halted').patch(VM, {status: {startFailure: {consecutiveFailCount: 5}}})
    expect(fleet.why().said).toEqual([expect.stringContaining('VMStopped')])
  })

  test('a refusal now comes before earlier crashes', () => {
    const fleet = refused('exceeded quota: small').patch(VM, {
      status: {startFailure: {consecutiveFailCount: 5}},
    })
    expect(fleet.why().said).toEqual([expect.stringContaining('QuotaExceeded')])
  })

  test('the newest Event beats a stale condition', () => {
    const fleet = unschedulable()
      .warn(POD, 'FailedScheduling', 'no memory', 2)
      .warn(POD, 'FailedScheduling', 'no disk', 20)
    expect(fleet.why().said).toEqual([expect.stringMatching(/Unschedulable: .*no memory/)])
  })

  test('an Event of an earlier object of that name counts for nothing', () => {
    const {blockers} = unschedulable().warn(POD, 'FailedScheduling', 'no memory', 2, 'earlier').why()
    expect(JSON.stringify(blockers)).not.toContain('no memory')
  })

  test('a warning from before the sandbox stood is past', () => {
    const fleet = starting()
      .warn(POD, 'FailedMount', 'timed out')
      .set(POD, condition('PodReadyToStartContainers'))
    expect(fleet.why().said).toEqual([expect.stringContaining('VMNotReady')])
  })
})

test('twenty machines on a dead host are one cause, with a blocker each', () => {
  const fleet = new TestFleet(20)
  for (let at = 0; at < 20; at++) onDeadHost(fleet, `w${at}`)
  const {blockers} = fleet.why()
  expect(blockers).toHaveLength(20)
  for (const {cause} of blockers)
    expect(cause).toMatchObject({id: 1, reason: 'HostDown', at: {name: 'host-1'}, victims: 20})
})

test('machines behind one quota are one cause, and another fault is another', () => {
  const fleet = new TestFleet(3)
    .starting('w2')
    .patch('VirtualMachine/w2', {spec: {runStrategy: 'Halted'}})
    .remove('VirtualMachineInstance/w2')
  for (const name of ['w0', 'w1'])
    fleet
      .starting(name)
      .set(
        `VirtualMachineInstance/${name}`,
        condition(
          'Synchronized',
          'False',
          'FailedCreate',
          `pods "${name}" is forbidden: exceeded quota: small`,
        ),
      )
  expect(fleet.why().blockers.map(({machine, cause}) => `${machine} ${cause.id}`)).toEqual([
    'w2 1',
    'w0 2',
    'w1 2',
  ])
})

test.each([
  [2, 'waiting'],
  [30, 'blocked'],
])('a VM that says Ready without a VMI, and whose Node went silent %i minutes ago, is %s', (minutes, is) => {
  const silent = condition('Ready', 'Unknown', 'NodeStatusUnknown', undefined, minutes)
  expect(new TestFleet().remove(VMI, POD).set('Node/w0', silent).why().said).toEqual([
    `${is} VMNotReady: VM a/w0 is not ready (it has no VMI).`,
  ])
})

test.each<[string, (fleet: TestFleet) => TestFleet]>([
  ['backs off', (fleet) => fleet.remove(VMI, POD).patch(VM, {status: {printableStatus: 'CrashLoopBackOff'}})],
  ['tries again', (fleet) => fleet],
  ['waits for a mount', (fleet) => fleet.warn(POD, 'FailedAttachVolume', 'Multi-Attach error', 0)],
  ['ends its launcher', (fleet) => fleet.deleting(POD, 0)],
  ['lets go of its VMI', (fleet) => fleet.deleting(VMI, 0, ['kubevirt.io/virtualMachineControllerFinalize'])],
])('a VM that has crashed once is in its loop while it %s', (_, stage) => {
  const crashed = new TestFleet()
    .starting('w0', 0)
    .patch(VM, {status: {startFailure: {consecutiveFailCount: 1}}})
  expect(stage(crashed).why().said).toEqual([expect.stringMatching(/^blocked CrashLoop/)])
})
