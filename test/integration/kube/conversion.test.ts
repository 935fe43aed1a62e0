import {afterAll, beforeAll, beforeEach, describe, expect, it, onTestFinished} from 'vitest'
import {reconcile} from '../../../src/index.js'
import {Client} from '../../../src/kube/client.js'
import {Clusters, Machines} from '../../../src/model/cluster-api.js'
import {MANAGEMENT} from '../../../src/model/cluster-ref.js'
import {ClusterCache} from '../../../src/watch/cluster-cache.js'
import {capk, startCapk, startClusters} from '../../support/index.js'
import {CAPI, readyNode, ref} from '../../support/staging.js'
import {configMap} from '../../support/watching.js'
import {inTwoVersions, OLD, startWebhook, storeAs} from './two-versions.js'

const KINDS = ['Cluster', 'Machine', 'MachineDeployment']
const CORE_IS_DOWN =
  /^Warning: Cluster API's core controller is down: its conversion webhook does not answer/m
let world
let management
let webhook
let options

const cluster = (apiVersion, namespace) => ({...ref(apiVersion, 'Cluster', namespace, 'blue'), spec: {}})
const machine = (apiVersion, namespace, name) => ({
  ...ref(apiVersion, 'Machine', namespace, name),
  spec: {
    clusterName: 'blue',
    providerID: `kubevirt://${name}`,
    bootstrap: {},
    infrastructureRef: {
      kind: 'KubevirtMachine',
      name,
      ...(apiVersion === OLD ? {apiVersion: 'a.b/v1'} : {apiGroup: 'a.b'}),
    },
  },
})
const workloadOf = (namespace) => ({
  ...ref('v1', 'Secret', namespace, 'blue-kubeconfig'),
  stringData: {value: management.product.kubeconfigText},
})
const entriesOf = async (namespace, name) =>
  (await management.read(ref(CAPI, 'Machine', namespace, name))).metadata.managedFields

function connect(more = {}) {
  const warnings: string[] = []
  const client = new Client(management.product.endpoint, {
    name: 'the cluster',
    env: {},
    onWarning: (text) => warnings.push(text),
    ...more,
  })
  onTestFinished(() => client.close())
  return {client, warnings}
}

beforeAll(async () => {
  world = await startClusters({management: {crds: ['cluster-api', 'capk', 'kubevirt']}})
  management = world.management
  options = {kubeconfig: management.product}
  webhook = await startWebhook(world.authority)
  for (const kind of KINDS) await management.apply(inTwoVersions(kind, 'v1beta2'))
  for (const kind of KINDS) await storeAs(management, inTwoVersions(kind, 'v1beta1', webhook.conversion))
  await management.apply([
    cluster(OLD, 'old'),
    machine(OLD, 'old', 'a'),
    {...ref(OLD, 'MachineDeployment', 'old', 'workers'), spec: {clusterName: 'blue'}},
    workloadOf('old'),
    machine(OLD, 'mixed', 'before'),
    machine(OLD, 'returning', 'r'),
    readyNode('a', {providerID: 'kubevirt://a'}),
    readyNode('b', {providerID: 'kubevirt://b'}),
  ])
  for (const kind of KINDS) await storeAs(management, inTwoVersions(kind, 'v1beta2', webhook.conversion))
  await management.apply([
    machine(CAPI, 'mixed', 'after'),
    cluster(CAPI, 'new'),
    workloadOf('new'),
    machine(CAPI, 'new', 'b'),
    machine(CAPI, 'new', 'clean'),
  ])
  // Stored as v1beta2, with one manager that still writes v1beta1.
  await management.client.patch(
    {...Machines, versions: ['v1beta1']},
    {namespace: 'new', name: 'b'},
    {metadata: {labels: {by: 'old'}}},
    {fieldManager: 'old'},
  )
  // The server's cache would otherwise hold what the webhook converted while it was up.
  webhook.state = 'down'
  await management.restart()
})
afterAll(() => {
  webhook?.close()
  return world?.stop()
})
beforeEach(() => {
  webhook.state = 'down'
})

describe('objects that are still stored in the older version', () => {
  it.each([['why', 'cluster/blue'], ['reconcile', 'machine/a', '--dry-run'], ['probe'], ['top', '--once']])(
    '%s reads them, and says that core is down',
    async (...args) => {
      const {stdout, stderr} = await capk([...args, '-n', 'old', '-o', 'json'], options)
      expect(stderr.split('\n').filter((line) => CORE_IS_DOWN.test(line))).toHaveLength(1)
      expect(stdout).toMatch(/"name": "(blue|a)"/)
      expect(stdout + stderr).not.toMatch(/Cannot (list|get)/)
    },
  )

  it.each([
    ['machines', 'a'],
    ['machinedeployments', 'workers'],
  ])('trace reads %s', async (type, name) => {
    const run = startCapk(['trace', `${type}/${name}`, '-n', 'old', '-o', 'json'], options)
    await run.waitFor(CORE_IS_DOWN)
    await run.waitFor(/"state":"(synced|polling|watching)"/)
    expect((await run.stop()).stdout).not.toMatch(/Cannot list/)
  })

  it('the library gives one notice', async () => {
    const notices: string[] = []
    const {kubeconfig} = management.product
    await reconcile({
      kubeconfig,
      namespace: 'old',
      objects: ['machine/a'],
      dryRun: true,
      onNotice: (text) => notices.push(text),
    })
    expect(notices.filter((text) => CORE_IS_DOWN.test(text))).toHaveLength(1)
  })

  it('apply takes one as an owner', async () => {
    const input = JSON.stringify(configMap('old', 'owned'))
    const {code, stderr} = await capk(
      ['apply', '-f', '-', '-n', 'old', '--set-name', 'owned', '--owner', 'cluster/blue'],
      {...options, input},
    )
    expect(code, stderr).toBe(0)
    expect((await management.read(configMap('old', 'owned'))).metadata.ownerReferences).toMatchObject([
      {apiVersion: CAPI, name: 'blue'},
    ])
  })

  it('a write to one is not sent, and the failure names core', async () => {
    const mark = management.mark()
    const {code, json} = await capk(['reconcile', 'machine/a', '-n', 'old', '-o', 'json'], options)
    expect(code).toBe(1)
    expect(json.items[0].message).toContain("Cluster API's core controller is down")
    expect((await management.product.writes(mark)).filter(({resource}) => resource === 'machines')).toEqual(
      [],
    )
  })

  it('a kind that is stored in both versions has no list, but each object is read by name', async () => {
    const cache = new ClusterCache(management.product.endpoint, {env: {}})
    onTestFinished(() => cache.close())
    expect(await cache.list(MANAGEMENT, Machines, {namespace: 'mixed'})).toMatchObject({
      is: 'unknown',
      message: expect.stringContaining("Cluster API's core controller is down"),
    })
    for (const [name, apiVersion] of [
      ['before', OLD],
      ['after', CAPI],
    ])
      expect(await cache.get(MANAGEMENT, Machines, {namespace: 'mixed', name})).toMatchObject({
        value: {apiVersion},
      })
  })

  it('a webhook that hangs is as good as down', async () => {
    webhook.state = 'hangs'
    const {client, warnings} = connect({timeoutMs: 3000})
    expect((await client.list(Clusters, {namespace: 'old'})).items).toMatchObject([{apiVersion: OLD}])
    expect(warnings).toEqual([expect.stringContaining('core controller is down')])
  })

  it('once the webhook is back, a patch in the older shape is a conflict, and the next read is in the stored version', async () => {
    const {client} = connect()
    const key = {namespace: 'returning', name: 'r'}
    const {apiVersion} = (await client.get(Machines, key))!
    expect(apiVersion).toBe(OLD)
    webhook.state = 'up'
    await expect(
      client.patch(Machines, key, {metadata: {labels: {a: 'b'}}}, {basis: {apiVersion}}),
    ).rejects.toMatchObject({kind: 'conflict'})
    expect(await client.get(Machines, key)).toMatchObject({apiVersion: CAPI})
  })
})

describe('a Machine with a managed-fields entry of another version', () => {
  const args = ['reconcile', 'machine/b', '-n', 'new', '-o', 'json']

  it('gets no write while the webhook is down, and gets it when the webhook is back', async () => {
    const before = await entriesOf('new', 'b')
    const mark = management.mark()
    const {code, json} = await capk(args, options)
    expect(code).toBe(1)
    expect(json.items[0].message).toMatch(/would erase the object's managed fields.*core controller/)
    expect((await management.product.writes(mark)).filter(({resource}) => resource === 'machines')).toEqual(
      [],
    )
    expect(await entriesOf('new', 'b')).toEqual(before)

    webhook.state = 'up'
    await capk(args, options)
    expect((await management.read(ref(CAPI, 'Machine', 'new', 'b'))).status.nodeRef).toEqual({name: 'b'})
    expect(await entriesOf('new', 'b')).toEqual(expect.arrayContaining(before))
  })

  it('gets no write either while the webhook answers with what the schema refuses', async () => {
    webhook.state = 'garbles'
    const {client} = connect()
    const key = {namespace: 'new', name: 'b'}
    const before = await entriesOf('new', 'b')
    await client.get(Machines, key)
    await expect(client.patch(Machines, key, {metadata: {labels: {c: 'd'}}})).rejects.toThrow('would erase')
    expect(await entriesOf('new', 'b')).toEqual(before)
  })

  it('is protected from a patch of its metadata too, while one without such an entry is written at once', async () => {
    const {client} = connect()
    await client.list(Machines, {namespace: 'new'})
    const annotate = (name) =>
      client.patch(Machines, {namespace: 'new', name}, {metadata: {annotations: {a: 'b'}}})
    await expect(annotate('b')).rejects.toThrow('would erase')
    const mark = management.mark()
    await annotate('clean')
    expect((await management.product.requests(mark)).filter(({verb}) => verb === 'patch')).toHaveLength(1)
  })
})
