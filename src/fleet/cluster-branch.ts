import type {ObjectRef} from '../model/action.js'
import {type KubevirtCluster, KubevirtClusters, type KubevirtMachine} from '../model/capk.js'
import {
  type Cluster,
  Clusters,
  isControlPlaneMachine,
  isInfrastructureReady,
  type Machine,
  type MachinePool,
  referredName,
} from '../model/cluster-api.js'
import {MANAGEMENT} from '../model/cluster-ref.js'
import {beside, groupOf, isDeleting, type ObjectKey} from '../model/object.js'
import {ifPresent, present, type Seen} from '../model/seen.js'
import {counted} from '../model/text.js'
import {getBeside} from '../reconcilers/shared/observe.js'
import {type Group, groupBranch, poolBranch, withChildren} from './group-branch.js'
import {infrastructureBranch} from './infrastructure-branch.js'
import {type Branch, type Inquiry, nodeFor, witness, words} from './inquiry.js'
import {KubeadmControlPlanes, MachineDeployments, type MachineGroup} from './kinds.js'
import {machineBranch, strayBranch} from './machine-branch.js'
import type {Wait} from './tree.js'
import {blindTo, heldByFinalizers, pauseWait, unreadySince} from './waits.js'

export const DEPLOYMENT_LABEL = 'cluster.x-k8s.io/deployment-name'
export const POOL_LABEL = 'cluster.x-k8s.io/pool-name'

/** The objects of one Cluster that are to be described. The Cluster itself may be gone. */
export interface Members {
  readonly key: ObjectKey
  /** These are all of them, so the Cluster is judged too. */
  readonly isWhole: boolean
  readonly machines: Machine[]
  readonly deployments: MachineGroup[]
  readonly pools: MachinePool[]
  /** Those that no Machine refers to. */
  readonly strays: KubevirtMachine[]
  /** Those that name this Cluster as theirs, whether or not it refers to them. */
  readonly providers: KubevirtCluster[]
}

export function noMembers(key: ObjectKey, isWhole: boolean): Members {
  return {key, isWhole, machines: [], deployments: [], pools: [], strays: [], providers: []}
}

async function controlPlaneOf(
  {lookout}: Inquiry,
  cluster: Cluster | undefined,
): Promise<Pick<Group, 'ref' | 'seen'> | undefined> {
  const reference = cluster?.spec?.controlPlaneRef
  if (!cluster || !reference?.name || !reference.kind) return undefined
  const key = beside(cluster, reference.name)
  if (referredName(reference, KubeadmControlPlanes)) {
    const seen = await lookout.get(MANAGEMENT, KubeadmControlPlanes, key)
    return {ref: {cluster: MANAGEMENT, resource: KubeadmControlPlanes, key}, seen}
  }
  const {kind} = reference
  const group = reference.apiGroup ?? groupOf(reference.apiVersion ?? '')
  const resource = {...KubeadmControlPlanes, group, kind, plural: `${kind.toLowerCase()}s`}
  return {ref: {cluster: MANAGEMENT, resource, key}, seen: await lookout.getReferred(cluster, reference)}
}

function clusterWait(
  on: ObjectRef,
  cluster: Cluster,
  provider: Seen<KubevirtCluster> | undefined,
  isHeldUp: boolean,
  now: Date,
): Wait | undefined {
  const pause = pauseWait(cluster, [on, cluster])
  if (pause || isHeldUp) return pause
  if (isDeleting(cluster)) return heldByFinalizers(on, cluster, now)
  const since = unreadySince(cluster, 'InfrastructureReady')
  if (provider?.is === 'unknown') return blindTo('management', provider, on)
  if (provider?.is === 'absent') {
    const message = `KubevirtCluster ${cluster.spec?.infrastructureRef?.name}, which it refers to, does not exist.`
    return {reason: 'KubevirtClusterNotFound', message, severity: 'blocked', on, since}
  }
  if (isInfrastructureReady(cluster)) return undefined
  const message = 'It does not yet report its infrastructure ready.'
  return {
    reason: 'WaitingForClusterInfrastructure',
    message,
    severity: 'waiting',
    on,
    since,
    turnOf: provider && 'core',
  }
}

const byName = <T extends {metadata: ObjectKey}>(objects: readonly T[]): T[] =>
  objects.toSorted((a, b) => (a.metadata.name < b.metadata.name ? -1 : 1))

/** Each machine under its control plane, deployment or pool. */
async function memberBranches(
  inquiry: Inquiry,
  members: Members,
  cluster: Cluster | undefined,
): Promise<Branch[]> {
  const unclaimed = new Map(
    byName(members.machines).map((machine) => [machine, machineBranch(inquiry, machine)]),
  )
  const claim = (isMember: (machine: Machine) => boolean): Promise<Branch[]> => {
    const claimed = [...unclaimed].filter(([machine]) => isMember(machine))
    for (const [machine] of claimed) unclaimed.delete(machine)
    return Promise.all(claimed.map(([, branch]) => branch))
  }
  const labelled = (label: string, owner: MachineGroup): Promise<Branch[]> =>
    claim(({metadata}) => metadata.labels?.[label] === owner.metadata.name)
  const context = {clusterName: members.key.name, cluster}
  const controlPlane = async (): Promise<Branch[]> => {
    const isShown = members.isWhole || members.machines.some(isControlPlaneMachine)
    const [group, machines] = await Promise.all([
      isShown && controlPlaneOf(inquiry, cluster),
      claim(isControlPlaneMachine),
    ])
    return group ? [await groupBranch(inquiry, {...group, ...context}, machines)] : machines
  }
  const branches = await Promise.all([
    controlPlane(),
    ...byName(members.deployments).map(async (deployment) => {
      const ref = {
        cluster: MANAGEMENT,
        resource: MachineDeployments,
        key: beside(deployment, deployment.metadata.name),
      }
      return groupBranch(
        inquiry,
        {ref, seen: present(deployment), ...context},
        await labelled(DEPLOYMENT_LABEL, deployment),
      )
    }),
    ...byName(members.pools).map(async (pool) => poolBranch(inquiry, pool, await labelled(POOL_LABEL, pool))),
    claim(() => true),
    ...byName(members.strays).map((stray) => strayBranch(inquiry, stray)),
  ])
  return branches.flat()
}

export async function clusterBranch(inquiry: Inquiry, members: Members): Promise<Branch> {
  const {lookout, now} = inquiry
  const {key, isWhole} = members
  const subject = {cluster: MANAGEMENT, resource: Clusters, key}
  const seen = await lookout.get(MANAGEMENT, Clusters, key)
  const cluster = ifPresent(seen)
  const providerName = referredName(cluster?.spec?.infrastructureRef, KubevirtClusters)
  // Part of a cluster is held up by its infrastructure only until that has been ready once.
  const isJudged = isWhole || (cluster !== undefined && !isInfrastructureReady(cluster))
  const infrastructure = async (): Promise<[Seen<KubevirtCluster> | undefined, Branch[]]> => {
    const referred =
      cluster && providerName && isJudged
        ? await getBeside(lookout, KubevirtClusters, cluster, providerName)
        : undefined
    const others = members.providers.filter(({metadata}) => metadata.name !== providerName)
    const providers = referred?.is === 'present' ? [referred.value, ...others] : others
    return [referred, await Promise.all(providers.map((provider) => infrastructureBranch(inquiry, provider)))]
  }
  const [[provider, foundations], rest] = await Promise.all([
    infrastructure(),
    memberBranches(inquiry, members, cluster),
  ])

  const holdsUp = ({blockers}: Branch): boolean => blockers.length > 0
  const isHeldUp =
    !isJudged ||
    foundations.some(holdsUp) ||
    (cluster !== undefined && isDeleting(cluster) && rest.some(holdsUp))
  const wait = cluster && clusterWait(subject, cluster, provider, isHeldUp, now)
  const blocker = await inquiry.explain(wait, {
    subject,
    clusterName: key.name,
    witnesses: witness(subject, seen),
  })
  const stateOf = ({status}: Cluster) => ({
    isReady: true,
    summary: words(status?.phase, isWhole && counted(members.machines.length, 'machine')),
  })
  return withChildren(nodeFor(subject, seen, stateOf, blocker), blocker ? [blocker] : [], [
    ...foundations,
    ...rest,
  ])
}
