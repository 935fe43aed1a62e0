import {type IncomingMessage, STATUS_CODES} from 'node:http'
import {createServer} from 'node:https'
import type {Duplex} from 'node:stream'
import type {TLSSocket} from 'node:tls'
import {createWebSocketStream, WebSocketServer} from 'ws'
import {onAbort} from '../../kube/abort.js'
import type {Client} from '../../kube/client.js'
import {API_SERVER_PORT} from '../../model/capk.js'
import {isTrue} from '../../model/conditions.js'
import {explain} from '../../model/failure.js'
import type {ObjectKey} from '../../model/object.js'
import {apply, namespace} from '../apply.js'
import {hasFault} from '../faults.js'
import {AGGREGATOR} from '../servers/api-server.js'
import type {Authority} from '../servers/pki.js'
import {listen} from '../servers/ports.js'
import {until} from '../until.js'
import {apiServerOf, type Guest, isBootstrapped, isRunning, type Listener, userDataOf} from './guest.js'
import {newHostKey, sshServer} from './guest-ssh.js'
import {Vmis, Vms} from './kinds.js'
import {isFrozen} from './kubevirt/host.js'
import {type Refusal, requestRestart} from './kubevirt/restart.js'
import type {Simulator, Workload} from './simulator.js'
import type {Site} from './site.js'

const GROUP = 'subresources.kubevirt.io'
const ROOT = `/apis/${GROUP}/v1`
const PORT_FORWARD = /^\/namespaces\/([^/]+)\/virtualmachineinstances\/([^/]+)\/portforward\/(\d+)(?:\/tcp)?$/
const RESTART = /^\/namespaces\/([^/]+)\/virtualmachines\/([^/]+)\/restart$/
const SERVICE = {namespace: 'kubevirt', name: 'virt-api'}
const SSH_PORT = 22
const PING_MS = 1000
const PONG_PATIENCE_MS = 60_000

/**
 * For a server that has KubeVirt. Routing by endpoints cannot follow an ExternalName Service, and no
 * endpoint may be on loopback. Without it, any other Service leads to its cluster IP, which is on loopback.
 */
export const HOST_SERVER_FLAGS = ['--enable-aggregator-routing=false']

const DISCOVERY = {
  kind: 'APIResourceList',
  apiVersion: 'v1',
  groupVersion: `${GROUP}/v1`,
  resources: ['virtualmachineinstances/portforward', 'virtualmachines/restart'].map((name) => ({
    name,
    singularName: '',
    namespaced: true,
    kind: '',
    verbs: [],
  })),
}

export interface VmPort extends ObjectKey {
  readonly port: number
}

/** Lets a test see tunnels and answer a port itself. */
export interface TunnelHooks {
  listenerFor?(target: VmPort): Listener | undefined
  onAnswer?(target: VmPort, code: number, connection: Duplex): void
}

const NO_SUCH_PATH: Refusal = {
  code: 404,
  reason: 'NotFound',
  message: 'the server could not find the requested resource',
}
const internalError = (cause: string): Refusal => ({
  code: 500,
  reason: 'InternalError',
  message: `Internal error occurred: ${cause}`,
})
const statusText = (refusal: Refusal): string =>
  JSON.stringify({kind: 'Status', apiVersion: 'v1', status: 'Failure', ...refusal})

function refuse(socket: Duplex, refusal: Refusal): void {
  const body = statusText(refusal)
  const head = [
    `HTTP/1.1 ${refusal.code} ${STATUS_CODES[refusal.code]}`,
    'content-type: application/json',
    `content-length: ${Buffer.byteLength(body)}`,
    'connection: close',
  ]
  socket.end([...head, '', body].join('\r\n'))
}

/** The API server has checked the caller's rights, so nobody else may call. */
function partsOf(request: IncomingMessage, route: RegExp): readonly string[] {
  if ((request.socket as TLSSocket).getPeerCertificate().subject?.CN !== AGGREGATOR) return []
  return route.exec(request.url?.split('?')[0]?.replace(ROOT, '') ?? '')?.slice(1) ?? []
}

function targetOf(request: IncomingMessage): VmPort | undefined {
  const [namespace, name, port] = partsOf(request, PORT_FORWARD)
  return name ? {namespace, name, port: Number(port)} : undefined
}

async function register(
  client: Client,
  authority: Authority,
  port: number,
  signal: AbortSignal,
): Promise<void> {
  const caBundle = Buffer.from(authority.cert).toString('base64')
  const objects = [
    namespace(SERVICE.namespace),
    {
      apiVersion: 'v1',
      kind: 'Service',
      metadata: SERVICE,
      spec: {type: 'ExternalName', externalName: 'localhost'},
    },
    {
      apiVersion: 'apiregistration.k8s.io/v1',
      kind: 'APIService',
      metadata: {name: `v1.${GROUP}`},
      spec: {
        group: GROUP,
        version: 'v1',
        groupPriorityMinimum: 1000,
        versionPriority: 15,
        caBundle,
        service: {...SERVICE, port},
      },
    },
  ]
  for (const object of objects) await apply(client, object)
  const isServed = async (): Promise<boolean> => {
    await client.server.request({path: ROOT, doing: `discover ${GROUP}`, retry: false})
    return !(await client.schemas.discovery.refresh()).incompleteGroups.has(GROUP)
  }
  await until(`${GROUP} to be served`, () => isServed().catch(() => false), signal)
}

/** KubeVirt's port-forward and restart subresources, as an aggregated API behind the site's real API server. */
export async function simulatePortForward(
  simulator: Simulator,
  site: Site,
  authority: Authority,
  workload: Workload,
  hooks: TunnelHooks = {},
): Promise<void> {
  const {signal, pace} = simulator
  const {client} = site
  const hostKey = newHostKey()
  const [vms, vmis] = await Promise.all([site.table(Vms), site.table(Vmis)])
  const tunnels = new Map<Duplex, {readonly target: VmPort; readonly guest: Guest}>()

  const listenerOn = async (guest: Guest, port: number): Promise<Listener | undefined> => {
    if (port === API_SERVER_PORT) return apiServerOf(guest, pace, workload)
    if (port !== SSH_PORT || !isRunning(guest)) return undefined
    return sshServer(hostKey, await userDataOf(client, guest), {
      hostname: guest.vmi.metadata.name,
      isBootstrapped: () => isBootstrapped(guest, pace),
    })
  }

  const dial = async (target: VmPort, socket: Duplex): Promise<Listener | Refusal> => {
    const {name, port} = target
    const [vmi, vm] = await Promise.all([client.get(Vmis, target), client.get(Vms, target)])
    if (!vmi) {
      const details = {name, group: Vmis.group, kind: 'virtualmachineinstance'}
      return {
        code: 404,
        reason: 'NotFound',
        message: `virtualmachineinstance.kubevirt.io "${name}" not found`,
        details,
      }
    }
    if (isTrue(vmi, 'Paused')) return {code: 409, reason: 'Conflict', message: 'VMI is paused'}
    const [first] = vmi.status?.interfaces ?? []
    if (!first) return {code: 400, reason: 'BadRequest', message: 'no network interfaces are present'}
    tunnels.set(socket, {target, guest: {vmi, vm}})
    const listener = hooks.listenerFor?.(target) ?? (await listenerOn({vmi, vm}, port))
    return (
      listener ??
      internalError(`dialing VM: dial tcp ${first.ipAddress}:${port}: connect: connection refused`)
    )
  }

  // A connection does not outlive its guest, or a change in the health of the API server at its end.
  const cutStale = (): void => {
    for (const [socket, {target, guest}] of tunnels) {
      const vm = vms.get(target)
      const hasTurned = (['api-down', 'api-hangs'] as const).some(
        (fault) => hasFault(vm, fault) !== hasFault(guest.vm, fault),
      )
      if (target.port === API_SERVER_PORT && hasTurned) socket.destroy()
    }
  }
  vms.onChange(signal, cutStale)
  vmis.onChange(signal, ({metadata}, {after}) => {
    if (after && !isFrozen(after)) return
    for (const [socket, {guest}] of tunnels) if (guest.vmi.metadata.uid === metadata.uid) socket.destroy()
  })

  const sockets = new WebSocketServer({
    noServer: true,
    handleProtocols: (offered) => offered.has('plain.kubevirt.io') && 'plain.kubevirt.io',
  })
  const serving = await authority.serving([`${SERVICE.name}.${SERVICE.namespace}.svc`])
  const server = createServer(
    {...serving, ca: authority.cert, requestCert: true, noDelay: true},
    async (request, response) => {
      const answer = (code: number, body = ''): void =>
        void response.writeHead(code, {'content-type': 'application/json'}).end(body)
      if (request.url?.split('?')[0] === ROOT) return answer(200, JSON.stringify(DISCOVERY))
      const [namespace, name] = request.method === 'PUT' ? partsOf(request, RESTART) : []
      const refusal = name
        ? await requestRestart(client, {namespace, name}).catch((error) => internalError(explain(error)))
        : NO_SUCH_PATH
      return refusal ? answer(refusal.code, statusText(refusal)) : answer(202)
    },
  )
  server.on('connection', (socket) =>
    socket.on(
      'close',
      onAbort(signal, () => socket.destroy()),
    ),
  )
  server.on('upgrade', async (request, socket, head) => {
    socket.on('error', () => {}).on('close', () => tunnels.delete(socket))
    const target = targetOf(request)
    if (!target) return refuse(socket, NO_SUCH_PATH)
    const answer = await dial(target, socket).catch((error) => internalError(explain(error)))
    hooks.onAnswer?.(target, typeof answer === 'function' ? 101 : answer.code, socket)
    if (typeof answer !== 'function') return refuse(socket, answer)
    sockets.handleUpgrade(request, socket, head, (webSocket) => {
      const stream = createWebSocketStream(webSocket).on('error', () => {})
      const pings = setInterval(() => webSocket.ping(), PING_MS)
      const patience = setTimeout(() => webSocket.terminate(), PONG_PATIENCE_MS)
      webSocket.on('pong', () => patience.refresh())
      webSocket.on('close', () => {
        clearInterval(pings)
        clearTimeout(patience)
        stream.destroy()
      })
      answer(stream)
    })
  })
  const port = await listen(server)
  onAbort(signal, () => server.close())
  await register(client, authority, port, signal)
}
