import {expect, test} from 'vitest'
import {ago, CAPI, condition, object, TestFleet} from './fleet.js'

const fresh = () => new TestFleet()
const node = (name, providerID?, address?, status = 'True') =>
  object('v1', 'Node', name, {
    spec: {providerID},
    status: {addresses: address && [{type: 'InternalIP', address}], conditions: [condition('Ready', status)]},
  })
const silent = (minutes = 60) =>
  fresh().set('Node/w0', condition('Ready', 'Unknown', 'NodeStatusUnknown', 'Kubelet stopped', minutes))
const restarted = (fleet) =>
  fleet.patch('VirtualMachineInstance/w0', {metadata: {creationTimestamp: ago(59)}})
const ranges = (fleet, pods, services = '127.200.0.0/16') =>
  fleet.patch('Cluster/blue', {
    spec: {
      controlPlaneEndpoint: {host: '127.96.0.9'},
      clusterNetwork: {pods: {cidrBlocks: [pods]}, services: {cidrBlocks: [services]}},
    },
  })
const pool = (...ids) =>
  object(CAPI, 'MachinePool', 'pool', {
    spec: {clusterName: 'blue', replicas: ids.length, providerIDList: ids},
    status: {readyReplicas: ids.length},
  })

test.each<[string, () => TestFleet, RegExp]>([
  ['a Node that has not joined', () => fresh().unjoined(), /^blocked WaitingForNode: .*Node w0/],
  ['one that was deleted', () => fresh().remove('Node/w0'), /^blocked NodeNotFound/],
  [
    'one that is not ready',
    () => fresh().set('Node/w0', condition('Ready', 'False', 'KubeletNotReady', 'no CNI')),
    /^blocked NodeNotReady: .*no CNI/,
  ],
  ['one that has just gone silent', () => silent(1), /^waiting NodeReadyUnknown/],
  [
    'pressure',
    () => fresh().set('Node/w0', condition('DiskPressure')),
    /^blocked NodeUnhealthy: .*DiskPressure=True/,
  ],
  [
    'a taint',
    () =>
      fresh().patch('Node/w0', {spec: {taints: [{key: 'node.cloudprovider.kubernetes.io/uninitialized'}]}}),
    /TaintLeftOn: .*cloud controller/,
  ],
  [
    'no provider ID',
    () => fresh().patch('Node/w0', {spec: {providerID: null}}),
    /WaitingForProvider: Node w0 has joined/,
  ],
  ['no reference yet', () => fresh().patch('Machine/w0', {status: {nodeRef: null}}), /WaitingForNodeRef/],
  [
    'two Nodes with one ID',
    () => fresh().addToWorkload(node('twin', 'kubevirt://w0')),
    /^blocked DuplicateProviderID: .*w0, twin/,
  ],
  [
    'another ID',
    () => fresh().patch('Node/w0', {spec: {providerID: 'other://1'}}),
    /^blocked ProviderIDMismatch: .*other:\/\/1, not kubevirt:\/\/w0\.$/,
  ],
  [
    'an ID in other letters',
    () => fresh().unjoined().addToWorkload(node('n', 'KubeVirt://w0')),
    /ProviderIDMismatch: Node n .*only in letter case/,
  ],
  [
    'an ID with other slashes',
    () => fresh().unjoined().addToWorkload(node('n', 'kubevirt:///w0')),
    /only in slashes/,
  ],
  [
    'an ID with a namespace',
    () => fresh().unjoined().addToWorkload(node('n', 'kubevirt://a/w0')),
    /before the last slash/,
  ],
  [
    "the VM's address under its full DNS name",
    () =>
      fresh()
        .unjoined()
        .addToWorkload(node('w0.example.com', undefined, '127.20.1.1')),
    /^blocked NodeNameMismatch: Node w0.example.com has the VM's address 127.20.1.1, .*named w0/,
  ],
  ['a restart from a containerDisk', () => restarted(silent()), /^blocked DiskLost: .*lost its disk/],
  ['a Node that came back after it, and failed later', () => restarted(silent(20)), /NodeReadyUnknown/],
  [
    'a restart from a claim',
    () =>
      restarted(silent()).patch('VirtualMachine/w0', {
        spec: {template: {spec: {volumes: [{name: 'root', dataVolume: {name: 'x'}}]}}},
      }),
    /NodeReadyUnknown/,
  ],
  [
    'a silent Node on a dead host',
    () => silent().set('Node/host-1', condition('Ready', 'Unknown')),
    /^blocked HostDown/,
  ],
  [
    'a pod range that holds the VMs',
    () => ranges(silent(), '127.16.0.0/12'),
    /^blocked NetworkOverlap: .*pod range 127.16.0.0\/12 .*pod range 127.20.0.0\/16/,
  ],
  [
    'a Service range that holds the endpoint',
    () => ranges(silent(), '127.64.0.0/16', '127.96.0.0/12'),
    /NetworkOverlap: .*Service range 127.96.0.0\/12 .*127.96.0.9/,
  ],
  ['ranges that are apart', () => ranges(silent(), '127.64.0.0/16'), /NodeReadyUnknown/],
  ['a range that is none', () => ranges(silent(), 'x/y', '127.0.0.0/-1'), /NodeReadyUnknown/],
  [
    'a pool that lacks a Node',
    () => fresh().add(pool('p://0', 'p://1')).addToWorkload(node('p0', 'p://0')),
    /WaitingForNodes: MachinePool pool has 1 of 2/,
  ],
  [
    "a pool's Node",
    () =>
      fresh()
        .add(pool('p://0'))
        .addToWorkload(node('p0', 'p://0', undefined, 'False')),
    /NodeNotReady: Node p0/,
  ],
  [
    'a pool whose ID nearly matches',
    () => fresh().add(pool('p://a')).addToWorkload(node('p0', 'P://a')),
    /ProviderIDMismatch: Node p0/,
  ],
  [
    "another scale set's index",
    () => fresh().add(pool('p://a/0')).addToWorkload(node('p0', 'p://b/0')),
    /WaitingForNodes/,
  ],
])('%s', (_, fleet, said) => {
  expect(fleet().why().said).toEqual([expect.stringMatching(said)])
})

test('a Node with the right ID may have any name', () => {
  const fleet = fresh()
    .patch('Machine/w0', {status: {nodeRef: {name: 'w0.example.com'}}})
    .patch('Node/w0', {metadata: {name: 'w0.example.com'}})
  expect(fleet.why().said).toEqual([])
})

test('ranges that overlap are no fault while the Nodes are ready', () => {
  expect(ranges(fresh(), '127.16.0.0/12').why().said).toEqual([])
})

test('masquerade gives every Node one address, which is one cause', () => {
  const fleet = new TestFleet(2)
  for (const {status} of fleet.workload) status.addresses[0].address = '10.0.2.2'
  const {said, blockers} = fleet.why()
  expect(said).toEqual(
    Array(3).fill(expect.stringMatching(/^blocked SharedNodeAddress: 3 Nodes share the address 10.0.2.2/)),
  )
  expect(blockers[0].cause.victims).toBe(3)
})

test('machines that have not joined do not each look at every Node', () => {
  const nodesSeen = (workers) => {
    const fleet = new TestFleet(workers)
    for (let at = 0; at < workers; at += 2) fleet.unjoined(`w${at}`)
    const source: any = fleet.source()
    let count = 0
    const list = (cluster, resource, query) => {
      const listed = source.list(cluster, resource, query)
      if (resource.kind === 'Node') count += listed.value.length
      return listed
    }
    expect(fleet.why({}, {list}).blockers).toHaveLength(workers / 2)
    return count
  }
  expect(nodesSeen(40)).toBeLessThanOrEqual(2 * nodesSeen(20))
})
