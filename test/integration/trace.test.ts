import {readFileSync, statSync, writeFileSync} from 'node:fs'
import {join} from 'node:path'
import {setTimeout as pace} from 'node:timers/promises'
import fc from 'fast-check'
import {afterAll, beforeAll, describe, expect, onTestFinished, test} from 'vitest'
import {resourceOf} from '../../src/sandbox/apply.js'
import {
  capk,
  capkInTerminal,
  startCapk,
  startClusters,
  startFaultProxy,
  tmuxMissing,
} from '../support/index.js'
import {changesOf, configMap, customKind, entriesOf, startHttp1Relay, statesOf} from '../support/watching.js'

const widgets = customKind('Widget')
let world
let cluster
beforeAll(async () => {
  world = await startClusters({management: {}})
  cluster = world.management
  await cluster.apply(widgets.crd)
})
afterAll(() => world?.stop())

const patch = async (object, change, fieldManager = 'tester', subresource?) =>
  cluster.client.patch(await resourceOf(cluster.client, object), object.metadata, change, {
    fieldManager,
    subresource,
  })

async function startTrace(args: string, {until = 'watching', ...options}: any = {}) {
  const run = startCapk(['trace', ...args.split(' ')], {kubeconfig: cluster.product, ...options})
  onTestFinished(async () => void (await run.stop('SIGKILL')))
  await run.waitFor(until)
  return run
}

async function proxied() {
  const proxy = await startFaultProxy(cluster)
  onTestFinished(() => proxy.close())
  return {proxy, kubeconfig: cluster.product.kubeconfigWith({server: proxy.url})}
}

describe('the timeline', () => {
  test('tells changes to several kinds with their fields and writers, and sends no write', async () => {
    const [widget, map] = [widgets.object('line', 'w', {size: 1}), configMap('line', 'c', {a: '1'})]
    await cluster.apply(widget)
    const mark = cluster.mark()
    const run = await startTrace('WIDGETS cm -n line -o json', {until: /"watching"[\s\S]*"watching"/})
    await patch(widget, {spec: {size: 2}}, 'resizer')
    await run.waitFor('resizer')
    await cluster.apply(map)
    await cluster.delete(map)
    await run.waitFor('DELETED')
    const result = await run.stop()

    expect(result.code).toBe(0)
    expect(changesOf(result)).toMatchObject([
      {
        type: 'MODIFIED',
        cluster: 'management',
        kind: 'Widget',
        namespace: 'line',
        name: 'w',
        manager: 'resizer',
        writtenAt: expect.stringMatching(/^\d{4}-.*Z$/),
        afterGap: false,
        changes: [{path: 'spec.size', from: 1, to: 2}],
      },
      {
        type: 'ADDED',
        kind: 'ConfigMap',
        manager: 'sandbox',
        changes: expect.arrayContaining([{path: 'data.a', from: null, to: '1'}]),
      },
      {type: 'DELETED', kind: 'ConfigMap', manager: null},
    ])
    expect(entriesOf(result, 'WATCH')).toContainEqual(
      expect.objectContaining({resource: 'widgets.example.com', state: 'synced', objects: 1}),
    )
    expect(entriesOf(result).at(-1)).toMatchObject({
      type: 'SUMMARY',
      added: 1,
      modified: 1,
      deleted: 1,
      findings: [],
    })
    expect(await cluster.product.writes(mark)).toEqual([])
  })

  test('names a writer only where managed fields prove it', async () => {
    const map = configMap('proof', 'c', {a: '1', b: '1', c: '1'})
    const widget = widgets.object('proof', 'w', {list: [{name: 'x', size: 1}, {name: 'y'}]})
    await cluster.apply([map, widget])
    const run = await startTrace('cm/c widget/w -n proof -o json', {until: /"watching"[\s\S]*"watching"/})
    // All within a second or so, which the timestamps could not put in order.
    const steps = [
      [map, {data: {a: '2'}}, 'zeta', 'zeta'],
      [map, {data: {b: '2'}}, 'alpha', 'alpha'],
      [map, {data: {a: '3'}}, 'zeta', 'zeta'],
      [map, {data: {c: null}}, 'remover', null],
      [map, {metadata: {finalizers: ['a.b/one']}}, 'one', 'one'],
      [map, {metadata: {finalizers: ['a.b/one', 'a.b/two']}}, 'two', 'two'],
      [map, {metadata: {finalizers: ['a.b/one']}}, 'two', null],
      [widget, {spec: {list: [{name: 'x', size: 2}, {name: 'y'}]}}, 'editor', 'editor'],
      [widget, {spec: {list: [{name: 'x', size: 2}]}}, 'shortener', 'shortener'],
    ]
    for (const [object, change, manager] of steps) await patch(object, change, manager as string)
    await expect.poll(() => changesOf(run).length).toBe(steps.length)
    const byKind = changesOf(run).sort((a, b) => a.kind.localeCompare(b.kind))
    expect(byKind.map(({manager}) => manager)).toEqual(steps.map((step) => step[3]))
  })

  test('leaves out heartbeats, and with --ignore-status all that is only status', async () => {
    const widget = widgets.object('quiet', 'w')
    const status = (value, beat) => ({
      status: {conditions: [{type: 'Ready', status: value, lastHeartbeatTime: beat}]},
    })
    await cluster.apply([{...widget, ...status('False', '1')}, widgets.object('quiet', 'other')])
    const runs = await Promise.all(
      ['', ' --ignore-status --initial'].map((more) => startTrace(`widget w -n quiet -o json${more}`)),
    )
    await patch(widget, status('False', '2'), 'kubelet', 'status')
    await patch(widget, status('True', '3'), 'kubelet', 'status')
    await patch(widgets.object('quiet', 'other'), {spec: {a: 1}})
    await patch(widget, {spec: {last: true}})
    await Promise.all(runs.map((run) => run.waitFor('spec.last')))
    const told = (run) =>
      changesOf(run).map(({type, changes}) =>
        type === 'ADDED' ? type : changes.map(({path}) => path).join(),
      )
    expect(told(runs[0])).toEqual(['status.conditions[type=Ready].status', 'spec.last'])
    expect(told(runs[1])).toEqual(['ADDED', 'spec.last'])
  })

  test('shows that a Secret changed, and its values in no format and no recording', async () => {
    const secret = (value) => ({
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: {
        namespace: 'hush',
        name: 's',
        annotations: {'kubectl.kubernetes.io/last-applied-configuration': value},
      },
      data: {key: btoa(value)},
    })
    await cluster.apply(secret('hunter-one'))
    const file = join(world.folder, 'secret.trace')
    const run = await startTrace(`secrets -n hush --initial -v -o json --record ${file}`)
    await cluster.apply(secret('hunter-two'))
    await run.waitFor('MODIFIED')
    const live = await run.stop()
    const replays = await Promise.all(
      ['wide', 'yaml'].map((format) => capk(['trace', '--replay', file, '--initial', '-o', format])),
    )
    const {from, to} = changesOf(live)[1].changes.find(({path}) => path === 'data.key')
    expect(from).not.toBe(to)
    for (const text of [
      live.stdout + live.stderr,
      readFileSync(file, 'utf8'),
      ...replays.map(({stdout}) => stdout),
    ]) {
      expect(text).toContain('data.key')
      expect(text).not.toMatch(new RegExp(`hunter|${btoa('hunter')}`))
    }
    expect(statSync(file).mode & 0o777).toBe(0o600)
  })

  test.skipIf(tmuxMissing)('reads well in a terminal, which text from the cluster cannot steer', async () => {
    await cluster.apply(configMap('screen', 'c', {a: 'old'}))
    const terminal = await capkInTerminal(['trace', 'cm', '-n', 'screen'], {
      kubeconfig: cluster.product,
      columns: 80,
    })
    onTestFinished(() => terminal.close())
    await terminal.waitFor('watching')
    await patch(configMap('screen', 'c'), {data: {a: 'new', b: '\u001b[2J\u009b2J'}}, 'editor')
    await terminal.waitFor('1 change so far')
    await terminal.press('C-c')
    expect(await terminal.exitCode()).toBe(0)
    const screen = await terminal.screen()
    expect(screen).toMatch(
      /configmaps synced: 1 object[\s\S]*\d MODIFIED ConfigMap screen\/c by editor\n +~ data.a: old → new\n/,
    )
    expect(screen).toMatch(/0 added, 1 modified, 0 deleted[\s\S]*No findings/)
  })
})

describe('stopping', () => {
  test('--until-ready exits 0 once the object is ready, and 3 if --for runs out first', async () => {
    const widget = widgets.object('ready', 'w')
    await cluster.apply({...widget, status: {conditions: [{type: 'Ready', status: 'False'}]}})
    const late = await capk('trace widget/w -n ready --until-ready --for 1s'.split(' '), {
      kubeconfig: cluster.product,
    })
    expect(late).toMatchObject({
      code: 3,
      stderr: expect.stringContaining('Not ready after'),
      stdout: expect.stringContaining('Summary'),
    })
    const run = await startTrace('widget/w -n ready --until-ready')
    await patch(widget, {status: {conditions: [{type: 'Ready', status: 'True'}]}}, 'operator', 'status')
    expect(await run.ended).toMatchObject({
      code: 0,
      stdout: expect.stringContaining('False → True'),
      stderr: expect.stringContaining('is ready'),
    })
  })

  test('what is not there is named, and so is the way to VMs on another cluster', async () => {
    const result = await capk('trace vmi/a --until-ready --for 1s'.split(' '), {kubeconfig: cluster.product})
    expect(result).toMatchObject({
      code: 3,
      stderr: expect.stringMatching(/--related[\s\S]*\/a \(not found\)/),
    })
  })

  test('a closed pipe ends it quietly', async () => {
    await cluster.apply(configMap('pipe', 'c'))
    const run = await startTrace('cm -n pipe')
    run.child.stdout.destroy()
    await patch(configMap('pipe', 'c'), {data: {a: '1'}})
    expect(await run.ended).toMatchObject({code: 0, stderr: ''})
  })

  test('bad input exits 2 with its cause, and an earlier recording is left as it was', async () => {
    const file = join(world.folder, 'precious')
    writeFileSync(file, 'precious')
    const cases = {
      trace: 'nothing to trace',
      'trace wdgets': 'no type "wdgets"',
      'trace cm/a/b': 'TYPE/NAME',
      'trace tokenreviews': 'cannot list',
      'trace cm/a --related': 'cluster or machine',
      [`trace cm --record ${file}`]: 'exists already',
      [`trace cm --record ${file}/below`]: 'not a directory',
      'trace cm --record -': 'takes a file',
      [`trace --replay ${file}`]: 'not a recording',
    }
    for (const [line, cause] of Object.entries(cases)) {
      const result = await capk(line.split(' '), {kubeconfig: cluster.product})
      expect(result, line).toMatchObject({code: 2, stdout: '', stderr: expect.stringContaining(cause)})
    }
    expect(readFileSync(file, 'utf8')).toBe('precious')
  })
})

describe("the watch's own life", () => {
  test('a CRD that is missing, installed, reloaded, removed, and back in another version', async () => {
    const gadgets = customKind('Gadget')
    const run = await startTrace('gadgets.example.com --sync-period 300ms -o json', {until: 'not installed'})
    await cluster.apply([gadgets.crd, gadgets.object('default', 'a')])
    await run.waitFor(/"watching"/)
    await cluster.apply(customKind('Gadget', {edition: 2}).crd)
    await run.waitFor(/its CRD was reloaded[\s\S]*"watching"/)
    await cluster.delete(gadgets.crd)
    await run.waitFor('its CRD was removed; waiting')
    const next = customKind('Gadget', {version: 'v2'})
    await cluster.apply([next.crd, next.object('default', 'b')])
    await run.waitFor('"name":"b"')
    expect(changesOf(run).map(({type, name}) => `${type} ${name}`)).toEqual([
      'ADDED a',
      'DELETED a',
      'ADDED b',
    ])
    expect(statesOf(run).filter((state) => state === 'not-served')).toHaveLength(2)
  })

  test('a kind that moves to another version is followed, and none of its objects is lost', async () => {
    const gizmos = customKind('Gizmo')
    await cluster.apply([gizmos.crd, gizmos.object('default', 'a')])
    const run = await startTrace('gizmos --sync-period 300ms -o json')
    const [old] = gizmos.crd.spec.versions
    const versions = [
      {...old, served: false, storage: false},
      {...old, name: 'v2'},
    ]
    await cluster.apply({...gizmos.crd, spec: {...gizmos.crd.spec, versions}})
    await run.waitFor(/another version[\s\S]*"watching"/)
    expect(changesOf(run)).toMatchObject([{type: 'MODIFIED', changes: [{path: 'apiVersion'}]}])
    expect(run.stdout).not.toContain('release of this plugin')
  })

  test('bookmarks are printed with -v only, and the next watch starts from the last', async () => {
    const relay = await startHttp1Relay(cluster.product)
    onTestFinished(relay.close)
    relay.watchSeconds = 4
    const file = join(world.folder, 'bookmarks.trace')
    const run = await startTrace(`widgets -n marked -v -o json --record ${file}`, {
      kubeconfig: cluster.product.kubeconfigWith({server: relay.url}),
    })
    // Out of the watch's sight, so that only a bookmark can move it on.
    const unseen = await cluster.client.create(widgets.resource, widgets.object('default', 'unseen'))
    const hasResumedPastIt = () =>
      entriesOf(run, 'WATCH').some(
        ({state, resourceVersion}) =>
          state === 'watching' && +resourceVersion >= +unseen.metadata.resourceVersion,
      )
    await expect.poll(hasResumedPastIt).toBe(true)
    const live = statesOf(await run.stop())
    expect(live).toContain('bookmark')
    expect(live).not.toContain('relisting')
    const replayed = await capk(['trace', '--replay', file, '-o', 'json'])
    expect(statesOf(replayed)).toEqual(live.filter((state) => state !== 'bookmark'))
  })

  test('falls back to listing, or to reading a name, and says so once', async () => {
    await cluster.apply(configMap('poll', 'c', {a: '1'}))
    const may = (verb) =>
      cluster.account(`may-${verb}`, [{apiGroups: [''], resources: ['configmaps'], verbs: [verb]}])
    const start = async (verb) =>
      startTrace('cm/c -n poll --sync-period 200ms -o json', {kubeconfig: await may(verb), until: 'polling'})
    const runs = [await start('list'), await start('get')]
    await patch(configMap('poll', 'c'), {data: {a: '2'}})
    for (const run of runs) {
      await run.waitFor('MODIFIED')
      expect(changesOf(run)).toMatchObject([{afterGap: true, changes: [{path: 'data.a', to: '2'}]}])
      expect(statesOf(run)).toEqual(['synced', 'polling'])
    }
    const blind = await capk('trace secrets --for 2s -o json'.split(' '), {kubeconfig: await may('watch')})
    expect(blind.code).toBe(3)
    expect(statesOf(blind)).toEqual(['forbidden'])
  })

  test('on 429 it waits as long as it is told, calls the view stale, and then catches up', async () => {
    await cluster.apply(configMap('busy', 'c'))
    const relay = await startHttp1Relay(cluster.product)
    onTestFinished(relay.close)
    const run = await startTrace('cm -n busy --sync-period 300ms -o json', {
      kubeconfig: cluster.product.kubeconfigWith({server: relay.url}),
    })
    relay.refusals = 2
    relay.cutAll()
    await run.waitFor('429')
    await patch(configMap('busy', 'c'), {data: {a: '1'}})
    await run.waitFor('MODIFIED')

    const refusals = entriesOf(run, 'WATCH').filter(({detail}) => detail.includes('429'))
    expect(refusals).toMatchObject(
      Array(2).fill({
        state: 'backoff',
        stale: true,
        retryInMs: 2000,
        detail: expect.stringContaining('stale'),
      }),
    )
    const [, first, second, accepted] = relay.watches
    expect(Math.min(second.at - first.at, accepted.at - second.at)).toBeGreaterThan(1950)
    expect(changesOf(run)).toMatchObject([{afterGap: false}])
    expect(entriesOf(await run.stop()).at(-1).watches).toMatchObject([
      {state: 'watching', stale: false, gaps: 0},
    ])
  })
})

describe('findings', () => {
  test('through a proxy that cuts each connection at 2 s, nothing is lost and the cause is named', async () => {
    await cluster.apply(configMap('cut', 'c'))
    const {proxy, kubeconfig} = await proxied()
    proxy.cutAtAge(2000)
    const run = await startTrace('cm -n cut -o json', {kubeconfig})
    const written: string[] = []
    const deadline = Date.now() + 90_000
    while (!run.stdout.includes('short-watches') && Date.now() < deadline) {
      written.push(`${written.length}`)
      await patch(configMap('cut', 'c'), {data: {count: written.at(-1)}})
      await pace(40)
    }
    await expect.poll(() => changesOf(run).map(({changes}) => changes[0].to)).toEqual(written)
    expect(entriesOf(run, 'FINDING').filter(({finding}) => finding === 'short-watches')).toMatchObject([
      {message: expect.stringMatching(/age of about (2|1\.\d)s.*timeout.*proxy/)},
    ])
    expect(entriesOf(run, 'WATCH').find(({state}) => state === 'ended')).toMatchObject({endedBy: 'network'})
  })

  test('a fight and a hot loop are said once, kept up to date, and found again in a replay', async () => {
    const [fought, looped] = [widgets.object('found', 'fought'), widgets.object('found', 'looped')]
    await cluster.apply([fought, looped])
    const file = join(world.folder, 'findings.trace')
    const run = await startTrace(`widgets -n found -o json --ignore-status --record ${file}`)
    for (let round = 0; round < 4; round++) {
      await patch(fought, {spec: {replicas: 3}}, 'argocd')
      await patch(fought, {spec: {replicas: 5}}, 'autoscaler')
    }
    for (let pass = 0; pass < 30; pass++) await patch(looped, {status: {pass}}, 'spinner', 'status')
    await cluster.delete(fought)
    await run.waitFor('DELETED')
    const live = await run.stop('SIGTERM')

    expect(entriesOf(live, 'FINDING').map(({finding}) => finding)).toEqual(['fight', 'hot-loop'])
    expect(
      entriesOf(live)
        .at(-1)
        .findings.map(({message}) => message),
    ).toEqual([
      'argocd and autoscaler are fighting over spec.replicas of Widget found/fought: 7 flips.',
      expect.stringMatching(/^Widget found\/looped .* 30 times .* by spinner, changing status.pass/),
    ])
    const replayed = await capk(['trace', '--replay', file, '-o', 'json', '--ignore-status'])
    expect(replayed).toMatchObject({code: 0, stdout: live.stdout, stderr: ''})
  })
})

test('over restarts, compaction, cut and silent connections and a CRD reload, a replay gives the final state', async () => {
  const namespace = 'storm'
  const {proxy, kubeconfig} = await proxied()
  const write = fc.record({
    name: fc.constantFrom(...'abcdefgh'),
    spec: fc.option(fc.dictionary(fc.constantFrom(...'xyz'), fc.nat(9), {minKeys: 1}), {freq: 3}),
  })
  const batches = fc.sample(fc.array(write, {minLength: 8, maxLength: 12}), {seed: 6, numRuns: 20})
  const churn = async () => {
    for (const {name, spec} of batches.pop()!) {
      const object = widgets.object(namespace, name, {...spec})
      await (spec ? cluster.apply(object) : cluster.delete(object))
    }
  }
  await churn()
  const file = join(world.folder, 'storm.trace')
  const env = {HTTP2_READ_IDLE_TIMEOUT_SECONDS: '0.3', HTTP2_PING_TIMEOUT_SECONDS: '1'}
  const run = await startTrace(`widgets -n ${namespace} --sync-period 400ms -o json --record ${file}`, {
    kubeconfig,
    env,
  })
  const faults = {
    cut: async () => proxy.cutAll(),
    silence: async () => proxy.silenceOpen(),
    reload: () => cluster.apply(customKind('Widget', {edition: 2}).crd),
    restart: () => cluster.restart(),
    async compaction() {
      proxy.goDown()
      await churn()
      await world.compact()
      await cluster.restart()
      await churn()
      proxy.restore()
    },
  }
  const names = Object.keys(faults)
  for (const fault of fc.sample(fc.shuffledSubarray(names, {minLength: names.length}), {
    seed: 6,
    numRuns: 1,
  })[0]) {
    const {length} = statesOf(run)
    await churn()
    await faults[fault]()
    await churn()
    await expect.poll(() => statesOf(run).slice(length), {message: fault}).toContain('ended')
    // The next fault is to hit a watch that works.
    const isLiveAgain = async () => {
      await cluster.apply(widgets.object(namespace, `after-${fault}`, {x: Date.now()}))
      return changesOf(run).some(({name, afterGap}) => name === `after-${fault}` && !afterGap)
    }
    await expect.poll(isLiveAgain, {message: fault, interval: 200}).toBe(true)
  }
  await cluster.apply(widgets.object(namespace, 'last', {x: 1}))
  await run.waitFor('"name":"last"')
  await run.stop()

  const replayed = await capk(['trace', '--replay', file, '--initial', '-o', 'json', '-v'])
  const state = new Map()
  for (const {type, name, uid, resourceVersion, changes} of changesOf(replayed)) {
    // A change that was told twice, or out of order, would not fit what is there.
    expect(state.get(name)?.uid, `${type} ${name}`).toBe(type === 'ADDED' ? undefined : uid)
    const spec = {...state.get(name)?.spec}
    for (const {path, from, to} of changes.filter((change) => change.path.startsWith('spec.'))) {
      const field = path.slice('spec.'.length)
      expect(spec[field] ?? null).toBe(from)
      spec[field] = to ?? undefined
    }
    if (type === 'DELETED') state.delete(name)
    else state.set(name, {uid, resourceVersion, spec})
  }
  const {items} = await cluster.client.list(widgets.resource, {namespace})
  expect(Object.fromEntries(state)).toEqual(
    Object.fromEntries(
      items.map(({metadata: {name, uid, resourceVersion}, spec}) => [name, {uid, resourceVersion, spec}]),
    ),
  )
  const ends = entriesOf(replayed, 'WATCH').map(({endedBy}) => endedBy)
  expect(ends).toEqual(expect.arrayContaining(['network', 'deadline', 'crd']))
  expect(entriesOf(replayed, 'WATCH')).toContainEqual(
    expect.objectContaining({state: 'relisting', detail: expect.stringContaining('410')}),
  )
  expect(changesOf(replayed).some(({afterGap}) => afterGap)).toBe(true)
})
