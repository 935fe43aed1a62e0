import {expect, test} from 'vitest'
import {Compactor} from '../../src/fleet/sources/live/compactor.js'
import {WatchLog} from '../../src/fleet/sources/live/watch-log.js'
import {ApiError} from '../../src/kube/errors.js'
import {Machines} from '../../src/model/cluster-api.js'
import {MANAGEMENT} from '../../src/model/cluster-ref.js'
import {parseQuantity} from '../../src/model/quantity.js'
import {viewNamed} from '../../src/services/top/rows.js'
import {ageText, sparkline} from '../../src/tui/columns.js'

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
  const compactor = new Compactor()
  const wire = (name: string) => ({
    metadata: {name, labels: {pool: 'a'}},
    spec: {clusterName: 'c'},
    status: {conditions: [{type: 'Ready', status: 'False', message: name}]},
  })
  const [a, b] = ['a', 'b'].map((name) => compactor.compact(Machines, wire(name)))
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
