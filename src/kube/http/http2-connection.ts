import http2 from 'node:http2'
import {type Duplex, PassThrough} from 'node:stream'
import {onAbort} from '../abort.js'
import {NetworkError} from '../errors.js'
import {type HttpRequest, type HttpResponse, MAX_RESPONSE_BYTES, NotProcessed, tooLarge} from './exchange.js'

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

  send({method, path, headers, body, signal, isWhole}: HttpRequest): Promise<HttpResponse> {
    return new Promise((resolve, reject) => {
      const sentAt = performance.now()
      const stream = this.session.request(
        {...headers, ':method': method, ':path': path},
        {endStream: body === undefined},
      )
      // Node ends a stream cleanly when its connection is cut, so the reader gets a stream that can tell.
      const reply = isWhole ? undefined : new PassThrough().on('error', () => {})
      const chunks: Buffer[] = []
      let head: Omit<HttpResponse, 'body'> | undefined
      let [size, isOver] = [0, false]
      let stopListening: (() => void) | undefined
      const release = (): void => {
        if (isOver) return
        isOver = true
        stopListening?.()
        stream.close(http2.constants.NGHTTP2_CANCEL)
        stream.destroy()
        if (--this.streams === 0 && this.retired) this.close()
      }
      const fail = (error: Error): void => {
        reject(error)
        if (reply) reply.destroy(error)
        else release()
      }
      const finish = (): void => {
        if (!head || stream.rstCode || this.session.destroyed) cut()
        else if (reply) reply.end()
        else {
          resolve({...head, body: Buffer.concat(chunks, size)})
          release()
        }
      }
      this.streams++
      reply?.on('close', release)
      const cut = (error?: Error): void => {
        if (stream.rstCode === http2.constants.NGHTTP2_REFUSED_STREAM) fail(new NotProcessed())
        else
          fail(
            this.fault ??
              (error ? NetworkError.from(error) : new NetworkError('reset', 'the connection was cut')),
          )
      }
      stream
        .on('response', (responseHeaders) => {
          head = {status: responseHeaders[':status'] ?? 0, headers: responseHeaders}
          this.heard()
          if (reply) resolve({...head, body: reply})
        })
        .on('data', (chunk: Buffer) => {
          this.heard()
          if (reply) return
          size += chunk.length
          if (size > MAX_RESPONSE_BYTES) fail(tooLarge())
          else chunks.push(chunk)
        })
        .on('end', finish)
        .on('error', cut)
        .on('close', () => isOver || reply?.writableEnded || cut())
      if (reply) stream.pipe(reply, {end: false})
      if (body !== undefined) stream.end(body)
      stopListening = onAbort(signal, () => {
        // A reply that began and then stalled, such as an overdue watch, casts the same doubt as none at all.
        if (signal.reason instanceof NetworkError && (head || this.heardAt <= sentAt)) this.retired = true
        fail(signal.reason)
      })
    })
  }

  close(): void {
    this.session.destroy()
    // The session would first wait for a silent peer to take its goodbye.
    this.socket.destroy()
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
