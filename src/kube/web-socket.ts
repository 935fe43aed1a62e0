import {once} from 'node:events'
import type {Duplex} from 'node:stream'
import type {WebSocket} from 'ws'
import {onAbort, unlessAborted} from './abort.js'
import {type ApiServer, USER_AGENT} from './api-server.js'
import {ApiError, parseStatus} from './errors.js'
import {connect} from './http/dial.js'
import {readBody} from './http/exchange.js'

interface Upgrade {
  readonly path: string
  readonly protocol: string
  /** For messages: `get pods/portforward team-a/blue-0`. */
  readonly doing: string
  readonly signal: AbortSignal
}

/**
 * Opens a WebSocket with a server's own credentials and route. `listen` is called before it opens, since
 * a peer that speaks first can be heard in the same tick as the upgrade. A refusal is an `ApiError`.
 */
export async function openWebSocket<T>(
  server: ApiServer,
  {path, protocol, doing, signal}: Upgrade,
  listen: (webSocket: WebSocket, connection: Duplex) => T,
): Promise<T> {
  const {WebSocket} = await import('ws')
  const url = server.endpoint.server + path
  let socket: Duplex | undefined
  const stopListening = onAbort(signal, () => socket?.destroy())
  try {
    const proof = await unlessAborted(server.credentials.proof(), signal)
    const connection = await connect(server.endpoint, server.dial, {
      ...proof,
      protocols: ['http/1.1'],
      signal,
    })
    socket = connection
    const webSocket = new WebSocket(url, protocol, {
      headers: {'user-agent': USER_AGENT, ...proof.headers},
      perMessageDeflate: false,
      createConnection: (() => connection) as never,
    })
    const listening = listen(webSocket, connection)
    await new Promise((resolve, reject) => {
      once(webSocket, 'open').then(resolve, reject)
      webSocket.on('unexpected-response', (_, reply) => {
        const status = reply.statusCode ?? 0
        if (status === 401) server.credentials.reject(proof)
        readBody({status, headers: reply.headers, body: reply})
          .then((text) => new ApiError(status, parseStatus(text), {doing, cluster: server.options.name}))
          .then(reject, reject)
      })
    })
    server.options.log?.(`GET ${url} 101`)
    return listening
  } catch (error) {
    socket?.destroy()
    signal.throwIfAborted()
    throw server.located(error)
  } finally {
    stopListening()
  }
}
