import {conditionOf} from '../model/conditions.js'
import {hasManagedKubeconfig, type Member, type MemberCondition} from '../model/kubesphere.js'
import {type MergePatch, neededPatch} from '../model/merge-patch.js'
import {timestamp} from '../model/object.js'
import {expiresSoon} from './expiry.js'
import {CAUSES, type Cause, isAvailable, type Probed, type ProbeResult} from './result.js'

const CERTIFICATE_CONDITION = 'KubeConfigCertExpiresInSevenDays'

function reasonOf(cause: Cause): string {
  return cause.replace(/^(dns|tls)$|(?:^|-)(\w)/g, (_, acronym?: string, initial?: string) =>
    (acronym ?? initial ?? '').toUpperCase(),
  )
}

function readyCondition({cause, message}: ProbeResult): MemberCondition {
  return !cause || isAvailable(cause)
    ? {type: 'Ready', status: 'True', reason: 'Ready', message: 'Cluster is available now'}
    : {type: 'Ready', status: 'False', reason: reasonOf(cause), message}
}

/**
 * KubeSphere's `Ready` also needs its own API server to answer, so only that answer lifts a False that it wrote.
 * Nor is its False reworded as ours, which Kubernetes' word would lift in a later round.
 */
export function keepsNotReady(member: Member, {facts}: Probed): boolean {
  const ready = conditionOf(member, 'Ready')
  const isOurs = CAUSES.some((cause) => reasonOf(cause) === ready?.reason)
  return ready?.status === 'False' && !isOurs && facts.kubeSphereVersion === undefined
}

function certificateCondition(expiry: Date, now: Date): MemberCondition {
  return {
    type: CERTIFICATE_CONDITION,
    status: expiresSoon(expiry, now) ? 'True' : 'False',
    reason: CERTIFICATE_CONDITION,
    // As Go prints a time.
    message: timestamp(expiry).replace('T', ' ').replace('Z', ' +0000 UTC'),
  }
}

/** Leaves the others, and their order, as they are. A condition that says nothing new keeps both its times. */
function withCondition(
  conditions: readonly MemberCondition[],
  wanted: MemberCondition,
  now: Date,
): readonly MemberCondition[] {
  const before = conditions.find(({type}) => type === wanted.type)
  const hasMoved = before?.status !== wanted.status
  if (!hasMoved && before.reason === wanted.reason && before.message === wanted.message) return conditions
  const lastTransitionTime = (hasMoved ? undefined : before.lastTransitionTime) ?? timestamp(now)
  const after = {...wanted, lastUpdateTime: timestamp(now), lastTransitionTime}
  return before
    ? conditions.map((condition) => (condition === before ? after : condition))
    : [...conditions, after]
}

/** What a probe changes in a member's status, if anything. A fact that was not learned keeps its old value. */
export function statusPatch(member: Member, probed: Probed, now: Date): MergePatch | undefined {
  const {result, facts} = probed
  if (result.status === 'unknown') return undefined
  let conditions = member.status?.conditions ?? []
  if (!keepsNotReady(member, probed)) conditions = withCondition(conditions, readyCondition(result), now)
  if (!hasManagedKubeconfig(member)) {
    conditions = facts.clientCertificateExpiry
      ? withCondition(conditions, certificateCondition(facts.clientCertificateExpiry, now), now)
      : conditions.filter(({type}) => type !== CERTIFICATE_CONDITION)
  }
  const dropped = Object.keys(member.status?.configz ?? {}).map((name) => [name, null])
  return neededPatch(member, {
    status: {
      conditions,
      kubernetesVersion: result.version || undefined,
      kubeSphereVersion: facts.kubeSphereVersion,
      // KubeSphere omits a count of zero.
      nodeCount: result.nodes ? result.nodes.total || null : undefined,
      uid: facts.uid,
      configz: facts.configz && {...Object.fromEntries(dropped), ...facts.configz},
    },
  })
}
