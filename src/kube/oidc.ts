import {parseJson} from '../model/json.js'
import {isRecord} from '../model/object.js'
import {Sensitive} from '../model/sensitive.js'
import {childController} from './abort.js'
import type {Endpoint, IssuedCredential, OidcLogin} from './endpoint.js'
import {KubeconfigError, NetworkError} from './errors.js'
import {dialDirectly} from './http/dial.js'
import {type HttpRequest, readBody} from './http/exchange.js'
import {livenessFrom} from './http/http2-connection.js'
import {proxyFor, throughProxy} from './http/proxy.js'
import {Transport} from './http/transport.js'
import {savedTokens, saveTokens} from './kubeconfig/saved-tokens.js'

/** As in kubectl, for clocks that disagree. */
const EARLY_MS = 10_000
const TIMEOUT_MS = 30_000

type Settings = Readonly<Record<string, string | undefined>>

interface Answer {
  readonly status: number
  readonly body: Readonly<Record<string, unknown>>
}

function failure(why: string, next = 'Log in again.'): KubeconfigError {
  return new KubeconfigError('bad-kubeconfig', `The OIDC token cannot be renewed: ${why}.`, next)
}

function credentialOf(token: string): Required<Omit<IssuedCredential, 'certificate'>> {
  const claims = parseJson(Buffer.from(token.split('.')[1] ?? '', 'base64url').toString())
  const expiry = isRecord(claims) ? Number(claims.exp) || 0 : 0
  return {token: Sensitive.of(token), expiresAt: expiry * 1000 - EARLY_MS}
}

/** One request to the issuer, under its own certificate authority and the environment's proxy. */
async function ask({ca}: OidcLogin, address: unknown, request: Omit<HttpRequest, 'path'>): Promise<Answer> {
  const url = URL.parse(String(address))
  if (!url || !/^https?:$/.test(url.protocol)) throw failure('its issuer has no HTTP or HTTPS address')
  const endpoint: Endpoint = {server: url.origin, ca, identity: {}}
  const proxy = proxyFor(endpoint, process.env)
  const dial = proxy ? throughProxy(proxy, dialDirectly, endpoint) : dialDirectly
  const transport = new Transport(endpoint, undefined, dial, livenessFrom(process.env))
  const call = childController(request.signal)
  const timer = setTimeout(() => call.abort(new NetworkError('timeout', 'it gave no answer')), TIMEOUT_MS)
  try {
    const response = await transport.send({...request, path: url.pathname + url.search, signal: call.signal})
    const body = parseJson(await readBody(response))
    return {status: response.status, body: isRecord(body) ? body : {}}
  } catch (error) {
    request.signal.throwIfAborted()
    throw failure(
      `${url.host} cannot be reached (${NetworkError.from(error).detail})`,
      'Check idp-issuer-url and idp-certificate-authority in the kubeconfig.',
    )
  } finally {
    clearTimeout(timer)
    call.abort()
    transport.close()
  }
}

async function refresh(
  login: OidcLogin,
  settings: Settings,
  signal: AbortSignal,
): Promise<Record<string, string>> {
  const {'client-id': id = '', 'client-secret': secret = '', 'refresh-token': refreshToken = ''} = settings
  const accept = 'application/json'
  const wellKnown = `${settings['idp-issuer-url']?.replace(/\/$/, '')}/.well-known/openid-configuration`
  const discovery = await ask(login, wellKnown, {method: 'GET', headers: {accept}, signal})
  const {token_endpoint: address} = discovery.body
  if (discovery.status !== 200 || !address)
    throw failure(`its issuer names no token endpoint (HTTP ${discovery.status})`, 'Check idp-issuer-url.')
  const post = (fields: object, headers = {}): Promise<Answer> => {
    const body = String(
      new URLSearchParams({grant_type: 'refresh_token', refresh_token: refreshToken, ...fields}),
    )
    const form = {'content-type': 'application/x-www-form-urlencoded', 'content-length': body.length}
    return ask(login, address, {method: 'POST', headers: {accept, ...form, ...headers}, body, signal})
  }
  // Issuers want the client's secret in a header or in the form, and kubectl tries them in this order.
  const basic = btoa(`${encodeURIComponent(id)}:${encodeURIComponent(secret)}`)
  let answer = await post({}, {authorization: `Basic ${basic}`})
  if (answer.status !== 200) answer = await post({client_id: id, ...(secret && {client_secret: secret})})
  const {id_token: idToken, refresh_token: next, error} = answer.body
  // Only the standard's short codes are shown, since a description may quote the token.
  const code = typeof error === 'string' && /^[a-z]+(_[a-z]+)+$/.test(error) ? error : `HTTP ${answer.status}`
  if (answer.status !== 200) throw failure(`its issuer refused (${code})`)
  if (typeof idToken !== 'string')
    throw failure('its issuer sent no id_token', 'Log in with the scope openid.')
  return {'id-token': idToken, 'refresh-token': typeof next === 'string' && next ? next : refreshToken}
}

/** The tokens of logins whose kubeconfig cannot keep them, such as a pipe. */
const renewed = new WeakMap<OidcLogin, Record<string, string>>()

/** The ID token, renewed first if it has expired. */
export async function oidcCredential(login: OidcLogin, signal: AbortSignal): Promise<IssuedCredential> {
  const settings: Settings = {
    ...Object.fromEntries(Object.entries(login.settings).map(([name, value]) => [name, value.revealText()])),
    ...renewed.get(login),
    ...savedTokens(login),
  }
  const current = credentialOf(settings['id-token'] ?? '')
  if (Date.now() < current.expiresAt) return current
  if (!settings['refresh-token']) throw failure('the kubeconfig has no refresh-token')
  // Many issuers take a refresh token only once, so it is not spent unless its successor can be kept.
  await saveTokens(login)
  const tokens = await refresh(login, settings, signal)
  renewed.set(login, tokens)
  await saveTokens(login, tokens)
  return credentialOf(tokens['id-token'] ?? '')
}
