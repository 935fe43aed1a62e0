import {afterAll, beforeAll, expect, test} from 'vitest'
import {KubevirtMachines, KubevirtMachineTemplates} from '../../src/model/capk.js'
import {ConfigMaps} from '../../src/model/core.js'
import {connect} from '../../src/sandbox/kubeconfig.js'
import {
  capk,
  capkInTerminal,
  kubectl,
  startClusters,
  startFaultProxy,
  type TestClusters,
  tmuxMissing,
} from '../support/index.js'

let world: TestClusters<'one'>
beforeAll(async () => {
  world = await startClusters({one: {crds: ['cluster-api', 'capk-old', 'kubevirt']}})
})
afterAll(() => world?.stop())

test('the audit log gives an account its own writes, in order', async () => {
  const {one} = world
  const mark = one.mark()
  const {client} = one.product
  await one.client.create(ConfigMaps, {metadata: {namespace: 'default', name: 'other'}})
  await client.create(ConfigMaps, {metadata: {namespace: 'default', name: 'dry'}}, {dryRun: true})
  await client.create(ConfigMaps, {metadata: {namespace: 'default', name: 'wet'}})
  await client.delete(ConfigMaps, {namespace: 'default', name: 'wet'})
  expect(await one.product.writes(mark)).toMatchObject([
    {verb: 'create', name: 'wet', code: 201},
    {verb: 'delete', name: 'wet', code: 200},
  ])
  expect(await one.product.requests(mark)).toHaveLength(3)
})

test('a right holds from its grant to its revocation, in its namespace', async () => {
  const account = await world.one.account('reader')
  const list = (namespace?: string) => account.client.list(ConfigMaps, {namespace})
  const revoke = await account.grant([{apiGroups: [''], resources: ['configmaps'], verbs: ['list']}], 'team')
  expect((await list('team')).items).toEqual([])
  await expect(list()).rejects.toThrow('forbidden')
  await revoke()
  await expect(list('team')).rejects.toThrow('forbidden')
})

test('the two status shapes refuse what the real ones refuse', async () => {
  const {one} = world
  const write = (condition) =>
    one.apply({
      apiVersion: 'infrastructure.cluster.x-k8s.io/v1alpha1',
      kind: 'KubevirtMachine',
      metadata: {namespace: 'shapes', name: 'm'},
      status: {
        initialization: {provisioned: true},
        conditions: [
          {type: 'Ready', status: 'True', lastTransitionTime: '2026-01-01T00:00:00Z', ...condition},
        ],
      },
    })
  expect((await write({}))[0].status).not.toHaveProperty('initialization')
  await expect(write({message: ''})).rejects.toThrow('message')

  await one.installCrds('capk')
  expect(await one.client.schemas.statusFieldsOf(KubevirtMachines)).toContain('initialization')
  expect(await one.client.schemas.statusFieldsOf(KubevirtMachineTemplates)).toContain('capacity')
  await expect
    .poll(() => write({reason: 'Ready', message: ''}))
    .toMatchObject([{status: {initialization: {provisioned: true}}}])
  await expect(write({reason: 'Ready'})).rejects.toThrow('message')
})

test('real kubectl reaches the server and finds the plugin', async () => {
  const options = {kubeconfig: world.one.product}
  expect((await kubectl(['get', 'ma,vm', '-o', 'json'], options)).json.items).toEqual([])
  expect(await capk(['--help'], options)).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('kubectl capk'),
  })
})

test.skipIf(tmuxMissing)('a terminal shows the output and the exit code', async () => {
  const terminal = await capkInTerminal(['nonsense'])
  await terminal.waitFor('There is no command')
  expect(await terminal.exitCode()).toBe(2)
  await terminal.close()
})

test('the fault proxy relays, goes down and comes back', async () => {
  const proxy = await startFaultProxy(world.one)
  const client = connect({...world.one.product.access, server: proxy.url})
  const list = () => client.list(ConfigMaps, {namespace: 'none'})
  await list()
  expect(proxy.connections).toBe(1)
  proxy.goDown()
  await expect(list()).rejects.toThrow()
  proxy.restore()
  await expect.poll(list).toMatchObject({items: []})
  client.close()
  await proxy.close()
})

test('objects outlast a compaction and a restart', async () => {
  const [stored] = await world.one.apply({apiVersion: 'v1', kind: 'ConfigMap', metadata: {name: 'kept'}})
  await world.compact()
  await world.one.restart()
  expect(await world.one.read(stored)).toEqual(stored)
})
