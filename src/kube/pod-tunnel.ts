// A pod's port-forward. client-node speaks its channels, over a WebSocket with our credentials and route.
import {Duplex, PassThrough, Writable} from 'node:stream'
import type {WebSocketInterface} from '@kubernetes/client-node/dist/web-socket-handler.js'
import type {WebSocket} from 'ws'
import {Failure} from '../model/failure.js'
import {keyText, type ObjectKey} from '../model/object.js'
import {maskText} from '../model/secret-text.js'
import type {ApiServer} from './api-server.js'
import {isApiError} from './errors.js'
import {segment} from './paths.js'
import {NoTunnel, PortClosed} from './tunnel.js'
import {openWebSocket} from './web-socket.js'

const LONGEST_QUOTE = 300
const OWN_ROUTE = 'with a route of your own, use --route direct.'
export const POD_TUNNEL_RIGHTS = `It takes the rights to get services, list pods, and get and create pods/portforward there; ${OWN_ROUTE}`
const CHECK_KUBELET = `Check that the management cluster's API server can reach that pod's kubelet; ${OWN_ROUTE}`

/** The two directions of the data channel as one stream, each at the pace of its reader. */
class PodStream extends Duplex {
  readonly input = new PassThrough()
  readonly output = new Writable({
    write: (chunk: Buffer, _, done) => {
      if (chunk.length > 0 && !this.push(chunk)) this.link?.webSocket.pause()
      done()
    },
  })
  private link?: {readonly webSocket: WebSocket; readonly connection: Duplex}

  constructor() {
    super({allowHalfOpen: false})
    this.on('error', () => {})
  }

  attach(webSocket: WebSocket, connection: Duplex): void {
    this.link = {webSocket, connection}
    webSocket.on('error', (error) => this.destroy(error)).on('close', () => this.push(null))
  }

  override _read(): void {
    this.link?.webSocket.resume()
  }

  override _write(chunk: Buffer, _: BufferEncoding, done: () => void): void {
    this.input.write(chunk)
    const {connection} = this.link ?? {}
    if (!connection?.writableNeedDrain) return void done()
    const go = (): void => {
      connection.off('drain', go).off('close', go)
      done()
    }
    connection.on('drain', go).on('close', go)
  }

  override _final(done: () => void): void {
    this.input.end()
    done()
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.link?.connection.destroy()
    done(error)
  }
}

/** The kubelet accepts first and dials afterwards, so a closed port shows only on the error channel. */
function failureOf(text: string, pod: ObjectKey, port: number): Failure {
  return /connection refused/i.test(text)
    ? new PortClosed(`port ${port} of pod ${keyText(pod)} is closed`, "Look at that pod's logs.")
    : new NoTunnel(`pod ${keyText(pod)}: ${maskText(text).slice(0, LONGEST_QUOTE)}`, CHECK_KUBELET)
}

/** A byte stream to a port of a pod, as `kubectl port-forward` opens it. */
export async function openPodTunnel(
  server: ApiServer,
  pod: ObjectKey,
  port: number,
  signal: AbortSignal,
): Promise<Duplex> {
  // The package's index would bring every API class into the bundle.
  const {PortForward} = await import('@kubernetes/client-node/dist/portforward.js')
  const stream = new PodStream()
  const errors = new Writable({
    write(chunk: Buffer, _, done) {
      if (chunk.length > 0) stream.destroy(failureOf(chunk.toString(), pod, port))
      done()
    },
  })
  const doing = `get pods/portforward ${keyText(pod)}`
  const socket: WebSocketInterface = {
    connect: (path, _, onFrame) =>
      openWebSocket(server, {path, protocol: 'v4.channel.k8s.io', doing, signal}, (webSocket, connection) => {
        stream.attach(webSocket, connection)
        return webSocket.on('message', (frame: Buffer) => {
          if (frame.length > 0 && !onFrame?.(frame.readUint8(0), frame.subarray(1))) webSocket.close()
        })
      }),
  }
  try {
    // Given a socket, it reads no kubeconfig.
    const forward = new PortForward(undefined as never, true, socket)
    await forward.portForward(
      segment(pod.namespace ?? ''),
      segment(pod.name),
      [port],
      stream.output,
      errors,
      stream.input,
    )
  } catch (error) {
    stream.destroy()
    signal.throwIfAborted()
    if (!(error instanceof Failure)) throw error
    throw new NoTunnel(error.message, isApiError(error, 'forbidden') ? POD_TUNNEL_RIGHTS : CHECK_KUBELET)
  }
  if (stream.errored) throw stream.errored
  return stream
}
