import {refTo} from '../model/action.js'
import {MachinePools} from '../model/cluster-api.js'
import {MANAGEMENT} from '../model/cluster-ref.js'
import type {Node} from '../model/core.js'
import {isDeleting} from '../model/object.js'
import {ifPresent} from '../model/seen.js'
import type {PoolFacts} from '../reconcilers/machine-pool/observe.js'
import {planPool} from '../reconcilers/machine-pool/plan.js'
import {nearMatchWait, taintWait} from './node-wait.js'
import type {Wait} from './tree.js'
import {
  behindPause,
  heldByFinalizers,
  pauseWait,
  unpaused,
  unpausedCluster,
  unreadySince,
  waitOf,
} from './waits.js'

function unpausedWait(facts: PoolFacts, now: Date, allNodes: readonly Node[]): Wait | undefined {
  const {subject, workload} = facts
  const on = refTo(MANAGEMENT, MachinePools, subject)
  const {next, findings} = planPool(facts, now)
  if (next.is === 'settled') {
    if (isDeleting(subject)) return heldByFinalizers(on, subject, now)
    return findings?.nodes?.map((node) => taintWait(workload, node)).find(Boolean)
  }
  const nearMatch =
    next.reason === 'WaitingForNodes' && nearMatchWait(workload, subject.spec.providerIDList ?? [], allNodes)
  const wait = waitOf(next, on, subject.metadata.deletionTimestamp ?? unreadySince(subject, 'ReplicasReady'))
  return nearMatch || (next.reason === 'RetiringNodes' ? {...wait, turnOf: 'core'} : wait)
}

/** What a MachinePool waits for. With all its cluster's Nodes, it also finds an ID that nearly matches. */
export function poolWait(facts: PoolFacts, now: Date, allNodes: readonly Node[] = []): Wait | undefined {
  const {subject, cluster} = facts
  return behindPause(
    pauseWait(ifPresent(cluster), [refTo(MANAGEMENT, MachinePools, subject), subject]),
    unpausedWait({...facts, subject: unpaused(subject), cluster: unpausedCluster(cluster)}, now, allNodes),
  )
}
