import {expect, onTestFinished, test} from 'vitest'
import {Registry} from '../../../src/kube/registry.js'
import {Secrets} from '../../../src/model/core.js'
import {absent, present} from '../../../src/model/seen.js'
import {Sensitive} from '../../../src/model/sensitive.js'

const INFRA = {role: 'infra', secret: {namespace: 'a', name: 'infra'}} as const
const WORKLOAD = {role: 'workload', cluster: {namespace: 'a', name: 'blue'}} as const

/** Making a client opens no socket, and looks no name up. */
function clientOf(ref, host: string, route?) {
  const kubeconfig = Sensitive.of(
    JSON.stringify({
      contexts: [{name: 'c', context: {cluster: 'c', user: 'u'}}],
      clusters: [{name: 'c', cluster: {server: `https://${host}`}}],
      users: [{name: 'u', user: {token: 't'}}],
    }),
  )
  const reader: any = {
    get: async (_, resource) =>
      resource === Secrets ? present({data: {kubeconfig, value: kubeconfig}}) : absent,
  }
  const registry = new Registry({server: 'https://management.test', identity: {}}, reader, {route, env: {}})
  onTestFinished(() => registry.close())
  return registry.client(ref)
}

test.each([
  ['kubernetes.default', INFRA],
  ['kubernetes.default.svc', INFRA],
  ['api.vms.svc.cluster.local:6443', INFRA],
  ['kubernetes.default', WORKLOAD],
])('%s gets no client from outside a cluster, unless the route is direct', async (host, ref) => {
  await expect(clientOf(ref, host)).rejects.toMatchObject({fault: 'no-route'})
  expect((await clientOf(ref, host, 'direct')).server.route).toBe('direct')
})

test('an ordinary name of an infra cluster is dialled as it stands', async () => {
  expect((await clientOf(INFRA, 'kubernetes.example.test')).server.route).toBe('direct')
})
