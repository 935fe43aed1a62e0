import {LiveCache} from '../fleet/live/live-cache.js'
import {LiveFleet} from '../fleet/live/live-fleet.js'
import {isObjectRow, type ObjectRow, type Row, type ViewName, worstFirst} from '../fleet/live/rows.js'
import {Tables} from '../fleet/live/tables.js'
import {unlessAborted} from '../kube/abort.js'
import {systemClock} from '../kube/clock.js'
import {Namespaces} from '../model/core.js'
import {Failure} from '../model/failure.js'
import {parseSelector} from '../model/selector.js'
import type {ProbeResult} from '../probe/result.js'
import {type Connection, type ConnectionRequest, resolveConnection} from './connection.js'

interface TopRequest extends ConnectionRequest {
  readonly selector?: string
  /** For one probe, and for a remote cluster's first answer where only one table is printed. */
  readonly timeoutMs: number
  readonly intervalMs?: number
  readonly leaseNamespace?: string
}

/** How often to list what may not be watched, and the longest wait before trying again. */
const SYNC_PERIOD_MS = 15_000
/** client-go's 45 seconds would be a long time for a dead connection to look alive on a screen. */
const LIVENESS = {HTTP2_READ_IDLE_TIMEOUT_SECONDS: '10', HTTP2_PING_TIMEOUT_SECONDS: '5'}
const FIRST_PAGE_SIZE = 100
const SETTLING_POLL_MS = 10

/** The live state of one namespace, or of all. Its clients cannot write. */
export class TopSession {
  readonly connection: Connection
  readonly fleet: LiveFleet
  readonly tables: Tables
  onChange?: () => void

  constructor(readonly request: TopRequest) {
    const {env, log, timeoutMs, intervalMs, selector} = request
    const matches = selector ? parseSelector(selector) : undefined
    const connection = resolveConnection(request)
    const cache = new LiveCache(connection.endpoint, {
      ...connection.options,
      env: {...LIVENESS, ...env},
      syncPeriodMs: SYNC_PERIOD_MS,
      firstPageSize: FIRST_PAGE_SIZE,
    })
    const probing = {env, log, timeoutMs, intervalMs, hasInternalRoute: connection.options.route === 'direct'}
    this.connection = connection
    this.fleet = new LiveFleet(cache, connection.scope, probing, () => this.onChange?.())
    this.tables = new Tables(this.fleet, matches)
  }

  /** Leads to the cluster on screen, even after a `kubectl config use-context` in another terminal. */
  get pinnedRequest(): TopRequest {
    return {...this.request, context: this.connection.context || undefined}
  }

  /** A login plugin may need the terminal, so it has to be done before the screen is taken. */
  async logIn(signal: AbortSignal): Promise<void> {
    await unlessAborted(this.fleet.cache.registry.management.server.credentials.proof(), signal)
  }

  /** Says which rows matter now. Only a view of clusters probes, and only one of machines dials for Nodes. */
  attend(view: ViewName, rows: readonly Row[]): void {
    const objects = rows.filter(isObjectRow)
    this.fleet.attend({
      probed: view === 'clusters' ? objects : undefined,
      inspected: view === 'machines' ? objects : undefined,
      judgesPools: view === 'pools',
    })
  }

  async probeNow(row: ObjectRow): Promise<ProbeResult | undefined> {
    const target = this.fleet.targetOf(row)
    if (!target) throw new Failure(`There is no Cluster ${row.cluster} to probe.`)
    return this.fleet.probes.probe(target)
  }

  async namespaces(): Promise<string[]> {
    const {items} = await this.fleet.cache.registry.management.list(Namespaces, {metadataOnly: true})
    return items.map(({metadata}) => metadata.name)
  }

  /** Another session, on a namespace or on all. Throws where the name is none that a namespace can have. */
  movedTo(namespace: string | undefined): TopSession {
    return new TopSession({...this.pinnedRequest, namespace, allNamespaces: namespace === undefined})
  }

  close(): void {
    this.fleet.close()
  }
}

export interface Snapshot {
  /** Worst first. */
  readonly rows: readonly Row[]
  readonly scope: string | undefined
  readonly notices: readonly string[]
}

/** Waits until nothing more is on its way. Remote clusters are given up on once all has been quiet for the timeout. */
async function settle({fleet, request}: TopSession, signal: AbortSignal): Promise<void> {
  const pause = async (): Promise<void> => {
    await systemClock.sleep(SETTLING_POLL_MS, signal)
    signal.throwIfAborted()
  }
  // These have deadlines of their own.
  const mustWait = (): boolean =>
    fleet.probes.isBusy ||
    fleet.feeds.all().some(({cluster, isLoading}) => isLoading && cluster.role === 'management')
  let {version} = fleet
  let quietSince = performance.now()
  do {
    await pause()
    if (fleet.version !== version || fleet.machines.isBehind) quietSince = performance.now()
    version = fleet.version
  } while (fleet.isBusy && (mustWait() || performance.now() - quietSince < request.timeoutMs))
  for (const feed of fleet.feeds.all()) feed.giveUp()
  while (fleet.machines.isBehind) await pause()
}

/** One view, once. A remote cluster that cannot be read costs its columns. */
export async function snapshot(request: TopRequest, view: ViewName, signal: AbortSignal): Promise<Snapshot> {
  const session = new TopSession(request)
  const {fleet, tables} = session
  try {
    tables.of(view)
    await settle(session, signal)
    session.attend(view, tables.of(view).rows)
    fleet.advance()
    session.attend('watches', [])
    await settle(session, signal)
    const {rows, state, problem} = tables.of(view)
    if (state === 'failed') throw new Failure(problem ?? `Cannot read the ${view}.`)
    return {
      rows: rows.toSorted(worstFirst),
      scope: session.connection.scope,
      notices: problem ? [problem] : [],
    }
  } finally {
    session.close()
  }
}
