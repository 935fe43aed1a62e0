import {type Found, type Gap, Graph, ifFound} from '../fleet/graph.js'
import * as kinds from '../fleet/kinds.js'
import {relationsFrom} from '../fleet/relations.js'
import type {FleetSource} from '../fleet/source.js'
import {clusterNameOf, isControlPlaneInitialized, type Machine} from '../model/cluster-api.js'
import {MANAGEMENT, workloadRef} from '../model/cluster-ref.js'
import {placeOfService} from '../model/infra-place.js'
import {ifPresent} from '../model/seen.js'
import {
  type Assessment,
  type AssessmentContext,
  assessCluster,
  assessLoose,
  assessMachine,
  assessPart,
  clusterKeyOf,
  clustersIn,
} from './assessment.js'
import {blockersOf} from './blockers.js'
import {byCause} from './causes.js'
import {Commands} from './commands.js'
import {controllerNotices} from './controllers.js'
import type {Description} from './description.js'
import type {Focus} from './focus.js'
import {quorumNotices} from './hosts/members.js'
import {TreeDrawing} from './tree.js'

export interface DiagnosisOptions {
  readonly stuckAfterMs?: number
  /** What suggested commands need to reach the same management cluster. */
  readonly kubectlFlags?: readonly string[]
  /**
   * For a single look, whose answers never change, and which is described again as each comes in. Only what
   * still waits is then judged again, and the tree is left out until nothing does.
   */
  readonly settled?: Settled
}

/** One object, or the Clusters of a namespace. */
export type Subject = Pick<Found, 'resource' | 'key'> | Pick<Focus, 'namespace' | 'selector'>

export function assessSubject(subject: Subject, context: AssessmentContext): Assessment[] {
  const {graph} = context
  if (!('key' in subject)) {
    const {namespace, selector} = subject
    const clusters = clustersIn(namespace, graph).filter(
      (cluster) => selector?.(ifFound(cluster)?.value.metadata.labels) ?? true,
    )
    return [
      ...clusters.map((cluster) => assessCluster(cluster, context)),
      ...(selector ? [] : assessLoose(namespace, context)),
    ]
  }
  const found = graph.get(MANAGEMENT, subject.resource, subject.key)
  if (found.resource === kinds.Clusters) return [assessCluster(found, context)]
  if (found.is !== 'present') return []
  if (found.resource !== kinds.KubevirtClusters) return [assessPart(found, context)]
  if (clusterNameOf(found.value))
    return [assessCluster(graph.get(MANAGEMENT, kinds.Clusters, clusterKeyOf(found)), context)]
  const referrer = graph
    .list(MANAGEMENT, kinds.Clusters, {namespace: found.key.namespace})
    ?.find(({value}) => value.spec?.infrastructureRef?.name === found.key.name)
  if (referrer) return [assessCluster(referrer, context)]
  return assessLoose(found.key.namespace, context).filter(
    ({branch}) => ifFound(branch.vertex)?.value === found.value,
  )
}

/** Starts the reads that any Cluster of a namespace needs, so that they do not wait for its name to be resolved. */
export function prefetch(source: FleetSource, namespace: string | undefined): void {
  const graph = new Graph(source)
  const members = relationsFrom(kinds.Clusters).flatMap(({role, to}) => (role === 'member' && to) || [])
  for (const resource of [kinds.Clusters, ...members]) graph.list(MANAGEMENT, resource, {namespace})
  controllerNotices(graph, [], namespace)
}

/** While the Machines of a namespace are still being listed, starts the other long lists that they will lead to. */
export function readAhead(source: FleetSource, namespace: string | undefined): void {
  const machines = source.list(MANAGEMENT, kinds.Machines, {namespace})
  if (machines.is !== 'unknown' || machines.why !== 'pending') return
  const graph = new Graph(source)
  for (const {key, value} of graph.list(MANAGEMENT, kinds.KubevirtClusters, {namespace}) ?? []) {
    const {infra} = placeOfService(value)
    const home = value.status?.ready && ifPresent(source.infraNamespace(infra, key))
    if (!home) continue
    graph.list(infra, kinds.VirtualMachines, {namespace: home})
    graph.list(infra, kinds.Instances, {namespace: home})
  }
  for (const {key, value} of graph.list(MANAGEMENT, kinds.Clusters, {namespace}) ?? [])
    if (isControlPlaneInitialized(value)) graph.list(workloadRef(value, key.name), kinds.Nodes)
  const deployments = graph.list(MANAGEMENT, kinds.MachineDeployments, {namespace})
  if (
    deployments?.some(
      ({value}) => value.spec?.template?.spec?.bootstrap?.configRef?.kind === 'KubeadmConfigTemplate',
    )
  )
    graph.list(MANAGEMENT, kinds.KubeadmConfigs, {namespace})
}

/** One notice for each kind that could not be read, and one for all that the files lack. */
export function gapNotices(gaps: readonly Gap[], messages: readonly string[]): string[] {
  const told = [...new Set(messages)].join('\n')
  const untold = gaps.filter(({why, message}) => why !== 'not-dumped' && !told.includes(message))
  const byKind = new Map(untold.reverse().map((gap) => [`${gap.role} ${gap.resource.kind}`, gap.message]))
  const lacking = (['management', 'infra', 'workload'] as const).flatMap((role) => {
    const names = new Set(
      gaps.flatMap((gap) => (gap.why === 'not-dumped' && gap.role === role ? gap.resource.plural : [])),
    )
    return names.size > 0 ? `${[...names].sort().join(', ')} of the ${role} cluster` : []
  })
  return [
    ...[...new Set(byKind.values())].reverse().map((message) => `Part of the answer is missing. ${message}`),
    ...(lacking.length > 0 ? [`Not judged, since the files lack them: ${lacking.join('; ')}.`] : []),
  ]
}

/** The machines that rest on no pending answer, each with what could not be read for it. */
export type Settled = Map<Machine, {readonly assessment: Assessment; readonly gaps: Graph['gaps']}>

function recalled(machine: Found<Machine>, context: AssessmentContext, settled: Settled): Assessment {
  const {source, gaps} = context.graph
  const {misses} = source
  let known = settled.get(machine.value)
  if (!known) {
    const graph = new Graph(source)
    known = {assessment: assessMachine(machine, {...context, graph}), gaps: graph.gaps}
    if (source.misses === misses) settled.set(machine.value, known)
  }
  for (const [id, gap] of known.gaps) gaps.set(id, gap)
  return known.assessment
}

/** The tree and the blockers of a subject, from what its source has answered so far. */
export function describe(source: FleetSource, subject: Subject, options: DiagnosisOptions = {}): Description {
  const graph = new Graph(source)
  const now = source.now()
  const {misses} = source
  const {stuckAfterMs, settled} = options
  const context: AssessmentContext = {graph, now, stuckAfterMs, showsLaunchers: 'key' in subject}
  const roots = assessSubject(subject, {
    ...context,
    recall: settled && ((machine) => recalled(machine, context, settled)),
  })
  const commands = new Commands(options.kubectlFlags ?? [])
  const groups = byCause(roots)
  const blockers = blockersOf(groups, graph, commands)
  const drawing = new TreeDrawing(graph)
  const tree = settled && source.misses !== misses ? [] : roots.map((root) => drawing.subject(root))
  const controllers = controllerNotices(
    graph,
    ['provider', ...groups.flat().map(({verdict}) => verdict.turnOf)],
    'key' in subject ? subject.key.namespace : subject.namespace,
  )
  const notices = [
    ...controllers,
    ...drawing.notices,
    ...quorumNotices(roots, graph),
    ...gapNotices(
      [...graph.gaps.values()],
      blockers.map(({message}) => message),
    ),
    ...source.notices(),
  ]
  return {time: now, tree, blockers, notices}
}
