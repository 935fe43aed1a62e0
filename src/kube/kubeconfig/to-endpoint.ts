import {resolve} from 'node:path'
import {Sensitive} from '../../model/sensitive.js'
import type {
  ClientCertificate,
  Endpoint,
  ExecPlugin,
  Identity,
  Impersonation,
  OidcLogin,
} from '../endpoint.js'
import {type Fields, Unusable} from './document.js'
import {readTextFile, textOf} from './files.js'

/** Each with its default `interactiveMode`, if it has one. */
const EXEC_VERSIONS = new Map([
  ['client.authentication.k8s.io/v1', undefined],
  ['client.authentication.k8s.io/v1beta1', 'IfAvailable'],
])

function sensitive(text: string | undefined): Sensitive | undefined {
  return text === undefined ? undefined : Sensitive.of(text)
}

function serverOf(cluster: Fields): string {
  const text = cluster.text('server')?.trim()
  if (!text) throw new Unusable('names no server')
  const url = URL.parse(text.includes('://') ? text : `https://${text}`)
  if (!url || !/^https?:$/.test(url.protocol))
    throw new Unusable('has a server that is not an HTTP or HTTPS URL')
  return url.origin + url.pathname.replace(/\/+$/, '')
}

/** PEM given inline as `<name>-data`, or as a file in `<name>`. */
function pemOf(fields: Fields, name: string, folder = fields.home.folder): Buffer | undefined {
  const inline = fields.text(`${name}-data`)
  const file = fields.text(name)
  if (!inline && !file) return undefined
  if (inline && file) throw new Unusable(`has both ${name} and ${name}-data`, 'Keep one of them.')
  const path = resolve(folder, file ?? '')
  try {
    const pem = inline ? textOf(Buffer.from(inline, 'base64')) : readTextFile(path)
    if (pem.includes('-----BEGIN ')) return Buffer.from(pem)
    throw new Unusable('is not PEM')
  } catch (error) {
    if (!(error instanceof Unusable)) throw error
    throw new Unusable(
      inline ? `has a ${name}-data that is not PEM` : `has a ${name}, ${path}, that ${error.message}`,
    )
  }
}

function certificateOf(user: Fields): ClientCertificate | undefined {
  const cert = pemOf(user, 'client-certificate')
  const key = cert && pemOf(user, 'client-key')
  if (cert && !key) throw new Unusable('has a client certificate without its key')
  return cert && key && {cert, key: Sensitive.of(key)}
}

function certificateFilesOf(user: Fields): Identity['certificateFiles'] {
  const [cert, key] = ['client-certificate', 'client-key'].map((name) => {
    const file = user.text(name)
    return file ? resolve(user.home.folder, file) : undefined
  })
  return cert ? {cert, key} : undefined
}

function execOf(exec: Fields, cluster: Fields): ExecPlugin {
  const command = exec.text('command')
  const apiVersion = exec.text('apiVersion')
  if (!command || !apiVersion) throw new Unusable('has an exec plugin without a command or an apiVersion')
  if (!EXEC_VERSIONS.has(apiVersion)) {
    const next = `Use ${[...EXEC_VERSIONS.keys()].join(' or ')}.`
    throw new Unusable('has an exec plugin of an apiVersion that kubectl does not support', next)
  }
  const interactiveMode = exec.text('interactiveMode') ?? EXEC_VERSIONS.get(apiVersion) ?? ''
  if (!/^(Never|IfAvailable|Always)$/.test(interactiveMode))
    throw new Unusable(
      'has an exec plugin without a valid interactiveMode',
      'Set it to Never, IfAvailable or Always.',
    )
  const extension = cluster
    .children('extensions')
    .find((entry) => entry.text('name') === 'client.authentication.k8s.io/exec')
  return {
    apiVersion,
    command: /[\\/]/.test(command) ? resolve(exec.home.folder, command) : command,
    args: exec.texts('args'),
    env: Object.fromEntries(
      exec
        .children('env')
        .map((entry) => [entry.text('name') ?? '', Sensitive.of(entry.text('value') ?? '')]),
    ),
    installHint: exec.text('installHint'),
    interactiveMode,
    cluster: exec.flag('provideClusterInfo')
      ? {
          server: cluster.text('server'),
          'tls-server-name': cluster.text('tls-server-name'),
          'insecure-skip-tls-verify': cluster.flag('insecure-skip-tls-verify') || undefined,
          'certificate-authority-data': pemOf(cluster, 'certificate-authority')?.toString('base64'),
          'proxy-url': cluster.text('proxy-url'),
          'disable-compression': cluster.flag('disable-compression') || undefined,
          config: extension?.raw('extension') ?? null,
        }
      : undefined,
  }
}

function oidcOf(provider: Fields): OidcLogin {
  if (provider.text('name') !== 'oidc') {
    throw new Unusable(
      `uses the auth-provider "${provider.text('name')}", which kubectl has replaced by exec plugins`,
    )
  }
  const config = provider.child('config')
  const missing = ['idp-issuer-url', 'client-id'].find((name) => !config.has(name))
  if (missing) throw new Unusable(`has an OIDC auth-provider without ${missing}`)
  const hasInlineCa = config.has('idp-certificate-authority-data')
  return {
    settings: Object.fromEntries(config.names().map((name) => [name, Sensitive.of(config.text(name) ?? '')])),
    // Unlike every other path, kubectl takes this one from the working folder.
    ca: pemOf(
      config.with(hasInlineCa ? {'idp-certificate-authority': ''} : {}),
      'idp-certificate-authority',
      '.',
    ),
    file: provider.home.file ?? '',
    user: provider.home.entry ?? '',
  }
}

function identityOf(user: Fields, cluster: Fields): Identity {
  const tokenFile = user.text('tokenFile')
  const username = user.text('username')
  const clash = (what: string): Unusable => new Unusable(`has a user with both ${what}`, 'Keep one of them.')
  if (user.has('token') && (username || user.has('password')))
    throw clash('a token and a username or password')
  if (user.has('exec') && user.has('auth-provider')) throw clash('exec and auth-provider')
  return {
    token: sensitive(user.text('token')?.trim()),
    tokenFile: tokenFile && resolve(user.home.folder, tokenFile),
    basic: sensitive(username && `${username}:${user.text('password') ?? ''}`),
    certificate: certificateOf(user),
    certificateFiles: certificateFilesOf(user),
    exec: user.has('exec') ? execOf(user.child('exec'), cluster) : undefined,
    oidc: user.has('auth-provider') ? oidcOf(user.child('auth-provider')) : undefined,
  }
}

function impersonationOf(user: Fields): Impersonation {
  const extra = user.child('as-user-extra')
  const groups = user.texts('as-groups')
  if (!user.has('as') && (groups.length > 0 || user.has('as-uid') || extra.names().length > 0))
    throw new Unusable('impersonates a group, a UID or extra fields without a user', 'Add --as.')
  return {
    user: user.text('as'),
    uid: user.text('as-uid'),
    groups,
    extra: Object.fromEntries(extra.names().map((name) => [name, extra.texts(name)])),
  }
}

export function toEndpoint(cluster: Fields, user: Fields): Endpoint {
  const server = serverOf(cluster)
  const proxyUrl = cluster.text('proxy-url')
  if (proxyUrl && !/^(https?|socks5):$/.test(URL.parse(proxyUrl)?.protocol ?? '')) {
    throw new Unusable('has a proxy-url that is not an http, https or socks5 URL')
  }
  const ca = pemOf(cluster, 'certificate-authority')
  const insecure = cluster.flag('insecure-skip-tls-verify')
  if (ca && insecure && server.startsWith('https:'))
    throw new Unusable('has both a certificate authority and insecure-skip-tls-verify', 'Keep one of them.')
  return {
    server,
    ca,
    tlsServerName: cluster.text('tls-server-name'),
    insecure,
    proxyUrl: sensitive(proxyUrl),
    disableCompression: cluster.flag('disable-compression'),
    // As in kubectl, credentials never travel in the clear.
    identity: server.startsWith('https:') ? identityOf(user, cluster) : {},
    impersonation: impersonationOf(user),
  }
}
