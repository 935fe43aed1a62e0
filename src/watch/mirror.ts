import {type KubeObject, keyText, type ObjectKey} from '../model/object.js'
import {type Change, isSameRevision, Store} from './store.js'

/** A watch that has not reached a reply by then is believed again, so that no name can stay frozen. */
const LONGEST_LEAD_MS = 30_000

/** What the store was told about one name while a request about it was under way. */
interface Crossing {
  readonly versions: Set<string | undefined>
  /** A deletion or a whole list came, and the reply cannot be placed before or after it. */
  isAmbiguous: boolean
}

export type ChangeCause = 'server' | 'reply'

/**
 * A store that is fed both by a watch and by the replies to our own requests, so that a write is
 * seen by the next read. A reply is ahead of the watch, whose older events must not undo it.
 * resourceVersions are opaque, so they are only ever compared for equality.
 */
export class Mirror<T extends KubeObject> {
  readonly store = new Store<T>()
  /** Names whose stored state came from a reply that the watch has not yet reached, and since when. */
  private readonly ahead = new Map<string, number>()
  private readonly crossings = new Map<string, Set<Crossing>>()

  constructor(private readonly report: (changes: readonly Change<T>[], cause: ChangeCause) => void) {}

  replace(objects: readonly T[]): Change<T>[] {
    this.ahead.clear()
    for (const crossings of this.crossings.values())
      for (const crossing of crossings) crossing.isAmbiguous = true
    return this.store.replace(objects)
  }

  deliver(object: T, isDeletion: boolean): void {
    const {metadata} = object
    const id = keyText(metadata)
    for (const crossing of this.crossings.get(id) ?? []) {
      crossing.versions.add(metadata.resourceVersion)
      crossing.isAmbiguous ||= isDeletion
    }
    const stored = this.store.get(metadata)
    const isEcho = !isDeletion && isSameRevision(stored, object)
    const endsStored = isDeletion && (!stored || stored.metadata.uid === metadata.uid)
    const isBehind = performance.now() < (this.ahead.get(id) ?? -Infinity) + LONGEST_LEAD_MS
    if (isBehind && !isEcho && !endsStored) return
    this.ahead.delete(id)
    if (!isEcho) this.report(this.store.set(metadata, isDeletion ? undefined : object), 'server')
  }

  /** Runs a request that gives an object's present state, or nothing if it is gone, and stores the answer. */
  async learn<Reply extends T | undefined>(key: ObjectKey, request: () => Promise<Reply>): Promise<Reply> {
    const id = keyText(key)
    const crossing: Crossing = {
      versions: new Set([this.store.get(key)?.metadata.resourceVersion]),
      isAmbiguous: false,
    }
    const crossings = (this.crossings.get(id) ?? new Set()).add(crossing)
    this.crossings.set(id, crossings)
    try {
      const reply = await request()
      const version = reply?.metadata.resourceVersion
      if (isSameRevision(this.store.get(key), reply)) {
        // The same version, but perhaps with more than its metadata, or through another version of the API.
        this.store.set(key, reply)
      } else if (!crossing.versions.has(version) && !crossing.isAmbiguous) {
        this.ahead.set(id, performance.now())
        // Two replies can overtake each other, too. The watch settles which was the later.
        for (const other of crossings) other.isAmbiguous = true
        this.report(this.store.set(key, reply), 'reply')
      }
      return reply
    } finally {
      crossings.delete(crossing)
      if (crossings.size === 0) this.crossings.delete(id)
    }
  }

  /** Drops a name without saying that its object is gone. */
  forget(key: ObjectKey): void {
    this.ahead.delete(keyText(key))
    this.store.set(key, undefined)
  }
}
