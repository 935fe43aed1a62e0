import {isProxyMember} from '../model/kubesphere.js'
import {keyText, timestamp} from '../model/object.js'
import type {NodeState} from './checks.js'
import type {ProbeConnection} from './connection.js'
import {certificateExpiry, expiryWarnings, tokenExpiry} from './expiry.js'
import {
  isAvailable,
  type MemberFacts,
  type Probed,
  type ProbeResult,
  statusOf,
  type Verdict,
} from './result.js'
import type {ProbeTarget} from './target.js'

/** As much as one probe got to see. */
export interface Observation {
  readonly verdict: Verdict
  readonly connection?: ProbeConnection
  readonly latencyMs?: number
  readonly version?: string
  readonly nodes?: readonly NodeState[]
  readonly facts?: MemberFacts
}

function routeOf({member}: ProbeTarget, connection: ProbeConnection | undefined): ProbeResult['route'] {
  if (connection?.proxy || (member && isProxyMember(member))) return 'proxy'
  if (!connection) return null
  return connection.access.tunnel ? 'tunnel' : 'direct'
}

function storedOf({stored}: ProbeTarget, {cause}: Verdict): ProbeResult['stored'] {
  if (!stored) return null
  const {type, status} = stored
  const seen = isAvailable(cause)
  // A cluster with a Node down has reasons of its own to be marked unready.
  const disagrees = (status === 'True' && seen === false) || (status === 'False' && cause === null)
  return {type, status, disagrees}
}

export function toProbed(target: ProbeTarget, observation: Observation, now: Date): Probed {
  const {verdict, connection, nodes} = observation
  const endpoint = connection?.access.endpoint
  const clientCertificateExpiry = endpoint && certificateExpiry(endpoint.identity)
  const token = endpoint && tokenExpiry(endpoint.identity)
  const serving = connection?.servingCertificateExpiry
  const [credentials] = [clientCertificateExpiry, token].sort((a, b) => Number(a) - Number(b))
  const result: ProbeResult = {
    source: target.source,
    namespace: target.namespace ?? null,
    name: target.name,
    server: endpoint?.server ?? target.statedServer ?? null,
    route: routeOf(target, connection),
    status: statusOf(verdict.cause),
    ...verdict,
    latencyMs: observation.latencyMs ?? null,
    version: observation.version ?? null,
    nodes: nodes ? {ready: nodes.filter(({isReady}) => isReady).length, total: nodes.length} : null,
    credentialsExpireAt: credentials ? timestamp(credentials) : null,
    certificateExpiresAt: serving ? timestamp(serving) : null,
    stages: {...connection?.stages},
    warnings: expiryWarnings(
      {'client certificate': clientCertificateExpiry, token, 'serving certificate': serving},
      now,
    ),
    stored: storedOf(target, verdict),
    infra: target.infra ? keyText(target.infra) : null,
  }
  return {target, result, facts: {...observation.facts, clientCertificateExpiry}}
}
