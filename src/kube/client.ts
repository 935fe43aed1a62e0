import type {Readable} from 'node:stream'
import {setImmediate as nextTurn} from 'node:timers/promises'
import {Pods} from '../model/core.js'
import type {MergePatch} from '../model/merge-patch.js'
import {type AnyObject, isRecord, type KubeObject, keyOf, keyText, type ObjectKey} from '../model/object.js'
import {apiVersionOf, type Resource} from '../model/resource.js'
import {absent, present, type Seen} from '../model/seen.js'
import {shaped, text} from '../model/shape.js'
import {
  type ApiRequest,
  type ApiResponse,
  ApiServer,
  LONGEST_RETRY_AFTER_MS,
  parseReply,
  type ServerOptions,
  USER_AGENT,
} from './api-server.js'
import {type Basis, type Call, describeCall, requestFor} from './call.js'
import type {Endpoint} from './endpoint.js'
import {ApiError, asUnknown, isApiError, NetworkError} from './errors.js'
import {Holding} from './holding.js'
import {metadataOnly} from './paths.js'
import {ReadVersions} from './read-versions.js'
import {Rights} from './rights.js'
import {Schemas} from './schemas.js'
import {isWellFormed} from './shapes.js'
import {watchFrames} from './watch-frames.js'
import {WriteVersions} from './write-versions.js'

const PAGE_SIZE = 500

export interface CallOptions {
  readonly signal?: AbortSignal
  /** Leaves a `Retry-After` to the caller. */
  readonly retry?: false
}

/** Which objects of a kind. Without a namespace, those of all. */
export interface Scope {
  readonly namespace?: string
  readonly labelSelector?: string
  readonly fieldSelector?: string
}

export interface ListOptions extends Scope, CallOptions {
  readonly metadataOnly?: boolean
  /** Gets each page but the last, for a first screen. A part of a list proves no absence. */
  onPage?(objects: readonly KubeObject[]): void
  /**
   * For the first list of a screen, which a watch will bring up to date. It starts with a short page, and may
   * come from the server's cache: a custom resource costs the server five times as much from etcd.
   */
  readonly firstPageSize?: number
  /** Lets the server answer from its cache, rather than read the whole namespace from etcd to apply a selector. */
  readonly mayBeStale?: boolean
}

export interface WatchOptions extends ListOptions {
  readonly resourceVersion: string
  readonly timeoutSeconds: number
}

export interface WriteOptions extends CallOptions, Pick<ApiRequest, 'fence'> {
  readonly subresource?: string
  readonly dryRun?: boolean
  readonly fieldManager?: string
}

export interface PatchOptions extends WriteOptions {
  readonly basis?: Basis
}

export interface DeleteOptions extends WriteOptions {
  readonly uid?: string
  readonly propagation?: 'Foreground' | 'Background' | 'Orphan'
}

export interface Listing<T> {
  readonly items: T[]
  readonly resourceVersion: string
}

export type WatchEvent<T> =
  | {readonly type: 'ADDED' | 'MODIFIED' | 'DELETED'; readonly object: T; readonly resourceVersion: string}
  | {readonly type: 'BOOKMARK'; readonly resourceVersion: string}

interface ListReply {
  readonly items?: AnyObject[] | null
  readonly metadata?: {readonly resourceVersion?: string; readonly continue?: string}
}

/** Taking any other JSON for an empty list would make every object look absent. */
const isList = shaped(
  {items: (items) => items === null || Array.isArray(items)},
  {metadata: shaped({}, {resourceVersion: text, continue: text})},
)

export type {Basis, Call}

function selectors({labelSelector, fieldSelector}: Scope): ApiRequest['query'] {
  return {labelSelector, fieldSelector}
}

function firstPageOf({firstPageSize: limit, mayBeStale}: ListOptions): ApiRequest['query'] {
  // Any version will do, as with 0, but a server answers 0 in one piece whatever the limit.
  if (limit) return {limit, resourceVersion: '1', resourceVersionMatch: 'NotOlderThan'}
  return mayBeStale ? {resourceVersion: '0'} : {}
}

/** Typed reads and writes on one cluster. Bodies travel as plain JSON, so every field arrives as written. */
export class Client {
  readonly server: ApiServer
  readonly schemas: Schemas
  readonly rights: Rights
  private readonly readVersions: ReadVersions
  private readonly writeVersions: WriteVersions

  constructor(endpoint: Endpoint, options: ServerOptions) {
    this.server = new ApiServer(endpoint, options)
    this.schemas = new Schemas(this.server)
    this.rights = new Rights(this.server)
    this.readVersions = new ReadVersions(this.server, this.schemas)
    this.writeVersions = new WriteVersions(this.server, this.schemas, this.readVersions)
  }

  /** The object, or nothing if the server says that it does not exist. */
  async get<T extends KubeObject>(
    resource: Resource<T>,
    key: ObjectKey,
    options: CallOptions = {},
  ): Promise<T | undefined> {
    try {
      return await this.callForObject(resource, {...options, verb: 'get', key})
    } catch (error) {
      if (isApiError(error, 'not-found')) return undefined
      throw error
    }
  }

  /** `get`, with a failure as an unknown fact. */
  see<T extends KubeObject>(resource: Resource<T>, key: ObjectKey, options?: CallOptions): Promise<Seen<T>> {
    return this.get(resource, key, options).then((object) => (object ? present(object) : absent), asUnknown)
  }

  /** One consistent snapshot, read in pages. */
  async list<T extends KubeObject>(resource: Resource<T>, options: ListOptions = {}): Promise<Listing<T>> {
    try {
      return await this.listPages(resource, options, PAGE_SIZE)
    } catch (error) {
      // The snapshot expired between two pages.
      if (!isApiError(error, 'gone')) throw error
      // The cache of a kind that has long been quiet is at a version that etcd has forgotten.
      if (options.firstPageSize) return this.list(resource, {...options, firstPageSize: undefined})
      return this.listPages(resource, options, undefined)
    }
  }

  /** The resourceVersion that a list would have now. */
  async latestResourceVersion(resource: Resource, options: Scope & CallOptions): Promise<string> {
    const {namespace, signal, retry} = options
    const text = await this.call(resource, {
      verb: 'list',
      key: {namespace},
      query: {limit: 1, ...selectors(options)},
      headers: {accept: metadataOnly('PartialObjectMetadataList')},
      signal,
      retry,
    })
    const page = parseReply<ListReply>(this.server, text)
    if (!isList(page)) throw this.malformed('a list')
    return page.metadata?.resourceVersion ?? ''
  }

  /** Resolves once the server has accepted the watch. An ERROR event is thrown as an `ApiError`. */
  async watch<T extends KubeObject>(
    resource: Resource<T>,
    options: WatchOptions,
  ): Promise<AsyncIterable<WatchEvent<T>>> {
    const {resourceVersion, timeoutSeconds, signal, retry} = options
    const call: Call = {
      verb: 'watch',
      key: {namespace: options.namespace},
      query: {watch: true, resourceVersion, timeoutSeconds, allowWatchBookmarks: true, ...selectors(options)},
      headers: options.metadataOnly ? {accept: metadataOnly('PartialObjectMetadata')} : undefined,
      signal,
      retry,
    }
    const [body, version] = await this.send(resource, call, (request) => this.server.stream(request))
    return this.watchEvents(resource, version, body, call)
  }

  /** `apiVersion` and `kind` are filled in where the body has none. */
  async create<T extends KubeObject>(
    resource: Resource<T>,
    body: NoInfer<T> | KubeObject,
    options: WriteOptions = {},
  ): Promise<T> {
    const call = this.write(resource, await this.withType(resource, body), 'application/json', options)
    return this.callForObject(resource, {
      ...call,
      verb: 'create',
      method: 'POST',
      key: {namespace: body.metadata.namespace},
    })
  }

  /** Replaces the object, under the resourceVersion in its metadata. */
  async update<T extends KubeObject>(
    resource: Resource<T>,
    body: NoInfer<T> | KubeObject,
    options: WriteOptions = {},
  ): Promise<T> {
    const call = this.write(resource, await this.withType(resource, body), 'application/json', options)
    return this.callForObject(resource, {...call, verb: 'update', method: 'PUT', key: keyOf(body)})
  }

  patch<T extends KubeObject>(
    resource: Resource<T>,
    key: ObjectKey,
    patch: MergePatch,
    options: PatchOptions = {},
  ): Promise<T> {
    const call = this.write(resource, patch, 'application/merge-patch+json', options)
    return this.callForObject(resource, {...call, verb: 'patch', method: 'PATCH', key, basis: options.basis})
  }

  /** Says whether the object was still there. */
  async delete(resource: Resource, key: ObjectKey, options: DeleteOptions = {}): Promise<boolean> {
    const {uid, propagation = 'Background', dryRun} = options
    const body = {
      preconditions: uid && {uid},
      propagationPolicy: propagation,
      dryRun: dryRun ? ['All'] : undefined,
    }
    try {
      const call = this.write(resource, body, 'application/json', options)
      await this.call(resource, {
        ...call,
        query: {dryRun: call.query?.dryRun},
        verb: 'delete',
        method: 'DELETE',
        key,
      })
      return true
    } catch (error) {
      if (isApiError(error, 'not-found')) return false
      throw error
    }
  }

  /** Asks a pod to leave. A disruption budget that forbids it answers 429, which is not retried. */
  async evict(pod: ObjectKey, options: DeleteOptions = {}): Promise<void> {
    const body = {
      apiVersion: 'policy/v1',
      kind: 'Eviction',
      metadata: pod,
      deleteOptions: {preconditions: {uid: options.uid}},
    }
    const call = this.write(Pods, body, 'application/json', {
      ...options,
      subresource: 'eviction',
      retry: false,
    })
    await this.call(Pods, {...call, verb: 'create', method: 'POST', key: pod})
  }

  /** Any other request about a kind. Gives the reply's text. */
  async call(resource: Resource, call: Call): Promise<string> {
    const [reply] = await this.send(resource, call, (request) => this.server.request(request))
    return reply.text
  }

  async callForObject<T extends KubeObject>(resource: Resource<T>, call: Call): Promise<T> {
    const [reply, version] = await this.send(resource, call, (request) => this.server.request(request))
    return this.decode(resource, version, parseReply(this.server, reply.text))
  }

  close(): void {
    this.server.close()
  }

  private async send<Reply>(
    resource: Resource,
    call: Call,
    perform: (request: ApiRequest) => Promise<Reply>,
  ): Promise<[reply: Reply, version: string]> {
    try {
      if ((call.method ?? 'GET') === 'GET') {
        return await this.readVersions.read(resource, (version, awaitsWebhook) =>
          perform({...requestFor(resource, version, call), awaitsWebhook}),
        )
      }
      const version = await this.writeVersions.admit(resource, call)
      return [await perform(requestFor(resource, version, call)), version]
    } catch (error) {
      if (isApiError(error, 'unknown-path')) {
        this.schemas.forget(resource)
        await this.schemas.servedVersion(resource)
      }
      throw error
    }
  }

  private write(
    resource: Resource,
    body: object,
    contentType: string,
    options: WriteOptions,
  ): Omit<Call, 'verb' | 'key'> {
    const {subresource, signal, retry, fence, dryRun, fieldManager = USER_AGENT} = options
    return {
      subresource,
      signal,
      retry,
      fence,
      query: {fieldManager, dryRun: dryRun ? 'All' : undefined},
      headers: {'content-type': contentType},
      body: JSON.stringify(resource.encode?.(body) ?? body),
    }
  }

  private async withType(resource: Resource, body: KubeObject): Promise<KubeObject> {
    await this.schemas.recheck(resource)
    return {
      apiVersion: apiVersionOf(resource.group, await this.schemas.version(resource)),
      kind: resource.kind,
      ...body,
    }
  }

  private async listPages<T extends KubeObject>(
    resource: Resource<T>,
    options: ListOptions,
    limit?: number,
  ): Promise<Listing<T>> {
    const items: T[] = []
    const holding = new Holding(this.server)
    const ask = (start: ApiRequest['query']): Promise<[ApiResponse, string]> => {
      const call: Call = {
        verb: 'list',
        key: {namespace: options.namespace},
        query: {limit, ...start, ...selectors(options)},
        headers: options.metadataOnly ? {accept: metadataOnly('PartialObjectMetadataList')} : undefined,
        signal: options.signal,
        retry: options.retry,
      }
      return this.send(resource, call, (request) => this.server.request(request))
    }
    try {
      for (let asked = ask(firstPageOf(options)); ; ) {
        const [reply, version] = await asked
        const page = parseReply<ListReply>(this.server, reply.text)
        if (!isList(page)) throw this.malformed('a list')
        holding.addPage(reply.text.length, page.items?.length ?? 0)
        const {continue: rest, resourceVersion = ''} = page.metadata ?? {}
        if (rest) {
          // The server makes the next page while this one is decoded. A request leaves only on the next turn.
          asked = ask({continue: rest})
          asked.catch(() => {})
          await nextTurn()
        }
        const start = items.length
        for (const item of page.items ?? []) items.push(this.decode(resource, version, item))
        if (!rest) return {items, resourceVersion}
        options.onPage?.(items.slice(start))
      }
    } finally {
      holding.release()
    }
  }

  private async *watchEvents<T extends KubeObject>(
    resource: Resource<T>,
    version: string,
    body: Readable,
    call: Call,
  ): AsyncGenerator<WatchEvent<T>> {
    const holding = this.server.options.isDistrusted ? new Holding(this.server) : undefined
    try {
      for await (const {type, object, size} of watchFrames(body, this.server.limits)) {
        if (type === 'ERROR') {
          const attempt = {doing: describeCall(resource, call), cluster: this.server.options.name}
          const retryAfterSeconds = object.details?.retryAfterSeconds
          throw new ApiError(
            object.code ?? 500,
            object,
            attempt,
            retryAfterSeconds && Math.min(retryAfterSeconds * 1000, LONGEST_RETRY_AFTER_MS),
          )
        }
        const resourceVersion = object.metadata.resourceVersion ?? ''
        if (type === 'BOOKMARK') {
          yield {type, resourceVersion}
          continue
        }
        const decoded = this.decode(resource, version, object)
        if (type === 'DELETED') this.writeVersions.forget(resource, object.metadata)
        holding?.addEvent(type, keyText(object.metadata), size)
        yield {type, resourceVersion, object: decoded}
      }
    } catch (error) {
      call.signal?.throwIfAborted()
      throw this.server.located(error)
    } finally {
      holding?.release()
    }
  }

  private decode<T extends KubeObject>(resource: Resource<T>, version: string, wire: AnyObject): T {
    if (!isRecord(wire?.metadata) || typeof wire.metadata.name !== 'string')
      throw this.malformed(`a ${resource.kind}`)
    if (this.server.options.isDistrusted && !isWellFormed(resource, wire))
      throw this.malformed(`a ${resource.kind}`)
    // Items of built-in lists, and metadata-only objects, do not say what they are.
    const type = {apiVersion: apiVersionOf(resource.group, version), kind: resource.kind}
    if (!this.server.options.readOnly) this.writeVersions.note(resource, type.apiVersion, wire)
    try {
      return Object.assign(resource.decode?.(wire) ?? (wire as KubeObject as T), type)
    } catch {
      throw this.malformed(`a ${resource.kind}`)
    }
  }

  private malformed(expected: string): unknown {
    return this.server.located(new NetworkError('malformed', `its reply is not ${expected}`))
  }
}
