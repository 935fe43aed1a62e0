import {NetworkError} from '../../../kube/errors.js'
import {type ClusterRef, kubeconfigSecretOf} from '../../../model/cluster-ref.js'
import type {KubeObject} from '../../../model/object.js'
import {keyText} from '../../../model/object.js'
import {qualifiedName} from '../../../model/resource.js'
import type {CacheListener} from '../../../watch/cluster-cache.js'
import type {Source} from '../../../watch/source.js'

/** Data that may no longer be true. */
export interface Staleness {
  /** When it was last known to be. */
  readonly since: Date
  readonly why: string
}

export interface WatchState {
  readonly id: string
  readonly namespace?: string
  readonly name: string
  readonly health: 'ok' | 'blocked' | 'unknown' | 'waiting'
  readonly waitsFor?: {readonly reason: string; readonly message: string}
  readonly role: ClusterRef['role']
  /** The workload cluster, or the Secret of the infra cluster. */
  readonly cluster?: string
  readonly mode: string
  /** When it entered that mode, or last reconnected. */
  readonly since: string
  readonly objects: number
  readonly reconnects: number
  readonly eventsPerMinute: number
}

export type AnySource = Source<KubeObject>
type Transition = Parameters<NonNullable<CacheListener['onTransition']>>[0]

const BUCKET_MS = 5000
const BUCKETS_A_MINUTE = 60_000 / BUCKET_MS

let logs = 0

/** The life of one source: whether what it holds is still true, and if not, since when. */
export class WatchLog {
  readonly serial = logs++
  hasSynced = false
  syncs = 0
  /** Why the latest attempt failed, until one succeeds. */
  problem?: string
  private staleSince?: Date
  private heardAt = new Date()
  private since = new Date()
  private state = 'starting'
  private connects = 0
  private readonly events = new Map<number, number>()
  private lastCounted?: object

  constructor(
    readonly source: AnySource,
    readonly cluster: ClusterRef,
    private readonly namespace: string | undefined,
    private readonly selection = '',
  ) {}

  get staleness(): Staleness | undefined {
    return this.staleSince && {since: this.staleSince, why: this.problem ?? 'The watch is starting again.'}
  }

  /** Why it has lost touch with its server. A poll, or a kind that was never to be had, has not. */
  get outage(): Staleness | undefined {
    if (this.state === 'polling' || this.state === 'not-served') return undefined
    const hasNeverAnswered = this.state === 'backoff' && !this.hasSynced && this.source.mode === 'failing'
    return hasNeverAnswered ? {since: this.since, why: this.problem ?? ''} : this.staleness
  }

  take(transition: Transition): void {
    const now = new Date()
    const {type} = transition
    if (type === 'synced' || type === 'watching') {
      this.hasSynced = true
      this.heardAt = now
      if (type === 'watching') this.connects++
      else this.syncs++
      // A poll is old from the moment that it arrives.
      const isPoll = type === 'synced' && this.state === 'polling'
      this.staleSince = isPoll ? now : undefined
      if (isPoll) return
      this.problem = undefined
      this.state = 'watching'
      this.since = now
      return
    }
    const {error} = transition
    if (type === 'ended' && !error) return
    // Silence is noticed only some time after it began.
    const wasSilent = error instanceof NetworkError && error.fault === 'timeout'
    if (this.hasSynced) this.staleSince ??= wasSilent ? this.heardAt : now
    this.problem = error?.message ?? this.problem
    const state = type === 'ended' ? 'backoff' : type
    if (state !== this.state) this.since = now
    this.state = state
  }

  /** A source that several clusters share announces each change to all of them. */
  count(object: object | undefined): void {
    if (object === this.lastCounted) return
    this.lastCounted = object
    this.heardAt = new Date()
    const bucket = Math.floor(Date.now() / BUCKET_MS)
    this.events.set(bucket, (this.events.get(bucket) ?? 0) + 1)
    if (this.events.size > BUCKETS_A_MINUTE) this.eventsPerMinute()
  }

  row(): WatchState {
    const {cluster, namespace, source, state, problem} = this
    const name = qualifiedName(source.resource)
    const key = cluster.role === 'workload' ? cluster.cluster : kubeconfigSecretOf(cluster)
    const place = key && keyText(key)
    return {
      id: [
        ['management', 'infra', 'workload'].indexOf(cluster.role),
        place,
        name,
        namespace,
        this.selection,
      ].join(' '),
      namespace,
      name,
      health: this.health(),
      waitsFor: problem === undefined ? undefined : {reason: state, message: problem},
      role: cluster.role,
      cluster: place,
      mode: state,
      since: this.since.toISOString(),
      objects: source.store.size,
      reconnects: Math.max(0, this.connects - 1),
      eventsPerMinute: this.eventsPerMinute(),
    }
  }

  private health(): WatchState['health'] {
    if (this.state === 'watching') return 'ok'
    if (this.state === 'backoff') return 'blocked'
    return this.state === 'forbidden' || this.state === 'not-served' ? 'unknown' : 'waiting'
  }

  private eventsPerMinute(): number {
    const oldest = Math.floor(Date.now() / BUCKET_MS) - BUCKETS_A_MINUTE
    for (const bucket of this.events.keys()) if (bucket <= oldest) this.events.delete(bucket)
    return [...this.events.values()].reduce((sum, count) => sum + count, 0)
  }
}
