// Which value of a condition is the good one. Its type's name has to tell, since any provider may add its own.
import type {Condition} from './conditions.js'
import {fieldAt} from './fields.js'
import type {KubeObject} from './object.js'

/** True is trouble. */
const NEGATIVE =
  /(Pressure|Unavailable|Fail(ure|ed|ing)|Degraded|Stalled|Error|Deadlock|Problem|Unhealthy|Unreachable)$|^(Frequent|Corrupt|Readonly|DisruptionTarget$)/
/** True is work under way, and False is rest. */
const ACTIVITY =
  /^(RollingOut|Scaling(Up|Down)|Remediating|Deleting|Paused|Reconciling|EvictionRequested)$|^Updating/
/** False is work under way. */
const CATCHING_UP = /UpToDate$|^Resized$/
/** Neither value stands in anything's way. */
const NEUTRAL =
  /(Migratable|Enabled|Upgradeable|Updates|Active|Progressing|Required|Change|Resumed)$|^(AgentConnected|AgentVersionNotSupported|Running)$/
const POSITIVE =
  /Ready|Available|Healthy|Succeeded|Initialized|Provisioned|Reconciled|Allowed|Created|PodScheduled|Synchronized|Bound|Probe|Remediated|Set$/
/** Reasons by which an old-style condition that is False tells of work under way. */
const UNDER_WAY = /^(Scaling(Up|Down)|RollingUpdateInProgress)$/

/** `doubtful` is False in a type whose name does not say what False means. */
export type ConditionState = 'well' | 'busy' | 'doubtful' | 'failing'

type Polarity = 'negative' | 'activity' | 'catching-up' | 'neutral' | 'positive' | 'unnamed'

const PATTERNS = [
  ['activity', ACTIVITY],
  ['catching-up', CATCHING_UP],
  ['negative', NEGATIVE],
  ['neutral', NEUTRAL],
  ['positive', POSITIVE],
] as const
/** Types come from clusters, so there is no end to them. */
const MOST_REMEMBERED = 1000
const polarities = new Map<string, Polarity>()

function polarityOf(type: string): Polarity {
  const polarity =
    polarities.get(type) ?? PATTERNS.find(([, pattern]) => pattern.test(type))?.[0] ?? 'unnamed'
  if (polarities.size < MOST_REMEMBERED) polarities.set(type, polarity)
  return polarity
}

export function stateOfCondition({type, status, reason = '', severity}: Condition): ConditionState {
  const polarity = polarityOf(type)
  if (polarity === 'neutral') return 'well'
  if (polarity === 'activity') return status === 'True' ? 'busy' : 'well'
  if (polarity === 'negative') return status === 'True' ? 'failing' : 'well'
  if (status === 'True') return 'well'
  if (polarity === 'catching-up' || UNDER_WAY.test(reason)) return severity === 'Error' ? 'failing' : 'busy'
  if (polarity === 'positive' || severity === 'Error' || severity === 'Warning') return 'failing'
  return status === 'False' ? 'doubtful' : 'well'
}

export const HYPERSHIFT_GROUP = 'hypershift.openshift.io'
export const HYPERSHIFT_VALIDATION =
  /^(Valid((HostedControlPlane)?Configuration|Release(Image|Info)|GeneratedPayload|PlatformImage|(Machine|Tuning)Config|MachineTemplate|ArchPlatform)|SupportedHostedCluster|PlatformCredentialsFound|UpdateManagementEnabled)$/
const HYPERSHIFT_HEALTH =
  /^((KubeAPIServer|(Unmanaged)?Etcd|IgnitionEndpoint)?Available|(Infrastructure|AllMachines)?Ready|Degraded|ReconciliationSucceeded|AllNodesHealthy|Updating.*)$/

/**
 * HyperShift writes dozens of conditions, for every platform and feature, and leaves many of them false or
 * unknown on a cluster that is well. So of its kinds only these count. A pool without machines is never ready.
 */
export function isBenign({type, status}: Condition, object: KubeObject): boolean {
  if (!object.apiVersion?.startsWith(`${HYPERSHIFT_GROUP}/`)) return false
  if (status === 'Unknown') return type !== 'Available'
  const isEmpty = object.kind === 'NodePool' && fieldAt(object, 'spec', 'replicas') === 0
  return isEmpty || !HYPERSHIFT_HEALTH.test(type)
}

interface Reported {
  readonly conditions?: unknown
  readonly v1beta2?: Reported
  readonly deprecated?: {readonly v1beta1?: Reported}
}

const conditionsAt = (place?: Reported): readonly Condition[] =>
  Array.isArray(place?.conditions) ? place.conditions : []

/** An object's conditions from wherever either version of Cluster API keeps them, the standard ones first. */
export function allConditions(object: KubeObject | undefined): Condition[] {
  const status = (object as {readonly status?: Reported} | undefined)?.status
  return conditionsAt(status?.v1beta2).concat(conditionsAt(status), conditionsAt(status?.deprecated?.v1beta1))
}

/** The first of these types that is not as it should be. */
export function amiss(object: KubeObject | undefined, ...types: readonly string[]): Condition | undefined {
  const conditions = allConditions(object).filter((condition) => stateOfCondition(condition) !== 'well')
  return types.map((wanted) => conditions.find(({type}) => type === wanted)).find(Boolean)
}
