import {readFileSync} from 'node:fs'
import {resolve} from 'node:path'
import {Sensitive} from '../../model/sensitive.js'
import type {ClientCertificate, Endpoint, ExecPlugin, Identity, Impersonation} from '../endpoint.js'
import {type Fields, Unusable} from './document.js'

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
function pemOf(fields: Fields, name: string): Buffer | undefined {
  const inline = fields.text(`${name}-data`)
  const file = fields.text(name)
  if (!inline && !file) return undefined
  const path = resolve(fields.folder, file ?? '')
  let pem: Buffer
  try {
    pem = inline ? Buffer.from(inline, 'base64') : readFileSync(path)
  } catch {
    throw new Unusable(`has a ${name}, ${path}, that cannot be read`)
  }
  if (!pem.includes('-----BEGIN '))
    throw new Unusable(`has a ${name}${inline ? '-data' : ''} that is not PEM`)
  return pem
}

function certificateOf(user: Fields): ClientCertificate | undefined {
  const cert = pemOf(user, 'client-certificate')
  const key = pemOf(user, 'client-key')
  if (cert && !key) throw new Unusable('has a client certificate without its key')
  return cert && key && {cert, key: Sensitive.of(key)}
}

function execOf(exec: Fields, cluster: Fields): ExecPlugin {
  const command = exec.text('command')
  const apiVersion = exec.text('apiVersion')
  if (!command || !apiVersion) throw new Unusable('has an exec plugin without a command or an apiVersion')
  const extension = cluster
    .children('extensions')
    .find((entry) => entry.text('name') === 'client.authentication.k8s.io/exec')
  return {
    apiVersion,
    command: /[\\/]/.test(command) ? resolve(exec.folder, command) : command,
    args: exec.texts('args'),
    env: Object.fromEntries(
      exec
        .children('env')
        .map((entry) => [entry.text('name') ?? '', Sensitive.of(entry.text('value') ?? '')]),
    ),
    installHint: exec.text('installHint'),
    interactiveMode: exec.text('interactiveMode') ?? 'IfAvailable',
    cluster: exec.flag('provideClusterInfo')
      ? {
          server: cluster.text('server'),
          'tls-server-name': cluster.text('tls-server-name'),
          'insecure-skip-tls-verify': cluster.flag('insecure-skip-tls-verify') || undefined,
          'certificate-authority-data': pemOf(cluster, 'certificate-authority')?.toString('base64'),
          'proxy-url': cluster.text('proxy-url'),
          config: extension?.raw('extension') ?? null,
        }
      : undefined,
  }
}

function oidcOf(provider: Fields): Identity['oidc'] {
  if (provider.text('name') !== 'oidc') {
    throw new Unusable(
      `uses the auth-provider "${provider.text('name')}", which kubectl has replaced by exec plugins`,
    )
  }
  const config = provider.child('config')
  return Object.fromEntries(config.names().map((name) => [name, Sensitive.of(config.text(name) ?? '')]))
}

function identityOf(user: Fields, cluster: Fields): Identity {
  const tokenFile = user.text('tokenFile')
  const username = user.text('username')
  return {
    token: sensitive(user.text('token')?.trim()),
    tokenFile: tokenFile && resolve(user.folder, tokenFile),
    basic: sensitive(username && `${username}:${user.text('password') ?? ''}`),
    certificate: certificateOf(user),
    exec: user.has('exec') ? execOf(user.child('exec'), cluster) : undefined,
    oidc: user.has('auth-provider') ? oidcOf(user.child('auth-provider')) : undefined,
  }
}

function impersonationOf(user: Fields): Impersonation {
  const extra = user.child('as-user-extra')
  const groups = user.texts('as-groups')
  if (groups.length > 0 && !user.has('as')) throw new Unusable('impersonates a group without a user (--as)')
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
  return {
    server,
    ca: pemOf(cluster, 'certificate-authority'),
    tlsServerName: cluster.text('tls-server-name'),
    insecure: cluster.flag('insecure-skip-tls-verify'),
    proxyUrl: sensitive(proxyUrl),
    disableCompression: cluster.flag('disable-compression'),
    // As in kubectl, credentials never travel in the clear.
    identity: server.startsWith('https:') ? identityOf(user, cluster) : {},
    impersonation: impersonationOf(user),
  }
}
