import {childController} from '../../../kube/abort.js'
import {asUnknown} from '../../../kube/errors.js'
import {fieldEquals} from '../../../kube/paths.js'
import {readTail} from '../../../kube/pod-logs.js'
import {
  type ClusterRef,
  canonicalRef,
  clusterText,
  type InfraRef,
  kubeconfigSecretOf,
  kubeconfigSecretsOf,
  type WorkloadRef,
} from '../../../model/cluster-ref.js'
import {Secrets} from '../../../model/core.js'
import type {LogLine} from '../../../model/log-lines.js'
import {maskText} from '../../../model/masking.js'
import {isRecord, type KubeObject, keyText, type ObjectKey} from '../../../model/object.js'
import type {Index} from '../../../model/reader.js'
import {defineResource, type Resource} from '../../../model/resource.js'
import {type Known, present, type Seen, seenIf, type Unknown, unknown} from '../../../model/seen.js'
import {counted} from '../../../model/text.js'
import type {BootstrapVerdict} from '../../../ssh/bootstrap-check.js'
import type {CacheChange, Selectors} from '../../../watch/cluster-cache.js'
import {Source} from '../../../watch/source.js'
import {logText} from '../../logs.js'
import {
  type FleetSource,
  type Guest,
  type LogRef,
  type ObjectQuery,
  PENDING,
  type ProbeVerdict,
} from '../../source.js'
import {Answers} from './answers.js'
import {askGuest} from './guests.js'
import type {LiveCache} from './live-cache.js'
import {type ProbeSettings, Probes} from './probes.js'
import {Reachability} from './reachability.js'
import {Rota} from './rota.js'
import type {AnySource, WatchLog} from './watch-log.js'

/** In a single look, and between two retries. A rollout can have hundreds of guests booting, and a few logins tell as much as all would. */
const MOST_LOGINS = 16
/** In a single look, and between two retries. */
const MOST_LOGS = 32
/** The topic of a change that can bear on any answer. */
export const EVERYTHING = '*'

export interface LiveOptions {
  readonly probing: ProbeSettings
  /** For a single look: each remote cluster is probed, and a silent one is given up on. */
  readonly isSingleLook?: boolean
  /** Few objects will be read, so `get` lists no kind. */
  readonly byName?: boolean
  readonly checksBootstrap?: boolean
  readonly mostLogs?: number
}

/** For whoever keeps results up to date. A topic stands for a name, an index's value or a request. */
export interface Tracker {
  /** What is being worked out rests on this topic. */
  onRead(topic: string, log?: WatchLog): void
  onChange(topic: string): void
  /** A kind that is not worth its request yet. It stays pending. */
  defers?(cluster: ClusterRef, resource: Resource): boolean
}

function selectorsOf({labels, fields}: ObjectQuery): Selectors {
  return {
    labelSelector:
      labels &&
      Object.entries(labels)
        .map(([key, value]) => `${key}=${value}`)
        .join(),
    fieldSelector:
      fields &&
      Object.entries(fields)
        .map(([path, value]) => fieldEquals(path, value))
        .join(),
  }
}

const isOfSecrets = (id: string): boolean => id.includes(' secrets. ')

const masked = <T extends Seen<unknown>>(seen: T): T =>
  seen.is === 'unknown' ? {...seen, message: maskText(seen.message)} : seen

/** The three clusters as a source. Lists, watches and the fallback to reads by name are the cache's. */
export class LiveSource implements FleetSource {
  tracker?: Tracker
  misses = 0
  readonly probes: Probes
  readonly reachability: Reachability
  private readonly closing = childController()
  private readonly answers = new Answers(
    (id) => this.changed(id),
    (error) => this.fail(error),
  )
  private readonly indexes = new Map<string, Set<Index<KubeObject>>>()
  private readonly collections = new WeakMap<object, Set<string>>()
  private readonly problems = new WeakMap<object, string | undefined>()
  private readonly secrets = new Set<string>()
  private readonly logs: Rota
  private readonly logins = new Rota(MOST_LOGINS)
  /** The cluster of each collection, by the ID of its answer. */
  private readonly places = new Map<string, ClusterRef>()
  private waiting: {resolve(): void; reject(error: unknown): void}[] = []

  constructor(
    readonly cache: LiveCache,
    private readonly options: LiveOptions,
  ) {
    this.probes = new Probes(options.probing, this.closing.signal, (id) => this.changed(`probe ${id}`))
    this.logs = new Rota(options.mostLogs ?? MOST_LOGS)
    this.reachability = new Reachability(cache, this.probes, this.closing.signal)
    cache.listen({
      onChange: (change) => this.take(change),
      onTransition: ({type}, source) => {
        const ids = [...(this.collections.get(source) ?? [])]
        const log = cache.logOf(source)
        if (type === 'synced' && log?.syncs === 1) for (const id of ids) this.changed(id)
        else if (!log?.hasSynced) {
          // Each refused list is also the time to reread what is followed by name.
          const isNews = source.mode === 'by-name' || this.problems.get(source) !== log?.problem
          this.problems.set(source, log?.problem)
          if (isNews) this.expire((_, id) => ids.some((own) => id.startsWith(`${own}|`)))
        }
        this.changed('watches')
      },
    })
  }

  get isLoading(): boolean {
    return this.answers.loading > 0
  }

  now(): Date {
    return this.cache.registry.management.server.time ?? new Date()
  }

  readAt(): Date {
    const leases = this.cache.watchLogs().filter(({source}) => source.resource.kind === 'Lease')
    const lagMs = Math.max(
      0,
      ...leases.map(({staleness}) => (staleness ? Date.now() - staleness.since.getTime() : 0)),
    )
    return new Date(this.now().getTime() - lagMs)
  }

  get<T extends KubeObject>(cluster: ClusterRef, resource: Resource<T>, key: ObjectKey): Seen<T> {
    const isListed = !this.options.byName && (resource as Resource) !== Secrets
    const [id, source] = this.collection(cluster, resource, {namespace: key.namespace}, isListed)
    if (!(source instanceof Source)) return source
    const log = this.cache.logOf(source)
    this.tracker?.onRead(keyText(key), log)
    if (log?.hasSynced && !resource.isWhole) return seenIf(source.store.get(key))
    this.tracker?.onRead(id)
    if (isListed && source.mode !== 'by-name') {
      const listed = this.firstList(id, cluster, source)
      if (listed.is === 'unknown' && listed.why !== 'forbidden') return listed
    }
    return this.ask(`${id}|${key.name}`, cluster, () => source.get(key))
  }

  list<T extends KubeObject>(
    cluster: ClusterRef,
    resource: Resource<T>,
    query: ObjectQuery<T>,
  ): Known<readonly T[]> {
    const {namespace, where} = query
    const [id, source] = this.collection(cluster, resource, query as ObjectQuery)
    if (!(source instanceof Source)) return source
    const log = this.cache.logOf(source)
    if (!log?.hasSynced) {
      this.tracker?.onRead(id)
      const listed = this.firstList(id, cluster, source)
      if (listed.is === 'unknown') return listed
      // That was an earlier connection's list, and this one's store is still empty.
      this.misses++
      return PENDING
    }
    if (where) this.indexes.set(resource.kind, (this.indexes.get(resource.kind) ?? new Set()).add(where[0]))
    this.tracker?.onRead(
      where ? `#${resource.kind} ${where[1]}` : `#${resource.kind} in ${clusterText(canonicalRef(cluster))}`,
      log,
    )
    const objects = where ? source.store.find(...where) : source.store.all()
    return present(namespace ? objects.filter(({metadata}) => metadata.namespace === namespace) : objects)
  }

  resourceOf(group: string, kind: string): Known<Resource> {
    return this.ask(`kind ${kind}.${group}`, {role: 'management'}, async () => {
      const {resources, incompleteGroups} = await this.cache.registry.management.schemas.discovery.refresh()
      const served = resources.filter((resource) => resource.group === group && resource.kind === kind)
      const [version, ...versions] = served.flatMap((resource) => resource.versions)
      if (served[0] && version)
        return present(
          defineResource(group, [version, ...versions], kind, {
            plural: served[0].plural,
            namespaced: served[0].namespaced,
          }),
        )
      return incompleteGroups.has(group)
        ? unknown('unreachable', `The API group ${group} of the management cluster is not answering.`)
        : unknown('not-served', `The management cluster does not serve ${kind}.${group}.`)
    })
  }

  infraNamespace(infra: InfraRef, {namespace = ''}: ObjectKey): Known<string> {
    if (!infra.secret) return present(namespace)
    this.secrets.add(keyText(infra.secret))
    return this.ask(`${clusterText(infra)} namespace`, {role: 'management'}, () =>
      this.cache.infraNamespace(infra, namespace),
    )
  }

  serverOf(infra: InfraRef): Known<string> {
    return this.ask(`${clusterText(infra)} server`, {role: 'management'}, async () => {
      const {server, proxyUrl, tlsServerName} = (await this.cache.registry.client(infra)).server.endpoint
      return present([server, proxyUrl, tlsServerName].join(' '))
    })
  }

  probe(workload: WorkloadRef): ProbeVerdict | undefined {
    const id = keyText(workload.cluster)
    this.tracker?.onRead(`probe ${id}`)
    if (this.options.isSingleLook && !this.tracker?.defers?.(workload, Secrets))
      this.ask(`probe ${id}`, {role: 'management'}, () => this.reachability.probed(workload).then(present))
    const {status, cause, message} = this.probes.historyOf(id)?.latest ?? {}
    return status && {status, cause: cause ?? null, message: maskText(message ?? '')}
  }

  bootstrap(guest: Guest): BootstrapVerdict | undefined {
    if (!this.options.checksBootstrap) return undefined
    const id = `${clusterText(guest.infra)} guest|${keyText(guest.vm)}`
    if (!this.logins.admits(id)) return void this.tracker?.onRead(id)
    const asked = this.ask(id, guest.infra, async () =>
      present(await askGuest(this.cache, guest, this.probes.timeoutMs, this.closing.signal)),
    )
    return asked.is === 'present' ? asked.value : undefined
  }

  log(log: LogRef): Known<readonly LogLine[]> | undefined {
    const {cluster} = log
    const id = `${clusterText(cluster)} log|${logText(log)}`
    if (!this.logs.admits(id)) return void this.tracker?.onRead(id)
    return this.ask(id, cluster, async () =>
      present(await readTail(await this.cache.registry.client(cluster), log, this.closing.signal)),
    )
  }

  notices(): readonly string[] {
    const {refused} = this.logs
    if (refused === 0) return []
    const rest = this.options.isSingleLook ? 'Ask about one machine for its own.' : 'They are read in turn.'
    return [`To spare the hosts, ${counted(refused, 'more log was', 'more logs were')} not read. ${rest}`]
  }

  /** Works something out again and again, until it has met no pending answer. */
  async settle<T>(work: () => T): Promise<T> {
    for (;;) {
      const [misses, startedAt] = [this.misses, performance.now()]
      const result = work()
      if (this.misses === misses) return result
      // Answers come in bursts. A pause as long as three runs leaves most of the time to reading them.
      const resumesAt = performance.now() + 3 * (performance.now() - startedAt)
      await new Promise<void>((resolve, reject) => this.waiting.push({resolve, reject}))
      await new Promise(setImmediate)
      while (this.isLoading && performance.now() < resumesAt)
        await new Promise((resume) => setTimeout(resume, 2))
    }
  }

  /** No event says that a route has become known, that a log has grown, or that a Secret which cannot be watched has changed. */
  retry(): void {
    this.answers.dropExpired()
    for (const id of this.places.keys()) if (!this.answers.has(id)) this.places.delete(id)
    for (const rota of [this.logs, this.logins]) {
      const {waiting, due, unwanted} = rota.nextRound()
      this.expire((_, id) => due.includes(id) || unwanted.includes(id))
      for (const id of waiting) this.changed(id)
    }
    // A Secret's data is read apart from its watch, and so can fail apart from it.
    this.expire(
      (value, id) =>
        isRecord(value) &&
        value.is === 'unknown' &&
        (!id.includes('|') || (isOfSecrets(id) && value.why !== 'forbidden')),
    )
    if (this.expire((value) => value instanceof Source && value.client.server.closed.aborted))
      this.changed(EVERYTHING)
  }

  /** Lets go of a Cluster that is gone. */
  forget(workload: WorkloadRef): void {
    this.probes.forget({source: 'capi', ...workload.cluster})
    this.cache.release(workload)
    for (const secret of kubeconfigSecretsOf(workload)) this.secrets.delete(keyText(secret))
    for (const id of this.answers.expire((_, id) => id.startsWith(`${clusterText(workload)} `)))
      this.places.delete(id)
  }

  /** Each collection that is followed, with its watch, or with why its cluster has no connection. */
  followed(): {id: string; cluster: ClusterRef; log?: WatchLog; problem?: string}[] {
    return [...this.places].map(([id, cluster]) => {
      const opened = this.answers.peek(id) as AnySource | Unknown | undefined
      return opened instanceof Source
        ? {id, cluster, log: this.cache.logOf(opened)}
        : {id, cluster, problem: opened?.message}
    })
  }

  /**
   * Ends the watches of other clusters that nothing rests on, and drops such reads by name. Namespaces, drains
   * and Secrets come and go, and each would else be followed for ever.
   */
  sweep(hasReaders: (topic: string) => boolean, logs: ReadonlySet<WatchLog>): void {
    const remote = this.followed().filter(({cluster}) => cluster.role !== 'management')
    const isWanted = ({id, log}: (typeof remote)[number]): boolean =>
      hasReaders(id) ||
      [id, `${id}|`].some((own) => this.answers.isAsking(own)) ||
      (log !== undefined && logs.has(log))
    const kept = new Set(remote.filter(isWanted).map(({log}) => log))
    const unwanted = remote.filter((one) => !isWanted(one) && !(one.log && kept.has(one.log)))
    for (const {id, log} of unwanted) {
      this.places.delete(id)
      if (log && log.source.client !== this.cache.registry.management) this.cache.stop(log.source)
    }
    const ended = new Set(unwanted.map(({id}) => id))
    this.answers.expire((_, id) => {
      const [collection = '', name] = id.split('|')
      return ended.has(collection) || (Boolean(name) && !hasReaders(id))
    })
    this.answers.dropExpired()
  }

  close(): void {
    this.closing.abort()
    this.probes.close()
    this.cache.close()
  }

  private collection<T extends KubeObject>(
    cluster: ClusterRef,
    resource: Resource<T>,
    query: ObjectQuery,
    isListed = true,
  ): [string, Source<T> | Unknown] {
    const selectors = query.labels || query.fields ? selectorsOf(query) : undefined
    const place = canonicalRef(cluster)
    const isWide = place.role === 'management' && this.cache.isWide
    const id = `${clusterText(place)} ${resource.plural}.${resource.group} ${isWide ? '' : query.namespace} ${selectors ? JSON.stringify(selectors) : ''}`
    if (this.tracker?.defers?.(cluster, resource)) return [id, PENDING]
    const source = this.answers.get(id, async () => {
      this.places.set(id, place)
      const secret = kubeconfigSecretOf(cluster)
      if (secret) this.secrets.add(keyText(secret))
      const opened = await this.within(cluster, () =>
        this.cache.source(cluster, resource, query.namespace, selectors),
      )
      if (opened instanceof Source && isListed) void opened.start()
      if (opened instanceof Source)
        this.collections.set(opened, (this.collections.get(opened) ?? new Set()).add(id))
      return opened instanceof Source ? opened : masked(opened)
    })
    if (!(source instanceof Source) || source.client.server.closed.aborted || this.answers.isAsking(id))
      this.tracker?.onRead(id)
    if (!source) this.misses++
    return [id, source ?? PENDING]
  }

  private firstList<T extends KubeObject>(
    id: string,
    cluster: ClusterRef,
    source: Source<T>,
  ): Known<unknown> {
    return this.ask(`${id}|`, cluster, async () => {
      const listed = await source.list()
      return listed.is === 'unknown' ? listed : present(undefined)
    })
  }

  private ask<Fact extends Seen<unknown>>(
    id: string,
    cluster: ClusterRef,
    read: () => Promise<Fact>,
  ): Fact | Unknown {
    const fact = this.answers.get(id, async () => {
      const answer = await this.within(cluster, read)
      if (answer.is !== 'unknown') this.reachability.hasAnswered(cluster)
      return masked(answer)
    })
    if (fact?.is !== 'present' || id.includes('|') || this.answers.isAsking(id)) this.tracker?.onRead(id)
    if (!fact) this.misses++
    return fact ?? PENDING
  }

  private within<T>(cluster: ClusterRef, read: () => Promise<T>): Promise<T | Unknown> {
    return (this.options.isSingleLook ? this.reachability.within(cluster, read) : read()).catch(asUnknown)
  }

  private take({cluster, resource, before, after}: CacheChange): void {
    const {kind} = resource
    for (const object of [before, after]) {
      if (!object) continue
      this.changed(keyText(object.metadata))
      for (const index of this.indexes.get(kind) ?? [])
        for (const value of index.valuesOf(object)) this.changed(`#${kind} ${value}`)
    }
    this.changed(`#${kind} in ${clusterText(canonicalRef(cluster))}`)
    const key = (after ?? before)?.metadata
    if (
      kind !== Secrets.kind ||
      !key ||
      (before && after && before.metadata.resourceVersion === after.metadata.resourceVersion)
    )
      return
    this.expire((_, id) => isOfSecrets(id) && id.endsWith(`|${key.name}`))
    if (!this.secrets.has(keyText(key))) return
    if (!after) this.secrets.delete(keyText(key))
    // New credentials lead to a new connection, and perhaps to another namespace.
    const opened = [
      clusterText({role: 'infra', secret: key}),
      clusterText({role: 'workload', cluster: {...key, name: key.name.replace(/-kubeconfig$/, '')}}),
    ]
    this.expire((_, id) => opened.some((name) => id.startsWith(`${name} `)))
    this.changed(EVERYTHING)
  }

  private expire(isOld: (value: unknown, id: string) => boolean): boolean {
    const ids = this.answers.expire(isOld)
    for (const id of ids) this.changed(id)
    return ids.length > 0
  }

  private changed(topic: string): void {
    if (this.closing.signal.aborted) return
    this.tracker?.onChange(topic)
    for (const {resolve} of this.waiting.splice(0)) resolve()
  }

  /** A failed read is an answer, so this is a bug, or the end of the run. */
  private fail(error: unknown): void {
    if (this.closing.signal.aborted) return
    if (this.waiting.length === 0) throw error
    for (const {reject} of this.waiting.splice(0)) reject(error)
  }
}
