import {type Action, type Outcome, patchStatus} from '../../model/action.js'
import {KubevirtMachines} from '../../model/capk.js'
import {type Condition, fails} from '../../model/conditions.js'
import {Secrets} from '../../model/core.js'
import {VirtualMachines} from '../../model/kubevirt.js'
import {providerStatus} from '../shared/provider-status.js'
import {
  BOOTSTRAP_SUCCEEDED,
  type MachineFindings,
  type MachinePlan,
  VM_CREATE_FAILED,
  VM_PROVISIONED,
} from './machine-plan.js'
import type {MachineFacts} from './observe.js'
import {forgetsVm} from './vm-site.js'

function conditionsAfter(outcome: Outcome): Condition[] {
  if (outcome.is !== 'failed' || outcome.action.verb !== 'create') return []
  if (outcome.action.resource === VirtualMachines)
    return [fails(VM_PROVISIONED, VM_CREATE_FAILED, outcome.message, 'Error')]
  return outcome.action.resource === Secrets
    ? [fails(VM_PROVISIONED, 'WaitingForBootstrapData', outcome.message)]
    : []
}

function whyReported(
  {subject}: MachineFacts,
  {failure, ready, addresses, conditions}: MachineFindings,
  reason: string,
): string {
  if (failure) return 'the VM is terminal'
  if (ready && !subject.status?.ready) return 'the machine is ready'
  if (addresses && addresses !== subject.status?.addresses) return "the VM's addresses have changed"
  const failing = conditions.findLast(
    ({type, status}) => status === 'False' && (type === VM_PROVISIONED || type === BOOTSTRAP_SUCCEEDED),
  )
  // Upstream's reason for a guest that is still booting is `BootstrapFailed`, which would alarm whoever reads this.
  if (failing?.type === BOOTSTRAP_SUCCEEDED) return 'the guest has not finished its bootstrap'
  return `to report ${failing?.reason ?? reason}`
}

export function reportMachine(
  facts: MachineFacts,
  plan: MachinePlan,
  outcomes: readonly Outcome[],
  now: Date,
): Action | undefined {
  const {subject, shape} = facts
  if (!plan.findings || shape.is === 'unknown') return undefined
  const findings = {
    ...plan.findings,
    conditions: [...plan.findings.conditions, ...outcomes.flatMap(conditionsAfter)].filter(
      (condition) => !forgetsVm(subject, condition),
    ),
  }
  const {failure} = findings
  const status = {
    ...providerStatus(subject, findings, {of: [VM_PROVISIONED, BOOTSTRAP_SUCCEEDED]}, shape.value, now),
    addresses: findings.addresses,
    nodeupdated: findings.isNodeUpdated,
    failureReason: failure && 'UpdateError',
    // Whoever first said why the VM is terminal is not contradicted in other words.
    failureMessage: failure && (subject.status?.failureMessage ?? failure),
  }
  return patchStatus(KubevirtMachines, subject, status, whyReported(facts, findings, plan.next.reason))
}
