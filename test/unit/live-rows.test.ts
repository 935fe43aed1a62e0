import {expect, onTestFinished, test, vi} from 'vitest'
import {Nodes, Secrets} from '../../src/fleet/kinds.js'
import {Answers} from '../../src/fleet/sources/live/answers.js'
import {LiveSource} from '../../src/fleet/sources/live/live-source.js'
import {MANAGEMENT} from '../../src/model/cluster-ref.js'
import {present, unknown} from '../../src/model/seen.js'
import {Source} from '../../src/watch/source.js'

const BLUE = {role: 'workload', cluster: {namespace: 'a', name: 'blue'}} as const
const SECRET = {namespace: 'a', name: 'blue-kubeconfig'}

/** A source whose first list arrives when the test says so. */
function connection(resource, objects = []) {
  const source = new Source({server: {closed: new AbortController().signal}} as any, resource, {})
  const log = {hasSynced: false, syncs: 0}
  let listed: (value: unknown) => void
  const list = new Promise((resolve) => {
    listed = resolve
  })
  return Object.assign(source, {
    log,
    start: async () => {},
    list: () => list,
    sync(listener) {
      Object.defineProperty(source, 'store', {value: {all: () => objects}})
      Object.assign(log, {hasSynced: true, syncs: 1})
      listener.onTransition({type: 'synced'}, source)
      listed(present(objects))
    },
  })
}

/** Works one row out as `top` does: again only when something that it read has changed. */
function watched(current: () => unknown, work: (source: LiveSource) => unknown) {
  const cache: any = {
    listen: (listener) => Object.assign(cache, {listener}),
    source: async () => current(),
    logOf: ({log}) => log,
    infraNamespace: async () => present(current()),
    close() {},
  }
  const source = new LiveSource(cache, {probing: {timeoutMs: 1000, env: {}}} as any)
  onTestFinished(() => source.close())
  const [topics, shown] = [new Set(), []]
  const update = () => {
    topics.clear()
    shown.push(work(source))
  }
  source.tracker = {
    onRead: (topic) => topics.add(topic),
    onChange: (topic) => void ((topic === '*' || topics.has(topic)) && queueMicrotask(update)),
  }
  update()
  const [before, after] = ['1', '2'].map((resourceVersion) => ({metadata: {...SECRET, resourceVersion}}))
  return {
    source,
    shown,
    listener: cache.listener,
    shows: (seen) => vi.waitFor(() => expect(shown.at(-1)).toMatchObject(seen)),
    rotate: () => cache.listener.onChange({cluster: MANAGEMENT, resource: Secrets, before, after}),
  }
}

test('a row moves to the new connection when a kubeconfig changes, and sees no empty list on the way', async () => {
  const [old, renewed] = ['old', 'new'].map((name) => connection(Nodes, [{metadata: {name}}]))
  let current = old
  const row = watched(
    () => current,
    (source) => source.list(BLUE, Nodes, {}),
  )
  await new Promise(setImmediate)
  old.sync(row.listener)
  await row.shows(present([{metadata: {name: 'old'}}]))
  current = renewed
  row.rotate()
  await row.shows({why: 'pending'})
  renewed.sync(row.listener)
  await row.shows(present([{metadata: {name: 'new'}}]))
  expect(row.shown).not.toContainEqual(present([]))
})

test("a row follows an infra Secret's new namespace", async () => {
  let namespace = 'old'
  const row = watched(
    () => namespace,
    (source) => source.infraNamespace({role: 'infra', secret: SECRET}, BLUE.cluster),
  )
  await row.shows(present('old'))
  namespace = 'new'
  row.rotate()
  await row.shows(present('new'))
})

test('a Secret whose read failed is read again, although it has not changed', async () => {
  let answer: unknown = unknown('unreachable', 'No answer.')
  const secrets = Object.assign(connection(Secrets), {get: async () => answer})
  secrets.log.hasSynced = true
  const row = watched(
    () => secrets,
    (source) => source.get(MANAGEMENT, Secrets, SECRET),
  )
  await row.shows({why: 'unreachable'})
  answer = present({metadata: SECRET})
  row.source.retry()
  await row.shows(answer)
})

test('an outdated answer that nobody asks for is let go', async () => {
  const answers = new Answers(
    () => {},
    () => {},
  )
  const ask = (id) => answers.get(id, async () => id)
  for (const id of ['gone', 'kept']) ask(id)
  await new Promise(setImmediate)
  answers.expire((_, id) => id === 'gone')
  answers.dropExpired()
  expect(['gone', 'kept'].map(ask)).toEqual([undefined, 'kept'])
})
