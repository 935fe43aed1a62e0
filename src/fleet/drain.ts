import type {Observer} from '../engine/reconciler.js'
import {fieldEquals} from '../kube/paths.js'
import {refTo} from '../model/action.js'
import type {WorkloadRef} from '../model/cluster-ref.js'
import {type Pod, Pods} from '../model/core.js'
import {isDeleting, keyText} from '../model/object.js'
import {ifPresent} from '../model/seen.js'
import {someOf} from '../model/text.js'
import {type Budget, Budgets} from './kinds.js'
import type {Wait} from './tree.js'
import {heldByFinalizers, severityAfter} from './waits.js'

function covers({metadata, spec}: Budget, {metadata: {namespace, labels = {}}}: Pod): boolean {
  if (!spec?.selector || metadata.namespace !== namespace) return false
  const {matchLabels = {}, matchExpressions = []} = spec.selector
  return (
    Object.entries(matchLabels).every(([key, value]) => labels[key] === value) &&
    matchExpressions.every(({key, operator, values}) => {
      const has = Object.hasOwn(labels, key) && (!values?.length || values.includes(labels[key] ?? ''))
      return has === (operator === 'In' || operator === 'Exists')
    })
  )
}

/** A budget does not keep a pod that a drain leaves alone, or one that is not running. */
function isGuarded(pod: Pod): boolean {
  const isDaemon = pod.metadata.ownerReferences?.some(({kind}) => kind === 'DaemonSet' || kind === 'Node')
  return (
    !isDaemon && !isDeleting(pod) && !['Pending', 'Succeeded', 'Failed'].includes(pod.status?.phase ?? '')
  )
}

/** Names the disruption budget, or the pod's finalizer, that keeps a Node from draining. */
export async function refineDrain(
  observer: Observer,
  wait: Wait,
  workload: WorkloadRef,
  nodeName: string,
  now: Date,
): Promise<Wait> {
  const [listed, budgets] = await Promise.all([
    observer.select(workload, Pods, {fieldSelector: fieldEquals('spec.nodeName', nodeName)}),
    observer.select(workload, Budgets, {}),
  ])
  const pods = ifPresent(listed) ?? []
  for (const budget of ifPresent(budgets) ?? []) {
    const {disruptionsAllowed = 0, currentHealthy = 0, desiredHealthy = 0} = budget.status ?? {}
    const kept = disruptionsAllowed > 0 ? [] : pods.filter((pod) => isGuarded(pod) && covers(budget, pod))
    if (kept.length === 0) continue
    const names = someOf(kept.map(({metadata}) => metadata.name))
    return {
      reason: 'DrainBlocked',
      message: `PodDisruptionBudget ${keyText(budget.metadata)} allows no disruption (${currentHealthy} healthy, ${desiredHealthy} needed), and keeps ${names} on Node ${nodeName}. ${wait.message}`,
      severity: severityAfter(wait.since, now),
      on: refTo(workload, Budgets, budget),
      since: wait.since,
    }
  }
  return pods.map((pod) => heldByFinalizers(refTo(workload, Pods, pod), pod, now)).find(Boolean) ?? wait
}
