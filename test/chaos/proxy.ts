// A front for one API server that sees each request. Network faults come from the TCP relay before it.
import {type IncomingMessage, STATUS_CODES} from 'node:http'
import http2, {type ClientHttp2Session, type IncomingHttpHeaders, type ServerHttp2Stream} from 'node:http2'
import type {Duplex} from 'node:stream'
import {connect} from 'node:tls'
import type {Access} from '../../src/sandbox/kubeconfig.js'
import type {KeyPair} from '../../src/sandbox/servers/pki.js'
import {listen} from '../../src/sandbox/servers/ports.js'
import {startFaultProxy} from '../support/fault-proxy.js'
import type {RequestClass} from './plan.js'

export interface Reply {
  headers: http2.OutgoingHttpHeaders
  body: Buffer | string
}

/** One request, and what can be done with it. */
export interface Exchange {
  class: RequestClass
  method: string
  path: string
  body: string
  token: string | undefined
  /** By `performance.now()`. */
  arrivedAt: number
  proxy: ApiProxy
  /** To the server and back, as if there were no proxy. */
  pass(): Promise<void>
  /** To the server only. Gives nothing if the server went away. Not for a watch or a tunnel. */
  send(): Promise<Reply | undefined>
  /** Without a reply, the request is reset. */
  answer(reply?: Reply): void
  /** Sends the start of a reply, and never the rest. */
  begin(reply: Reply): Promise<void>
}

const REASONS = {
  401: 'Unauthorized',
  403: 'Forbidden',
  409: 'Conflict',
  410: 'Expired',
  429: 'TooManyRequests',
}

function status(code: number, method = 'GET') {
  const reason = code === 409 && method === 'POST' ? 'AlreadyExists' : (REASONS[code] ?? 'InternalError')
  return {
    kind: 'Status',
    apiVersion: 'v1',
    metadata: {},
    status: 'Failure',
    code,
    reason,
    message: 'injected',
  }
}

/** As an API server words it, but for 502, which comes from a load balancer. */
export function refusal(code: number, method: string, retryAfter = false): Reply {
  if (code === 502)
    return {headers: {':status': code, 'content-type': 'text/html'}, body: '<h1>Bad Gateway</h1>'}
  return {
    headers: {':status': code, 'content-type': 'application/json', ...(retryAfter && {'retry-after': '1'})},
    body: JSON.stringify(status(code, method)),
  }
}

export const EXPIRY_EVENT = `${JSON.stringify({type: 'ERROR', object: status(410)})}\n`

function classOf(method: string, path: string): RequestClass {
  if (method === 'GET') return /[?&]watch=true/.test(path) ? 'watch' : 'read'
  return /[?&]dryRun=All|^\/apis\/auth(orization|entication)\.k8s\.io\//.test(path) ? 'read' : 'write'
}

function collect(stream: Duplex): Promise<Buffer | undefined> {
  const chunks: Buffer[] = []
  return new Promise((resolve) =>
    stream
      .on('data', (chunk) => chunks.push(chunk))
      .on('end', () => resolve(Buffer.concat(chunks)))
      .on('close', () => resolve(undefined)),
  )
}

const isOpen = (stream: ServerHttp2Stream) => !stream.destroyed && !stream.closed && !stream.writableEnded
const ignore = () => {}

/** Clients show it any bearer token. It goes to the server as the account that it was given. */
export class ApiProxy {
  network!: Awaited<ReturnType<typeof startFaultProxy>>
  private readonly server: http2.Http2SecureServer
  private readonly watches = new Set<{from: Duplex; path: string; expire(): void}>()
  private readonly sockets = new Set<Duplex>()
  private session?: ClientHttp2Session

  private constructor(
    readonly role: string,
    private readonly namespace: string,
    private readonly access: Access,
    serving: KeyPair,
    private readonly handle: (exchange: Exchange) => void,
  ) {
    this.server = http2
      .createSecureServer({...serving, allowHTTP1: true, noDelay: true})
      .on('connection', (socket) => this.keep(socket))
      .on('stream', (stream, headers) => void this.onStream(stream, headers))
      .on('upgrade', (request, socket) => this.onUpgrade(request, socket))
  }

  static async start(
    role: string,
    namespace: string,
    access: Access,
    serving: KeyPair,
    handle: (exchange: Exchange) => void,
  ) {
    const proxy = new ApiProxy(role, namespace, access, serving, handle)
    proxy.network = await startFaultProxy(await listen(proxy.server))
    return proxy
  }

  /** By name, since the product would ask whether an address is a cluster IP. */
  get url() {
    return `https://localhost:${this.network.port}`
  }

  /** Holds back the events of the open watches. Gives the way to let them through, or nothing without a watch. */
  holdWatches(paths = /^/): (() => void) | undefined {
    const held = [...this.watches].filter(({path}) => paths.test(path)).map(({from}) => from.pause())
    return held.length > 0 ? () => held.map((from) => from.resume()) : undefined
  }

  /** Ends every open watch with "too old". Says whether there was one. */
  expireWatches(): boolean {
    const open = [...this.watches]
    for (const watch of open) watch.expire()
    return open.length > 0
  }

  async close() {
    this.session?.destroy()
    for (const socket of this.sockets) socket.destroy()
    this.server.close()
    await this.network.close()
  }

  private keep(socket: Duplex) {
    this.sockets.add(socket)
    return socket.on('error', ignore).on('close', () => this.sockets.delete(socket))
  }

  private open({authorization: _, ':authority': __, ...headers}: IncomingHttpHeaders, body: Buffer) {
    const {server, ca, credentials} = this.access
    if (!this.session || this.session.closed || this.session.destroyed)
      this.session = http2.connect(server, {ca, ...credentials}).on('error', ignore)
    // A Lease counts in whichever namespace it is, and one seed's rival is not to stop the others.
    headers[':path'] = headers[':path']?.replace(
      /(?<=^\/apis\/coordination\.k8s\.io\/v1)(?=\/leases)/,
      `/namespaces/${this.namespace}`,
    )
    const stream = this.session.request(headers, {endStream: body.length === 0}).on('error', ignore)
    if (body.length > 0) stream.end(body)
    return stream
  }

  private async onStream(stream: ServerHttp2Stream, headers: IncomingHttpHeaders) {
    const body = await collect(stream.on('error', ignore))
    if (!body) return
    const {':method': method = '', ':path': path = ''} = headers
    const kind = classOf(method, path)
    const send = async () => {
      const from = this.open(headers, body)
      let replyHeaders: Reply['headers'] | undefined
      const replyBody = await collect(from.on('response', (given) => (replyHeaders = given)))
      return replyHeaders && replyBody && !from.rstCode ? {headers: replyHeaders, body: replyBody} : undefined
    }
    const answer = (reply?: Reply) => {
      if (!isOpen(stream)) return
      if (!reply) return stream.close(http2.constants.NGHTTP2_INTERNAL_ERROR)
      stream.respond(reply.headers)
      if (isOpen(stream)) stream.end(reply.body)
    }
    this.handle({
      ...{class: kind, method, path, proxy: this, send, answer},
      ...{body: body.toString(), arrivedAt: performance.now()},
      token: headers.authorization?.replace('Bearer ', ''),
      pass: async () =>
        kind === 'watch' ? this.relayWatch(this.open(headers, body), stream, path) : answer(await send()),
      begin: (reply) =>
        new Promise((resolve) => {
          if (isOpen(stream)) stream.respond(reply.headers)
          if (!isOpen(stream)) return resolve()
          stream
            .on('close', resolve)
            .write(Buffer.from(reply.body).subarray(0, reply.body.length / 2), () => resolve())
        }),
    })
  }

  private relayWatch(from: http2.ClientHttp2Stream, to: ServerHttp2Stream, path: string) {
    let isBetweenEvents = true
    const watch = {
      from,
      path,
      expire: () => isOpen(to) && to.end(isBetweenEvents ? EXPIRY_EVENT : undefined),
    }
    const release = () => {
      this.watches.delete(watch)
      from.destroy()
    }
    if (!isOpen(to)) return release()
    to.on('close', release)
    from
      .on('response', (headers) => {
        if (!isOpen(to)) return
        to.respond(headers)
        this.watches.add(watch)
      })
      .on('data', (chunk: Buffer) => {
        isBetweenEvents = chunk.at(-1) === 0x0a
        if (isOpen(to)) to.write(chunk)
      })
      .on('close', () => {
        if (!isOpen(to)) return
        if (from.rstCode || !to.headersSent) to.close(http2.constants.NGHTTP2_INTERNAL_ERROR)
        else to.end()
      })
  }

  private onUpgrade({url: path = '', headers: {authorization, ...headers}}: IncomingMessage, socket: Duplex) {
    const head = (first: string, fields: object) =>
      [first, ...Object.entries(fields).map(([name, value]) => `${name}: ${value}`), '', ''].join('\r\n')
    const unsupported = () => Promise.reject(new Error('A tunnel can only be passed on or refused.'))
    socket.on('error', ignore)
    this.handle({
      ...{class: 'tunnel', method: 'GET', path, proxy: this, send: unsupported, begin: unsupported},
      ...{body: '', arrivedAt: performance.now()},
      token: authorization?.replace('Bearer ', ''),
      pass: async () => {
        if (socket.destroyed) return
        const {hostname: host, port} = new URL(this.access.server)
        const server = connect({host, port: Number(port), ca: this.access.ca, ...this.access.credentials})
        this.keep(server.setNoDelay()).on('close', () => socket.end())
        server.write(head(`GET ${path} HTTP/1.1`, headers))
        socket
          .on('close', () => server.destroy())
          .pipe(server)
          .pipe(socket)
      },
      answer(reply) {
        if (!reply) return void socket.destroy()
        const {':status': code, ...fields} = reply.headers
        const framed = {...fields, 'content-length': reply.body.length}
        socket.end(head(`HTTP/1.1 ${code} ${STATUS_CODES[Number(code)]}`, framed) + reply.body)
      },
    })
  }
}
