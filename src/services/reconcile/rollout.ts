import {type Machine, standardConditions} from '../../model/cluster-api.js'
import type {KubeObject} from '../../model/object.js'
import {counted} from '../../model/text.js'

interface Strategy {
  readonly strategy?: {readonly type?: string}
}

/** A MachineDeployment or a KubeadmControlPlane, in either version. */
interface Rolling extends KubeObject {
  readonly spec?: Strategy & {readonly replicas?: number; readonly rollout?: Strategy}
  readonly status?: {
    readonly phase?: string
    readonly observedGeneration?: number
    readonly updatedReplicas?: number
    readonly upToDateReplicas?: number
  }
}

function isOutdated(machine: Machine): boolean {
  return (
    standardConditions(machine)?.some(({type, status}) => type === 'UpToDate' && status === 'False') ?? false
  )
}

/** What Cluster API has yet to do for a group that has enough Machines. A rollout passes that point at each step. */
export function rolloutOf(
  {kind, metadata, spec, status}: Rolling,
  machines: readonly Machine[],
): string | undefined {
  const title = `${kind} ${metadata.name}`
  const {replicas = 1} = spec ?? {}
  if ((status?.observedGeneration ?? Infinity) < (metadata.generation ?? 0))
    return `Cluster API has not yet seen the last change to ${title}.`

  const reported = status?.upToDateReplicas ?? status?.updatedReplicas ?? Infinity
  const upToDate = Math.min(reported, machines.filter((machine) => !isOutdated(machine)).length)
  // Under OnDelete nothing is replaced until a person deletes it.
  if (upToDate < replicas && (spec?.rollout ?? spec)?.strategy?.type !== 'OnDelete')
    return `${title} is rolling out: ${upToDate} of its ${replicas} Machines are up to date.`
  const surplus = machines.length - replicas
  return surplus > 0 ? `Cluster API has yet to remove ${counted(surplus, 'Machine')} of ${title}.` : undefined
}
