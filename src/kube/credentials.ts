import {createPrivateKey, X509Certificate} from 'node:crypto'
import {statSync} from 'node:fs'
import type {OutgoingHttpHeaders} from 'node:http'
import {Sensitive} from '../model/sensitive.js'
import type {ClientCertificate, Endpoint, Identity, Impersonation, IssuedCredential} from './endpoint.js'
import {KubeconfigError} from './errors.js'
import {runExecPlugin} from './exec-plugin.js'
import {readTextFile, Unusable} from './kubeconfig/files.js'
import {Login} from './logins.js'

const FILE_REREAD_MS = 60_000
const EXPIRED_REREAD_MS = 1000

/** Who we are, for one request. */
export interface Proof {
  readonly headers: OutgoingHttpHeaders
  readonly certificate?: ClientCertificate
  readonly expiresAt?: number
}

/** As in kubectl, the token from before stands in while the file is missing or empty, as in mid-rotation. */
function readTokenFile(path: string, before: Sensitive | undefined): IssuedCredential {
  const expiresAt = Date.now() + FILE_REREAD_MS
  try {
    const token = readTextFile(path).trim()
    if (token === '') throw new Unusable('is empty')
    return {token: Sensitive.of(token), expiresAt}
  } catch (error) {
    if (!(error instanceof Unusable)) throw error
    if (before) return {token: before, expiresAt}
    const next = error.next ?? 'Check tokenFile in the kubeconfig.'
    throw new KubeconfigError('bad-kubeconfig', `The token file ${path} ${error.message}.`, next)
  }
}

/** The pair from before stands in while the files are missing or do not match, as in mid-rotation. */
function readCertificateFiles(
  files: NonNullable<Identity['certificateFiles']>,
  before: ClientCertificate,
): IssuedCredential {
  const now = Date.now()
  try {
    // A pipe can be read only once.
    const reread = (path?: string): Buffer | undefined =>
      path && statSync(path).isFile() ? Buffer.from(readTextFile(path)) : undefined
    const cert = reread(files.cert) ?? before.cert
    const key = reread(files.key) ?? before.key.revealBytes()
    const leaf = new X509Certificate(cert)
    if (leaf.checkPrivateKey(createPrivateKey(key))) {
      const leftMs = Math.max(Date.parse(leaf.validTo) - now, EXPIRED_REREAD_MS)
      return {certificate: {cert, key: Sensitive.of(key)}, expiresAt: now + Math.min(leftMs, FILE_REREAD_MS)}
    }
  } catch {
    // If the pair from before is no good either, the handshake says so.
  }
  return {certificate: before, expiresAt: now + EXPIRED_REREAD_MS}
}

/** Go reads a header's bytes as UTF-8; Node writes one byte for each character. */
function headerValue(text: string, what: string): string {
  if (/\p{Cc}/u.test(text)) {
    throw new KubeconfigError('bad-kubeconfig', `${what} contains a control character.`, 'Remove it.')
  }
  return Buffer.from(text).toString('latin1')
}

/** The server unescapes it, and `encodeURIComponent` leaves brackets that no header's name may hold. */
function headerName(text: string): string {
  return encodeURIComponent(text).replaceAll('(', '%28').replaceAll(')', '%29').toLowerCase()
}

function impersonationHeaders(as: Impersonation | undefined): OutgoingHttpHeaders {
  if (!as?.user) return {}
  const value = (text: string): string => headerValue(text, 'A name to impersonate')
  const extra = Object.entries(as.extra).map(([name, values]) => [
    `impersonate-extra-${headerName(name)}`,
    values.map(value),
  ])
  return {
    'impersonate-user': value(as.user),
    ...(as.uid && {'impersonate-uid': value(as.uid)}),
    ...(as.groups.length > 0 && {'impersonate-group': as.groups.map(value)}),
    ...Object.fromEntries(extra),
  }
}

/** One server's credentials: fetched once for all requests, and again when they expire or are rejected. */
export class Credentials {
  private readonly login?: Login
  private issued?: IssuedCredential
  private certificate?: ClientCertificate
  private current?: Proof
  private fetching?: Promise<Proof>

  constructor(
    private readonly endpoint: Endpoint,
    private readonly closed: AbortSignal,
  ) {
    const {tokenFile, token, basic, certificate, exec, oidc} = endpoint.identity
    // As in kubectl, a plugin runs only where nothing else is given.
    const settings = tokenFile || token || basic ? undefined : (oidc ?? (certificate ? undefined : exec))
    this.certificate = certificate
    this.login = settings && Login.for(settings)
  }

  async proof(): Promise<Proof> {
    if (this.current && Date.now() < (this.current.expiresAt ?? Infinity)) return this.current
    this.fetching ??= this.fetch().finally(() => {
      this.fetching = undefined
    })
    return this.fetching
  }

  /** Says whether asking again could give a better proof than the one that was rejected. */
  reject(proof: Proof): boolean {
    const {tokenFile, certificateFiles} = this.endpoint.identity
    const isRenewable = Boolean(this.login || tokenFile || certificateFiles)
    if (isRenewable && this.current === proof) {
      this.current = undefined
      this.login?.forget(this.issued)
    }
    return isRenewable
  }

  private async issue(): Promise<IssuedCredential | undefined> {
    const {closed} = this
    const {tokenFile, token, exec, oidc} = this.endpoint.identity
    if (tokenFile) return readTokenFile(tokenFile, this.issued?.token ?? token)
    if (oidc)
      return this.login?.credential(
        async () => (await import('./oidc.js')).oidcCredential(oidc, closed),
        closed,
      )
    return exec && this.login?.credential(() => runExecPlugin(exec, closed), closed)
  }

  private async fetch(): Promise<Proof> {
    const {identity, impersonation} = this.endpoint
    this.issued = await this.issue()
    const onDisk =
      identity.certificateFiles &&
      this.certificate &&
      readCertificateFiles(identity.certificateFiles, this.certificate)
    this.certificate = onDisk?.certificate ?? this.certificate
    const {token = identity.token, certificate = this.certificate} = this.issued ?? {}
    const expiresAt = Math.min(this.issued?.expiresAt ?? Infinity, onDisk?.expiresAt ?? Infinity)
    const headers = impersonationHeaders(impersonation)
    if (token) headers.authorization = `Bearer ${headerValue(token.revealText(), 'The token')}`
    else if (identity.basic) headers.authorization = `Basic ${identity.basic.revealBase64()}`
    this.current = {headers, certificate, expiresAt}
    return this.current
  }
}
