import fc from 'fast-check'
import {describe, expect, it} from 'vitest'
import {refId} from '../../../src/model/action.js'
import {KubevirtClusters, KubevirtMachines} from '../../../src/model/capk.js'
import {Clusters, MachinePools, Machines} from '../../../src/model/cluster-api.js'
import {MANAGEMENT} from '../../../src/model/cluster-ref.js'
import {ConfigMaps, Nodes, Pods, Secrets, Services} from '../../../src/model/core.js'
import {VirtualMachineInstances, VirtualMachines} from '../../../src/model/kubevirt.js'
import {kubevirtCluster, kubevirtMachine, machineNode, machinePool} from '../../../src/reconcilers/index.js'
import {
  ago,
  bootedMachine,
  brief,
  False,
  NOW,
  newCluster,
  newMachine,
  newPool,
  node,
  secret,
  WORKLOAD,
  type World,
} from './world.js'

const RUNS = {seed: 20_260_301, numRuns: 500}
const deleting = {metadata: {deletionTimestamp: ago(1)}}
const annotated = (annotations: object) => ({metadata: {annotations}})
const change = (resource, patch, name?: string) => (world: World) => world.change(resource, patch, name)
const put = (cluster, resource, object) => (world: World) => world.put(cluster, resource, object)
const TAINT = {key: 'node.cluster.x-k8s.io/uninitialized', effect: 'NoSchedule'}
const COMMON = [
  (world: World) => Object.assign(world, {shape: 'old'}),
  change(Clusters, null),
  change(Clusters, deleting),
]

const SUBJECTS = [
  {
    reconciler: kubevirtCluster,
    start: async () => newCluster(),
    kinds: [
      'management Cluster',
      'management Secret',
      'management ConfigMap',
      'infra Namespace',
      'infra Service',
    ],
    events: [
      change(KubevirtClusters, deleting),
      change(KubevirtClusters, {spec: {controlPlaneServiceTemplate: {spec: {type: 'LoadBalancer'}}}}),
      change(KubevirtClusters, {spec: {sshKeys: null}}),
      change(Services, null),
      change(Services, {metadata: {finalizers: ['hold']}}),
      change(Services, {metadata: {labels: null}}),
      change(Services, {status: {loadBalancer: {ingress: [{hostname: 'localhost'}]}}}),
      change(Secrets, null),
      change(Secrets, {data: {pub: null}}),
      put(MANAGEMENT, ConfigMaps, {metadata: {namespace: 'team', name: 'extra'}}),
    ],
  },
  {
    reconciler: kubevirtMachine,
    start: (isUp: boolean) => (isUp ? bootedMachine(kubevirtMachine) : newMachine()),
    kinds: [
      ...['Cluster', 'Machine', 'KubevirtCluster', 'Secret'].map((kind) => `management ${kind}`),
      ...['Namespace', 'VirtualMachine', 'VirtualMachineInstance', 'Secret'].map((kind) => `infra ${kind}`),
      ...['Node', 'Pod'].map((kind) => `workload ${kind}`),
    ],
    events: [
      change(KubevirtMachines, deleting),
      change(KubevirtMachines, annotated({'capk.cluster.x-k8s.io/vmi-deletion-grace-time': ago(1)})),
      change(KubevirtMachines, annotated({'capk.cluster.x-k8s.io/node-cordoned': 'true'})),
      change(Machines, null),
      change(Secrets, null, 'boot-userdata'),
      put(MANAGEMENT, Secrets, secret('team', 'boot', {value: '{"ignition": {}}'})),
      change(VirtualMachines, null),
      change(VirtualMachines, {metadata: {finalizers: ['hold']}}),
      change(VirtualMachines, {metadata: {labels: null}}),
      change(VirtualMachineInstances, {status: {evacuationNodeName: 'host'}}),
      change(VirtualMachineInstances, {status: {evacuationNodeName: 'host', conditions: [False('Ready')]}}),
      change(VirtualMachineInstances, {status: {interfaces: [{name: 'default', ipAddress: '127.0.1.9'}]}}),
      change(Nodes, null),
      put(WORKLOAD, Pods, {metadata: {namespace: 'apps', name: 'web'}}),
      (world: World) => Object.assign(world, {bootstrap: {is: 'unfinished', message: 'Not yet.'}}),
    ],
  },
  {
    reconciler: machinePool,
    start: async (isOld: boolean) =>
      newPool(isOld ? 'v1beta1' : 'v1beta2').put(WORKLOAD, Nodes, node('n2', {providerID: 'x://2'})),
    kinds: ['management Cluster', 'workload Node'],
    events: [
      ...[1, 3].map((n) => put(WORKLOAD, Nodes, node(`n${n}`, {providerID: `x://${n}`, taints: [TAINT]}))),
      put(WORKLOAD, Nodes, node('twin', {providerID: 'x://1'})),
      ...[[], ['x://1'], ['x://1', 'x://3'], ['x://4', 'x://3'], ['x://1', 'X://2']].map((providerIDList) =>
        change(MachinePools, {spec: {providerIDList}}),
      ),
      change(MachinePools, {spec: {replicas: 0}}),
      change(MachinePools, {metadata: {...deleting.metadata, finalizers: ['core']}}),
      change(Nodes, null),
    ],
  },
  {
    reconciler: machineNode,
    start: async (hasId: boolean) =>
      newMachine().change(Machines, {spec: {providerID: hasId ? 'x://1' : null}}),
    kinds: ['management Cluster', 'workload Node'],
    events: [
      put(WORKLOAD, Nodes, node('n1', {providerID: 'x://1', taints: [TAINT]})),
      change(Nodes, null),
      change(Nodes, {status: {conditions: [False('Ready', {message: 'down'})]}}),
      ...['', null].map((value) =>
        change(Machines, {metadata: {labels: {'node-role.kubernetes.io/a': value}}}),
      ),
    ],
  },
]

describe.each(SUBJECTS)('$reconciler.name', ({reconciler, start, kinds, events}) => {
  const settle = (world: World) => world.settle(reconciler)
  const history = fc.array(
    fc.oneof(
      {weight: 6, arbitrary: fc.constantFrom<any>(...events)},
      {weight: 3, arbitrary: fc.constant(settle)},
      {weight: 1, arbitrary: fc.constantFrom(...COMMON)},
    ),
    {maxLength: 8},
  )
  const blindness = fc.array(
    fc.tuple(
      fc.constantFrom(...kinds),
      fc.constantFrom('forbidden', 'unreachable', 'bad-credentials', 'no-credentials'),
    ),
    {minLength: 1, maxLength: 2},
  )

  async function after(variant: boolean, steps) {
    const world = await start(variant)
    for (const step of steps) await step(world)
    fc.pre(world.find(reconciler.resource) !== undefined)
    return world
  }

  it('never creates, deletes, releases a finalizer or lowers a status for what it cannot see', async () => {
    let blindPlans = 0
    await fc.assert(
      fc.asyncProperty(fc.boolean(), history, blindness, async (variant, steps, blind) => {
        const world = await after(variant, steps)
        const sighted = await world.plan(reconciler)
        for (const [kind, why] of blind) world.blind.set(kind, why)
        const plan = await world.plan(reconciler)
        const blindTo = world.reads.filter(({seen}) => seen.is === 'unknown')
        const grave = plan.actions.filter(
          ({verb, releasesFinalizer}) => verb !== 'patch' || releasesFinalizer,
        )
        for (const action of grave) {
          expect(sighted.actions.map(brief)).toContain(brief(action))
          if (action.verb === 'create')
            expect(world.reads).toContainEqual({id: refId(action), seen: {is: 'absent'}})
        }
        // User data can be written while only the Node is out of sight.
        const isBlind = blindTo.some(
          ({id}) =>
            !/nodes|^Pod/.test(id) || plan.next.reason.includes('Drain') || reconciler !== kubevirtMachine,
        )
        if (isBlind) expect(grave.map(brief)).toEqual([])
        if (blindTo.length > 0)
          expect(grave.map(brief).filter((write) => !write.startsWith('create'))).toEqual([])
        if (plan.findings?.ready === false) expect(sighted.findings.ready).toBe(false)
        blindPlans += Number(isBlind)
      }),
      RUNS,
    )
    expect(blindPlans).toBeGreaterThan(50)
  })

  it('repeats no action, and has none left once its plans have run', async () => {
    await fc.assert(
      fc.asyncProperty(fc.boolean(), history, async (variant, steps) => {
        const world = await after(variant, steps)
        const done = (await settle(world)).actions.map(
          (action) => `${refId(action)} ${action.verb} ${action.why}`,
        )
        expect(done).toEqual([...new Set(done)])
        if (!world.find(reconciler.resource)) return
        const again = await world.plan(reconciler)
        expect([again.actions, (reconciler as any).report(again.facts, again, [], NOW)]).toEqual([
          [],
          undefined,
        ])
      }),
      RUNS,
    )
  })
})
