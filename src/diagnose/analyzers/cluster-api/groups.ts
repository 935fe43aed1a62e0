// Control planes, deployments, MachineSets, pools and their health checks.
import {type Found, type Graph, ifFound} from '../../../fleet/graph.js'
import * as kinds from '../../../fleet/kinds.js'
import {groupOfMachine, RELATIONS} from '../../../fleet/relations.js'
import type {Machine} from '../../../model/cluster-api.js'
import {isDeleting} from '../../../model/object.js'
import {allConditions, amiss} from '../../../model/polarity.js'
import {counted} from '../../../model/text.js'
import {latest} from '../../../model/time.js'
import {analyzer, asTold, finding, trueSince, unreadySince} from '../../analyzer.js'
import {controllerBehindWebhook, controllerOf} from '../../controllers.js'
import {conditionsIn} from '../../own-state.js'

type Group = Found<kinds.MachineGroup>

const GROUPS = [
  RELATIONS.controlPlane,
  kinds.MachineDeployments,
  kinds.MachineSets,
  kinds.MachinePools,
] as const

/** A hosted control plane has replicas, but they are pods. */
export function makesMachines({resource, value: {spec}}: Group): boolean {
  if (resource === kinds.MachinePools) return false
  return Boolean(
    controllerOf(resource) ||
      spec?.machineTemplate?.infrastructureRef ||
      spec?.machineTemplate?.spec ||
      (spec && 'infrastructureRef' in spec) ||
      spec?.infrastructureTemplate,
  )
}

function clusterOf(group: Group, graph: Graph): Found<kinds.Cluster> | undefined {
  return ifFound(graph.one(RELATIONS.cluster, group))
}

/** Nothing, where they cannot be counted. */
function machinesOf(group: Group, graph: Graph): Machine[] | undefined {
  const cluster = clusterOf(group, graph)
  const all = cluster && graph.all(RELATIONS.machines, cluster)
  return all?.flatMap((machine) => {
    if (machine.is !== 'present') return []
    const {kind, name} = groupOfMachine(machine.value, cluster?.value) ?? {}
    return kind === group.resource.kind && name === group.key.name ? machine.value : []
  })
}

/** A deployment's MachineSets are judged with it, and its own counts stand for theirs. */
function isCountedByOwner({resource, value}: Group): boolean {
  const owners = value.metadata.ownerReferences ?? []
  return resource === kinds.MachineSets && owners.some(({kind}) => kind === kinds.MachineDeployments.kind)
}

export const creation = analyzer<kinds.MachineGroup>(GROUPS, (group) => {
  const refusal = amiss(group.value, 'MachinesCreated')
  const preflight = allConditions(group.value).find(
    ({type, status, message = ''}) =>
      /^Scaling/.test(type) && status === 'True' && /blocked because/.test(message),
  )
  if (refusal && /Failed$/.test(refusal.reason ?? '') && !/Preflight/.test(refusal.reason ?? '')) {
    const turnOf = controllerBehindWebhook(refusal.message)
    return finding('MachineCreateFailed', group, {...asTold(refusal), turnOf})
  }
  const held = preflight ?? (/Preflight/.test(refusal?.reason ?? '') ? refusal : undefined)
  return held && finding('PreflightBlocked', group, asTold(held))
})

export const counts = analyzer<kinds.MachineGroup>(GROUPS, (group, graph) => {
  if (isCountedByOwner(group)) return undefined
  const {spec, status} = group.value
  const machines = machinesOf(group, graph)
  const wanted = spec?.replicas ?? 0
  const turnOf = controllerOf(group.resource)
  const since = unreadySince(group.value, 'ScalingUp', 'Available')
  if (machines && makesMachines(group) && machines.length < wanted) {
    const count = `${machines.length} of ${counted(wanted, 'Machine')}`
    // A control plane makes each Machine only once the one before it is ready.
    const progress = latest([since, ...machines.map((machine) => trueSince(machine, 'Ready'))])
    return finding('WaitingForMachines', group, {count, since: progress, turnOf})
  }
  // A count of none is left out of a status, so one without any count is told apart only by its Machines.
  const isCounted = status?.readyReplicas !== undefined || status?.replicas !== undefined
  const ready = isCounted ? (status?.readyReplicas ?? 0) : status || machines?.length ? wanted : 0
  const [busy] = conditionsIn('busy', group.value)
  const outdated = machines?.map((machine) => amiss(machine, 'UpToDate')).find(Boolean)
  const surplus =
    (machines?.filter((machine) => !isDeleting(machine)).length ?? 0) > (spec?.replicas ?? Infinity)
  const progress = latest([
    (busy ?? outdated)?.lastTransitionTime,
    ...(machines ?? []).map(
      (machine) => amiss(machine, 'Ready')?.lastTransitionTime ?? machine.metadata.creationTimestamp,
    ),
  ])
  return [
    ready < wanted &&
      finding('NotHealthy', group, {
        condition: `${ready} of ${counted(wanted, 'replica')} ready`,
        // A group stays available while one replica restarts, so its own age says nothing of that.
        since:
          ready > 0
            ? amiss(group.value, 'ScalingUp', 'Available', 'Ready', 'MachinesReady')?.lastTransitionTime
            : since,
        turnOf,
      }),
    !status &&
      !spec?.replicas &&
      !machines?.length &&
      !makesMachines(group) &&
      finding('NotHealthy', group, {condition: 'nothing yet', since}),
    Boolean(busy || outdated || surplus) &&
      finding('RollingOut', group, {...asTold(busy ?? outdated), since: progress, turnOf}),
  ]
})

export const remediation = analyzer(kinds.MachineHealthChecks, (check) => {
  const condition = amiss(check.value, 'RemediationAllowed')
  return condition && finding('RemediationWithheld', check, asTold(condition))
})
