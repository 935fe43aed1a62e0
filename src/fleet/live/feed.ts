import {asUnknown} from '../../kube/errors.js'
import {type ClusterRef, clusterText} from '../../model/cluster-ref.js'
import {type KubeObject, keyText, type ObjectKey} from '../../model/object.js'
import type {Resource} from '../../model/resource.js'
import {type Seen, seenIf, type Unknown, unknown} from '../../model/seen.js'
import type {Source} from '../../watch/source.js'
import type {LiveCache} from './live-cache.js'
import type {Staleness} from './rows.js'
import type {WatchLog} from './watch-log.js'

/** Where to look. On an infra cluster, `home` stands for the namespace that its Secret gives that one. */
export type Whereabouts = {readonly namespace?: string} | {readonly home: string}

/** One kind in one place, to be read without ever waiting. It keeps what it has through an outage. */
export class Feed<T extends KubeObject = KubeObject> {
  source?: Source<T>
  namespace?: string
  /** The IDs of the clusters whose rows are made from it. */
  readonly users = new Set<string>()
  private log?: WatchLog
  private refusal?: Unknown
  private isConnecting = false
  /** Set where objects may be read but not listed, which is all that the provider's own role allows for VMs. */
  private byName?: {
    readonly asked: Map<string, Seen<T> | undefined>
    readonly before?: Map<string, Seen<T> | undefined>
  }
  private reads = 0

  constructor(
    private readonly cache: LiveCache,
    readonly cluster: ClusterRef,
    readonly resource: Resource<T>,
    private readonly where: Whereabouts,
    private readonly onMove: () => void,
  ) {}

  get hasSynced(): boolean {
    return this.log?.hasSynced ?? false
  }

  /** Why it has nothing to give, once that is known. */
  get problem(): Unknown | undefined {
    return this.hasSynced || this.byName ? undefined : this.refusal
  }

  get isLoading(): boolean {
    return !this.hasSynced && (!this.refusal || this.reads > 0)
  }

  /** Why it is taking long, such as a server that asks for patience. */
  get delay(): string | undefined {
    return this.isLoading ? this.log?.problem : undefined
  }

  get staleness(): Staleness | undefined {
    return this.log?.staleness
  }

  /** Nothing, while it is loading. */
  get(key: ObjectKey): Seen<T> | undefined {
    if (this.hasSynced) return seenIf(this.source?.store.get(key))
    return this.byName ? this.getByName(key) : this.refusal
  }

  named(name: string): Seen<T> | undefined {
    return this.get({namespace: this.namespace, name})
  }

  all(): T[] {
    return (this.hasSynced && this.source?.store.all()) || []
  }

  /** Finds its source. Call it again when credentials may have changed, or the source has failed. */
  async connect(): Promise<void> {
    if (this.isConnecting) return
    const {cache, cluster, where, source: before, refusal} = this
    this.isConnecting = true
    try {
      const {registry} = cache
      if ('home' in where && cluster.role === 'infra')
        this.namespace = await registry.infraNamespace(cluster, where.home)
      else this.namespace = 'home' in where ? where.home : where.namespace
      this.source = await cache.source(cluster, this.resource, this.namespace)
      this.log = cache.logOf(this.source)
      if (this.source !== before) this.refusal = this.byName = undefined
    } catch (error) {
      if (cache.registry.management.server.closed.aborted) return
      this.refusal = asUnknown(error)
      // A source that still runs knows for itself whether it is stale. A closed one would never say.
      if (this.source?.client.server.closed.aborted) this.source = this.log = undefined
    } finally {
      this.isConnecting = false
    }
    if (this.source !== before || this.refusal?.message !== refusal?.message) this.onMove()
    await this.askWhy()
  }

  /** A source gives the reason for a failure only to a reader that waits for it. */
  async askWhy(): Promise<void> {
    const {source} = this
    if (!source || this.hasSynced || source.mode === 'starting') return
    const listed = await source.list()
    if (listed.is !== 'unknown') return
    const right = {verb: 'get', resource: this.resource, namespace: this.namespace}
    const mayGet =
      this.cluster.role === 'infra' && source.mode === 'by-name' && (await source.client.rights.allows(right))
    if (!mayGet && !this.byName && listed.message === this.refusal?.message) return
    // The rows ask again, so that what they show is renewed and what they no longer need is dropped.
    this.byName = mayGet ? {asked: new Map(), before: this.byName?.asked} : undefined
    this.refusal = listed
    this.onMove()
  }

  giveUp(): void {
    if (!this.isLoading) return
    this.byName = undefined
    this.refusal = unknown('unreachable', `No answer from ${clusterText(this.cluster)}.`)
    this.onMove()
  }

  private getByName(key: ObjectKey): Seen<T> | undefined {
    const {source, byName} = this
    const id = keyText(key)
    if (source && byName && !byName.asked.has(id)) {
      byName.asked.set(id, byName.before?.get(id))
      this.reads++
      void source
        .get(key)
        .then(
          (seen) => byName.asked.set(id, seen),
          () => {},
        )
        .then(() => --this.reads === 0 && this.onMove())
    }
    return byName?.asked.get(id)
  }
}

/** Every feed. The first request for one starts it. */
export class Feeds {
  private readonly feeds = new Map<Resource, Map<string, Feed>>()

  constructor(
    private readonly cache: LiveCache,
    private readonly onMove: (feed: Feed) => void,
  ) {}

  of<T extends KubeObject>(cluster: ClusterRef, resource: Resource<T>, where: Whereabouts): Feed<T> {
    const id = `${clusterText(cluster)} ${'home' in where ? `~${where.home}` : where.namespace}`
    const ofKind = this.feeds.get(resource) ?? new Map<string, Feed>()
    let feed = ofKind.get(id)
    if (!feed) {
      const created: Feed = new Feed<KubeObject>(this.cache, cluster, resource, where, () =>
        this.onMove(created),
      )
      this.feeds.set(resource, ofKind.set(id, created))
      void created.connect()
      feed = created
    }
    // Feeds are filed by their resource, which is what gives them their type.
    return feed as unknown as Feed<T>
  }

  all(): Feed[] {
    return [...this.feeds.values()].flatMap((ofKind) => [...ofKind.values()])
  }

  /** Forgets the feeds that were for this cluster alone. */
  drop(cluster: ClusterRef): void {
    for (const ofKind of this.feeds.values())
      for (const [id, feed] of ofKind)
        if (clusterText(feed.cluster) === clusterText(cluster)) ofKind.delete(id)
    this.cache.registry.release(cluster)
  }
}
