import {type Assessment, type AssessmentContext, verdictsIn} from '../../diagnose/assessment.js'
import {type Found, type Gap, Graph} from '../../fleet/graph.js'
import {Clusters, Machines} from '../../fleet/kinds.js'
import type {FleetSource} from '../../fleet/source.js'
import {EVERYTHING} from '../../fleet/sources/live/live-source.js'
import type {WatchLog} from '../../fleet/sources/live/watch-log.js'
import type {Machine} from '../../model/cluster-api.js'
import {MANAGEMENT} from '../../model/cluster-ref.js'
import {keyText, type ObjectKey} from '../../model/object.js'
import {Dependencies} from './dependencies.js'

/** A key press or a scrape must not wait behind thousands of diagnoses. */
const SLICE_MS = 15

/** A machine or a cluster, with what was last worked out for it. */
export interface Unit<View> {
  readonly key: ObjectKey
  /** Set for a machine. */
  machine?: Machine
  view?: View
  /** A machine's, while something holds it up. */
  heldUp?: Assessment
  /** When the first of its waits will need a person. */
  dueAt?: number
  /** The watches that it was made from. Units share equal lists. */
  logs?: readonly WatchLog[]
}

export interface Judgement<View> {
  readonly assessments: readonly Assessment[]
  /** The unit's earlier view, if that still holds. */
  readonly view: View | undefined
}

export interface DiagnosisOptions {
  readonly stuckAfterMs?: number
  readonly showsLaunchers?: boolean
}

/**
 * Keeps a fleet's diagnosis up to date. Each unit is judged again only when something that it read has changed.
 * A subclass projects the assessments onto what it shows.
 */
export abstract class LiveDiagnosis<View> {
  /** Goes up whenever a view changes. */
  version = 0
  /** Clusters are judged only while somebody looks at them. */
  judgesClusters = false
  /** There is work to catch up on, or a unit is gone. */
  onChange?: () => void
  protected readonly machines = new Map<string, Unit<View>>()
  protected readonly clusters = new Map<string, Unit<View>>()
  protected readonly dependencies = new Dependencies<Unit<View>>()
  private readonly logLists = new Map<string, readonly WatchLog[]>()
  /** Single changes go ahead of the work that a whole list brings, and machines ahead of their clusters. */
  private readonly urgent = new Set<Unit<View>>()
  private readonly due = new Set<Unit<View>>()
  private readonly dueClusters = new Set<Unit<View>>()
  private reading?: {readonly topics: Set<string>; readonly logs: Set<WatchLog>}

  constructor(
    protected readonly source: FleetSource,
    private readonly grading: DiagnosisOptions,
  ) {}

  protected abstract judgeMachine(
    unit: Unit<View>,
    machine: Found<Machine>,
    context: AssessmentContext,
  ): Judgement<View>

  protected abstract judgeCluster(unit: Unit<View>, context: AssessmentContext): Judgement<View>

  /** `gaps` are the reads that failed while the unit was judged. */
  protected abstract judged(unit: Unit<View>, gaps: readonly Gap[]): void

  protected abstract dropped(unit: Unit<View>): void

  protected added?(unit: Unit<View>): void

  get isBehind(): boolean {
    return this.urgent.size + this.due.size + (this.judgesClusters ? this.dueClusters.size : 0) > 0
  }

  /** Without `after`, the machine is gone. */
  setMachine(key: ObjectKey, after: Machine | undefined, isUrgent = false): void {
    const known = this.machines.get(keyText(key))
    if (!after) this.drop(this.machines, known ?? {key})
    else if (known?.machine !== after)
      this.queue(Object.assign(known ?? this.add(this.machines, key), {machine: after}), isUrgent)
  }

  setCluster(key: ObjectKey, exists: boolean): void {
    const known = this.clusters.get(keyText(key))
    if (exists) this.queue(known ?? this.add(this.clusters, key))
    else this.drop(this.clusters, known ?? {key})
  }

  /** Takes whole lists, in place of the pages that came before them. */
  load(namespace: string | undefined): void {
    const graph = new Graph(this.source)
    const machines = graph.list(MANAGEMENT, Machines, {namespace})
    const listed = new Set(machines?.map(({key}) => keyText(key)))
    for (const [id, unit] of this.machines) if (machines && !listed.has(id)) this.drop(this.machines, unit)
    for (const {key, value} of machines ?? []) this.setMachine(key, value)
    for (const {key} of graph.list(MANAGEMENT, Clusters, {namespace}) ?? []) this.setCluster(key, true)
  }

  read(topic: string, log?: WatchLog): void {
    this.reading?.topics.add(topic)
    if (log) this.reading?.logs.add(log)
  }

  touch(topic: string): void {
    if (topic === EVERYTHING) this.forgetLogLists()
    const readers =
      topic === EVERYTHING
        ? [...this.machines.values(), ...this.clusters.values()]
        : this.dependencies.readersOf(topic)
    for (const unit of readers) this.queue(unit, readers.length === 1)
  }

  /** Time passes without any event: waits run out, and so do Leases. */
  touchOverdue(hasLeaseLapsed: boolean): void {
    const now = this.source.now().getTime()
    for (const units of [this.machines, this.clusters])
      for (const unit of units.values())
        if ((unit.dueAt ?? Infinity) < now || (hasLeaseLapsed && (unit.heldUp || !unit.machine)))
          this.queue(unit)
  }

  /** Works off what has changed, for a short while. */
  catchUp(): void {
    const deadline = performance.now() + SLICE_MS
    const context: AssessmentContext = {
      graph: new Graph(this.source),
      now: this.source.now(),
      stuckAfterMs: this.grading.stuckAfterMs,
      showsLaunchers: this.grading.showsLaunchers,
      recall: (vertex) =>
        this.machines.get(keyText(vertex.key))?.heldUp ?? {branch: {vertex, parts: []}, members: []},
    }
    for (const queue of [this.urgent, this.due, ...(this.judgesClusters ? [this.dueClusters] : [])])
      for (const unit of queue) {
        if (performance.now() > deadline) return
        queue.delete(unit)
        this.update(unit, context)
      }
  }

  protected queue(unit: Unit<View>, isUrgent = false): void {
    ;(unit.machine ? (isUrgent ? this.urgent : this.due) : this.dueClusters).add(unit)
    this.onChange?.()
  }

  protected queueClusterOf({key, machine}: Unit<View>): void {
    const cluster = machine && this.clusters.get(keyText({...key, name: machine.spec.clusterName}))
    if (cluster) this.queue(cluster)
  }

  /** Whether the unit that is being judged has read this. */
  protected hasRead(topic: string): boolean {
    return this.reading?.topics.has(topic) ?? false
  }

  /** A shared list would keep a closed watch, and all its objects, for ever. */
  protected forgetLogLists(): void {
    this.logLists.clear()
  }

  private add(units: Map<string, Unit<View>>, key: ObjectKey): Unit<View> {
    const unit = {key}
    units.set(keyText(key), unit)
    this.added?.(unit)
    return unit
  }

  private drop(units: Map<string, Unit<View>>, unit: Unit<View>): void {
    if (!units.delete(keyText(unit.key))) return
    for (const queue of [this.urgent, this.due, this.dueClusters]) queue.delete(unit)
    this.dependencies.set(unit, new Set())
    if (!unit.machine) this.forgetLogLists()
    this.version++
    this.dropped(unit)
    this.onChange?.()
  }

  private update(unit: Unit<View>, context: AssessmentContext): void {
    const reading = {topics: new Set<string>(), logs: new Set<WatchLog>()}
    const {key, machine: value} = unit
    this.reading = reading
    const {assessments, view} = value
      ? this.judgeMachine(unit, {cluster: MANAGEMENT, resource: Machines, key, is: 'present', value}, context)
      : this.judgeCluster(unit, context)
    this.reading = undefined
    const gaps = [...context.graph.gaps.values()]
    context.graph.gaps.clear()
    this.dependencies.set(unit, reading.topics)
    const logsId = [...reading.logs].map(({serial}) => serial).join()
    unit.logs = this.logLists.get(logsId) ?? [...reading.logs]
    this.logLists.set(logsId, unit.logs)
    const dueAt = verdictsIn(assessments).reduce(
      (first, one) => Math.min(first, one.dueAt ?? first),
      Infinity,
    )
    unit.dueAt = dueAt < Infinity ? dueAt : undefined
    unit.heldUp = value && assessments[0]?.verdict && assessments[0]
    if (view !== unit.view) {
      unit.view = view
      this.version++
      this.queueClusterOf(unit)
    }
    this.judged(unit, gaps)
  }
}
