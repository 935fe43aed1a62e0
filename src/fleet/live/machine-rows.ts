import {KubevirtClusters, type KubevirtMachine, KubevirtMachines} from '../../model/capk.js'
import {Clusters, type Machine, MachinePools, referredName} from '../../model/cluster-api.js'
import {type InfraRef, infraRef, MANAGEMENT, workloadRef} from '../../model/cluster-ref.js'
import {conditionOf} from '../../model/conditions.js'
import {type Node, Nodes} from '../../model/core.js'
import {DataVolumes, primaryAddress, VirtualMachineInstances, VirtualMachines} from '../../model/kubevirt.js'
import {beside, type KubeObject, keyText, ownerOf} from '../../model/object.js'
import type {Resource} from '../../model/resource.js'
import {absent, absentIfNotServed, ifPresent, type Seen} from '../../model/seen.js'
import {DEPLOYMENT_LABEL} from '../cluster-branch.js'
import {KubeadmControlPlanes, MachineDeployments} from '../kinds.js'
import {type HeldMachine, machineWait} from '../machine-wait.js'
import type {Feed, Feeds, Whereabouts} from './feed.js'
import {clusterIdOf, type MachineRow, standingOf, type Usage} from './rows.js'

export interface JoinContext {
  readonly feeds: Feeds
  readonly scope: string | undefined
  /** Set while the Machines are still being listed, so that no other long list competes with theirs. */
  readonly isEarly: boolean
  /** A workload cluster is dialled only once one of its rows has been looked at, or is in trouble. */
  watchesNodesOf(clusterId: string): boolean
  usageOf(clusterId: string, name: string): Usage | undefined
}

export interface JoinedMachine {
  readonly row: MachineRow
  /** What it was made from, which says whether it is stale. */
  readonly feeds: readonly Feed[]
  readonly site?: {readonly infra: InfraRef; readonly vms: Pick<Feed, 'namespace'>}
}

function poolOf(machine: Machine): string | undefined {
  const deployment = machine.metadata.labels?.[DEPLOYMENT_LABEL]
  if (deployment) return `${MachineDeployments.kind}/${deployment}`
  const owner = ownerOf(machine, KubeadmControlPlanes) ?? ownerOf(machine, MachinePools)
  return owner && `${owner.kind}/${owner.name}`
}

function nodeStatus(node: Node): string {
  const state = conditionOf(node, 'Ready')?.status === 'True' ? 'Ready' : 'NotReady'
  return node.spec?.unschedulable ? `${state},Cordoned` : state
}

/** What core Cluster API last recorded, for as long as the Node itself is not watched. */
function recordedNodeStatus(machine: Machine): string | undefined {
  const recorded = conditionOf(machine, 'NodeReady') ?? conditionOf(machine, 'NodeHealthy')
  if (!machine.status?.nodeRef) return undefined
  return recorded?.status === 'True' ? 'Ready' : recorded?.status === 'False' ? 'NotReady' : 'unknown'
}

function stateOf<T>(seen: Seen<T> | undefined, state: (value: T) => string): string | undefined {
  return seen?.is === 'unknown' ? 'unknown' : seen?.is === 'present' ? state(seen.value) : undefined
}

const ifKnown = <T>(seen: Seen<T> | undefined): Seen<T> | undefined =>
  seen?.is === 'unknown' ? undefined : seen

/** One machine, followed through the stores of all three clusters. It never waits: what has not come yet is left out. */
export function joinMachine(machine: Machine, context: JoinContext, now: Date): JoinedMachine {
  const {namespace = '', name, creationTimestamp} = machine.metadata
  const {clusterName} = machine.spec
  const clusterId = clusterIdOf({namespace, cluster: clusterName})
  const feeds: Feed[] = []
  const feedOf: Feeds['of'] = (cluster, resource, where) => {
    const feed = context.feeds.of(cluster, resource, where)
    feed.users.add(clusterId)
    feeds.push(feed as unknown as Feed)
    return feed
  }
  const managed = <T extends KubeObject>(
    resource: Resource<T>,
    other: string | undefined,
  ): Seen<T> | undefined =>
    other === undefined
      ? absent
      : feedOf(MANAGEMENT, resource, {namespace: context.scope}).get(beside(machine, other))

  const cluster = managed(Clusters, clusterName)
  const kubevirtCluster =
    cluster?.is === 'present'
      ? managed(KubevirtClusters, referredName(cluster.value.spec?.infrastructureRef, KubevirtClusters))
      : undefined
  const providerName = referredName(machine.spec.infrastructureRef, KubevirtMachines)
  const kubevirtMachine =
    providerName && !context.isEarly ? managed(KubevirtMachines, providerName) : undefined

  const host = (provider: KubevirtMachine) => {
    const secret =
      provider.spec?.infraClusterSecretRef ?? ifPresent(kubevirtCluster)?.spec?.infraClusterSecretRef
    const infra = infraRef(provider, secret)
    const own = provider.spec?.virtualMachineTemplate?.metadata?.namespace
    const where: Whereabouts = own ? {namespace: own} : {home: namespace}
    const vms = feedOf(infra, VirtualMachines, where)
    const instance = feedOf(infra, VirtualMachineInstances, where).named(provider.metadata.name)
    const vm = vms.named(provider.metadata.name)
    const isRunning = ifPresent(instance)?.status?.phase === 'Running'
    const volumes = (instance && !isRunning && ifPresent(vm)?.spec.dataVolumeTemplates) || []
    const dataVolumes = volumes.flatMap(({metadata}) => {
      const seen = feedOf(infra, DataVolumes, where).named(metadata?.name ?? '')
      return seen ? [absentIfNotServed(seen)] : []
    })
    return {site: {infra, vms}, vm, instance, dataVolumes}
  }
  const provider = ifPresent(kubevirtMachine)
  // Until the KubevirtCluster is in, it is not known which infra cluster is meant.
  const isPlaced = provider?.spec?.infraClusterSecretRef || kubevirtCluster?.is === 'present'
  const {site, vm, instance, dataVolumes} =
    provider && isPlaced ? host(provider) : ({} as Partial<ReturnType<typeof host>>)

  const nodeName = machine.status?.nodeRef?.name ?? providerName
  const mayHaveNode = machine.status?.nodeRef || ifPresent(instance)?.status?.phase === 'Running'
  const node =
    nodeName && mayHaveNode && context.watchesNodesOf(clusterId)
      ? feedOf(workloadRef(machine, clusterName), Nodes, {}).get({name: nodeName})
      : undefined

  const held: HeldMachine = {
    machine,
    cluster,
    kubevirtCluster,
    kubevirtMachine,
    vm,
    instance,
    dataVolumes,
    node,
  }
  // What cannot be seen costs its column. It is the blocker only of a machine that is known not to be ready.
  const visible: HeldMachine = {
    ...held,
    cluster: ifKnown(cluster),
    kubevirtCluster: ifKnown(kubevirtCluster),
    kubevirtMachine: ifKnown(kubevirtMachine),
    vm: ifKnown(vm),
    instance: ifKnown(instance),
    node: ifKnown(node),
  }
  const wait = machineWait(visible, now) && machineWait(held, now)
  const running = ifPresent(instance)
  const row: MachineRow = {
    id: keyText(machine.metadata),
    kind: 'Machine',
    namespace,
    name,
    cluster: clusterName,
    pool: poolOf(machine),
    ...standingOf(wait),
    phase: machine.status?.phase,
    vm: stateOf(
      kubevirtMachine?.is === 'unknown' ? kubevirtMachine : vm,
      ({status}) => status?.printableStatus ?? 'Created',
    ),
    address: running
      ? primaryAddress(running)
      : machine.status?.addresses?.find(({type}) => type.endsWith('IP'))?.address,
    host: running?.status?.nodeName,
    node: node ? stateOf(node, nodeStatus) : recordedNodeStatus(machine),
    usage: nodeName ? context.usageOf(clusterId, nodeName) : undefined,
    version: machine.spec.version,
    createdAt: creationTimestamp,
  }
  return {row, feeds, site}
}
