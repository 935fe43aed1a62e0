import {afterAll, beforeAll, describe, expect, onTestFinished, test, vi} from 'vitest'
import {microTime} from '../../../src/engine/lease.js'
import {RIVAL_LEASES} from '../../../src/engine/rival-watch.js'
import {Budgets} from '../../../src/fleet/kinds.js'
import {KubevirtMachines} from '../../../src/model/capk.js'
import {Clusters, Machines, UNINITIALIZED_TAINT} from '../../../src/model/cluster-api.js'
import {Leases, Nodes} from '../../../src/model/core.js'
import {VirtualMachines} from '../../../src/model/kubevirt.js'
import {
  capk,
  evict,
  type Fleet,
  INFRA_NAMESPACE,
  infraSecret,
  Running,
  stageFaults,
  startCapk,
  startFaultProxy,
  startFleet,
} from '../../support/index.js'
import {described, flatten, reasonsOf} from './support.js'

// fault, reason, exit code, the kind and cluster at fault, and what the message or the evidence must say
const STAGED = [
  ['unschedulable', 'Unschedulable', 1, 'infra VirtualMachineInstance', /FailedScheduling/],
  ['image-pull', 'ImagePullFailed', 1, 'infra VirtualMachineInstance', /\w-init ImagePullBackOff/],
  ['import-fails', 'DVFailed', 1, 'infra DataVolume', /no space left on device/],
  ['import-image-pull', 'DVImagePullFailed', 1, 'infra DataVolume', /manifest unknown/],
  ['import-slow', 'DVNotReady', 3, 'infra DataVolume', /42.00% done/],
  ['crash-loop', 'CrashLoop', 1, 'infra VirtualMachine', /The VirtualMachineInstance crashed/],
  ['quota', 'QuotaExceeded', 1, 'infra ResourceQuota', /exceeded quota/],
  ['no-storage-class', 'StorageClassNotFound', 1, 'infra StorageClass', /does not exist/],
  ['disk-full', 'VMPaused', 1, 'infra VirtualMachineInstance', /IO error/],
  ['no-ip', 'WaitingForAddress', 3, 'infra VirtualMachineInstance', /has no address/],
  ['bootstrap-hangs', 'BootstrapUnfinished', 3, 'infra VirtualMachineInstance', /bootstrap-success.complete/],
  ['no-node', 'WaitingForNode', 3, 'workload Node', /has not joined/],
] as const

const EXPIRED = {notBefore: new Date('2020-01-01'), notAfter: new Date('2020-01-02')}

let fleet: Fleet
const why = (...args: string[]) =>
  capk(['describe', '--timeout=60s', '--request-timeout=60s', ...args], {
    kubeconfig: fleet.management.product,
  })
const look = (kind, namespace, name?) => described(fleet.management.admin, kind, namespace, name)
const machinesIn = async (namespace) => (await fleet.management.client.list(Machines, {namespace})).items
const workersOf = async (namespace) =>
  (await machinesIn(namespace)).filter(({metadata}) => metadata.name.includes('-md-'))
const blockerOf = async ({metadata}) => (await look('Machine', metadata.namespace, metadata.name)).blockers[0]
const vmOf = ({metadata}) => ({namespace: INFRA_NAMESPACE, name: metadata.name})
const shell = (command) => new Running('bash', ['-c', command], {kubeconfig: fleet.management.admin}).ended

/** Patches an object for the length of one test. */
async function patched(cluster, resource, key, patch, undo) {
  await cluster.client.patch(resource, key, patch)
  onTestFinished(() => cluster.client.patch(resource, key, undo))
}

async function lease(rival, renewedAgoMs) {
  const spec = {
    holderIdentity: `${rival}-0`,
    leaseDurationSeconds: 600,
    renewTime: microTime(new Date(Date.now() - renewedAgoMs)),
  }
  await fleet.management.apply({
    apiVersion: 'coordination.k8s.io/v1',
    kind: 'Lease',
    metadata: RIVAL_LEASES[rival],
    spec,
  })
  onTestFinished(() => fleet.management.client.delete(Leases, RIVAL_LEASES[rival]))
}

async function guardedPod({metadata: {name: nodeName}}) {
  const metadata = {namespace: 'default', name: `db-${nodeName}`, labels: {app: nodeName}}
  const pod = {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata,
    spec: {nodeName, containers: [{name: 'db', image: 'localhost/db'}]},
  }
  const budget = (name, app) => ({
    apiVersion: 'policy/v1',
    kind: 'PodDisruptionBudget',
    metadata: {namespace: 'default', name},
    spec: {minAvailable: 1, selector: {matchExpressions: [{key: 'app', operator: 'In', values: [app]}]}},
    status: {
      observedGeneration: 1,
      disruptionsAllowed: 0,
      currentHealthy: 1,
      desiredHealthy: 1,
      expectedPods: 1,
    },
  })
  await fleet.workload.apply([
    budget('another', 'other'),
    budget(metadata.name, nodeName),
    {...pod, status: {phase: 'Running', conditions: [{type: 'Ready', status: 'True'}]}},
  ])
  return metadata
}

beforeAll(async () => {
  fleet = await startFleet({infra: 'both'})
  for (const [fault] of STAGED) {
    const persistent = fault.startsWith('import')
    await fleet.addCluster({
      name: fault,
      namespace: 'stuck',
      workers: 0,
      persistent,
      faults: {controlPlane: [fault]},
    })
  }
  await fleet.addCluster({
    name: 'pending',
    namespace: 'lb',
    serviceType: 'LoadBalancer',
    faults: {service: ['no-address']},
  })
  await fleet.addCluster({name: 'blue', namespace: 'well', workers: 3, persistent: true})
  await fleet.addCluster({name: 'spent', namespace: 'spent', workers: 4})
  await fleet.addCluster({
    name: 'local',
    namespace: 'central',
    central: true,
    workers: 0,
    faults: {controlPlane: ['unschedulable']},
  })
  const controller = startCapk(['reconcile', '-A', '--watch'], {kubeconfig: fleet.management.admin})
  try {
    const reach = (read, wanted) =>
      vi.waitFor(async () => expect(await read()).toEqual(wanted), {timeout: 150_000, interval: 1000})
    for (const [namespace, size] of [
      ['well', 4],
      ['spent', 5],
    ]) {
      await reach(
        async () => (await machinesIn(namespace)).map(({status}) => status?.phase),
        Array(size).fill('Running'),
      )
      await reach(async () => reasonsOf(await look('Namespace', namespace)), [])
    }
    await reach(
      async () => reasonsOf(await look('Namespace', 'stuck')).sort(),
      STAGED.map(([, reason]) => reason).sort(),
    )
  } finally {
    await controller.stop()
  }
})
afterAll(() => fleet?.stop())

describe('a machine that does not come up', () => {
  test.each(STAGED)('%s is named %s', async (fault, reason, exit, at, said) => {
    const machine = (await machinesIn('stuck')).find(({spec}) => spec.clusterName === fault)!
    const {json, code} = await why(`machine/${machine.metadata.name}`, '-n', 'stuck', '-o', 'json')
    expect(json.blockers).toHaveLength(1)
    const [blocker] = json.blockers
    expect(blocker).toMatchObject({
      machine: machine.metadata.name,
      reason,
      next: expect.stringMatching(/^kubectl /),
    })
    expect(`${blocker.at.cluster} ${blocker.at.kind}`).toBe(at)
    expect(Date.parse(blocker.since)).toBeLessThanOrEqual(Date.now())
    expect(JSON.stringify([blocker.message, blocker.evidence])).toMatch(said)
    expect(code).toBe(exit)
    const followed = await shell(blocker.next)
    expect([followed.code, followed.stdout + followed.stderr], blocker.next).toEqual([
      0,
      expect.stringMatching(/\w/),
    ])
  })

  test('the tree marks each cluster, and the next command runs on the infra cluster', async () => {
    const {stdout} = await why('cluster', 'unschedulable', '-n', 'stuck')
    expect(stdout).toMatch(/✗ Machine\/\S+ +management +Unschedulable/)
    expect(stdout).toMatch(/✗ VMI\/\S+ +infra +Scheduling\n.*Pod\/virt-launcher\S+ +infra +Pending/)
    expect(stdout).toMatch(/✗ Unschedulable for \d/)
    const followed = await shell(/^ {2}next {2}(.*)/m.exec(stdout)![1])
    expect(followed.stdout).toContain('Insufficient memory')
  })

  test('a load balancer with no address comes before the machines that it holds up', async () => {
    const {json, code} = await why('-n', 'lb', '-o', 'json')
    expect(reasonsOf(json)).toEqual(['WaitingForLoadBalancer', 'WaitingForClusterInfrastructure'])
    expect(json.blockers[0]).toMatchObject({
      machine: null,
      at: {cluster: 'infra', kind: 'Service', name: 'pending-lb'},
    })
    expect(code).toBe(3)
    expect(await blockerOf((await machinesIn('lb'))[0])).toMatchObject({reason: 'WaitingForLoadBalancer'})
  })

  test('a worker waits for the control plane, and then for its bootstrap data and its VM', async () => {
    const {client} = fleet.management
    await fleet.addCluster({name: 'no-ip', namespace: 'stuck', workers: 1, faults: {controlPlane: ['no-ip']}})
    await fleet.simulators.idle()
    const [worker] = await workersOf('stuck')
    await fleet.simulators.stop('cluster-api')
    onTestFinished(() => fleet.simulators.start('cluster-api'))
    const setBootstrap = (dataSecretName) =>
      client.patch(Machines, worker.metadata, {spec: {bootstrap: {dataSecretName}}})
    const cluster = {namespace: 'stuck', name: 'no-ip'}
    const initialized = (status) => {
      const condition = {
        type: 'ControlPlaneInitialized',
        status,
        reason: 'Test',
        message: '',
        lastTransitionTime: '2025-01-01T00:00:00Z',
      }
      return client.patch(Clusters, cluster, {status: {conditions: [condition]}}, {subresource: 'status'})
    }
    await setBootstrap(null)
    await initialized('False')
    expect(reasonsOf(await look('Machine', 'stuck', worker.metadata.name))).toEqual([
      'WaitingForAddress',
      'WaitingForControlPlaneAvailable',
    ])
    await initialized('True')
    expect(await blockerOf(worker)).toMatchObject({
      reason: 'WaitingForBootstrapData',
      severity: 'waiting',
      at: {kind: 'KubeadmConfig'},
    })
    await setBootstrap('late')
    expect(await blockerOf(worker)).toMatchObject({
      reason: 'WaitingForBootstrapData',
      at: {kind: 'Secret', name: 'late'},
    })
    await fleet.management.apply({
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: {namespace: 'stuck', name: 'late'},
      stringData: {value: '#!/bin/sh'},
    })
    expect(await blockerOf(worker)).toMatchObject({reason: 'ControllerAbsent', severity: 'waiting'})
    await lease('provider', 0)
    expect(await blockerOf(worker)).toMatchObject({
      reason: 'WaitingForVM',
      at: {cluster: 'infra', kind: 'VirtualMachine'},
    })
  })

  test('a controller that is down is the blocker only where the next move is its own', async () => {
    await fleet.addCluster({name: 'new', namespace: 'new', workers: 0})
    await fleet.simulators.idle()
    await lease('provider', 3_600_000)
    const untouched = await why('cluster/new', '-n', 'new', '-o', 'json')
    expect(untouched.json.blockers).toMatchObject([
      {
        reason: 'ControllerDown',
        at: {kind: 'Lease'},
        next: 'kubectl get pods -n capk-system; kubectl capk reconcile cluster/new -n new',
      },
    ])
    expect(untouched.code).toBe(1)
    expect(reasonsOf(await look('Cluster', 'stuck', 'unschedulable'))).toEqual(['Unschedulable'])
    const well = await why('cluster/blue', '-n', 'well')
    expect(well.stderr).toMatch(/controller is down.*provider-0 last renewed it 1h/)
    expect(well.code).toBe(0)
  })
})

describe('a cluster that is up', () => {
  test('healthy siblings fold, JSON has them all, each kind is listed once, and nothing is written', async () => {
    const writes = fleet.markWrites()
    const marks = [fleet.management, fleet.infra].map((cluster) => [cluster, cluster.mark()] as const)
    const {stdout, code} = await why('cluster/blue', '-n', 'well')
    const requests = (
      await Promise.all(marks.map(([cluster, mark]) => cluster.product.requests(mark)))
    ).flat()
    expect(stdout).toMatch(/✓ 3 ready Machines +management +blue-md-/)
    expect(stdout).toMatch(/^No blockers/)
    expect(code).toBe(0)
    const about = (resource) =>
      requests.filter((request) => request.resource === resource && !request.subresource)
    for (const resource of [
      'machines',
      'kubevirtmachines',
      'virtualmachines',
      'virtualmachineinstances',
      'datavolumes',
      'pods',
    ])
      expect(
        about(resource).map(({verb}) => verb),
        resource,
      ).toEqual(['list'])
    expect(
      about('secrets')
        .map(({name}) => name)
        .sort(),
    ).toEqual(['blue-kubeconfig', 'external-infra-kubeconfig'])

    const {json} = await why('cl/blue', '-n', 'well', '-o', 'json')
    const machine = flatten(json.tree).find(({kind}) => kind === 'Machine')
    expect(flatten([machine]).map(({cluster, kind, health}) => `${cluster} ${kind} ${health}`)).toEqual([
      'management Machine ready',
      'management KubevirtMachine ready',
      'infra VirtualMachine ready',
      'infra DataVolume ready',
      'infra VirtualMachineInstance ready',
      'infra Pod ready',
      'workload Node ready',
    ])
    expect(flatten(json.tree).filter(({kind}) => kind === 'Node')).toHaveLength(4)
    expect(await writes()).toEqual([])
  })

  test('one machine is read by name, under the alias and by its KubevirtMachine too', async () => {
    const [{metadata}] = await workersOf('well')
    const mark = fleet.management.mark()
    const {stdout, code} = await capk(
      ['why', 'kubevirtmachine', metadata.name, '-n', 'well', '--timeout=60s'],
      {kubeconfig: fleet.management.product},
    )
    expect(stdout).toMatch(/MachineDeployment\/blue-md[\s\S]*DataVolume[\s\S]*Node\//)
    expect(code).toBe(0)
    const lists = (await fleet.management.product.requests(mark)).filter(({verb}) => verb !== 'get')
    expect(lists.map(({resource}) => resource)).toEqual(
      expect.not.arrayContaining(['machines', 'kubevirtmachines', 'events']),
    )
  })

  test.each([
    ['Cluster', Clusters, {spec: {paused: true}}],
    ['Machine', Machines, {metadata: {annotations: {'cluster.x-k8s.io/paused': ''}}}],
  ])('a paused %s is named once, and the next command resumes it', async (kind, resource, patch) => {
    const key = kind === 'Cluster' ? {namespace: 'well', name: 'blue'} : (await workersOf('well'))[0].metadata
    await fleet.management.client.patch(resource as any, key, patch)
    const {blockers} = await look('Cluster', 'well', 'blue')
    await shell(blockers[0].next)
    expect(blockers).toMatchObject([{reason: 'Paused', severity: 'waiting', at: {kind, name: key.name}}])
    expect(reasonsOf(await look('Cluster', 'well', 'blue'))).toEqual([])
  })

  test('trace --until-ready waits for what why would still name', async () => {
    const [{metadata}] = await workersOf('well')
    const pause = (value) =>
      fleet.management.client.patch(KubevirtMachines, metadata, {
        metadata: {annotations: {'cluster.x-k8s.io/paused': value}},
      })
    await pause('')
    onTestFinished(() => pause(null))
    const run = startCapk(['trace', `machine/${metadata.name}`, '-n', 'well', '--until-ready'], {
      kubeconfig: fleet.management.product,
    })
    await run.waitFor(/Not ready yet\. Paused: KubevirtMachine/)
    await pause(null)
    expect((await run.ended).code).toBe(0)
  })

  test('a taint that is left on', async () => {
    const [worker] = await workersOf('well')
    const {name} = worker.metadata
    await patched(
      fleet.workload,
      Nodes,
      {name},
      {spec: {taints: [UNINITIALIZED_TAINT]}},
      {spec: {taints: null}},
    )
    const blocker = await blockerOf(worker)
    expect(blocker).toMatchObject({reason: 'TaintLeftOn', at: {cluster: 'workload', kind: 'Node', name}})
    expect((await shell(blocker.next)).stdout).toContain('taint')
  })

  test('a pool whose provider ID nearly matches', async () => {
    const node = (name, providerID) => ({
      apiVersion: 'v1',
      kind: 'Node',
      metadata: {name},
      spec: {providerID},
      status: {conditions: [{type: 'Ready', status: 'True'}]},
    })
    await fleet.workload.apply([node('p-0', 'cloud:///pool/0'), node('p-1', 'cloud:///Pool/1')])
    const [pool] = await fleet.management.apply({
      apiVersion: 'cluster.x-k8s.io/v1beta2',
      kind: 'MachinePool',
      metadata: {namespace: 'well', name: 'pool'},
      spec: {clusterName: 'blue', replicas: 2, providerIDList: ['cloud:///pool/0', 'cloud:///pool/1']},
    })
    onTestFinished(() => fleet.management.delete(pool))
    const {json, code} = await why('mp/pool', '-n', 'well', '-o', 'json')
    expect(json.blockers).toMatchObject([
      {
        reason: 'ProviderIDMismatch',
        at: {name: 'p-1'},
        message: expect.stringContaining('only in letter case'),
      },
    ])
    expect(code).toBe(1)
  })
})

describe('what cannot be seen', () => {
  async function behind(access) {
    const secret = {namespace: 'well', name: 'other-infra'}
    const [worker] = await workersOf('well')
    if (access) {
      const [stored] = await fleet.management.apply(infraSecret(access, secret))
      onTestFinished(() => fleet.management.delete(stored))
    }
    const {spec} = (await fleet.management.client.get(KubevirtMachines, worker.metadata))!
    const undo = {spec: {infraClusterSecretRef: spec?.infraClusterSecretRef}}
    await patched(
      fleet.management,
      KubevirtMachines,
      worker.metadata,
      {spec: {infraClusterSecretRef: secret}},
      undo,
    )
    return worker
  }

  test.each([
    ['missing', () => undefined, /does not exist/],
    [
      'rejected',
      async () => ({
        ...fleet.infra.product.access,
        credentials: await fleet.authority.client('admin', [], EXPIRED),
      }),
      /credentials|nauthorized/,
    ],
  ])('infra credentials that are %s need a person', async (_, access, said) => {
    await behind(await access())
    const {json, stdout, code} = await why('cluster/blue', '-n', 'well', '-o', 'json')
    expect(json.blockers).toMatchObject([
      {
        reason: 'BadInfraCredentials',
        message: expect.stringMatching(said),
        next: expect.stringMatching(/^kubectl (describe secrets\/other-infra|get secrets) -n well$/),
      },
    ])
    expect(stdout).not.toMatch(/PRIVATE KEY|client-key/)
    expect(code).toBe(1)
  })

  test('an infra cluster that hangs costs its branch, and no more', async () => {
    const proxy = await startFaultProxy(fleet.infra)
    onTestFinished(() => proxy.close())
    const worker = await behind({...fleet.infra.product.access, server: proxy.url})
    proxy.goSilent()
    // With no request timeout, only the deadline can end the run.
    const {json, code} = await capk(
      [
        'why',
        `machine/${worker.metadata.name}`,
        '-n',
        'well',
        '--timeout=8s',
        '--request-timeout=0',
        '-o',
        'json',
      ],
      {kubeconfig: fleet.management.product},
    )
    expect(json.blockers).toMatchObject([
      {
        reason: 'InfraUnreachable',
        severity: 'unknown',
        since: null,
        message: expect.stringContaining('no answer within 8s'),
      },
    ])
    const health = Object.fromEntries(flatten(json.tree).map(({kind, health}) => [kind, health]))
    expect(health).toMatchObject({VirtualMachine: 'unknown', KubevirtMachine: 'ready', Node: 'ready'})
    expect(code).toBe(3)
  })

  test('a workload cluster that is down needs a person, and is the one cause of its unknown Nodes', async () => {
    const controlPlane = (await machinesIn('well')).find(({metadata}) => metadata.name.includes('-cp-'))!
    await stageFaults(fleet.infra.client, vmOf(controlPlane), ['api-down'])
    onTestFinished(() => stageFaults(fleet.infra.client, vmOf(controlPlane), []))
    await fleet.simulators.idle()
    const {stdout, code} = await why('cluster/blue', '-n', 'well')
    expect(stdout).toMatch(/✓ VMI\/[\s\S]*\? Node\/\S+ +workload +unknown: unreachable/)
    expect(stdout.match(/^. \w+( for \w+)?: \w+\/.*/gm)).toEqual([expect.stringMatching(/^✗ APIServerDown/)])
    expect(stdout).toMatch(/also {2}4 more Machines/)
    expect(code).toBe(1)
  })

  test("a slow management cluster is not held against a workload cluster's timeout", async () => {
    const proxy = await startFaultProxy(fleet.management)
    onTestFinished(() => proxy.close())
    // Finding the route takes several such trips, and so longer than the timeout.
    proxy.delayBy(1500)
    const kubeconfig = fleet.management.product.kubeconfigWith({server: proxy.url})
    const [{metadata}] = await workersOf('well')
    const {json} = await capk(
      [
        'why',
        `machine/${metadata.name}`,
        '-n',
        'well',
        '--timeout=4s',
        '--request-timeout=60s',
        '-o',
        'json',
      ],
      {kubeconfig},
    )
    expect(json.blockers).toEqual([])
    expect(flatten(json.tree).at(-1)).toMatchObject({kind: 'Node', health: 'ready'})
  })

  test('an account that may read no Secret still learns why', async () => {
    const apiGroups = ['cluster.x-k8s.io', 'infrastructure.cluster.x-k8s.io', 'kubevirt.io']
    const viewer = await fleet.management.account('viewer', [
      {apiGroups, resources: ['*'], verbs: ['get', 'list']},
      {apiGroups: [''], resources: ['services'], verbs: ['get']},
    ])
    const central = await described(viewer, 'Cluster', 'central', 'local')
    expect(central.blockers).toMatchObject([
      {reason: 'Unschedulable', at: {kind: 'VirtualMachineInstance', namespace: 'central'}},
    ])
    const external = await described(viewer, 'Cluster', 'stuck', 'unschedulable')
    expect(external.blockers).toMatchObject([
      {reason: 'Unschedulable', message: expect.stringContaining('as last recorded')},
      {reason: 'Forbidden', severity: 'unknown'},
    ])
  })
})

describe('a machine on its way out', () => {
  let workers
  beforeAll(async () => {
    workers = await workersOf('spent')
  })

  test('a Node that registered with nearly the right provider ID', async () => {
    const {name} = workers[0].metadata
    await stageFaults(fleet.infra.client, vmOf(workers[0]), ['no-node'])
    await expect.poll(() => blockerOf(workers[0])).toMatchObject({reason: 'NodeReadyUnknown'})
    await fleet.workload.client.delete(Nodes, {name})
    for (const nodeName of [`${name}.example`, name]) {
      const [node] = await fleet.workload.apply({
        apiVersion: 'v1',
        kind: 'Node',
        metadata: {name: nodeName},
        spec: {providerID: `kubevirt:///${name}`},
      })
      expect(await blockerOf(workers[0])).toMatchObject({
        reason: 'ProviderIDMismatch',
        severity: 'blocked',
        at: {name: nodeName},
        message: expect.stringContaining('only in slashes'),
      })
      await fleet.workload.delete(node)
    }
  })

  test.each([
    ['an eviction', 1, (worker) => evict(fleet.infra.client, vmOf(worker))],
    ['a deletion', 2, (worker) => fleet.management.client.delete(Machines, worker.metadata)],
  ])('the budget that blocks the drain for %s is named', async (_, at, start) => {
    const {name} = await guardedPod(workers[at])
    await start(workers[at])
    await expect
      .poll(() => blockerOf(workers[at]))
      .toMatchObject({
        reason: 'DrainBlocked',
        at: {cluster: 'workload', kind: Budgets.kind, namespace: 'default', name},
        message: expect.stringContaining(`keeps ${name} on Node`),
      })
  })

  test('a deletion names each finalizer that holds it in turn', async () => {
    const worker = workers[3]
    const vm = (await fleet.infra.client.get(VirtualMachines, vmOf(worker)))!
    await fleet.infra.client.patch(VirtualMachines, vmOf(worker), {
      metadata: {finalizers: [...vm.metadata.finalizers!, 'example.com/backup']},
    })
    await fleet.management.client.delete(Machines, worker.metadata)
    const message = async () => (await blockerOf(worker)).message
    await expect
      .poll(message)
      .toContain('held by the finalizer kubevirtmachine.infrastructure.cluster.x-k8s.io')
    await capk(['reconcile', `kubevirtmachine/${worker.metadata.name}`, '-n', 'spent'], {
      kubeconfig: fleet.management.admin,
    })
    await expect.poll(message).toContain('held by the finalizer example.com/backup')
    expect(await blockerOf(worker)).toMatchObject({
      reason: 'FinalizerHeld',
      at: {cluster: 'infra', kind: 'VirtualMachine'},
    })
  })
})

describe('--orphans', () => {
  const left = (apiVersion, kind, name, labels, rest) => ({
    apiVersion,
    kind,
    metadata: {
      namespace: INFRA_NAMESPACE,
      name,
      labels: {'cluster.x-k8s.io/cluster-name': 'gone', ...labels},
    },
    ...rest,
  })
  const leftVm = (name, namespace, cluster = 'gone') =>
    left(
      'kubevirt.io/v1',
      'VirtualMachine',
      name,
      {
        'capk.cluster.x-k8s.io/kubevirt-machine-name': name,
        'capk.cluster.x-k8s.io/kubevirt-machine-namespace': namespace,
        'cluster.x-k8s.io/cluster-name': cluster,
      },
      {spec: {runStrategy: 'Halted', template: {spec: {domain: {devices: {}}}}}},
    )
  const namesOf = ({json}, list = 'orphans') => json[list].map(({kind, name}) => `${kind} ${name}`)

  test('reports what nothing owns, and neither what other tenants own nor what is not ours', async () => {
    const clean = await why('--orphans', '-A')
    expect([clean.stdout, clean.code]).toEqual(['No orphans.\n', 0])

    const ports = {spec: {ports: [{port: 6443}]}}
    await fleet.infra.apply([
      leftVm('gone-0', 'well'),
      leftVm('blue-old', 'well', 'blue'),
      leftVm('gone-1', 'emptied'),
      left('v1', 'Service', 'gone-lb', {}, ports),
      left('v1', 'Service', 'ingress', {}, ports),
      left('v1', 'Secret', 'gone-0-userdata', {}, {stringData: {userdata: 'join-token'}}),
      left('v1', 'Secret', 'gone-ca', {}, {}),
      {...leftVm('by-hand', ''), metadata: {namespace: INFRA_NAMESPACE, name: 'by-hand'}},
    ])
    const writes = fleet.markWrites()
    const found = await why('--orphans', '-n', 'well', '-o', 'json')
    expect(namesOf(found)).toEqual(['VirtualMachine blue-old'])
    expect(namesOf(found, 'unproved')).toEqual([
      'VirtualMachine gone-0',
      'Service gone-lb',
      'Secret gone-0-userdata',
    ])
    expect(found.stdout).not.toMatch(/join-token|am9pbi10b2tlbg/)
    expect(found.code).toBe(1)
    const [, , ...words] = found.json.orphans[0].next.split(' ')
    expect([words[0], await capk(words, {kubeconfig: fleet.management.product})]).toMatchObject([
      'exec',
      {code: 0, stdout: expect.stringContaining('blue-old')},
    ])
    const emptied = await why('--orphans', '-n', 'emptied', '-o', 'json')
    expect(namesOf(emptied, 'unproved')).toContain('VirtualMachine gone-1')
    expect([namesOf(emptied), emptied.code]).toEqual([[], 3])
    expect((await why('--orphans', '-A')).stdout).toMatch(
      /VirtualMachine +tenants +gone-1 +\S+ +KubevirtMachine emptied\/gone-1 does not exist/,
    )
    expect(await writes()).toEqual([])
  })

  test('calls nothing an orphan whose owner it may not see', async () => {
    const rules = [{apiGroups: ['*'], resources: ['*'], verbs: ['get', 'list']}]
    const tenant = await fleet.management.account('tenant', rules, 'well')
    await tenant.grant(rules, 'capk-system')
    const run = await capk(['describe', '--orphans', '-n', 'well', '-o', 'json', '--timeout=60s'], {
      kubeconfig: tenant,
    })
    expect(namesOf(run, 'unproved')).toEqual(['VirtualMachine gone-0'])
    expect(run.json.gaps.join()).toContain('Cannot tell whose Service tenants/gone-lb is')
  })
})

test.each([
  [['machine/none', '-n', 'well'], /Machine well\/none does not exist/],
  [['pods/x'], /not a type/],
  [['machine/a', 'machine/b'], /Only one object/],
  [['machine/a', '-A'], /Machine a does not exist/],
  [['nobody'], /No cluster, machine, VM or Node is named nobody, in any namespace/],
  [['--orphans', 'cluster/blue'], /takes no object/],
  [['machines', '-l', 'a=b'], /A selector chooses Clusters, not Machines/],
])('describe %j is bad input', async (args, said) => {
  const {stdout, stderr, code} = await why(...args)
  expect([stdout, code]).toEqual(['', 2])
  expect(stderr).toMatch(said)
})
