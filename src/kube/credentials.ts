import {readFile} from 'node:fs/promises'
import type {OutgoingHttpHeaders} from 'node:http'
import {explain} from '../model/failure.js'
import {Sensitive} from '../model/sensitive.js'
import type {ClientCertificate, Endpoint, Identity, Impersonation} from './endpoint.js'
import {KubeconfigError} from './errors.js'
import {type IssuedCredential, runExecPlugin} from './exec-plugin.js'

const TOKEN_FILE_REREAD_MS = 60_000

/** Who we are, for one request. */
export interface Proof {
  readonly headers: OutgoingHttpHeaders
  readonly certificate?: ClientCertificate
  readonly expiresAt?: number
}

async function readTokenFile(path: string): Promise<IssuedCredential> {
  const token = await readFile(path, 'utf8').catch((error: NodeJS.ErrnoException) => {
    const cause = `The token file ${path} cannot be read (${error.code}).`
    throw new KubeconfigError('bad-kubeconfig', cause, 'Check tokenFile in the kubeconfig.')
  })
  return {token: Sensitive.of(token.trim()), expiresAt: Date.now() + TOKEN_FILE_REREAD_MS}
}

function oidcIssuer(settings: NonNullable<Identity['oidc']>): () => Promise<IssuedCredential> {
  // The library keeps refreshed tokens in this object.
  const config = Object.fromEntries(
    Object.entries(settings).map(([name, value]) => [name, value.revealText()]),
  )
  return async () => {
    const {OpenIDConnectAuth} = await import('@kubernetes/client-node/dist/oidc_auth.js')
    try {
      const user = {name: 'oidc', authProvider: {name: 'oidc', config}}
      await new OpenIDConnectAuth().applyAuthentication(user, {headers: {}})
      const token = config['id-token'] ?? ''
      return {token: Sensitive.of(token), expiresAt: OpenIDConnectAuth.expirationFromToken(token) * 1000}
    } catch (error) {
      const cause = `The OIDC token cannot be renewed (${error instanceof SyntaxError ? 'malformed' : explain(error)}).`
      throw new KubeconfigError('bad-kubeconfig', cause, 'Log in again.')
    }
  }
}

function issuerOf(identity: Identity, signal: AbortSignal): (() => Promise<IssuedCredential>) | undefined {
  const {tokenFile, token, basic, certificate, exec, oidc} = identity
  if (tokenFile) return () => readTokenFile(tokenFile)
  if (token || basic) return undefined
  if (exec && !certificate) return () => runExecPlugin(exec, signal)
  return oidc && oidcIssuer(oidc)
}

/** Go reads a header's bytes as UTF-8; Node writes one byte for each character. */
function headerValue(text: string, what: string): string {
  if (/\p{Cc}/u.test(text)) {
    throw new KubeconfigError('bad-kubeconfig', `${what} contains a control character.`, 'Remove it.')
  }
  return Buffer.from(text).toString('latin1')
}

function impersonationHeaders(as: Impersonation | undefined): OutgoingHttpHeaders {
  if (!as?.user) return {}
  const value = (text: string): string => headerValue(text, 'A name to impersonate')
  const extra = Object.entries(as.extra).map(([name, values]) => [
    `impersonate-extra-${encodeURIComponent(name).toLowerCase()}`,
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
  private readonly issue: (() => Promise<IssuedCredential>) | undefined
  private current?: Proof
  private fetching?: Promise<Proof>

  constructor(
    private readonly endpoint: Endpoint,
    closed: AbortSignal,
  ) {
    this.issue = issuerOf(endpoint.identity, closed)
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
    if (this.issue && this.current === proof) this.current = undefined
    return this.issue !== undefined
  }

  private async fetch(): Promise<Proof> {
    const {identity, impersonation} = this.endpoint
    const {
      token = identity.token,
      certificate = identity.certificate,
      expiresAt,
    } = (await this.issue?.()) ?? {}
    const headers = impersonationHeaders(impersonation)
    if (token) headers.authorization = `Bearer ${headerValue(token.revealText(), 'The token')}`
    else if (identity.basic) headers.authorization = `Basic ${identity.basic.revealBase64()}`
    this.current = {headers, certificate, expiresAt}
    return this.current
  }
}
