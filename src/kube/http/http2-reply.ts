import http2 from 'node:http2'
import {PassThrough} from 'node:stream'
import {onAbort} from '../abort.js'
import {NetworkError} from '../errors.js'
import {Collector, type HttpRequest, type HttpResponse, NotProcessed} from './exchange.js'

export const cutError = (): NetworkError => new NetworkError('reset', 'the connection was cut')

/**
 * Code that awaits a reply goes on while Node is still inside nghttp2's parser. Ending a stream or a
 * session from there frees memory that the parser then writes to, so it waits for the next turn.
 */
export function outsideParser(teardown: () => void): void {
  setImmediate(teardown)
}

/** Node ends a stream cleanly when its connection is cut. This gives a reply that fails instead. */
export function readReply(
  stream: http2.ClientHttp2Stream,
  {signal, isWhole, limits}: HttpRequest,
  connectionFault: () => NetworkError | undefined,
): Promise<HttpResponse> {
  return new Promise((resolve, reject) => {
    const flowing = isWhole ? undefined : new PassThrough().on('error', () => {})
    const collector = new Collector((error) => fail(error), limits)
    let head: Omit<HttpResponse, 'body'> | undefined
    let isOver = false

    const fail = (error: Error): void => {
      if (isOver) return
      isOver = true
      collector.discard()
      reject(error)
      flowing?.destroy(error)
      outsideParser(() => {
        stream.close(http2.constants.NGHTTP2_CANCEL)
        stream.destroy()
      })
    }
    const cut = (error?: Error): void => {
      if (isOver) return
      const wasRefused = stream.rstCode === http2.constants.NGHTTP2_REFUSED_STREAM
      fail(
        wasRefused
          ? new NotProcessed()
          : (connectionFault() ?? (error ? NetworkError.from(error) : cutError())),
      )
    }
    const finish = (): void => {
      if (!head || stream.rstCode || connectionFault()) cut()
      if (!head || isOver) return
      isOver = true
      if (flowing) flowing.end()
      else resolve({...head, body: collector.finish()})
    }

    stream
      .on('response', (headers) => {
        head = {status: headers[':status'] ?? 0, headers}
        if (flowing) resolve({...head, body: flowing})
      })
      .on('end', finish)
      .on('error', cut)
      .on('close', () => cut())
    stream.on(
      'close',
      onAbort(signal, () => fail(signal.reason)),
    )
    if (flowing) {
      stream.pipe(
        flowing.on('close', () => cut()),
        {end: false},
      )
    } else {
      stream.on('data', (chunk: Buffer) => collector.add(chunk))
    }
  })
}
