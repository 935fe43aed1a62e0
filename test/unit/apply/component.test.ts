import {expect, it} from 'vitest'
import {componentRefusals} from '../../../src/apply/component.js'

const named = (apiVersion, kind, name, spec = {}) => ({apiVersion, kind, metadata: {name}, spec})
const namespace = named('v1', 'Namespace', 'home')
const crd = named('apiextensions.k8s.io/v1', 'CustomResourceDefinition', 'things', {
  group: 'infrastructure.cluster.x-k8s.io',
})
const role = named('rbac.authorization.k8s.io/v1', 'ClusterRole', 'manager')
const controller = named('apps/v1', 'Deployment', 'manager')
const renamed = named('apps/v1', 'Deployment', 'renamed')

const refusals = (members, input, prune = true) =>
  componentRefusals({set: {name: 'toy', isInferred: true}, prune} as any, members, input)

it.each([
  ['the CRDs alone', [crd, role, controller], [crd], 'Deployment manager'],
  ['the roles alone', [role, controller], [role], 'Deployment manager'],
  ['the controller, after the roles', [namespace, role], [namespace, controller], 'ClusterRole manager'],
])('one file of a release does not prune the others: %s', (_, members, input, spared) => {
  expect(refusals(members, input)).toEqual([expect.stringContaining(`holds ${spared},`)])
  expect(refusals(members, input, false)).toEqual([])
})

it.each([
  ['the first', [], [crd, controller]],
  ['one that renames its controller', [crd, role, controller], [crd, renamed]],
  ['a whole one, after its CRDs', [crd], [crd, role, controller]],
])('a release passes: %s', (_, members, input) => {
  expect(refusals(members, input)).toEqual([])
})
