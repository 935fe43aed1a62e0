import {describe, expect, test, vi} from 'vitest'
import {describe as diagnose} from '../../../src/diagnose/describe.js'
import {subjectsNamed} from '../../../src/diagnose/focus.js'
import {Graph} from '../../../src/fleet/graph.js'
import {HostedClusters, NodePools} from '../../../src/fleet/hypershift.js'
import {ago, condition, flatten, object, TestFleet} from './fleet.js'

const HYPERSHIFT = 'hypershift.openshift.io'
const all = (status, types) => types.split(' ').map((type) => condition(type, status))
const OF_CONTROL_PLANE = [
  ...all('True', 'Available InfrastructureReady KubeAPIServerAvailable EtcdAvailable ValidReleaseInfo'),
  ...all('False', 'Degraded Progressing ClusterVersionUpgradeable ClusterVersionRetrievedUpdates'),
  ...all('False', 'ValidKubeVirtInfraNetworkMTU KubeVirtNodesLiveMigratable ClusterVersionSucceeding'),
  ...all('Unknown', 'ExternalDNSReachable ValidAWSKMSConfig ClusterVersionAvailable AWSEndpointAvailable'),
]
const OF_POOL = [
  ...all('True', 'Ready AllMachinesReady AllNodesHealthy ValidReleaseImage ReconciliationActive'),
  ...all(
    'False',
    'AutoscalingEnabled AutorepairEnabled UpdatingVersion UpdatingConfig ClusterNetworkCIDRConflict',
  ),
]

/** The healthy fleet, with pods for a control plane. */
function hosted(controlPlane, manager) {
  const {apiVersion, kind, metadata} = controlPlane
  const kinds = 'Machine KubevirtMachine KubeadmConfig VirtualMachine VirtualMachineInstance'.split(' ')
  const fleet = new TestFleet()
    .remove(...kinds.map((one) => `${one}/cp`), 'Node/cp', 'KubeadmControlPlane/blue', 'Service/blue-lb')
    .add(controlPlane)
    .patch('Cluster/blue', {
      spec: {controlPlaneRef: {apiGroup: apiVersion.split('/')[0], kind, name: metadata.name}},
    })
    .patch('KubevirtCluster/blue', {metadata: {annotations: {'cluster.x-k8s.io/managed-by': manager}}})
  return fleet.patch('KubevirtMachine/w0', {spec: {virtualMachineBootstrapCheck: {checkStrategy: 'none'}}})
}

function kamaji() {
  const conditions = all(
    'True',
    'Available KamajiControlPlaneIsReady TenantControlPlaneAddressReady InfrastructureClusterPatched',
  )
  const status = {ready: true, replicas: 2, readyReplicas: 2, conditions}
  return hosted(
    object('controlplane.cluster.x-k8s.io/v1alpha1', 'KamajiControlPlane', 'cp', {
      spec: {replicas: 2},
      status,
    }),
    'kamaji',
  )
}

function cozystack() {
  const fleet = kamaji().patch('Lease/controller-leader-election-capk', {
    metadata: {namespace: 'cozy-cluster-api'},
  })
  const controlPlaneRef = {apiGroup: null, apiVersion: 'controlplane.cluster.x-k8s.io/v1alpha1'}
  return fleet.patch('Cluster/blue', {
    apiVersion: 'cluster.x-k8s.io/v1beta1',
    spec: {controlPlaneRef},
    status: {infrastructureReady: true},
  })
}

const own = (kind, name, spec, conditions) =>
  object(`${HYPERSHIFT}/v1beta1`, kind, name, {metadata: {namespace: 'clusters'}, spec, status: {conditions}})

function hypershift({inPlace = false} = {}) {
  const status = {ready: true, conditions: OF_CONTROL_PLANE}
  const ofPool = {metadata: {annotations: {[`${HYPERSHIFT}/nodePool`]: 'clusters/md'}}}
  const fleet = hosted(object(`${HYPERSHIFT}/v1beta1`, 'HostedControlPlane', 'cp', {status}), 'external')
    .add(own('HostedCluster', 'shop.eu', {infraID: 'blue'}, OF_CONTROL_PLANE))
    .add(own('NodePool', 'md', {clusterName: 'shop.eu', replicas: 1}, OF_POOL))
    .patch('Cluster/blue', {metadata: {annotations: {[`${HYPERSHIFT}/cluster`]: 'clusters/shop.eu'}}})
    .patch('MachineDeployment/md', ofPool)
    .patch('MachineSet/md-1', ofPool)
    .patch('Machine/w0', {spec: {bootstrap: {configRef: null}}})
    .lease('a', 'controller-leader-election-capk', 0)
  if (!inPlace) return fleet
  const ownerReferences = [{...fleet.find('Machine/w0').metadata.ownerReferences[0], name: 'md'}]
  return fleet
    .remove('MachineDeployment/md')
    .patch('MachineSet/md-1', {
      metadata: {name: 'md', ownerReferences: null},
      status: {replicas: 1, readyReplicas: 1},
    })
    .patch('Machine/w0', {metadata: {labels: {'cluster.x-k8s.io/deployment-name': null}, ownerReferences}})
}

describe.each([
  ['HyperShift', hypershift, 'HostedControlPlane/cp'],
  ['HyperShift, upgrading in place', () => hypershift({inPlace: true}), 'HostedControlPlane/cp'],
  ['Kamaji', kamaji, 'KamajiControlPlane/cp'],
  ['Cozystack', cozystack, 'KamajiControlPlane/cp'],
])('%s', (_, fleet, controlPlane) => {
  test('is well', () => {
    const {said, notices, tree} = fleet().why()
    expect([said, notices]).toEqual([[], []])
    expect(flatten(tree).filter(({health}) => health !== 'ready')).toEqual([])
  })

  test("has its worker's fault named", () => {
    expect(fleet().unjoined().why().said).toEqual([expect.stringMatching(/^blocked WaitingForNode/)])
  })

  test('blames a control plane that does not come up, and no machine of it', () => {
    const {blockers} = fleet()
      .withoutVm()
      .patch('Machine/w0', {spec: {bootstrap: {dataSecretName: null}}})
      .set('Cluster/blue', condition('ControlPlaneInitialized', 'False'))
      .set(controlPlane, condition('Available', 'False', 'NotReady', 'etcd has no volume'))
      .why()
    expect(blockers[0].message).toContain('etcd has no volume')
    expect(new Set(blockers.map(({cause}) => `${cause.at.kind}/${cause.at.name}`))).toEqual(
      new Set([controlPlane]),
    )
    expect(JSON.stringify(blockers)).not.toMatch(/control-plane (VM|machine)|of \d Machine/)
  })
})

/** As `why TYPE/NAME -n clusters`, with Cluster API's objects where HyperShift puts them. */
function ask(fleet, resource, name) {
  for (const {metadata} of fleet.management)
    if (metadata.namespace === 'a') metadata.namespace = 'clusters-shop-eu'
  const source = fleet.source()
  const [subject] = subjectsNamed({resource, namespace: 'clusters'}, name, new Graph(source))
  return {subject: `${subject.resource.kind}/${subject.key.name}`, ...diagnose(source, subject)}
}

test('its own kinds are in the tree, once each, with their conditions', () => {
  const drawn = flatten(hypershift().why().tree).filter(({namespace}) => namespace === 'clusters')
  expect(drawn.map(({kind, summary}) => `${kind} ${summary}`)).toEqual([
    'NodePool Ready=True',
    'HostedCluster Available=True',
  ])
})

test('a HostedCluster and a NodePool are found by their own names', () => {
  expect(ask(hypershift(), HostedClusters, 'shop.eu').subject).toBe('Cluster/blue')
  expect(ask(hypershift(), NodePools, 'md').subject).toBe('MachineDeployment/md')
  const bare = ask(hypershift({inPlace: true}).unjoined(), NodePools, 'md')
  expect([bare.subject, bare.blockers.map(({machine}) => machine)]).toEqual(['MachineSet/md', ['w0']])
})

test('what HyperShift refuses is named, also where it has made nothing of it', () => {
  const refused = [condition('ValidReleaseImage', 'False', 'ValidationFailed', 'no such image')]
  const fleet = () => hypershift().add(own('NodePool', 'new', {clusterName: 'shop.eu', replicas: 2}, refused))
  const message = 'HyperShift does not accept NodePool new (ValidReleaseImage=False): no such image.'
  const next = `kubectl describe nodepools.${HYPERSHIFT}/new -n clusters`
  expect(fleet().why().blockers).toMatchObject([{message, next, severity: 'blocked'}])
  expect(ask(fleet(), NodePools, 'new').blockers).toMatchObject([{message}])
  const lone = ask(hypershift().add(own('HostedCluster', 'new', {}, refused)), HostedClusters, 'new')
  expect(lone.blockers).toMatchObject([{reason: 'HostedSpecInvalid', at: {kind: 'HostedCluster'}}])
})

test('a degraded HostedCluster is a blocker, and a NodePool scaled to zero is none', () => {
  const degraded = hypershift().set(
    'HostedCluster/shop.eu',
    condition('Degraded', 'True', 'Unavailable', 'oauth is down'),
  )
  expect(degraded.why().said).toEqual([
    'blocked NotHealthy: HostedCluster shop.eu reports Degraded=True: oauth is down.',
  ])
  const empty = own(
    'NodePool',
    'none',
    {clusterName: 'shop.eu', replicas: 0},
    all('False', 'Ready AllMachinesReady'),
  )
  expect(hypershift().add(empty).why().said).toEqual([])
})

test.each([
  ['HostedCluster/shop.eu', 'true', 'Cluster/blue'],
  ['NodePool/md', ago(-60), 'MachineDeployment/md'],
])('%s is resumed where it was paused', (id, pausedUntil, copy) => {
  const fleet = hypershift()
    .patch(id, {spec: {pausedUntil}})
    .patch(copy, {spec: {paused: true}})
  const [kind, name] = id.split('/')
  const next = `kubectl patch ${kind.toLowerCase()}s.${HYPERSHIFT}/${name} -n clusters --type=merge -p '{"spec":{"pausedUntil":null}}'`
  expect(fleet.why().blockers).toMatchObject([{reason: 'Paused', next}])
  expect(
    hypershift()
      .patch(id, {spec: {pausedUntil: ago(1)}})
      .why().said,
  ).toEqual([])
})

test('a fleet without HyperShift is not asked for it', () => {
  const source = new TestFleet().unjoined().source()
  const spies = [vi.spyOn(source, 'get'), vi.spyOn(source, 'list')]
  diagnose(source, {namespace: 'a'})
  const groups = spies.flatMap(({mock}) => mock.calls.map(([, {group}]) => group))
  expect([groups.includes('kubevirt.io'), groups.includes(HYPERSHIFT)]).toEqual([true, false])
})
