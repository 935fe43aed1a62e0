import type {IncomingHttpHeaders, OutgoingHttpHeaders} from 'node:http'
import type {Readable} from 'node:stream'
import {promisify} from 'node:util'
import {gunzip} from 'node:zlib'
import {NetworkError} from '../errors.js'

/** A page of 500 of the largest objects in common use is about 30 MiB. */
export const MAX_RESPONSE_BYTES = 128 * 1024 * 1024

export interface HttpRequest {
  readonly method: string
  readonly path: string
  readonly headers: OutgoingHttpHeaders
  readonly body?: string
  /** Ends the exchange at any point, the reading of the body included. */
  readonly signal: AbortSignal
  /** The reply will be read whole, so it may come as bytes, which costs far less than a stream. */
  readonly isWhole?: boolean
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

export const tooLarge = (): NetworkError =>
  new NetworkError('malformed', `its reply is larger than ${MAX_RESPONSE_BYTES / 2 ** 20} MiB`)

async function collect(body: Readable): Promise<Buffer> {
  const chunks: Buffer[] = []
  let size = 0
  for await (const chunk of body as AsyncIterable<Buffer>) {
    size += chunk.length
    if (size > MAX_RESPONSE_BYTES) throw tooLarge()
    chunks.push(chunk)
  }
  return Buffer.concat(chunks, size)
}

export async function readBody({body, headers}: HttpResponse): Promise<string> {
  const bytes = Buffer.isBuffer(body) ? body : await collect(body)
  if (headers['content-encoding'] !== 'gzip') return bytes.toString()
  try {
    return (
      await promisify(gunzip)(bytes, {maxOutputLength: MAX_RESPONSE_BYTES, chunkSize: 2 ** 18})
    ).toString()
  } catch (error) {
    throw error instanceof RangeError
      ? tooLarge()
      : new NetworkError('malformed', 'its reply is not valid gzip')
  }
}
