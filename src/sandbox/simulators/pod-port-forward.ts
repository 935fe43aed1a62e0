// The kubelet's side of a pod's port-forward over a WebSocket.
import type {IncomingMessage} from 'node:http'
import {Duplex} from 'node:stream'
import {createWebSocketStream, type WebSocket, WebSocketServer} from 'ws'
import type {ObjectKey} from '../../model/object.js'
import type {Listener} from './guest.js'

const PATH = /^\/portForward\/([^/]+)\/([^/]+)/
const PROTOCOL = 'v4.channel.k8s.io'
const [DATA, ERROR] = [0, 1]

/** Who answers on a pod's port, if anybody does. */
export type PodListeners = (pod: ObjectKey, port: number) => Listener | undefined

const frame = (channel: number, bytes: Buffer): Buffer => Buffer.concat([Buffer.of(channel), bytes])

function dataChannel(webSocket: WebSocket): Duplex {
  const frames = createWebSocketStream(webSocket, {readableObjectMode: true})
  const channel = new Duplex({
    allowHalfOpen: false,
    read: () => void frames.resume(),
    write: (chunk: Buffer, _, done) => void frames.write(frame(DATA, chunk), done),
    final: (done) => void frames.end(done),
    destroy(error, done) {
      frames.destroy()
      done(error)
    },
  })
  frames
    .on('data', (bytes: Buffer) => bytes[0] !== DATA || channel.push(bytes.subarray(1)) || frames.pause())
    .on('end', () => channel.push(null))
    .on('error', () => channel.destroy())
  return channel.on('error', () => {})
}

/** For a server's `upgrade` event. As a kubelet does, it accepts first, and tells of a closed port afterwards. */
export function portForwardHandler(
  listenerOn: PodListeners,
): (request: IncomingMessage, socket: Duplex, head: Buffer) => void {
  const sockets = new WebSocketServer({
    noServer: true,
    handleProtocols: (offered) => offered.has(PROTOCOL) && PROTOCOL,
  })
  return (request, socket, head) => {
    const url = new URL(request.url ?? '', 'https://localhost')
    const [, namespace, name] = PATH.exec(url.pathname) ?? []
    const port = Number(url.searchParams.get('port'))
    socket.on('error', () => {})
    if (!name || !(port > 0 && port < 2 ** 16))
      return void socket.end('HTTP/1.1 400 Bad Request\r\ncontent-length: 0\r\n\r\n')
    sockets.handleUpgrade(request, socket, head, (webSocket) => {
      webSocket.on('error', () => {})
      // Each channel opens with the port's number, low byte first.
      for (const channel of [DATA, ERROR]) webSocket.send(frame(channel, Buffer.of(port % 256, port >> 8)))
      const listener = listenerOn({namespace, name}, port)
      if (listener) return listener(dataChannel(webSocket))
      const cause = `dial tcp4 127.0.0.1:${port}: connect: connection refused`
      webSocket.send(frame(ERROR, Buffer.from(`error forwarding port ${port} to pod ${name}: ${cause}`)))
      webSocket.close()
    })
  }
}
