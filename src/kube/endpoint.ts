import type {Sensitive} from '../model/sensitive.js'

export interface ExecPlugin {
  readonly apiVersion: string
  readonly command: string
  readonly args: readonly string[]
  readonly env: Readonly<Record<string, Sensitive>>
  readonly installHint?: string
  readonly interactiveMode: string
  /** For tab completion: it gets no terminal, its words are dropped, and all that it started ends with it. */
  readonly isUnattended?: boolean
  /** What the plugin is told about the cluster, where it asks for that. */
  readonly cluster?: Readonly<Record<string, unknown>>
}

export interface ClientCertificate {
  readonly cert: Buffer
  readonly key: Sensitive
}

/** A user's `auth-provider` named `oidc`. */
export interface OidcLogin {
  readonly settings: Readonly<Record<string, Sensitive>>
  /** The issuer's certificate authority. */
  readonly ca?: Buffer
  /** The kubeconfig and its user, where renewed tokens are saved. */
  readonly file: string
  readonly user: string
}

export interface IssuedCredential {
  readonly token?: Sensitive
  readonly certificate?: ClientCertificate
  readonly expiresAt?: number
}

export interface Identity {
  readonly token?: Sensitive
  readonly tokenFile?: string
  /** `user:password`. */
  readonly basic?: Sensitive
  readonly certificate?: ClientCertificate
  /** Where `certificate` was read from, unless it was given inline. */
  readonly certificateFiles?: {readonly cert: string; readonly key?: string}
  readonly exec?: ExecPlugin
  readonly oidc?: OidcLogin
}

export interface Impersonation {
  readonly user?: string
  readonly uid?: string
  readonly groups: readonly string[]
  readonly extra: Readonly<Record<string, readonly string[]>>
}

/** Everything needed to talk to one API server. */
export interface Endpoint {
  /** Without user information or a trailing slash. It may have a path prefix. */
  readonly server: string
  readonly ca?: Buffer
  readonly tlsServerName?: string
  readonly insecure?: boolean
  /** It can hold a password. */
  readonly proxyUrl?: Sensitive
  readonly disableCompression?: boolean
  readonly identity: Identity
  readonly impersonation?: Impersonation
}

export interface HostPort {
  /** An IPv6 address comes without brackets. */
  readonly host: string
  readonly port: number
}

const DEFAULT_PORTS: Readonly<Record<string, number>> = {
  'https:': 443,
  'http:': 80,
  'socks5:': 1080,
  'socks5h:': 1080,
}

export function hostPortOf(url: URL): HostPort {
  return {host: url.hostname.replace(/^\[|\]$/g, ''), port: Number(url.port || DEFAULT_PORTS[url.protocol])}
}

export function hostPortText({host, port}: HostPort): string {
  return host.includes(':') ? `[${host}]:${port}` : `${host}:${port}`
}
