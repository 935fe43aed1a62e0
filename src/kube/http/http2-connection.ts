import http2 from 'node:http2'
import type {Duplex} from 'node:stream'
import {onAbort} from '../abort.js'
import {NetworkError} from '../errors.js'
import type {HttpRequest, HttpResponse} from './exchange.js'
import {cutError, outsideParser, readReply} from './http2-reply.js'

export interface Liveness {
  /** Silence after which the server is pinged; 0 turns pings off. */
  readonly idleMs: number
  readonly answerMs: number
}

/** Tuned by the same variables as client-go. */
export function livenessFrom(env: NodeJS.ProcessEnv): Liveness {
  const seconds = (text: string | undefined, otherwise: number): number =>
    text && Number(text) >= 0 ? Number(text) : otherwise
  return {
    idleMs: seconds(env.HTTP2_READ_IDLE_TIMEOUT_SECONDS, 30) * 1000,
    answerMs: seconds(env.HTTP2_PING_TIMEOUT_SECONDS, 15) * 1000,
  }
}

/** What an API server allows, assumed until it has said so. */
const USUAL_STREAM_LIMIT = 100
// The protocol's 64 KiB default would make every large list wait on round trips.
const STREAM_WINDOW_BYTES = 2 ** 22
const CONNECTION_WINDOW_BYTES = 2 ** 25
const SESSION_MEMORY_MB = 256

/** One HTTP/2 connection, which notices by pings when its peer has gone silent. */
export class Http2Connection {
  private readonly session: http2.ClientHttp2Session
  private readonly idleTimer?: NodeJS.Timeout
  private streamLimit = USUAL_STREAM_LIMIT
  private streams = 0
  private heardAt = performance.now()
  private retired = false
  private fault?: NetworkError

  constructor(
    private readonly socket: Duplex,
    origin: string,
    private readonly liveness: Liveness,
    onClose: () => void,
  ) {
    this.session = http2.connect(origin, {
      createConnection: () => socket,
      maxSessionMemory: SESSION_MEMORY_MB,
      settings: {enablePush: false, initialWindowSize: STREAM_WINDOW_BYTES},
    })
    if (liveness.idleMs > 0) this.idleTimer = setTimeout(() => this.ping(), liveness.idleMs).unref()
    this.session
      .on('connect', () => this.session.destroyed || this.session.setLocalWindowSize(CONNECTION_WINDOW_BYTES))
      .on('remoteSettings', ({maxConcurrentStreams = USUAL_STREAM_LIMIT}) => {
        this.streamLimit = Math.max(1, maxConcurrentStreams)
      })
      .on('error', (error) => {
        this.fault ??= NetworkError.from(error)
      })
      .on('close', () => {
        clearTimeout(this.idleTimer)
        onClose()
      })
  }

  get hasRoom(): boolean {
    return !this.retired && !this.session.closed && !this.session.destroyed && this.streams < this.streamLimit
  }

  send(request: HttpRequest): Promise<HttpResponse> {
    const {method, path, headers, body, signal} = request
    const sentAt = performance.now()
    const stream = this.session.request(
      {...headers, ':method': method, ':path': path},
      {endStream: body === undefined},
    )
    let isAnswered = false
    this.streams++
    const stopListening = onAbort(signal, () => {
      // A reply that began and then stalled, such as an overdue watch, casts the same doubt as none at all.
      if (signal.reason instanceof NetworkError && (isAnswered || this.heardAt <= sentAt)) this.retired = true
    })
    stream
      .on('response', () => {
        isAnswered = true
        this.heard()
      })
      .on('data', () => this.heard())
      .on('close', () => {
        stopListening()
        if (--this.streams === 0 && this.retired) this.close()
      })
    if (body !== undefined) stream.end(body)
    return readReply(stream, request, () => (this.session.destroyed ? (this.fault ?? cutError()) : undefined))
  }

  close(): void {
    this.retired = true
    outsideParser(() => {
      this.session.destroy()
      // The session would first wait for a silent peer to take its goodbye.
      this.socket.destroy()
    })
  }

  private heard(): void {
    this.heardAt = performance.now()
    this.idleTimer?.refresh()
  }

  private ping(): void {
    if (this.session.destroyed) return
    const pingedAt = performance.now()
    const unanswered = setTimeout(() => {
      if (this.heardAt > pingedAt) return
      this.fault = new NetworkError('timeout', 'it went silent and did not answer a ping')
      this.close()
    }, this.liveness.answerMs).unref()
    this.session.ping((error) => {
      if (error) return
      clearTimeout(unanswered)
      this.heard()
    })
  }
}
