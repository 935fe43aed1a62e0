import {
  addFinalizer,
  create,
  disruptive,
  type ObjectRef,
  refTo,
  remove,
  withOpeningPatchesJoined,
} from '../../model/action.js'
import {
  isExternallyManaged,
  type KubevirtCluster,
  KubevirtMachines,
  MACHINE_FINALIZER,
} from '../../model/capk.js'
import {
  type Cluster,
  Clusters,
  isControlPlaneInitialized,
  isControlPlaneMachine,
  isInfrastructureReady,
  type Machine,
  Machines,
} from '../../model/cluster-api.js'
import {MANAGEMENT} from '../../model/cluster-ref.js'
import {fails} from '../../model/conditions.js'
import {Secrets} from '../../model/core.js'
import {VirtualMachines} from '../../model/kubevirt.js'
import {type Location, locationText, recordedVmLocation} from '../../model/location.js'
import {beside, isDeleting, keyText, ownerOf} from '../../model/object.js'
import {awaitingDeletionOf, cannotSee, failed, type Next, only, pauseOf, waiting} from '../../model/plan.js'
import {ifPresent} from '../../model/seen.js'
import {otherInfrastructureOf, otherTenantOf} from '../shared/ownership.js'
import {planDeletion} from './deletion.js'
import {following, type MachinePlan, VM_CREATE_FAILED, VM_PROVISIONED} from './machine-plan.js'
import type {MachineFacts} from './observe.js'
import {planRunning} from './running.js'
import {otherOwnerOfUserData, planUserData, soleUserData} from './user-data.js'
import {desiredVm, otherOwnerOf, rivalCloudInitVolume} from './virtual-machine.js'
import {hasHadVm, isAbsenceProved, recordVm, referToInfra, vmLocationUnknown} from './vm-site.js'

interface Owners {
  readonly machine: Machine
  readonly cluster: Cluster
  readonly provider: KubevirtCluster
}

export function planMachine(facts: MachineFacts, now: Date): MachinePlan {
  const {subject, shape, machine, cluster, kubevirtCluster} = facts
  // Without the Machine, it is not known which Cluster to ask about a pause.
  const pause = pauseOf(subject, machine.is === 'unknown' ? machine : cluster)
  if (pause) return only(pause)
  if (shape.is === 'unknown') return only(cannotSee('management', shape))
  if (isDeleting(subject)) return planDeletion(facts)

  const owner = ownerOf(subject, Machines)
  if (!owner) return only(waiting('WaitingForOwner', 'Cluster API has not yet made a Machine its owner.'))
  if (machine.is !== 'present')
    return only(
      failed(
        'MachineNotFound',
        `Its owner, Machine ${owner.name}, does not exist. Restore that, or delete this.`,
      ),
    )
  const successor = otherInfrastructureOf(machine.value, KubevirtMachines, subject)
  if (successor)
    return only(
      failed(
        'Superseded',
        `Machine ${owner.name} has ${successor} as its infrastructure, not this. Delete this.`,
      ),
    )
  if (cluster.is !== 'present')
    return only(
      failed(
        'ClusterNotFound',
        `Its Cluster, ${facts.clusterName}, does not exist. Restore that, or delete the Machine.`,
      ),
    )
  if (kubevirtCluster.is === 'unknown') return only(cannotSee('management', kubevirtCluster))
  if (kubevirtCluster.is === 'absent') {
    const on = refTo(MANAGEMENT, Clusters, cluster.value)
    return only(waiting('WaitingForKubevirtCluster', `Cluster ${on.key.name} has no KubevirtCluster.`, {on}))
  }

  const plan = planProvisioning(
    facts,
    {machine: machine.value, cluster: cluster.value, provider: kubevirtCluster.value},
    now,
  )
  if (!plan.findings) return plan
  const next = (plan.next.is === 'settled' && awaitingDeletionOf(machine.value)) || plan.next
  const guarding = addFinalizer(
    KubevirtMachines,
    subject,
    MACHINE_FINALIZER,
    'a finalizer must guard what is made for it',
  )
  return {...plan, next, actions: withOpeningPatchesJoined([...guarding, ...plan.actions])}
}

function unprovisioned(next: Next): MachinePlan {
  const condition =
    next.is === 'failed'
      ? fails(VM_PROVISIONED, VM_CREATE_FAILED, next.message, 'Error')
      : fails(VM_PROVISIONED, next.reason)
  return {actions: [], next, findings: {conditions: [condition]}}
}

function waitForCore({machine, cluster}: Owners): Next | undefined {
  const on = refTo(MANAGEMENT, Clusters, cluster)
  if (!isInfrastructureReady(cluster)) {
    return waiting(
      'WaitingForClusterInfrastructure',
      `Cluster ${on.key.name} does not yet report its infrastructure ready.`,
      {on},
    )
  }
  if (machine.spec.bootstrap?.dataSecretName) return undefined
  if (!isControlPlaneMachine(machine) && !isControlPlaneInitialized(cluster)) {
    return waiting(
      'WaitingForControlPlaneAvailable',
      `The control plane of Cluster ${on.key.name} is not up yet.`,
      {on},
    )
  }
  return waiting('WaitingForBootstrapData', 'Its Machine has no bootstrap data yet.', {
    on: refTo(MANAGEMENT, Machines, machine),
  })
}

/** A plan without findings stands on something unknown, and writes nothing at all. */
function planProvisioning(facts: MachineFacts, owners: Owners, now: Date): MachinePlan {
  const {subject, site, infra, keySecret, bootstrapSecret, vm, instance, userData} = facts
  const wait = waitForCore(owners)
  if (wait) return unprovisioned(wait)
  for (const seen of [keySecret, bootstrapSecret, facts.isUserDataShared])
    if (seen?.is === 'unknown') return only(cannotSee('management', seen))
  for (const seen of [vm, instance, userData])
    if (seen.is === 'unknown') return only(cannotSee('infra', seen))

  const keys = ifPresent(keySecret)?.data
  if (!isExternallyManaged(owners.provider) && !(keys?.pub && keys.key)) {
    const next = waiting(
      'WaitingForSSHKeys',
      `KubevirtCluster ${owners.provider.metadata.name} has no SSH keys yet.`,
    )
    return {actions: [], next, findings: {conditions: []}}
  }
  const clusterName = owners.cluster.metadata.name
  const tenant = {namespace: subject.metadata.namespace ?? '', cluster: clusterName}
  const otherOwner = vm.is === 'present' ? otherOwnerOf(vm.value, subject, clusterName) : undefined
  const hasVm = vm.is === 'present' && !otherOwner
  if (!hasVm && site.isRecorded && site.configured && !hasHadVm(subject))
    return planMove(facts, site.configured)
  if (!hasVm && !isAbsenceProved(facts)) return only(vmLocationUnknown(facts))
  if (vm.is === 'present' && otherOwner)
    return unprovisioned(notOurs('VMNotOurs', refTo(infra, VirtualMachines, vm.value), otherOwner))

  const source = ifPresent(bootstrapSecret)
  const stored = ifPresent(userData)
  const bootstrapData = source?.data?.value
  // A VM that has its user data no longer depends on the Secret that it was made from.
  const kept = vm.is === 'present' ? stored?.data?.userdata : undefined
  const {actions: userDataActions, content} = bootstrapData
    ? planUserData({
        infra,
        key: facts.userDataKey,
        tenant,
        stored,
        bootstrapData,
        bootstrapLabels: source.metadata.labels,
        publicKey: keys?.pub,
      })
    : {actions: [], content: kept}
  // Upstream's user data can lack every label, and is then known by holding what we would write.
  const stranger = stored && otherOwnerOfUserData(facts, stored)
  const isAsDerived =
    bootstrapData && userDataActions.length === 0 && stored && !otherTenantOf(stored, tenant)
  if (stranger && !isAsDerived)
    return unprovisioned(notOurs('UserDataNotOurs', refTo(infra, Secrets, stored), stranger))
  if (!content) {
    const on = {
      cluster: MANAGEMENT,
      resource: Secrets,
      key: beside(subject, owners.machine.spec.bootstrap?.dataSecretName ?? ''),
    }
    return unprovisioned(
      waiting(
        'WaitingForBootstrapData',
        `Secret ${keyText(on.key)} ${source ? 'has no key "value"' : 'does not exist'}.`,
        {on},
      ),
    )
  }

  const reference = referToInfra(facts)
  // A machine that another controller brought up gets no write for the record alone.
  const isLeftUnrecorded =
    hasVm && subject.spec?.providerID && !recordedVmLocation(subject) && reference.length === 0
  const record = isLeftUnrecorded ? [] : recordVm(facts, site.location)
  const preparation = [...reference, ...record, ...userDataActions]
  if (vm.is === 'present') {
    const hasSshUser = keys?.pub !== undefined && content.revealBytes().includes(keys.pub.revealText().trim())
    return following(
      preparation,
      {},
      planRunning(facts, {vm: vm.value, instance: ifPresent(instance), clusterName, hasSshUser}, now),
    )
  }
  const body = desiredVm({
    subject,
    machine: owners.machine,
    clusterName,
    key: facts.vmKey,
    userDataName: facts.userDataKey.name,
  })
  if (!body)
    return unprovisioned(
      failed('NoVMTemplate', 'It describes no VM. Set spec.virtualMachineTemplate.spec.template.spec.', {
        isFinal: true,
      }),
    )
  const volume = rivalCloudInitVolume(subject)
  if (volume) {
    const message = `Its VM template has a cloud-init volume of its own, ${volume}. KubeVirt reads only the first, so the VM would never get its bootstrap data. Remove that volume and its disk from the template, and replace the Machine.`
    return unprovisioned(failed('CloudInitVolumeInTemplate', message, {isFinal: true}))
  }
  const creation = create(infra, VirtualMachines, body, 'the machine has no VM')
  const next = waiting('VMNotReady', 'The VM does not exist yet.', {on: creation})
  if (!hasHadVm(subject))
    return {
      actions: [...preparation, creation],
      next,
      findings: {conditions: [], ready: false},
      canReportLater: true,
    }

  // A second VM has none of the first one's state. On a first control-plane machine, it founds an empty cluster.
  // A guest joins before its machine gets a provider ID, and may do so while nobody looks.
  const why = 'its VM is gone, and a new one would bootstrap again from empty disks'
  const remaking = [...userDataActions, creation].map((action) => disruptive({...action, why}))
  const lost = fails(VM_PROVISIONED, 'VMNotFound', `VM ${keyText(facts.vmKey)} is gone.`, 'Error')
  return {actions: [...reference, ...record, ...remaking], next, findings: {conditions: [lost], ready: false}}
}

/** A machine that never got its VM follows its settings to another place, and leaves no join credentials behind. */
function planMove(facts: MachineFacts, destination: Location): MachinePlan {
  const userData = soleUserData(facts)
  const why = `its VM is now to be made in ${locationText(destination)}`
  return {
    actions: [
      ...(userData ? remove(facts.infra, Secrets, userData, why) : []),
      ...recordVm(facts, destination),
    ],
    next: waiting('VMNotReady', 'The VM does not exist yet.'),
    findings: {conditions: []},
  }
}

/** Tenants that share an infra namespace can choose the same names. What is another's is never used or changed. */
function notOurs(reason: string, on: ObjectRef, owner: string): Next {
  const message = `${on.resource.kind} ${keyText(on.key)} on the infra cluster belongs to ${owner}. Give this machine another name or infra namespace.`
  return failed(reason, message, {on})
}
