import {disruptive, refTo, releaseFinalizer, remove} from '../../model/action.js'
import {KubevirtMachines, MACHINE_FINALIZER} from '../../model/capk.js'
import {conditionOf, fails} from '../../model/conditions.js'
import {Secrets} from '../../model/core.js'
import {VirtualMachines} from '../../model/kubevirt.js'
import {recordedVmLocation} from '../../model/location.js'
import {hasFinalizer, keyText} from '../../model/object.js'
import {cannotSee, only, settled, waiting} from '../../model/plan.js'
import {type MachinePlan, VM_PROVISIONED} from './machine-plan.js'
import type {MachineFacts} from './observe.js'
import {soleUserData} from './user-data.js'
import {otherOwnerOf} from './virtual-machine.js'
import {isAbsenceProved, recordVm, vmLocationUnknown} from './vm-site.js'

export function planDeletion(facts: MachineFacts): MachinePlan {
  const {subject, machine, cluster, site, infra, vm} = facts
  if (!hasFinalizer(subject, MACHINE_FINALIZER)) return only(settled('Deleting', 'Nothing of ours holds it.'))
  for (const seen of [facts.kubevirtCluster, facts.isUserDataShared])
    if (seen?.is === 'unknown') return only(cannotSee('management', seen))
  for (const seen of [vm, facts.userData]) if (seen.is === 'unknown') return only(cannotSee('infra', seen))

  // User data first: it holds join credentials, and once the VM is gone nothing may be left to show whose it is.
  const userData = soleUserData(facts)
  const remains = [
    ...(userData ? [{resource: Secrets, object: userData}] : []),
    ...(vm.is === 'present' && !otherOwnerOf(vm.value, subject, facts.clusterName)
      ? [{resource: VirtualMachines, object: vm.value}]
      : []),
  ]
  const findings = {conditions: [fails(VM_PROVISIONED, 'Deleting')]}
  const last = remains.at(-1)
  if (!last) {
    // A controller that reported the deletion has deleted the VM where it was.
    const wasDeleted =
      !recordedVmLocation(subject) && conditionOf(subject, VM_PROVISIONED)?.reason === 'Deleting'
    if (!isAbsenceProved(facts) && !wasDeleted) return only(vmLocationUnknown(facts))
    const release = releaseFinalizer(
      KubevirtMachines,
      subject,
      MACHINE_FINALIZER,
      'its VM and user data are gone',
    )
    return {actions: [release], findings, next: waiting('Deleting', 'Its finalizer has yet to go.')}
  }

  const {resource, object} = last
  const holders = object.metadata.finalizers?.length
    ? `; it is held by ${object.metadata.finalizers.join(', ')}`
    : ''
  const next = waiting('Deleting', `${resource.kind} ${keyText(object.metadata)} has yet to go${holders}.`, {
    on: refTo(infra, resource, object),
  })
  const isOrphan = machine.is === 'absent' && cluster.is === 'absent'
  const why = isOrphan
    ? 'its KubevirtMachine is being deleted with no Machine or Cluster, which may have been moved and still need it'
    : 'its machine is being deleted'
  const deletions = remains.flatMap((remain) => remove(infra, remain.resource, remain.object, why))
  const actions = [...(site.isRecorded ? [] : recordVm(facts, site.location)), ...deletions]
  // Without consent, not even the status says that a deletion has begun.
  return isOrphan && deletions.length > 0
    ? {actions: actions.map(disruptive), next}
    : {actions, findings, next}
}
