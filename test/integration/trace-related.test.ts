import {join} from 'node:path'
import {afterAll, beforeAll, describe, expect, onTestFinished, test} from 'vitest'
import {capk, startCapk, startClusters, startFaultProxy} from '../support/index.js'
import {changesOf, entriesOf} from '../support/watching.js'

const CAPI = 'cluster.x-k8s.io'
const CAPK = `infrastructure.${CAPI}`
let world
beforeAll(async () => {
  world = await startClusters({
    management: {crds: ['cluster-api', 'capk', 'kubevirt']},
    infra: {crds: ['kubevirt']},
    workload: {},
  })
})
afterAll(() => world?.stop())

const object = (apiVersion, kind, namespace, name, {labels, owner, ...rest}: any = {}) => ({
  apiVersion,
  kind,
  metadata: {
    namespace,
    name,
    labels,
    ownerReferences: owner && [
      {
        apiVersion: owner.apiVersion,
        kind: owner.kind,
        name: owner.metadata.name,
        uid: owner.metadata.uid ?? 'any',
      },
    ],
  },
  ...rest,
})
const secret = (namespace, name, stringData) => object('v1', 'Secret', namespace, name, {stringData})
const node = (name, rest?) => object('v1', 'Node', undefined, name, rest)
const event = (about, reason) =>
  object(
    'v1',
    'Event',
    about.metadata.namespace ?? 'default',
    `${about.metadata.name}.${reason}`.toLowerCase(),
    {
      involvedObject: {kind: about.kind, namespace: about.metadata.namespace, name: about.metadata.name},
      type: 'Warning',
      reason,
      message: 'something happened',
    },
  )

/** The objects of one cluster, whose VMs are in `<namespace>-vms` of the infra server unless it is central. */
function tenant(namespace, name, {isCentral = false} = {}) {
  const labels = {[`${CAPI}/cluster-name`]: name}
  const vms = isCentral ? namespace : `${namespace}-vms`
  const cluster = object(`${CAPI}/v1beta2`, 'Cluster', namespace, name, {
    spec: {infrastructureRef: {apiGroup: CAPK, kind: 'KubevirtCluster', name}},
  })
  return {
    cluster,
    provider: object(`${CAPK}/v1alpha1`, 'KubevirtCluster', namespace, name, {
      owner: cluster,
      spec: isCentral ? {} : {infraClusterSecretRef: {name: 'infra'}},
    }),
    infraSecret: secret(namespace, 'infra', {kubeconfig: world.infra.product.kubeconfigText, namespace: vms}),
    kubeconfig: (server = world.workload.url) =>
      secret(namespace, `${name}-kubeconfig`, {value: world.workload.product.kubeconfigTextWith({server})}),
    machine(id, machineNamespace = namespace) {
      const spec = {
        clusterName: name,
        bootstrap: {},
        infrastructureRef: {apiGroup: CAPK, kind: 'KubevirtMachine', name: id},
      }
      const machine = object(`${CAPI}/v1beta2`, 'Machine', namespace, id, {labels, spec})
      const vmLabels = {...labels, [`capk.${CAPI}/kubevirt-machine-namespace`]: machineNamespace}
      const volumes = [{name: 'init', cloudInitNoCloud: {userData: 'hunter2'}}]
      const vm = object('kubevirt.io/v1', 'VirtualMachine', vms, id, {
        labels: vmLabels,
        spec: {template: {spec: {domain: {devices: {}}, volumes}}},
      })
      const vmi = object('kubevirt.io/v1', 'VirtualMachineInstance', vms, id, {
        labels: vmLabels,
        owner: vm,
        spec: {domain: {devices: {}}},
      })
      return {
        machine,
        provider: object(`${CAPK}/v1alpha1`, 'KubevirtMachine', namespace, id, {
          labels,
          owner: machine,
          spec: {},
        }),
        vm,
        vmi,
        volume: object('cdi.kubevirt.io/v1beta1', 'DataVolume', vms, `${id}-root`, {owner: vm, spec: {}}),
        pod: object('v1', 'Pod', vms, `virt-launcher-${id}`, {
          labels: {'kubevirt.io': 'virt-launcher'},
          owner: vmi,
          spec: {containers: [{name: 'compute', image: 'launcher'}]},
        }),
      }
    },
  }
}

function startTrace(args: string) {
  const run = startCapk(
    ['trace', ...args.split(' '), '-o', 'json', '--route', 'direct', '--sync-period', '300ms'],
    {kubeconfig: world.management.product},
  )
  onTestFinished(async () => void (await run.stop('SIGKILL')))
  const told = () => changesOf(run).map(({cluster, type, kind, name}) => `${cluster} ${type} ${kind} ${name}`)
  const states = (cluster, resource) =>
    entriesOf(run, 'WATCH')
      .filter((entry) => entry.cluster === cluster && entry.resource === resource)
      .map(({state}) => state)
  const watches = (cluster, resource) => expect.poll(() => states(cluster, resource).at(-1)).toBe('watching')
  return {run, told, states, watches}
}

describe('--related', () => {
  test('follows a machine over three servers as its objects appear, and leaves its neighbours out', async () => {
    const {management, infra, workload} = world
    const blue = tenant('one', 'blue')
    const [ours, sibling] = [blue.machine('w-0'), blue.machine('w-1')]
    await management.apply([
      blue.cluster,
      blue.provider,
      blue.infraSecret,
      ours.machine,
      sibling.machine,
      sibling.provider,
    ])
    const marks = [management, infra, workload].map((cluster) => cluster.mark())
    const {run, told, watches} = startTrace('machine/w-0 -n one --related')
    await watches('management', 'events')
    await run.waitFor('blue-kubeconfig, for the workload')

    await management.apply([event(sibling.machine, 'Noise'), ours.provider, event(ours.machine, 'Slow')])
    await infra.apply(sibling.vm)
    await watches('infra', 'events')
    // What a VM owns may well be heard of before the VM.
    await infra.apply([
      sibling.volume,
      sibling.pod,
      ours.volume,
      ours.pod,
      event(ours.pod, 'FailedScheduling'),
      ours.vmi,
      ours.vm,
    ])
    await workload.apply([node('w-1'), node('w-0')])
    await management.apply(blue.kubeconfig())
    await watches('workload', 'events')
    await workload.apply([
      event(node('w-1'), 'Noise'),
      event(node('w-0'), 'Rebooted'),
      node('w-0', {spec: {unschedulable: true}}),
    ])

    await expect
      .poll(() => told().sort())
      .toEqual([
        'infra ADDED DataVolume w-0-root',
        'infra ADDED Event virt-launcher-w-0.failedscheduling',
        'infra ADDED Pod virt-launcher-w-0',
        'infra ADDED VirtualMachine w-0',
        'infra ADDED VirtualMachineInstance w-0',
        'management ADDED Event w-0.slow',
        'management ADDED KubevirtMachine w-0',
        'workload ADDED Event w-0.rebooted',
        'workload ADDED Node w-0',
        'workload MODIFIED Node w-0',
      ])
    const result = await run.stop('SIGINT')
    expect(result.stdout).not.toContain('hunter2')
    expect(changesOf(result).find(({name}) => name === 'w-0.rebooted')).toMatchObject({
      clusterName: 'one/blue',
      event: {type: 'Warning', about: 'Node w-0'},
    })
    for (const [at, cluster] of [management, infra, workload].entries())
      expect(await cluster.product.writes(marks[at])).toEqual([])
  })

  test("follows a cluster: counts what is there, picks up new machines, and skips another tenant's namesake", async () => {
    const {management, infra} = world
    const [blue, green] = [tenant('two', 'blue'), tenant('two', 'green')]
    const [old, added, other, namesake] = [
      blue.machine('a'),
      blue.machine('b'),
      green.machine('c'),
      blue.machine('d', 'elsewhere'),
    ]
    await management.apply([
      blue.cluster,
      blue.provider,
      blue.infraSecret,
      old.machine,
      old.provider,
      green.cluster,
      other.machine,
    ])
    await infra.apply([old.vm, old.volume, other.vm])
    const {run, told, watches} = startTrace('cluster blue -n two --related')
    await watches('infra', 'datavolumes.cdi.kubevirt.io')
    await watches('infra', 'services')
    const counts = Object.fromEntries(
      entriesOf(run, 'WATCH')
        .filter(({objects}) => objects > 0)
        .map(({resource, objects}) => [resource.split('.')[0], objects]),
    )
    expect(counts).toEqual({
      clusters: 1,
      kubevirtclusters: 1,
      machines: 1,
      kubevirtmachines: 1,
      virtualmachines: 1,
      datavolumes: 1,
    })

    await management.apply([other.provider, added.machine])
    await infra.apply([
      namesake.vm,
      added.vm,
      object('v1', 'Service', 'two-vms', 'blue-lb', {spec: {ports: [{port: 6443}]}}),
    ])
    await infra.delete(old.vm)
    await expect
      .poll(() => told().sort())
      .toEqual([
        'infra ADDED Service blue-lb',
        'infra ADDED VirtualMachine b',
        'infra DELETED VirtualMachine a',
        'management ADDED Machine b',
      ])
  })

  test('with central infra each Event is told once, and a new kubeconfig is taken up at once', async () => {
    const {management, workload} = world
    const blue = tenant('three', 'blue', {isCentral: true})
    const ours = blue.machine('c-0')
    await management.apply([
      blue.cluster,
      blue.provider,
      blue.kubeconfig(),
      ours.machine,
      ours.provider,
      ours.vm,
    ])
    const {told, states, watches} = startTrace('kubevirtmachine/c-0 -n three --related')
    await watches('infra', 'pods')
    await watches('workload', 'nodes')
    await management.apply(event(ours.vm, 'Stuck'))

    const proxy = await startFaultProxy(workload)
    onTestFinished(() => proxy.close())
    await management.apply(blue.kubeconfig(proxy.url))
    await expect
      .poll(() => states('workload', 'nodes'))
      .toEqual(['synced', 'watching', 'ended', 'synced', 'watching'])
    await workload.apply(node('c-0'))
    await expect.poll(told).toEqual(['infra ADDED Event c-0.stuck', 'workload ADDED Node c-0'])
    expect(proxy.open).toBe(1)
  })

  test('says so when the root does not exist', async () => {
    const result = await capk('trace machine/typo --related --for 200ms'.split(' '), {
      kubeconfig: world.management.product,
    })
    expect(result).toMatchObject({
      code: 0,
      stderr: 'Machine default/typo does not exist. Waiting for it to appear.\n',
    })
  })
})

describe('--reconcilers', () => {
  const blue = () => tenant('wake', 'blue')
  const wakesOf = (run, kind) =>
    changesOf(run)
      .filter((change) => change.kind === kind)
      .map(({wakes}) =>
        wakes
          .filter(({keys}) => keys.length > 0)
          .map(
            ({reconciler, keys, via, droppedBy}) => `${reconciler} ${keys} ${droppedBy ? 'dropped' : via}`,
          ),
      )
  const beating = (time) =>
    node('pooled', {
      spec: {providerID: 'kubevirt://pooled'},
      status: {conditions: [{type: 'Ready', status: 'True', lastHeartbeatTime: time}]},
    })

  beforeAll(async () => {
    const {cluster, provider, infraSecret, kubeconfig, machine} = blue()
    const template = {spec: machine('pool').machine.spec}
    const pool = object(`${CAPI}/v1beta2`, 'MachinePool', 'wake', 'pool', {
      spec: {clusterName: 'blue', providerIDList: ['kubevirt://pooled'], template},
    })
    const machines = ['m-0', 'm-1'].flatMap((name) => [machine(name).machine, machine(name).provider])
    await world.management.apply([cluster, provider, infraSecret, kubeconfig(), pool, ...machines])
  })

  test('tells whom each change would wake, through which index, and what a filter drops, without writing', async () => {
    const {management, infra, workload} = world
    const marks = [management, infra, workload].map((cluster) => cluster.mark())
    const file = join(world.folder, 'wakes.trace')
    const {run, watches} = startTrace(`--reconcilers -n wake --record ${file}`)
    await watches('infra', 'secrets')
    await watches('workload', 'nodes')

    const {cluster, machine} = blue()
    await infra.apply([machine('m-0').vmi, machine('stranger').vmi])
    await workload.apply([beating('2026-01-01T00:00:00Z'), beating('2026-01-01T00:00:10Z')])
    await management.apply([
      {...cluster, status: {phase: 'Pending'}},
      {...cluster, spec: {...cluster.spec, paused: true}},
    ])
    await expect.poll(() => changesOf(run).length).toBe(7)

    expect(wakesOf(run, 'VirtualMachineInstance')).toEqual([['kubevirt-machine wake/m-0 name'], []])
    expect(wakesOf(run, 'Node')).toEqual([
      ['machine-pool wake/pool provider ID'],
      ['machine-pool wake/pool provider ID'],
      ['machine-pool wake/pool dropped'],
    ])
    const members = [
      'kubevirt-cluster wake/blue',
      'kubevirt-machine wake/m-0,wake/m-1',
      'machine-node wake/m-0,wake/m-1',
      'machine-pool wake/pool',
    ]
    expect(wakesOf(run, 'Cluster')).toEqual(
      ['dropped', 'cluster'].map((how) => members.map((whom) => `${whom} ${how}`)),
    )
    const {reconcilers} = entriesOf(await run.stop()).at(-1)
    expect(reconcilers).toContainEqual({
      reconciler: 'machine-pool',
      events: 5,
      dropped: 2,
      unmatched: 0,
      reconciles: 3,
    })
    expect(reconcilers).toContainEqual({
      reconciler: 'kubevirt-machine',
      events: 7,
      dropped: 2,
      unmatched: 3,
      reconciles: 3,
    })
    for (const [at, server] of [management, infra, workload].entries())
      expect(await server.product.writes(marks[at])).toEqual([])

    const {stdout} = await capk(['trace', '--replay', file])
    expect(stdout).toContain('» wakes machine-pool for wake/pool (via provider ID)')
    expect(stdout).toMatch(/dropped by the filter ".*heartbeat" of machine-pool for wake\/pool/)
    expect(stdout).toMatch(
      /RECONCILER +EVENTS +DROPPED +UNMATCHED +RECONCILES\n[\s\S]*machine-pool +5 +2 +0 +3/,
    )
  })

  test.each(['kubevirtmachine/m-1', 'machine/m-1 --related'])(
    'with %s, keeps to what concerns that object',
    async (args) => {
      const {run, watches} = startTrace(`${args} --reconcilers -n wake`)
      await watches('infra', 'virtualmachines.kubevirt.io')
      const marked = (vm) => ({...vm, metadata: {...vm.metadata, annotations: {args}}})
      await world.infra.apply(['m-0', 'm-1'].map((name) => marked(blue().machine(name).vm)))
      await expect.poll(() => wakesOf(run, 'VirtualMachine')).toEqual([['kubevirt-machine wake/m-1 name']])
    },
  )
})
