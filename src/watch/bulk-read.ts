import type {Client} from '../kube/client.js'
import {asUnknown} from '../kube/errors.js'
import {fieldDiffers} from '../kube/paths.js'
import {CLUSTER_LABEL} from '../model/cluster-api.js'
import type {KubeObject} from '../model/object.js'
import type {Index} from '../model/reader.js'
import type {Resource} from '../model/resource.js'
import {isSameRevision, type Store} from './store.js'

/** Gives the names in the same namespace that others are about to read. It is called only where that saves requests. */
export type Companions = () => Promise<readonly string[]>

/** Proxies commonly refuse a request line of over 8 KiB. */
const LONGEST_SELECTOR = 4000

const groupOf = ({metadata}: KubeObject): string =>
  JSON.stringify([metadata.namespace, metadata.labels?.[CLUSTER_LABEL]])

const byGroup: Index<KubeObject> = {name: 'cluster label', valuesOf: (object) => [groupOf(object)]}

/**
 * Fetches in one request the data of many objects of which a store holds only the metadata. A list cannot be asked
 * for several names. So it is asked for their cluster's label, and for none of the other names that have it.
 */
export class BulkRead<T extends KubeObject> {
  /** By the metadata of each version that was asked for, so that none is tried twice. */
  private readonly reads = new WeakMap<T, Promise<void>>()

  constructor(
    private readonly client: Client,
    private readonly resource: Resource<T>,
    private readonly store: Store<T>,
    private readonly signal: AbortSignal,
  ) {}

  /** Whatever is not whole afterwards has to be read by name, which also tells why. */
  async fill(partial: T, companions: Companions): Promise<void> {
    const names = this.reads.has(partial) ? [] : await companions()
    if (!this.reads.has(partial)) this.start(partial, new Set(names))
    await this.reads.get(partial)
  }

  private start(partial: T, names: ReadonlySet<string>): void {
    const group = this.store.find(byGroup, groupOf(partial))
    const wanted = new Set(
      group.filter((object) => names.has(object.metadata.name) && this.resource.isWhole?.(object) === false),
    )
    // Nobody would wait for a list that this one is not in, and so nobody would hear of its failure.
    if (!wanted.has(partial)) return
    const fieldSelector = group
      .flatMap((object) => (wanted.has(object) ? [] : fieldDiffers('metadata.name', object.metadata.name)))
      .join()
    const isWorthIt = wanted.size > 1 && fieldSelector.length <= LONGEST_SELECTOR
    const read = isWorthIt ? this.read(partial, fieldSelector, names) : Promise.resolve()
    for (const object of wanted) this.reads.set(object, read)
  }

  private async read({metadata}: T, fieldSelector: string, names: ReadonlySet<string>): Promise<void> {
    const cluster = metadata.labels?.[CLUSTER_LABEL]
    const {items} = await this.client
      .list(this.resource, {
        namespace: metadata.namespace,
        labelSelector: cluster === undefined ? `!${CLUSTER_LABEL}` : `${CLUSTER_LABEL}=${cluster}`,
        fieldSelector,
        // Only the versions that the store already has are taken, so an old answer does no harm.
        mayBeStale: true,
        signal: this.signal,
      })
      .catch((error: unknown) => ({...asUnknown(error), items: []}))
    for (const object of items)
      if (names.has(object.metadata.name) && isSameRevision(this.store.get(object.metadata), object))
        this.store.set(object.metadata, object)
  }
}
