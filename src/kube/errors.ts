import {CLUSTER_API_GROUP} from '../model/cluster-api.js'
import {explain, Failure, sentence} from '../model/failure.js'
import {isRecord} from '../model/object.js'
import {maskText} from '../model/secret-text.js'
import {type Unknown, unknown} from '../model/seen.js'
import {listOf, number, shaped, text} from '../model/shape.js'
import {capitalized} from '../model/text.js'
import {maskStatus} from './masked-status.js'

/** The body of a Kubernetes error, and of an ERROR event in a watch. */
export interface Status {
  readonly code?: number
  readonly reason?: string
  readonly message?: string
  readonly details?: {
    readonly name?: string
    readonly kind?: string
    readonly retryAfterSeconds?: number
    readonly causes?: readonly {
      readonly reason?: string
      readonly message?: string
      readonly field?: string
    }[]
  }
}

const CAUSE = shaped({}, {reason: text, message: text, field: text})
export const isStatus = shaped(
  {},
  {
    code: number,
    reason: text,
    message: text,
    details: shaped({}, {name: text, kind: text, retryAfterSeconds: number, causes: listOf(CAUSE)}),
  },
)

export type ApiErrorKind =
  | 'unauthorized'
  | 'forbidden'
  /** The server knows the kind and names the missing object. */
  | 'not-found'
  /** The path means nothing to the server, so the answer says nothing about any object. */
  | 'unknown-path'
  | 'already-exists'
  | 'conflict'
  | 'gone'
  | 'invalid'
  | 'throttled'
  | 'server'

const KIND_BY_CODE: Readonly<Record<number, ApiErrorKind>> = {
  400: 'invalid',
  401: 'unauthorized',
  403: 'forbidden',
  409: 'conflict',
  410: 'gone',
  422: 'invalid',
  429: 'throttled',
}

function kindOf(code: number, status: Status): ApiErrorKind {
  if (code === 404) {
    const namesObject = status.details?.name && !status.message?.startsWith('the server could not find')
    return namesObject ? 'not-found' : 'unknown-path'
  }
  return status.reason === 'AlreadyExists' ? 'already-exists' : (KIND_BY_CODE[code] ?? 'server')
}

/** What was tried, and where: `list secrets in team-a` on `the management cluster`. */
export interface Attempt {
  readonly doing: string
  readonly cluster: string
}

const NEXT_STEP: Partial<Record<ApiErrorKind, string>> = {
  unauthorized: 'Log in again, or renew the credentials in its kubeconfig.',
  forbidden: 'Ask for that right, or use credentials that have it.',
}

const FAILED_CONVERSION = /conversion webhook for ([^\s/]{1,253})\//

/** Who serves the webhooks of an API group. */
export function controllerOf(group: string): string {
  return group === CLUSTER_API_GROUP ? "Cluster API's core controller" : `The controller of ${group}`
}

function webhookAdvice({message = ''}: Status): string | undefined {
  const [, group] = FAILED_CONVERSION.exec(message) ?? []
  if (group) return `${controllerOf(group)} is down, or the API server cannot reach it. Check its pod.`
  return message.includes('failed calling webhook')
    ? 'The controller that serves this webhook is down, or the API server cannot reach it. Check its pod.'
    : undefined
}

/** Far more than a person reads. The whole message stays in `status`. */
const LONGEST_MESSAGE = 8192

/** The server answered, with a refusal. */
export class ApiError extends Failure {
  readonly kind: ApiErrorKind

  constructor(
    readonly code: number,
    readonly status: Status,
    {doing, cluster}: Attempt,
    readonly retryAfterMs?: number,
  ) {
    const kind = kindOf(code, status)
    const cause =
      kind === 'unauthorized'
        ? 'the credentials were rejected'
        : code >= 300 && code < 400
          ? `it answered with a redirect (HTTP ${code}), which is never followed`
          : status.message?.slice(0, LONGEST_MESSAGE) || `HTTP ${code}`
    // RBAC's own sentence starts by repeating the object.
    const brief = cause.replace(/^.*? is forbidden: (?=User )/, 'forbidden: ')
    super(sentence(`Cannot ${doing} on ${cluster}: ${brief}`), webhookAdvice(status) ?? NEXT_STEP[kind])
    this.kind = kind
  }
}

export function isApiError(error: unknown, ...kinds: ApiErrorKind[]): error is ApiError {
  return error instanceof ApiError && kinds.includes(error.kind)
}

export function isConversionFailure(error: unknown): boolean {
  return error instanceof ApiError && FAILED_CONVERSION.test(error.status.message ?? '')
}

const LONGEST_QUOTE = 300
const LONGEST_STATUS = 2 ** 20

/** Proxies, and servers without the kind, answer in plain text or HTML. */
export function parseStatus(body: string): Status {
  try {
    const parsed: unknown = JSON.parse(body.slice(0, LONGEST_STATUS))
    if (isRecord(parsed) && parsed.kind === 'Status' && isStatus(parsed)) return maskStatus(parsed)
  } catch {
    return {message: maskText(body.slice(0, LONGEST_STATUS).trim()).slice(0, LONGEST_QUOTE)}
  }
  return {}
}

/** Fresh and complete discovery does not list the kind. */
export class NotServed extends Failure {
  constructor(resource: string, cluster: string) {
    super(
      `${capitalized(cluster)} does not serve ${resource}.`,
      'Check that this is the right cluster, and that the CRD is installed.',
    )
  }
}

export type NetworkFault = 'dns' | 'refused' | 'no-route' | 'timeout' | 'tls' | 'reset' | 'malformed'

const FAULT_BY_CODE: Readonly<Record<string, readonly [NetworkFault, string]>> = {
  ENOTFOUND: ['dns', 'its name does not resolve'],
  EAI_AGAIN: ['dns', 'its name does not resolve'],
  ECONNREFUSED: ['refused', 'the connection was refused'],
  EHOSTUNREACH: ['no-route', 'there is no route to it'],
  ENETUNREACH: ['no-route', 'there is no route to it'],
  ETIMEDOUT: ['timeout', 'the connection timed out'],
  ECONNRESET: ['reset', 'the connection was cut'],
  EPIPE: ['reset', 'the connection was cut'],
}
const TLS_CODE = /^(ERR_TLS|ERR_SSL|ERR_OSSL|EPROTO$|UNABLE_TO)|CERT/

/** No usable answer came. A write may or may not have happened. */
export class NetworkError extends Failure {
  constructor(
    readonly fault: NetworkFault,
    readonly detail: string,
    server?: string,
    next = fault === 'tls'
      ? "Check the kubeconfig's certificate authority and tls-server-name."
      : 'Check that it is up and can be reached from here.',
  ) {
    super(sentence(server ? `Cannot reach ${server}: ${detail}` : detail), next)
  }

  static from(error: unknown): NetworkError {
    if (error instanceof NetworkError) return error
    const code = isRecord(error) ? String(error.code) : ''
    const message = error instanceof Error ? error.message : String(error)
    // OpenSSL's message is a dump of source lines; its reason is the readable part.
    const tlsReason = isRecord(error) && typeof error.reason === 'string' ? error.reason : message
    const [fault, detail] =
      FAULT_BY_CODE[code] ?? (TLS_CODE.test(code) ? ['tls', `TLS failed: ${tlsReason}`] : ['reset', message])
    return new NetworkError(fault, detail)
  }

  /** The same fault, naming the server. */
  at(server: string): NetworkError {
    return new NetworkError(this.fault, this.detail, server, this.next)
  }
}

export type KubeconfigFault = 'no-kubeconfig' | 'bad-kubeconfig' | 'unsafe-kubeconfig'

/** There are no usable credentials for a cluster. */
export class KubeconfigError extends Failure {
  constructor(
    readonly fault: KubeconfigFault,
    ...failure: ConstructorParameters<typeof Failure>
  ) {
    super(...failure)
  }
}

/** A fact that something else depends on is unknown. */
export class UnknownFact extends Failure {
  constructor(readonly fact: Unknown) {
    super(fact.message)
  }
}

/** A failed read as a fact. Bugs and cancellations are thrown on. */
export function asUnknown(error: unknown): Unknown {
  if (!(error instanceof Failure)) throw error
  if (error instanceof UnknownFact) return error.fact
  const message = explain(error)
  if (error instanceof NotServed) return unknown('not-served', message)
  if (error instanceof KubeconfigError && error.fault === 'no-kubeconfig')
    return unknown('no-credentials', message)
  if (error instanceof KubeconfigError || isApiError(error, 'unauthorized'))
    return unknown('bad-credentials', message)
  return unknown(isApiError(error, 'forbidden') ? 'forbidden' : 'unreachable', message)
}
