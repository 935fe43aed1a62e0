import {
  type Assessment,
  type AssessmentContext,
  assessCluster,
  assessLoose,
  assessMachine,
  clusterKeyOf,
  clustersIn,
  flatten,
  NO_CLUSTER,
  verdictsIn,
} from '../../diagnose/assessment.js'
import {blockersOf} from '../../diagnose/blockers.js'
import type {Controller} from '../../diagnose/catalogue.js'
import {byCause} from '../../diagnose/causes.js'
import type {Commands} from '../../diagnose/commands.js'
import {assessSubject, type Subject} from '../../diagnose/describe.js'
import {type Place, placeOf, type Severity, WORST_FIRST} from '../../diagnose/description.js'
import {type Found, type Gap, type Graph, ifFound} from '../../fleet/graph.js'
import * as kinds from '../../fleet/kinds.js'
import type {LiveSource} from '../../fleet/sources/live/live-source.js'
import type {Machine} from '../../model/cluster-api.js'
import {type ClusterRole, MANAGEMENT} from '../../model/cluster-ref.js'
import {keyText, type ObjectKey} from '../../model/object.js'
import type {Resource} from '../../model/resource.js'
import {type Judgement, LiveDiagnosis, type Unit} from '../live/diagnosis.js'
import {
  type BlockerEvent,
  CONSOLE,
  type Entry,
  Ledger,
  type OpenBlocker,
  placeId,
  type Sight,
} from './ledger.js'

/** A machine that is well, and was read in full, has none. */
interface Report {
  readonly gaps: readonly Gap[]
  /** Since when it has rested on a read that is not answered yet. */
  readonly pendingSince?: number
  /** The rest is a cluster's. */
  readonly blockers?: readonly OpenBlocker[]
  /** Its subjects, other than Machines that have units of their own. */
  readonly subjects?: ReadonlySet<string>
  readonly awaited?: readonly (Controller | undefined)[]
  /** It covers a whole Cluster, and so tells that one's health. */
  readonly isWhole?: boolean
  /** The Cluster whose probe it asked for. */
  readonly probed?: ObjectKey
  readonly isGone?: boolean
}

export interface BlockerStoreOptions {
  readonly subject: Subject
  readonly commands: Commands
  readonly stuckAfterMs?: number
  /** How long a pending read may hold news back. */
  readonly patienceMs: number
  onEvents(events: readonly BlockerEvent[]): void
  onFirstProbe(cluster: ObjectKey): void
  onGone(cluster: ObjectKey): void
}

export type ClusterHealth = Severity | 'ready'

/** While one of these names a Cluster, `why` reports on that Cluster even if it is gone. */
const MEMBERS: readonly Resource[] = [
  kinds.Machines,
  kinds.MachineDeployments,
  kinds.MachinePools,
  kinds.KubevirtClusters,
  kinds.KubevirtMachines,
]

/** A host and a guest are both Nodes. */
const kindId = (role: ClusterRole, {kind}: Resource): string =>
  role === 'workload' && kind !== CONSOLE ? `workload ${kind}` : kind

/**
 * A fleet's diagnosis, as the blockers that `why` would give. Beside the units of machines and clusters it has
 * one for the rest: what belongs to no cluster, or else the one object that is not a Cluster.
 */
export class BlockerStore extends LiveDiagnosis<Report> {
  override judgesClusters = true
  /** Nothing is said until all has been judged once, from whole answers. */
  isOpen = false
  private readonly ledgers = new Map<Unit<Report>, Ledger>()
  private readonly unsettled = new Set<Unit<Report>>()
  private readonly rest: Unit<Report>
  /** The one object that was asked about, unless it is a Cluster. */
  private readonly part?: Subject
  private isRestDue = false
  private stampedAt = 0

  constructor(
    protected override readonly source: LiveSource,
    private readonly options: BlockerStoreOptions,
  ) {
    const {subject, stuckAfterMs} = options
    super(source, {stuckAfterMs, showsLaunchers: 'key' in subject})
    this.part = 'key' in subject && subject.resource !== kinds.Clusters ? subject : undefined
    this.rest = {key: {name: NO_CLUSTER}}
    this.clusters.set(keyText(this.rest.key), this.rest)
    this.added(this.rest)
    this.queue(this.rest)
  }

  /** Whether some unit has never had all its answers. */
  get isUnsettled(): boolean {
    return this.unsettled.size > 0
  }

  get isEmpty(): boolean {
    return !('key' in this.options.subject) && this.health().length === 0
  }

  get entries(): Entry[] {
    return [...this.ledgers.values()].flatMap(({entries}) => [...entries.values()])
  }

  get gaps(): Gap[] {
    return this.units().flatMap(({view}) => view?.gaps ?? [])
  }

  get awaited(): (Controller | undefined)[] {
    return [...new Set([...this.clusters.values()].flatMap(({view}) => view?.awaited ?? []))]
  }

  get probed(): ObjectKey[] {
    return [...this.clusters.values()].flatMap(({view}) => view?.probed ?? [])
  }

  /** A cluster that rests on a stale source is not called ready. */
  health(): [cluster: ObjectKey, health: ClusterHealth][] {
    const isStale = ({logs}: Unit<Report>): boolean => logs?.some(({outage}) => outage) ?? false
    const stale = new Set(
      this.units()
        .filter(isStale)
        .map(({key, machine}) => keyText({...key, name: machine?.spec.clusterName ?? key.name})),
    )
    return [...this.clusters].flatMap(([id, unit]) => {
      if (!unit.view?.isWhole || this.unsettled.has(unit)) return []
      const entries = [...(this.ledgers.get(unit)?.entries.values() ?? [])]
      const severities = new Set(entries.map(({blocker}) => blocker.severity))
      if (stale.has(id)) severities.add('unknown')
      return [[unit.key, WORST_FIRST.find((severity) => severities.has(severity)) ?? 'ready']]
    })
  }

  /** Says all that is blocked now, and from then on each change. */
  open(): void {
    this.isOpen = true
    const units = [...this.clusters].sort(([a], [b]) => (a < b ? -1 : 1))
    for (const [, unit] of units) this.publish(unit)
  }

  /** Takes up what was put off. `isThorough` is for the rare verdicts that turn with the time, and name no limit. */
  revisit(isThorough: boolean): void {
    if (this.isRestDue) super.queue(this.rest)
    this.isRestDue = false
    for (const [unit, {isWithholding}] of this.ledgers) if (isWithholding) this.queue(unit)
    if (isThorough)
      for (const unit of this.units()) if (unit.heldUp || unit.view?.blockers?.length) this.queue(unit)
  }

  /** Has the source let go of what no unit reads. */
  sweep(): void {
    const logs = new Set([...new Set(this.units().map(({logs}) => logs))].flatMap((list) => list ?? []))
    this.source.sweep((topic) => this.dependencies.readersOf(topic).length > 0, logs)
    this.forgetLogLists()
  }

  protected override queue(unit: Unit<Report>, isUrgent?: boolean): void {
    // The search for strays reads every Machine, so it waits for the clock.
    if (unit === this.rest && this.isOpen && !this.part) this.isRestDue = true
    else super.queue(unit, isUrgent)
  }

  protected judgeMachine(
    unit: Unit<Report>,
    machine: Found<Machine>,
    context: AssessmentContext,
  ): Judgement<Report> {
    const {misses} = this.source
    if (!this.follows(clusterKeyOf(machine), context.graph)) return {assessments: [], view: undefined}
    const assessment = assessMachine(machine, context)
    const report = this.reportOn(unit, context.graph, this.source.misses > misses)
    const isQuiet = !assessment.verdict && report.gaps.length === 0 && !report.pendingSince
    return {assessments: [assessment], view: isQuiet ? undefined : report}
  }

  protected judgeCluster(unit: Unit<Report>, context: AssessmentContext): Judgement<Report> {
    const {graph} = context
    const {misses} = this.source
    const isRest = unit === this.rest
    const isGone = !isRest && graph.get(MANAGEMENT, kinds.Clusters, unit.key).is === 'absent'
    const assessments = isRest ? this.assessRest(context) : this.assessWhole(unit.key, context)
    const blockers = blockersOf(byCause(assessments), graph, this.options.commands).map(
      ({cause: {reason, at}, ...blocker}) => ({...blocker, cause: {reason, at}}),
    )
    const root = assessments[0]?.branch.vertex
    const probed = root && this.hasRead(`probe ${keyText(root.key)}`) ? root.key : undefined
    const awaitsProbe = probed !== undefined && !this.source.probes.historyOf(keyText(probed))
    if (awaitsProbe) this.options.onFirstProbe(probed)
    const subjects = flatten(assessments).flatMap(({branch: {vertex}}) =>
      this.hasOwnUnit(vertex.resource) ? [] : placeId(placeOf(vertex)),
    )
    const view = {
      ...this.reportOn(unit, graph, awaitsProbe || this.source.misses > misses),
      blockers,
      subjects: new Set(subjects),
      awaited: [...new Set(verdictsIn(assessments).map(({turnOf}) => turnOf))],
      isWhole: !isRest && assessments.length > 0,
      probed,
      isGone: isGone && assessments.length === 0,
    }
    return {assessments, view}
  }

  protected judged(unit: Unit<Report>): void {
    if (!unit.view?.pendingSince) this.unsettled.delete(unit)
    // Reads are put off until the Machines are listed, so an early judgement may only have seemed whole.
    else if (!this.isOpen) this.unsettled.add(unit)
    if (unit.machine) return
    if (unit.view?.isGone) this.setCluster(unit.key, false)
    else if (this.isOpen) this.publish(unit)
  }

  protected override added(unit: Unit<Report>): void {
    this.unsettled.add(unit)
  }

  protected dropped(unit: Unit<Report>): void {
    this.unsettled.delete(unit)
    if (unit.machine) return
    this.options.onEvents(this.ledgers.get(unit)?.update([], () => undefined, this.stamp()) ?? [])
    this.ledgers.delete(unit)
    this.options.onGone(unit.key)
  }

  /** The server's time is an estimate, and its corrections must not turn the stream's back. */
  private stamp(): Date {
    this.stampedAt = Math.max(this.stampedAt, this.source.now().getTime())
    return new Date(this.stampedAt)
  }

  private units(): Unit<Report>[] {
    return [...this.machines.values(), ...this.clusters.values()]
  }

  private hasOwnUnit({kind}: Pick<Place, 'kind'>): boolean {
    return kind === kinds.Machines.kind && !this.part
  }

  private follows(cluster: ObjectKey, graph: Graph): boolean {
    const {subject} = this.options
    if ('key' in subject) return !this.part && keyText(subject.key) === keyText(cluster)
    return (
      subject.selector?.(ifFound(graph.get(MANAGEMENT, kinds.Clusters, cluster))?.value.metadata.labels) ??
      true
    )
  }

  private assessWhole(key: ObjectKey, context: AssessmentContext): Assessment[] {
    if (!this.follows(key, context.graph)) return []
    const cluster = context.graph.get(MANAGEMENT, kinds.Clusters, key)
    const whole = assessCluster(cluster, context)
    const isNamed = (): boolean =>
      flatten([whole]).some(({branch}) => MEMBERS.includes(branch.vertex.resource))
    return cluster.is !== 'absent' || isNamed() ? [whole] : []
  }

  private assessRest(context: AssessmentContext): Assessment[] {
    const {subject} = this.options
    if (this.part) return assessSubject(this.part, {...context, recall: undefined})
    if ('key' in subject) {
      // The Cluster gets its own unit with the list that this waits for.
      context.graph.get(MANAGEMENT, kinds.Clusters, subject.key)
      return []
    }
    for (const {key} of clustersIn(subject.namespace, context.graph))
      if (!this.clusters.has(keyText(key)) && this.follows(key, context.graph)) this.setCluster(key, true)
    return subject.selector ? [] : assessLoose(subject.namespace, context)
  }

  private reportOn({view}: Unit<Report>, {gaps}: Graph, isPending: boolean): Report {
    return {
      gaps: [...gaps.values()],
      pendingSince: isPending ? (view?.pendingSince ?? performance.now()) : undefined,
    }
  }

  private publish(cluster: Unit<Report>): void {
    const {blockers = [], subjects, gaps = [], pendingSince, isWhole} = cluster.view ?? {}
    // Every subject is on the management cluster, so only a whole answer from there shows that one is gone.
    const isListed = !pendingSince && gaps.every(({role}) => role !== 'management')
    const ledger = this.ledgers.get(cluster) ?? new Ledger()
    const sightOf = (subject: Place): Sight | undefined => {
      if (this.hasOwnUnit(subject) && isWhole) {
        const machine = this.machines.get(keyText(subject))
        return machine && this.sightOf(machine, cluster)
      }
      return isListed && !subjects?.has(placeId(subject)) ? undefined : this.sightOf(cluster, cluster)
    }
    this.options.onEvents(ledger.update(blockers, sightOf, this.stamp()))
    if (ledger.entries.size > 0 || ledger.isWithholding) this.ledgers.set(cluster, ledger)
    else this.ledgers.delete(cluster)
  }

  /** A machine's evidence is read by its cluster. */
  private sightOf({logs = [], view}: Unit<Report>, cluster: Unit<Report>): Sight {
    const since = Math.min(view?.pendingSince ?? Infinity, cluster.view?.pendingSince ?? Infinity)
    const waited = performance.now() - since > this.options.patienceMs ? 'late' : 'pending'
    const stale = new Set(
      logs.flatMap(({outage, hasSynced, cluster}) => (outage && hasSynced ? cluster.role : [])),
    )
    // Where the VMs run on the management cluster, its watches are the infra cluster's too.
    if (stale.has('management') && logs.every(({cluster}) => cluster.role !== 'infra')) stale.add('infra')
    return {
      stale,
      read: new Set(logs.map(({cluster, source}) => kindId(cluster.role, source.resource))),
      failed: new Set(view?.gaps.map(({role, resource}) => kindId(role, resource))),
      state: since < Infinity ? waited : stale.size > 0 ? 'stale' : 'fresh',
    }
  }
}
