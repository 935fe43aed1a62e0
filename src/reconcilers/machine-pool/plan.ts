import {type Action, disruptive, patch, refTo, remove} from '../../model/action.js'
import {RETIRED_NODES_ANNOTATION} from '../../model/annotations.js'
import {type MachinePool, MachinePools, minReadySeconds} from '../../model/cluster-api.js'
import {MANAGEMENT} from '../../model/cluster-ref.js'
import {conditionOf, isTrue} from '../../model/conditions.js'
import {type Node, Nodes} from '../../model/core.js'
import {formatDuration} from '../../model/duration.js'
import {isDeleting} from '../../model/object.js'
import {cannotSee, failed, type Next, only, type Plan, pauseOf, settled, waiting} from '../../model/plan.js'
import {counted, someOf} from '../../model/text.js'
import {isUninitializedTaint, markNode} from '../shared/node-marks.js'
import type {PoolFacts} from './observe.js'
import {formatRetired} from './retired-nodes.js'

export interface PoolFindings {
  /** In the order of the ID list. Left out while no ID matches, so that the old references stay. */
  readonly nodes?: readonly Node[]
  readonly replicas: number
  readonly ready: number
  readonly available: number
}

export interface PoolPlan extends Plan {
  readonly findings?: PoolFindings
}

export function planPool(facts: PoolFacts, now: Date): PoolPlan {
  const {subject, cluster, workload, listed, unlisted} = facts
  const pause = pauseOf(subject, cluster)
  if (pause) return only(pause)
  if (cluster.is === 'absent')
    return only(
      failed(
        'ClusterNotFound',
        `Its Cluster, ${subject.spec.clusterName}, does not exist. Restore that, or delete this.`,
      ),
    )
  if (listed.is === 'unknown') return only(cannotSee('workload', listed))
  if (unlisted.is === 'unknown') return only(cannotSee('workload', unlisted))
  if (isDeleting(subject)) return planDeletion(facts, unlisted.value)

  const ids = [...new Set(subject.spec.providerIDList?.filter(Boolean))]
  if (ids.length === 0 && subject.spec.replicas !== 0)
    return only(waiting('WaitingForProviderIDs', 'Its spec.providerIDList is empty.'))

  const {nodes, unmatched, ambiguous} = matchNodes(subject, ids, listed.value)
  const retirement = planRetirement(facts, ids, unlisted.value)
  const marks = nodes.flatMap((node) =>
    markNode(workload, node, {
      owner: {kind: MachinePools.kind, name: subject.metadata.name},
      // Once a Node is open, its own Machine keeps up its taints, where the pool has Machines.
      taints: node.spec?.taints?.some(isUninitializedTaint) ? subject.spec.template?.spec?.taints : undefined,
    }),
  )
  const ready = nodes.filter((node) => isTrue(node, 'Ready'))
  const ripening = ready.map((node) => msUntilAvailable(subject, node, now)).filter((ms) => ms > 0)
  const findings = {
    nodes: nodes.length > 0 || ids.length === 0 ? nodes : undefined,
    replicas: subject.status?.replicas ?? ids.length,
    ready: ready.length,
    available: ready.length - ripening.length,
  }

  const unready = nodes.filter((node) => !isTrue(node, 'Ready'))
  const obstacles: (Next | false | undefined)[] = [
    ambiguous.length > 0 &&
      failed(
        'DuplicateProviderID',
        `Several Nodes have the provider ID ${someOf(ambiguous)}. Delete the stale ones.`,
        {isFinal: true},
      ),
    retirement.obstacle,
    unmatched.length > 0 &&
      waiting('WaitingForNodes', `No Node has the provider ID ${someOf(unmatched)} yet.`),
    unready[0] &&
      waiting(
        'WaitingForReplicasReady',
        `Not ready: Node ${someOf(unready.map(({metadata}) => metadata.name))}.`,
        {on: refTo(workload, Nodes, unready[0])},
      ),
    ready.length !== findings.replicas &&
      waiting(
        'WaitingForReplicasReady',
        `${ready.length} of ${counted(findings.replicas, 'replica')} have a ready Node.`,
      ),
    ripening.length > 0 &&
      waiting(
        'WaitingForMinReady',
        `Not all Nodes have been ready for ${formatDuration(minReadySeconds(subject) * 1000)}.`,
      ),
  ]
  const next =
    obstacles.find((obstacle) => obstacle) || settled('Ready', `${counted(ready.length, 'Node')} ready.`)
  return {
    actions: [...marks, ...retirement.actions],
    next: ripening.length > 0 ? {...next, recheckMs: Math.min(...ripening)} : next,
    findings,
  }
}

/** Whole IDs only. Where Nodes share one, the one already referred to stays and none is chosen anew. */
function matchNodes(
  pool: MachinePool,
  ids: readonly string[],
  listed: readonly Node[],
): {nodes: Node[]; unmatched: string[]; ambiguous: string[]} {
  const byId = new Map<string | undefined, Node[]>()
  for (const node of listed)
    byId.set(node.spec?.providerID, [...(byId.get(node.spec?.providerID) ?? []), node])
  const referred = new Set(pool.status?.nodeRefs?.map(({uid}) => uid))
  return {
    nodes: ids.flatMap((id) =>
      (byId.get(id) ?? []).filter(({metadata}, _, all) => all.length === 1 || referred.has(metadata.uid)),
    ),
    unmatched: ids.filter((id) => !byId.has(id)),
    ambiguous: ids.filter((id) => (byId.get(id)?.length ?? 0) > 1),
  }
}

function msUntilAvailable(pool: MachinePool, node: Node, now: Date): number {
  const since = Date.parse(conditionOf(node, 'Ready')?.lastTransitionTime ?? '')
  const neededMs = minReadySeconds(pool) * 1000
  return neededMs === 0 || Number.isNaN(since) ? 0 : since + neededMs + 1 - now.getTime()
}

function noteRetired(pool: MachinePool, nodes: readonly Node[]): Action[] {
  const note = formatRetired(nodes.map(({metadata: {name, uid = ''}}) => ({name, uid})))
  const why = note ? 'Nodes that leave its references must not be forgotten' : 'no retired Node is left'
  return patch(
    MANAGEMENT,
    MachinePools,
    pool,
    {metadata: {annotations: {[RETIRED_NODES_ANNOTATION]: note}}},
    why,
  )
}

/** Deletes former Nodes, unless the list looks like a provider's mistake: cut short, or with IDs in another letter case. */
function planRetirement(
  {subject, workload}: PoolFacts,
  ids: readonly string[],
  unlisted: readonly Node[],
): {actions: Action[]; obstacle?: Next} {
  const retired = unlisted.filter(({spec}) => spec?.providerID && !ids.includes(spec.providerID))
  const note = noteRetired(subject, retired)
  if (retired.length === 0) return {actions: note}

  const names = someOf(retired.map(({metadata}) => metadata.name))
  // `status.replicas` comes from the same provider as the list, and dips with it.
  const expected = subject.spec.replicas ?? 1
  if (ids.length < expected) {
    return {
      actions: note,
      obstacle: waiting(
        'PartialProviderIDList',
        `Node ${names} is kept, as the list has only ${ids.length} of ${counted(expected, 'ID')}.`,
      ),
    }
  }
  const folded = new Set(ids.map((id) => id.toLowerCase()))
  const isRecased = ({spec}: Node): boolean => folded.has(spec?.providerID?.toLowerCase() ?? '')
  const recased = retired.find(isRecased)
  const deletions = retired
    .filter((node) => !isRecased(node))
    .flatMap((node) => remove(workload, Nodes, node, 'its provider ID has left the pool'))
  return {
    // The note goes last: it passes through core's webhook, which is down when core is.
    actions: [...deletions.map(disruptive), ...note],
    obstacle: recased
      ? failed(
          'ProviderIDCaseDiffers',
          `Node ${recased.metadata.name} is kept: the list has its provider ID in another letter case. Correct the list.`,
          {on: refTo(workload, Nodes, recased), isFinal: true},
        )
      : waiting('RetiringNodes', `Node ${names} has yet to go.`),
  }
}

/** Core Cluster API removes the pool's instances and its finalizer. Only then are all its Nodes retired. */
function planDeletion({workload, infrastructure}: PoolFacts, nodes: readonly Node[]): PoolPlan {
  if (nodes.length === 0) return only(settled('Deleting', 'None of its Nodes is left.'))
  if (infrastructure?.is === 'unknown') return only(cannotSee('management', infrastructure))
  if (infrastructure?.is !== 'absent')
    return only(
      waiting('Deleting', 'Its Nodes stay until its infrastructure pool is gone.', {recheckMs: 10_000}),
    )
  const actions = nodes
    .flatMap((node) => remove(workload, Nodes, node, 'its pool is being deleted'))
    .map(disruptive)
  return {actions, next: waiting('RetiringNodes', `${counted(nodes.length, 'Node')} must still go.`)}
}
