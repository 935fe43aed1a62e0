import {type ObjectRef, refTo} from '../model/action.js'
import {type Cluster, isInfrastructureReady, type MachinePool, MachinePools} from '../model/cluster-api.js'
import {MANAGEMENT} from '../model/cluster-ref.js'
import {Nodes} from '../model/core.js'
import {isDeleting} from '../model/object.js'
import {ifPresent, present, type Seen} from '../model/seen.js'
import {counted} from '../model/text.js'
import {observePool} from '../reconcilers/machine-pool/observe.js'
import {type Branch, type Inquiry, nodeFor, type State, witness, words} from './inquiry.js'
import {KubeadmControlPlanes, MachineDeployments, type MachineGroup} from './kinds.js'
import {nodeState} from './machine-branch.js'
import {poolWait} from './pool-wait.js'
import {type Health, type TreeNode, type Wait, WORST_FIRST} from './tree.js'
import {behindPause, heldByFinalizers, pauseWait, unreadySince} from './waits.js'

/** A parent is no better than its worst child. */
export function withChildren(node: TreeNode, own: Branch['blockers'], members: readonly Branch[]): Branch {
  const blockers = [...own, ...members.flatMap((member) => member.blockers)]
  const worst = WORST_FIRST.find((severity) => blockers.some((blocker) => blocker.severity === severity))
  const health = node.health === 'absent' || node.health === 'unknown' ? node.health : (worst ?? node.health)
  return {
    node: {...node, health, children: [...members.map((member) => member.node), ...node.children]},
    blockers,
  }
}

export interface Group {
  readonly ref: ObjectRef
  readonly seen: Seen<MachineGroup>
  readonly clusterName: string
  readonly cluster: Cluster | undefined
}

/** A hosted control plane has replicas, but no Machines. */
function hasMachines({ref}: Pick<Group, 'ref'>, members: readonly Branch[]): boolean {
  return members.length > 0 || ref.resource === MachineDeployments || ref.resource === KubeadmControlPlanes
}

/** A group is its own blocker only where no machine of it is. */
function groupWait({ref, seen, cluster}: Group, members: readonly Branch[], now: Date): Wait | undefined {
  if (members.some(({blockers}) => blockers.length > 0) || !cluster || isDeleting(cluster)) return undefined
  const {kind} = ref.resource
  const base = {on: ref, severity: 'waiting'} as const
  if (seen.is === 'absent' && members.length === 0)
    return {
      ...base,
      reason: 'ControlPlaneNotFound',
      severity: 'blocked',
      message: `${kind} ${ref.key.name}, which the Cluster refers to, does not exist.`,
    }
  const group = ifPresent(seen)
  if (!group || isDeleting(group)) return heldByFinalizers(ref, group, now)
  const wanted =
    hasMachines({ref}, members) && isInfrastructureReady(cluster) ? (group.spec?.replicas ?? 0) : 0
  const message = `It has ${members.length} of ${counted(wanted, 'Machine')}.`
  const shortfall: Wait = {...base, reason: 'WaitingForMachines', message, since: unreadySince(group)}
  return behindPause(pauseWait(cluster, [ref, group]), members.length < wanted ? shortfall : undefined)
}

/** A control plane or a MachineDeployment. With only some of its machines, it is not judged itself. */
export async function groupBranch(
  inquiry: Inquiry,
  group: Group,
  members: readonly Branch[],
): Promise<Branch> {
  const {ref, seen, clusterName} = group
  const isWhole = inquiry.breadth !== 'machine'
  const wait = isWhole ? groupWait(group, members, inquiry.now) : undefined
  const blocker = await inquiry.explain(wait, {subject: ref, clusterName, witnesses: witness(ref, seen)})
  const count = (health: Health): number => members.filter(({node}) => node.health === health).length
  const stateOf = ({spec}: MachineGroup): State => {
    const replicas = spec?.replicas ?? members.length
    if (!isWhole || !hasMachines(group, members))
      return {isReady: true, summary: counted(replicas, 'replica')}
    const summary = words(
      `${count('ready')} of ${replicas} ready`,
      count('unknown') > 0 && `${count('unknown')} unknown`,
    )
    return {isReady: count('ready') >= replicas, summary}
  }
  return withChildren(nodeFor(ref, seen, stateOf, blocker), blocker ? [blocker] : [], members)
}

export async function poolBranch(
  inquiry: Inquiry,
  pool: MachinePool,
  members: readonly Branch[],
): Promise<Branch> {
  const {lookout, now} = inquiry
  const facts = await observePool(lookout, pool)
  const {workload, listed, unlisted} = facts
  const isMatching = listed.is === 'present' && pool.spec.providerIDList?.length
  const wait = poolWait(facts, now, isMatching ? ifPresent(await lookout.list(workload, Nodes, {})) : [])
  const subject = refTo(MANAGEMENT, MachinePools, pool)
  const nodes = [...(ifPresent(listed) ?? []), ...(ifPresent(unlisted) ?? [])]
  const atFault = nodes.find(
    ({metadata}) => wait?.on.resource === Nodes && wait.on.key.name === metadata.name,
  )
  const blocker = await inquiry.explain(wait, {
    subject,
    clusterName: pool.spec.clusterName,
    witnesses: [
      ...(wait && atFault ? witness(wait.on, present(atFault)) : []),
      ...witness(subject, present(pool)),
    ],
  })
  // Where a pool has Machines, each shows its own Node.
  const children = (members.length > 0 ? [] : nodes).map((node) =>
    nodeFor(refTo(workload, Nodes, node), present(node), nodeState, blocker),
  )
  const ready = ifPresent(listed)?.filter((node) => nodeState(node).isReady).length
  const stateOf = ({spec}: MachinePool) => ({
    isReady: true,
    summary: `${ready ?? '?'} of ${spec.replicas ?? 1} ready`,
  })
  return withChildren(
    nodeFor(subject, present(pool), stateOf, blocker, children),
    blocker ? [blocker] : [],
    members,
  )
}
