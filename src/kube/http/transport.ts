import type {Duplex} from 'node:stream'
import {TLSSocket} from 'node:tls'
import {childController, unlessAborted} from '../abort.js'
import type {ClientCertificate, Endpoint} from '../endpoint.js'
import {NetworkError} from '../errors.js'
import {connect, type Dialer} from './dial.js'
import type {HttpRequest, HttpResponse} from './exchange.js'
import {Http1Pool} from './http1-pool.js'
import {Http2Connection, type Liveness} from './http2-connection.js'

const CONNECT_TIMEOUT_MS = 30_000

/** The connections to one server under one client certificate. All requests share as few as will hold them. */
export class Transport {
  private readonly closing = childController()
  private readonly connections = new Set<Http2Connection>()
  private http1?: Http1Pool
  private connecting?: Promise<void>

  constructor(
    private readonly endpoint: Endpoint,
    readonly certificate: ClientCertificate | undefined,
    private readonly dial: Dialer,
    private readonly liveness: Liveness,
  ) {}

  async send(request: HttpRequest): Promise<HttpResponse> {
    for (;;) {
      request.signal.throwIfAborted()
      if (this.http1) return unlessAborted(this.http1.send(request), request.signal)
      for (const connection of this.connections) if (connection.hasRoom) return connection.send(request)
      this.connecting ??= this.addConnection().finally(() => {
        this.connecting = undefined
      })
      await unlessAborted(this.connecting, request.signal)
    }
  }

  close(): void {
    this.closing.abort()
    this.http1?.close()
    for (const connection of this.connections) connection.close()
  }

  private async addConnection(): Promise<void> {
    const socket = await this.open(['h2', 'http/1.1'])
    const {origin, host} = new URL(this.endpoint.server)
    if (socket instanceof TLSSocket && socket.alpnProtocol === 'h2') {
      const connection = new Http2Connection(socket, origin, this.liveness, () =>
        this.connections.delete(connection),
      )
      this.connections.add(connection)
    } else {
      this.http1 = new Http1Pool(socket, host, () => this.open(['http/1.1']))
    }
    if (this.closing.signal.aborted) this.close()
  }

  private async open(protocols: readonly string[]): Promise<Duplex> {
    const attempt = childController(this.closing.signal)
    const timer = setTimeout(
      () => attempt.abort(new NetworkError('timeout', 'the connection timed out')),
      CONNECT_TIMEOUT_MS,
    )
    try {
      return await connect(this.endpoint, this.dial, {
        certificate: this.certificate,
        protocols,
        signal: attempt.signal,
      })
    } finally {
      clearTimeout(timer)
      attempt.abort()
    }
  }
}
