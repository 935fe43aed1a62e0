import type {SnapshotIndex} from '../fleet/snapshot/format.js'
import type {FleetSource} from '../fleet/source.js'
import {LiveCache} from '../fleet/sources/live/live-cache.js'
import {type LiveOptions, LiveSource} from '../fleet/sources/live/live-source.js'
import {unlessAborted} from '../kube/abort.js'
import {segment} from '../kube/paths.js'
import {LONGEST_TIMER_MS} from '../model/duration.js'
import {type Connection, type ConnectionRequest, resolveConnection} from './connection.js'

export interface SourceRequest {
  readonly connection: ConnectionRequest
  /** Files, in place of the connection. */
  readonly from?: readonly string[]
  readonly at?: string
  /** How long a remote cluster may stay silent. */
  readonly timeoutMs: number
  readonly checksBootstrap?: boolean
  readonly mostLogs?: number
}

export interface OpenSource {
  readonly source: FleetSource
  /** The namespace that was asked for, or none for all. */
  readonly scope: string | undefined
  /** What the source was taken of, if it is a snapshot. */
  readonly saved?: SnapshotIndex['subject']
  /** Works something out until it rests on no pending answer. */
  settle<T>(work: () => T): Promise<T>
}

export function probingOf(
  {env, log}: ConnectionRequest,
  {options}: Connection,
  timeoutMs: number,
): LiveOptions['probing'] {
  return {env, log, timeoutMs, hasInternalRoute: options.route === 'direct'}
}

/** No kubeconfig is read. Without `-n`, all namespaces are. */
export async function openDump(
  {connection, from = [], at}: SourceRequest,
  signal: AbortSignal,
): Promise<OpenSource> {
  const scope = connection.allNamespaces ? undefined : connection.namespace
  if (scope !== undefined) segment(scope)
  const {openFiles} = await import('../fleet/sources/files/index.js')
  const source = await openFiles(from, {at, signal})
  return {source, scope, saved: source.savedSubject, settle: async (work) => work()}
}

/** For a single look, which opens no watch and cannot write. */
export function lookingCache({endpoint, options}: Connection, isCompact = false): LiveCache {
  return new LiveCache(endpoint, {...options, byName: true, watchAfterMs: LONGEST_TIMER_MS, isCompact})
}

export function openClusters(request: SourceRequest, connection: Connection, byName = false): LiveSource {
  const cache = lookingCache(connection)
  const probing = probingOf(request.connection, connection, request.timeoutMs)
  return new LiveSource(cache, {
    probing,
    isSingleLook: true,
    byName,
    checksBootstrap: request.checksBootstrap,
    mostLogs: request.mostLogs,
  })
}

/** Opens the files or the clusters, and closes them after use. `byName` is for a look at few objects. */
export async function withSource<T>(
  request: SourceRequest & {readonly byName?: boolean},
  signal: AbortSignal,
  use: (open: OpenSource) => Promise<T>,
): Promise<T> {
  if (request.from?.length) return use(await openDump(request, signal))
  const connection = resolveConnection(request.connection)
  const source = openClusters(request, connection, request.byName)
  try {
    return await unlessAborted(
      use({source, scope: connection.scope, settle: (work) => source.settle(work)}),
      signal,
    )
  } finally {
    source.close()
  }
}
