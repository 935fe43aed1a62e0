import {describe, expect, test} from 'vitest'
import {isApplied} from '../../../src/apply/field-sets.js'
import {applySetId} from '../../../src/apply/inventory.js'
import {DroppedWebhooks} from '../../../src/apply/pruning.js'
import {refusalText} from '../../../src/apply/refusals.js'
import {warningsFor} from '../../../src/apply/warnings.js'
import {ApiError, NetworkError} from '../../../src/kube/errors.js'
import {ConfigMaps, Secrets} from '../../../src/model/core.js'
import {readinessOf} from '../../../src/model/readiness.js'

const object = (apiVersion: string, kind: string, rest = {}): any => ({
  apiVersion,
  kind,
  metadata: {name: 'x'},
  ...rest,
})
const apiError = (code: number, message: string) =>
  new ApiError(code, {message}, {doing: 'patch', cluster: 'here'})

test("a set's id is the one that kubectl computes", () =>
  expect(applySetId('set', 't')).toBe('applyset-VixU0oekga9DQXDrPrNz1b4iFsx9WmSwXvgKdgAAgpA-v1'))

describe('the proof that an apply would change nothing', () => {
  const item = {'.': {}, 'f:port': {}}
  const fieldsV1 = {
    'f:metadata': {'f:labels': {'f:a': {}}},
    'f:spec': {
      'f:selector': {},
      'f:ports': {'k:{"port":1,"protocol":"TCP"}': item, 'k:{"port":2,"protocol":"TCP"}': item},
    },
  }
  const metadata = {name: 'x', labels: {a: '1'}}
  const spec = {selector: {a: '1', b: '2'}, ports: [{port: 1}, {port: 2}]}
  const wanted = object('v1', 'Service', {metadata, spec})
  const live = (entry = {}) => ({
    ...wanted,
    metadata: {
      ...metadata,
      labels: {a: '1', theirs: '2'},
      managedFields: [{manager: 'us', operation: 'Apply', apiVersion: 'v1', fieldsV1, ...entry}],
    },
    spec: {...spec, type: 'ClusterIP', ports: [1, 9, 2].map((port) => ({port, protocol: 'TCP'}))},
  })

  test("holds beside defaults and others' fields", () => expect(isApplied(wanted, live(), 'us')).toBe(true))

  test.each([
    ['a new field', {type: 'ClusterIP'}],
    ['a smaller atomic map', {selector: {a: '1'}}],
    ['a dropped item', {ports: [{port: 1}]}],
    ['another order', {ports: [{port: 2}, {port: 1}]}],
    ['an item twice', {ports: [{port: 1}, {port: 1}]}],
    ['another key', {ports: [{port: 1, protocol: 'UDP'}, {port: 2}]}],
    ['an emptied list', {ports: []}],
    ['null', {ports: null}],
  ])('fails for %s', (_, change) =>
    expect(isApplied({...wanted, spec: {...spec, ...change}}, live(), 'us')).toBe(false),
  )

  test.each([{manager: 'them'}, {operation: 'Update'}, {apiVersion: 'v2'}, {subresource: 'status'}])(
    'fails for an entry with %j',
    (entry) => expect(isApplied(wanted, live(entry), 'us')).toBe(false),
  )
})

const conditions = (...words: string[]) => ({
  conditions: words.map((word) => word.split(' ')).map(([type, status, reason]) => ({type, status, reason})),
})
const rolledOut = {
  replicas: 1,
  updatedReplicas: 1,
  readyReplicas: 1,
  availableReplicas: 1,
  ...conditions('Available True', 'Progressing True NewReplicaSetAvailable'),
}

test.each([
  ['apps/v1 Deployment', rolledOut, 'Current'],
  ['apps/v1 Deployment', {...rolledOut, observedGeneration: 1}, 'InProgress'],
  ['apps/v1 Deployment', {...rolledOut, replicas: 2}, 'InProgress'],
  [
    'apps/v1 Deployment',
    {...rolledOut, ...conditions('Available True', 'Progressing True ReplicaSetUpdated')},
    'InProgress',
  ],
  ['apps/v1 StatefulSet', {...rolledOut, currentRevision: 'a', updateRevision: 'b'}, 'InProgress'],
  ['apps/v1 StatefulSet', {...rolledOut, currentRevision: 'b', updateRevision: 'b'}, 'Current'],
  ['apps/v1 DaemonSet', {desiredNumberScheduled: 0}, 'InProgress'],
  ['apps/v1 DaemonSet', {desiredNumberScheduled: 0, observedGeneration: 2}, 'Current'],
  [
    'apiextensions.k8s.io/v1 CustomResourceDefinition',
    conditions('Established False Installing'),
    'InProgress',
  ],
  [
    'apiextensions.k8s.io/v1 CustomResourceDefinition',
    conditions('Established False InvalidCABundle'),
    'Failed',
  ],
  ['apiextensions.k8s.io/v1 CustomResourceDefinition', conditions('NamesAccepted False'), 'Failed'],
  ['batch/v1 Job', conditions('Failed True'), 'Failed'],
  ['v1 PersistentVolumeClaim', {phase: 'Pending'}, 'InProgress'],
  ['v1 Pod', {containerStatuses: [{state: {waiting: {reason: 'CrashLoopBackOff'}}}]}, 'Failed'],
  ['a.test/v1 Widget', conditions('Ready True', 'Stalled True'), 'Failed'],
  ['a.test/v1 Widget', conditions('Ready True', 'Reconciling True'), 'InProgress'],
  ['a.test/v1 Widget', conditions('Ready Unknown'), 'InProgress'],
  ['a.test/v1 Widget', {conditions: 'odd'}, 'Current'],
])('%s with status %j is %s', (type, status, expected) => {
  const [apiVersion, kind] = type.split(' ')
  expect(readinessOf(object(apiVersion, kind, {metadata: {name: 'x', generation: 2}, status})).status).toBe(
    expected,
  )
})

test('only rights that no old rule covers are new', () => {
  const role = (...rules: object[]) => object('rbac.authorization.k8s.io/v1', 'ClusterRole', {rules})
  const named = {apiGroups: [''], resources: ['secrets'], resourceNames: ['one'], verbs: ['get']}
  const before = role({apiGroups: ['apps'], resources: ['*'], verbs: ['get']}, named, {
    nonResourceURLs: ['/a/*'],
    verbs: ['*'],
  })
  const after = role(
    {apiGroups: ['apps'], resources: ['deployments/scale'], verbs: ['get', 'patch']},
    {...named, resourceNames: []},
    {nonResourceURLs: ['/a/b', '/c'], verbs: ['get']},
  )
  expect(warningsFor(before, after)).toEqual([
    'New rights: patch on deployments.apps/scale',
    'New rights: get on secrets, /c',
  ])
})

test('a lost feature gate is a lost flag, and no value is told', () => {
  const pod = (...args: string[]) => object('v1', 'Pod', {spec: {containers: [{name: 'c', args}]}})
  expect(
    warningsFor(pod('--token=hush', '--feature-gates=A=true,B=true'), pod('--feature-gates=A=false')),
  ).toEqual(['Lost flags: container c no longer has --token, --feature-gates=B'])
})

test('a refusal never repeats a secret', () => {
  const secret = object('v1', 'Secret', {data: {key: btoa('hush "hush"')}})
  const error = apiError(400, `denied: ${btoa('hush "hush"')}, hush "hush" or "hush \\"hush\\""`)
  expect(refusalText(error, secret)).toBe('denied: ***, *** or "***".')
})

test('a dropped webhook is blamed by its name, or by its rules when it hangs', () => {
  const configuration = (...names: string[]) =>
    object('admissionregistration.k8s.io/v1', 'ValidatingWebhookConfiguration', {
      webhooks: names.map((name) => ({name, rules: [{apiGroups: [''], resources: ['configmaps']}]})),
    })
  const dropped = new DroppedWebhooks(
    [{outcome: 'pruned', object: configuration('gone', 'moved')} as any],
    [configuration('moved')],
  )
  const hang = new NetworkError('timeout', 'no answer')
  expect([
    dropped.culprit(apiError(400, 'admission webhook "gone" denied the request'), Secrets),
    dropped.culprit(apiError(500, 'failed calling webhook "moved"'), ConfigMaps),
    dropped.culprit(hang, ConfigMaps),
    dropped.culprit(hang, Secrets),
  ]).toEqual(['gone', undefined, 'gone', undefined])
})
