import type {IncomingHttpHeaders, OutgoingHttpHeaders} from 'node:http'
import type {Readable} from 'node:stream'
import {createGunzip} from 'node:zlib'
import {NetworkError} from '../errors.js'
import {type Claim, type Limits, NARROW_LIMITS, pastLimit} from '../limits.js'

export interface HttpRequest {
  readonly method: string
  readonly path: string
  readonly headers: OutgoingHttpHeaders
  readonly body?: string
  /** Ends the exchange at any point, the reading of the body included. */
  readonly signal: AbortSignal
  /** The reply will be read whole, so it may come as bytes, which costs far less than a stream. */
  readonly isWhole?: boolean
  /** On a reply that comes whole. By default the narrow ones. */
  readonly limits?: Limits
}

export interface HttpResponse {
  readonly status: number
  readonly headers: IncomingHttpHeaders
  /** Fails, rather than ends, when the connection is cut. */
  readonly body: Readable | Buffer
}

/** The server did not start on the request, so even a write can be sent again. */
export class NotProcessed extends NetworkError {
  constructor() {
    super('reset', 'the server turned the request away')
  }
}

/** Gathers one reply, and calls `refuse` as soon as it is past a limit. */
export class Collector {
  private chunks: Buffer[] = []
  private size = 0
  private isOver = false
  private readonly claim: Claim

  constructor(
    private readonly refuse: (error: NetworkError) => void,
    private readonly limits = NARROW_LIMITS,
  ) {
    this.claim = limits.pool.claim((error) => this.fail(error))
  }

  add(chunk: Buffer): void {
    if (this.isOver) return
    this.chunks.push(chunk)
    this.size += chunk.length
    if (this.size > this.limits.replyBytes) this.fail(pastLimit('its reply is', this.limits.replyBytes))
    else this.claim.resize(this.size)
  }

  finish(): Buffer {
    const bytes = Buffer.concat(this.chunks, this.size)
    this.discard()
    return bytes
  }

  discard(): void {
    this.isOver = true
    this.chunks = []
    this.claim.resize(0)
  }

  private fail(error: NetworkError): void {
    this.discard()
    this.refuse(error)
  }
}

async function collect(body: Readable, limits?: Limits): Promise<Buffer> {
  let refusal: NetworkError | undefined
  const collector = new Collector((error) => {
    refusal = error
    body.destroy(error)
  }, limits)
  try {
    for await (const chunk of body) collector.add(chunk)
    if (refusal) throw refusal
    return collector.finish()
  } finally {
    collector.discard()
  }
}

export async function readBody({body, headers}: HttpResponse, limits?: Limits): Promise<string> {
  const bytes = Buffer.isBuffer(body) ? body : await collect(body, limits)
  if (headers['content-encoding'] !== 'gzip') return bytes.toString()
  try {
    return (await collect(createGunzip({chunkSize: 2 ** 18}).end(bytes), limits)).toString()
  } catch (error) {
    throw error instanceof NetworkError ? error : new NetworkError('malformed', 'its reply is not valid gzip')
  }
}
