import {
  type AssessmentContext,
  assessCluster,
  assessMachine,
  clusterKeyOf,
} from '../../diagnose/assessment.js'
import type {Commands} from '../../diagnose/commands.js'
import {type Found, type Gap, ifFound} from '../../fleet/graph.js'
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
import {isUp} from '../../fleet/relations.js'
import type {FleetSource} from '../../fleet/source.js'
import type {LiveSource} from '../../fleet/sources/live/live-source.js'
import type {Usage} from '../../fleet/sources/live/usage.js'
import type {WatchLog} from '../../fleet/sources/live/watch-log.js'
import type {Machine} from '../../model/cluster-api.js'
import {MANAGEMENT} from '../../model/cluster-ref.js'
import {sameJson} from '../../model/merge-patch.js'
import {keyText, type Labels, type ObjectKey} from '../../model/object.js'
import type {Resource} from '../../model/resource.js'
import {type Judgement, LiveDiagnosis, type Unit} from '../live/diagnosis.js'
import {clusterRow, machineRow, poolRows} from './projection.js'
import type {ObjectRow} from './rows.js'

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

/** More than a screen shows. */
const FIRST_ROWS = 100

export interface Shown {
  readonly row: ObjectRow
  readonly resource: Resource
  readonly labels: Labels | undefined
}

/** A cluster has its own row and its pools'. */
type Rows = readonly Shown[]

interface StoreOptions {
  readonly commands: Commands
  readonly live?: LiveSource
  usageOf?(cluster: string, node: string): Usage | undefined
  /** A machine's guest runs, and still something is wrong. */
  onTrouble?(cluster: string): void
}

/** Rows that have not changed keep their identity, and so does their list. */
function kept(before: Rows = [], shown: Rows): Rows {
  const rows = shown.map(
    (one) => before.find((old) => sameJson([old.row, old.labels], [one.row, one.labels])) ?? one,
  )
  return rows.length === before.length && rows.every((one, at) => one === before[at]) ? before : rows
}

/** A fleet's diagnosis, as rows. */
export class FleetStore extends LiveDiagnosis<Rows> {
  /** Why something that a unit's rows show could not be read. */
  private readonly gaps = new Map<Unit<Rows>, string>()
  private isListed = false
  private isFilled = false

  constructor(
    source: FleetSource,
    private readonly options: StoreOptions,
  ) {
    super(source, {})
  }

  /** Why a column is missing. A workload cluster that cannot be read shows in its own rows instead. */
  get gap(): string | undefined {
    return this.gaps.values().next().value
  }

  /** Whether some machine of the first list has no row yet. */
  get lacksRows(): boolean {
    this.isFilled ||= this.isListed && [...this.machines.values()].every(({view}) => view)
    return !this.isFilled
  }

  /** The worst machine may be the last of a long list, so those that say they are ready wait for its end. */
  override setMachine(key: ObjectKey, after: Machine | undefined, isUrgent = false): void {
    const isSuspect = after !== undefined && !isUp(after)
    if (this.isListed || isSuspect || this.machines.size < FIRST_ROWS)
      super.setMachine(key, after, isUrgent || isSuspect)
  }

  override load(namespace: string | undefined): void {
    this.isListed ||= this.source.list(MANAGEMENT, Machines, {namespace}).is === 'present'
    super.load(namespace)
  }

  shown(resource: Resource): Shown[] {
    const all: Shown[] = []
    for (const unit of (resource === Machines ? this.machines : this.clusters).values())
      for (const one of unit.view ?? []) all.push(one)
    return all
  }

  logsOf({kind, namespace, name, cluster}: ObjectRow): readonly WatchLog[] {
    const own =
      kind === Machines.kind
        ? this.machines.get(keyText({namespace, name}))
        : this.clusters.get(keyText({namespace, name: cluster}))
    return own?.logs ?? []
  }

  /** What is held up is at the top of the screen. */
  protected override queue(unit: Unit<Rows>, isUrgent = false): void {
    super.queue(unit, isUrgent || unit.heldUp !== undefined)
  }

  protected judged(unit: Unit<Rows>, gaps: readonly Gap[]): void {
    const gap = gaps.find(({role, resource}) => role !== 'workload' && COLUMNS.includes(resource))
    if (gap) this.gaps.set(unit, gap.message)
    else this.gaps.delete(unit)
  }

  protected dropped(unit: Unit<Rows>): void {
    this.gaps.delete(unit)
  }

  protected judgeMachine(
    unit: Unit<Rows>,
    machine: Found<Machine>,
    context: AssessmentContext,
  ): Judgement<Rows> {
    const {value} = machine
    const cluster = keyText(clusterKeyOf(machine))
    const assessment = assessMachine(machine, context)
    const row = machineRow(machine, assessment, {graph: context.graph, commands: this.options.commands})
    if (row.waitsFor && row.vm === 'Running') this.options.onTrouble?.(cluster)
    this.read(`usage ${cluster}`)
    const usage = this.options.usageOf?.(
      cluster,
      value.status?.nodeRef?.name ?? value.spec.infrastructureRef?.name ?? unit.key.name,
    )
    const shown = {
      row: usage ? Object.assign(row, {usage}) : row,
      resource: Machines,
      labels: value.metadata.labels,
    }
    return {assessments: [assessment], view: kept(unit.view, [shown])}
  }

  protected judgeCluster({key, view}: Unit<Rows>, context: AssessmentContext): Judgement<Rows> {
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
    const shown = rows.map(([{resource, value}, row]) => ({row, resource, labels: value.metadata.labels}))
    return {assessments: [assessment], view: kept(view, shown)}
  }
}
