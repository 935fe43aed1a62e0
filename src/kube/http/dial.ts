import {createHash, type X509Certificate} from 'node:crypto'
import {once} from 'node:events'
import net from 'node:net'
import type {Duplex} from 'node:stream'
import tls from 'node:tls'
import {explain} from '../../model/failure.js'
import {type ClientCertificate, type Endpoint, type HostPort, hostPortOf} from '../endpoint.js'
import {KubeconfigError} from '../errors.js'

/** Opens a byte stream to an address: directly, through a proxy or through a tunnel. */
export type Dialer = (address: HostPort, signal: AbortSignal) => Promise<Duplex>

const KEEP_ALIVE_MS = 30_000
/** Go's curves. Left to choose, OpenSSL can open with one that costs both ends milliseconds a handshake. */
const CURVES = 'X25519:P-256:P-384:P-521'

/** Waits for a socket to get ready, and closes it if it does not. */
export async function opened<Socket extends Duplex>(
  socket: Socket,
  event: string,
  signal: AbortSignal,
): Promise<Socket> {
  // Whoever reads the socket later learns of its errors; until then one must not end the process.
  socket.on('error', () => {})
  try {
    await once(socket, event, {signal})
    return socket
  } catch (error) {
    socket.destroy()
    throw signal.aborted ? signal.reason : error
  }
}

export const dialDirectly: Dialer = (address, signal) =>
  opened(
    net.connect({...address, noDelay: true, keepAlive: true, keepAliveInitialDelay: KEEP_ALIVE_MS}),
    'connect',
    signal,
  )

/** As in Go, any certificate that is given ends a chain, be it an intermediate or the server's own. */
export function trusting(ca: Buffer | undefined): tls.SecureContextOptions {
  return ca ? {ca, allowPartialTrustChain: true} : {}
}

/** Loading certificates costs more than a handshake, and tunnels open many connections with the same ones. */
const recentContexts = new Map<string, tls.SecureContext>()
const MOST_RECENT_CONTEXTS = 16

function secureContext(
  {ca, server}: Endpoint,
  certificate: ClientCertificate | undefined,
): tls.SecureContext {
  const [cert, key] = [certificate?.cert, certificate?.key.revealBytes()]
  const id = createHash('sha256')
    .update([ca, cert, key].map((pem) => pem?.toString('base64') ?? '-').join())
    .digest('hex')
  try {
    const context =
      recentContexts.get(id) ?? tls.createSecureContext({...trusting(ca), cert, key, ecdhCurve: CURVES})
    recentContexts.delete(id)
    recentContexts.set(id, context)
    const [oldest = ''] = recentContexts.keys()
    if (recentContexts.size > MOST_RECENT_CONTEXTS) recentContexts.delete(oldest)
    return context
  } catch (error) {
    const cause = `The certificates for ${server} cannot be loaded (${explain(error)}).`
    throw new KubeconfigError('bad-kubeconfig', cause, 'Check them in its kubeconfig.')
  }
}

/**
 * Node checks a server's name against a description of its whole chain, which costs as much as the
 * handshake. The alternative names are all that it needs; as in kubectl, the common name does not count.
 */
function briefCertificate(socket: tls.TLSSocket): tls.TLSSocket['getPeerCertificate'] {
  // Node hands it over only once.
  let peer: X509Certificate | undefined
  return () => {
    peer ??= socket.getPeerX509Certificate()
    return {subjectaltname: peer?.subjectAltName, valid_to: peer?.validTo} as tls.DetailedPeerCertificate
  }
}

export interface Handshake {
  readonly certificate?: ClientCertificate
  readonly protocols: readonly string[]
  readonly signal: AbortSignal
}

/** Speaks TLS over any stream, and verifies the name in the kubeconfig whatever the route was. */
export async function secure(
  socket: Duplex,
  endpoint: Endpoint,
  handshake: Handshake,
): Promise<tls.TLSSocket> {
  const name = endpoint.tlsServerName ?? hostPortOf(new URL(endpoint.server)).host
  try {
    const secured = tls.connect({
      socket,
      host: name,
      servername: net.isIP(name) ? undefined : name,
      secureContext: secureContext(endpoint, handshake.certificate),
      rejectUnauthorized: !endpoint.insecure,
      ALPNProtocols: [...handshake.protocols],
    })
    secured.getPeerCertificate = briefCertificate(secured)
    return await opened(secured, 'secureConnect', handshake.signal)
  } catch (error) {
    socket.destroy()
    throw error
  }
}

/** A stream that is ready for HTTP. */
export async function connect(endpoint: Endpoint, dial: Dialer, handshake: Handshake): Promise<Duplex> {
  const url = new URL(endpoint.server)
  const socket = await dial(hostPortOf(url), handshake.signal)
  return url.protocol === 'https:' ? secure(socket, endpoint, handshake) : socket
}
