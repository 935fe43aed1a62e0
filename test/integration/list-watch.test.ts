import {setTimeout as pace} from 'node:timers/promises'
import {afterAll, beforeAll, expect, onTestFinished, test, vi} from 'vitest'
import {PassView} from '../../src/engine/pass-view.js'
import {Client} from '../../src/kube/client.js'
import {create} from '../../src/model/action.js'
import {Machines} from '../../src/model/cluster-api.js'
import {MANAGEMENT} from '../../src/model/cluster-ref.js'
import {ConfigMaps, Events} from '../../src/model/core.js'
import {absent} from '../../src/model/seen.js'
import {ClusterCache} from '../../src/watch/cluster-cache.js'
import {listWatch} from '../../src/watch/list-watch.js'
import {Source} from '../../src/watch/source.js'
import {Store} from '../../src/watch/store.js'
import {startClusters, startFaultProxy} from '../support/index.js'
import {ref} from '../support/staging.js'
import {configMap, customKind, startHttp1Relay} from '../support/watching.js'

let world
let cluster
beforeAll(async () => {
  world = await startClusters({management: {crds: ['cluster-api']}})
  cluster = world.management
})
afterAll(() => world?.stop())

const machine = (namespace, name) => ({
  apiVersion: 'cluster.x-k8s.io/v1beta2',
  kind: 'Machine',
  metadata: {namespace, name},
  spec: {clusterName: 'blue', bootstrap: {}, infrastructureRef: {apiGroup: 'a.b', kind: 'K', name}},
})

/** Feeds a store from a list-watch until the test ends, and notes each event and each change. */
function follow(resource, options, {endpoint = cluster.product.endpoint, ...server} = {}) {
  const client = new Client(endpoint, {name: 'the cluster', env: {}, ...server})
  const stopping = new AbortController()
  const store = new Store<any>()
  const events: any[] = []
  const changes: string[] = []
  const note = (found) => {
    for (const {before, after} of found)
      changes.push(`${before ? (after ? '~' : '-') : '+'}${(after ?? before).metadata.name}`)
  }
  const running = (async () => {
    for await (const event of listWatch<any>(client, resource, {
      syncPeriodMs: 300,
      ...options,
      signal: stopping.signal,
    })) {
      events.push(event)
      if (event.type === 'synced') note(store.replace(event.objects))
      else if ('object' in event)
        note(store.set(event.object.metadata, event.type === 'DELETED' ? undefined : event.object))
    }
  })()
  onTestFinished(async () => {
    stopping.abort()
    await running
    client.close()
  })
  const all = (type) => events.filter((event) => event.type === type)
  const saw = (type, count = 1) => expect.poll(() => all(type).length).toBeGreaterThanOrEqual(count)
  return {store, events, changes, all, saw}
}

async function proxyTo(target) {
  const proxy = await startFaultProxy(target)
  onTestFinished(() => proxy.close())
  return proxy
}

test('a request timeout of 1 s leaves a watch alone: one connection, and each event once', async () => {
  await cluster.apply(configMap('steady', 'a'))
  const proxy = await proxyTo(cluster)
  const watch = follow(
    ConfigMaps,
    {namespace: 'steady'},
    {endpoint: {...cluster.product.endpoint, server: proxy.url}, timeoutMs: 1000},
  )
  await watch.saw('watching')
  const counts = Array.from({length: 17}, (_, count) => `${count}`)
  for (const count of counts) {
    await cluster.apply(configMap('steady', 'a', {count}))
    await pace(300)
  }
  await watch.saw('MODIFIED', counts.length)
  expect(watch.all('MODIFIED').map(({object}) => object.data.count)).toEqual(counts)
  expect(watch.all('watching')).toHaveLength(1)
  expect(watch.all('ended')).toEqual([])
  expect(proxy.connections).toBe(1)
})

test('a long list is read in pages, given whole, and watched from its own version', async () => {
  await cluster.apply(configMap('paged', 'first'))
  await Promise.all(
    Array.from({length: 520}, (_, at) => cluster.client.create(ConfigMaps, configMap('paged', `n${at}`))),
  )
  const mark = cluster.mark()
  const watch = follow(ConfigMaps, {namespace: 'paged'})
  await watch.saw('watching')
  expect(watch.all('synced').map(({objects}) => objects.length)).toEqual([521])
  const requests = await cluster.product.requests(mark)
  expect(requests.map(({verb}) => verb)).toEqual(['list', 'list', 'watch'])
  expect(requests[1].uri).toContain('continue=')
  expect(requests[2].uri).toContain(`resourceVersion=${watch.all('synced')[0].resourceVersion}&`)
})

test("only a screen's first list may come from the server's cache", async () => {
  await cluster.apply(['a', 'b', 'c'].map((name) => configMap('screen', name)))
  const rules = [{apiGroups: [''], resources: ['configmaps'], verbs: ['list']}]
  const lister = await cluster.account('screen', rules, 'screen')
  const watch = follow(ConfigMaps, {namespace: 'screen', firstPageSize: 2}, {endpoint: lister.endpoint})
  await watch.saw('synced', 2)
  expect(watch.store.size).toBe(3)
  const starts = (await lister.requests()).filter(({verb, uri}) => verb === 'list' && !/continue=/.test(uri))
  expect(starts.slice(0, 2).map(({uri}) => uri.split('?')[1])).toEqual([
    'limit=2&resourceVersion=1&resourceVersionMatch=NotOlderThan',
    'limit=500',
  ])
})

test("a screen's list whose version has expired starts again, still in pages", async () => {
  // A server keeps no cache of Events, so it learns of a compaction at once.
  const event = (name) => ({...ref('v1', 'Event', 'expired', name), involvedObject: {namespace: 'expired'}})
  await cluster.apply(['a', 'b', 'c'].map(event))
  const {client} = cluster.product
  const request = client.server.request.bind(client.server)
  const spy = vi.spyOn(client.server, 'request').mockImplementation(async (call: any) => {
    if (call.query.continue) await world.compact()
    return request(call)
  })
  onTestFinished(() => spy.mockRestore())
  const mark = cluster.mark()
  const {items} = await client.list(Events, {namespace: 'expired', firstPageSize: 2})
  expect(items.map(({metadata}) => metadata.name)).toEqual(['a', 'b', 'c'])
  const requests = await cluster.product.requests(mark)
  expect(requests.map(({code}) => code)).toEqual([200, 410, 200])
  expect(requests[2].uri).toMatch(/\?limit=500$/)
})

test('a watch that has lasted its time is resumed from its last bookmark, without a list', async () => {
  const watch = follow(ConfigMaps, {namespace: 'renewed', watchSeconds: 3})
  await watch.saw('watching')
  await cluster.apply(configMap('renewed', 'a'))
  await watch.saw('watching', 2)
  const last = watch.events[watch.events.findIndex(({type}) => type === 'ended') - 1]
  expect(watch.all('ended')[0]).toMatchObject({by: 'server', isEarly: false})
  expect(watch.all('watching')[1].resourceVersion).toBe(last.resourceVersion)
  expect(watch.all('synced')).toHaveLength(1)
  await expect.poll(() => watch.changes).toEqual(['+a'])
})

test('a CRD that is missing, appears, is edited and is removed', async () => {
  const {crd, resource, object} = customKind('Widget')
  const watch = follow(resource, {namespace: 'default'})
  await watch.saw('not-served')
  await cluster.apply([crd, object('default', 'a')])
  await expect.poll(() => watch.changes).toEqual(['+a'])
  await watch.saw('watching')

  await cluster.apply(customKind('Widget', {edition: 2}).crd)
  await watch.saw('ended')
  expect(watch.all('ended')[0]).toMatchObject({by: 'server', isEarly: true})
  await cluster.apply(object('default', 'b'))
  await expect.poll(() => watch.changes).toEqual(['+a', '+b'])
  await expect.poll(() => watch.events.findLast(({type}) => type !== 'ADDED').type).toBe('watching')

  const before = watch.all('not-served').length
  await cluster.delete(crd)
  await watch.saw('not-served', before + 1)
  expect(watch.changes.toSorted()).toEqual(['+a', '+b', '-a', '-b'])
})

test('without rights it waits, with `list` it polls, and with `watch` it moves up', async () => {
  const account = await cluster.account('climber')
  const may = (verb) => account.grant([{apiGroups: [''], resources: ['configmaps'], verbs: [verb]}])
  const watch = follow(ConfigMaps, {namespace: 'rights'}, {endpoint: account.endpoint})
  await watch.saw('forbidden')
  await may('list')
  await watch.saw('polling')
  await cluster.apply(configMap('rights', 'a'))
  await expect.poll(() => watch.changes).toEqual(['+a'])
  expect(watch.all('watching')).toEqual([])
  await may('watch')
  await watch.saw('watching')
  await cluster.delete(configMap('rights', 'a'))
  await watch.saw('DELETED')
  expect(watch.changes).toEqual(['+a', '-a'])
})

test('a refusal just after a watch that worked is tried again soon, not after a whole period', async () => {
  const account = await cluster.account('doubter')
  const revoke = await account.grant([{apiGroups: [''], resources: ['configmaps'], verbs: ['list', 'watch']}])
  const proxy = await proxyTo(cluster)
  const watch = follow(
    ConfigMaps,
    {namespace: 'doubt', syncPeriodMs: 90_000},
    {endpoint: {...account.endpoint, server: proxy.url}},
  )
  await watch.saw('watching')
  await revoke()
  proxy.cutAll()
  await watch.saw('polling')
  expect(watch.all('polling')[0].retryInMs).toBeLessThan(4000)
})

test('an unanswered ping gives a silent connection away, and the watch goes on without a list', async () => {
  const proxy = await proxyTo(cluster)
  const env = {HTTP2_READ_IDLE_TIMEOUT_SECONDS: '0.5', HTTP2_PING_TIMEOUT_SECONDS: '2'}
  const watch = follow(
    ConfigMaps,
    {namespace: 'ping'},
    {endpoint: {...cluster.product.endpoint, server: proxy.url}, env},
  )
  await watch.saw('watching')
  proxy.silenceOpen()
  await cluster.apply(configMap('ping', 'a'))
  await watch.saw('ADDED')
  expect(watch.all('ended')[0]).toMatchObject({
    by: 'deadline',
    error: {detail: expect.stringContaining('ping')},
  })
  expect(watch.all('synced')).toHaveLength(1)
})

test.each(['HTTP/1.1', 'HTTP/2 without pings'])(
  'on %s our own deadline gives a silent connection away',
  async (protocol) => {
    const namespace = protocol === 'HTTP/1.1' ? 'deadline-1' : 'deadline-2'
    const relay = await startHttp1Relay(cluster.product)
    onTestFinished(relay.close)
    const proxy = await proxyTo(protocol === 'HTTP/1.1' ? relay : cluster)
    const server = protocol === 'HTTP/1.1' ? `http://127.0.0.1:${proxy.port}` : proxy.url
    const env = {HTTP2_READ_IDLE_TIMEOUT_SECONDS: '0'}
    const watch = follow(
      ConfigMaps,
      {namespace, watchSeconds: 2},
      {endpoint: {...cluster.product.endpoint, server}, env},
    )
    await watch.saw('watching')
    proxy.silenceOpen()
    await cluster.apply(configMap(namespace, 'a'))
    await watch.saw('ADDED')
    expect(watch.all('ended').find(({error}) => error)).toMatchObject({by: 'deadline'})
    // Nothing more was sent into the dead connection.
    expect(watch.all('backoff')).toEqual([])
  },
)

test('silence, a restart and a 410: one relist tells of a deletion and a replacement, once each', async () => {
  await cluster.apply(['gone', 'kept', 'replaced'].map((name) => machine('gap', name)))
  const proxy = await proxyTo(cluster)
  const env = {HTTP2_READ_IDLE_TIMEOUT_SECONDS: '0.5', HTTP2_PING_TIMEOUT_SECONDS: '2'}
  const watch = follow(
    Machines,
    {namespace: 'gap'},
    {endpoint: {...cluster.product.endpoint, server: proxy.url}, env},
  )
  await watch.saw('watching')
  watch.changes.length = 0

  proxy.goSilent()
  await cluster.delete(machine('gap', 'gone'))
  await cluster.delete(machine('gap', 'replaced'))
  await cluster.apply(machine('gap', 'replaced'))
  await watch.saw('ended')
  proxy.goDown()
  await world.compact()
  await cluster.restart()
  proxy.restore()

  await watch.saw('synced', 2)
  await cluster.apply(machine('gap', 'later'))
  await expect.poll(() => watch.changes).toEqual(['-gone', '-replaced', '+replaced', '+later'])
  expect(watch.all('ended')[0].by).toBe('deadline')
  expect(watch.all('relisting').map(({error}) => error.code)).toEqual([410])
  expect(
    watch.store
      .all()
      .map(({metadata}) => metadata.name)
      .sort(),
  ).toEqual(['kept', 'later', 'replaced'])
})

test('a source that watches only if it is read again opens no watch before that, and then catches up', async () => {
  const namespace = 'lazy'
  await cluster.apply(configMap(namespace, 'first'))
  const stopping = new AbortController()
  onTestFinished(() => stopping.abort())
  const mark = cluster.mark()
  const options = {namespace, signal: stopping.signal, watchAfterMs: 1, watchesOnlyIfRead: true}
  const source = new Source(cluster.product.client, ConfigMaps, options)
  await source.start()
  await cluster.apply(configMap(namespace, 'second'))
  expect((await cluster.product.requests(mark)).map(({verb}) => verb)).toEqual(['list'])
  await expect.poll(async () => (await source.get({namespace, name: 'second'})).is).toBe('present')
})

test('a list vouches for a creation only while it is as fresh as a read by name', async () => {
  const cache = new ClusterCache(cluster.product.endpoint, {env: {}})
  onTestFinished(() => cache.close())
  const creation = create(MANAGEMENT, ConfigMaps, {metadata: {namespace: 'default', name: 'new'}}, 'why')
  const subject = {...creation, key: {namespace: 'default', name: 'subject'}}
  const look = async () => {
    const view = new PassView(cache, {signal: new AbortController().signal})
    view.learn(subject, absent)
    await view.get(MANAGEMENT, ConfigMaps, creation.key)
    return view.vouchesFor([creation], subject)
  }
  expect(await look()).toBe(true)
  await expect.poll(look).toBe(false)
})
