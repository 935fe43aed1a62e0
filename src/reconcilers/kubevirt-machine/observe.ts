import type {Observer} from '../../engine/reconciler.js'
import {fieldEquals} from '../../kube/paths.js'
import {
  isExternallyManaged,
  type KubevirtCluster,
  KubevirtClusters,
  type KubevirtMachine,
  KubevirtMachines,
  USER_DATA_SUFFIX,
  vmKey,
} from '../../model/capk.js'
import {
  CLUSTER_LABEL,
  type Cluster,
  clusterNameOf,
  type Machine,
  Machines,
  referredName,
} from '../../model/cluster-api.js'
import {type InfraRef, infraRef, MANAGEMENT, workloadRef} from '../../model/cluster-ref.js'
import {type ConditionShape, isTrue} from '../../model/conditions.js'
import {type Node, type Pod, Pods, type Secret, Secrets} from '../../model/core.js'
import {
  type DataVolume,
  DataVolumes,
  dataVolumeNamesOf,
  primaryAddress,
  type VirtualMachine,
  type VirtualMachineInstance,
  VirtualMachineInstances,
  VirtualMachines,
} from '../../model/kubevirt.js'
import {recordedVmLocation} from '../../model/location.js'
import {beside, isDeleting, type ObjectKey, ownerOf} from '../../model/object.js'
import {pauseOf} from '../../model/plan.js'
import {absent, absentIfNotServed, ifPresent, type Known, present, type Seen} from '../../model/seen.js'
import type {BootstrapVerdict} from '../../ssh/bootstrap-check.js'
import type {Companions} from '../../watch/bulk-read.js'
import {byBootstrapSecret, byCluster, within} from '../shared/indexes.js'
import {getBeside, getCluster, statusShape} from '../shared/observe.js'
import {otherInfrastructureOf} from '../shared/ownership.js'
import {findSite, goesWithNamespace, type Site} from '../shared/site.js'
import {observePeers, type Peer} from './control-plane.js'
import {mustLeave} from './eviction-marks.js'
import {findNode, nodeClues} from './node.js'
import {otherOwnerOf, userDataNameOf} from './virtual-machine.js'
import {hasHadVm} from './vm-site.js'

/** The facts that cost more than a look at a store, or need another cluster, and so are read only when asked for. */
export const Costly = {
  dataVolumes: 'data volumes',
  bootstrap: 'bootstrap check',
  node: 'Node',
  /** With them come the Node and, for a control-plane machine, its peers: all that an eviction needs. */
  pods: 'pods',
} as const

/** What the management cluster says about a machine. */
interface Lineage {
  readonly subject: KubevirtMachine
  readonly shape: Known<ConditionShape>
  readonly machine: Seen<Machine>
  readonly clusterName: string | undefined
  readonly cluster: Seen<Cluster>
  readonly kubevirtCluster: Seen<KubevirtCluster>
  readonly keySecret: Seen<Secret>
  readonly bootstrapSecret: Seen<Secret>
}

/** What the infra cluster holds for it. */
interface Hosting {
  readonly site: Site
  readonly infra: InfraRef
  readonly vmKey: ObjectKey
  readonly vm: Seen<VirtualMachine>
  readonly instance: Seen<VirtualMachineInstance>
  readonly userDataKey: ObjectKey
  readonly userData: Seen<Secret>
}

export interface MachineFacts extends Lineage, Hosting {
  /** Where its user data may be deleted, or has to show the site: whether a Machine that stays has the same. */
  readonly isUserDataShared?: Known<boolean>
  readonly goesWithNamespace?: boolean
  readonly dataVolumes?: readonly Seen<DataVolume>[]
  readonly bootstrap?: BootstrapVerdict
  readonly node?: Seen<Node>
  readonly pods?: Known<readonly Pod[]>
  readonly peers?: Known<readonly Peer[]>
}

/** The bootstrap Secrets of a cluster's machines or, with its suffix, their user data. */
function secretsOfCluster(
  observer: Observer,
  machine: Machine | undefined,
  suffix = '',
): Companions | undefined {
  if (!machine) return undefined
  return async () => {
    const where = [byCluster, within(machine, clusterNameOf(machine))] as const
    const peers = await observer.list<Machine>(MANAGEMENT, Machines, {
      namespace: machine.metadata.namespace,
      where,
    })
    return (ifPresent(peers) ?? []).flatMap(({spec: {bootstrap, infrastructureRef}}) =>
      bootstrap?.dataSecretName && referredName(infrastructureRef, KubevirtMachines)
        ? bootstrap.dataSecretName + suffix
        : [],
    )
  }
}

async function observeLineage(observer: Observer, subject: KubevirtMachine): Promise<Lineage> {
  // A deletion needs only what says whether it is paused, and goes on without even that if it is gone.
  const isGoing = isDeleting(subject)
  const optional = <T>(seen: Seen<T>): Seen<T> => (isGoing ? absentIfNotServed(seen) : seen)
  const [shape, namesake] = await Promise.all([
    statusShape(observer, KubevirtMachines),
    getBeside(observer, Machines, subject, ownerOf(subject, Machines)?.name).then(optional),
  ])
  // A Machine of its owner's name that has other infrastructure is not its Machine, nor is that one's user data its own.
  const isSuperseded = otherInfrastructureOf(ifPresent(namesake), KubevirtMachines, subject)
  const machine = isGoing && isSuperseded ? absent : namesake
  const owner = ifPresent(namesake)
  const clusterName =
    owner?.metadata.labels?.[CLUSTER_LABEL] ??
    owner?.spec.clusterName ??
    subject.metadata.labels?.[CLUSTER_LABEL]
  const bootstrapName = isGoing ? undefined : owner?.spec.bootstrap?.dataSecretName
  const [cluster, bootstrapSecret] = await Promise.all([
    getCluster(observer, subject, clusterName).then(optional),
    bootstrapName
      ? observer.get(MANAGEMENT, Secrets, beside(subject, bootstrapName), secretsOfCluster(observer, owner))
      : absent,
  ])
  const findsItsVm = subject.spec?.infraClusterSecretRef || recordedVmLocation(subject)
  const providerName =
    isGoing && findsItsVm
      ? undefined
      : referredName(ifPresent(cluster)?.spec?.infrastructureRef, KubevirtClusters)
  const kubevirtCluster = optional(await getBeside(observer, KubevirtClusters, subject, providerName))
  const provider = ifPresent(kubevirtCluster)
  const keySecretName =
    provider && !isGoing && !isExternallyManaged(provider)
      ? provider.spec?.sshKeys?.dataSecretName
      : undefined
  const keySecret = await getBeside(observer, Secrets, subject, keySecretName)
  return {subject, shape, machine, clusterName, cluster, kubevirtCluster, keySecret, bootstrapSecret}
}

async function observeHosting(
  observer: Observer,
  {subject, machine, clusterName, kubevirtCluster}: Lineage,
): Promise<Hosting> {
  const {name} = subject.metadata
  const isGoing = isDeleting(subject)
  const recorded = recordedVmLocation(subject)
  const dataSecretName = ifPresent(machine)?.spec.bootstrap?.dataSecretName
  const isDue = isGoing || (dataSecretName && kubevirtCluster.is === 'present')
  const usualName = dataSecretName
    ? dataSecretName + USER_DATA_SUFFIX
    : (recorded?.userDataName ?? name + USER_DATA_SUFFIX)
  const isOurs = (vm: VirtualMachine): boolean => !otherOwnerOf(vm, subject, clusterName)

  const {site, seen: vm} = await findSite<VirtualMachine>(observer, {
    holder: subject,
    recorded,
    infra: infraRef(
      subject,
      subject.spec?.infraClusterSecretRef ?? ifPresent(kubevirtCluster)?.spec?.infraClusterSecretRef,
    ),
    keyIn: (infraNamespace) => vmKey(subject, infraNamespace),
    async read({infra, namespace}) {
      const seen = isDue ? await observer.get(infra, VirtualMachines, {namespace, name}) : absent
      return isGoing ? absentIfNotServed(seen) : seen
    },
    isOurs,
  })
  const {infra, namespace} = site.location
  const key = {namespace, name}
  // The VM knows its user data even when the Machine is gone.
  const mounted = isGoing && vm.is === 'present' && isOurs(vm.value) ? userDataNameOf(vm.value) : undefined
  const userDataKey = {namespace, name: mounted?.endsWith(USER_DATA_SUFFIX) ? mounted : usualName}
  const unread = vm.is === 'unknown' ? vm : isDue ? undefined : absent
  const [instance, userData] = await Promise.all([
    unread ?? (isGoing ? absent : observer.get(infra, VirtualMachineInstances, key)),
    unread ??
      observer.get(
        infra,
        Secrets,
        userDataKey,
        secretsOfCluster(observer, ifPresent(machine), USER_DATA_SUFFIX),
      ),
  ])
  return {site, infra, vmKey: key, vm, instance, userDataKey, userData}
}

async function isUserDataShared(
  observer: Observer,
  {subject, machine}: Lineage,
  {userDataKey}: Hosting,
): Promise<Known<boolean>> {
  // A bootstrap provider makes a Secret for each Machine. Only one that is named by hand can be shared.
  if (ifPresent(machine)?.spec.bootstrap?.configRef) return present(false)
  const {namespace, name} = subject.metadata
  const where = [byBootstrapSecret, userDataKey.name.slice(0, -USER_DATA_SUFFIX.length)] as const
  const users = await observer.list(MANAGEMENT, Machines, {namespace, where})
  if (users.is === 'unknown') return users.why === 'not-served' ? present(false) : users
  const isOurs = (user: Machine): boolean =>
    user.metadata.name === ifPresent(machine)?.metadata.name ||
    referredName(user.spec.infrastructureRef, KubevirtMachines) === name
  return present(users.value.some((user) => !isOurs(user) && !isDeleting(user)))
}

export async function observeMachine(
  observer: Observer,
  subject: KubevirtMachine,
  asked: ReadonlySet<string>,
): Promise<MachineFacts> {
  const lineage = await observeLineage(observer, subject)
  const hosting = await observeHosting(observer, lineage)
  const {site, vm, userData} = hosting
  const isLost = vm.is === 'absent' && (!site.isRecorded || site.configured)
  if (isDeleting(subject) || isLost) {
    const isInDoubt = vm.is === 'absent' && !site.isRecorded && hasHadVm(subject)
    return {
      ...lineage,
      ...hosting,
      isUserDataShared:
        userData.is === 'present' ? await isUserDataShared(observer, lineage, hosting) : undefined,
      goesWithNamespace: isInDoubt && (await goesWithNamespace(observer, subject, site.location)),
    }
  }

  const {infra, vmKey: key} = hosting
  const workload = workloadRef(subject, lineage.clusterName ?? '')
  const instance = ifPresent(hosting.instance)
  const address = instance && primaryAddress(instance)
  const privateKey = ifPresent(lineage.keySecret)?.data?.key
  const volumeNames = dataVolumeNamesOf(ifPresent(hosting.vm))
  const machine = ifPresent(lineage.machine)
  const clues = nodeClues(subject, machine)
  const isLeaving = asked.has(Costly.pods)
  // The plan for a machine that is up always asks for its Node, and a whole round is saved by not waiting for that.
  const isUp = address && subject.status?.nodeupdated && isTrue(instance, 'Ready') && !mustLeave(instance)
  const needsNode = asked.has(Costly.node) || isLeaving || (isUp && !pauseOf(subject, lineage.cluster))
  const locate = async (peer: KubevirtMachine): Promise<Hosting> =>
    observeHosting(observer, await observeLineage(observer, peer))
  const [dataVolumes, bootstrap, node, peers] = await Promise.all([
    asked.has(Costly.dataVolumes)
      ? Promise.all(
          volumeNames.map((name) => observer.get(infra, DataVolumes, {...key, name}).then(absentIfNotServed)),
        )
      : undefined,
    asked.has(Costly.bootstrap) && address && privateKey
      ? observer.checkBootstrap(infra, {...key, address}, privateKey)
      : undefined,
    needsNode ? findNode(observer, workload, clues, isLeaving) : undefined,
    isLeaving && machine ? observePeers(observer, machine, workload, locate) : undefined,
  ])
  const fieldSelector = fieldEquals('spec.nodeName', ifPresent(node)?.metadata.name ?? clues.name)
  const pods = isLeaving ? await observer.select(workload, Pods, {fieldSelector}) : undefined
  return {...lineage, ...hosting, dataVolumes, bootstrap, node, pods, peers}
}
