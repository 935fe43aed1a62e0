import type {Observer} from '../../engine/reconciler.js'
import {ownChanges, type Trigger} from '../../engine/trigger.js'
import {type Action, patchStatus} from '../../model/action.js'
import {type KubevirtMachineTemplate, KubevirtMachineTemplates} from '../../model/capk.js'
import {type Cluster, clusterNameOf} from '../../model/cluster-api.js'
import {cannotSee, only, type Plan, pauseOf, settled} from '../../model/plan.js'
import {parseQuantity} from '../../model/quantity.js'
import type {Known, Seen} from '../../model/seen.js'
import {getCluster} from '../shared/observe.js'
import {clusterChanges, membersOf} from '../shared/triggers.js'

interface TemplateFacts {
  readonly subject: KubevirtMachineTemplate
  readonly cluster: Seen<Cluster>
  readonly statusFields: Known<ReadonlySet<string>>
}

/** What a machine of this template offers, so that an autoscaler can scale up from none. */
interface TemplatePlan extends Plan {
  readonly capacity?: {readonly cpu?: string; readonly memory?: string}
}

export const templateTriggers: readonly Trigger[] = [
  ownChanges(KubevirtMachineTemplates),
  clusterChanges(membersOf(KubevirtMachineTemplates)),
]

export async function observeTemplate(
  observer: Observer,
  subject: KubevirtMachineTemplate,
): Promise<TemplateFacts> {
  const [cluster, statusFields] = await Promise.all([
    getCluster(observer, subject, clusterNameOf(subject)),
    observer.statusFields(KubevirtMachineTemplates),
  ])
  return {subject, cluster, statusFields}
}

export function planTemplate({subject, cluster, statusFields}: TemplateFacts): TemplatePlan {
  const pause = pauseOf(subject, cluster)
  if (pause) return only(pause)
  if (statusFields.is === 'unknown') return only(cannotSee('management', statusFields))
  if (!statusFields.value.has('capacity'))
    return only(settled('NothingToReport', 'The installed CRD has no field for capacity.'))

  const {
    cpu: topology,
    memory: sizing,
    resources,
  } = subject.spec?.template?.spec?.virtualMachineTemplate?.spec?.template?.spec?.domain ?? {}
  const virtualCpus = topology && (topology.cores || 1) * (topology.sockets || 1) * (topology.threads || 1)
  const cpu = (virtualCpus ?? resources?.requests?.cpu ?? resources?.limits?.cpu)?.toString()
  const memory = (sizing?.guest ?? resources?.requests?.memory ?? resources?.limits?.memory)?.toString()
  const message = `Each machine has CPU ${cpu ?? 'unknown'} and memory ${memory ?? 'unknown'}.`
  return {...only(settled('CapacityReported', message)), capacity: {cpu, memory}}
}

export function reportTemplate({subject}: TemplateFacts, {capacity}: TemplatePlan): Action | undefined {
  if (!capacity) return undefined
  // Upstream writes `4Gi` for `4096Mi`.
  const field = (name: 'cpu' | 'memory'): string | null | undefined =>
    parseQuantity(subject.status?.capacity?.[name]) === parseQuantity(capacity[name])
      ? undefined
      : (capacity[name] ?? null)
  const status = {capacity: {cpu: field('cpu'), memory: field('memory')}}
  return patchStatus(KubevirtMachineTemplates, subject, status, "its capacity differs from its VM's size")
}
