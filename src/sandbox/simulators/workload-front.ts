// One API server plays every workload cluster. This stands before it, and hides other clusters' Nodes.
import type {IncomingMessage, ServerResponse} from 'node:http'
import {Agent, createServer, request as forward, type Server} from 'node:https'
import {createInterface} from 'node:readline'
import type {Duplex} from 'node:stream'
import {json} from 'node:stream/consumers'
import {pipeline} from 'node:stream/promises'
import type {TLSSocket} from 'node:tls'
import type {KubeObject} from '../../model/object.js'
import type {SandboxServer} from '../servers/api-server.js'

/** `namespace/name` of the Cluster that a Node belongs to. A Node without it shows in all of them. */
export const NODE_CLUSTER_ANNOTATION = 'sandbox.capk.cluster.x-k8s.io/cluster'
const NODES_PATH = '/api/v1/nodes'

/** A Node, a list of Nodes, or a table of them. */
interface Nodes extends Partial<KubeObject> {
  readonly items?: readonly KubeObject[]
  readonly rows?: readonly {readonly object?: KubeObject}[]
}

function narrowed(nodes: Nodes, cluster: string): Nodes | undefined {
  const isShown = (node?: Partial<KubeObject>): boolean =>
    (node?.metadata?.annotations?.[NODE_CLUSTER_ANNOTATION] ?? cluster) === cluster
  if (!isShown(nodes)) return undefined
  return {
    ...nodes,
    items: nodes.items?.filter(isShown),
    rows: nodes.rows?.filter(({object}) => isShown(object)),
  }
}

async function relayNodes(
  reply: IncomingMessage,
  response: ServerResponse,
  cluster: string,
  isWatch: boolean,
) {
  if (!isWatch) return void response.end(JSON.stringify(narrowed((await json(reply)) as Nodes, cluster)))
  for await (const line of createInterface({input: reply})) {
    const event: {readonly object: Nodes} = JSON.parse(line)
    const object = narrowed(event.object, cluster)
    if (object) response.write(`${JSON.stringify({...event, object})}\n`)
  }
  response.end()
}

export class WorkloadFront {
  private readonly fronts = new Map<string, {readonly https: Server; readonly cert: string}>()
  private readonly agents = new Map<string, Promise<Agent>>()

  constructor(private readonly server: SandboxServer) {}

  /** Answers a connection as the API server of one cluster. */
  serve(connection: Duplex, cluster: string): void {
    const {serving, setup} = this.server
    let front = this.fronts.get(cluster)
    if (front?.cert !== serving.cert) {
      const tls = {...serving, ca: setup.authority.cert, requestCert: true, rejectUnauthorized: false}
      const https = createServer({...tls, keepAliveTimeout: 0}, (request, response) =>
        this.relay(request, response, cluster).catch(() => response.destroy()),
      )
      front = {https, cert: serving.cert}
      this.fronts.set(cluster, front)
    }
    front.https.emit('connection', connection)
  }

  async close(): Promise<void> {
    for (const agent of await Promise.all(this.agents.values())) agent.destroy()
  }

  /** Calls the real server as the caller, so that its rights and its audit log still apply. */
  private agentFor(socket: TLSSocket): Promise<Agent> {
    const {authority} = this.server.setup
    const subject = socket.authorized ? socket.getPeerCertificate().subject : undefined
    const id = JSON.stringify(subject ?? null)
    const create = async (): Promise<Agent> => {
      const credentials = subject && (await authority.client(String(subject.CN), [subject.O ?? []].flat()))
      return new Agent({...credentials, ca: authority.cert, keepAlive: true})
    }
    const agent = this.agents.get(id) ?? create()
    this.agents.set(id, agent)
    return agent
  }

  private async relay(request: IncomingMessage, response: ServerResponse, cluster: string): Promise<void> {
    const url = new URL(`${this.server.url}${request.url}`)
    const {host: _, ...headers} = request.headers
    const listsNodes = request.method === 'GET' && url.pathname === NODES_PATH
    if (listsNodes) {
      // The answer must be plain JSON, with each Node's metadata.
      url.searchParams.delete('includeObject', 'None')
      headers['accept-encoding'] = 'identity'
      headers.accept = headers.accept?.replaceAll('vnd.kubernetes.protobuf', 'json') ?? 'application/json'
    }
    const agent = await this.agentFor(request.socket as TLSSocket)
    const reply = await new Promise<IncomingMessage>((resolve, reject) => {
      const call = forward(url, {method: request.method, headers, agent}, resolve).on('error', reject)
      response.on('close', () => response.writableFinished || call.destroy())
      request.pipe(call)
    })
    const {'content-length': __, ...replyHeaders} = reply.headers
    response.writeHead(reply.statusCode ?? 502, replyHeaders).flushHeaders()
    if (!listsNodes || reply.statusCode !== 200) return pipeline(reply, response)
    return relayNodes(reply, response, cluster, ['true', '1'].includes(url.searchParams.get('watch') ?? ''))
  }
}
