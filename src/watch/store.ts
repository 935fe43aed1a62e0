import {type KubeObject, keyText, type ObjectKey} from '../model/object.js'
import type {Index} from '../model/reader.js'

/** Without `before` the object is new; without `after` it is gone. */
export interface Change<T> {
  readonly before?: T
  readonly after?: T
}

type Filing = Map<string, Set<string>>

/** The objects of one kind, by name and by any number of indexes. */
export class Store<T extends KubeObject> {
  private readonly objects = new Map<string, T>()
  private readonly indexes = new Map<Index<T>, Filing>()

  get size(): number {
    return this.objects.size
  }

  get(key: ObjectKey): T | undefined {
    return this.objects.get(keyText(key))
  }

  all(): T[] {
    return [...this.objects.values()]
  }

  find(index: Index<T>, values: string | readonly string[]): T[] {
    let filing = this.indexes.get(index)
    if (!filing) {
      filing = new Map()
      for (const [id, object] of this.objects) file(filing, index.valuesOf(object), id)
      this.indexes.set(index, filing)
    }
    const ids =
      typeof values === 'string'
        ? (filing.get(values) ?? [])
        : new Set(values.flatMap((value) => [...(filing.get(value) ?? [])]))
    return [...ids].map((id) => this.objects.get(id)).filter((object) => object !== undefined)
  }

  /** Stores or, given nothing, removes an object. The same name with a new UID is a deletion and a creation. */
  set(key: ObjectKey, after: T | undefined): Change<T>[] {
    const id = keyText(key)
    const before = this.objects.get(id)
    if (after) this.objects.set(id, after)
    else this.objects.delete(id)
    for (const [index, filing] of this.indexes) {
      if (before) unfile(filing, index.valuesOf(before), id)
      if (after) file(filing, index.valuesOf(after), id)
    }
    if (before && after && before.metadata.uid !== after.metadata.uid) return [{before}, {after}]
    return isSameVersion(before, after) ? [] : [{before, after}]
  }

  /** Swaps in a whole list, and gives what changed since the last, deletions included. */
  replace(objects: readonly T[]): Change<T>[] {
    const listed = new Set(objects.map(({metadata}) => keyText(metadata)))
    const vanished = this.all().filter(({metadata}) => !listed.has(keyText(metadata)))
    return [
      ...vanished.flatMap(({metadata}) => this.set(metadata, undefined)),
      ...objects.flatMap((object) =>
        isSameVersion(this.get(object.metadata), object) ? [] : this.set(object.metadata, object),
      ),
    ]
  }
}

/** The same stored state, though perhaps read through different versions of the API. */
export function isSameRevision(a: KubeObject | undefined, b: KubeObject | undefined): boolean {
  if (!a || !b) return a === b
  return a.metadata.resourceVersion === b.metadata.resourceVersion && a.metadata.uid === b.metadata.uid
}

export function isSameVersion(a: KubeObject | undefined, b: KubeObject | undefined): boolean {
  return isSameRevision(a, b) && a?.apiVersion === b?.apiVersion
}

function file(filing: Filing, values: readonly (string | undefined)[], id: string): void {
  for (const value of values) if (value) filing.set(value, (filing.get(value) ?? new Set()).add(id))
}

function unfile(filing: Filing, values: readonly (string | undefined)[], id: string): void {
  for (const value of values) {
    const ids = value ? filing.get(value) : undefined
    if (value && ids?.delete(id) && ids.size === 0) filing.delete(value)
  }
}
