import {beside} from '../../../model/object.js'
import {Quotas, type Vmi} from '../kinds.js'
import type {Turn} from './host.js'
import {launcherName} from './launcher.js'

const QUOTA = 'tenant'
const LIMIT = '2Gi'
/** What KubeVirt asks for a guest of 4Gi. */
const REQUESTED_BYTES = 4_620_374_272

/** What an API server answers to a launcher pod past a quota. The quota is made too, for users to look at. */
export async function refusalByQuota({site}: Turn, vmi: Vmi): Promise<string> {
  const quotas = await site.table(Quotas)
  const hard = {'requests.memory': LIMIT}
  // No pod is in this scope, so the real server refuses none of the other VMs.
  const scopeSelector = {matchExpressions: [{scopeName: 'PriorityClass', operator: 'In', values: [QUOTA]}]}
  const quota = await quotas.ensure({metadata: beside(vmi, QUOTA), spec: {hard, scopeSelector}})
  await quotas.setStatus(quota, {hard, used: {'requests.memory': '0'}})
  return `pods "${launcherName(vmi)}" is forbidden: exceeded quota: ${QUOTA}, requested: requests.memory=${REQUESTED_BYTES}, used: requests.memory=0, limited: requests.memory=${LIMIT}`
}
