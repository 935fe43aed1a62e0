import {expect, test} from 'vitest'
import {unknown} from '../../../src/model/seen.js'
import {ago, condition, flatten, object, TestFleet} from './fleet.js'

const fresh = () => new TestFleet()
const [PROVIDER, KVM] = ['KubevirtCluster/blue', 'KubevirtMachine/w0']
const unready = () => fresh().patch(PROVIDER, {spec: {controlPlaneEndpoint: null}, status: {ready: false}})
const booted = () =>
  fresh()
    .unjoined()
    .patch('Machine/w0', {spec: {providerID: null}})
    .patch(KVM, {spec: {providerID: null}, status: {ready: false}})
    .patch(PROVIDER, {spec: {sshKeys: {dataSecretName: 'keys'}}})
    .patch('VirtualMachine/w0', {
      spec: {
        template: {
          spec: {
            volumes: [{name: 'cloudinitvolume', cloudInitConfigDrive: {secretRef: {name: 'w0-userdata'}}}],
          },
        },
      },
    })

test.each<[string, () => TestFleet, RegExp]>([
  ['no Service yet', () => unready().remove('Service/blue-lb'), /WaitingForService/],
  ['a Service that was lost', () => fresh().remove('Service/blue-lb'), /ServiceNotFound/],
  [
    'a Service that the server refuses',
    () =>
      unready()
        .remove('Service/blue-lb')
        .set(
          PROVIDER,
          condition('LoadBalancerAvailable', 'False', 'Failed', 'exceeded quota: it is forbidden', 0),
        ),
    /^blocked ServiceRefused: .*exceeded quota/,
  ],
  [
    'a load balancer',
    () =>
      unready()
        .patch('Service/blue-lb', {spec: {type: 'LoadBalancer'}})
        .warn('Service/blue-lb', 'AllocationFailed', 'no IPs'),
    /WaitingForLoadBalancer: .*no IPs/,
  ],
  [
    "another's Service",
    () => fresh().patch('Service/blue-lb', {metadata: {labels: null}}),
    /^blocked ServiceNotOurs/,
  ],
  [
    'a Service apart from its VMs',
    () =>
      fresh()
        .patch('Service/blue-lb', {metadata: {namespace: 'edge'}})
        .patch(PROVIDER, {spec: {controlPlaneServiceTemplate: {metadata: {namespace: 'edge'}}}}),
    /^blocked ServiceSelectsNothing: Service edge\/blue-lb .*VMs are in a\b/,
  ],
  [
    'lost keys',
    () => unready().patch(PROVIDER, {spec: {sshKeys: {dataSecretName: 'keys'}}}),
    /^blocked SSHKeysMissing: Secret keys/,
  ],
  [
    'an external manager',
    () => unready().patch(PROVIDER, {metadata: {annotations: {'cluster.x-k8s.io/managed-by': 'x'}}}),
    /WaitingForExternalManager/,
  ],

  ['no VM yet', () => fresh().withoutVm(), /WaitingForVM/],
  [
    'no bootstrap Secret',
    () => fresh().withoutVm().remove('Secret/w0'),
    /WaitingForBootstrapData: .*Secret w0: it does not exist/,
  ],
  [
    'a bootstrap config that waits',
    () =>
      fresh()
        .withoutVm()
        .patch('Machine/w0', {spec: {bootstrap: {dataSecretName: null}}})
        .set('KubeadmConfig/w0', condition('CertificatesAvailable', 'False', 'X', 'no CA')),
    /WaitingForBootstrapData: .*KubeadmConfig w0: no CA/,
  ],
  [
    'a VM that is refused',
    () =>
      fresh()
        .withoutVm()
        .set(KVM, condition('VMProvisioned', 'False', 'VMCreateFailed', 'webhook denied')),
    /^blocked VMCreateFailed: .*webhook denied/,
  ],
  ['a VM that is gone', () => fresh().remove('VirtualMachine/w0'), /^blocked VMNotFound/],
  [
    "a stranger's VM",
    () => fresh().patch('VirtualMachine/w0', {metadata: {labels: null}}),
    /^blocked VMNotOurs/,
  ],
  [
    "a cloud-init volume of the template's own",
    () =>
      fresh()
        .unjoined()
        .patch(KVM, {
          spec: {
            virtualMachineTemplate: {
              spec: {template: {spec: {volumes: [{name: 'mine', cloudInitNoCloud: {}}]}}},
            },
          },
        }),
    /^blocked CloudInitConflict: .*mine/,
  ],
  [
    'a terminal VM',
    () => fresh().patch(KVM, {status: {failureMessage: 'It ended'}}),
    /^blocked VMTerminal: .*It ended/,
  ],
  ['a VM that is up, and not yet recorded', booted, /WaitingForProvider/],
  [
    'a bootstrap that the provider saw unfinished',
    () => booted().set(KVM, condition('BootstrapExecSucceeded', 'False')),
    /BootstrapUnfinished/,
  ],
])('%s', (_, fleet, said) => {
  expect(fleet().why().said).toEqual([expect.stringMatching(said)])
})

test('a cluster name with a dot can never have its Service', () => {
  const fleet = unready().remove('Service/blue-lb')
  fleet.management = JSON.parse(JSON.stringify(fleet.management).replaceAll('"blue"', '"blue.io"'))
  expect(fleet.why().said).toEqual([
    expect.stringMatching(/^blocked ServiceRefused: Service a\/blue.io-lb .*no dot/),
  ])
})

test.each([
  ['unfinished', /^blocked BootstrapUnfinished: .*says so/],
  ['unverifiable', /^unknown BootstrapUnverified: .*says so/],
  ['finished', /WaitingForProvider/],
])('a guest that answers %s', (is, said) => {
  expect(booted().why({}, {bootstrap: () => ({is, message: 'It says so.'})}).said).toEqual([
    expect.stringMatching(said),
  ])
})

test("workers that wait for the control plane share its machine's cause", () => {
  const {blockers} = fresh()
    .set('Cluster/blue', condition('ControlPlaneInitialized', 'False'))
    .starting('cp')
    .set('VirtualMachineInstance/cp', condition('PodScheduled', 'False', 'Unschedulable'))
    .withoutVm()
    .patch('Machine/w0', {spec: {bootstrap: {dataSecretName: null}}})
    .why()
  expect(blockers.map(({reason, cause}) => `${reason} ${cause.reason}`)).toEqual([
    'Unschedulable Unschedulable',
    'WaitingForControlPlaneAvailable Unschedulable',
  ])
})

test('a KubevirtMachine that nothing refers to is judged too', () => {
  const stray = object('infrastructure.cluster.x-k8s.io/v1alpha1', 'KubevirtMachine', 'left', {
    metadata: {creationTimestamp: ago(1)},
  })
  expect(fresh().add(stray).why().said).toEqual([
    expect.stringMatching(/^waiting WaitingForOwner: .*KubevirtMachine left/),
  ])
})

function hiding(fleet, kind, why = 'forbidden') {
  const source = fleet.source()
  const refusal = unknown(why as any, `No ${kind}s for you.`)
  const hide = (method) => (cluster, resource, rest) =>
    resource.kind === kind ? refusal : source[method](cluster, resource, rest)
  return fleet.why({}, {get: hide('get'), list: hide('list')})
}

test('a VM that cannot be read is unknown, never missing and never ticked', () => {
  const {said, tree} = hiding(fresh(), 'VirtualMachine')
  expect(said).toEqual(Array(2).fill('unknown Forbidden: No VirtualMachines for you.'))
  expect(
    flatten(tree)
      .filter(({kind}) => kind === 'VirtualMachine')
      .map(({health}) => health),
  ).toEqual(['unknown', 'unknown'])
})

test('what the provider last recorded stands in for it', () => {
  const fleet = fresh()
    .starting()
    .set(KVM, condition('VMProvisioned', 'False', 'Unschedulable', 'no memory'))
  expect(hiding(fleet, 'VirtualMachine', 'unreachable').said[0]).toMatch(
    /^blocked Unschedulable: no memory\. This is as last recorded/,
  )
})

test('what core last recorded stands in for a Node', () => {
  const fleet = fresh().set('Machine/w0', condition('NodeReady', 'False', 'NodeNotReady', 'no CNI'))
  expect(hiding(fleet, 'Node', 'not-dumped').said).toEqual([
    expect.stringMatching(/^blocked NodeNotReady: .*no CNI/),
  ])
})

test("a host that may not be read is known by its pod's Event", () => {
  const fleet = fresh()
    .set('VirtualMachineInstance/w0', condition('Ready', 'False'))
    .set('Pod/virt-launcher-w0', condition('Ready', 'False'))
    .warn('Pod/virt-launcher-w0', 'NodeNotReady', 'Node is not ready')
  expect(hiding(fleet, 'Node').said[0]).toMatch(/^blocked HostDown: Host host-1/)
})

test('Events that cannot be read are a notice, and hide no fault', () => {
  expect(hiding(fresh().starting(), 'Event')).toMatchObject({
    said: [expect.stringContaining('VMNotReady')],
    notices: [expect.stringContaining('No Events for you')],
  })
})

test('a healthy fleet is asked for no evidence', () => {
  const [fleet, asked] = [new TestFleet(3), new Set()]
  const source = fleet.source()
  const noting = (method) => (cluster, resource, rest) =>
    asked.add(`${cluster.role} ${resource.kind}`) && source[method](cluster, resource, rest)
  fleet.why({}, {get: noting('get'), list: noting('list')})
  expect(asked).toContain('infra VirtualMachineInstance')
  expect(
    [...asked].filter((read) => /Event|Pod|Claim|Secret|Migration|infra Node/.test(read as string)),
  ).toEqual([])
})

test('a VM that `reconcile` has found lost is no ordinary wait, even without a provider ID', () => {
  const lost = condition('VMProvisioned', 'False', 'VMNotFound', undefined, 1)
  expect(new TestFleet().withoutVm().set('KubevirtMachine/w0', lost).why().said).toEqual([
    expect.stringMatching(/^blocked VMNotFound/),
  ])
})
