import type {IncomingHttpHeaders, OutgoingHttpHeaders} from 'node:http'
import type {Readable} from 'node:stream'
import {formatDuration} from '../model/duration.js'
import {Failure} from '../model/failure.js'
import {childController, onAbort, unlessAborted} from './abort.js'
import {systemClock} from './clock.js'
import {Credentials, type Proof} from './credentials.js'
import type {Endpoint} from './endpoint.js'
import {ApiError, isApiError, isConversionFailure, NetworkError, parseStatus} from './errors.js'
import {type Dialer, dialDirectly} from './http/dial.js'
import {type HttpResponse, NotProcessed, readBody} from './http/exchange.js'
import {livenessFrom} from './http/http2-connection.js'
import {proxyFor, throughProxy} from './http/proxy.js'
import {Transport} from './http/transport.js'
import {type Limits, NARROW_LIMITS, PastLimit, parseWithin, WIDE_LIMITS} from './limits.js'
import {type Load, Throttle} from './throttle.js'
import {parseWarnings, type RequestSubject, type WarningListener} from './warnings.js'

export const DEFAULT_REQUEST_TIMEOUT_MS = 10_000
/** An admission webhook may take 30 s, and only then does the server name it, or go on without it. */
const DEFAULT_WRITE_TIMEOUT_MS = 35_000
export const USER_AGENT = 'kubectl-capk'
const STREAM_OPENING_TIMEOUT_MS = 30_000
/** Each refusal has cost a limit's worth of work, which the other clusters would go without. */
const SHUNNED_MS = 60_000
const MOST_RETRIES = 10
const MOST_RESENDS = 2
export const LONGEST_RETRY_AFTER_MS = 60_000

export interface ServerOptions extends Load {
  /** For messages: `the management cluster`. */
  readonly name: string
  /** For each try of a request, from its turn to its last byte. 0 means none. By default, writes get longer. */
  readonly timeoutMs?: number
  /** Refuses every request that could store something. */
  readonly readOnly?: boolean
  /** For a server that others run: its replies get narrower limits, and their shape is checked. */
  readonly isDistrusted?: boolean
  /** Opens TCP connections, to the server or to its proxy. */
  readonly dial?: Dialer
  /** Reaches the server itself, in place of `dial` and any proxy. */
  readonly tunnel?: Dialer
  /** Those of another connection to the same server, so that a login plugin runs once for both. */
  readonly credentials?: Credentials
  readonly env?: NodeJS.ProcessEnv
  /** Gets a line for each request, without its headers or body. */
  readonly log?: (line: string) => void
  /** Told of each try of a request. Without a status, no answer came. */
  readonly onReply?: (reply: {method: string; server: string; status?: number}) => void
  /** Told of each warning that the server sends, every time. */
  readonly onWarning?: WarningListener
}

export interface ApiRequest {
  readonly method?: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE'
  readonly path: string
  readonly query?: Readonly<Record<string, string | number | boolean | undefined>>
  readonly headers?: OutgoingHttpHeaders
  readonly body?: string
  /** For messages: `list secrets in team-a`. */
  readonly doing: string
  readonly subject?: RequestSubject
  readonly signal?: AbortSignal
  /** Leaves a `Retry-After` to the caller. */
  readonly retry?: false
  /** Called before each try, after any wait for a turn. It throws to stop the request. */
  readonly fence?: () => void
  /** For a POST that only asks, such as an access review. */
  readonly storesNothing?: boolean
  /** The server may be waiting for a webhook, so a timeout does not show that it is silent. */
  readonly awaitsWebhook?: boolean
}

export interface ApiResponse {
  readonly status: number
  readonly headers: IncomingHttpHeaders
  readonly text: string
}

function isWrite({method = 'GET', storesNothing}: ApiRequest): boolean {
  return method !== 'GET' && !storesNothing
}

function retryAfterOf({status, headers}: HttpResponse): number | undefined {
  const seconds = /^\d+$/.exec(headers['retry-after'] ?? '')?.[0] ?? (status === 429 ? 1 : undefined)
  const applies = seconds !== undefined && (status === 429 || status >= 500)
  return applies ? Math.min(Number(seconds) * 1000, LONGEST_RETRY_AFTER_MS) : undefined
}

/** One API server: credentials, deadlines, load, retries and typed errors. It never follows a redirect. */
export class ApiServer {
  readonly credentials: Credentials
  readonly dial: Dialer
  readonly limits: Limits
  readonly route: 'direct' | 'proxy' | 'tunnel'
  private readonly closing = childController()
  private readonly throttle: Throttle
  private readonly pathPrefix: string
  private readonly transports: Transport[] = []
  private heardAt = 0
  private heardDate?: string
  /** Set while the server answers nothing. One request at a time then tries it, and the rest fail at once. */
  private silence?: {readonly error: NetworkError; trying: boolean}
  /** Set once a distrusted server has gone past a limit. For a while, every request fails at once. */
  private shunned?: {readonly error: NetworkError; readonly until: number}

  constructor(
    readonly endpoint: Endpoint,
    readonly options: ServerOptions,
  ) {
    const {tunnel, dial = dialDirectly, env = process.env} = options
    const proxy = tunnel ? undefined : proxyFor(endpoint, env)
    this.dial = tunnel ?? (proxy ? throughProxy(proxy, dial, endpoint) : dial)
    this.route = tunnel ? 'tunnel' : proxy ? 'proxy' : 'direct'
    this.credentials = options.credentials ?? new Credentials(endpoint, this.closing.signal)
    this.limits = options.isDistrusted ? NARROW_LIMITS : WIDE_LIMITS
    this.throttle = new Throttle(options)
    this.pathPrefix = new URL(endpoint.server).pathname.replace(/\/$/, '')
  }

  get closed(): AbortSignal {
    return this.closing.signal
  }

  /** Some request is under way. Watches do not count. */
  get isBusy(): boolean {
    return this.throttle.isBusy
  }

  /** The time by the server's own clock, from its last reply. */
  get time(): Date | undefined {
    const then = Date.parse(this.heardDate ?? '')
    return Number.isNaN(then) ? undefined : new Date(then + performance.now() - this.heardAt)
  }

  /** The whole reply. Any status but 2xx and 304 is thrown as an `ApiError`. */
  async request(request: ApiRequest): Promise<ApiResponse> {
    const {query, doing} = request
    if (this.options.readOnly && isWrite(request) && query?.dryRun !== 'All') {
      throw new Error(`A read-only client was asked to ${doing}.`)
    }
    // Making and aborting controllers is slow on Node 20, so a request gets one, which only a failure aborts.
    const call = new AbortController()
    const links = [this.closed, request.signal].map((parent) =>
      onAbort(parent, () => call.abort(parent?.reason)),
    )
    try {
      return await this.retrying(request, call.signal, (proof) =>
        this.throttle.run(
          () => this.unlessSilent(request, () => this.exchange(request, proof, call)),
          call.signal,
        ),
      )
    } finally {
      for (const unlink of links) unlink()
    }
  }

  /** A reply that lasts, such as a watch. It takes no turn, and the request timeout does not apply. */
  async stream(request: ApiRequest): Promise<Readable> {
    const call = childController(this.closed, request.signal)
    const opening = this.abortAfter(STREAM_OPENING_TIMEOUT_MS, call)
    try {
      const {body} = await this.retrying(request, call.signal, (proof) =>
        this.send(request, proof, call.signal),
      )
      return (body as Readable).once('close', () => call.abort())
    } catch (error) {
      call.abort()
      throw error
    } finally {
      clearTimeout(opening)
    }
  }

  /** Names this server in an error of the network, and remembers an excess. Other errors pass through. */
  located(error: unknown): unknown {
    if (error instanceof Failure && !(error instanceof NetworkError)) return error
    const named = NetworkError.from(error).at(`${this.options.name} at ${this.endpoint.server}`)
    if (error instanceof PastLimit && this.options.isDistrusted)
      this.shunned = {error: named, until: performance.now() + SHUNNED_MS}
    return named
  }

  close(): void {
    this.closing.abort(new NetworkError('reset', 'the connection was closed'))
    for (const transport of this.transports) transport.close()
  }

  private async retrying<T>(
    request: ApiRequest,
    signal: AbortSignal,
    attempt: (proof: Proof) => Promise<T>,
  ): Promise<T> {
    let hasRenewed = false
    for (let retries = 0; ; retries++) {
      let proof: Proof | undefined
      try {
        proof = await unlessAborted(this.credentials.proof(), signal)
        return await attempt(proof)
      } catch (thrown) {
        request.signal?.throwIfAborted()
        const error = signal.aborted ? signal.reason : thrown
        if (proof && isApiError(error, 'unauthorized') && !hasRenewed && this.credentials.reject(proof)) {
          hasRenewed = true
          continue
        }
        const delayMs = signal.aborted ? undefined : this.retryDelay(request, error, retries)
        if (delayMs === undefined) throw this.located(error)
        await systemClock.sleep(delayMs, signal)
      }
    }
  }

  private retryDelay(
    {method = 'GET', retry}: ApiRequest,
    error: unknown,
    retries: number,
  ): number | undefined {
    if (error instanceof ApiError) {
      if (retry === false || error.retryAfterMs === undefined || retries >= MOST_RETRIES) return undefined
      // A cache that cannot be filled without a dead webhook asks for patience too.
      if (isConversionFailure(error)) return undefined
      if (error.kind === 'throttled') this.throttle.slowDown(error.retryAfterMs)
      return error.retryAfterMs
    }
    // A write whose reply was lost may have happened, so only its sender can decide to repeat it.
    const wasCut = error instanceof NetworkError && error.fault === 'reset'
    return retries < MOST_RESENDS && (error instanceof NotProcessed || (wasCut && method === 'GET'))
      ? 0
      : undefined
  }

  private async unlessSilent<T>({awaitsWebhook}: ApiRequest, work: () => Promise<T>): Promise<T> {
    const {silence} = this
    if (silence?.trying) throw silence.error
    if (silence) silence.trying = true
    const startedAt = performance.now()
    try {
      return await work()
    } catch (error) {
      if (
        !awaitsWebhook &&
        error instanceof NetworkError &&
        error.fault === 'timeout' &&
        this.heardAt < startedAt
      ) {
        this.silence ??= {error, trying: false}
      }
      throw error
    } finally {
      if (silence) silence.trying = false
    }
  }

  private async exchange(request: ApiRequest, proof: Proof, attempt: AbortController): Promise<ApiResponse> {
    request.fence?.()
    const usualMs = isWrite(request) ? DEFAULT_WRITE_TIMEOUT_MS : DEFAULT_REQUEST_TIMEOUT_MS
    const deadline = this.abortAfter(this.options.timeoutMs ?? usualMs, attempt)
    const headers = this.endpoint.disableCompression
      ? request.headers
      : {'accept-encoding': 'gzip', ...request.headers}
    try {
      const response = await this.send({...request, headers}, proof, attempt.signal, true)
      return {status: response.status, headers: response.headers, text: await readBody(response, this.limits)}
    } catch (error) {
      attempt.signal.throwIfAborted()
      throw error instanceof Failure ? error : NetworkError.from(error)
    } finally {
      clearTimeout(deadline)
    }
  }

  private async send(
    request: ApiRequest,
    proof: Proof,
    signal: AbortSignal,
    isWhole = false,
  ): Promise<HttpResponse> {
    if (this.shunned && performance.now() < this.shunned.until) throw this.shunned.error
    const {method = 'GET', body, doing} = request
    const query = Object.entries(request.query ?? {})
      .filter(([, value]) => value !== undefined && value !== '')
      .map(([name, value = '']) => `${name}=${encodeURIComponent(value)}`)
    const path = query.length > 0 ? `${request.path}?${query.join('&')}` : request.path
    const headers = {
      accept: 'application/json',
      'user-agent': USER_AGENT,
      ...request.headers,
      ...proof.headers,
    }
    const startedAt = performance.now()
    const log = (result: string | number): void => {
      const {server} = this.endpoint
      this.options.onReply?.({method, server, status: typeof result === 'number' ? result : undefined})
      this.options.log?.(
        `${method} ${server}${path} ${result} in ${formatDuration(performance.now() - startedAt)}`,
      )
    }

    const response = await this.transportFor(proof)
      .send({method, path: this.pathPrefix + path, headers, body, signal, isWhole, limits: this.limits})
      .catch((error: unknown) => {
        log(
          signal.aborted && !(signal.reason instanceof NetworkError)
            ? 'cancelled'
            : NetworkError.from(error).fault,
        )
        throw error instanceof Failure ? error : NetworkError.from(error)
      })
    log(response.status)
    this.heardAt = performance.now()
    this.heardDate = response.headers.date
    this.silence = undefined
    if (response.headers.warning)
      for (const text of parseWarnings(response.headers.warning))
        this.options.onWarning?.(text, request.subject)
    if (response.status < 300 || response.status === 304) return response
    const status = parseStatus(await readBody(response, this.limits))
    throw new ApiError(response.status, status, {doing, cluster: this.options.name}, retryAfterOf(response))
  }

  private transportFor({certificate}: Proof): Transport {
    const [current] = this.transports
    const isSame = (a?: Buffer, b?: Buffer): boolean => a === b || (a !== undefined && b?.equals(a) === true)
    if (current && isSame(current.certificate?.cert, certificate?.cert)) return current
    const transport = new Transport(
      this.endpoint,
      certificate,
      this.dial,
      livenessFrom(this.options.env ?? process.env),
    )
    // The one before stays for the requests that it still carries.
    this.transports.unshift(transport)
    for (const old of this.transports.splice(2)) old.close()
    return transport
  }

  private abortAfter(ms: number, controller: AbortController): NodeJS.Timeout | undefined {
    if (ms === 0) return undefined
    return setTimeout(
      () => controller.abort(new NetworkError('timeout', `no answer within ${formatDuration(ms)}`)),
      ms,
    )
  }
}

/** A reply's JSON object. The caller names its shape, which the server's own schema vouches for. */
export function parseReply<T>(server: ApiServer, text: string): T {
  try {
    const value = parseWithin(server.limits, text)
    if (typeof value === 'object' && value !== null) return value as T
    throw new NetworkError('malformed', 'its reply is not a JSON object')
  } catch (error) {
    throw server.located(error)
  }
}
