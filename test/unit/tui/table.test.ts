import {expect, test} from 'vitest'
import {widthOf} from '../../../src/print/terminal-text.js'
import {FakeStore, machine} from './fake-store.js'
import {DOWN, ESC, showTop} from './fixtures.js'

const names = (screen: string) => [...screen.matchAll(/^[> ][ ✗?…][ ~]([a-z]\S*)/gm)].map(([, name]) => name)
const many = (count: number) =>
  Array.from({length: count}, (_, at) => machine(`w-${String(at).padStart(5, '0')}`))
const stuck = (name: string, waitsFor = {}, rest = {}) =>
  machine(name, {
    health: 'blocked',
    waitsFor: {reason: 'Unschedulable', message: 'No room.', ...waitsFor},
    ...rest,
  })

test('only the rows on screen are drawn and attended to', async () => {
  const store = new FakeStore({machines: many(10_000)})
  const top = await showTop(store)
  expect(names(await top.waitFor('10,000 machines'))).toHaveLength(19)
  await top.after('G', /^> {2}w-09999/m)
  await expect.poll(() => store.attended.map(({name}) => name)).toEqual(names(top.screen()))
})

test('a change that cannot be seen draws no frame, and many changes take one snapshot', async () => {
  const machines = many(100)
  const store = new FakeStore({machines})
  const top = await showTop(store)
  await top.after('j', /^> {2}w-00001/m)
  const [frames, snapshots] = [top.frames().length, store.snapshots]
  for (let at = 50; at < 100; at++)
    store.change({rows: {machines: machines.with(at, {...machines[at], phase: 'Far'})}})
  await expect.poll(() => store.snapshots, {timeout: 30_000}).toBeGreaterThan(snapshots)
  store.change({rows: {machines: machines.with(2, {...machines[2], phase: 'Near'})}})
  await top.waitFor('Near')
  expect(top.frames().length - frames).toBe(1)
  expect(store.snapshots - snapshots).toBeLessThan(10)
})

test('the selection stays on its object when worse rows arrive, and moves to a neighbour when it goes', async () => {
  const store = new FakeStore({machines: [machine('a'), machine('b'), machine('c')]})
  const top = await showTop(store)
  await top.after(DOWN, /^> {2}b /m)
  const worse = many(30).map(({name}) => stuck(name))
  store.change({rows: {machines: [...store.rows.machines!, ...worse]}})
  expect(await top.waitFor('30 blocked')).toMatch(/^> {2}b /m)
  store.change({rows: {machines: [machine('a'), machine('c'), ...worse]}})
  expect(await top.waitFor('32 machines')).toMatch(/^> {2}c /m)
})

test('while rows are still coming, the selection is on the worst', async () => {
  const store = new FakeStore({machines: [machine('a')]}, {isBusy: true})
  const top = await showTop(store)
  store.change({rows: {machines: [machine('a'), stuck('z')]}})
  expect(await top.waitFor('1 blocked')).toMatch(/^>✗ z/m)
})

test('numbers within names sort by value, and rows without an amount come last both ways', async () => {
  const using = (cpuCores: number) => ({usage: {cpuCores, memoryBytes: 0}})
  const top = await showTop(
    new FakeStore({machines: [machine('w-10', using(0.9)), machine('w-9', using(2)), machine('w-1')]}),
  )
  expect(names(await top.after('s', 'NAME↑'))).toEqual(['w-1', 'w-9', 'w-10'])
  expect(names(await top.after('<<<<<<', 'CPU↑'))).toEqual(['w-10', 'w-9', 'w-1'])
  expect(names(await top.after('S', 'CPU↓'))).toEqual(['w-9', 'w-10', 'w-1'])
})

test('keys that arrive together each meet the screen that the one before left', async () => {
  const top = await showTop(
    new FakeStore({machines: [machine('quiet-1'), machine('quiet-2'), machine('loud')]}),
  )
  expect(names(await top.after('/QUIET !2 !x\u007f\r', /1 of 3[\s\S]*q quit/))).toEqual(['quiet-1'])
  await top.after(`${ESC}3`, 'No pools in namespace a.')
  await top.after(':ma\t\r', /^3 machines/m)
})

test('each view keeps its own filter, until the namespace changes', async () => {
  const top = await showTop(new FakeStore({machines: [machine('one'), machine('two')]}))
  await top.after('/two\r1', '[1 clusters]')
  await top.after('2', '1 of 2 machines')
  await top.after(':ns ..\r', '".." is no namespace.')
  await top.after('n', 'Namespace: ▏ a staging')
  await top.after('st\t\r', /staging @ fake\n2 machines/)
  await top.after('0', /all namespaces @ fake[\s\S]*NAMESPACE/)
  await top.after('0', 'staging @ fake')
})

test('at 80 columns a machine shows its cluster and its reason, and the pane its whole cause and next step', async () => {
  const message = `0/97 nodes are available: ${'Insufficient memory, '.repeat(10)}and that is all.`
  const next =
    'kubectl --context=infra describe pod virt-launcher-payments-production-md-0-7d9f8-x2k4p -n tenants'
  const rest = {
    cluster: 'payments-production',
    phase: 'Provisioning',
    vm: 'ErrorUnschedulable',
    infra: 'a/east',
  }
  const row = stuck(
    'payments-production-md-0-7d9f8-x2k4p',
    {reason: 'VolumeImportFailing', message, next, since: '2025-01-02T23:00:00Z'},
    rest,
  )
  const store = new FakeStore({machines: [row]})
  store.scope = undefined
  const top = await showTop(store)
  const screen = await top.waitFor(/^>✗ payments\S+…\S+x2k4p +payments-production .*VolumeImportFailing/m)
  expect(screen.replaceAll('\n', ' ')).toContain(`For 60m, VolumeImportFailing: ${message} Next: ${next}`)
  top.resize(200, 50)
  await top.waitFor(/INFRA.*\n.* a\/east /)
})

test('a message too long for the pane gives way to the next step, and nothing steers the terminal', async () => {
  const message = `${ESC}[2J\u0007${'容量が足りません 🚧\n'.repeat(30_000)}`
  const top = await showTop(
    new FakeStore({machines: [stuck(`a${ESC}[31m`, {message, next: 'kubectl get pods'}, {phase: message})]}),
  )
  const lines = (await top.waitFor(/… Enter shows all.\nNext: kubectl get pods\n.*q quit$/)).split('\n')
  expect(lines).toHaveLength(24)
  expect(lines.join('')).not.toMatch(/\p{Cc}/u)
  expect(Math.max(...lines.map(widthOf))).toBeLessThan(80)
})

test('banners come and go, and a stale row is marked and explained', async () => {
  const store = new FakeStore({machines: [machine('a')]}, {banners: ['The provider is down.']})
  const top = await showTop(store)
  await top.waitFor(/^! The provider is down\.\n.*NAME/m)
  store.change({
    rest: {stalenessOf: () => ({since: new Date('2025-01-02T23:59:30Z'), why: 'blue does not answer'})},
  })
  expect(await top.waitFor(/STALE for 30s: blue does not answer[\s\S]*^> ~a/m)).not.toContain('provider')
})

test('pools show how many machines are up to date, and the versions that run', async () => {
  const pool = (name: string, rest) =>
    machine(name, {kind: 'K0sControlPlane', desired: 3, current: 3, ready: 3, version: 'v1.34.1', ...rest})
  const pools = [
    pool('begun', {upToDate: 1, runningVersions: ['v1.33.4', 'v1.34.1']}),
    pool('done', {upToDate: 3, runningVersions: ['v1.34.1']}),
    pool('due', {upToDate: 0, runningVersions: ['v1.33.4']}),
  ]
  const screen = await (await showTop(new FakeStore({pools}), {view: 'pools'})).waitFor(/UP-TO-DATE +VERSION/)
  expect(screen).toMatch(
    /begun .* 1 +v1.33.4,v1.34.1\b.*\n.*done .* 3 +v1.34.1\b.*\n.*due .* 0 +v1.33.4→v1.34.1/,
  )
})

test.each([
  [{state: 'loading'}, /Loading the machines…/],
  [{state: 'failed', problem: 'It is forbidden.'}, /Cannot read the machines\s+It is forbidden\./],
  [{}, /No machines in namespace a\./],
] as const)('without rows, %o is explained', async (rest, text) => {
  await (await showTop(new FakeStore({}, rest))).waitFor(text)
})

test.each([
  ['p', 'probe'],
  ['t', 'trace'],
  ['r', 'reconcile'],
])('without a live cluster, %s is not offered and says why', async (key, action) => {
  const top = await showTop(new FakeStore({machines: [machine('a')]}))
  expect(top.screen()).not.toContain(action)
  await top.after(key, `There is no live cluster to ${action}`)
})
