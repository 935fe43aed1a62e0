import {inspect} from 'node:util'
import fc from 'fast-check'
import {describe, expect, it} from 'vitest'
import {MachinePools, Machines} from '../../../src/model/cluster-api.js'
import {fails, holds, setConditions, summarize} from '../../../src/model/conditions.js'
import {Secrets} from '../../../src/model/core.js'
import {applyMergePatch, neededPatch, sameJson} from '../../../src/model/merge-patch.js'
import {toYaml} from '../../../src/print/output.js'

const THEN = '2026-01-01T00:00:00Z'
const NOW = '2026-02-02T00:00:00Z'
const set = (shape, current, ...updates) =>
  setConditions(current, updates, {shape, owner: {metadata: {name: 'x', generation: 3}}, now: new Date(NOW)})

describe('conditions', () => {
  it('have the fields of their shape, with Ready first', () => {
    const updates = [fails('Z', 'Why', ''), holds('A'), holds('Ready')]
    expect(set('old', [], ...updates)).toEqual([
      {type: 'Ready', status: 'True', lastTransitionTime: NOW},
      {type: 'A', status: 'True', lastTransitionTime: NOW},
      {type: 'Z', status: 'False', reason: 'Why', severity: 'Info', lastTransitionTime: NOW},
    ])
    expect(set('new', [], ...updates)[1]).toEqual({
      type: 'A',
      status: 'True',
      reason: 'A',
      message: '',
      observedGeneration: 3,
      lastTransitionTime: NOW,
    })
    expect(set('new', [], fails('A', 'not a reason'))[0].reason).toBe('NoReasonReported')
  })

  it.each([
    ['old', NOW],
    ['new', THEN],
  ])('in the %s shape, a new reason leaves the time at %s', (shape, time) => {
    const current = [{...fails('A', 'One', 'text'), lastTransitionTime: THEN}]
    expect(set(shape, current, fails('A', 'Two', 'text'))[0].lastTransitionTime).toBe(time)
  })

  it("keep another writer's order and wording when nothing has changed", () => {
    const current = [
      {...fails('Z', 'Why', 'it is Starting, they say'), lastTransitionTime: THEN},
      {type: 'A', status: 'True', lastTransitionTime: THEN},
    ]
    expect(set('old', current, {...fails('Z', 'Why', 'Starting.'), gist: 'Starting'})).toEqual(current)
  })

  it('are summed up by the worst in the old shape, and by all in the new', () => {
    const inputs = [fails('A', 'Mild', 'a'), fails('B', 'Grave', undefined, 'Error')]
    expect(summarize(inputs, ['A', 'B'], 'old')).toMatchObject({
      type: 'Ready',
      reason: 'Grave',
      severity: 'Error',
    })
    expect(summarize(inputs, ['A', 'B'], 'new')).toMatchObject({
      reason: 'IssuesReported',
      message: '* A: a\n* B: Grave',
    })
    expect(summarize([], ['A'], 'old')).toBeUndefined()
    expect(summarize([holds('A')], ['A', 'B'], 'new')).toMatchObject({
      status: 'Unknown',
      reason: 'UnknownReported',
    })
  })
})

it('a Machine or a pool without a spec can be read like any other', () => {
  for (const resource of [Machines, MachinePools])
    expect(resource.decode!({metadata: {name: 'bare'}}).spec).toEqual({clusterName: ''})
})

it('a needed patch has the effect of the whole, and is then no longer needed', () => {
  const {object} = fc.letrec((tie) => ({
    object: fc.dictionary(
      fc.constantFrom('a', 'b', 'c'),
      fc.oneof({maxDepth: 3}, fc.nat(2), fc.array(fc.nat(1), {maxLength: 2}), tie('object')),
      {minKeys: 1, maxKeys: 3},
    ),
  })) as any
  fc.assert(
    fc.property(object, object, (current: any, wanted: any) => {
      const after = applyMergePatch(current, neededPatch(current, wanted) ?? {})
      expect([sameJson(after, applyMergePatch(current, wanted)), neededPatch(after, wanted)]).toEqual([
        true,
        undefined,
      ])
    }),
    {seed: 3, numRuns: 500},
  )
  expect(neededPatch({a: 1}, {a: null, b: {c: null}})).toEqual({a: null})
})

it("a Secret's data shows in no printer, and its annotations are dropped", () => {
  const secret = Secrets.decode!({
    metadata: {name: 's', annotations: {copy: 'hunter2'}},
    type: 'Opaque',
    data: {key: btoa('hunter2')},
  })
  expect(
    [
      JSON.stringify(secret),
      toYaml(secret),
      inspect(secret, {depth: 9, showHidden: true}),
      `${secret.data!.key}`,
    ].join(),
  ).not.toMatch(/hunter2|aHVudGVy/)
  expect(Secrets.encode!(secret)).toMatchObject({data: {key: btoa('hunter2')}})
})
