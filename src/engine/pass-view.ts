import type {Basis, Scope} from '../kube/client.js'
import {inAnyVersion} from '../kube/discovery.js'
import {asUnknown} from '../kube/errors.js'
import {type Action, cannotBeUndone, type ObjectRef, refId} from '../model/action.js'
import type {ContractReference} from '../model/cluster-api.js'
import type {ClusterRef, InfraRef} from '../model/cluster-ref.js'
import {beside, groupOf, type KubeObject, keyText, type ObjectKey} from '../model/object.js'
import type {Query} from '../model/reader.js'
import type {Resource} from '../model/resource.js'
import {absent, ifPresent, type Known, present, type Seen, seenIf, unknown} from '../model/seen.js'
import type {Sensitive} from '../model/sensitive.js'
import {type BootstrapVerdict, checkBootstrap, SSH_PORT} from '../ssh/bootstrap-check.js'
import type {Companions} from '../watch/bulk-read.js'
import type {ClusterCache} from '../watch/cluster-cache.js'
import type {Overlay} from './overlay.js'
import type {Observer} from './reconciler.js'

const SSH_TIMEOUT_MS = 10_000

export interface ViewOptions {
  readonly signal: AbortSignal
  readonly overlay?: Overlay
  /** Reads live whatever no watch keeps fresh. For a second look at something that is waited for. */
  readonly rereadsUnwatched?: boolean
  /** A source answered `unknown`, so its recovery is a reason to look again. */
  onBlind?(source: object): void
}

/** The world as one pass sees it: the cache, corrected by what the pass itself has read live or written. */
export class PassView implements Observer {
  /** Some fact came from a source that no event will update. */
  hasReadUnwatched = false
  /** Some fact is the result of a dry run's own write. */
  hasReadProjection = false

  private readonly firsthand = new Map<string, Seen<KubeObject>>()
  private readonly firsthandVersions = new Set<string>()
  private readonly doubted = new Set<string>()
  private readonly justListed = new Set<string>()
  private readonly verdicts = new Map<string, Promise<BootstrapVerdict>>()
  private readonly statusFieldsSeen = new Map<Resource, ReadonlySet<string>>()
  private doubtsAll = false

  constructor(
    private readonly cache: ClusterCache,
    private readonly options: ViewOptions,
  ) {}

  async get<T extends KubeObject>(
    cluster: ClusterRef,
    resource: Resource<T>,
    key: ObjectKey,
    companions?: Companions,
  ): Promise<Seen<T>> {
    const ref = {cluster, resource, key}
    const projection = this.options.overlay?.get(ref)
    if (projection) {
      this.hasReadProjection ||= !projection.isStatusOnly
      return seenIf(projection.object as T | undefined)
    }
    const id = refId(ref)
    const known = this.firsthand.get(id)
    if (known) return known as Seen<T>
    try {
      const source = await this.cache.source(cluster, resource, key.namespace)
      const isUnwatched = (): boolean => source.mode === 'polling' || source.mode === 'by-name'
      const isLive =
        this.doubtsAll || this.doubted.has(id) || (this.options.rereadsUnwatched && isUnwatched())
      // A source that is failing already knows the answer, and asking again would only wait for it.
      const seen = await (isLive && source.mode !== 'failing'
        ? source.readLive(key)
        : source.get(key, companions))
      if (isLive) this.learn(ref, seen)
      else if (seen.is === 'absent' && source.isJustListed) this.justListed.add(id)
      else this.justListed.delete(id)
      if (seen.is === 'unknown') this.options.onBlind?.(source)
      this.hasReadUnwatched ||= isUnwatched()
      return seen
    } catch (error) {
      return asUnknown(error)
    }
  }

  async list<T extends KubeObject>(
    cluster: ClusterRef,
    resource: Resource<T>,
    query: Query<T>,
  ): Promise<Known<readonly T[]>> {
    try {
      const source = await this.cache.source(cluster, resource, query.namespace)
      const listed = await source.list(query)
      if (listed.is === 'unknown') this.options.onBlind?.(source)
      return this.projected(cluster, resource, listed, query)
    } catch (error) {
      return asUnknown(error)
    }
  }

  async select<T extends KubeObject>(
    cluster: ClusterRef,
    resource: Resource<T>,
    scope: Scope,
  ): Promise<Known<readonly T[]>> {
    try {
      const client = await this.cache.registry.client(cluster)
      const {items} = await client.list(resource, {...scope, signal: this.options.signal})
      return this.projected(cluster, resource, present(items), {})
    } catch (error) {
      return asUnknown(error)
    }
  }

  async getReferred(
    holder: KubeObject,
    {apiGroup, apiVersion = '', kind, name = ''}: ContractReference,
  ): Promise<Seen<KubeObject>> {
    const {management} = this.cache.registry
    const group = apiGroup ?? groupOf(apiVersion)
    try {
      const {resources, incompleteGroups} = await management.schemas.discovery.refresh()
      const resource = resources.find((served) => served.group === group && served.kind === kind)
      if (resource)
        return await management.see(inAnyVersion(resource, resources), beside(holder, name), {
          signal: this.options.signal,
        })
      return incompleteGroups.has(group)
        ? unknown('unreachable', `The API group ${group} is not answering.`)
        : absent
    } catch (error) {
      return asUnknown(error)
    }
  }

  infraNamespace(infra: InfraRef, ownNamespace: string): Promise<Known<string>> {
    return this.cache.infraNamespace(infra, ownNamespace)
  }

  async infraServer(infra: InfraRef): Promise<Known<string | undefined>> {
    if (!infra.secret) return present(undefined)
    return this.cache.registry.client(infra).then(({server}) => {
      const {origin, pathname} = new URL(server.endpoint.server)
      return present(origin + pathname.replace(/\/$/, ''))
    }, asUnknown)
  }

  async statusFields(resource: Resource): Promise<Known<ReadonlySet<string>>> {
    const fields = await this.cache.registry.management.schemas
      .statusFieldsOf(resource)
      .then(present, asUnknown)
    if (fields.is === 'present') this.statusFieldsSeen.set(resource, fields.value)
    return fields
  }

  /** What a patch that was planned in this view took its shape from. */
  basisOf({resource, seen}: {readonly resource: Resource; readonly seen: KubeObject}): Basis {
    return {apiVersion: seen.apiVersion, statusFields: this.statusFieldsSeen.get(resource)}
  }

  checkBootstrap(
    infra: InfraRef,
    vm: ObjectKey & {readonly address: string},
    privateKey: Sensitive,
  ): Promise<BootstrapVerdict> {
    const {registry} = this.cache
    const verdict =
      this.verdicts.get(keyText(vm)) ??
      checkBootstrap({
        dial: (signal) => registry.dialVm(infra, vm, SSH_PORT, signal),
        privateKey,
        timeoutMs: registry.management.server.options.timeoutMs || SSH_TIMEOUT_MS,
        signal: this.options.signal,
      })
    this.verdicts.set(keyText(vm), verdict)
    return verdict
  }

  /**
   * Says whether a plan rests on firsthand facts where it must. If not, those facts will be read live
   * the next time: all of them before what cannot be undone, the subject and the name before a creation.
   * A plan that opens with a patch of its subject needs no read of it: that patch fails if it has changed.
   */
  vouchesFor(actions: readonly Action[], subject: ObjectRef): boolean {
    if (this.doubtsAll || this.options.overlay) return true
    if (actions.some(cannotBeUndone)) this.doubtAll()
    const created = actions.filter(({verb}) => verb === 'create')
    const [first] = actions
    const provesSubject = first?.verb === 'patch' && refId(first) === refId(subject)
    const hearsay = (created.length === 0 || provesSubject ? created : [subject, ...created])
      .map(refId)
      .filter((id) => ![this.firsthand, this.justListed, this.doubted].some((ids) => ids.has(id)))
    for (const id of hearsay) this.doubted.add(id)
    return !this.doubtsAll && hearsay.length === 0
  }

  /** Takes a server's own word about an object. */
  learn(ref: ObjectRef, seen: Seen<KubeObject>): void {
    this.firsthand.set(refId(ref), seen)
    if (seen.is !== 'unknown') this.firsthandVersions.add(versionId(ref, ifPresent(seen)))
  }

  /** Everything will be read live the next time. */
  doubtAll(): void {
    this.doubtsAll = true
    this.firsthand.clear()
  }

  /** After a wait, the cache knows better than what the pass has read or written. */
  forgetFirsthand(): void {
    this.firsthand.clear()
  }

  /** The object will be read live the next time. */
  doubt(ref: ObjectRef): void {
    this.firsthand.delete(refId(ref))
    this.doubted.add(refId(ref))
  }

  /** Whether a change is no news, because this pass made it or read it. */
  hasSeen(ref: ObjectRef, object: KubeObject | undefined): boolean {
    return this.firsthandVersions.has(versionId(ref, object))
  }

  private projected<T extends KubeObject>(
    cluster: ClusterRef,
    resource: Resource<T>,
    listed: Known<readonly T[]>,
    query: Query<T>,
  ): Known<readonly T[]> {
    const {overlay} = this.options
    return overlay && listed.is === 'present'
      ? present(overlay.over({cluster, resource}, listed.value, query))
      : listed
  }
}

function versionId(ref: ObjectRef, object: KubeObject | undefined): string {
  return `${refId(ref)} ${object?.metadata.resourceVersion ?? 'gone'}`
}
