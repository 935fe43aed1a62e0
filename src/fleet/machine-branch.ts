import {type ObjectRef, refTo} from '../model/action.js'
import {type KubevirtMachine, KubevirtMachines} from '../model/capk.js'
import {CLUSTER_LABEL, type Machine, Machines} from '../model/cluster-api.js'
import {MANAGEMENT, workloadRef} from '../model/cluster-ref.js'
import {isTrue} from '../model/conditions.js'
import {type Node, Nodes, type Pod, Pods} from '../model/core.js'
import {
  type DataVolume,
  DataVolumes,
  dataVolumeNamesOf,
  primaryAddress,
  type VirtualMachine,
  type VirtualMachineInstance,
  VirtualMachineInstances,
  VirtualMachines,
} from '../model/kubevirt.js'
import {beside, isDeleting} from '../model/object.js'
import {ifPresent, present, type Seen} from '../model/seen.js'
import {isLabelValue} from '../model/selector.js'
import type {MachineFacts} from '../reconcilers/kubevirt-machine/observe.js'
import type {Witness} from './evidence.js'
import {type Branch, type Inquiry, nodeFor, type State, witness, words} from './inquiry.js'
import {glance, seeMachine} from './machine-sight.js'
import {nodeNameOf} from './machine-wait.js'
import {providerWait} from './provider-wait.js'
import type {Blocker, TreeNode, Wait} from './tree.js'

const CREATED_BY_LABEL = 'kubevirt.io/created-by'

const machineState = ({status, spec}: Machine): State => ({
  isReady: true,
  summary: words(status?.phase, spec.version),
})

const providerState = ({status, spec}: KubevirtMachine): State => ({
  isReady: status?.ready === true,
  summary: words(status?.ready ? 'ready' : 'not ready', spec?.providerID),
})

const vmState = (vm: VirtualMachine): State => ({
  isReady: isTrue(vm, 'Ready') || vm.status?.printableStatus === 'Running',
  summary: vm.status?.printableStatus ?? 'no status yet',
})

const instanceState = (instance: VirtualMachineInstance): State => ({
  isReady: isTrue(instance, 'Ready'),
  summary: words(
    instance.status?.phase,
    primaryAddress(instance),
    instance.status?.nodeName && `on ${instance.status.nodeName}`,
  ),
})

const volumeState = ({status}: DataVolume): State => ({
  isReady: status?.phase === 'Succeeded',
  summary: words(
    status?.phase,
    status?.phase !== 'Succeeded' && status?.progress?.endsWith('%') && status.progress,
  ),
})

const podState = ({status}: Pod): State => ({
  isReady: status?.phase === 'Running',
  summary: status?.phase ?? '',
})

export const nodeState = (node: Node): State => ({
  isReady: isTrue(node, 'Ready'),
  summary: words(
    isTrue(node, 'Ready') ? 'Ready' : 'NotReady',
    node.spec?.unschedulable && 'cordoned',
    node.status?.nodeInfo?.kubeletVersion,
  ),
})

/** A migration leaves its finished pod behind. */
async function launchersOf(
  {lookout, breadth}: Inquiry,
  {infra, instance, clusterName = ''}: MachineFacts,
): Promise<Pod[]> {
  const {uid, namespace} = ifPresent(instance)?.metadata ?? {}
  if (!uid) return []
  const narrowing = {
    machine: `${CREATED_BY_LABEL}=${uid}`,
    cluster: isLabelValue(clusterName) ? `${CLUSTER_LABEL}=${clusterName}` : CLUSTER_LABEL,
    namespace: CLUSTER_LABEL,
  }
  const labelSelector = `kubevirt.io=virt-launcher,${narrowing[breadth]}`
  const pods = ifPresent(await lookout.select(infra, Pods, {namespace, labelSelector})) ?? []
  return pods.filter(
    ({metadata, status}) => metadata.labels?.[CREATED_BY_LABEL] === uid && status?.phase !== 'Succeeded',
  )
}

/** What the infra cluster holds for a machine. */
class Hosted {
  private readonly vm: ObjectRef
  private readonly instance: ObjectRef
  private readonly volumes: readonly (readonly [ObjectRef, Seen<DataVolume>])[]

  private constructor(
    private readonly facts: MachineFacts,
    private readonly launchers: readonly Pod[],
  ) {
    const {infra: cluster, vmKey: key, vm, dataVolumes = []} = facts
    this.vm = {cluster, resource: VirtualMachines, key}
    this.instance = {cluster, resource: VirtualMachineInstances, key}
    const names = dataVolumeNamesOf(ifPresent(vm))
    // CDI may collect a DataVolume once it has succeeded.
    this.volumes = dataVolumes.flatMap((seen, at) =>
      seen.is === 'absent'
        ? []
        : [[{cluster, resource: DataVolumes, key: {...key, name: names[at] ?? ''}}, seen] as const],
    )
  }

  static async of(inquiry: Inquiry, facts: MachineFacts, wait: Wait | undefined): Promise<Hosted> {
    const isShown = wait?.on.cluster.role === 'infra' || inquiry.breadth !== 'namespace'
    return new Hosted(facts, isShown ? await launchersOf(inquiry, facts) : [])
  }

  /** Only those on the cluster that the wait is about, since a VM has little to say about a Node's taint. */
  testimony({on}: Wait): {witnesses: Witness[]; formerly: ObjectRef[]} {
    const {subject, infra, vm, instance} = this.facts
    if (on.cluster.role !== 'infra')
      return {
        witnesses: witness(refTo(MANAGEMENT, KubevirtMachines, subject), present(subject)),
        formerly: [],
      }
    const witnesses = [
      ...witness(this.instance, instance),
      ...witness(this.vm, vm),
      ...this.volumes.flatMap(([ref, seen]) =>
        ifPresent(seen)?.status?.phase === 'Succeeded' ? [] : witness(ref, seen),
      ),
      ...this.launchers.flatMap((pod) => witness(refTo(infra, Pods, pod), present(pod))),
      ...witness(refTo(MANAGEMENT, KubevirtMachines, subject), present(subject)),
    ]
    return {witnesses, formerly: vm.is === 'present' && instance.is === 'absent' ? [this.instance] : []}
  }

  node(blocker: Blocker | undefined): TreeNode {
    const {subject, machine, kubevirtCluster, infra, vm, instance} = this.facts
    const pods = this.launchers.map((pod) =>
      nodeFor(refTo(infra, Pods, pod), present(pod), podState, blocker),
    )
    const parts = [
      ...this.volumes.map(([ref, seen]) => nodeFor(ref, seen, volumeState, blocker)),
      nodeFor(this.instance, instance, instanceState, blocker, pods),
    ]
    // The reconciler does not look for a VM that it could not have made yet.
    const wasSought =
      isDeleting(subject) ||
      (kubevirtCluster.is === 'present' && ifPresent(machine)?.spec.bootstrap?.dataSecretName)
    const children =
      wasSought || vm.is !== 'absent'
        ? [nodeFor(this.vm, vm, vmState, blocker, vm.is === 'present' ? parts : [])]
        : []
    return nodeFor(
      refTo(MANAGEMENT, KubevirtMachines, subject),
      present(subject),
      providerState,
      blocker,
      children,
    )
  }
}

export async function machineBranch(inquiry: Inquiry, machine: Machine): Promise<Branch> {
  const {kubevirtMachine, facts, node, cluster, wait} = await seeMachine(inquiry, machine)
  const {clusterName, infrastructureRef} = machine.spec
  const subject = refTo(MANAGEMENT, Machines, machine)
  const name = ifPresent(node)?.metadata.name ?? nodeNameOf(machine)
  const nodeRef = {cluster: workloadRef(machine, clusterName), resource: Nodes, key: {name}}
  const hosted = facts && (await Hosted.of(inquiry, facts, wait))
  const {witnesses = [], formerly} = (wait && hosted?.testimony(wait)) ?? {}
  const blocker = await inquiry.explain(wait, {
    subject,
    clusterName,
    formerly,
    witnesses: [
      ...(wait?.on.cluster.role === 'workload' ? witness(nodeRef, node) : []),
      ...(wait?.on.resource.kind === 'Cluster' ? witness(wait.on, cluster) : []),
      ...witnesses,
      ...witness(subject, present(machine)),
    ],
  })
  const providerRef = {
    cluster: MANAGEMENT,
    resource: KubevirtMachines,
    key: beside(machine, infrastructureRef?.name ?? ''),
  }
  const provider =
    hosted?.node(blocker) ??
    (kubevirtMachine && nodeFor(providerRef, kubevirtMachine, providerState, blocker))
  const children = [
    ...(provider ? [provider] : []),
    ...(node ? [nodeFor(nodeRef, node, nodeState, blocker)] : []),
  ]
  return {
    node: nodeFor(subject, present(machine), machineState, blocker, children),
    blockers: blocker ? [blocker] : [],
  }
}

/** A KubevirtMachine that no Machine refers to. */
export async function strayBranch(inquiry: Inquiry, stray: KubevirtMachine): Promise<Branch> {
  const facts = await glance(inquiry, stray)
  const wait = providerWait(facts, inquiry.now)
  const hosted = await Hosted.of(inquiry, facts, wait)
  const subject = refTo(MANAGEMENT, KubevirtMachines, stray)
  const blocker =
    wait &&
    (await inquiry.explain(wait, {subject, clusterName: facts.clusterName ?? '', ...hosted.testimony(wait)}))
  return {node: hosted.node(blocker), blockers: blocker ? [blocker] : []}
}
