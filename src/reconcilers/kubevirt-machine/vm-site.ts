import {type Action, patch} from '../../model/action.js'
import {VM_LOCATION_ANNOTATION} from '../../model/annotations.js'
import {type KubevirtMachine, KubevirtMachines} from '../../model/capk.js'
import {clusterText, infraRef, MANAGEMENT} from '../../model/cluster-ref.js'
import {type ConditionUpdate, conditionOf} from '../../model/conditions.js'
import {formatLocation, type Location, recordedVmLocation} from '../../model/location.js'
import {isDeleting} from '../../model/object.js'
import {failed, type Next} from '../../model/plan.js'
import {ifPresent} from '../../model/seen.js'
import {unprovedAbsence} from '../shared/site.js'
import {VM_CREATE_FAILED, VM_PROVISIONED} from './machine-plan.js'
import type {MachineFacts} from './observe.js'
import {soleUserData} from './user-data.js'

/** The reasons that say nothing of a VM. Any other is given for one that exists. */
const WITHOUT_VM = new Set([
  'WaitingForClusterInfrastructure',
  'WaitingForControlPlaneAvailable',
  'WaitingForBootstrapData',
  VM_CREATE_FAILED,
  'Deleting',
])

export function hasHadVm(machine: KubevirtMachine): boolean {
  const provisioned = conditionOf(machine, VM_PROVISIONED)
  return Boolean(machine.spec?.providerID || (provisioned && !WITHOUT_VM.has(provisioned.reason ?? '')))
}

/** Until a machine has a provider ID, one condition is all that remembers its VM. */
export function forgetsVm(machine: KubevirtMachine, {type, reason = ''}: ConditionUpdate): boolean {
  const isOnlyTrace = !machine.spec?.providerID && !isDeleting(machine) && hasHadVm(machine)
  return isOnlyTrace && type === VM_PROVISIONED && WITHOUT_VM.has(reason)
}

/** Whether a VM that is not at the site is nowhere else either. Its user data shows the site, as it lies beside it. */
export function isAbsenceProved(facts: MachineFacts): boolean {
  const {subject, site, goesWithNamespace} = facts
  if (site.isRecorded || goesWithNamespace || soleUserData(facts)) return true
  return !recordedVmLocation(subject) && !hasHadVm(subject)
}

function recordOf({subject, userDataKey}: MachineFacts, location: Location): string {
  return formatLocation(subject, {...location, userDataName: userDataKey.name})
}

export function recordVm(facts: MachineFacts, location: Location): Action[] {
  const annotations = {[VM_LOCATION_ANNOTATION]: recordOf(facts, location)}
  const why = 'the location of its VM must be on record'
  return patch(MANAGEMENT, KubevirtMachines, facts.subject, {metadata: {annotations}}, why)
}

/** Upstream's controller reads no record, and goes by this reference alone. */
export function referToInfra({subject, infra, kubevirtCluster}: MachineFacts): Action[] {
  if (subject.spec?.infraClusterSecretRef || !infra.secret) return []
  const inherited = ifPresent(kubevirtCluster)?.spec?.infraClusterSecretRef
  const leadsThere = clusterText(infraRef(subject, inherited)) === clusterText(infra)
  const spec = {infraClusterSecretRef: leadsThere ? inherited : infra.secret}
  const why = 'it must find its infra cluster even after its cluster is gone'
  return patch(MANAGEMENT, KubevirtMachines, subject, {spec}, why)
}

export function vmLocationUnknown(facts: MachineFacts): Next {
  const {subject, site} = facts
  const message = unprovedAbsence({
    holder: subject,
    what: 'VM',
    recorded: recordedVmLocation(subject),
    searched: site.location,
    annotation: [VM_LOCATION_ANNOTATION, recordOf(facts, site.location)],
  })
  return failed('VMLocationUnknown', message, {isFinal: true})
}
