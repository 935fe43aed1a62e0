import {createServer} from 'node:https'
import {connect} from 'node:net'
import type {Duplex} from 'node:stream'
import {afterAll, beforeAll, expect, it} from 'vitest'
import {createWebSocketStream, WebSocketServer} from 'ws'
import {openTunnel} from '../../../src/kube/tunnel.js'
import {Sensitive} from '../../../src/model/sensitive.js'
import {HOST_SERVER_FLAGS} from '../../../src/sandbox/simulators/port-forward.js'
import {until} from '../../../src/sandbox/until.js'
import {checkBootstrap} from '../../../src/ssh/bootstrap-check.js'
import {capk, listen, startClusters} from '../../support/index.js'
import {readyNode, ref, runningInstance, stageTenant} from '../../support/staging.js'

/** KubeVirt's words for a VM whose name starts so. */
const FAILURES = {
  closed: 'dialing VM: dial tcp 127.0.1.1:6443: connect: connection refused',
  unroutable: 'dialing VM: dial tcp 127.0.1.1:6443: connect: no route to host',
  apidown: 'unable to retrieve vmi: dial tcp 127.96.0.1:443: connect: connection refused',
}
let world
let management
let virtApi
const sockets = new Set<Duplex>()

beforeAll(async () => {
  world = await startClusters({
    management: {crds: ['cluster-api', 'capk', 'kubevirt'], flags: HOST_SERVER_FLAGS},
  })
  management = world.management
  const webSockets = new WebSocketServer({noServer: true})
  virtApi = createServer(await world.authority.serving(), (_, reply) => reply.end('{}'))
  virtApi.on('upgrade', (request, socket, head) => {
    sockets.add(socket.on('error', () => {}))
    const [, behaviour] = /virtualmachineinstances\/([a-z]+)/.exec(request.url)!
    if (behaviour === 'dialling') return
    if (behaviour in FAILURES) {
      const body = JSON.stringify({
        kind: 'Status',
        message: `Internal error occurred: ${FAILURES[behaviour]}`,
      })
      return void socket.end(`HTTP/1.1 500 Error\r\ncontent-length: ${body.length}\r\n\r\n${body}`)
    }
    webSockets.handleUpgrade(request, socket, head, (webSocket) => {
      const stream = createWebSocketStream(webSocket).on('error', () => {})
      if (behaviour === 'cut') webSocket.terminate()
      if (behaviour === 'well')
        stream.pipe(connect(management.port, '127.0.0.1').on('error', () => {})).pipe(stream)
    })
  })
  const service = {namespace: 'default', name: 'virt-api'}
  const group = 'subresources.kubevirt.io'
  await management.apply([
    readyNode('node', {providerID: 'kubevirt://node'}),
    {
      ...ref('v1', 'Service', service.namespace, service.name),
      spec: {type: 'ExternalName', externalName: 'localhost'},
    },
    {
      ...ref('apiregistration.k8s.io/v1', 'APIService', undefined, `v1.${group}`),
      spec: {
        group,
        version: 'v1',
        groupPriorityMinimum: 1000,
        versionPriority: 15,
        insecureSkipTLSVerify: true,
        service: {...service, port: await listen(virtApi)},
      },
    },
  ])
  const ask = () => management.client.server.request({path: `/apis/${group}/v1`, doing: 'ask', retry: false})
  await until('the tunnel', () =>
    ask().then(
      () => true,
      () => false,
    ),
  )
})
afterAll(() => {
  for (const socket of sockets) socket.destroy()
  virtApi?.close()
  return world?.stop()
})

/** Probes a cluster whose control-plane VMs behave so, in this order. */
async function probe(...behaviours: string[]) {
  const namespace = behaviours.join('-')
  await stageTenant(management, namespace, {workload: management.product.kubeconfigText})
  const labels = {'cluster.x-k8s.io/cluster-name': 'blue', 'cluster.x-k8s.io/role': 'control-plane'}
  const instances = behaviours.map((behaviour, at) => runningInstance(namespace, `${behaviour}-${at}`))
  await management.apply(instances.map((each) => ({...each, metadata: {...each.metadata, labels}})))
  const args = ['probe', 'blue', '-n', namespace, '--route', 'tunnel', '--timeout', '15s', '-o', 'json']
  const [{status, cause}] = (await capk(args, {kubeconfig: management.product})).json.items
  return [status, cause]
}

// VMIs are tried in the order of their names, so `well` comes last.
it.each([
  [['dialling', 'well', 'well']],
  [['mute', 'well', 'well']],
  [['closed', 'cut', 'unroutable', 'well']],
])('%j: one control-plane VM that answers is enough', async (behaviours) => {
  expect(await probe(...behaviours)).toEqual(['ready', null])
})

it.each([
  [
    ['closed', 'closed'],
    ['down', 'refused'],
  ],
  [['unroutable'], ['unknown', 'no-route']],
  [['apidown'], ['unknown', 'no-route']],
  [
    ['closed', 'unroutable'],
    ['unknown', 'no-route'],
  ],
])('%j: a cluster is down only if every port is closed', async (behaviours, verdict) => {
  expect(await probe(...behaviours)).toEqual(verdict)
})

it.each([
  ['closed', 'unfinished'],
  ['unroutable', 'unverifiable'],
  ['apidown', 'unverifiable'],
])('the bootstrap of a VM that is %s is %s', async (name, is) => {
  const dial = (signal) =>
    openTunnel(management.product.client.server, {namespace: 'default', name}, 22, signal)
  const check = {dial, privateKey: Sensitive.of(''), timeoutMs: 60_000, signal: new AbortController().signal}
  expect((await checkBootstrap(check)).is).toBe(is)
})
