import fc from 'fast-check'
import {describe, expect, it} from 'vitest'
import {NetworkError} from '../../../src/kube/errors.js'
import {applyMergePatch} from '../../../src/model/merge-patch.js'
import {probeColumns, summaryText, transitionText} from '../../../src/print/probe-report.js'
import {plain} from '../../../src/print/style.js'
import {renderTable} from '../../../src/print/table.js'
import {nodesIn} from '../../../src/probe/checks.js'
import {History} from '../../../src/probe/history.js'
import {statusPatch} from '../../../src/probe/member-status.js'
import {toProbed} from '../../../src/probe/observation.js'
import {summarize} from '../../../src/probe/summary.js'
import {answersVerdict, connectionVerdict} from '../../../src/probe/verdict.js'

const NOW = new Date('2030-01-02T03:04:05Z')
const SEEDED = {seed: 4, numRuns: 200}
const anyCause = fc.constantFrom(
  null,
  'dns',
  'timeout',
  'not-ready',
  'unauthorized',
  'nodes-not-ready',
  'no-route',
)

const probed = (cause, target = {}, seen = {}) =>
  toProbed(
    {source: 'capi', name: 'a', ...target} as any,
    {verdict: {cause, message: `${cause}`}, ...seen},
    NOW,
  )
const result = (cause, target = {}) => probed(cause, target).result

describe('a failed connection', () => {
  it.each([
    ['EMFILE', {}, 'no-route'],
    ['ENETUNREACH', {}, 'no-route'],
    ['EHOSTUNREACH', {}, 'refused'],
    ['ETIMEDOUT', {}, 'timeout'],
    ['ECONNREFUSED', {isInternal: true}, 'no-route'],
    ['UNABLE_TO_VERIFY_LEAF_SIGNATURE', {step: 'tls', isInternal: true}, 'no-route'],
    ['CERT_HAS_EXPIRED', {step: 'tls', isInternal: true}, 'tls'],
    ['ETIMEDOUT', {step: 'tunnel', expired: '3s'}, 'no-route'],
    ['ETIMEDOUT', {proxy: 'p', expired: '3s'}, 'no-route'],
    ['ETIMEDOUT', {proxy: 'p', step: 'proxy', expired: '3s'}, 'timeout'],
  ])('%s with %j is %s', (code, attempt: object, cause) => {
    const error = Object.assign(new Error(code), {code})
    expect(connectionVerdict(error, {step: 'tcp', isInternal: false, ...attempt}).cause).toBe(cause)
  })
})

describe('answers', () => {
  const reply = (status: number) => ({status, text: ''})
  const late = new NetworkError('timeout', 'late')
  it.each([
    ['a hidden /readyz', {readyz: reply(403)}, [], null],
    ['a lost /version', {version: late}, [], null],
    ['a load balancer without backends', {readyz: reply(503)}, undefined, 'not-ready'],
    ['Nodes that never come', {nodes: late}, undefined, 'timeout'],
    ['Nodes that fail', {nodes: reply(500)}, undefined, 'not-ready'],
    ['credentials without Nodes', {nodes: reply(403)}, undefined, null],
    ['neither /readyz nor Nodes', {nodes: reply(403), readyz: reply(403)}, undefined, 'forbidden'],
  ])('%s', (_, changes, nodes, cause) => {
    const fine = {readyz: reply(200), credentials: reply(200), version: reply(200), nodes: reply(200)}
    expect(answersVerdict({...fine, ...changes}, nodes, '3s').cause).toBe(cause)
  })

  it('of any shape are read without an exception', () => {
    const junk = fc.array(
      fc.oneof(fc.jsonValue(), fc.record({cells: fc.jsonValue(), status: fc.jsonValue()})),
    )
    const body = fc.record({
      kind: fc.constantFrom('Table', 'NodeList'),
      rows: junk,
      items: junk,
      columnDefinitions: junk,
    })
    fc.assert(
      fc.property(body, (value) => {
        expect(nodesIn({status: 200, text: JSON.stringify(value)})?.some(({isReady}) => isReady)).toBe(false)
      }),
      SEEDED,
    )
  })
})

describe('the summary', () => {
  const on = (name: string, infra: string) => ({name, infra: {name: infra}})

  it('groups by failing infra cluster, then by shared infra cluster or host, then by cause', () => {
    const results = [
      result('timeout', {source: 'infra', name: 'east'}),
      result('no-route', on('a', 'east')),
      result('unauthorized', on('b', 'east')),
      ...['c', 'd'].map((name) => result('refused', on(name, 'west'))),
      ...['e', 'f'].map((name, port) =>
        result('timeout', {name, statedServer: `https://lb.test:${port + 1}`}),
      ),
      result(null, on('g', 'east')),
    ]
    expect(summaryText(summarize(results), results, plain).split('\n')).toEqual([
      '8 clusters: 5 down, 1 degraded, 1 unknown, 1 ready',
      '  infra cluster east is down (timeout), and under it 1 cluster: a',
      '  refused, 2 clusters on infra cluster west: c, d',
      '  timeout, 2 clusters at lb.test: e, f',
      '  unauthorized, 1 cluster: b',
    ])
  })

  it('names every failing cluster once', () => {
    fc.assert(
      fc.property(fc.array(fc.tuple(anyCause, fc.constantFrom('east', 'west'))), (rows) => {
        const results = rows.map(([cause, infra], index) => result(cause, on(`c${index}`, infra)))
        const named = summarize(results).groups.flatMap(({clusters}) => clusters)
        expect(named.sort()).toEqual(
          results
            .filter(({cause}) => cause)
            .map(({name}) => name)
            .sort(),
        )
      }),
      SEEDED,
    )
  })
})

it('keeps control characters from a cluster off the terminal', () => {
  const item = {
    ...result('not-ready', {name: 'a\u001b[2J'}),
    message: 'x\u001b]0;y\u0007',
    version: '\u009b1m',
  }
  const text = [
    renderTable(probeColumns([item]), [item], {paint: plain}),
    summaryText(summarize([item]), [item], plain),
    transitionText({...item, event: 'added', previous: null}, NOW, plain),
  ]
  expect(text.join('').replaceAll('\n', '')).not.toMatch(/\p{Cc}/u)
})

describe('transitions', () => {
  it('need as many failures in a row as the threshold, of whichever cause, and one success', () => {
    const history = new History(2)
    const causes = [null, 'timeout', null, 'timeout', 'dns', 'dns', null]
    expect(causes.map((cause) => history.record(result(cause))?.status)).toEqual([
      ...['ready', undefined, undefined, undefined],
      ...['down', undefined, 'ready'],
    ])
  })

  it('include a new warning, once', () => {
    const history = new History(1)
    const events = [[], ['6d'], ['5d']].map((warnings) => history.record({...result(null), warnings})?.event)
    expect(events).toEqual(['added', 'changed', undefined])
  })
})

describe("a member's status", () => {
  it("settles after one patch, keeps others' conditions, and moves its time only with its status", () => {
    const other = {type: 'Federated', status: 'True'}
    const configz = fc.option(fc.dictionary(fc.constantFrom('a', 'b'), fc.boolean()), {nil: undefined})
    fc.assert(
      fc.property(fc.array(fc.tuple(anyCause, configz)), (rounds) => {
        let member: any = {metadata: {name: 'm'}, spec: {connection: {}}, status: {conditions: [other]}}
        for (const [index, [cause, switches]] of rounds.entries()) {
          const probe = probed(cause, {}, {facts: {configz: switches}})
          const now = new Date(NOW.getTime() + index * 1000)
          const [, before] = member.status.conditions
          member = applyMergePatch(member, statusPatch(member, probe, now) ?? {})
          const [first, after] = member.status.conditions
          expect(first).toEqual(other)
          expect(statusPatch(member, probe, new Date())).toBeUndefined()
          expect(after?.lastTransitionTime === before?.lastTransitionTime).toBe(
            after?.status === before?.status,
          )
          if (cause === 'no-route') expect(after).toEqual(before)
          else expect(after.status).toBe(cause === null || cause === 'nodes-not-ready' ? 'True' : 'False')
        }
      }),
      SEEDED,
    )
  })
})
