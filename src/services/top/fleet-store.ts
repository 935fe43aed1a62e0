import {
  type Assessment,
  type AssessmentContext,
  assessCluster,
  assessMachine,
  clusterKeyOf,
  verdictsIn,
} from '../../diagnose/assessment.js'
import type {Commands} from '../../diagnose/commands.js'
import type {Verdict} from '../../diagnose/ranking.js'
import {type Found, Graph, ifFound} from '../../fleet/graph.js'
import {
  Clusters,
  Instances,
  KubevirtClusters,
  KubevirtMachines,
  MachineDeployments,
  MachinePools,
  Machines,
  VirtualMachines,
} from '../../fleet/kinds.js'
import type {FleetSource} from '../../fleet/source.js'
import {EVERYTHING, type LiveSource} from '../../fleet/sources/live/live-source.js'
import type {Usage} from '../../fleet/sources/live/usage.js'
import type {WatchLog} from '../../fleet/sources/live/watch-log.js'
import type {Machine} from '../../model/cluster-api.js'
import {MANAGEMENT} from '../../model/cluster-ref.js'
import {sameJson} from '../../model/merge-patch.js'
import {keyOf, keyText, type Labels, type ObjectKey} from '../../model/object.js'
import type {Resource} from '../../model/resource.js'
import {Dependencies} from './dependencies.js'
import {clusterRow, machineRow, poolRows} from './projection.js'
import type {ObjectRow} from './rows.js'

/** A key press must not wait behind thousands of diagnoses. */
const SLICE_MS = 15

const COLUMNS: readonly Resource[] = [
  Clusters,
  Machines,
  KubevirtClusters,
  KubevirtMachines,
  VirtualMachines,
  Instances,
  MachineDeployments,
  MachinePools,
]

export interface Shown {
  readonly row: ObjectRow
  readonly resource: Resource
  readonly labels: Labels | undefined
}

/** A machine or a cluster, with what was last worked out for it. A cluster has its own row and its pools'. */
interface Unit {
  readonly key: ObjectKey
  /** Set for a machine. */
  machine?: Machine
  shown: readonly Shown[]
  verdict?: Verdict
  /** When the first of its waits will need a person. */
  dueAt?: number
  /** Why something that its rows show could not be read. */
  gap?: string
  /** The watches that it was made from. Units share equal lists. */
  logs?: readonly WatchLog[]
}

interface StoreOptions {
  readonly commands: Commands
  readonly live?: LiveSource
  readonly stuckAfterMs?: number
  usageOf?(cluster: string, node: string): Usage | undefined
  /** A machine's guest runs, and still something is wrong. */
  onTrouble?(cluster: string): void
  onChange?(): void
}

/** Keeps a fleet's rows up to date. Each is worked out again only when something that it read has changed. */
export class FleetStore {
  /** Goes up whenever a row changes. */
  version = 0
  /** Clusters are judged only while somebody looks at them. */
  judgesClusters = false
  private readonly machines = new Map<string, Unit>()
  private readonly clusters = new Map<string, Unit>()
  private readonly dependencies = new Dependencies<Unit>()
  private readonly logLists = new Map<string, readonly WatchLog[]>()
  /** Single changes go ahead of the work that a whole list brings, and machines ahead of their clusters. */
  private readonly urgent = new Set<Unit>()
  private readonly due = new Set<Unit>()
  private readonly dueClusters = new Set<Unit>()
  private readonly withGaps = new Set<Unit>()
  private reading?: {readonly topics: Set<string>; readonly logs: Set<WatchLog>}

  constructor(
    private readonly source: FleetSource,
    private readonly options: StoreOptions,
  ) {}

  get isBehind(): boolean {
    return this.urgent.size + this.due.size + (this.judgesClusters ? this.dueClusters.size : 0) > 0
  }

  /** Why a column is missing. A workload cluster that cannot be read shows in its own rows instead. */
  get gap(): string | undefined {
    return this.withGaps.values().next().value?.gap
  }

  shown(resource: Resource): Shown[] {
    const all: Shown[] = []
    for (const unit of (resource === Machines ? this.machines : this.clusters).values())
      all.push(...unit.shown)
    return all
  }

  logsOf({kind, namespace, name, cluster}: ObjectRow): readonly WatchLog[] {
    const own =
      kind === Machines.kind
        ? this.machines.get(keyText({namespace, name}))
        : this.clusters.get(keyText({namespace, name: cluster}))
    return own?.logs ?? []
  }

  /** Without `after`, the machine is gone. */
  setMachine(key: ObjectKey, after: Machine | undefined, isUrgent = false): void {
    const unit = this.machines.get(keyText(key)) ?? {key, shown: []}
    if (!after) this.drop(this.machines, unit)
    else if (unit.machine !== after) this.queue(Object.assign(unit, {machine: after}), isUrgent)
    if (after) this.machines.set(keyText(key), unit)
  }

  setCluster(key: ObjectKey, exists: boolean): void {
    const unit = this.clusters.get(keyText(key)) ?? {key, shown: []}
    if (exists) this.queue(this.clusters.set(keyText(key), unit).get(keyText(key)) ?? unit)
    else this.drop(this.clusters, unit)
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
    if (topic === EVERYTHING) this.logLists.clear()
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
        if ((unit.dueAt ?? Infinity) < now || (hasLeaseLapsed && unit.shown[0]?.row.waitsFor))
          this.queue(unit)
  }

  /** Works off what has changed, for a short while. */
  catchUp(): void {
    const deadline = performance.now() + SLICE_MS
    const context: AssessmentContext = {
      graph: new Graph(this.source),
      now: this.source.now(),
      stuckAfterMs: this.options.stuckAfterMs,
      recall: (vertex) => ({
        branch: {vertex, parts: []},
        verdict: this.machines.get(keyText(vertex.key))?.verdict,
        members: [],
      }),
    }
    for (const queue of [this.urgent, this.due, ...(this.judgesClusters ? [this.dueClusters] : [])])
      for (const unit of queue) {
        if (performance.now() > deadline) return
        queue.delete(unit)
        this.update(unit, context)
      }
  }

  private queue(unit: Unit, isUrgent = false): void {
    ;(unit.machine ? (isUrgent ? this.urgent : this.due) : this.dueClusters).add(unit)
    this.options.onChange?.()
  }

  private drop(units: Map<string, Unit>, unit: Unit): void {
    if (!units.delete(keyText(unit.key))) return
    for (const queue of [this.urgent, this.due, this.dueClusters, this.withGaps]) queue.delete(unit)
    this.dependencies.set(unit, new Set())
    // A shared list would keep a closed watch, and all its objects, for ever.
    if (!unit.machine) this.logLists.clear()
    this.version++
    this.options.onChange?.()
  }

  private update(unit: Unit, context: AssessmentContext): void {
    const reading = {topics: new Set<string>(), logs: new Set<WatchLog>()}
    this.reading = reading
    const [assessment, shown] = unit.machine
      ? this.judgeMachine(unit, unit.machine, context)
      : this.judgeCluster(unit, context)
    this.reading = undefined
    const {gaps} = context.graph
    unit.gap = [...gaps.values()].find(
      ({role, resource}) => role !== 'workload' && COLUMNS.includes(resource),
    )?.message
    gaps.clear()
    if (unit.gap) this.withGaps.add(unit)
    else this.withGaps.delete(unit)
    this.dependencies.set(unit, reading.topics)
    const logsId = [...reading.logs].map(({serial}) => serial).join()
    unit.logs = this.logLists.get(logsId) ?? [...reading.logs]
    this.logLists.set(logsId, unit.logs)
    const dueAt = Math.min(...verdictsIn([assessment]).map((verdict) => verdict.dueAt ?? Infinity))
    unit.dueAt = dueAt < Infinity ? dueAt : undefined
    unit.verdict = unit.machine && assessment.verdict
    const kept = shown.map(
      (one) => unit.shown.find((old) => sameJson([old.row, old.labels], [one.row, one.labels])) ?? one,
    )
    if (kept.length === unit.shown.length && kept.every((one, at) => one === unit.shown[at])) return
    unit.shown = kept
    this.version++
    const cluster =
      unit.machine && this.clusters.get(keyText({...unit.key, name: unit.machine.spec.clusterName}))
    if (cluster) this.queue(cluster)
  }

  private judgeMachine(unit: Unit, value: Machine, context: AssessmentContext): [Assessment, Shown[]] {
    const machine: Found<Machine> = {
      cluster: MANAGEMENT,
      resource: Machines,
      key: keyOf(value),
      is: 'present',
      value,
    }
    const cluster = keyText(clusterKeyOf(machine))
    const assessment = assessMachine(machine, context)
    const row = machineRow(machine, assessment, {graph: context.graph, commands: this.options.commands})
    if (row.waitsFor && row.vm === 'Running') this.options.onTrouble?.(cluster)
    this.read(`usage ${cluster}`)
    const usage = this.options.usageOf?.(
      cluster,
      value.status?.nodeRef?.name ?? value.spec.infrastructureRef?.name ?? unit.key.name,
    )
    return [
      assessment,
      [{row: usage ? Object.assign(row, {usage}) : row, resource: Machines, labels: value.metadata.labels}],
    ]
  }

  private judgeCluster({key}: Unit, context: AssessmentContext): [Assessment, Shown[]] {
    const vertex = context.graph.get(MANAGEMENT, Clusters, key)
    const assessment = assessCluster(vertex, context)
    const projecting = {graph: context.graph, commands: this.options.commands}
    const cluster = ifFound(vertex)
    this.read(`probe ${keyText(key)}`)
    const history = this.options.live?.probes.historyOf(keyText(key))
    const rows = [
      ...(cluster ? [[cluster, clusterRow(cluster, assessment, history, projecting)] as const] : []),
      ...poolRows(assessment, projecting),
    ]
    return [
      assessment,
      rows.map(([{resource, value}, row]) => ({row, resource, labels: value.metadata.labels})),
    ]
  }
}
