import {mkdirSync, writeFileSync} from 'node:fs'
import {join} from 'node:path'
import {afterAll, beforeAll, describe, expect, it, onTestFinished} from 'vitest'
import {Client} from '../../../src/kube/client.js'
import {resolveKubeconfig} from '../../../src/kube/kubeconfig/local.js'
import {KubevirtMachines} from '../../../src/model/capk.js'
import {Machines} from '../../../src/model/cluster-api.js'
import {ConfigMaps} from '../../../src/model/core.js'
import {startEtcd} from '../../../src/sandbox/servers/etcd.js'
import {listWatch} from '../../../src/watch/list-watch.js'
import {Source} from '../../../src/watch/source.js'
import {crdsOf, startCapk, startClusters, startFaultProxy} from '../../support/index.js'
import {CAPI, conditionIn, readyNode, ref, stageTenant} from '../../support/staging.js'
import {configMap} from '../../support/watching.js'
import {inTwoVersions, OLD, storeAs} from './two-versions.js'

let world
let management
/** It may do everything but read CRDs. */
let limited

beforeAll(async () => {
  // Without its cache, the server lets a watch go on across an edit of the CRD, and nothing forces a list.
  world = await startClusters({
    management: {crds: ['cluster-api', 'capk-old', 'kubevirt'], flags: ['--watch-cache=false']},
  })
  management = world.management
  const apiGroups = ['', 'cluster.x-k8s.io', 'infrastructure.cluster.x-k8s.io']
  limited = await management.account('limited', [{apiGroups, resources: ['*'], verbs: ['*']}])
  await management.apply(inTwoVersions('Machine', 'v1beta2'))
})
afterAll(() => world?.stop())

async function watching(namespace: string) {
  const run = startCapk(['reconcile', '--watch', '-n', namespace, '--sync-period', '1h'], {
    kubeconfig: management.product,
  })
  onTestFinished(async () => void (await run.stop()))
  await run.waitFor('watching')
  return run
}

describe('a CRD changes', () => {
  it('reconcile --watch writes through the new storage version, and loses no field', async () => {
    const team = await stageTenant(management, 'upgraded', {workload: management.product.kubeconfigText})
    await storeAs(management, inTwoVersions('Machine', 'v1beta1'))
    await watching(team.namespace)
    await storeAs(management, inTwoVersions('Machine', 'v1beta2'))

    // v1beta1 has no `apiGroup`.
    const infrastructureRef = {apiGroup: 'a.b', kind: 'K', name: 'a'}
    const machine = {
      ...ref(CAPI, 'Machine', team.namespace, 'a'),
      spec: {clusterName: 'blue', providerID: 'kubevirt://a', bootstrap: {}, infrastructureRef},
    }
    const mark = management.mark()
    await management.apply([readyNode('a', {providerID: 'kubevirt://a'}), machine])
    await expect.poll(async () => (await management.read(machine)).status?.nodeRef).toEqual({name: 'a'})
    expect((await management.read(machine)).spec.infrastructureRef).toEqual(infrastructureRef)
    expect((await management.product.writes(mark)).filter(({uri}) => uri.includes(OLD))).toEqual([])
  })

  it('an account that may not read CRDs learns the storage version from discovery, and notices its change', async () => {
    const {schemas} = limited.client
    expect(await schemas.version(Machines)).toBe('v1beta2')
    for (const stored of ['v1beta1', 'v1beta2'] as const) {
      await storeAs(management, inTwoVersions('Machine', stored))
      await expect.poll(() => schemas.recheck(Machines).then(() => schemas.version(Machines))).toBe(stored)
    }
  })

  it('reconcile --watch writes the new status shape, and an account that may not read CRDs sees it too', async () => {
    const {schemas} = limited.client
    const hasNewShape = async () => {
      await schemas.recheck(KubevirtMachines)
      return (await schemas.statusFieldsOf(KubevirtMachines)).has('initialization')
    }
    const team = await stageTenant(management, 'reshaped')
    await watching(team.namespace)
    const first = await team.addMachine('first')
    await expect.poll(async () => conditionIn(await management.read(first), 'VMProvisioned')).toBeDefined()
    expect(await hasNewShape()).toBe(false)

    await management.apply(crdsOf('capk'))
    await expect.poll(hasNewShape).toBe(true)
    const mark = management.mark()
    const second = await team.addMachine('second')
    await expect
      .poll(async () => conditionIn(await management.read(second), 'Ready'))
      .toMatchObject({observedGeneration: 1})
    expect((await management.product.writes(mark)).filter(({code}) => code === 422)).toEqual([])
  })
})

describe('client certificate files', () => {
  it('are read again when the server rejects the certificate, but only as a pair that matches', async () => {
    const [cert, key] = ['client.crt', 'client.key'].map((name) => join(world.folder, name))
    const issue = (validity?) => world.authority.client('renewed', ['system:masters'], validity)
    const expired = await issue({notAfter: new Date(Date.now() - 1000)})
    writeFileSync(cert, expired.cert)
    writeFileSync(key, expired.key)
    const flags = {kubeconfig: management.product.kubeconfig, clientCertificate: cert, clientKey: key}
    const client = new Client(resolveKubeconfig(flags, {env: {}}).endpoint, {name: 'the cluster', env: {}})
    onTestFinished(() => client.close())
    const list = () => client.list(ConfigMaps, {namespace: 'default'})
    await expect(list()).rejects.toMatchObject({kind: 'unauthorized'})

    const renewed = await issue()
    writeFileSync(cert, renewed.cert)
    await expect(list()).rejects.toMatchObject({kind: 'unauthorized'})
    writeFileSync(key, renewed.key)
    await expect(list()).resolves.toMatchObject({items: []})
  })
})

describe('etcd is restored from a backup', () => {
  async function etcd(url: string, path: string, body: object): Promise<any> {
    return (await fetch(`${url}/v3/kv/${path}`, {method: 'POST', body: JSON.stringify(body)})).json()
  }
  const advance = async (url: string, past: number) => {
    while (Number((await etcd(url, 'put', {key: btoa('filler'), value: ''})).header.revision) <= past);
  }

  /** Copies every key to another etcd, and gives the way to put the API server on that one. */
  async function backUp() {
    const {setup} = management.server
    const folder = join(world.folder, 'backup')
    mkdirSync(folder)
    const copy = await startEtcd(world.servers.binaries.etcd, folder)
    onTestFinished(() => copy.child.kill())
    const {kvs} = await etcd(setup.etcdUrl, 'range', {key: btoa('/'), range_end: btoa('0')})
    for (const {key, value} of kvs) await etcd(copy.url, 'put', {key, value})
    await advance(setup.etcdUrl, kvs.length + 500)
    return async () => {
      await management.stop()
      setup.etcdUrl = copy.url
      await management.restart()
      return copy.url
    }
  }

  it('reconcile --watch sees new work, a bare watch lists again, and so does a source whose version was overtaken', async () => {
    const team = await stageTenant(management, 'restored')
    const {namespace} = team
    const restore = await backUp()
    const [lost] = await management.apply(configMap(namespace, 'lost'))
    await watching(namespace)

    const stopping = new AbortController()
    onTestFinished(() => stopping.abort())
    const scope = {namespace, signal: stopping.signal, syncPeriodMs: 500}
    const events: any[] = []
    void (async () => {
      for await (const event of listWatch(management.product.client, ConfigMaps, scope)) events.push(event)
    })()
    const proxy = await startFaultProxy(management)
    onTestFinished(() => proxy.close())
    const absentee = new Client(
      {...management.product.endpoint, server: proxy.url},
      {name: 'the cluster', env: {}},
    )
    onTestFinished(() => absentee.close())
    const source = new Source(absentee, ConfigMaps, scope)
    await source.start()
    await expect.poll(() => events.at(-1)?.type).toBe('watching')

    proxy.goDown()
    const url = await restore()
    const machine = await team.addMachine('after')
    await expect
      .poll(async () => (await management.read(machine)).metadata.finalizers, {timeout: 60_000})
      .toHaveLength(1)
    await expect.poll(() => events.findLast(({type}) => type === 'synced').objects).toEqual([])
    expect(events.find(({type}) => type === 'relisting').error.message).toContain('history went back')

    await advance(url, Number(lost.metadata.resourceVersion) + 100)
    proxy.restore()
    await expect.poll(() => source.list()).toEqual({is: 'present', value: []})
  })
})
