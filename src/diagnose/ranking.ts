// From all that the analyzers find on one subject, to the one thing that holds it up.
import {type Branch, type Graph, ifFound, isA, type Vertex, verticesOf} from '../fleet/graph.js'
import {HostedClusters, isPausedUntil, NodePools} from '../fleet/hypershift.js'
import * as kinds from '../fleet/kinds.js'
import {RELATIONS} from '../fleet/relations.js'
import {clusterNameOf, hasPausedAnnotation, PAUSED_ANNOTATION} from '../model/cluster-api.js'
import {conditionOf} from '../model/conditions.js'
import {isDeleting, type ObjectKey} from '../model/object.js'
import {cannotSee} from '../model/plan.js'
import {amiss} from '../model/polarity.js'
import {epochOf, type Instant, latest} from '../model/time.js'
import {type Finding, type Findings, finding} from './analyzer.js'
import {heldByFinalizers} from './analyzers/cluster-api/deletion.js'
import {ANALYZERS} from './analyzers/index.js'
import {CATALOGUE, type Reason, rankOf} from './catalogue.js'
import {outagesOf} from './controllers.js'
import type {Severity} from './description.js'

export interface Verdict extends Finding {
  readonly severity: Severity
  /** When a wait will need a person, in milliseconds since 1970. */
  readonly dueAt?: number
  /** What it would be called, were its controller running. */
  readonly awaited?: Reason
}

export interface Context {
  readonly graph: Graph
  readonly now: Instant
  /** In place of each reason's own limit. */
  readonly stuckAfterMs?: number
}

/** No member's wait is this long, so a group that is out for longer is losing one machine after another. */
const LONGEST_EXCUSE_MS = 3 * 3_600_000

/** What lies on the way to a VM and its Node has to be seen. Whatever else is unread is only a notice. */
function blindness({vertex, relation}: Branch): Finding | undefined {
  if (vertex.is !== 'unknown' || vertex.why === 'pending' || vertex.why === 'not-dumped') return undefined
  if (relation?.role === 'evidence' || relation?.isOptional) return undefined
  // Whoever refers to a kind that is not installed says so.
  if (vertex.why === 'not-served' && !relation?.to) return undefined
  const reason = cannotSee(vertex.cluster.role, vertex).reason
  const known = Object.hasOwn(CATALOGUE, reason) ? (reason as 'Forbidden') : 'ManagementUnreachable'
  return finding(known, vertex, {problem: vertex.message})
}

/** Adds to `findings`. A fleet has very many parts, and nearly all have none. */
function findOn(branch: Branch, {graph, now}: Context, findings: Finding[]): void {
  const {vertex, relation} = branch
  const add = (found: Findings): void => {
    if (Array.isArray(found)) found.forEach(add)
    else if (found) findings.push(found as Finding)
  }
  if (vertex.is !== 'present') {
    add(blindness(branch))
    return
  }
  for (const {of, analyze} of ANALYZERS)
    if (of.includes(vertex.resource) || (relation && of.includes(relation))) add(analyze(vertex, graph, now))
  // What is only evidence holds up nobody by its deletion.
  if (relation?.role !== 'evidence') add(heldByFinalizers(vertex))
}

function graded(found: Finding, {now, stuckAfterMs}: Context): Verdict {
  const {limit} = CATALOGUE[found.reason]
  if (limit === 'unknown') return {...found, severity: 'unknown'}
  if (limit === Infinity) return {...found, severity: 'waiting'}
  const dueAt = epochOf(found.since) + (stuckAfterMs ?? limit * 60_000)
  if (limit === 0 || dueAt < now.getTime()) return {...found, severity: 'blocked'}
  return {...found, severity: 'waiting', dueAt: dueAt || undefined}
}

function pauseOf(
  parts: readonly Branch[],
  cluster: Vertex<kinds.Cluster> | undefined,
  {graph, now}: Context,
): Finding | undefined {
  // HyperShift copies its own pause to Cluster API's objects, and would overwrite a change to those.
  for (const origin of [
    graph.one(RELATIONS.hostedCluster, ifFound(cluster)),
    ...parts.map(({vertex}) => vertex),
  ]) {
    if (!(isA(origin, HostedClusters) || isA(origin, NodePools)) || !isPausedUntil(origin.value, now))
      continue
    const since = conditionOf(origin.value, 'ReconciliationActive')?.lastTransitionTime
    return finding('Paused', origin, {how: `spec.pausedUntil (${origin.value.spec?.pausedUntil})`, since})
  }
  const paused = (at: Vertex, how: string): Finding =>
    finding('Paused', at, {how, since: amiss(ifFound(at)?.value, 'Paused')?.lastTransitionTime})
  if (ifFound(cluster)?.value.spec?.paused && cluster) return paused(cluster, 'spec.paused')
  for (const {vertex} of parts) {
    if (vertex.is !== 'present' || vertex.cluster.role !== 'management') continue
    if (hasPausedAnnotation(vertex.value)) return paused(vertex, `the annotation ${PAUSED_ANNOTATION}`)
    if (isA(vertex, kinds.MachineDeployments) && vertex.value.spec?.paused)
      return paused(vertex, 'spec.paused')
  }
  return undefined
}

/** Where the next move is a controller's and that one is down, it is the cause. */
function blamingController(wait: Finding, cluster: ObjectKey, graph: Graph): Omit<Verdict, 'severity'> {
  const turnOf = wait.turnOf ?? CATALOGUE[wait.reason].turnOf
  const [outage] = turnOf ? outagesOf(turnOf, graph, cluster) : []
  const values = {wait: wait.message, state: outage?.message ?? '', turnOf}
  if (outage?.is === 'down')
    return {
      ...finding('ControllerDown', outage.lease, {...values, since: outage.since}),
      awaited: wait.reason,
    }
  if (outage && CATALOGUE[wait.reason].turnOf === 'provider')
    return {...finding('ControllerAbsent', wait.at, {...values, since: wait.since}), awaited: wait.reason}
  return {...wait, turnOf}
}

function causeAmong(findings: readonly Finding[], isGroup: boolean, context: Context): Finding | undefined {
  // Parts come after their holders, so of equals the last is the deepest.
  const first = findings.reduce<Finding | undefined>(
    (best, one) => (!best || rankOf(one.reason) <= rankOf(best.reason) ? one : best),
    undefined,
  )
  if (!first || isGroup || graded(first, context).severity !== 'waiting') return first
  const lasting = findings.find(({reason}) => CATALOGUE[reason].spansAttempts)
  // A cause whose start nothing records is at least as old as the newest of its symptoms.
  return lasting ?? (first.since ? first : {...first, since: latest(findings.map(({since}) => since))})
}

/**
 * The deepest cause on a subject and its parts. `excuses` are the verdicts on its members and on what it
 * waits for: beside those, its own symptoms say nothing new.
 */
export function judge(
  branch: Branch,
  context: Context,
  excuses: readonly Verdict[] = [],
): Verdict | undefined {
  const {graph, now} = context
  const subject = branch.vertex
  const parts = verticesOf(branch)
  const found = ifFound(subject)
  const cluster = isA(subject, kinds.Clusters) ? subject : graph.one(RELATIONS.cluster, found)
  const isGroup = subject.resource !== kinds.Machines && subject.resource !== kinds.KubevirtMachines
  const isGoing = [found, isGroup ? ifFound(cluster) : undefined].some((one) => one && isDeleting(one.value))
  const isExcused = (one: Finding): boolean => {
    if (!CATALOGUE[one.reason].isSymptom || excuses.length === 0) return false
    if (excuses.every(({severity}) => severity === 'unknown'))
      return graded(one, context).severity !== 'blocked'
    const isChronic = one.reason === 'NotHealthy' && now.getTime() - epochOf(one.since) > LONGEST_EXCUSE_MS
    return !isChronic || excuses.some(({severity, reason}) => severity === 'blocked' || reason === 'Paused')
  }
  const all: Finding[] = []
  for (const part of parts) findOn(part, context, all)
  const findings = all.filter((one) => (!isGoing || CATALOGUE[one.reason].holdsDeletion) && !isExcused(one))
  const first = causeAmong(findings, isGroup, context)

  const pause = pauseOf(parts, cluster, context)
  // A paused Cluster is its own blocker, not each ready member's.
  const isInherited =
    cluster && cluster !== subject && (pause?.at === cluster || pause?.at.resource === HostedClusters)
  if (!first) return pause && !isInherited ? graded(pause, context) : undefined
  const entry = CATALOGUE[first.reason]
  const isControllers = Boolean(first.turnOf ?? entry.turnOf ?? entry.isSymptom ?? entry.follows)
  // A pause explains whatever a controller would mend, but must not hide a fault.
  if (pause && (graded(first, context).severity === 'waiting' || (isControllers && entry.limit !== 0)))
    return graded({...pause, message: `${pause.message} Behind that: ${first.message}`}, context)

  const blind = findings.find(({reason}) => CATALOGUE[reason].limit === 'unknown')
  const isHearsay =
    blind &&
    blind !== first &&
    'is' in blind.at &&
    blind.at.is === 'unknown' &&
    (first.at.cluster.role === 'management' || first.at.cluster.role === blind.at.cluster.role)
  const message =
    isHearsay && !isGoing ? `${first.message} This is as last recorded. ${blind.message}` : first.message
  const name = cluster?.key.name ?? (found && clusterNameOf(found.value)) ?? subject.key.name
  return graded(
    blamingController({...first, message}, {namespace: subject.key.namespace, name}, graph),
    context,
  )
}
