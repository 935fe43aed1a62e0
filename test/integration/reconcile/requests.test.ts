// How many requests `reconcile` sends, and in which order.
import {afterAll, beforeAll, describe, expect, it, onTestFinished, vi} from 'vitest'
import {OWNER_ANNOTATION, VM_LOCATION_ANNOTATION} from '../../../src/model/annotations.js'
import {KubevirtMachines} from '../../../src/model/capk.js'
import {CLUSTER_LABEL, Clusters} from '../../../src/model/cluster-api.js'
import {MANAGEMENT} from '../../../src/model/cluster-ref.js'
import {Events, Secrets} from '../../../src/model/core.js'
import {VirtualMachines} from '../../../src/model/kubevirt.js'
import {ClusterCache} from '../../../src/watch/cluster-cache.js'
import {startCapk, startClusters, type TestClusters} from '../../support/index.js'
import {
  brief,
  CLOUD_CONFIG,
  readyNode,
  ref,
  runningInstance,
  secret,
  stageTenant,
} from '../../support/staging.js'
import {markWritesOn} from '../../support/writes.js'

// The infra server is the workload cluster too.
let world: TestClusters<'management' | 'infra'>
beforeAll(async () => {
  world = await startClusters({management: {crds: ['cluster-api', 'capk']}, infra: {crds: ['kubevirt']}})
})
afterAll(() => world?.stop())

const PROVIDER = ['--only', 'kubevirt-cluster,kubevirt-machine']
const numbered = (prefix: string, length: number) => Array.from({length}, (_, n) => `${prefix}${n}`)
const labelled = (object, cluster?: string) => ({
  ...object,
  metadata: {...object.metadata, labels: cluster && {[CLUSTER_LABEL]: cluster}},
})

async function tenant(namespace: string, names: string[]) {
  await world.infra.apply(ref('v1', 'Namespace', undefined, namespace))
  const {kubeconfigText} = world.infra.product
  const team = await stageTenant(world.management, namespace, {
    infra: kubeconfigText,
    workload: kubeconfigText,
  })
  await team.reconcile(PROVIDER)
  await Promise.all(names.map((name) => team.addMachine(name)))
  return team
}

describe('new machines', () => {
  const watch = (namespace: string) =>
    startCapk(['reconcile', '-n', namespace, '--watch', '--concurrency', '1', '-v', ...PROVIDER], {
      kubeconfig: world.management.product,
    })

  it('all get their VMs before any gets its Events and its status', async () => {
    const team = await tenant('new', numbered('w', 3))
    const writes = markWritesOn(world.management, world.infra)
    await team.reconcile(['--concurrency', '1', ...PROVIDER])
    const making = [
      'management patch kubevirtmachines',
      'infra create secrets',
      'infra create virtualmachines',
    ]
    const reporting = [
      'management create events',
      'management create events',
      'management patch kubevirtmachines/status',
    ]
    expect((await writes()).map(brief)).toEqual(
      [making, making, making, reporting, reporting, reporting].flat(),
    )
  })

  it('keep the Events of their VMs when the run is interrupted', async () => {
    const {namespace} = await tenant('interrupted', numbered('w', 20))
    const run = watch(namespace)
    await run.waitFor(/(POST \S+\/virtualmachines\S* 201[\s\S]*?){3}/)
    await run.stop('SIGINT')
    const vms = (await world.infra.client.list(VirtualMachines, {namespace})).items
    const events = (await world.management.client.list(Events, {namespace})).items
    const recorded = events.filter(({message}) => message!.startsWith('Created VirtualMachine'))
    // One creation may have been on its way.
    expect(recorded.length).toBeGreaterThanOrEqual(Math.max(3, vms.length - 1))
  })

  it('get no status once their cluster has been paused', async () => {
    const {namespace, cluster} = await tenant('paused', numbered('w', 20))
    const run = watch(namespace)
    await run.waitFor(/POST \S+\/virtualmachines\S* 201/)
    run.signal('SIGSTOP')
    const statuses = async () =>
      (await world.management.client.list(KubevirtMachines, {namespace})).items.filter(
        ({status}) => status?.conditions,
      )
    const before = await statuses()
    await world.management.client.patch(Clusters, cluster.metadata, {spec: {paused: true}})
    run.signal('SIGCONT')
    await run.waitFor(/^watching$/m)
    await run.stop()
    // One pass may have been under way.
    expect((await statuses()).length).toBeLessThanOrEqual(before.length + 1)
  })
})

it("reads nothing for each settled machine, ours or upstream's, and still notices new bootstrap data", async () => {
  const [namespace, names] = ['settled', numbered('s', 4)]
  const team = await tenant(namespace, names)
  await world.infra.apply(names.flatMap((name) => [runningInstance(namespace, name), readyNode(name)]))
  await team.reconcile(PROVIDER)
  await world.management.client.patch(
    KubevirtMachines,
    {namespace, name: 's0'},
    {metadata: {annotations: {[VM_LOCATION_ANNOTATION]: null}}},
  )
  await world.infra.client.patch(
    Secrets,
    {namespace, name: 's0-userdata'},
    {metadata: {annotations: {[OWNER_ANNOTATION]: null}}},
  )
  const requestsForOne = async () => {
    const marks = [world.management, world.infra].map((server) => ({server, mark: server.mark()}))
    expect((await team.reconcile(PROVIDER)).code).toBe(0)
    const requests = await Promise.all(marks.map(({server, mark}) => server.product.requests(mark)))
    return requests.flat().flatMap(({verb, name = ''}) => (/^s\d/.test(name) ? `${verb} ${name}` : []))
  }
  expect(await requestsForOne()).toEqual([])

  await world.management.apply(
    labelled(secret(namespace, 's2', {value: `${CLOUD_CONFIG}hostname: other\n`}), 'blue'),
  )
  expect(await requestsForOne()).toEqual(['patch s2-userdata'])
})

describe('the data of Secrets that are read together', () => {
  async function read(namespace: string, secrets: Record<string, string | undefined>, wanted: string[]) {
    const {management} = world
    await management.apply(ref('v1', 'Namespace', undefined, namespace))
    await Promise.all(
      Object.entries(secrets).map(([name, cluster]) =>
        management.client.create(Secrets, labelled(secret(namespace, name, {value: name}), cluster)),
      ),
    )
    const cache = new ClusterCache(management.product.endpoint)
    try {
      const source = await cache.source(MANAGEMENT, Secrets, namespace)
      await source.start()
      // The server's cache, which answers such a list, can be a moment behind.
      await expect
        .poll(async () => (await management.client.list(Secrets, {namespace, mayBeStale: true})).items.length)
        .toBe(Object.keys(secrets).length)
      const mark = management.mark()
      const seen = await Promise.all(wanted.map((name) => source.get({namespace, name}, async () => wanted)))
      expect(seen.map(({value}: any) => value.data.value.revealText())).toEqual(wanted)
      const requests = (await management.product.requests(mark)).filter(({verb}) => verb !== 'watch')
      const replies = await Promise.all(
        requests.map(({uri}) => management.client.server.request({path: uri, doing: 'repeat'})),
      )
      const objects = replies.map(({text}) => JSON.parse(text)).flatMap((reply) => reply.items ?? reply)
      return {
        verbs: requests.map(({verb}) => verb),
        sent: objects.map(({metadata}) => metadata.name).sort(),
        held: source.store.all().flatMap(({metadata, data}) => (data ? metadata.name : [])),
      }
    } finally {
      cache.close()
    }
  }

  it.each(['blue', undefined])(
    'comes in one list that holds no other Secret (cluster label %s)',
    async (cluster) => {
      const secrets = {a: cluster, b: cluster, ca: cluster, other: 'green', plain: undefined}
      expect(await read(`together-${cluster}`, secrets, ['a', 'b'])).toEqual({
        verbs: ['list'],
        sent: ['a', 'b'],
        held: ['a', 'b'],
      })
    },
  )

  it('leaves no list behind to fail unheard, where a Secret is not among its own companions', async () => {
    const {management} = world
    const namespace = 'odd'
    await management.apply(['a', 'b', 'odd'].map((name) => secret(namespace, name, {value: name})))
    const cache = new ClusterCache(management.product.endpoint)
    const source = await cache.source(MANAGEMENT, Secrets, namespace)
    const unheard = vi.fn()
    process.on('unhandledRejection', unheard)
    onTestFinished(() => void process.off('unhandledRejection', unheard))
    const closing = async () => {
      cache.close()
      return ['a', 'b']
    }
    await Promise.allSettled([source.get({namespace, name: 'odd'}, closing)])
    await new Promise(setImmediate)
    expect(unheard).not.toHaveBeenCalled()
  })

  it('comes by name where there are too many others to rule out', async () => {
    const names = ['a', 'b', ...numbered('x'.repeat(240), 20)]
    const secrets = Object.fromEntries(names.map((name) => [name, 'blue']))
    expect(await read('crowded', secrets, ['a', 'b'])).toEqual({
      verbs: ['get', 'get'],
      sent: ['a', 'b'],
      held: ['a', 'b'],
    })
  })
})
