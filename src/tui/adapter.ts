import type {ObjectRow, Row, ViewName} from '../fleet/live/rows.js'
import {connectionText} from '../services/connection.js'
import {TopSession} from '../services/top.js'
import {staleText} from './columns.js'
import type {Snapshot, TopActions, TopStore} from './store.js'

/** A live fleet, as the screen's store and actions. */
export class LiveStore implements TopStore {
  private readonly listeners = new Set<() => void>()
  private session: TopSession
  readonly source: string
  readonly homeNamespace: string

  readonly actions: TopActions = {
    describe: async (row, signal) => (await this.actionsOn(row)).describe(signal),
    object: async (row, signal) => (await this.actionsOn(row)).object(signal),
    probe: (row) => this.session.probeNow(row),
    trace: async (row, listener, signal) => (await this.actionsOn(row)).trace(listener, signal),
    reconcile: async (row) => {
      const actions = await this.actionsOn(row)
      const target = connectionText(this.session.connection)
      return {command: actions.command, target, run: (...rest) => actions.reconcile(...rest)}
    },
  }

  constructor(request: TopSession['request']) {
    this.session = this.heard(new TopSession(request))
    const {context, endpoint, namespace} = this.session.connection
    this.source = context || endpoint.server
    this.homeNamespace = namespace
  }

  get scope(): string | undefined {
    return this.session.connection.scope
  }

  subscribe(onChange: () => void): () => void {
    this.listeners.add(onChange)
    return () => this.listeners.delete(onChange)
  }

  snapshot(view: ViewName): Snapshot {
    const {tables, fleet} = this.session
    const table = tables.of(view)
    const staleness = tables.staleness()
    return {
      ...table,
      banners: staleness ? [staleText(staleness, this.now())] : [],
      isJoining: view !== 'watches' && fleet.isJoining,
      isBusy: fleet.isBusy,
      probeIntervalMs: fleet.probes.intervalMs(table.rows.length),
      stalenessOf: (row) => tables.stalenessOf(row),
    }
  }

  now(): Date {
    return new Date()
  }

  attend(view: ViewName, rows: readonly Row[]): void {
    this.session.attend(view, rows)
  }

  namespaces(): Promise<string[]> {
    return this.session.namespaces()
  }

  moveTo(namespace: string | undefined): void {
    const next = this.session.movedTo(namespace)
    this.session.close()
    this.session = this.heard(next)
  }

  logIn(signal: AbortSignal): Promise<void> {
    return this.session.logIn(signal)
  }

  close(): void {
    this.session.close()
  }

  private heard(session: TopSession): TopSession {
    session.onChange = () => {
      for (const listener of this.listeners) listener()
    }
    return session
  }

  /** The reconcilers are loaded by the first key that needs them. */
  private async actionsOn(row: ObjectRow) {
    const {RowActions} = await import('../services/top-actions.js')
    return new RowActions(this.session, row)
  }
}
