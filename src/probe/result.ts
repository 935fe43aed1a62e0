import {Exit, type ExitCode} from '../model/failure.js'
import {keyText} from '../model/object.js'
import type {ProbeTarget, SourceName} from './target.js'

export const WORST_FIRST = ['down', 'degraded', 'unknown', 'ready'] as const
export type Status = (typeof WORST_FIRST)[number]

const STATUS_OF = {
  dns: 'down',
  refused: 'down',
  timeout: 'down',
  tls: 'down',
  'not-ready': 'down',
  unauthorized: 'degraded',
  'nodes-not-ready': 'degraded',
  forbidden: 'unknown',
  'no-kubeconfig': 'unknown',
  'bad-kubeconfig': 'unknown',
  'unsafe-kubeconfig': 'unknown',
  'no-route': 'unknown',
} as const satisfies Record<string, Status>

export type Cause = keyof typeof STATUS_OF
export const CAUSES = Object.keys(STATUS_OF) as readonly Cause[]

export const STAGES = ['dns', 'tcp', 'tls', 'readyz', 'credentials', 'version', 'nodes'] as const
export type Stage = (typeof STAGES)[number]

export interface Verdict {
  readonly cause: Cause | null
  readonly message: string
  readonly failingChecks?: readonly string[]
}

/** One item of `-o json`. */
export interface ProbeResult extends Verdict {
  readonly source: SourceName
  readonly namespace: string | null
  readonly name: string
  readonly server: string | null
  readonly route: 'direct' | 'proxy' | 'tunnel' | null
  readonly status: Status
  /** From name look-up to last byte, where the server answered. */
  readonly latencyMs: number | null
  readonly version: string | null
  readonly nodes: {readonly ready: number; readonly total: number} | null
  readonly credentialsExpireAt: string | null
  readonly certificateExpiresAt: string | null
  /** Milliseconds in each stage that was begun. */
  readonly stages: Readonly<Partial<Record<Stage, number>>>
  readonly warnings: readonly string[]
  readonly stored: {readonly type: string; readonly status: string; readonly disagrees: boolean} | null
  /** `namespace/name` of its external infra cluster's Secret. */
  readonly infra: string | null
}

/** What only KubeSphere's status records. */
export interface MemberFacts {
  readonly uid?: string
  readonly kubeSphereVersion?: string
  readonly configz?: Readonly<Record<string, boolean>>
  readonly clientCertificateExpiry?: Date
}

export interface Probed {
  readonly target: ProbeTarget
  readonly result: ProbeResult
  readonly facts: MemberFacts
}

export function statusOf(cause: Cause | null): Status {
  return cause ? STATUS_OF[cause] : 'ready'
}

/** Whether its API server serves these credentials, which is all that stored conditions claim. Unknown gives nothing. */
export function isAvailable(cause: Cause | null): boolean | undefined {
  return statusOf(cause) === 'unknown' ? undefined : cause === null || cause === 'nodes-not-ready'
}

/** Whether the network at our own end could be to blame. A captive portal shows as `tls`. */
export function isNetworkFailure({cause, latencyMs}: ProbeResult): boolean {
  return latencyMs === null && ['dns', 'refused', 'timeout', 'tls', 'no-route'].includes(cause ?? '')
}

export function exitOf({status}: ProbeResult): ExitCode {
  return status === 'ready' ? Exit.ok : status === 'unknown' ? Exit.unsettled : Exit.failed
}

/** `namespace/name`, or the bare name. */
export function nameOf({namespace, name}: ProbeResult): string {
  return keyText({namespace: namespace ?? undefined, name})
}

export function worstFirst(a: ProbeResult, b: ProbeResult): number {
  const isPlain = ({warnings, stored}: ProbeResult): number => Number(!warnings.length && !stored?.disagrees)
  const place = (result: ProbeResult): string => `${result.source} ${result.namespace} ${result.name}`
  return (
    WORST_FIRST.indexOf(a.status) - WORST_FIRST.indexOf(b.status) ||
    isPlain(a) - isPlain(b) ||
    (place(a) < place(b) ? -1 : 1)
  )
}
