import {readFileSync} from 'node:fs'
import {expect, it} from 'vitest'
import {quorumWithout} from '../../../src/model/quorum.js'
import {recorded} from '../../../src/reconcilers/kubevirt-machine/eviction-marks.js'

// A capital letter is a healthy member.
it.each([
  ['A', 'A', 'lone', 1, 0],
  ['a', 'a', 'lone', 1, 0],
  ['AB', 'A', 'lost', 2, 1],
  ['ABC', 'A', 'kept', 2, 2],
  ['ABc', 'A', 'lost', 2, 1],
  ['ABc', 'c', 'kept', 2, 2],
  ['ABC', 'AB', 'lost', 2, 1],
  ['ABCd', 'A', 'lost', 3, 2],
  ['ABCDe', 'A', 'kept', 3, 3],
  ['ABCDE', 'AB', 'kept', 3, 3],
  ['Abc', 'X', 'kept', 2, 1],
  ['', 'X', 'kept', 1, 0],
])('of the members %j, without %s, quorum is %s', (all, leaving, is, needed, left) => {
  const members = [...all].map((name) => ({name, isHealthy: name === name.toUpperCase()}))
  expect(quorumWithout(members, [...leaving])).toEqual({is, members: all.length, needed, left})
})

it('reads the stored record of an eviction', () => {
  const annotations = JSON.parse(
    readFileSync(new URL('../../samples/eviction-v1.json', import.meta.url), 'utf8'),
  )
  expect(recorded({metadata: {name: 'w', annotations}})).toEqual({
    uid: '0b8f3c1e-5d2a-4e67-9c41-7a6e2f90d3b5',
    bootId: '6c1d9e42-83f7-4b0a-a5d8-2e94c7f1b603',
  })
})
