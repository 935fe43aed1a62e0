import {readFileSync} from 'node:fs'
import {describe, expect, it} from 'vitest'
import {wakesOf} from '../../../src/engine/trigger.js'
import {KubevirtMachineTemplates} from '../../../src/model/capk.js'
import {MachinePools, Machines} from '../../../src/model/cluster-api.js'
import {MANAGEMENT} from '../../../src/model/cluster-ref.js'
import {Nodes} from '../../../src/model/core.js'
import {absent, present} from '../../../src/model/seen.js'
import {machineNode, machinePool, machineTemplate} from '../../../src/reconcilers/index.js'
import {otherTenantOf} from '../../../src/reconcilers/shared/ownership.js'
import {Store} from '../../../src/watch/store.js'
import {
  ago,
  conditionIn,
  False,
  NOW,
  newCluster,
  newMachine,
  newPool,
  node,
  True,
  WORKLOAD,
  type World,
} from './world.js'

const OURS = {key: 'node.cluster.x-k8s.io/uninitialized', effect: 'NoSchedule', value: 'any'}
const OTHERS = [
  {key: 'node.cloudprovider.kubernetes.io/uninitialized', effect: 'NoSchedule'},
  {...OURS, effect: 'NoExecute'},
]
const joined = (world: World, ...numbers: number[]) =>
  numbers.reduce(
    (all, n) => all.put(WORKLOAD, Nodes, node(`n${n}`, {providerID: `x://${n}`, taints: [OURS, ...OTHERS]})),
    world,
  )
const status = (world: World) => world.find(MachinePools).status
const references = (world: World) => status(world).nodeRefs?.map(({name}) => name)
const listing = (world: World, providerIDList: string[]) =>
  world.change(MachinePools, {spec: {providerIDList}})
const stored = JSON.parse(readFileSync(new URL('../../samples/annotations-v1.json', import.meta.url), 'utf8'))

async function settledPool(version?: string) {
  const world = joined(newPool(version), 1, 2)
  await world.settle(machinePool)
  return world
}

describe('a pool', () => {
  it('marks its Nodes and takes off one taint only', async () => {
    expect((await settledPool()).find(Nodes, 'n1')).toMatchObject({
      spec: {taints: OTHERS},
      metadata: {
        annotations: {
          'cluster.x-k8s.io/cluster-name': 'blue',
          'cluster.x-k8s.io/cluster-namespace': 'team',
          'cluster.x-k8s.io/owner-kind': 'MachinePool',
          'cluster.x-k8s.io/owner-name': 'pool',
        },
      },
    })
  })

  it("keeps Node counts in v1beta1's fields, wherever the version has them", async () => {
    const counts = {
      readyReplicas: 2,
      availableReplicas: 2,
      conditions: [True('Ready'), True('ReplicasReady')],
    }
    expect(status(await settledPool('v1beta1'))).toMatchObject({...counts, phase: 'Running'})
    expect(status(await settledPool())).toMatchObject({deprecated: {v1beta1: counts}, phase: 'Running'})
    expect(status(await settledPool()).readyReplicas).toBeUndefined()
  })

  it('is not ready on the word of the newer counts, and sets no timer for Nodes that have yet to come', async () => {
    const {next} = await newPool()
      .change(MachinePools, {status: {readyReplicas: 2}})
      .settle(machinePool)
    expect([next.is, next.recheckMs]).toEqual(['waiting', undefined])
  })

  it('matches whole provider IDs, in the order of its list', async () => {
    const world = joined(newPool('v1beta2', ['x://2', 'y://3', 'X://4', '', 'x://1']), 1, 2, 3, 4).put(
      WORKLOAD,
      Nodes,
      node('blank'),
    )
    await world.settle(machinePool)
    expect(references(world)).toEqual(['n2', 'n1'])
  })

  it('that has settled still sees a Node turn unready and a taint return', async () => {
    const world = (await settledPool('v1beta1')).change(
      Nodes,
      {spec: {taints: [OURS]}, status: {conditions: [False('Ready')]}},
      'n2',
    )
    await world.settle(machinePool)
    expect(status(world)).toMatchObject({readyReplicas: 1, unavailableReplicas: 1, phase: 'ScalingUp'})
    expect(conditionIn(status(world).conditions, 'ReplicasReady')).toMatchObject({
      reason: 'WaitingForReplicasReady',
      severity: 'Info',
    })
    expect(world.find(Nodes, 'n2').spec.taints).toEqual([])
  })

  it.each([
    ['v1beta1', {minReadySeconds: 100}],
    ['v1beta2', {template: {spec: {minReadySeconds: 100}}}],
  ])('sets a timer for minReadySeconds, in %s', async (version, spec) => {
    const world = joined(newPool(version), 1, 2).change(MachinePools, {spec})
    const {next} = await world.settle(machinePool)
    expect(next).toMatchObject({reason: 'WaitingForMinReady', recheckMs: 40_001})
    expect((await world.settle(machinePool, new Date(NOW.getTime() + next.recheckMs))).next.is).toBe(
      'settled',
    )
  })

  it('does not choose between Nodes that share an ID', async () => {
    const world = joined(newPool(), 1, 2).put(WORKLOAD, Nodes, node('twin', {providerID: 'x://2'}))
    expect((await world.settle(machinePool)).next).toMatchObject({
      is: 'failed',
      reason: 'DuplicateProviderID',
    })
    expect(references(world)).toEqual(['n1'])
  })
})

describe('retirement', () => {
  const deleted = ({actions}) => actions.filter(({verb}) => verb === 'delete').map(({key}) => key.name)

  it('deletes a former Node, as a disruption, and never a stranger', async () => {
    const world = listing(joined(await settledPool(), 3, 9), ['x://1', 'x://3'])
    const result = await world.settle(machinePool)
    expect(deleted(result)).toEqual(['n2'])
    expect(result.actions.filter(({isDisruptive}) => isDisruptive)).toHaveLength(1)
    expect([references(world), world.find(MachinePools).metadata.annotations]).toEqual([['n1', 'n3'], {}])
  })

  it('spares a new Node that reuses the name', async () => {
    const world = listing(joined(await settledPool(), 3), ['x://1', 'x://3']).change(
      Nodes,
      {metadata: {uid: 'new'}},
      'n2',
    )
    expect(deleted(await world.settle(machinePool))).toEqual([])
  })

  it.each([
    ['WaitingForProviderIDs', []],
    ['PartialProviderIDList', ['x://1']],
    ['ProviderIDCaseDiffers', ['x://1', 'X://2']],
  ])('holds back on %s, and remembers the Node for later', async (reason, ids) => {
    const world = listing(await settledPool(), ids)
    const result = await world.settle(machinePool)
    expect([deleted(result), result.next.reason]).toEqual([[], reason])
    expect(deleted(await listing(joined(world, 3), ['x://1', 'x://3']).settle(machinePool))).toEqual(['n2'])
  })

  it('takes every Node of a pool that is scaled to zero', async () => {
    const world = listing(await settledPool(), []).change(MachinePools, {
      spec: {replicas: 0},
      status: {replicas: 0},
    })
    expect([deleted(await world.settle(machinePool)), references(world)]).toEqual([['n1', 'n2'], undefined])
  })

  it('drops no reference while Nodes cannot be read', async () => {
    const world = listing(await settledPool(), ['x://1', 'x://3'])
    world.blind.set('workload Node', 'unreachable')
    expect((await world.settle(machinePool)).writes).toEqual([])
  })

  it("takes a deleted pool's Nodes once its instances are gone, although the list still has them", async () => {
    const world = (await settledPool()).change(MachinePools, {
      metadata: {deletionTimestamp: ago(1), finalizers: ['core']},
    })
    expect(deleted(await Object.assign(world, {referred: present({})}).settle(machinePool))).toEqual([])
    expect(deleted(await Object.assign(world, {referred: absent}).settle(machinePool))).toEqual(['n1', 'n2'])
  })

  it('reads the annotations that the first release stored', async () => {
    const world = joined(newPool(), 1, 2, 7, 8).change(MachinePools, {
      metadata: {annotations: stored.machinePool},
    })
    expect(deleted(await world.settle(machinePool))).toEqual(['n7', 'n8'])
    const service = {metadata: {name: 'blue-lb', annotations: stored.service}}
    expect(otherTenantOf(service, {namespace: 'team', cluster: 'blue'})).toBeUndefined()
    expect(otherTenantOf(service, {namespace: 'other', cluster: 'blue'})).toBe('Cluster team/blue')
  })
})

describe('a Node event', () => {
  const pools = new Store<any>()
  let filings = 0
  for (let n = 0; n < 200; n++) {
    const spec = {clusterName: n % 2 ? 'blue' : 'green', providerIDList: [`x://${n >> 1}`]}
    const pool = {
      metadata: {namespace: 'team', name: `p${n}`},
      status: {nodeRefs: [{name: `n${n >> 1}`, uid: 'u'}]},
    }
    pools.set(pool.metadata, Object.defineProperty(pool, 'spec', {get: () => ++filings && spec}))
  }
  const wakes = (before, after) =>
    wakesOf(
      machinePool.triggers,
      {cluster: WORKLOAD, resource: Nodes, before, after},
      {held: (_, where) => pools.find(...where)},
    )
  const woken = (object) => wakes(undefined, object).flatMap(({keys}) => keys.map(({name}) => name))

  it('wakes the pool of its own cluster only, by name or by provider ID, and looks at no other', () => {
    expect(woken(node('n7'))).toEqual(['p15'])
    filings = 0
    expect(woken(node('new', {providerID: 'x://8'}))).toEqual(['p17'])
    expect(filings).toBe(0)
  })

  it('that is only a heartbeat wakes nothing', () => {
    const beat = (at: string) =>
      Nodes.decode!({
        ...node('n7', {}, [True('Ready', {lastHeartbeatTime: at})]),
        metadata: {name: 'n7', resourceVersion: at},
      })
    expect(wakes(beat('1'), beat('2'))).toMatchObject(
      [0, 1].map(() => ({keys: [], droppedBy: 'more than a heartbeat'})),
    )
  })
})

describe('a plain Machine', () => {
  const withId = (version = 'v1beta2') =>
    newMachine().change(Machines, {apiVersion: `cluster.x-k8s.io/${version}`, spec: {providerID: 'x://1'}})

  it.each([
    ['v1beta1', {apiVersion: 'v1', kind: 'Node', name: 'n1', uid: 'uid-n1'}],
    ['v1beta2', {name: 'n1'}],
  ])('refers to its Node as %s does, once', async (version, nodeRef) => {
    const world = joined(withId(version), 1)
    await world.settle(machineNode)
    await world
      .change(Nodes, null)
      .put(WORKLOAD, Nodes, node('later', {providerID: 'x://1'}))
      .settle(machineNode)
    expect(world.find(Machines).status.nodeRef).toEqual(nodeRef)
  })

  it.each([
    [
      'WaitingForNodeRef',
      'InspectionFailed',
      (world: World) => world.change(Machines, {spec: {providerID: null}}),
    ],
    ['NodeProvisioning', 'InspectionFailed', (world: World) => world],
    [
      'NodeNotFound',
      'NodeDeleted',
      (world: World) => world.change(Machines, {status: {nodeRef: {name: 'n1'}}}),
    ],
    [
      'NodeConditionsFailed',
      'NodeNotReady',
      (world: World) => world.put(WORKLOAD, Nodes, node('n1', {providerID: 'x://1'}, [False('Ready')])),
    ],
    [
      'NodeConditionsFailed',
      'NodeReadyUnknown',
      (world: World) => world.put(WORKLOAD, Nodes, node('n1', {providerID: 'x://1'}, [])),
    ],
  ])('reports %s and %s', async (healthy, ready, stage) => {
    const [older, newer] = [stage(withId('v1beta1')), stage(withId())]
    await Promise.all([older.settle(machineNode), newer.settle(machineNode)])
    const legacy = {conditions: [{type: 'NodeHealthy', reason: healthy}]}
    const standard = {conditions: [{type: 'NodeReady', reason: ready}]}
    expect(older.find(Machines).status).toMatchObject({...legacy, v1beta2: standard})
    expect(newer.find(Machines).status).toMatchObject({...standard, deprecated: {v1beta1: legacy}})
  })

  it('passes labels on before the taint goes, and takes back those it drops', async () => {
    const labels = {'node-role.kubernetes.io/worker': '', 'a.node.cluster.x-k8s.io/zone': 'z', private: 'x'}
    const world = joined(withId(), 1).change(Machines, {metadata: {labels}})
    const {actions} = await world.settle(machineNode)
    expect(
      actions.slice(0, 2).map(({patch, isSafeBesideRival}) => [Object.keys(patch), isSafeBesideRival]),
    ).toEqual([
      [['metadata'], undefined],
      [['metadata', 'spec'], true],
    ])

    await world
      .change(Machines, {metadata: {labels: {'node-role.kubernetes.io/worker': null}}})
      .settle(machineNode)
    expect(world.find(Nodes).metadata).toMatchObject({
      annotations: {
        'cluster.x-k8s.io/machine': 'machine',
        'cluster.x-k8s.io/labels-from-machine': 'a.node.cluster.x-k8s.io/zone',
      },
    })
    expect(world.find(Nodes).metadata.labels).toEqual({'a.node.cluster.x-k8s.io/zone': 'z'})
  })

  it('fails where several Nodes have its ID', async () => {
    const world = joined(withId(), 1).put(WORKLOAD, Nodes, node('twin', {providerID: 'x://1'}))
    expect(await world.settle(machineNode)).toMatchObject({writes: [], next: {reason: 'DuplicateProviderID'}})
  })
})

describe("a template's capacity", () => {
  const template = (domain: object, status?: object) =>
    newCluster().put(MANAGEMENT, KubevirtMachineTemplates, {
      metadata: {namespace: 'team', name: 't'},
      spec: {template: {spec: {virtualMachineTemplate: {spec: {template: {spec: {domain}}}}}}},
      status,
    })

  it.each([
    [
      {
        cpu: {cores: 2, sockets: 0, threads: 3},
        memory: {guest: '4Gi'},
        resources: {requests: {cpu: 1, memory: '1Gi'}},
      },
      {cpu: '6', memory: '4Gi'},
    ],
    [{resources: {requests: {cpu: '500m'}, limits: {cpu: 2, memory: '2Gi'}}}, {cpu: '500m', memory: '2Gi'}],
    [{cpu: {}}, {cpu: '1'}],
  ])('comes from %j', async (domain, capacity) => {
    const world = template(domain)
    await world.settle(machineTemplate)
    expect(world.find(KubevirtMachineTemplates).status.capacity).toEqual(capacity)
  })

  it('is not rewritten for its spelling, nor written where the CRD has no place for it', async () => {
    const domain = {memory: {guest: '4096Mi'}}
    expect((await template(domain, {capacity: {memory: '4Gi'}}).settle(machineTemplate)).writes).toEqual([])
    expect((await Object.assign(template(domain), {shape: 'old'}).settle(machineTemplate)).writes).toEqual([])
  })
})
