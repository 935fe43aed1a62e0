import fc from 'fast-check'
import {describe, expect, test} from 'vitest'
import {Compactor} from '../../src/fleet/live/compactor.js'
import {type Row, viewNamed} from '../../src/fleet/live/rows.js'
import {WatchLog} from '../../src/fleet/live/watch-log.js'
import {ApiError} from '../../src/kube/errors.js'
import {Machines} from '../../src/model/cluster-api.js'
import {MANAGEMENT} from '../../src/model/cluster-ref.js'
import {parseQuantity} from '../../src/model/quantity.js'
import {coloured} from '../../src/print/style.js'
import {fold, truncate, unpainted, widthOf} from '../../src/print/terminal-text.js'
import {ageText, columnsOf, sparkline} from '../../src/tui/columns.js'
import {Grid} from '../../src/tui/grid.js'
import {RowList} from '../../src/tui/row-list.js'

const seeded = {seed: 7, numRuns: 200}
const text = fc.string({unit: fc.constantFrom(...'ab  -容量🚧é'), maxLength: 200, size: 'max'})
const machine = (name: string, rest = {}) =>
  ({id: name, kind: 'Machine', namespace: 'a', name, cluster: 'c', health: 'ok', ...rest}) as Row
const names = ({rows}: RowList) => rows.map(({name}) => name)

function listOf(...rows: Row[]) {
  const list = new RowList(columnsOf('machines', false))
  list.update(rows)
  return list
}

describe('fitting text', () => {
  test('folding loses nothing and stays within the width', () => {
    fc.assert(
      fc.property(text, fc.integer({min: 8, max: 60}), (line, width) => {
        const lines = fold(coloured('bad', line), width).map(unpainted)
        expect(lines.join('').replaceAll(' ', '')).toBe(line.replaceAll(' ', ''))
        expect(Math.max(...lines.map(widthOf))).toBeLessThanOrEqual(width)
      }),
      seeded,
    )
  })

  test('cutting keeps what fits, and marks what does not', () => {
    fc.assert(
      fc.property(text, fc.integer({min: 1, max: 60}), (line, width) => {
        const kept = truncate(line, width)
        expect(widthOf(kept)).toBeLessThanOrEqual(width)
        expect(kept === line).toBe(widthOf(line) <= width)
        expect(line.startsWith(kept.replace(/…$/, ''))).toBe(true)
      }),
      seeded,
    )
  })

  test('no row is wider than the screen, whatever a cluster puts in it', () => {
    fc.assert(
      fc.property(text, text, fc.integer({min: 30, max: 200}), (name, message, width) => {
        const waitsFor = {reason: 'Stuck', message: `\u001b[2J\n${message}`}
        const list = listOf(machine(name, {waitsFor, phase: message, host: name}))
        const options = {width, paint: coloured, now: new Date(), isStale: () => false}
        for (const {text} of new Grid(list).lines(list.rows, options)) {
          expect(unpainted(text)).not.toMatch(/\p{Cc}/u)
          expect(widthOf(unpainted(text))).toBeLessThanOrEqual(width)
        }
      }),
      seeded,
    )
  })
})

describe('the list of rows', () => {
  test('sorts numbers within names by value, and puts rows without an amount last both ways', () => {
    const using = (cpuCores: number) => ({usage: {cpuCores, memoryBytes: 0}})
    const list = listOf(machine('w-10', using(0.9)), machine('w-9', using(2)), machine('w-1'))
    list.sortByNext(1)
    expect(names(list)).toEqual(['w-1', 'w-9', 'w-10'])
    while (list.order.column?.title !== 'CPU') list.sortByNext(1)
    expect(names(list)).toEqual(['w-10', 'w-9', 'w-1'])
    list.reverse()
    expect(names(list)).toEqual(['w-9', 'w-10', 'w-1'])
  })

  test('keeps the selection on its object, and on screen, when worse rows arrive', () => {
    const list = listOf(machine('a'), machine('b'))
    list.hold()
    list.update([machine('a'), machine('b'), ...[...'xyz'].map((name) => machine(name, {health: 'blocked'}))])
    expect(list.selected?.name).toBe('a')
    expect(list.window(2).map(({name}) => name)).toEqual(['z', 'a'])
  })
})

test('a throttled or polled watch is stale until it watches again', () => {
  const log = new WatchLog({resource: Machines, store: {size: 0}} as any, MANAGEMENT, undefined)
  const refusal = (code: number) => new ApiError(code, {}, {doing: 'watch', cluster: 'it'})
  log.take({type: 'backoff', error: refusal(429), retryInMs: 1})
  expect(log.staleness).toBeUndefined()
  log.take({type: 'synced', count: 0})
  log.take({type: 'backoff', error: refusal(429), retryInMs: 1})
  expect(log.staleness?.why).toContain('429')
  log.take({type: 'polling', error: refusal(403), retryInMs: 1})
  log.take({type: 'synced', count: 0})
  expect(log.staleness?.why).toContain('403')
  expect(log.row().mode).toBe('polling')
  log.take({type: 'watching', resourceVersion: '1'})
  expect(log.staleness).toBeUndefined()
})

test('machines that are alike share their parts, and keep their values', () => {
  const {decode} = new Compactor().of(Machines)
  const wire = (name: string) => ({
    metadata: {name, labels: {pool: 'a'}},
    spec: {clusterName: 'c'},
    status: {conditions: [{type: 'Ready', status: 'False', message: name}]},
  })
  const [a, b] = [decode!(wire('a')), decode!(wire('b'))]
  expect([a, b]).toEqual([wire('a'), wire('b')])
  expect(a.metadata.labels).toBe(b.metadata.labels)
})

test.each([
  ['250m', 0.25],
  ['1500000000n', 1.5],
  ['2Gi', 2 ** 31],
  ['3k', 3000],
  ['1e3', 1000],
])('the quantity %s is %d', (quantity, amount) => expect(parseQuantity(quantity)).toBeCloseTo(amount))

test('what is no quantity has no amount', () => expect(parseQuantity('much')).toBeNaN())

test('ages, sparklines and view names', () => {
  const now = new Date('2025-01-03T00:00:00Z')
  const times = [
    '2025-01-02T23:58:01Z',
    '2025-01-02T23:00:00Z',
    '2025-01-01T00:00:00Z',
    '2025-01-04T00:00:00Z',
  ]
  expect(times.map((time) => ageText(time, now))).toEqual(['119s', '60m', '2d', '0s'])
  expect(sparkline([1, null, 200, 400])).toBe('▁×▅█')
  expect(['Machine', 'mp', 'w', '', 'constructor'].map(viewNamed)).toEqual([
    'machines',
    'pools',
    'watches',
    undefined,
    undefined,
  ])
})
