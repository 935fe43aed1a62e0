import {expect, test} from 'vitest'
import {describeChange} from '../../src/trace/changes.js'
import {parseFieldPath, withOnlyFields} from '../../src/trace/field-filter.js'

const metadata = {name: 'w'}
const before = {
  metadata,
  spec: {replicas: 1, replicasMax: 1, args: ['a']},
  status: {conditions: [{type: 'Up', status: 'False', lastProbeTime: '1'}]},
}
const after = {
  metadata: {...metadata, labels: {'a.b/c': 'x', d: 'y'}},
  spec: {replicas: 2, replicasMax: 2, args: ['b']},
  status: {
    conditions: [
      {type: 'Up', status: 'True', lastProbeTime: '2'},
      {type: 'Ready', status: 'True', reason: 'Fine'},
    ],
  },
}
const pathsOf = (change, ...fields: string[]) =>
  withOnlyFields(describeChange(change, 'watch') as any, fields.map(parseFieldPath))?.changes.map(
    ({path}) => path,
  )

const [UP, READY] = ['Up', 'Ready'].map((type) => `status.conditions[type=${type}]`)
test.each([
  ['spec.replicas', ['spec.replicas']],
  ['{.spec.replicas}', ['spec.replicas']],
  ['.spec', ['spec.replicas', 'spec.replicasMax', 'spec.args']],
  ['spec.args[0]', ['spec.args']],
  ['metadata.labels["a.b/c"]', ['metadata.labels["a.b/c"]']],
  ['metadata.labels.a\\.b/c', ['metadata.labels["a.b/c"]']],
  ["metadata.labels['d']", ['metadata.labels.d']],
  [READY, [READY]],
  [`${READY}.status`, [`${READY}.status`]],
  [`${UP}.lastProbeTime`, [`${UP}.lastProbeTime`]],
  ['status.conditions.status', [`${UP}.status`, `${READY}.status`]],
  ['status.conditions[*].reason', [`${READY}.reason`]],
  [`${READY}.message`, undefined],
  ['spec.replica', undefined],
])('--field %s shows %j', (field, paths) => {
  expect(pathsOf({before, after}, field)).toEqual(paths)
})

test('--field shows a new object that has the field, and every deletion', () => {
  expect(pathsOf({after}, 'spec.replicas', 'spec.args')).toEqual(['spec.replicas', 'spec.args'])
  expect(pathsOf({after}, 'spec.paused')).toBeUndefined()
  expect(pathsOf({before}, 'spec.replicas')).toEqual([])
})

test.each(['', 'spec.', 'a..b', 'a[', 'a b', 'a[?(@.type=="Ready")]'])('--field %j is refused', (field) => {
  expect(() => parseFieldPath(field)).toThrow('is not the path of a field')
})
