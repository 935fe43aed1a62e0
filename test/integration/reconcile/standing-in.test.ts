// What a run does about Leases, and how long it stays, when it stands in for controllers that are down.
import {afterAll, afterEach, beforeAll, expect, it} from 'vitest'
import {systemClock} from '../../../src/kube/clock.js'
import {Machines} from '../../../src/model/cluster-api.js'
import {Leases} from '../../../src/model/core.js'
import {VirtualMachines} from '../../../src/model/kubevirt.js'
import {capk, startCapk, startClusters, startFaultProxy, type TestCluster} from '../../support/index.js'
import {CAPI, readyNode, ref, runningInstance, stageTenant, UNINITIALIZED} from '../../support/staging.js'

let management: TestCluster
let stop: () => Promise<void>
let count = 0
const cleanUps: (() => unknown)[] = []
beforeAll(async () => {
  ;({management, stop} = await startClusters({management: {crds: ['cluster-api', 'capk', 'kubevirt']}}))
})
afterEach(async () => {
  for (const cleanUp of cleanUps.splice(0)) await cleanUp()
  for (const each of (await management.client.list(Leases, {namespace: 'rivals'})).items)
    await management.delete(each)
})
afterAll(() => stop?.())

const tenant = () => stageTenant(management, `t${++count}`, {workload: management.product.kubeconfigText})

function renew(controller: 'capk' | 'capi', {ageMs = 0, leaseDurationSeconds = 15} = {}) {
  const renewTime = new Date(Date.now() - ageMs).toISOString().replace('Z', '000Z')
  return management.apply({
    ...ref('coordination.k8s.io/v1', 'Lease', 'rivals', `controller-leader-election-${controller}`),
    spec: {holderIdentity: `${controller}-pod`, leaseDurationSeconds, renewTime},
  })
}

/** Renews a Lease until the test ends, and counts how often. */
function liveRival(controller: 'capk' | 'capi') {
  const rival = {renewals: 0}
  const stopping = new AbortController()
  const renewing = (async () => {
    for (; !stopping.signal.aborted; rival.renewals++)
      await renew(controller).then(() => systemClock.sleep(300, stopping.signal))
  })()
  cleanUps.push(() => Promise.all([stopping.abort(), renewing]))
  return rival
}

async function poolWithTaintedNode() {
  const team = await tenant()
  const name = `${team.namespace}-n`
  await management.apply(readyNode(name, {providerID: `x://${name}`, taints: [UNINITIALIZED]}))
  await team.addPool('pool', [`x://${name}`])
  return team
}

it.each([
  [['-n', 'team-a', '--leader-elect'], 'the other namespaces'],
  [['-n', 'team-a', '--leader-elect', '--lease-namespace', 'team-a'], 'the other namespaces'],
  [['--shard', '0/2'], 'the other namespaces'],
  [['-A', '--leader-elect', '-l', 'team=a'], 'the other objects'],
  [['cluster/blue', '--leader-elect'], 'the other objects'],
  [['-A', '--leader-elect', '--only', 'kubevirt-machine'], 'the work of kubevirt-cluster'],
])("%j may not take the provider's Lease", async (args, neglected) => {
  const mark = management.mark()
  const {code, stderr} = await capk(['reconcile', '--watch', ...args], {kubeconfig: management.product})
  expect([code, stderr]).toEqual([2, expect.stringContaining(neglected)])
  expect(await management.product.requests(mark)).toEqual([])
})

it.each([
  [0, 20],
  [60_000, 200],
])(
  'a dry run does not wait out a Lease that core last renewed %i ms ago',
  async (ageMs, leaseDurationSeconds) => {
    const team = await poolWithTaintedNode()
    await renew('capi', {ageMs, leaseDurationSeconds})
    const {code, stderr, item} = await team.reconcile(['--dry-run'])
    expect([code, stderr]).toEqual([0, expect.stringContaining('takes core Cluster API for stopped')])
    expect(item('MachinePool/pool').actions).toContainEqual(expect.objectContaining({kind: 'Node'}))
    if (ageMs > 0) expect(stderr).not.toContain('Watching Lease')
  },
)

it("a dry run still leaves out a live core's work", async () => {
  const team = await poolWithTaintedNode()
  const rival = liveRival('capi')
  await expect.poll(() => rival.renewals).toBeGreaterThan(0)
  const {stderr, item} = await team.reconcile(['--dry-run'])
  expect([stderr, item('MachinePool/pool')]).toEqual([expect.stringContaining('are left to it'), undefined])
})

it("a real run announces its wait for core's Lease", async () => {
  const team = await poolWithTaintedNode()
  await renew('capi', {leaseDurationSeconds: 2})
  const {code, stderr} = await team.reconcile()
  expect([code, stderr]).toEqual([
    0,
    expect.stringContaining('for up to 2s, to see whether capi-pod renews it'),
  ])
})

it('nothing is written after a rival took the Lease while our watch of it was silent', async () => {
  const team = await tenant()
  const proxy = await startFaultProxy(management)
  const args = ['-n', team.namespace, '--watch', '--request-timeout', '3s']
  const run = startCapk(['reconcile', ...args, '--only', 'kubevirt-cluster,kubevirt-machine'], {
    kubeconfig: management.product.kubeconfigWith({server: proxy.url}),
  })
  cleanUps.push(() => run.stop('SIGKILL'), proxy.close)
  await run.waitFor(/^watching$/m)
  // The Leases have a connection of their own, the second.
  expect(proxy.connections).toBe(2)
  proxy.silenceNewest()
  const rival = liveRival('capk')
  await expect.poll(() => rival.renewals).toBeGreaterThan(7)

  const mark = management.mark()
  await team.addMachine('late')
  await run.waitFor('Standing by')
  proxy.cutAll()
  await run.waitFor(/Standing by.*capk-pod/)
  expect(await management.product.writes(mark)).toEqual([])
})

it('--wait stays through every step of a rollout', async () => {
  const {namespace, addMachine} = await tenant()
  const setDeployment = (upToDateReplicas: number, observedGeneration = 1) =>
    management.apply({
      ...ref(CAPI, 'MachineDeployment', namespace, 'md'),
      spec: {clusterName: 'blue', replicas: 2},
      status: {upToDateReplicas, observedGeneration},
    })
  const join = async (suffix: string) => {
    const name = `${namespace}-${suffix}`
    await addMachine(name)
    const labels = {'cluster.x-k8s.io/deployment-name': 'md'}
    await management.client.patch(Machines, {namespace, name}, {metadata: {labels}})
    await management.apply([runningInstance(namespace, name), readyNode(name)])
    return name
  }
  const leave = async (name: string) => {
    await management.delete(
      ref('infrastructure.cluster.x-k8s.io/v1alpha1', 'KubevirtMachine', namespace, name),
    )
    await management.delete(ref(CAPI, 'Machine', namespace, name))
    await expect.poll(() => management.client.get(VirtualMachines, {namespace, name})).toBeUndefined()
  }
  const args = ['reconcile', '-n', namespace, '--wait', '--only', 'kubevirt-cluster,kubevirt-machine']
  const standing = async () => {
    const {json} = await capk([...args, '--timeout', '2s', '-o', 'json'], {kubeconfig: management.product})
    return json.items[0].message
  }
  const old = [await join('old-1'), await join('old-2')]
  await setDeployment(2, 0)
  const run = startCapk([...args, '--allow-disruption'], {kubeconfig: management.product})
  cleanUps.push(() => run.stop('SIGKILL'))

  for (const [at, name] of old.entries()) {
    await setDeployment(at)
    const fresh = await join(`new-${at}`)
    await setDeployment(at + 1)
    await expect
      .poll(async () => (await management.read(readyNode(fresh))).spec.providerID)
      .toBe(`kubevirt://${fresh}`)
    if (at === 1)
      expect(await standing()).toBe('Cluster API has yet to remove 1 Machine of MachineDeployment md.')
    await leave(name)
    if (at === 0)
      expect(await standing()).toBe(
        'MachineDeployment md is rolling out: 1 of its 2 Machines are up to date.',
      )
  }
  expect((await run.ended).code).toBe(0)
})
