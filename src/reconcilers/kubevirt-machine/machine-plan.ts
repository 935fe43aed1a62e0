import type {Action} from '../../model/action.js'
import type {Address} from '../../model/cluster-api.js'
import type {Plan} from '../../model/plan.js'
import type {ProviderFindings} from '../shared/provider-status.js'

export const VM_PROVISIONED = 'VMProvisioned'
export const BOOTSTRAP_SUCCEEDED = 'BootstrapExecSucceeded'
export const VM_CREATE_FAILED = 'VMCreateFailed'

/** What the facts say of a machine's status. Whatever is left out stays as it is. */
export interface MachineFindings extends ProviderFindings {
  readonly addresses?: readonly Address[]
  readonly isNodeUpdated?: true
  /** Why the VM is terminal, or `null` once it is known not to be. */
  readonly failure?: string | null
}

export interface MachinePlan extends Plan {
  readonly findings?: MachineFindings
}

/** The rest of a plan, behind what earlier steps did and found. */
export function following(
  actions: readonly Action[],
  findings: Partial<MachineFindings>,
  rest: MachinePlan,
): MachinePlan {
  const conditions = [...(findings.conditions ?? []), ...(rest.findings?.conditions ?? [])]
  return {
    ...rest,
    actions: [...actions, ...rest.actions],
    findings: {...findings, ...rest.findings, conditions},
  }
}
