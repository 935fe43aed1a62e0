// All that the screen knows of a fleet, and all that it can do to one.

import type {Description} from '../diagnose/description.js'
import type {HostReport} from '../diagnose/hosts/report.js'
import type {KubeObject} from '../model/object.js'
import type {ProbeResult} from '../probe/result.js'
import type {LogsListener} from '../services/logs/run.js'
import type {Item} from '../services/reconcile/item.js'
import type {ReconcileListener} from '../services/reconcile/request.js'
import type {HostRow, ObjectRow, Row, Staleness, Table, ViewName} from '../services/top/rows.js'
import type {TraceListener} from '../services/trace.js'

export interface Snapshot extends Table {
  /** What bears on every row, such as a controller that is down or a source that is stale. */
  readonly banners: readonly string[]
  /** Rows still lack their VMs. */
  readonly isJoining?: boolean
  /** More is on its way, so the worst row may not be first yet. */
  readonly isBusy?: boolean
  readonly probeIntervalMs?: number
  stalenessOf(row: Row): Staleness | undefined
}

export interface TopStore {
  /** The context, the server or the files that the rows come from. */
  readonly source: string
  /** The namespace that is read, or none for all. */
  readonly scope: string | undefined
  /** The namespace to go to from all. */
  readonly homeNamespace: string
  /** `onChange` may be called for every change: the screen sets its own pace. */
  subscribe(onChange: () => void): () => void
  /** Does not wait. Its `rows` should be the same array while none changes, which saves sorting them. */
  snapshot(view: ViewName): Snapshot
  /** The time that ages count to. */
  now(): Date
  /** Says which rows are looked at, and so are worth a probe or a connection. */
  attend(view: ViewName, rows: readonly Row[]): void
  namespaces(): Promise<readonly string[]>
  /** Changes `scope`, and keeps the subscribers. Throws a `Failure` for a name that no namespace can have. */
  moveTo(namespace: string | undefined): void
}

export interface Reconciliation {
  /** The command that does the same. */
  readonly command: string
  /** Where it writes, for the question. */
  readonly target: string
  run(dryRun: boolean, listener: ReconcileListener, signal: AbortSignal): Promise<Item[]>
}

/** Each throws a `Failure` for what the user should read. The optional ones need a live cluster. */
export interface TopActions {
  describe(row: ObjectRow, signal: AbortSignal): Promise<Description>
  check(row: HostRow, signal: AbortSignal): Promise<HostReport>
  /** The whole object, with its secrets masked. */
  object(row: ObjectRow, signal: AbortSignal): Promise<KubeObject>
  logs(row: ObjectRow, listener: LogsListener, signal: AbortSignal): Promise<void>
  probe?(row: ObjectRow): Promise<ProbeResult | undefined>
  trace?(row: ObjectRow, listener: TraceListener, signal: AbortSignal): Promise<void>
  reconcile?(row: ObjectRow): Promise<Reconciliation>
}
