import {describe, expect, it} from 'vitest'
import {controllerNotices} from '../../../src/diagnose/controllers.js'
import {Graph} from '../../../src/fleet/graph.js'
import {inClusterName} from '../../../src/model/hosted.js'
import {holderDeploymentOf, watchedNamespaceOf} from '../../../src/model/lease-scope.js'
import {ago, object, TestFleet} from '../diagnose/fleet.js'

it.each([
  ['api.team.svc', 'team/api', true],
  ['api.other.svc', 'other/api', true],
  ['api.other.svc.cluster.local.', 'other/api', true],
  ['api.team.svc.cozy.example', 'team/api', true],
  ['api.other.svc.example.com', 'other/api', false],
  ['api', 'team/api', false],
  ['api.team', 'team/api', false],
  ['api-0.api.team.svc', undefined, true],
  ['127-0-0-1.team.pod.cluster.local', undefined, true],
])('%s may be an in-cluster name', (host, service, isCertain) => {
  const name = inClusterName(host, 'team')!
  expect([name.service && `${name.service.namespace}/${name.service.name}`, name.isCertain]).toEqual([
    service,
    isCertain,
  ])
})

it.each(['localhost', '127.0.0.1', '::1', 'example.com', 'api.team.example.com'])('%s is not one', (host) => {
  expect(inClusterName(host, 'team')).toBeUndefined()
})

const env = [
  {name: 'MINE', valueFrom: {fieldRef: {fieldPath: 'metadata.namespace'}}},
  {name: 'FIXED', value: 'fixed'},
  {name: 'HIDDEN', valueFrom: {configMapKeyRef: {}}},
]
const deployment = (namespace: string, ...argLists: string[][]) =>
  object('apps/v1', 'Deployment', 'capi-provider', {
    metadata: {namespace},
    spec: {replicas: 1, template: {spec: {containers: argLists.map((args) => ({args, env}))}}},
    status: {availableReplicas: 1},
  })

it.each([
  [[['--namespace', '$(MINE)']], 'own'],
  [[['--namespace=$(FIXED)']], 'fixed'],
  [[['--namespace=a', '-namespace=b']], 'b'],
  [[['--upstream=x'], ['--leader-elect', '--namespace=a']], 'a'],
  [[['--namespace=a'], ['--leader-elect']], undefined],
  [[['--namespace=$(HIDDEN)']], undefined],
  [[['--namespace=']], undefined],
  [[['--namespace=a,b']], undefined],
  [[['--leader-elect-namespace=a']], undefined],
  [[['reconcile', '-A', '--namespace=a']], undefined],
])('a controller with the flags %j watches %s', (argLists, watched) => {
  expect(watchedNamespaceOf(deployment('own', ...argLists))).toBe(watched)
})

const LEASE = 'controller-leader-election-capk'
const lease = (namespace: string, minutes: number, holderIdentity = 'capi-provider-7d9c5b6f48-x2k4q_0b9d') =>
  object('coordination.k8s.io/v1', 'Lease', LEASE, {
    metadata: {namespace, uid: `lease-${namespace}`},
    spec: {holderIdentity, leaseDurationSeconds: 15, renewTime: ago(minutes)},
  })

it("a Lease's holder leads to its Deployment, if it is a pod of one", () => {
  expect(holderDeploymentOf(lease('a', 0))).toEqual({namespace: 'a', name: 'capi-provider'})
  expect(holderDeploymentOf(lease('a', 0, 'laptop_0b9d'))).toBeUndefined()
})

describe("beside a neighbour's live provider, why", () => {
  const beside = (args: string[]) =>
    new TestFleet().remove(`Lease/${LEASE}`).add(lease('b', 0), deployment('b', args))
  const CONFINED = ['--namespace', '$(MINE)']

  it('sees that ours holds no Lease, unless that one watches everything', () => {
    expect(beside(CONFINED).withoutVm().why().said).toEqual([expect.stringContaining('ControllerAbsent')])
    expect(beside([]).withoutVm().why().said).toEqual([expect.not.stringContaining('Controller')])
  })

  it('sees that the one for all namespaces is down', () => {
    const {blockers} = beside(CONFINED).add(lease('capk-system', 60)).withoutVm().why()
    expect(blockers).toMatchObject([{reason: 'ControllerDown', at: {namespace: 'capk-system'}}])
  })

  it('gives notice that ours is down, in its namespace and in all', () => {
    const fleet = beside(CONFINED).add(lease('a', 60), deployment('a', CONFINED))
    const down = [expect.stringContaining(`is down, by Lease a/${LEASE}`)]
    expect(fleet.why().notices).toEqual(down)
    expect(controllerNotices(new Graph(fleet.source()))).toEqual(down)
    expect(controllerNotices(new Graph(fleet.source()), [], 'b')).toEqual([])
  })
})
