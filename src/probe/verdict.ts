import {KubeconfigError, NetworkError, parseStatus, UnknownFact} from '../kube/errors.js'
import {PortClosed} from '../kube/tunnel.js'
import {explain, sentence} from '../model/failure.js'
import {isRecord} from '../model/object.js'
import {capitalized, someOf} from '../model/text.js'
import type {Answer, Answers, NodeState} from './checks.js'
import type {Reply, Step} from './connection.js'
import type {Cause, Verdict} from './result.js'

const LONGEST_QUOTE = 200

function verdict(cause: Cause | null, text: string): Verdict {
  return {cause, message: sentence(capitalized(text))}
}

/** Nothing was sent to the cluster, so it is never called down. */
export function accessVerdict(error: unknown): Verdict {
  if (error instanceof KubeconfigError) return verdict(error.fault, explain(error))
  if (error instanceof NetworkError) return verdict('no-route', explain(error))
  if (!(error instanceof UnknownFact)) return verdict('bad-kubeconfig', explain(error))
  return verdict(error.fact.why === 'forbidden' ? 'forbidden' : 'no-kubeconfig', error.message)
}

export interface Attempt {
  readonly step: Step
  /** The timeout as text, if it ran out. */
  readonly expired?: string
  /** The proxy's host. */
  readonly proxy?: string
  /** The address means something only inside a cluster, and we are outside. */
  readonly isInternal: boolean
}

const AWAITED: Readonly<Record<Step, string>> = {
  dns: 'the name look-up got no answer',
  tcp: 'the connection was not accepted',
  proxy: 'the proxy did not get through',
  tunnel: 'the tunnel to it did not open',
  tls: 'connected, but the TLS handshake got no answer',
  open: 'connected, but got no answer',
}
const OUR_OWN_FAULTS = [
  'EMFILE',
  'ENFILE',
  'ENOBUFS',
  'ENOMEM',
  'EADDRNOTAVAIL',
  'EACCES',
  'EPERM',
  'ENETDOWN',
]

function networkCause({fault}: NetworkError): Cause {
  return fault === 'reset' ? 'refused' : fault === 'malformed' ? 'not-ready' : fault
}

/** Why no connection came about, and whether that is evidence about the cluster. */
export function connectionVerdict(error: unknown, {step, expired, proxy, isInternal}: Attempt): Verdict {
  if (error instanceof PortClosed) return verdict('refused', error.detail)
  if (error instanceof KubeconfigError && step !== 'tunnel') return accessVerdict(error)
  const failure = NetworkError.from(error)
  const code = isRecord(error) ? String(error.code) : ''
  const detail = expired ? `${AWAITED[step]} within ${expired}` : failure.detail
  if (step === 'tunnel') return verdict('no-route', expired ? detail : explain(error))
  if (proxy && step !== 'tls') {
    // Only a proxy that was reached and then failed to connect has seen the cluster.
    const hasTried = step === 'proxy' && (expired || /HTTP 5|Refused|Unreachable|TTLExpired/.test(detail))
    if (!hasTried) return verdict('no-route', expired ? `the proxy ${proxy} failed: ${detail}` : detail)
  }
  if (OUR_OWN_FAULTS.includes(code)) return verdict('no-route', `this machine cannot connect (${code})`)
  // Whoever has that address on the local network is a stranger, and so is their certificate.
  if (isInternal && code !== 'CERT_HAS_EXPIRED') {
    return verdict(
      'no-route',
      `${sentence(detail)} Its address is internal to a cluster; run this there, or with a route of your own use --route direct`,
    )
  }
  if (expired) return verdict(step === 'dns' ? 'dns' : 'timeout', detail)
  // The last router answers so for a machine that is off.
  if (code === 'EHOSTUNREACH') return verdict('refused', 'its host is unreachable')
  return verdict(networkCause(failure), detail)
}

const ASKED: Readonly<Record<keyof Answers, string>> = {
  readyz: '/readyz',
  credentials: 'the check of the credentials',
  version: '/version',
  nodes: 'the list of Nodes',
}

function statusIs(answer: Answer, ...statuses: number[]): answer is Reply {
  return !(answer instanceof NetworkError) && statuses.includes(answer.status)
}

function quoted({status, text}: Reply): string {
  const {message = ''} = parseStatus(text)
  return message && !message.startsWith('<')
    ? `HTTP ${status}: ${message.slice(0, LONGEST_QUOTE)}`
    : `HTTP ${status}`
}

function unanswered(
  answers: Answers,
  stage: keyof Answers,
  expired: string | undefined,
): Verdict | undefined {
  const answer = answers[stage]
  if (!(answer instanceof NetworkError)) {
    return answer.status >= 500
      ? verdict('not-ready', `${ASKED[stage]} answered ${quoted(answer)}`)
      : undefined
  }
  if (expired) return verdict('timeout', `connected, but ${ASKED[stage]} got no answer within ${expired}`)
  return verdict(networkCause(answer), `${ASKED[stage]} failed: ${answer.detail}`)
}

function failingChecksIn(readyz: Answer): string[] {
  if (readyz instanceof NetworkError || readyz.status < 500) return []
  return [...readyz.text.matchAll(/^\[-\](\S{1,200}) failed/gm)].map(([, name = '']) => name)
}

/** What the answers of a server that was reached amount to. */
export function answersVerdict(
  answers: Answers,
  nodes: readonly NodeState[] | undefined,
  expired?: string,
): Verdict {
  const failingChecks = failingChecksIn(answers.readyz)
  if (failingChecks.length > 0) {
    return {...verdict('not-ready', `/readyz fails: ${someOf(failingChecks, 8)}`), failingChecks}
  }
  const unready = unanswered(answers, 'readyz', expired)
  if (unready) return unready
  if (Object.values(answers).some((answer) => statusIs(answer, 401))) {
    return verdict('unauthorized', 'it answers, but rejects the credentials in its kubeconfig')
  }
  // A list of Nodes proves the credentials too.
  const failure = nodes
    ? undefined
    : (unanswered(answers, 'nodes', expired) ?? unanswered(answers, 'credentials', expired))
  if (failure) return failure
  if (nodes) {
    const names = nodes.filter(({isReady}) => !isReady).map(({name}) => name)
    if (names.length === 0) return {cause: null, message: ''}
    return verdict('nodes-not-ready', `${names.length} of ${nodes.length} Nodes not ready: ${someOf(names)}`)
  }
  if (!statusIs(answers.nodes, 403))
    return verdict('not-ready', 'it does not answer like a Kubernetes API server')
  // RBAC answers first, so a 404 has passed it.
  if (statusIs(answers.readyz, 200) && statusIs(answers.credentials, 200, 404)) {
    return verdict(null, 'its credentials may not list Nodes')
  }
  return verdict('forbidden', 'it answers, but its credentials may not list Nodes, so its health is unknown')
}
