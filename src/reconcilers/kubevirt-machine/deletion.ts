import {refTo, releaseFinalizer, remove} from '../../model/action.js'
import {OWNER_ANNOTATION} from '../../model/annotations.js'
import {KubevirtMachines, MACHINE_FINALIZER} from '../../model/capk.js'
import {CLUSTER_LABEL} from '../../model/cluster-api.js'
import {fails} from '../../model/conditions.js'
import {type Secret, Secrets} from '../../model/core.js'
import {VirtualMachines} from '../../model/kubevirt.js'
import {hasFinalizer, keyText} from '../../model/object.js'
import {cannotSee, only, settled, waiting} from '../../model/plan.js'
import {ifPresent} from '../../model/seen.js'
import {otherTenantOf} from '../shared/ownership.js'
import {type MachinePlan, VM_PROVISIONED} from './machine-plan.js'
import type {MachineFacts} from './observe.js'
import {otherOwnerOf, userDataNameOf} from './virtual-machine.js'

/** A name alone proves nothing: some sign has to say that the Secret is this machine's, and none that it is another's. */
function ownsUserData(
  {subject, clusterName, machine, vm, isUserDataShared}: MachineFacts,
  secret: Secret,
): boolean {
  if (
    ifPresent(isUserDataShared) ||
    otherTenantOf(secret, {namespace: subject.metadata.namespace ?? '', cluster: clusterName})
  )
    return false
  const {name, labels, annotations} = secret.metadata
  if (annotations?.[OWNER_ANNOTATION]) return true
  if (vm.is === 'present' && userDataNameOf(vm.value) === name)
    return !otherOwnerOf(vm.value, subject, clusterName)
  return Boolean(
    ifPresent(machine)?.spec.bootstrap?.dataSecretName || (clusterName && labels?.[CLUSTER_LABEL]),
  )
}

export function planDeletion(facts: MachineFacts): MachinePlan {
  const {subject, infra, vm, userData} = facts
  if (!hasFinalizer(subject, MACHINE_FINALIZER)) return only(settled('Deleting', 'Nothing of ours holds it.'))
  for (const seen of [vm, userData]) if (seen.is === 'unknown') return only(cannotSee('infra', seen))
  if (facts.isUserDataShared?.is === 'unknown') return only(cannotSee('management', facts.isUserDataShared))

  // User data first: it holds join credentials, and once the VM is gone nothing may be left to say its name.
  const remains = [
    ...(userData.is === 'present' && ownsUserData(facts, userData.value)
      ? [{resource: Secrets, object: userData.value}]
      : []),
    ...(vm.is === 'present' && !otherOwnerOf(vm.value, subject, facts.clusterName)
      ? [{resource: VirtualMachines, object: vm.value}]
      : []),
  ]
  const findings = {conditions: [fails(VM_PROVISIONED, 'Deleting')]}
  const last = remains.at(-1)
  if (!last) {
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
  return {
    actions: remains.flatMap((remain) =>
      remove(infra, remain.resource, remain.object, 'its machine is being deleted'),
    ),
    findings,
    next: waiting('Deleting', `${resource.kind} ${keyText(object.metadata)} has yet to go${holders}.`, {
      on: refTo(infra, resource, object),
    }),
  }
}
