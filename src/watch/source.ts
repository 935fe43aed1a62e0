import {onAbort} from '../kube/abort.js'
import type {Client} from '../kube/client.js'
import {systemClock} from '../kube/clock.js'
import {ApiError, asUnknown, isConversionFailure} from '../kube/errors.js'
import {type KubeObject, keyText, type ObjectKey} from '../model/object.js'
import type {Query} from '../model/reader.js'
import {qualifiedName, type Resource} from '../model/resource.js'
import {type Known, present, type Seen, seenIf, type Unknown, unknown} from '../model/seen.js'
import {BulkRead, type Companions} from './bulk-read.js'
import {type ListWatchEvent, type ListWatchOptions, listWatch, type Transition} from './list-watch.js'
import {type ChangeCause, Mirror} from './mirror.js'
import type {Change, Store} from './store.js'

/** How a source keeps up. `failing` and `not-served` answer every read with `unknown`. */
export type SourceMode = 'idle' | 'starting' | 'watching' | 'polling' | 'by-name' | 'not-served' | 'failing'

export interface SourceOptions<T> extends ListWatchOptions {
  /** Leaves the watch unopened for this long after the first list, so that a short run never needs one. */
  readonly watchAfterMs?: number
  /** Leaves it unopened after that too, until the next read. */
  readonly watchesOnlyIfRead?: boolean
  /** How long after the start a read still waits for the first answer. */
  readonly patienceMs?: number
  /** Of the objects that this refuses, only the name and version are kept, and a `get` asks the server. */
  keepsWhole?(object: T): boolean
  /** Not called for what the first list holds. */
  onChange?(change: Change<T>, cause: ChangeCause): void
  onTransition?(transition: Transition | {readonly type: 'synced'; readonly count: number}): void
  /** Reads that were answered with `unknown` may now fare better. */
  onRecovery?(): void
}

/** A name that is followed by rereading it. */
interface Followed {
  readonly key: ObjectKey
  /** The latest read, which gives the reason if it failed. */
  reading: Promise<Unknown | undefined>
  unaskedPolls: number
}

const MOST_UNASKED_POLLS = 2
const MOST_POLITE_REFUSALS = 4
/** No older than the answer to a request that has waited its turn behind others. */
const AS_GOOD_AS_LIVE_MS = 2000

/**
 * One kind in one namespace of one cluster. It watches if it may, else lists, else rereads by name,
 * and keeps trying to move back up. Readers cannot tell which. Until it is started it reads by name.
 */
export class Source<T extends KubeObject> {
  mode: SourceMode = 'idle'
  private readonly mirror = new Mirror<T>((changes, cause) => this.announce(changes, cause))
  private readonly followed = new Map<string, Followed>()
  private readonly reads = new Map<string, Promise<Seen<T>>>()
  private readonly outlines = new WeakSet<T>()
  private readonly bulkRead: BulkRead<T>
  private firstAnswer?: Promise<void>
  private startedAt = -Infinity
  private onRead?: () => void
  private problem?: Unknown
  private politeRefusals = 0

  constructor(
    readonly client: Client,
    readonly resource: Resource<T>,
    private readonly options: SourceOptions<T>,
  ) {
    this.bulkRead = new BulkRead(client, resource, this.store, options.signal)
  }

  get store(): Store<T> {
    return this.mirror.store
  }

  /** Its first list, which is a live read of every name, was asked for only a moment ago. */
  get isJustListed(): boolean {
    return this.mode === 'watching' && performance.now() - this.startedAt < AS_GOOD_AS_LIVE_MS
  }

  /** Resolves at the first answer, good or bad, or when patience runs out. */
  start(): Promise<void> {
    this.firstAnswer ??= new Promise((answered) => {
      const {patienceMs} = this.options
      const timer = patienceMs === undefined ? undefined : setTimeout(answered, patienceMs)
      const name = this.client.server.options.name
      this.mode = 'starting'
      this.startedAt = performance.now()
      this.problem = unknown(
        'unreachable',
        `No answer yet to the list of ${qualifiedName(this.resource)} on ${name}.`,
      )
      void this.follow(() => {
        clearTimeout(timer)
        answered()
      })
    })
    return this.firstAnswer
  }

  async get(key: ObjectKey, companions?: Companions): Promise<Seen<T>> {
    this.onRead?.()
    // No pause while idle: a list that starts during it would pass for one that has not been answered.
    if (this.firstAnswer) await this.firstAnswer
    const problem =
      this.mode === 'idle' || this.mode === 'by-name' ? await this.followByName(key) : this.problem
    if (problem) return problem
    const object = this.store.get(key)
    const isPartial = object && (this.resource.isWhole?.(object) === false || this.outlines.has(object))
    if (!isPartial) return seenIf(object)
    if (!companions) return this.readShared(key)
    await this.bulkRead.fill(object, companions)
    return this.get(key)
  }

  async list({namespace, where}: Query<T> = {}): Promise<Known<readonly T[]>> {
    this.onRead?.()
    await this.start()
    if (this.problem) return this.problem
    const objects = where ? this.store.find(...where) : this.store.all()
    const isNarrower = namespace !== undefined && namespace !== this.options.namespace
    return present(isNarrower ? objects.filter(({metadata}) => metadata.namespace === namespace) : objects)
  }

  /** Asks the server, whatever the store holds. */
  readLive(key: ObjectKey): Promise<Seen<T>> {
    const {signal} = this.options
    return this.learn(key, () => this.client.get(this.resource, key, {signal})).then(seenIf, asUnknown)
  }

  /** Runs a request about an object, and lets the next read see its answer. */
  learn<Reply extends T | undefined>(key: ObjectKey, request: () => Promise<Reply>): Promise<Reply> {
    return this.mirror.learn(key, request)
  }

  private readShared(key: ObjectKey): Promise<Seen<T>> {
    const id = keyText(key)
    const read = this.reads.get(id) ?? this.readLive(key).finally(() => this.reads.delete(id))
    this.reads.set(id, read)
    return read
  }

  private async followByName(key: ObjectKey): Promise<Unknown | undefined> {
    const id = keyText(key)
    const followed = this.followed.get(id) ?? {key, reading: this.reread(key), unaskedPolls: 0}
    followed.unaskedPolls = 0
    this.followed.set(id, followed)
    const problem = await followed.reading
    // A refusal stands until the next poll. Any other failure is worth another try.
    if (problem && problem.why !== 'forbidden') this.followed.delete(id)
    return problem
  }

  private async reread(key: ObjectKey): Promise<Unknown | undefined> {
    const seen = await this.readLive(key)
    return seen.is === 'unknown' ? seen : undefined
  }

  private pollByName(): void {
    for (const [id, followed] of this.followed) {
      if (followed.unaskedPolls++ > MOST_UNASKED_POLLS) {
        this.followed.delete(id)
        this.mirror.forget(followed.key)
      } else {
        followed.reading = this.reread(followed.key)
        // A reader that awaits it still hears of a cancellation; the poll itself need not.
        followed.reading.catch(() => {})
      }
    }
  }

  private async follow(answered: () => void): Promise<void> {
    const metadataOnly = this.options.metadataOnly ?? this.resource.isWhole !== undefined
    for await (const event of listWatch(this.client, this.resource, {
      ...this.options,
      metadataOnly,
      relistsAfterOutage: true,
    })) {
      const before = this.mode
      this.take(event)
      if (this.mode === before) continue
      answered()
      if (before !== 'watching' && this.mode !== 'failing') this.options.onRecovery?.()
      if (before === 'starting' && event.type === 'synced') await this.untilWatchIsDue()
    }
    this.enter(
      'failing',
      unknown('unreachable', `The connection to ${this.client.server.options.name} was closed.`),
    )
    answered()
  }

  private async untilWatchIsDue(): Promise<void> {
    const {signal, watchAfterMs, watchesOnlyIfRead, clock = systemClock} = this.options
    if (!watchAfterMs) return
    await clock.sleep(watchAfterMs, signal)
    if (!watchesOnlyIfRead) return
    await new Promise<void>((resolve) => {
      this.onRead = resolve
      onAbort(signal, resolve)
    })
  }

  private take(event: ListWatchEvent<T>): void {
    switch (event.type) {
      case 'ADDED':
      case 'MODIFIED':
      case 'DELETED':
        this.mirror.deliver(this.kept(event.object), event.type === 'DELETED')
        break
      case 'BOOKMARK':
        break
      case 'synced': {
        const changes = this.mirror.replace(event.objects.map((object) => this.kept(object)))
        const isFirst = this.mode === 'starting'
        this.followed.clear()
        this.enter(this.mode === 'polling' ? 'polling' : 'watching')
        this.options.onTransition?.({type: 'synced', count: event.objects.length})
        if (!isFirst) this.announce(changes, 'server')
        break
      }
      default:
        this.move(event)
        this.options.onTransition?.(event)
    }
  }

  private kept(object: T): T {
    if (this.options.keepsWhole?.(object) !== false) return object
    const {apiVersion, kind, metadata} = object
    const {namespace, name, uid, resourceVersion} = metadata
    const outline = {apiVersion, kind, metadata: {namespace, name, uid, resourceVersion}} as T
    this.outlines.add(outline)
    return outline
  }

  private move(transition: Transition): void {
    if (transition.type === 'ended' || transition.type === 'relisting') return
    if (transition.type === 'watching' || transition.type === 'polling') {
      this.enter(transition.type)
      return
    }
    const {type, error} = transition
    // Without its webhook, a kind that is stored in two versions has no list, but each object can be read.
    const isByName = type === 'forbidden' || isConversionFailure(error)
    if (!error || (!isByName && this.isPassing(error))) return
    this.enter(isByName ? 'by-name' : type === 'not-served' ? type : 'failing', asUnknown(error))
    if (isByName) this.pollByName()
  }

  /** An expired version or a "try again shortly" makes the store a little old, not the cluster unknown. */
  private isPassing(error: Error): boolean {
    if (!(error instanceof ApiError)) return false
    return (
      (error.kind === 'gone' || error.retryAfterMs !== undefined) &&
      ++this.politeRefusals <= MOST_POLITE_REFUSALS
    )
  }

  private enter(mode: SourceMode, problem?: Unknown): void {
    this.mode = mode
    this.problem = problem
    if (!problem) this.politeRefusals = 0
  }

  private announce(changes: readonly Change<T>[], cause: ChangeCause): void {
    for (const change of changes) this.options.onChange?.(change, cause)
  }
}
