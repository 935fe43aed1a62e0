import {childController} from '../kube/abort.js'
import type {Client, ListOptions, WatchEvent} from '../kube/client.js'
import {type Clock, jittered, systemClock} from '../kube/clock.js'
import {ApiError, isApiError, isConversionFailure, NetworkError, NotServed} from '../kube/errors.js'
import {Failure} from '../model/failure.js'
import type {KubeObject} from '../model/object.js'
import type {Resource} from '../model/resource.js'
import {Backoff} from './backoff.js'

export const DEFAULT_SYNC_PERIOD_MS = 90_000
/** The server alone enforces `timeoutSeconds`, and HTTP/1.1 has no ping, so we keep a deadline just beyond it. */
const DEADLINE_GRACE = 1.05
/** The server's timer starts before its answer reaches us. */
const ON_TIME = 0.9
const SHORTEST_HEALTHY_WATCH_MS = 500
/** A server that has just started refuses everyone until it has read its roles. */
const REFUSALS_DOUBTED = 3

export interface ListWatchOptions extends Omit<ListOptions, 'retry'> {
  readonly signal: AbortSignal
  /** How often to list where watching is forbidden, and the longest wait before trying again. */
  readonly syncPeriodMs?: number
  /** How often to look for a kind that has never been served. By default, as after any failure. */
  readonly notServedPeriodMs?: number
  /** How long to ask the server to keep a watch. By default 5 to 10 minutes, at random. */
  readonly watchSeconds?: number
  readonly clock?: Clock
  /** Lists again once a server that was silent or away is back, since it may have been restored meanwhile. */
  readonly relistsAfterOutage?: boolean
}

/** A step in the life of a list-watch. Each of those with a `retryInMs` is followed by that pause. */
export type Transition =
  /** A watch was accepted. */
  | {readonly type: 'watching'; readonly resourceVersion: string}
  | {
      readonly type: 'ended'
      readonly ageMs: number
      /** `server` is a clean end; `error`, an ERROR event; `deadline`, our own, on a silent connection. */
      readonly by: 'server' | 'error' | 'network' | 'deadline'
      /** It did not last the time that we had asked for. */
      readonly isEarly: boolean
      readonly error?: Failure
    }
  /** Changes may have been missed, so the next list comes after a gap. */
  | {readonly type: 'relisting'; readonly error?: Failure}
  /** `polling`: only watching is forbidden. `forbidden`: listing is. `backoff`: anything else failed. */
  | {
      readonly type: 'backoff' | 'polling' | 'forbidden' | 'not-served'
      readonly error?: Failure
      readonly retryInMs: number
    }

export type ListWatchEvent<T> =
  | Transition
  | WatchEvent<T>
  /** The whole truth, to be swapped in at once. */
  | {readonly type: 'synced'; readonly objects: readonly T[]; readonly resourceVersion: string}

type State = {readonly is: 'listing'} | {readonly is: 'watching' | 'resuming'; readonly from: string}
type Step<T> = AsyncGenerator<ListWatchEvent<T>, State>

const LISTING: State = {is: 'listing'}

class ListWatch<T extends KubeObject> {
  private readonly backoff = new Backoff()
  private readonly clock: Clock
  private readonly syncPeriodMs: number
  /** The kind's storage version at the last list. */
  private listedVersion?: string
  private doubtsLeft = 0

  constructor(
    private readonly client: Client,
    private readonly resource: Resource<T>,
    private readonly options: ListWatchOptions,
  ) {
    this.clock = options.clock ?? systemClock
    this.syncPeriodMs = options.syncPeriodMs ?? DEFAULT_SYNC_PERIOD_MS
  }

  async *list(): Step<T> {
    try {
      // A later list must not go back behind what the store holds, as one from a cache could.
      const firstPageSize = this.listedVersion === undefined ? this.options.firstPageSize : undefined
      this.listedVersion = await this.storageVersion()
      const options = {...this.options, firstPageSize, retry: false} as const
      const {items, resourceVersion} = await this.client.list(this.resource, options)
      yield {type: 'synced', objects: items, resourceVersion}
      return {is: 'watching', from: resourceVersion}
    } catch (thrown) {
      const error = this.expected(thrown)
      yield* this.pause(isApiError(error, 'forbidden') ? 'forbidden' : 'backoff', error)
      return LISTING
    }
  }

  async *watch(from: string, isResumed: boolean): Step<T> {
    const timeoutSeconds = this.options.watchSeconds ?? 300 + Math.floor(Math.random() * 300)
    const connection = childController(this.options.signal)
    const overdue = new NetworkError('timeout', 'the watch outlived its time without a word from the server')
    void this.clock
      .sleep(timeoutSeconds * 1000 * DEADLINE_GRACE + 1000, connection.signal)
      .then(() => connection.abort(overdue))

    let resourceVersion = from
    let openedAt: number | undefined
    let error: Failure | undefined
    try {
      const options = {
        ...this.options,
        resourceVersion,
        timeoutSeconds,
        signal: connection.signal,
        retry: false,
      } as const
      const events = await this.client.watch(this.resource, options)
      const breach = isResumed ? await this.breachSince(from, connection.signal) : undefined
      if (breach) {
        connection.abort()
        yield {type: 'relisting', error: breach}
        return LISTING
      }
      openedAt = this.clock.now().getTime()
      this.doubtsLeft = REFUSALS_DOUBTED
      yield {type: 'watching', resourceVersion}
      for await (const event of events) {
        resourceVersion = event.resourceVersion || resourceVersion
        yield event
      }
    } catch (thrown) {
      error = this.expected(thrown)
    } finally {
      connection.abort()
    }

    const wasAway = error instanceof NetworkError && (openedAt === undefined || error.fault === 'timeout')
    const resume: State =
      wasAway && this.options.relistsAfterOutage ? LISTING : {is: 'resuming', from: resourceVersion}
    if (openedAt !== undefined) {
      const ageMs = this.clock.now().getTime() - openedAt
      yield {
        type: 'ended',
        ageMs,
        by: endedBy(error),
        isEarly: ageMs < timeoutSeconds * 1000 * ON_TIME,
        error,
      }
      const wasHealthy = ageMs >= SHORTEST_HEALTHY_WATCH_MS || resourceVersion !== from
      if (wasHealthy && (!error || isResumable(error)) && !(error instanceof ApiError)) return resume
    }
    // A server that says "too old" is back, and the outage before it is no reason to stay away for long.
    if (isResumed && isApiError(error, 'gone')) this.backoff.reset()
    // Some aggregated APIs list but cannot watch. So does a kind whose webhook is down and needed in another namespace.
    const cannotWatch =
      isConversionFailure(error) ||
      (error instanceof ApiError && (error.kind === 'forbidden' || error.code === 405))
    yield* this.pause(cannotWatch ? 'polling' : 'backoff', error)
    if (error && isResumable(error)) return resume
    if (!cannotWatch && !this.options.signal.aborted) yield {type: 'relisting', error}
    return LISTING
  }

  /** An edit to a CRD ends its watches, so their end is when its version or its status fields may be new. */
  private async storageVersion(): Promise<string> {
    await this.client.schemas.recheck(this.resource)
    return this.client.schemas.version(this.resource)
  }

  /** Why a watch cannot go on from where the last one ended, although the server has accepted it. */
  private async breachSince(from: string, signal: AbortSignal): Promise<Failure | undefined> {
    const version = await this.storageVersion()
    if (version !== this.listedVersion) return new Failure(`it is now stored as ${version}`)
    const latest = await this.client.latestResourceVersion(this.resource, {
      ...this.options,
      signal,
      retry: false,
    })
    // A watch from the future is silent, and nothing but the order of the numbers gives that away.
    const isRewound = /^\d+$/.test(from) && /^\d+$/.test(latest) && BigInt(latest) < BigInt(from)
    return isRewound ? new Failure("the server's history went back, as after a restore of etcd") : undefined
  }

  /** Being stopped is no failure of the cluster, and neither is a bug. */
  private expected(thrown: unknown): Failure {
    if (thrown instanceof Failure && !this.options.signal.aborted) return thrown
    throw thrown
  }

  private async *pause(
    type: 'backoff' | 'polling' | 'forbidden',
    error?: Failure,
  ): AsyncGenerator<Transition> {
    const period = jittered(this.syncPeriodMs)
    const asTold = error instanceof ApiError ? error.retryAfterMs : undefined
    const backoffMs = (): number =>
      Math.max(asTold ?? 0, Math.min(period, this.backoff.nextMs(this.clock.now())))
    // A kind that has been served may be away only while its server restarts.
    const isMissing = error instanceof NotServed && this.listedVersion === undefined
    const missingMs = isMissing ? this.options.notServedPeriodMs : undefined
    const retryInMs = missingMs ?? (type === 'backoff' || this.doubtsLeft-- > 0 ? backoffMs() : period)
    yield {type: error instanceof NotServed ? 'not-served' : type, error, retryInMs}
    await this.clock.sleep(retryInMs, this.options.signal)
  }
}

/** Whether the last resourceVersion is still a good place to go on from. */
function isResumable(error: Failure): boolean {
  if (error instanceof NetworkError) return error.fault !== 'malformed'
  return isApiError(error, 'throttled') && !isConversionFailure(error)
}

function endedBy(error: Failure | undefined): Extract<Transition, {type: 'ended'}>['by'] {
  if (!error) return 'server'
  if (error instanceof ApiError) return 'error'
  return error instanceof NetworkError && error.fault === 'timeout' ? 'deadline' : 'network'
}

/**
 * Follows a kind until the signal aborts: lists, watches from the list's version, and recovers from
 * every failure. It reads only as fast as its consumer does.
 */
export async function* listWatch<T extends KubeObject>(
  client: Client,
  resource: Resource<T>,
  options: ListWatchOptions,
): AsyncGenerator<ListWatchEvent<T>> {
  const stopping = childController(options.signal, client.server.closed)
  const machine = new ListWatch(client, resource, {...options, signal: stopping.signal})
  let state = LISTING
  try {
    while (!stopping.signal.aborted) {
      state = yield* state.is === 'listing'
        ? machine.list()
        : machine.watch(state.from, state.is === 'resuming')
    }
  } catch (error) {
    if (!stopping.signal.aborted) throw error
  } finally {
    stopping.abort()
  }
}
