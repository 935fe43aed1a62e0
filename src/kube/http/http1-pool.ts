import http from 'node:http'
import type {Duplex} from 'node:stream'
import type {HttpRequest, HttpResponse} from './exchange.js'

/** Keep-alive HTTP/1.1, for the servers and proxies that speak nothing newer. */
export class Http1Pool extends http.Agent {
  constructor(
    /** The connection on which the server chose HTTP/1.1. */
    private first: Duplex | undefined,
    private readonly host: string,
    private readonly open: () => Promise<Duplex>,
  ) {
    super({keepAlive: true})
  }

  override createConnection(
    _: unknown,
    done?: (error: Error | null, socket: Duplex) => void,
  ): Duplex | undefined {
    const socket = this.first
    this.first = undefined
    if (socket && !socket.destroyed) return socket
    this.open().then(
      (opened) => done?.(null, opened),
      (error: Error) => (done as (error: Error) => void)(error),
    )
    return undefined
  }

  send({method, path, headers, body, signal}: HttpRequest): Promise<HttpResponse> {
    // Node frames a body by itself only for the methods that usually have one, which DELETE is not.
    const length = body === undefined ? {} : {'content-length': Buffer.byteLength(body)}
    return new Promise((resolve, reject) => {
      http
        .request({agent: this, method, path, signal, headers: {...headers, ...length, host: this.host}})
        .on('response', (reply) =>
          resolve({status: reply.statusCode ?? 0, headers: reply.headers, body: reply}),
        )
        .on('error', reject)
        .end(body)
    })
  }

  close(): void {
    this.first?.destroy()
    this.destroy()
  }
}
