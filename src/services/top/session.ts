import {Commands} from '../../diagnose/commands.js'
import {controllerNotices} from '../../diagnose/controllers.js'
import {prefetch} from '../../diagnose/describe.js'
import {Graph} from '../../fleet/graph.js'
import {Clusters, Machines, Namespaces} from '../../fleet/kinds.js'
import type {FleetSource} from '../../fleet/source.js'
import {LiveSource} from '../../fleet/sources/live/live-source.js'
import type {WatchLog} from '../../fleet/sources/live/watch-log.js'
import {unlessAborted} from '../../kube/abort.js'
import {systemClock} from '../../kube/clock.js'
import {segment} from '../../kube/paths.js'
import {MANAGEMENT} from '../../model/cluster-ref.js'
import {Failure} from '../../model/failure.js'
import type {Resource} from '../../model/resource.js'
import {parseSelector, type Selector} from '../../model/selector.js'
import {withAllTenants} from '../check/all-tenants.js'
import {type Connection, type ConnectionRequest, kubectlFlagsOf, resolveConnection} from '../connection.js'
import {lookingCache, openDump, probingOf} from '../fleet-source.js'
import {followingCache} from '../live/follower.js'
import {FleetStore} from './fleet-store.js'
import {HostBoard, hostTable} from './hosts.js'
import {LiveFleet} from './live-fleet.js'
import {
  type HostRow,
  isObjectRow,
  type ObjectRow,
  type Row,
  type Staleness,
  type Table,
  type ViewName,
  worstFirst,
} from './rows.js'

export interface TopRequest extends ConnectionRequest {
  readonly from?: readonly string[]
  readonly at?: string
  readonly selector?: string
  /** For one probe. */
  readonly timeoutMs: number
  readonly intervalMs?: number
  readonly leaseNamespace?: string
}

const SETTLING_POLL_MS = 10

/** The rows of one namespace or of all, from clusters or from files. Its clients cannot write. */
export class TopSession {
  readonly source: FleetSource
  readonly scope: string | undefined
  /** Both are left out for files. */
  readonly connection?: Connection
  readonly live?: LiveFleet
  onChange?: () => void
  private readonly store: FleetStore
  private readonly selector: Selector
  private hosts?: HostBoard
  private made?: {readonly view: ViewName; readonly version: number; readonly rows: readonly Row[]}

  static async open(request: TopRequest, signal: AbortSignal, isSingleLook = false): Promise<TopSession> {
    const files = request.from?.length ? await openDump({...request, connection: request}, signal) : undefined
    return new TopSession(request, files?.source, isSingleLook)
  }

  private constructor(
    readonly request: TopRequest,
    files: FleetSource | undefined,
    isSingleLook: boolean,
  ) {
    this.selector = parseSelector(request.selector ?? '')
    const commands = new Commands(kubectlFlagsOf(request))
    if (files) {
      this.source = files
      this.scope = request.allNamespaces ? undefined : request.namespace
      if (this.scope !== undefined) segment(this.scope)
      this.store = new FleetStore(files, {commands})
      this.store.judgesClusters = true
      this.store.load(this.scope)
      while (this.store.isBehind) this.store.catchUp()
      return
    }
    const connection = resolveConnection(request)
    const cache = isSingleLook ? lookingCache(connection, true) : followingCache(request, connection)
    const probing = {...probingOf(request, connection, request.timeoutMs), intervalMs: request.intervalMs}
    const source = new LiveSource(cache, {probing, isSingleLook})
    this.connection = connection
    this.source = source
    this.scope = connection.scope
    this.live = new LiveFleet(source, this.scope, commands, () => this.onChange?.())
    this.store = this.live.store
  }

  /** Leads to the cluster on screen, even after a `kubectl config use-context` in another terminal. */
  get pinnedRequest(): TopRequest {
    return {...this.request, context: this.connection?.context || undefined}
  }

  /** A login plugin may need the terminal, so it has to be done before the screen is taken. */
  async logIn(signal: AbortSignal): Promise<void> {
    if (this.live)
      await unlessAborted(this.live.source.cache.registry.management.server.credentials.proof(), signal)
  }

  table(view: ViewName): Table {
    const {store, live} = this
    if (view === 'watches')
      return {rows: live?.source.cache.watchLogs().map((log) => log.row()) ?? [], state: 'ready'}
    if (view === 'hosts') {
      const make = (): Table<HostRow> => hostTable(this.source, this.scope, this.request)
      this.hosts ??= new HostBoard(make, live?.source, () => this.onChange?.())
      return this.hosts.table()
    }
    if (live && store.judgesClusters !== (view !== 'machines')) {
      store.judgesClusters = view !== 'machines'
      live.schedule()
    }
    const resource: Resource = view === 'machines' ? Machines : Clusters
    if (this.made?.view !== view || this.made.version !== store.version) {
      const isInView = (kind: Resource): boolean =>
        view === 'machines' || (kind === Clusters) === (view === 'clusters')
      const shown = store.shown(resource).filter((one) => isInView(one.resource) && this.selector(one.labels))
      this.made = {view, version: store.version, rows: shown.map(({row}) => row)}
    }
    const {rows} = this.made
    // No object has an empty name, so this tells only whether the kind can be listed.
    const listed = this.source.list(MANAGEMENT, resource, {namespace: this.scope, where: [NOTHING, '']})
    const logs = (live?.source.cache.watchLogs() ?? []).filter(({cluster}) => cluster.role !== 'workload')
    if (listed.is === 'unknown' && listed.why !== 'pending')
      // Files may hold part of a list, as the snapshot of one cluster does.
      return !live && rows.length > 0
        ? {rows, state: 'ready', problem: listed.message}
        : {rows: [], state: 'failed', problem: listed.message}
    const isPartial = view === 'machines' ? store.lacksRows : rows.length === 0
    if (listed.is === 'unknown' || (isPartial && store.isBehind))
      return {rows, state: 'loading', problem: logs.find(({problem}) => problem)?.problem}
    return {rows, state: 'ready', problem: store.gap}
  }

  /** What bears on every row. */
  notices(): string[] {
    return [...controllerNotices(new Graph(this.source), [], this.scope), ...this.source.notices()]
  }

  /** The oldest staleness of what all rows depend on, and a way to tell one row's. */
  staleness(): {shared: Staleness | undefined; of(row: ObjectRow): Staleness | undefined} {
    const logs = (this.live?.source.cache.watchLogs() ?? []).filter(
      ({cluster}) => cluster.role !== 'workload',
    )
    const machines = logs.filter(({source}) => source.resource.kind === Machines.kind)
    return {shared: oldestOf(logs), of: (row) => oldestOf([...machines, ...this.store.logsOf(row)])}
  }

  resourceOf(row: ObjectRow): Resource {
    if (row.kind === Machines.kind) return Machines
    return this.store.shown(Clusters).find(({resource}) => resource.kind === row.kind)?.resource ?? Clusters
  }

  async namespaces(): Promise<string[]> {
    const listed = await this.live?.source.cache.registry.management.list(Namespaces, {metadataOnly: true})
    if (listed) return listed.items.map(({metadata}) => metadata.name)
    return [
      ...new Set(new Graph(this.source).list(MANAGEMENT, Clusters)?.map(({key}) => key.namespace ?? '')),
    ].sort()
  }

  /** A host is shared by all tenants, so its row counts all that the user may see, unless a namespace was chosen. */
  async widened(signal: AbortSignal): Promise<TopSession> {
    const management = this.live?.source.cache.registry.management
    if (!management || this.scope === undefined || this.request.namespace !== undefined) return this
    const asking = unlessAborted(management.rights.allows({verb: 'list', resource: Machines}), signal)
    const isAllowed = await asking.catch((error) => {
      this.close()
      throw error
    })
    if (!isAllowed) return this
    this.close()
    return this.movedTo(undefined)
  }

  /** Another session, on a namespace or on all. Throws where the name is none that a namespace can have. */
  movedTo(namespace: string | undefined): TopSession {
    const request = {...this.pinnedRequest, namespace, allNamespaces: namespace === undefined}
    return new TopSession(request, this.live ? undefined : this.source, false)
  }

  close(): void {
    this.live?.close()
  }
}

function oldestOf(logs: readonly WatchLog[]): Staleness | undefined {
  return logs
    .flatMap(({staleness}) => staleness ?? [])
    .sort((a, b) => a.since.getTime() - b.since.getTime())[0]
}

const NOTHING = {name: 'nothing', valuesOf: (): string[] => []}

export interface Printout {
  /** Worst first. */
  readonly rows: readonly Row[]
  readonly scope: string | undefined
  readonly notices: readonly string[]
  readonly time: Date
}

/** The hosts need no diagnosis of each machine, and so no session. */
function hostPrintout(request: TopRequest, signal: AbortSignal): Promise<Printout> {
  return withAllTenants({...request, connection: request}, signal, async ({source, scope, settle}) => {
    const {rows, state, problem} = await settle(() => hostTable(source, scope, request))
    if (state === 'failed') throw new Failure(problem ?? 'Cannot read the hosts.')
    const notices = [...(problem ? [problem] : []), ...source.notices()]
    return {rows: rows.toSorted(worstFirst), scope, notices, time: source.now()}
  })
}

/** Says, each time it is asked, whether every watch has had its first answer or is not worth a longer wait. */
function watchesAnswered(live: LiveFleet, timeoutMs: number): () => boolean {
  let [answered, heardAt] = [0, performance.now()]
  return () => {
    const logs = live.source.cache.watchLogs()
    const silent = logs.filter(({source}) => source.mode === 'starting')
    if (logs.length - silent.length !== answered)
      [answered, heardAt] = [logs.length - silent.length, performance.now()]
    if (silent.length === 0 && !live.isBusy) return true
    const isRemote = silent.every(({cluster}) => cluster.role !== 'management')
    return isRemote && !live.store.isBehind && performance.now() > heardAt + timeoutMs
  }
}

/** One view, once. A remote cluster that cannot be read costs its columns. */
export async function printout(request: TopRequest, view: ViewName, signal: AbortSignal): Promise<Printout> {
  if (view === 'hosts') return hostPrintout(request, signal)
  const session = await TopSession.open(request, signal, view !== 'watches')
  const {live} = session
  const haveAnswered = live && view === 'watches' && watchesAnswered(live, request.timeoutMs)
  const settle = async (): Promise<void> => {
    // Usage is worth no longer a wait than a probe is.
    const meteredBy = performance.now() + request.timeoutMs
    // Asking for the table starts the reads that it still lacks.
    const isSettled = (): boolean => {
      session.notices()
      if (haveAnswered) return haveAnswered()
      const isMetered = !live?.meters.isBusy || performance.now() > meteredBy
      return session.table(view).state !== 'loading' && !live?.isBusy && isMetered
    }
    while (!isSettled()) {
      await systemClock.sleep(SETTLING_POLL_MS, signal)
      signal.throwIfAborted()
    }
  }
  try {
    if (live) {
      live.printout = {hasEveryRow: !request.selector}
      prefetch(session.source, session.scope)
      await settle()
      live.attend(view, session.table(view).rows.filter(isObjectRow))
      live.advance()
      live.attend('watches', [])
      await settle()
    }
    const {rows, state, problem} = session.table(view)
    if (state === 'failed') throw new Failure(problem ?? `Cannot read the ${view}.`)
    const notices = [...(problem ? [problem] : []), ...session.notices()]
    return {rows: rows.toSorted(worstFirst), scope: session.scope, notices, time: session.source.now()}
  } finally {
    session.close()
  }
}
