// What stands between a user and a real API server: proxies, fronts and an OIDC issuer.
import {generateKeyPairSync, randomUUID, sign} from 'node:crypto'
import http from 'node:http'
import https from 'node:https'
import net from 'node:net'
import {text} from 'node:stream/consumers'
import {Authority, listen} from '../../support/index.js'

/** Only the proxies below know where it is. */
export const PROXIED_HOST = 'api.capk.invalid'

const stops: (() => void)[] = []

export async function serve(server: net.Server, host?: string) {
  const sockets = new Set<net.Socket>()
  server.on('connection', (socket) =>
    sockets.add(socket.on('error', () => {}).on('close', () => sockets.delete(socket))),
  )
  stops.push(() => {
    server.close()
    for (const socket of sockets) socket.destroy()
  })
  return listen(server, 0, host)
}

export function stopFronts() {
  for (const stop of stops.splice(0)) stop()
}

function join(socket: net.Socket, port: number) {
  const onward = net.connect(port, '127.0.0.1').on('error', () => socket.destroy())
  socket.on('error', () => {}).on('close', () => onward.destroy())
  socket.pipe(onward).pipe(socket)
}

export const startRelay = (port: number, host: string) =>
  serve(
    net.createServer((socket) => join(socket, port)),
    host,
  )

/** Whatever it is asked for, it connects to `port` on loopback. */
export async function startHttpProxy(port: number, {login, tls}: {login?: string; tls?: object} = {}) {
  const asked: string[] = []
  const server = (tls ? https.createServer(tls) : http.createServer()).on('connect', (request, socket) => {
    if (login && request.headers['proxy-authorization'] !== `Basic ${btoa(login)}`)
      return void socket.end('HTTP/1.1 407 Proxy Authentication Required\r\n\r\n')
    asked.push(request.url!)
    socket.write('HTTP/1.1 200 OK\r\n\r\n')
    join(socket as net.Socket, port)
  })
  return {address: `127.0.0.1:${await serve(server)}`, asked}
}

/** The same by RFC 1928 and 1929. It takes names only, so the client cannot have resolved one itself. */
export async function startSocksProxy(port: number, login?: string) {
  const asked: string[] = []
  const server = net.createServer(async (socket) => {
    const next = () => new Promise<Buffer>((resolve) => socket.once('data', resolve))
    const method = login ? 2 : 0
    if (!(await next()).subarray(2).includes(method)) return void socket.end(Buffer.of(5, 0xff))
    socket.write(Buffer.of(5, method))
    if (login) {
      const sent = await next()
      const given = `${sent.subarray(2, 2 + sent[1])}:${sent.subarray(3 + sent[1])}`
      if (given !== login) return void socket.end(Buffer.of(1, 1))
      socket.write(Buffer.of(1, 0))
    }
    const request = await next()
    if (request[3] !== 3) return void socket.destroy()
    asked.push(`${request.subarray(5, -2)}:${request.readUInt16BE(request.length - 2)}`)
    socket.write(Buffer.of(5, 0, 0, 1, 0, 0, 0, 0, 0, 0))
    join(socket, port)
  })
  return {address: `127.0.0.1:${await serve(server)}`, asked}
}

/** Speaks only HTTP/1.1, and serves the API under a prefix, as Rancher does. */
export async function startHttp1Front(port: number, authority: Authority, prefix = '') {
  const server = https.createServer(await authority.serving(), (request, reply) => {
    if (!request.url!.startsWith(`${prefix}/`)) return void reply.writeHead(404).end()
    const {method, headers} = request
    const path = request.url!.slice(prefix.length)
    const onward = https.request({
      host: '127.0.0.1',
      port,
      ca: authority.cert,
      method,
      path,
      headers,
      agent: false,
    })
    onward.on('response', (answer) => answer.pipe(reply.writeHead(answer.statusCode!, answer.headers)))
    request.pipe(onward.on('error', () => reply.destroy()))
  })
  return `https://127.0.0.1:${await serve(server)}${prefix}`
}

export const OIDC_CLIENT = {'client-id': 'capk', 'client-secret': 'hush/client'}

/** Takes each refresh token once, as Dex does. */
export async function startIssuer() {
  const authority = await Authority.create('issuer')
  const {publicKey, privateKey} = generateKeyPairSync('ec', {namedCurve: 'P-256'})
  const grants = new Map<string, {user: string; secretIn: 'header' | 'form'}>()
  const encode = (part: object) => Buffer.from(JSON.stringify(part)).toString('base64url')
  const idToken = (sub: string, seconds = 3600) => {
    const claims = {
      iss: url,
      aud: 'capk',
      sub,
      exp: Math.floor(Date.now() / 1000) + seconds,
      jti: randomUUID(),
    }
    const signed = `${encode({alg: 'ES256'})}.${encode(claims)}`
    const signature = sign('sha256', Buffer.from(signed), {key: privateKey, dsaEncoding: 'ieee-p1363'})
    return `${signed}.${signature.toString('base64url')}`
  }
  const refreshToken = (user: string, secretIn: 'header' | 'form' = 'header') => {
    const token = `hush-${randomUUID()}`
    grants.set(token, {user, secretIn})
    return token
  }
  async function answer(request: http.IncomingMessage): Promise<[number, object]> {
    if (request.url === '/.well-known/openid-configuration')
      return [200, {issuer: url, jwks_uri: `${url}/keys`, token_endpoint: `${url}/token`}]
    if (request.url === '/keys') return [200, {keys: [publicKey.export({format: 'jwk'})]}]
    const form = new URLSearchParams(await text(request))
    const token = form.get('refresh_token')!
    const grant = grants.get(token)
    if (!grant) return [400, {error: 'invalid_grant', error_description: `${token} is unknown`}]
    const isClient =
      grant.secretIn === 'form'
        ? form.get('client_secret') === OIDC_CLIENT['client-secret']
        : request.headers.authorization === `Basic ${btoa('capk:hush%2Fclient')}`
    if (!isClient) return [401, {error: 'invalid_client'}]
    grants.delete(token)
    const successor = refreshToken(grant.user, grant.secretIn)
    return [200, {access_token: 'unused', id_token: idToken(grant.user), refresh_token: successor}]
  }
  const server = https.createServer(await authority.serving(), async (request, reply) => {
    const [status, body] = await answer(request)
    reply.writeHead(status, {'content-type': 'application/json'}).end(JSON.stringify(body))
  })
  const url = `https://127.0.0.1:${await serve(server)}`
  return {url, ca: authority.cert, idToken, refreshToken, isUnspent: (token: string) => grants.has(token)}
}
