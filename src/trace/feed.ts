import type {Client, Scope} from '../kube/client.js'
import {systemClock} from '../kube/clock.js'
import {isApiError, NetworkError, NotServed} from '../kube/errors.js'
import {fieldEquals} from '../kube/paths.js'
import type {Registry} from '../kube/registry.js'
import type {ClusterRef} from '../model/cluster-ref.js'
import {Failure} from '../model/failure.js'
import type {Mask} from '../model/masking.js'
import {type AnyObject, keyText} from '../model/object.js'
import type {Resource} from '../model/resource.js'
import {Backoff} from '../watch/backoff.js'
import {listWatch, type Transition} from '../watch/list-watch.js'
import {type Change, Store} from '../watch/store.js'
import type {Learned} from './changes.js'
import type {Channel} from './channel.js'
import {type Observation, originOf} from './entries.js'
import {crdEdition, findServed, type Kind, masked} from './kinds.js'
import {WatchLife} from './watch-life.js'

/** Some objects of one kind in one cluster. */
export interface FeedScope extends Scope {
  readonly cluster: ClusterRef
  readonly kind: Kind
  readonly name?: string
  readonly metadataOnly?: boolean
}

/** A change to be reported. */
export interface Sighting {
  readonly cluster: ClusterRef
  /** All that its server is: with central infra, both the management and the infra cluster. */
  readonly roles: readonly ClusterRef[]
  readonly kind: Kind
  readonly change: Change<AnyObject>
  readonly learned: Learned
}

/** What all the feeds of a trace share. */
export interface FeedContext {
  readonly registry: Registry
  readonly channel: Channel<Observation>
  readonly mask: Mask
  readonly signal: AbortSignal
  readonly syncPeriodMs: number
  report(sighting: Sighting): void
}

/** Decides which of a feed's objects the trace is about, and reports their changes. */
export interface Audience {
  /** Holds back the first list until it settles. */
  readonly turn?: Promise<void>
  /** The feed opens after the trace began, so what it finds is news. */
  readonly isLate?: boolean
  take(changes: readonly Change<AnyObject>[], learned: Learned): Taken
}

/** Changes that were taken in: how many objects and changes are of interest, and the way to report them. */
export interface Taken {
  readonly objects: number
  readonly changes: number
  report(): void
}

/** Follows one target for as long as the trace lasts, through new credentials and new versions of its CRD. */
export class Feed {
  /** Settles at the first answer, good or bad. */
  readonly answered: Promise<void>
  private markAnswered = (): void => {}
  private readonly store = new Store<AnyObject>()
  private readonly life: WatchLife
  private isLate: boolean
  private namespace?: string
  private edition?: string

  constructor(
    private readonly target: FeedScope,
    private readonly audience: Audience,
    private readonly context: FeedContext,
  ) {
    const {cluster, kind, name} = target
    this.isLate = audience.isLate ?? false
    this.namespace = target.namespace
    this.answered = new Promise((resolve) => {
      this.markAnswered = resolve
    })
    this.life = new WatchLife((step) => {
      const scope = name ? keyText({namespace: this.namespace, name}) : this.namespace
      context.channel.push({...originOf(cluster), type: 'WATCH', resource: kind.name, scope, ...step})
    })
    context.channel.run(this.run())
  }

  private async run(): Promise<void> {
    const {registry, signal, syncPeriodMs, mask, channel} = this.context
    const backoff = new Backoff()
    while (!signal.aborted) {
      try {
        const client = await registry.client(this.target.cluster)
        await this.follow(client, masked(await findServed(client, this.target.kind), mask))
      } catch (error) {
        if (!(error instanceof Failure) || signal.aborted) throw error
        const retryInMs = Math.min(syncPeriodMs, backoff.nextMs(new Date()))
        this.move({type: error instanceof NotServed ? 'not-served' : 'backoff', error, retryInMs})
        await systemClock.sleep(retryInMs, signal)
        await channel.room()
      }
    }
  }

  private async follow(client: Client, resource: Resource<AnyObject>): Promise<void> {
    const {signal, syncPeriodMs, channel} = this.context
    const {name, labelSelector, metadataOnly} = this.target
    this.namespace = resource.namespaced ? this.target.namespace : undefined
    const fieldSelector = name === undefined ? this.target.fieldSelector : fieldEquals('metadata.name', name)
    const options = {
      namespace: this.namespace,
      labelSelector,
      fieldSelector,
      signal,
      syncPeriodMs,
      metadataOnly,
    }
    for await (const event of listWatch(client, resource, options)) {
      switch (event.type) {
        case 'ADDED':
        case 'MODIFIED':
        case 'DELETED':
          this.life.heard()
          this.deliver(event.object, event.type === 'DELETED')
          break
        case 'BOOKMARK':
          this.life.heard()
          this.life.bookmark(event.resourceVersion)
          break
        case 'synced':
          // An account that could not read the CRD is spared a refusal with every poll.
          if (!this.life.hasSynced || this.edition !== undefined)
            this.edition = (await crdEdition(client, resource, signal)) ?? this.edition
          await this.sync(event.objects, event.resourceVersion)
          break
        case 'ended':
          this.life.ended(
            event,
            event.by === 'server' && event.isEarly ? await this.crdFate(client, resource) : undefined,
          )
          break
        default: {
          if (event.type === 'backoff' && (await this.hasMoved(client, resource, event.error))) {
            this.life.moved({type: 'relisting', error: new Failure('it is now served in another version')})
            return
          }
          const isByName = event.type === 'forbidden' && (await this.reread(client, resource))
          this.move(isByName ? {...event, type: 'polling'} : event)
        }
      }
      this.life.heldUp(await channel.room())
    }
    if (!signal.aborted) this.life.credentialsChanged()
  }

  private deliver(object: AnyObject, isDeletion: boolean): void {
    this.audience.take(this.store.set(object.metadata, isDeletion ? undefined : object), 'watch').report()
  }

  private async sync(objects: readonly AnyObject[], resourceVersion?: string): Promise<void> {
    await this.audience.turn
    const isFirst = !this.life.hasSynced && !this.isLate
    const taken = this.audience.take(this.store.replace(objects), isFirst ? 'initial' : 'gap')
    if (isFirst) taken.report()
    const absent = objects.length === 0 ? this.target.name : undefined
    this.life.synced(taken.objects, taken.changes, resourceVersion, absent)
    if (!isFirst) taken.report()
    this.markAnswered()
  }

  private move(transition: Exclude<Transition, {type: 'ended'}>): void {
    this.life.moved(transition)
    // A kind that is not served has no objects, whether or not we saw them go.
    if (transition.type === 'not-served') this.audience.take(this.store.replace([]), 'gap').report()
    // A cluster's other clusters often come up only while we look on.
    this.isLate ||= transition.type === 'not-served' || this.target.cluster.role !== 'management'
    this.markAnswered()
  }

  /** With the right to `get` alone, a named object can still be polled. */
  private async reread(client: Client, resource: Resource<AnyObject>): Promise<boolean> {
    const {name} = this.target
    if (name === undefined || (resource.namespaced && !this.namespace)) return false
    const seen = await client.see(resource, {namespace: this.namespace, name}, {signal: this.context.signal})
    if (seen.is !== 'unknown') await this.sync(seen.is === 'present' ? [seen.value] : [])
    return seen.is !== 'unknown'
  }

  private async crdFate(client: Client, resource: Resource): Promise<'reloaded' | 'removed' | undefined> {
    const before = this.edition
    if (before === undefined || before === 'removed') return undefined
    this.edition = (await crdEdition(client, resource, this.context.signal)) ?? before
    return this.edition === before ? undefined : this.edition === 'removed' ? 'removed' : 'reloaded'
  }

  /** Whether the kind is now served at another path. A 404 has refreshed discovery by now. */
  private async hasMoved(client: Client, resource: Resource, error?: Failure): Promise<boolean> {
    if (!error || error instanceof NetworkError || isApiError(error, 'throttled', 'gone')) return false
    const current = this.target.kind.find((await client.schemas.discovery.catalog()).resources) ?? resource
    return current.namespaced !== resource.namespaced || `${current.versions}` !== `${resource.versions}`
  }
}
