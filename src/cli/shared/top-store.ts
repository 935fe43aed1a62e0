import {Failure} from '../../model/failure.js'
import {connectionText} from '../../services/connection.js'
import type {RowActions} from '../../services/top/actions.js'
import {isHostRow, isObjectRow, type ObjectRow, type Row, type ViewName} from '../../services/top/rows.js'
import type {TopSession} from '../../services/top/session.js'
import {staleText} from '../../tui/columns.js'
import type {Snapshot, TopActions, TopStore} from '../../tui/store.js'

/** A session, as the screen's store and actions. */
export class SessionStore implements TopStore {
  private readonly listeners = new Set<() => void>()
  private session: TopSession
  readonly source: string
  readonly homeNamespace: string
  readonly actions: TopActions

  constructor(session: TopSession) {
    this.session = this.heard(session)
    const {connection, request} = session
    this.source = connection
      ? connection.context || connection.endpoint.server
      : (request.from?.join(' ') ?? '')
    this.homeNamespace = connection?.namespace ?? request.namespace ?? 'default'
    this.actions = {
      describe: async (row, signal) => (await this.actionsOn(row)).describe(signal),
      check: async (row, signal) =>
        (await import('../../services/top/actions.js')).checkHost(this.session, row, signal),
      object: async (row, signal) => (await this.actionsOn(row)).object(signal),
      logs: async (row, listener, signal) => (await this.actionsOn(row)).logs(listener, signal),
      ...(connection && this.liveActions(connectionText(connection))),
    }
  }

  get scope(): string | undefined {
    return this.session.scope
  }

  subscribe(onChange: () => void): () => void {
    this.listeners.add(onChange)
    return () => this.listeners.delete(onChange)
  }

  snapshot(view: ViewName): Snapshot {
    const {session} = this
    const table = session.table(view)
    const {shared, of} = session.staleness()
    return {
      ...table,
      banners: [...(shared ? [staleText(shared, this.now())] : []), ...session.notices()],
      isJoining: view !== 'watches' && session.live?.isJoining,
      isBusy: session.live?.isBusy,
      probeIntervalMs: session.live?.source.probes.intervalMs(table.rows.length),
      stalenessOf: (row) => (isObjectRow(row) ? of(row) : isHostRow(row) ? shared : undefined),
    }
  }

  now(): Date {
    return this.session.source.now()
  }

  attend(view: ViewName, rows: readonly Row[]): void {
    this.session.live?.attend(view, rows.filter(isObjectRow))
  }

  namespaces(): Promise<string[]> {
    return this.session.namespaces()
  }

  moveTo(namespace: string | undefined): void {
    const next = this.session.movedTo(namespace)
    this.session.close()
    this.session = this.heard(next)
  }

  close(): void {
    this.session.close()
  }

  private liveActions(target: string): Partial<TopActions> {
    return {
      probe: async (row) => {
        const {live} = this.session
        const cluster = live?.targetOf(row)
        if (!cluster) throw new Failure(`There is no Cluster ${row.cluster} to probe.`)
        return live?.source.probes.probe(cluster)
      },
      trace: async (row, listener, signal) => (await this.actionsOn(row)).trace(listener, signal),
      reconcile: async (row) => {
        const actions = await this.actionsOn(row)
        return {command: actions.command, target, run: (...rest) => actions.reconcile(...rest)}
      },
    }
  }

  private heard(session: TopSession): TopSession {
    session.onChange = () => {
      for (const listener of this.listeners) listener()
    }
    return session
  }

  /** The reconcilers are loaded by the first key that needs them. */
  private async actionsOn(row: ObjectRow): Promise<RowActions> {
    const {RowActions} = await import('../../services/top/actions.js')
    return new RowActions(this.session, row)
  }
}
