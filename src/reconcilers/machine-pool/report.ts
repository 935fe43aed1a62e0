import {type Action, type Outcome, patchStatus} from '../../model/action.js'
import {
  isInfrastructureReady,
  legacyStatus,
  type MachinePool,
  MachinePools,
  type NodeCounts,
  versionedStatus,
} from '../../model/cluster-api.js'
import {fails, holds, setConditions, summarize} from '../../model/conditions.js'
import {counted} from '../../model/text.js'
import type {PoolFacts} from './observe.js'
import type {PoolPlan} from './plan.js'

const REPLICAS_READY = 'ReplicasReady'

function phaseOf(pool: MachinePool, ready: number): string | undefined {
  if (!isInfrastructureReady(pool)) return undefined
  const wanted = pool.spec.replicas ?? 1
  if (wanted === ready) return 'Running'
  if (pool.metadata.annotations?.['cluster.x-k8s.io/replicas-managed-by'] !== undefined) return 'Scaling'
  return wanted > ready ? 'ScalingUp' : 'ScalingDown'
}

export function reportPool(
  {subject, unlisted}: PoolFacts,
  {findings, actions}: PoolPlan,
  _: readonly Outcome[],
  now: Date,
): Action | undefined {
  if (!findings) return undefined
  const {nodes, replicas, ready, available} = findings
  const recorded = legacyStatus(subject)
  const context = {shape: 'old', owner: subject, now} as const
  const isWhole = replicas === ready && ready === nodes?.length
  const inputs = setConditions(
    recorded.conditions,
    [isWhole ? holds(REPLICAS_READY) : fails(REPLICAS_READY, 'WaitingForReplicasReady')],
    context,
  )
  const summary = summarize(inputs, ['BootstrapReady', 'InfrastructureReady', REPLICAS_READY], 'old')
  // Core leaves a count of zero out.
  const count = (field: keyof NodeCounts, value: number): NodeCounts =>
    (recorded[field] ?? 0) === value ? {} : {[field]: value}
  const legacy = {
    ...count('readyReplicas', ready),
    ...count('availableReplicas', available),
    ...count('unavailableReplicas', Math.max(0, replicas - available)),
    conditions: summary ? setConditions(inputs, [{...summary, gist: ''}], context) : inputs,
  }
  // A retired Node that could not be noted is remembered only by its reference.
  const isNoteUnwritten =
    unlisted.is === 'present' &&
    unlisted.value.length > 0 &&
    actions.some(({resource}) => resource === MachinePools)
  const references = nodes?.map(({metadata: {name, uid}}) => ({apiVersion: 'v1', kind: 'Node', name, uid}))
  const nodeRefs = isNoteUnwritten ? undefined : references?.length === 0 ? null : references
  const status = {...versionedStatus(subject, legacy, undefined), nodeRefs, phase: phaseOf(subject, ready)}
  return patchStatus(
    MachinePools,
    subject,
    status,
    `it has ${counted(nodes?.length ?? 0, 'Node')}, ${ready} ready`,
  )
}
