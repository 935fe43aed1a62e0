// Nodes of Machines and pools, while core Cluster API and its webhooks are down.
import {afterAll, beforeAll, expect, it, onTestFinished} from 'vitest'
import {KubevirtMachines} from '../../../src/model/capk.js'
import {MachinePools, Machines} from '../../../src/model/cluster-api.js'
import {Nodes} from '../../../src/model/core.js'
import {freePort, startCapk, startClusters, type TestClusters} from '../../support/index.js'
import {readyNode, stageTenant, UNINITIALIZED} from '../../support/staging.js'

let world: TestClusters<'management'>
let count = 0
beforeAll(async () => {
  world = await startClusters({management: {crds: ['cluster-api', 'capk']}})
})
afterAll(() => world?.stop())

const nodeNamed = (name: string): Promise<any> => world.management.client.get(Nodes, {name})

/** The one server also stands in for the workload cluster. */
async function tenant() {
  const {management} = world
  const namespace = `t${++count}`
  const team = await stageTenant(management, namespace, {workload: management.product.kubeconfigText})
  return {
    ...team,
    patch: (resource, name: string, change, options = {}) =>
      management.client.patch(resource, {namespace, name}, change, options),
    run: (...args: string[]) => team.reconcile(['--only', 'machine-node,machine-pool', ...args]),
  }
}

async function poolOfThree() {
  const team = await tenant()
  const names = [1, 2, 3].map((number) => `${team.namespace}-${number}`)
  const ids = names.map((name) => `x://${name}`)
  await world.management.apply(names.map((name) => readyNode(name, {providerID: `x://${name}`})))
  const pool = await team.addPool('pool', ids)
  expect((await team.run()).code).toBe(0)
  async function shrink(size: number, replicas: number) {
    await team.patch(MachinePools, 'pool', {spec: {replicas, providerIDList: ids.slice(0, size)}})
    await team.patch(MachinePools, 'pool', {status: {replicas: size}}, {subresource: 'status'})
  }
  const remaining = async () => (await Promise.all(names.map(nodeNamed))).filter(Boolean).length
  return {...team, pool, names, shrink, remaining}
}

it("a pool's Nodes stay while its list and its status dip below spec.replicas", async () => {
  const team = await poolOfThree()
  await team.shrink(1, 3)
  const {item} = await team.run('--allow-disruption')
  expect([item('MachinePool/pool').reason, await team.remaining()]).toEqual(['PartialProviderIDList', 3])
  await team.shrink(1, 1)
  expect([(await team.run('--allow-disruption')).code, await team.remaining()]).toEqual([0, 1])
})

it('a Node that has passed to another pool is not retired', async () => {
  const team = await poolOfThree()
  await team.shrink(2, 2)
  const annotations = {'cluster.x-k8s.io/owner-name': 'other'}
  await world.management.client.patch(Nodes, {name: team.names[2]}, {metadata: {annotations}})
  expect([(await team.run('--allow-disruption')).code, await team.remaining()]).toEqual([0, 3])
})

it("a retired Node is remembered, and deleted, while core's admission webhook is down", async () => {
  const team = await poolOfThree()
  await team.shrink(2, 2)
  const [webhook] = await world.management.apply({
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: 'ValidatingWebhookConfiguration',
    metadata: {name: 'capi'},
    webhooks: [
      {
        name: 'validation.machinepool.cluster.x-k8s.io',
        clientConfig: {url: `https://localhost:${await freePort()}/`},
        rules: [
          {
            apiGroups: ['cluster.x-k8s.io'],
            apiVersions: ['*'],
            operations: ['UPDATE'],
            resources: ['machinepools'],
          },
        ],
        sideEffects: 'None',
        admissionReviewVersions: ['v1'],
      },
    ],
  })
  onTestFinished(() => world.management.delete(webhook))
  const touch = () => team.patch(MachinePools, 'pool', {metadata: {labels: {at: `${Date.now()}`}}})
  await expect.poll(() => touch().then(() => '', String)).toContain('failed calling webhook')
  const references = async () => (await world.management.read(team.pool)).status.nodeRefs.length

  await team.run()
  expect([await team.remaining(), await references()]).toEqual([3, 3])
  const {code} = await team.run('--allow-disruption')
  expect([code, await team.remaining(), await references()]).toEqual([0, 2, 2])
})

const DEDICATED = {key: 'dedicated', value: 'db', effect: 'NoSchedule'}
const WARMING = {key: 'warming', effect: 'NoSchedule'}
const TAINTS = [
  {...DEDICATED, propagation: 'Always'},
  {...WARMING, propagation: 'OnInitialization'},
]
/** Without those that the server gives every new Node. */
const taintsOf = ({spec}) => (spec.taints ?? []).filter(({key}) => !key.startsWith('node.kubernetes.io/'))

it("one patch gives a Node its Machine's taints and opens it, and its interruptible label stays", async () => {
  const team = await tenant()
  const name = `${team.namespace}-n`
  const interruptible = 'cluster.x-k8s.io/interruptible'
  await team.addMachine('w')
  await team.patch(Machines, 'w', {spec: {providerID: `x://${name}`, taints: TAINTS}})
  await world.management.apply({
    ...readyNode(name, {providerID: `x://${name}`, taints: [UNINITIALIZED]}),
    metadata: {
      name,
      labels: {[interruptible]: ''},
      annotations: {'cluster.x-k8s.io/labels-from-machine': interruptible},
    },
  })
  const mark = world.management.mark()
  await team.run()
  const opened = await nodeNamed(name)
  expect(
    (await world.management.product.writes(mark)).filter(({resource}) => resource === 'nodes'),
  ).toHaveLength(1)
  expect([taintsOf(opened), opened.metadata.labels]).toEqual([[DEDICATED, WARMING], {[interruptible]: ''}])
  expect(opened.metadata.annotations).toMatchObject({
    'cluster.x-k8s.io/taints-from-machine': 'dedicated:NoSchedule',
    'cluster.x-k8s.io/labels-from-machine': interruptible,
  })

  const theirs = {key: 'theirs', effect: 'NoSchedule'}
  await world.management.client.patch(Nodes, {name}, {spec: {taints: [theirs]}})
  await team.run()
  expect(taintsOf(await nodeNamed(name))).toEqual([theirs, DEDICATED])
  await team.patch(Machines, 'w', {spec: {taints: null}})
  await team.run()
  expect(taintsOf(await nodeNamed(name))).toEqual([theirs])
})

it("a pool's Node opens with the taints of the pool's template", async () => {
  const team = await tenant()
  const name = `${team.namespace}-n`
  await world.management.apply(readyNode(name, {providerID: `x://${name}`, taints: [UNINITIALIZED]}))
  await team.addPool('pool', [`x://${name}`])
  await team.patch(MachinePools, 'pool', {spec: {template: {spec: {taints: TAINTS}}}})
  await team.run()
  expect(taintsOf(await nodeNamed(name))).toEqual([DEDICATED, WARMING])
})

it("a Node is matched by the KubevirtMachine's provider ID, whichever of the two comes last", async () => {
  const team = await tenant()
  const names = ['early', 'late']
  const name = (each: string) =>
    team.patch(KubevirtMachines, each, {spec: {providerID: `kubevirt://${each}`}})
  const join = (each: string) =>
    world.management.apply(
      readyNode(`${each}.localhost`, {providerID: `kubevirt://${each}`, taints: [UNINITIALIZED]}),
    )
  for (const each of names) await team.addMachine(each)
  await join('early')
  await name('late')
  const run = startCapk(
    ['reconcile', '-n', team.namespace, '--only', 'machine-node', '--watch', '--sync-period', '1h'],
    {kubeconfig: world.management.product},
  )
  onTestFinished(async () => void (await run.stop()))
  await run.waitFor(/^watching$/m)
  await name('early')
  await join('late')
  for (const each of names) {
    const machine = () => world.management.client.get(Machines, {namespace: team.namespace, name: each})
    await expect.poll(async () => (await machine())?.status?.nodeRef?.name).toBe(`${each}.localhost`)
    expect(taintsOf(await nodeNamed(`${each}.localhost`))).toEqual([])
  }
})
