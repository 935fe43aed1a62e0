import {once} from 'node:events'
import {type AddressInfo, createServer, type Socket} from 'node:net'
import {type Duplex, pipeline} from 'node:stream'
import {formatDuration} from '../model/duration.js'
import {childController, onAbort} from './abort.js'
import {type ApiServer, DEFAULT_REQUEST_TIMEOUT_MS} from './api-server.js'
import {type Endpoint, hostPortOf} from './endpoint.js'
import {NetworkError} from './errors.js'

const LOOPBACK = '127.0.0.1'

/** One byte stream to the server, by its route. KubeVirt and the kubelet dial with no deadline of their own. */
async function dial(server: ApiServer, signal: AbortSignal): Promise<Duplex> {
  const dialling = childController(signal)
  const ms = server.options.timeoutMs ?? DEFAULT_REQUEST_TIMEOUT_MS
  const overdue = (): void =>
    dialling.abort(new NetworkError('timeout', `no answer within ${formatDuration(ms)}`))
  const deadline = ms > 0 ? setTimeout(overdue, ms) : undefined
  try {
    const stream = await server.dial(hostPortOf(new URL(server.endpoint.server)), dialling.signal)
    return stream.once('close', () => dialling.abort())
  } catch (error) {
    dialling.abort()
    throw server.located(error)
  } finally {
    clearTimeout(deadline)
  }
}

/**
 * Lends a server's tunnel to other programs, on a loopback port, until the signal aborts. The relay only
 * copies bytes: TLS runs end to end, so another user of this machine gains no credentials by it.
 * Throws if the tunnel does not open now, which a program behind the relay would only see as a hang-up.
 */
export async function startRelay(
  server: ApiServer,
  signal: AbortSignal,
  onError: (error: unknown) => void,
): Promise<Endpoint> {
  ;(await dial(server, signal)).destroy()
  const serve = async (socket: Socket): Promise<void> => {
    const open = childController(signal)
    socket.on('error', () => {}).once('close', () => open.abort())
    onAbort(open.signal, () => socket.destroy())
    try {
      const tunnel = await dial(server, open.signal)
      onAbort(open.signal, () => tunnel.destroy())
      pipeline(socket, tunnel, socket, () => open.abort())
    } catch (error) {
      if (!open.signal.aborted) onError(error)
      open.abort()
    }
  }
  const listener = createServer({noDelay: true}, serve).listen({host: LOOPBACK, port: 0, signal})
  await once(listener, 'listening')
  listener.on('error', onError)
  const {endpoint} = server
  const url = new URL(endpoint.server)
  return {
    ...endpoint,
    server: endpoint.server.replace(url.host, `${LOOPBACK}:${(listener.address() as AddressInfo).port}`),
    tlsServerName: endpoint.tlsServerName ?? hostPortOf(url).host,
    proxyUrl: undefined,
  }
}
