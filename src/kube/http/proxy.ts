import {once} from 'node:events'
import http from 'node:http'
import net from 'node:net'
import {unescape as unescapeUrl} from 'node:querystring'
import type {Duplex} from 'node:stream'
import tls from 'node:tls'
import {onAbort} from '../abort.js'
import {type Endpoint, type HostPort, hostPortOf, hostPortText} from '../endpoint.js'
import {KubeconfigError, NetworkError} from '../errors.js'
import {type Dialer, opened, trusting} from './dial.js'

/** As in kubectl, an HTTPS proxy is held to the trust of the server behind it. */
type Trust = Pick<Endpoint, 'ca' | 'insecure'>

function inRange(host: string, range: string): boolean {
  const [base = '', bits] = range.split('/')
  const version = net.isIP(base)
  if (version === 0 || version !== net.isIP(host)) return false
  const width = version === 4 ? 32 : 128
  const prefix = Number(bits ?? width)
  if (!Number.isInteger(prefix) || prefix < 0 || prefix > width) return false
  const family = version === 4 ? 'ipv4' : 'ipv6'
  const block = new net.BlockList()
  block.addSubnet(base, prefix, family)
  return block.check(host, family)
}

/** Go's rules for one entry of `NO_PROXY`. */
function exempts(entry: string, {host, port}: HostPort): boolean {
  if (entry === '*' || inRange(host, entry)) return true
  const [, bracketed, plain, onlyPort] = /^(?:\[(.+)\]|([^:]+))(?::(\d+))?$/.exec(entry) ?? []
  const name = (bracketed ?? plain)?.replace(/^\*\./, '.')
  if (!name || (onlyPort && Number(onlyPort) !== port)) return false
  if (net.isIP(host)) return inRange(host, name)
  return name.startsWith('.') ? host.endsWith(name) : host === name || host.endsWith(`.${name}`)
}

/** The kubeconfig's proxy, else the environment's, which as in kubectl never applies to loopback. */
export function proxyFor(endpoint: Endpoint, env: NodeJS.ProcessEnv): URL | undefined {
  if (endpoint.proxyUrl) return new URL(endpoint.proxyUrl.revealText())
  const server = new URL(endpoint.server)
  const variable = server.protocol === 'https:' ? 'HTTPS_PROXY' : 'HTTP_PROXY'
  const proxy = env[variable] || env[variable.toLowerCase()]
  const exemptions = `localhost,127.0.0.0/8,::1,${env.NO_PROXY || env.no_proxy || ''}`
    .toLowerCase()
    .split(',')
  if (!proxy || exemptions.some((entry) => exempts(entry.trim(), hostPortOf(server)))) return undefined
  const url = URL.parse(proxy.includes('://') ? proxy : `http://${proxy}`)
  if (!url?.hostname || !/^(https?|socks5h?):$/.test(url.protocol))
    throw new KubeconfigError(
      'bad-kubeconfig',
      `${variable} is not an http, https or socks5 URL.`,
      'Correct it, or unset it.',
    )
  return url
}

function loginOf({username, password}: URL): {userId: string; password: string} | undefined {
  return username ? {userId: unescapeUrl(username), password: unescapeUrl(password)} : undefined
}

async function httpConnect(
  socket: Duplex,
  proxy: URL,
  {ca, insecure}: Trust,
  address: HostPort,
  signal: AbortSignal,
): Promise<Duplex> {
  const {host} = hostPortOf(proxy)
  const stream =
    proxy.protocol === 'https:'
      ? await opened(
          tls.connect({
            socket,
            host,
            servername: net.isIP(host) ? undefined : host,
            ...trusting(ca),
            rejectUnauthorized: !insecure,
          }),
          'secureConnect',
          signal,
        )
      : socket
  const login = loginOf(proxy)
  const basic = login && Buffer.from(`${login.userId}:${login.password}`).toString('base64')
  const request = http.request({
    method: 'CONNECT',
    path: hostPortText(address),
    headers: {host: hostPortText(address), ...(basic && {'proxy-authorization': `Basic ${basic}`})},
    createConnection: () => stream,
  })
  const [response] = (await once(request.end(), 'connect')) as [http.IncomingMessage]
  if (response.statusCode !== 200)
    throw new NetworkError('refused', `it answered HTTP ${response.statusCode}`)
  return stream
}

async function socksConnect(socket: Duplex, proxy: URL, destination: HostPort): Promise<Duplex> {
  // Once bundled, a CommonJS package that is loaded late has only a default export.
  const {default: socks} = await import('socks')
  const established = await socks.SocksClient.createConnection({
    command: 'connect',
    destination,
    proxy: {...hostPortOf(proxy), type: 5, ...loginOf(proxy)},
    existing_socket: socket,
  })
  return established.socket
}

export function throughProxy(proxy: URL, dial: Dialer, trust: Trust = {}): Dialer {
  return async (address, signal) => {
    let socket: Duplex | undefined
    const stopListening = onAbort(signal, () => socket?.destroy())
    try {
      socket = await dial(hostPortOf(proxy), signal)
      const isSocks = proxy.protocol.startsWith('socks5')
      return await (isSocks
        ? socksConnect(socket, proxy, address)
        : httpConnect(socket, proxy, trust, address, signal))
    } catch (error) {
      socket?.destroy()
      signal.throwIfAborted()
      const {fault, detail} = NetworkError.from(error)
      throw new NetworkError(fault, `the proxy ${proxy.host} failed: ${detail}`)
    } finally {
      stopListening()
    }
  }
}
