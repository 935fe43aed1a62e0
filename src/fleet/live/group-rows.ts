import type {KubevirtCluster} from '../../model/capk.js'
import {type Cluster, clusterNameOf, isInfrastructureReady} from '../../model/cluster-api.js'
import {conditionOf} from '../../model/conditions.js'
import {isDeleting, type KubeObject, keyText} from '../../model/object.js'
import {pauseOf} from '../../model/plan.js'
import {type Seen, seenIf} from '../../model/seen.js'
import {counted} from '../../model/text.js'
import type {ProbeResult} from '../../probe/result.js'
import type {Wait} from '../tree.js'
import type {ProbeHistory} from './probes.js'
import {
  type ClusterRow,
  HEALTHS,
  type MachineRow,
  type ObjectRow,
  type PoolRow,
  type Standing,
  standingOf,
  worstFirst,
} from './rows.js'

/** A control plane, a deployment or a pool. */
export interface Pool extends KubeObject {
  readonly spec?: {
    readonly replicas?: number
    readonly version?: string
    readonly template?: {readonly spec?: {readonly version?: string}}
  }
  readonly status?: {readonly phase?: string; readonly replicas?: number; readonly readyReplicas?: number}
}

function waiting(reason: string, message: string, since?: string): Standing {
  return standingOf({severity: 'waiting', reason, message, since})
}

/** Of equally bad ones, the first. */
function worstOf(...standings: (Standing | false | undefined)[]): Standing {
  const rank = ({health}: Standing): number => HEALTHS.indexOf(health)
  return (
    standings.filter((standing) => !!standing).sort((a, b) => rank(a) - rank(b))[0] ?? standingOf(undefined)
  )
}

function ofMembers(members: readonly MachineRow[]): Standing | undefined {
  const troubled = members.filter(({waitsFor}) => waitsFor)
  const [worst] = troubled.sort(worstFirst)
  if (!worst?.waitsFor) return undefined
  const others = troubled.length > 1 ? ` and ${troubled.length - 1} more` : ''
  return {
    health: worst.health,
    waitsFor: {...worst.waitsFor, message: `${worst.name}${others}: ${worst.waitsFor.message}`},
  }
}

function ofItself(object: KubeObject, cluster: Seen<Cluster>): Standing | undefined {
  const pause = pauseOf(object, cluster)
  if (pause) return waiting(pause.reason, pause.message)
  const {deletionTimestamp, finalizers = []} = object.metadata
  return isDeleting(object)
    ? waiting('Deleting', `Held by ${finalizers.join(', ')}.`, deletionTimestamp)
    : undefined
}

function ofProvider(cluster: Cluster, provider: KubevirtCluster | undefined): Standing | undefined {
  if (isInfrastructureReady(cluster)) return undefined
  const failing = provider?.status?.conditions?.findLast(
    ({type, status}) => status === 'False' && type !== 'Paused',
  )
  const {reason, message, lastTransitionTime} = failing ?? conditionOf(cluster, 'InfrastructureReady') ?? {}
  return waiting(
    reason || 'WaitingForInfrastructure',
    message || 'Its infrastructure is not ready.',
    lastTransitionTime,
  )
}

function ofProbe({status, cause, message}: ProbeResult): Standing | undefined {
  if (!cause) return undefined
  // These two follow from machines that are not ready, which say more.
  const isSymptom = cause === 'nodes-not-ready' || cause === 'no-kubeconfig'
  return standingOf({
    severity: isSymptom ? 'waiting' : status === 'unknown' ? 'unknown' : 'blocked',
    reason: cause,
    message,
  })
}

function identityOf({kind = '', metadata}: KubeObject, cluster: string): Omit<ObjectRow, keyof Standing> {
  const {namespace, name, creationTimestamp} = metadata
  return {id: keyText(metadata), kind, namespace, name, cluster, createdAt: creationTimestamp}
}

const readyIn = (members: readonly MachineRow[]): number =>
  members.filter(({health}) => health === 'ok').length

export function clusterRow(
  cluster: Cluster,
  provider: KubevirtCluster | undefined,
  /** Nothing, where Machines cannot be counted. */
  members: readonly MachineRow[] | undefined,
  history: ProbeHistory | undefined,
): ClusterRow {
  const probe = history?.latest
  return {
    ...identityOf(cluster, cluster.metadata.name),
    ...worstOf(
      ofItself(cluster, seenIf(cluster)),
      ofProvider(cluster, provider),
      ofMembers(members ?? []),
      probe && ofProbe(probe),
    ),
    phase: cluster.status?.phase,
    version: probe?.version ?? members?.find(({version}) => version)?.version,
    machines: members && {ready: readyIn(members), total: members.length},
    probe,
    probedAt: history?.probedAt.toISOString(),
    latenciesMs: history?.latenciesMs ?? [],
  }
}

export function poolRow(
  pool: Pool,
  cluster: Seen<Cluster>,
  members: readonly MachineRow[],
  own?: Wait,
): PoolRow {
  const {spec, status} = pool
  const desired = spec?.replicas
  // A MachinePool need not have Machines.
  const [current, ready] =
    members.length > 0
      ? [members.length, readyIn(members)]
      : [status?.replicas ?? 0, status?.readyReplicas ?? 0]
  const isOff = desired !== undefined && (ready !== desired || current !== desired)
  return {
    ...identityOf(pool, clusterNameOf(pool) ?? ''),
    id: `${keyText(pool.metadata)} ${pool.kind}`,
    ...worstOf(
      ofItself(pool, cluster),
      own && standingOf(own),
      ofMembers(members),
      isOff &&
        waiting('Scaling', `It has ${counted(current, 'replica')}, ${ready} ready, and wants ${desired}.`),
    ),
    desired,
    current,
    ready,
    phase: status?.phase,
    version: spec?.version ?? spec?.template?.spec?.version,
  }
}
