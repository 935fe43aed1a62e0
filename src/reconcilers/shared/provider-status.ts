import type {KubevirtCluster, KubevirtMachine} from '../../model/capk.js'
import {type ConditionShape, type ConditionUpdate, setConditions, summarize} from '../../model/conditions.js'
import type {MergePatch} from '../../model/merge-patch.js'

export interface ProviderFindings {
  readonly conditions: readonly ConditionUpdate[]
  /** Left out where the facts do not say. */
  readonly ready?: boolean
}

interface Summary {
  /** The conditions that `Ready` sums up, in order. */
  readonly of: readonly string[]
  /** Stands for the inputs' message in the old shape. */
  readonly oldMessage?: string
}

/** The status fields that both of the provider's kinds have, in the installed shape. */
export function providerStatus(
  owner: KubevirtCluster | KubevirtMachine,
  findings: ProviderFindings,
  {of, oldMessage}: Summary,
  shape: ConditionShape,
  now: Date,
): MergePatch {
  const context = {shape, owner, now}
  const inputs = setConditions(owner.status?.conditions, findings.conditions, context)
  const ready = summarize(inputs, of, shape)
  const worded = ready && shape === 'old' && oldMessage ? {...ready, message: oldMessage} : ready
  const conditions = worded ? setConditions(inputs, [worded], context) : inputs
  const isReady = findings.ready ?? owner.status?.ready
  return {
    conditions: conditions.length > 0 ? conditions : undefined,
    ready: findings.ready,
    initialization: shape === 'new' && isReady ? {provisioned: true} : undefined,
  }
}
