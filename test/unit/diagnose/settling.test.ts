import {expect, test} from 'vitest'
import {describe} from '../../../src/diagnose/describe.js'
import {PENDING} from '../../../src/fleet/source.js'
import {unknown} from '../../../src/model/seen.js'
import {TestFleet} from './fleet.js'

/** Answers for each kind from the round after it was first asked for, as clusters do. Events are forbidden. */
function slowly(source) {
  const [asked, answered] = [new Set(), new Set()]
  const slow = Object.create(source)
  slow.misses = 0
  slow.reads = []
  for (const verb of ['get', 'list'])
    slow[verb] = (cluster, resource, what) => {
      slow.reads.push(`${resource.kind}/${what.name}`)
      asked.add(resource.kind)
      if (!answered.has(resource.kind)) return ++slow.misses && PENDING
      return resource.kind === 'Event'
        ? unknown('forbidden', 'No Events.')
        : source[verb](cluster, resource, what)
    }
  slow.settle = (options) => {
    for (;;) {
      slow.reads.length = slow.misses = 0
      const description = describe(slow, {namespace: 'a'}, options)
      if (slow.misses === 0) return description
      for (const kind of asked) answered.add(kind)
    }
  }
  return slow
}

test('remembering settled machines changes no answer, and loses no gap', () => {
  const source = new TestFleet(3).starting('w1').source()
  const [plain, remembering, settled] = [slowly(source), slowly(source), new Map()]
  const expected = plain.settle({})
  expect(expected.blockers).toHaveLength(1)
  expect(expected.notices).toContain('Part of the answer is missing. No Events.')
  expect(remembering.settle({settled})).toEqual(expected)

  expect(remembering.settle({settled})).toEqual(expected)
  expect(plain.reads).toContain('VirtualMachine/w1')
  expect(remembering.reads).not.toContain('VirtualMachine/w1')
})
