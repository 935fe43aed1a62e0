import {afterAll, afterEach, beforeAll, describe, expect, it} from 'vitest'
import {LeaderElection} from '../../../src/engine/leader-election.js'
import {systemClock} from '../../../src/kube/clock.js'
import {KubevirtMachines} from '../../../src/model/capk.js'
import {MachinePools} from '../../../src/model/cluster-api.js'
import {Events, Leases, Nodes, Pods} from '../../../src/model/core.js'
import {
  capkInTerminal,
  type Running,
  startCapk,
  startClusters,
  startFaultProxy,
  type TestClusters,
  tmuxMissing,
} from '../../support/index.js'
import {
  brief,
  readyNode,
  ref,
  runningInstance,
  stageTenant,
  UNINITIALIZED,
  withoutEvents,
} from '../../support/staging.js'
import {markWritesOn} from '../../support/writes.js'

let world: TestClusters<'management' | 'infra' | 'workload'>
let count = 0
const cleanUps: (() => unknown)[] = []
beforeAll(async () => {
  world = await startClusters({
    management: {crds: ['cluster-api', 'capk']},
    infra: {crds: ['kubevirt']},
    workload: {},
  })
})
afterEach(async () => {
  for (const cleanUp of cleanUps.splice(0)) await cleanUp()
  const {items} = await world.management.client.list(Leases)
  for (const lease of items.filter(({metadata}) => metadata.name.startsWith('controller-leader')))
    await world.management.delete(lease)
})
afterAll(() => world?.stop())

const PROVIDER = ['--only', 'kubevirt-cluster,kubevirt-machine']
const DEADLINE = 'capk.cluster.x-k8s.io/vmi-deletion-grace-time'
const WATCHING = /^watching$/m
const nodeNamed = (name: string) => world.workload.client.get(Nodes, {name})

async function tenant(workload = world.workload.product.kubeconfigText) {
  const namespace = `t${++count}`
  await world.infra.apply(ref('v1', 'Namespace', undefined, namespace))
  return stageTenant(world.management, namespace, {infra: world.infra.product.kubeconfigText, workload})
}

/** Without a namespace, in all. */
function watch(
  namespace: string | undefined,
  args: string[],
  kubeconfig: any = world.management.product,
): Running {
  const run = startCapk(
    ['reconcile', ...(namespace ? ['-n', namespace] : ['-A']), '--watch', '--sync-period', '1h', ...args],
    {
      kubeconfig,
    },
  )
  cleanUps.push(() => run.stop('SIGKILL'))
  return run
}

function markWrites() {
  const writes = markWritesOn(world.management, world.infra, world.workload)
  return async () => withoutEvents(await writes())
}

function lease(controller: 'capk' | 'capi', spec = {}, namespace = 'somewhere') {
  const renewTime = new Date().toISOString().replace('Z', '000Z')
  return {
    ...ref('coordination.k8s.io/v1', 'Lease', namespace, `controller-leader-election-${controller}`),
    spec: {holderIdentity: `${controller}-pod`, leaseDurationSeconds: 15, renewTime, ...spec},
  }
}

/** Renews a Lease as a live controller does, until the result is called. */
async function liveRival(controller: 'capk' | 'capi', spec = {}, namespace?: string) {
  const stopping = new AbortController()
  const renew = () => world.management.apply(lease(controller, spec, namespace))
  await renew()
  const renewing = (async () => {
    while (!stopping.signal.aborted) await renew().then(() => systemClock.sleep(300, stopping.signal))
  })()
  const stop = () => {
    stopping.abort()
    return renewing
  }
  cleanUps.push(stop)
  return stop
}

async function poolWithNode() {
  const team = await tenant()
  const name = `${team.namespace}-n`
  await world.workload.apply(readyNode(name, {providerID: `x://${name}`, taints: [UNINITIALIZED]}))
  return {...team, name, pool: await team.addPool('pool', [`x://${name}`])}
}

describe("beside the provider's controller", () => {
  it('nothing is written, and the holder and the ways on are named', async () => {
    const team = await tenant()
    await liveRival('capk')
    const writes = markWrites()
    const refused = await team.reconcile()
    expect([refused.code, refused.item('KubevirtCluster/blue').outcome]).toEqual([4, 'refused'])
    expect(refused.stderr).toMatch(
      /capk-pod holds Lease somewhere\/controller-leader-election-capk.*--dry-run.*--nudge.*--force/,
    )
    expect((await team.reconcile(['--dry-run'])).item('KubevirtCluster/blue').actions).not.toEqual([])
    expect(await writes()).toEqual([])
    expect((await team.reconcile(['--force'])).code).toBe(0)
  })

  it('--nudge writes one annotation', async () => {
    const team = await tenant()
    await team.addMachine('w')
    await liveRival('capk')
    const writes = markWrites()
    expect((await team.reconcile(['machine/w', '--nudge'])).code).toBe(0)
    const metadata = {
      annotations: {'capk.cluster.x-k8s.io/nudged-at': expect.stringMatching(/^\d{4}-.*Z$/)},
      resourceVersion: expect.any(String),
    }
    expect((await writes()).map(({resource, body}) => [resource, body])).toEqual([
      ['kubevirtmachines', {metadata}],
    ])
  })

  it.each([
    [
      'renewed over five minutes ago',
      {renewTime: '2020-01-01T00:00:00.000000Z', leaseDurationSeconds: 3600},
      false,
    ],
    ['released', {holderIdentity: '', leaseDurationSeconds: 3600}, false],
    ['no longer renewed', {leaseDurationSeconds: 2}, true],
  ])('a Lease that is %s stops nothing', async (_, spec, isWatched) => {
    const team = await tenant()
    await world.management.apply(lease('capk', spec))
    const {code, stderr} = await team.reconcile()
    expect([code, stderr.includes('to see whether capk-pod renews it')]).toEqual([0, isWatched])
  })

  it('a Lease that cannot be read is a refusal; without the right to list, the usual namespace is read', async () => {
    const team = await tenant()
    const account = await world.management.account(
      'tenant',
      [{verbs: ['*'], apiGroups: ['*'], resources: ['*']}],
      team.namespace,
    )
    expect(await team.reconcile([], {kubeconfig: account})).toMatchObject({
      code: 4,
      stderr: expect.stringMatching(/Cannot tell whether.*get leases.*capk-system.*--lease-namespace/),
    })

    const stop = await liveRival('capk', {leaseDurationSeconds: 6}, 'capk-system')
    await account.grant(
      [{verbs: ['get'], apiGroups: ['coordination.k8s.io'], resources: ['leases']}],
      'capk-system',
    )
    expect((await team.reconcile([], {kubeconfig: account})).items[0].reason).toBe('RivalLive')
    await stop()
    await world.management.delete(lease('capk', {}, 'capk-system'))
    expect((await team.reconcile([], {kubeconfig: account})).code).toBe(0)
  })

  it('--watch stands by, resumes when it goes, and stands by again when it returns', async () => {
    const team = await tenant()
    const stop = await liveRival('capk', {leaseDurationSeconds: 5})
    const writes = markWrites()
    const run = watch(team.namespace, [])
    await run.waitFor(/Standing by.*capk-pod/)
    expect(await writes()).toEqual([])
    await stop()
    await run.waitFor(/settled +kubevirtcluster\/blue/)

    await liveRival('capk', {holderIdentity: 'second-pod'})
    await run.waitFor(/Standing by.*second-pod/)
    expect((await run.stop()).code).toBe(0)
  })
})

it('a rival is not taken for gone because our own watch of its Lease has gone silent', async () => {
  const team = await tenant()
  const proxy = await startFaultProxy(world.management)
  cleanUps.push(() => proxy.close())
  await liveRival('capk', {leaseDurationSeconds: 4})
  const writes = markWrites()
  const run = watch(
    team.namespace,
    [...PROVIDER, '--request-timeout', '3s'],
    world.management.product.kubeconfigWith({server: proxy.url}),
  )
  await run.waitFor(/Standing by.*capk-pod/)
  proxy.silenceOpen()
  await run.waitFor(/Cannot tell whether[\s\S]*Standing by.*capk-pod/)
  expect([run.stderr.includes('Resuming'), await writes()]).toEqual([false, []])
})

it('--wait outlasts an outage of the management cluster, and sees what changed during it', async () => {
  const team = await tenant()
  const name = `${team.namespace}-w`
  await team.addMachine(name)
  const proxy = await startFaultProxy(world.management)
  cleanUps.push(() => proxy.close())
  const kubeconfig = world.management.product.kubeconfigWith({server: proxy.url})
  const run = startCapk(['reconcile', '-n', team.namespace, '--wait', '--sync-period', '1h', ...PROVIDER], {
    kubeconfig,
  })
  cleanUps.push(() => run.stop('SIGKILL'))
  await expect
    .poll(() => world.infra.read(ref('kubevirt.io/v1', 'VirtualMachine', team.namespace, name)))
    .toBeDefined()
  await proxy.goDown()
  await run.waitFor('Standing by')
  await Promise.all([
    world.infra.apply(runningInstance(team.namespace, name)),
    world.workload.apply(readyNode(name)),
  ])
  await proxy.restore()
  expect((await run.ended).code).toBe(0)
})

describe('beside core Cluster API', () => {
  it("a tenant who cannot read its Lease gets no further with --force or the provider's namespace", async () => {
    const team = await poolWithNode()
    const rules = [{verbs: ['*'], apiGroups: ['*'], resources: ['*']}]
    const kubeconfig = await world.management.account(`of-${team.namespace}`, rules, team.namespace)
    for (const args of [['--lease-namespace', team.namespace], ['--force']]) {
      expect((await team.reconcile(args, {kubeconfig})).stderr).toContain(
        'Cannot tell whether core Cluster API is running',
      )
    }
    expect((await world.management.read(team.pool)).status.nodeRefs).toBeUndefined()
  })

  it('pools are left to it: a notice, or a refusal if they were asked for', async () => {
    const team = await poolWithNode()
    await liveRival('capi')
    const notice = await team.reconcile()
    expect(notice).toMatchObject({
      code: 0,
      items: [{kind: 'KubevirtCluster', outcome: 'settled'}],
      stderr: expect.stringContaining('are left to it'),
    })
    for (const args of [['machinepool/pool'], ['--only', 'machine-pool']])
      expect((await team.reconcile(args)).code).toBe(4)
    expect((await nodeNamed(team.name))?.spec?.taints).toContainEqual(UNINITIALIZED)
  })

  it("--force writes only Nodes' taints and annotations", async () => {
    const team = await poolWithNode()
    await liveRival('capi')
    const writes = markWrites()
    await team.reconcile(['machinepool/pool', '--force'])
    expect((await writes()).map(brief)).toEqual(['workload patch nodes'])
    expect((await nodeNamed(team.name))?.spec?.taints ?? []).not.toContainEqual(UNINITIALIZED)
  })
})

describe('--leader-elect', () => {
  const held = {namespace: 'elections', name: 'controller-leader-election-capk'}
  const ELECT = ['--leader-elect', '--lease-namespace', held.namespace]
  const record = async () => (await world.management.client.get(Leases, held))?.spec
  beforeAll(() => world.management.apply(ref('v1', 'Namespace', undefined, held.namespace)))

  it('lets one of two write, hands over when that one is killed, and releases the Lease on exit', async () => {
    const team = await tenant()
    const [one, two] = await Promise.all(['one', 'two'].map((user) => world.management.adminAccount(user)))
    const mark = world.management.mark()
    const first = watch(undefined, ELECT, one)
    await first.waitFor('Leading')
    const second = watch(undefined, ELECT, two)
    await second.waitFor(/Standing by.*is held by/)
    await team.addMachine('early')
    await first.waitFor(/create .*kubevirtmachine\/early +VirtualMachine/)
    expect(await record()).toMatchObject({
      holderIdentity: expect.stringMatching(/_[\da-f-]{36}$/),
      leaseDurationSeconds: 15,
      leaseTransitions: 0,
    })
    expect(await two.writes(mark)).toEqual([])

    await first.stop('SIGKILL')
    await team.addMachine('late')
    await second.waitFor(/create .*kubevirtmachine\/late +VirtualMachine/)
    const lastRenewal = (await one.writes(mark)).findLast(({resource}) => resource === 'leases')!
    const [takeover] = await two.writes(mark)
    expect(takeover.resource).toBe('leases')
    expect(takeover.receivedAt - lastRenewal.receivedAt).toBeGreaterThanOrEqual(15_000)

    expect((await second.stop('SIGTERM')).code).toBe(0)
    expect(await record()).toMatchObject({holderIdentity: '', leaseDurationSeconds: 1, leaseTransitions: 1})
  })

  it("stands by for upstream's own Lease, wherever that is, and takes it once it is released", async () => {
    const team = await tenant()
    const stop = await liveRival('capk')
    const run = watch(undefined, ['--leader-elect'])
    await run.waitFor('Lease somewhere/controller-leader-election-capk is held by capk-pod')
    await stop()
    await world.management.apply(lease('capk', {holderIdentity: ''}))
    await run.waitFor(new RegExp(`settled .*\\b${team.namespace}\\b.*kubevirtcluster/blue`))
    expect(run.stderr).toMatch(/Leading: holding Lease somewhere\//)
  })

  it('ends its term the moment the wall clock shows that the machine slept', async () => {
    let sleptMs = 0
    const stopping = new AbortController()
    const clock = {...systemClock, now: () => new Date(Date.now() + sleptMs)}
    const election = new LeaderElection(world.management.client, {
      lease: held,
      signal: stopping.signal,
      clock,
      onChange() {},
    })
    await election.start()
    const {term} = election.leadership as any
    expect(term.aborted).toBe(false)
    sleptMs = 10_000
    expect([election.leadership.is, term.aborted]).toEqual(['standing-by', true])
    await expect.poll(() => election.leadership.is).toBe('leading')
    stopping.abort()
    await election.release()
  })
})

describe('an evicted VM', () => {
  async function evicted(team, suffix = 'w') {
    const name = `${team.namespace}-${suffix}`
    const machine = await team.addMachine(name)
    await Promise.all([
      world.infra.apply(runningInstance(team.namespace, name)),
      world.workload.apply(readyNode(name)),
    ])
    await team.reconcile(PROVIDER)
    const [instance] = await world.infra.apply(
      runningInstance(team.namespace, name, '127.0.1.1', {evacuationNodeName: 'host-1'}),
    )
    const annotations = async () => {
      const {metadata} = await world.management.read(machine)
      const {'capk.cluster.x-k8s.io/vm-location.v1': _, ...others} = metadata.annotations ?? {}
      return others
    }
    return {name, machine, instance, annotations}
  }

  const pod = (namespace: string, name: string, nodeName: string) => ({
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: {namespace, name, labels: {app: name}},
    spec: {nodeName, terminationGracePeriodSeconds: 0, containers: [{name: 'c', image: 'localhost/c'}]},
    status: {phase: 'Running', conditions: [{type: 'Ready', status: 'True'}]},
  })

  it('is drained across three clusters in order, only with consent, and uncordoned when it is back', async () => {
    const team = await tenant()
    const {name, instance, annotations} = await evicted(team)
    await world.workload.apply([pod(team.namespace, 'web', name), pod(team.namespace, 'elsewhere', 'other')])
    const writes = markWrites()
    expect(await team.reconcile(PROVIDER)).toMatchObject({
      code: 4,
      items: [{outcome: 'settled'}, {message: expect.stringContaining('--allow-disruption')}],
    })
    expect((await team.reconcile([...PROVIDER, '--dry-run'])).items[1].actions).toMatchObject(
      Array(3).fill({disruptive: true}),
    )
    expect(await writes()).toEqual([])

    expect((await team.reconcile([...PROVIDER, '--allow-disruption'])).code).toBe(3)
    expect((await writes()).slice(0, 4).map(brief)).toEqual([
      'management patch kubevirtmachines',
      'workload patch nodes',
      'workload create pods/eviction',
      'infra delete virtualmachineinstances',
    ])
    expect(
      (await world.workload.client.list(Pods, {namespace: team.namespace})).items.map(
        ({metadata}) => metadata.name,
      ),
    ).toEqual(['elsewhere'])
    const reasons = (await world.management.client.list(Events, {namespace: team.namespace})).items.map(
      ({reason}) => reason,
    )
    expect(reasons).toEqual(expect.arrayContaining(['Cordoned', 'Evicted', 'Deleted']))
    expect([await annotations(), (await nodeNamed(name))?.spec?.unschedulable]).toEqual([
      {
        'capk.cluster.x-k8s.io/node-cordoned': 'true',
        'capk.cluster.x-k8s.io/eviction.v1': instance.metadata.uid,
      },
      true,
    ])

    await finishDeleting(instance)
    await world.infra.apply(runningInstance(team.namespace, name, '127.0.1.5'))
    expect((await team.reconcile(PROVIDER)).code).toBe(0)
    expect([await annotations(), (await nodeNamed(name))?.spec?.unschedulable]).toEqual([{}, undefined])
  })

  /** No garbage collector runs here to end a foreground deletion. */
  function finishDeleting({metadata}) {
    const resource: any = {
      group: 'kubevirt.io',
      versions: ['v1'],
      kind: 'VirtualMachineInstance',
      plural: 'virtualmachineinstances',
      namespaced: true,
    }
    return world.infra.client.patch(resource, metadata, {metadata: {finalizers: null}})
  }

  it('respects a disruption budget and names it, until the deadline', async () => {
    const team = await tenant()
    const {name, machine, instance} = await evicted(team)
    const budget = {
      ...ref('policy/v1', 'PodDisruptionBudget', team.namespace, 'keep-db'),
      spec: {minAvailable: 1, selector: {matchLabels: {app: 'db'}}},
    }
    const status = {
      observedGeneration: 1,
      disruptionsAllowed: 0,
      currentHealthy: 1,
      desiredHealthy: 1,
      expectedPods: 1,
    }
    await world.workload.apply([
      pod(team.namespace, 'db', name),
      pod(team.namespace, 'web', name),
      {...budget, status},
    ])
    const blocked = await team.reconcile([...PROVIDER, '--allow-disruption'])
    expect(blocked).toMatchObject({
      code: 3,
      items: [{}, {reason: 'DrainBlocked', message: expect.stringContaining('keep-db')}],
    })
    expect(
      (await world.workload.client.list(Pods, {namespace: team.namespace})).items.map(
        ({metadata}) => metadata.name,
      ),
    ).toEqual(['db'])
    expect((await world.infra.read(instance)).metadata.deletionTimestamp).toBeUndefined()

    await world.management.client.patch(KubevirtMachines, machine.metadata, {
      metadata: {annotations: {[DEADLINE]: '2020-01-01T00:00:00Z'}},
    })
    await team.reconcile([...PROVIDER, '--allow-disruption'])
    expect((await world.infra.read(instance)).metadata.finalizers).toEqual(['foregroundDeletion'])
  })

  it('is not deleted at its deadline while its workload cluster cannot be seen', async () => {
    const proxy = await startFaultProxy(world.workload)
    cleanUps.push(() => proxy.close())
    const team = await tenant(world.workload.product.kubeconfigTextWith({server: proxy.url}))
    const {machine, instance} = await evicted(team)
    await world.management.client.patch(KubevirtMachines, machine.metadata, {
      metadata: {annotations: {[DEADLINE]: '2020-01-01T00:00:00Z'}},
    })
    await proxy.goDown()
    expect(await team.reconcile([...PROVIDER, '--allow-disruption'])).toMatchObject({
      code: 3,
      items: [{}, {reason: 'WorkloadUnreachable'}],
    })
    expect((await world.infra.read(instance)).metadata.deletionTimestamp).toBeUndefined()
  })

  it('waits its turn under --max-disruptions, also in a later run', async () => {
    const team = await tenant()
    const machines = [await evicted(team, 'a'), await evicted(team, 'b')]
    const cordoned = async () =>
      (await Promise.all(machines.map(({name}) => nodeNamed(name)))).filter(
        (node) => node?.spec?.unschedulable,
      ).length
    for (const _ of ['first run', 'second run']) {
      const {items} = await team.reconcile([...PROVIDER, '--allow-disruption', '--max-disruptions', '1'])
      expect([await cordoned(), items.filter(({reason}) => reason === 'DisruptionLimit').length]).toEqual([
        1, 1,
      ])
    }
  })

  it.skipIf(tmuxMissing).each([
    ['n', 4, undefined],
    ['y', 3, true],
  ])('on a terminal asks first: %s', async (answer, code, isCordoned) => {
    const team = await tenant()
    const {name} = await evicted(team)
    const terminal = await capkInTerminal(['reconcile', '-n', team.namespace, ...PROVIDER], {
      kubeconfig: world.management.product,
      columns: 200,
    })
    cleanUps.push(() => terminal.close())
    await terminal.waitFor(
      /drain its Node and then restart its VM, because the VM must leave host host-1\? \[y\/N\]/,
    )
    await terminal.press(answer, 'Enter')
    expect([await terminal.exitCode(), (await nodeNamed(name))?.spec?.unschedulable]).toEqual([
      code,
      isCordoned,
    ])
  })
})

describe('a pool', () => {
  it('follows its ID list at once, and deletes the Node that left only with consent, however much later', async () => {
    const team = await tenant()
    const id = (name: string) => `x://${name}`
    await world.workload.apply(
      ['n1', 'n2', 'n3'].map((name) => readyNode(name, {providerID: id(name), taints: [UNINITIALIZED]})),
    )
    const pool = await team.addPool('pool', ['n1', 'n2'].map(id))
    const references = async () => (await world.management.read(pool)).status.nodeRefs.map(({name}) => name)
    expect((await team.reconcile(['mp/pool'])).code).toBe(0)
    await world.management.client.patch(MachinePools, pool.metadata, {
      spec: {providerIDList: ['n1', 'n3'].map(id)},
    })

    const writes = markWrites()
    expect(await team.reconcile(['mp/pool'])).toMatchObject({
      code: 4,
      items: [{message: expect.stringContaining('It would delete Node n2')}],
    })
    expect([await references(), await nodeNamed('n2')]).toEqual([['n1', 'n3'], expect.anything()])
    expect((await nodeNamed('n3'))?.spec?.taints ?? []).not.toContainEqual(UNINITIALIZED)
    expect(
      (await writes()).find(({resource}) => resource === 'nodes')?.body.metadata.resourceVersion,
    ).toEqual(expect.any(String))

    expect((await team.reconcile(['mp/pool', '--allow-disruption'])).code).toBe(0)
    expect([await references(), await nodeNamed('n2')]).toEqual([['n1', 'n3'], undefined])
  })

  it('gets past Nodes that change after they were listed, and past a deletion that is refused anyway', async () => {
    const rules = [{verbs: ['get', 'list', 'patch'], apiGroups: [''], resources: ['nodes']}]
    const team = await tenant((await world.workload.account('unwatching', rules)).kubeconfigText)
    const names = Array.from({length: 20}, (_, n) => `busy-${n}`)
    const id = (name: string) => `x://${name}`
    await world.workload.apply(
      ['leaver', ...names].map((name) => readyNode(name, {providerID: id(name), taints: [UNINITIALIZED]})),
    )
    const pool = await team.addPool('pool', [id('leaver')])
    const run = watch(team.namespace, ['--only', 'machine-pool'])
    await run.waitFor(/settled +machinepool/)

    for (const name of names)
      await world.workload.client.patch(Nodes, {name}, {metadata: {labels: {moved: 'on'}}})
    await world.management.client.patch(MachinePools, pool.metadata, {spec: {providerIDList: names.map(id)}})
    await run.waitFor(/refused +machinepool.*It would delete Node leaver/)
    for (const name of names) expect((await nodeNamed(name))?.spec?.taints).not.toContainEqual(UNINITIALIZED)
    expect(run.stdout).not.toContain('failed')
  })

  it("with no Node yet is woken by the Node's own event, over one watch for all pools", async () => {
    const team = await tenant()
    await Promise.all(['a', 'b', 'c'].map((name) => team.addPool(name, [`late://${name}`])))
    const mark = world.workload.mark()
    const run = watch(team.namespace, ['--only', 'machine-pool'])
    await run.waitFor(WATCHING)
    await world.workload.apply(readyNode('late', {taints: [UNINITIALIZED]}))
    await world.workload.client.patch(Nodes, {name: 'late'}, {spec: {providerID: 'late://b'}})
    await run.waitFor(/settled +machinepool\/b/)
    expect((await nodeNamed('late'))?.spec?.taints ?? []).not.toContainEqual(UNINITIALIZED)
    expect(
      (await world.workload.product.requests(mark))
        .filter(({verb}) => verb === 'watch' || verb === 'list')
        .map(({verb}) => verb),
    ).toEqual(['list', 'watch'])
  })
})
