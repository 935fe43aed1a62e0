import {childController, onAbort} from '../kube/abort.js'
import type {Client, Scope} from '../kube/client.js'
import type {Endpoint} from '../kube/endpoint.js'
import {asUnknown, NetworkError} from '../kube/errors.js'
import {Registry, type RegistryOptions} from '../kube/registry.js'
import {type ClusterRef, clusterText, type InfraRef, kubeconfigSecretsOf} from '../model/cluster-ref.js'
import {Secrets} from '../model/core.js'
import {type KubeObject, keyText, type ObjectKey} from '../model/object.js'
import type {Query, Reader} from '../model/reader.js'
import {qualifiedName, type Resource} from '../model/resource.js'
import {type Known, present, type Seen} from '../model/seen.js'
import type {ChangeCause} from './mirror.js'
import {Source, type SourceOptions} from './source.js'
import type {Change} from './store.js'

export interface CacheOptions
  extends RegistryOptions,
    Pick<
      SourceOptions<KubeObject>,
      | 'syncPeriodMs'
      | 'notServedPeriodMs'
      | 'watchAfterMs'
      | 'patienceMs'
      | 'clock'
      | 'firstPageSize'
      | 'keepsWhole'
    > {
  /** Lists a kind of the management cluster once for all namespaces, rather than once for each in use. */
  readonly allNamespaces?: boolean
  /** For runs over a few objects: a kind is not listed until someone asks for the list. */
  readonly byName?: boolean
  /** For a single look: a list of Secrets holds no values, so it would save no read. */
  readonly secretsByName?: boolean
}

export interface CacheChange<T extends KubeObject = KubeObject> extends Change<T> {
  readonly cluster: ClusterRef
  readonly resource: Resource<T>
  readonly cause: ChangeCause
}

export type Selectors = Omit<Scope, 'namespace'>

type AnySource = Source<KubeObject>
type TransitionOf = Parameters<NonNullable<SourceOptions<KubeObject>['onTransition']>>[0]

export interface CacheListener {
  onChange?(change: CacheChange, source: AnySource): void
  onTransition?(transition: TransitionOf, source: AnySource): void
  onRecovery?(source: AnySource): void
  onPage?(objects: readonly KubeObject[], source: AnySource): void
}

interface Entry {
  readonly source: AnySource
  /** The clusters that were read through it. Each is told of its changes. */
  readonly users: Map<string, ClusterRef>
  readonly stopping: AbortController
}

/** Reads any cluster at a cost per kind, not per object: the first read of a kind starts its source. */
export class ClusterCache implements Reader {
  readonly registry: Registry
  private readonly closing = childController()
  private readonly entries = new Map<Client, Map<string, Entry>>()
  private readonly listeners = new Set<CacheListener>()
  /** The clusters that each kubeconfig Secret opens. */
  private readonly openedBy = new Map<string, Map<string, ClusterRef>>()

  constructor(
    management: Endpoint,
    private readonly options: CacheOptions = {},
  ) {
    this.registry = new Registry(management, this, options)
  }

  async get<T extends KubeObject>(
    cluster: ClusterRef,
    resource: Resource<T>,
    key: ObjectKey,
  ): Promise<Seen<T>> {
    return this.source(cluster, resource, key.namespace).then((source) => source.get(key), asUnknown)
  }

  async list<T extends KubeObject>(
    cluster: ClusterRef,
    resource: Resource<T>,
    query: Query<T>,
  ): Promise<Known<readonly T[]>> {
    return this.source(cluster, resource, query.namespace).then((source) => source.list(query), asUnknown)
  }

  infraNamespace(infra: InfraRef, ownNamespace: string): Promise<Known<string>> {
    return this.registry.infraNamespace(infra, ownNamespace).then(present, asUnknown)
  }

  /** The source that covers a namespace. Throws a `Failure` where the cluster has no connection. */
  async source<T extends KubeObject>(
    cluster: ClusterRef,
    resource: Resource<T>,
    namespace?: string,
    selectors?: Selectors,
  ): Promise<Source<T>> {
    const client = await this.registry.client(cluster)
    const isWide = !resource.namespaced || (this.options.allNamespaces && client === this.registry.management)
    const entry = this.entry(client, resource, isWide ? undefined : namespace, selectors)
    this.addUser(entry, cluster)
    const {byName, secretsByName} = this.options
    if (!byName && !(secretsByName && (resource as Resource) === Secrets)) void entry.source.start()
    return typed<T>(entry.source)
  }

  /** What is held now of a kind of the management cluster. It starts nothing and never waits. */
  held<T extends KubeObject>(resource: Resource<T>, where: NonNullable<Query<T>['where']>): T[] {
    const entries = this.entries.get(this.registry.management)?.values() ?? []
    return [...entries].flatMap(({source}) =>
      source.resource === resource ? typed<T>(source).store.find(...where) : [],
    )
  }

  sources(): AnySource[] {
    return [...this.entries.values()].flatMap((entries) => [...entries.values()].map(({source}) => source))
  }

  /** Returns the way to stop listening. */
  listen(listener: CacheListener): () => void {
    this.listeners.add(listener)
    return () => this.listeners.delete(listener)
  }

  /** Ends one watch. The next read of its kind starts another. */
  stop(source: AnySource): void {
    const entries = this.entries.get(source.client)
    for (const [id, entry] of entries ?? []) {
      if (entry.source !== source) continue
      entries?.delete(id)
      entry.stopping.abort(new NetworkError('reset', 'the watch was ended'))
    }
  }

  /** Lets go of a cluster that is gone, and of its connection unless another shares that. */
  release(cluster: ClusterRef): void {
    const user = clusterText(cluster)
    this.registry.release(cluster)
    for (const entries of this.entries.values()) for (const {users} of entries.values()) users.delete(user)
    for (const id of kubeconfigSecretsOf(cluster).map(keyText)) this.unregister(id, cluster)
  }

  close(): void {
    this.closing.abort()
    this.registry.close()
  }

  private entry(
    client: Client,
    resource: Resource,
    namespace: string | undefined,
    selectors: Selectors = {},
  ): Entry {
    let entries = this.entries.get(client)
    if (!entries) {
      entries = new Map()
      this.entries.set(client, entries)
      onAbort(client.server.closed, () => this.entries.delete(client))
    }
    const id = `${qualifiedName(resource)} ${namespace ?? ''} ${selectors.labelSelector} ${selectors.fieldSelector}`
    const existing = entries.get(id)
    if (existing) return existing

    const users = new Map<string, ClusterRef>()
    const {syncPeriodMs, watchAfterMs, clock, patienceMs, firstPageSize, keepsWhole} = this.options
    const stopping = childController(this.closing.signal, client.server.closed)
    const isRemote = client !== this.registry.management
    const source: AnySource = new Source(client, resource, {
      ...selectors,
      namespace,
      syncPeriodMs,
      notServedPeriodMs: this.options.notServedPeriodMs,
      watchAfterMs,
      // A single run is soon done with a tenant's clusters, and only the management cluster holds pauses.
      watchesOnlyIfRead: isRemote,
      clock,
      firstPageSize,
      keepsWhole,
      // Nothing can be done without the management cluster, so there is no point in not waiting for it.
      patienceMs: isRemote ? patienceMs : undefined,
      signal: stopping.signal,
      onChange: (change, cause) => {
        for (const cluster of users.values()) this.announce({...change, cluster, resource, cause}, source)
      },
      onTransition: (transition) => {
        for (const listener of this.listeners) listener.onTransition?.(transition, source)
      },
      onRecovery: () => {
        for (const listener of this.listeners) listener.onRecovery?.(source)
      },
      onPage: (objects) => {
        for (const listener of this.listeners) listener.onPage?.(objects, source)
      },
    })
    const entry = {source, users, stopping}
    entries.set(id, entry)
    return entry
  }

  private addUser({users}: Entry, cluster: ClusterRef): void {
    // A VM is the same VM through any Secret, but a Node means something only within its Cluster.
    users.set(cluster.role === 'workload' ? clusterText(cluster) : cluster.role, cluster)
    for (const id of kubeconfigSecretsOf(cluster).map(keyText))
      this.openedBy.set(id, (this.openedBy.get(id) ?? new Map()).set(clusterText(cluster), cluster))
  }

  private announce(change: CacheChange, source: AnySource): void {
    if (change.cluster.role === 'management' && change.resource === Secrets && change.before)
      this.reconnect(change.before)
    for (const listener of this.listeners) listener.onChange?.(change, source)
  }

  /** Closes the watches of old credentials at once, even if nobody reads that cluster again. */
  private reconnect(secret: KubeObject): void {
    const id = keyText(secret.metadata)
    for (const cluster of this.openedBy.get(id)?.values() ?? []) {
      this.registry.client(cluster).catch(() => this.unregister(id, cluster))
    }
  }

  private unregister(secret: string, cluster: ClusterRef): void {
    const opened = this.openedBy.get(secret)
    if (opened?.delete(clusterText(cluster)) && opened.size === 0) this.openedBy.delete(secret)
  }
}

/** Sources are filed by their resource, which is what gives them their type. */
function typed<T extends KubeObject>(source: AnySource): Source<T> {
  return source as unknown as Source<T>
}
