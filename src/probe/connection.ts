import {isIP} from 'node:net'
import type {Duplex} from 'node:stream'
import {TLSSocket} from 'node:tls'
import {childController, onAbort, unlessAborted} from '../kube/abort.js'
import {type ServerOptions, USER_AGENT} from '../kube/api-server.js'
import {systemClock} from '../kube/clock.js'
import type {Proof} from '../kube/credentials.js'
import {type HostPort, hostPortOf} from '../kube/endpoint.js'
import {NetworkError} from '../kube/errors.js'
import {type Dialer, dialDirectly, secure} from '../kube/http/dial.js'
import {type HttpRequest, type HttpResponse, readBody} from '../kube/http/exchange.js'
import {Http1Pool} from '../kube/http/http1-pool.js'
import {Http2Connection} from '../kube/http/http2-connection.js'
import {proxyFor, throughProxy} from '../kube/http/proxy.js'
import {formatDuration} from '../model/duration.js'
import type {Resolve} from './resolver.js'
import type {Stage} from './result.js'
import type {Access} from './target.js'

export interface Network extends Pick<ServerOptions, 'dial' | 'env' | 'log'> {
  readonly resolve: Resolve
}

/** Waits before the costly steps. */
export interface Turns {
  /** Gives the way to end the turn. */
  tunnel(): Promise<() => void>
  handshake(): Promise<void>
}

export interface Reply {
  readonly status: number
  readonly text: string
}

/** How far a connection has come. `proxy` is the wait for a proxy that was reached to connect onwards. */
export type Step = 'dns' | 'tcp' | 'proxy' | 'tunnel' | 'tls' | 'open'

type Http = Http2Connection | Http1Pool

const NO_PINGS = {idleMs: 0, answerMs: 0}

/** Every address is tried at once, so that a dead one does not use up the time of a live one. */
async function dialAny(dial: Dialer, addresses: readonly HostPort[], signal: AbortSignal): Promise<Duplex> {
  const [only, other] = addresses
  if (only && !other) return dial(only, signal)
  const race = childController(signal)
  const attempts = addresses.map((address) => dial(address, race.signal))
  try {
    const first = await Promise.any(attempts)
    for (const attempt of attempts) {
      attempt.then(
        (socket) => socket === first || socket.destroy(),
        () => {},
      )
    }
    return first
  } catch (error) {
    // A machine without IPv6 fails those addresses by itself, which says less than any other failure.
    const errors: NodeJS.ErrnoException[] = (error as AggregateError).errors
    throw errors.find(({code}) => code !== 'ENETUNREACH' && code !== 'EADDRNOTAVAIL') ?? errors[0]
  } finally {
    race.abort(signal.reason ?? null)
  }
}

/** A fresh connection for one probe, which times its stages. It closes when the signal aborts. */
export class ProbeConnection {
  readonly stages: Partial<Record<Stage, number>> = {}
  readonly proxy?: URL
  step: Step = 'tcp'
  servingCertificateExpiry?: Date
  private readonly url: URL
  private http?: Http

  constructor(
    readonly access: Access,
    private readonly proof: Proof,
    private readonly network: Network,
    private readonly signal: AbortSignal,
  ) {
    this.url = new URL(access.endpoint.server)
    this.proxy = access.tunnel ? undefined : proxyFor(access.endpoint, network.env ?? {})
  }

  async open(turns: Turns): Promise<void> {
    this.http = await this.speakHttp(turns)
    this.step = 'open'
  }

  /** Any status is a reply. A 429 is asked again for as long as the probe lasts. */
  async get(path: string, accept = 'application/json'): Promise<Reply> {
    const {signal, access} = this
    const compression = access.endpoint.disableCompression ? {} : {'accept-encoding': 'gzip'}
    const headers = {accept, 'user-agent': USER_AGENT, ...compression, ...this.proof.headers}
    const request = {method: 'GET', path: this.url.pathname.replace(/\/$/, '') + path, headers, signal}
    for (;;) {
      signal.throwIfAborted()
      const startedAt = performance.now()
      const response = await unlessAborted(this.send(request), signal)
      const {status} = response
      const text = await readBody(response)
      this.network.log?.(
        `GET ${access.endpoint.server}${path} ${status} in ${formatDuration(performance.now() - startedAt)}`,
      )
      if (status !== 429) return {status, text}
      await systemClock.sleep(Math.min(Number(response.headers['retry-after']) || 1, 60) * 1000, signal)
    }
  }

  /** A stage that fails is timed too. */
  async timed<T>(stage: Stage, work: () => Promise<T>): Promise<T> {
    const startedAt = performance.now()
    try {
      return await work()
    } finally {
      this.stages[stage] = Math.round((performance.now() - startedAt) * 10) / 10
    }
  }

  /** A healthy server hangs up after one request without valid credentials, and at random to spread its load. */
  private async send(request: HttpRequest): Promise<HttpResponse> {
    try {
      if (this.http) return await this.http.send(request)
    } catch (error) {
      if (this.signal.aborted || NetworkError.from(error).fault !== 'reset') throw error
    }
    return (await this.speakHttp()).send(request)
  }

  private async speakHttp(turns?: Turns): Promise<Http> {
    const socket = await this.connect(['h2', 'http/1.1'], turns)
    const isSecure = socket instanceof TLSSocket && this.url.protocol === 'https:'
    const validTo = isSecure ? socket.getPeerCertificate().valid_to : undefined
    if (validTo) this.servingCertificateExpiry = new Date(validTo)
    const http =
      isSecure && socket.alpnProtocol === 'h2'
        ? new Http2Connection(socket, this.url.origin, NO_PINGS, () => {})
        : Object.assign(new Http1Pool(socket, this.url.host, () => this.connect(['http/1.1'])), {
            maxSockets: 1,
          })
    onAbort(this.signal, () => http.close())
    return http
  }

  private async connect(protocols: readonly string[], turns?: Turns): Promise<Duplex> {
    const {signal, proxy} = this
    const {endpoint, tunnel} = this.access
    const endTurn = tunnel && (await turns?.tunnel())
    const address = hostPortOf(this.url)
    const dial: Dialer = (to) => this.dial(to)
    let socket: Duplex
    try {
      signal.throwIfAborted()
      socket = await (tunnel
        ? this.take('tunnel', 'tcp', () => unlessAborted(tunnel(address, signal), signal))
        : (proxy ? throughProxy(proxy, dial, endpoint) : dial)(address, signal))
    } finally {
      endTurn?.()
    }
    if (this.url.protocol !== 'https:') return socket
    await turns?.handshake()
    const {certificate} = this.proof
    return this.take('tls', 'tls', async () => {
      // A load balancer without backends hangs up at once, perhaps while we waited.
      if (socket.destroyed) throw new NetworkError('reset', 'the connection was cut')
      return secure(socket, endpoint, {certificate, protocols, signal})
    })
  }

  private async dial({host, port}: HostPort): Promise<Duplex> {
    const {signal} = this
    const {resolve, dial = dialDirectly} = this.network
    const hosts = isIP(host)
      ? [host]
      : await this.take('dns', 'dns', () =>
          unlessAborted(resolve(host, signal), signal).catch((error: unknown) => {
            throw error instanceof NetworkError
              ? error
              : new NetworkError('dns', `the name ${host} does not resolve`)
          }),
        )
    const addresses = hosts.map((address) => ({host: address, port}))
    const socket = await this.take('tcp', 'tcp', () => dialAny(dial, addresses, signal))
    if (this.proxy && !this.http) this.step = 'proxy'
    return socket
  }

  /** Only the first connection is recorded. */
  private take<T>(step: Step, stage: Stage, work: () => Promise<T>): Promise<T> {
    if (this.http) return work()
    this.step = step
    return this.timed(stage, work)
  }
}
