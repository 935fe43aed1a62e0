import {type Action, type Outcome, patchStatus} from '../../model/action.js'
import {KubevirtClusters} from '../../model/capk.js'
import {fails} from '../../model/conditions.js'
import {Services} from '../../model/core.js'
import {isDeleting} from '../../model/object.js'
import {type ProviderFindings, providerStatus} from '../shared/provider-status.js'
import type {ClusterFacts} from './observe.js'
import {type ClusterPlan, LOAD_BALANCER_AVAILABLE, PROVISIONING_FAILED} from './plan.js'

export function reportCluster(
  {subject, shape}: ClusterFacts,
  plan: ClusterPlan,
  outcomes: readonly Outcome[],
  now: Date,
): Action | undefined {
  if (!plan.findings || shape.is === 'unknown') return undefined
  const refusals = outcomes.flatMap((outcome) =>
    outcome.is === 'failed' && outcome.action.resource === Services && outcome.action.verb === 'create'
      ? fails(LOAD_BALANCER_AVAILABLE, PROVISIONING_FAILED, outcome.message, 'Warning')
      : [],
  )
  const findings: ProviderFindings = refusals.length > 0 ? {conditions: refusals} : plan.findings
  const summary = {
    of: [LOAD_BALANCER_AVAILABLE],
    oldMessage: isDeleting(subject) ? undefined : '0 of 1 completed',
  }
  const why = findings.ready
    ? 'the cluster is ready'
    : `to report ${findings.conditions[0]?.reason ?? LOAD_BALANCER_AVAILABLE}`
  return patchStatus(
    KubevirtClusters,
    subject,
    providerStatus(subject, findings, summary, shape.value, now),
    why,
  )
}
