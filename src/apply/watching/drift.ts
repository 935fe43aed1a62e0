import {createHash} from 'node:crypto'
import {childController} from '../../kube/abort.js'
import type {Client} from '../../kube/client.js'
import type {KubeObject} from '../../model/object.js'
import {type ListWatchEvent, listWatch} from '../../watch/list-watch.js'
import type {ApplySet} from '../context.js'
import {identityOf, objectText} from '../input/manifest.js'
import {memberSelector, sharingLabel} from '../inventory.js'
import type {Step} from '../step.js'
import type {ResolvedManifest} from '../targets.js'

const GONE = 'gone'

export interface WatchOptions {
  readonly signal: AbortSignal
  readonly syncPeriodMs: number
  /** An event came. Without a cause, it calls for no pass. */
  onEvent(cause?: string): void
  /** It is time to look, because nothing can be watched. */
  onPoll(): void
  onTrouble(message: string): void
}

/** Changes with everything but an object's status and the server's bookkeeping. */
export function fingerprint(object: KubeObject | undefined): string {
  if (!object) return GONE
  const bookkeeping = {resourceVersion: undefined, generation: undefined, managedFields: undefined}
  const content = {apiVersion: undefined, kind: undefined, status: undefined}
  const text = JSON.stringify({...object, ...content, metadata: {...object.metadata, ...bookkeeping}})
  return createHash('sha256').update(text).digest('base64')
}

/** Feeds a list-watch to `take`, and resolves at its first answer. */
export function follow<T>(
  events: AsyncIterable<ListWatchEvent<T>>,
  options: WatchOptions,
  take: (event: ListWatchEvent<T>) => void,
): Promise<void> {
  return new Promise((answered) => {
    const read = async (): Promise<void> => {
      let [isFirst, trouble] = [true, '']
      for await (const event of events) {
        take(event)
        if (event.type === 'forbidden' && !isFirst) options.onPoll()
        const message = 'retryInMs' in event ? event.error?.message : undefined
        if (message && message !== trouble) options.onTrouble(message)
        trouble = event.type === 'watching' ? '' : (message ?? trouble)
        isFirst = false
        answered()
      }
    }
    void read().finally(answered)
  })
}

/** Watches the set's objects, and tells their drift from status updates and from the echoes of our own writes. */
export class DriftWatch {
  private readonly watches = new Map<string, AbortController>()
  /** What the last pass left, by identity. */
  private judged = new Map<
    string,
    {readonly target: ResolvedManifest; readonly state: string; announced?: string}
  >()
  /** Events wait for the end of a pass, since only its result shows which are its own. */
  private held?: (() => void)[]

  constructor(
    private readonly client: Client,
    private readonly set: ApplySet,
    private readonly options: WatchOptions,
  ) {}

  hold(): void {
    this.held = []
  }

  /** Ends a pass. One that failed outright has no steps, and changes nothing here. */
  async release(steps?: readonly Step[]): Promise<void> {
    if (steps) {
      const entries = steps.map(({target, live}) => {
        const announced = this.judged.get(target.identity)?.announced
        return [target.identity, {target, state: fingerprint(live), announced}] as const
      })
      this.judged = new Map(entries)
    }
    const held = this.held ?? []
    this.held = undefined
    for (const replay of held) replay()
    await this.watchPlaces()
  }

  private async watchPlaces(): Promise<void> {
    const targets = [...this.judged.values()].map(({target}) => target).filter(({obstacle}) => !obstacle)
    const wanted = new Map(targets.map((target) => [watchKey(target), target]))
    for (const [key, watch] of this.watches) {
      if (wanted.has(key)) continue
      watch.abort()
      this.watches.delete(key)
    }
    const openings = [...wanted]
      .filter(([key]) => !this.watches.has(key))
      .map(([key, {resource, object, isShared}]) => {
        const watch = childController(this.options.signal)
        this.watches.set(key, watch)
        const {syncPeriodMs} = this.options
        const scope = {
          namespace: object.metadata.namespace,
          labelSelector: (isShared ? sharingLabel : memberSelector)(this.set),
        }
        const events = listWatch(this.client, resource, {...scope, syncPeriodMs, signal: watch.signal})
        return follow(events, this.options, (event) => {
          if (this.held) this.held.push(() => this.take(key, event))
          else this.take(key, event)
        })
      })
    await Promise.all(openings)
  }

  private take(key: string, event: ListWatchEvent<KubeObject>): void {
    if (event.type === 'synced') this.compareList(key, event.objects)
    if (!('object' in event)) return
    const entry = this.judged.get(identityOf(event.object))
    const state = event.type === 'DELETED' ? GONE : fingerprint(event.object)
    const isNews = entry !== undefined && state !== entry.state && state !== entry.announced
    if (entry) entry.announced = state
    this.options.onEvent(isNews ? causeText(event.object, state) : undefined)
  }

  private compareList(key: string, objects: readonly KubeObject[]): void {
    const listed = new Map(objects.map((object) => [identityOf(object), object]))
    for (const [identity, entry] of this.judged) {
      if (watchKey(entry.target) !== key) continue
      entry.announced = fingerprint(listed.get(identity))
      if (entry.announced !== entry.state)
        this.options.onEvent(causeText(entry.target.object, entry.announced))
    }
  }
}

function watchKey({place, object, isShared = false}: ResolvedManifest): string {
  return `${place} ${object.apiVersion} ${isShared}`
}

function causeText(object: KubeObject, state: string): string {
  return `${objectText(object)} ${state === GONE ? 'is gone from the set' : 'changed'}`
}
