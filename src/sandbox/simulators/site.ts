import {onAbort} from '../../kube/abort.js'
import type {Client, DeleteOptions} from '../../kube/client.js'
import {isApiError} from '../../kube/errors.js'
import {type MergePatch, neededPatch} from '../../model/merge-patch.js'
import {
  hasFinalizer,
  isDeleting,
  type KubeObject,
  keyOf,
  type ObjectKey,
  type OwnerReference,
} from '../../model/object.js'
import type {Index} from '../../model/reader.js'
import {qualifiedName, type Resource} from '../../model/resource.js'
import {listWatch} from '../../watch/list-watch.js'
import {type Change, isSameVersion, Store} from '../../watch/store.js'

const LONGEST_BACKOFF_MS = 1000

/** Who writes each kind in real life, so that `trace` can tell the simulators from each other and from us. */
const MANAGERS: Readonly<Record<string, string>> = {
  VirtualMachine: 'virt-controller',
  VirtualMachineInstance: 'virt-controller',
  DataVolume: 'cdi-controller',
  Pod: 'virt-controller',
  PersistentVolumeClaim: 'persistentvolume-controller',
  StorageClass: 'sandbox',
  ResourceQuota: 'sandbox',
  Node: 'kubelet',
  Service: 'load-balancer',
}

// Real clients must treat these as opaque; here they are always one etcd's revisions.
const revisionOf = (object: KubeObject | undefined): number => Number(object?.metadata.resourceVersion ?? 0)

const byOwner: Index<KubeObject> = {
  name: 'owner',
  valuesOf: ({metadata}) => metadata.ownerReferences?.map(({uid}) => uid) ?? [],
}

export function referenceTo({apiVersion = '', kind = '', metadata}: KubeObject): OwnerReference {
  return {apiVersion, kind, name: metadata.name, uid: metadata.uid ?? ''}
}

export function controlledBy(owner: KubeObject): OwnerReference {
  return {...referenceTo(owner), controller: true, blockOwnerDeletion: true}
}

/** Every object of one kind, kept by a watch. Its own writes show at once, so nothing is made twice. */
export class Table<T extends KubeObject> {
  readonly store = new Store<T>()
  private readonly listeners = new Set<(object: T, change: Change<T>) => void>()
  private readonly fieldManager: string
  private watchedUpTo = 0

  constructor(
    readonly client: Client,
    readonly resource: Resource<T>,
  ) {
    this.fieldManager = MANAGERS[resource.kind] ?? 'capi-controller'
  }

  /** Resolves after the first list, or on learning that the kind is not served yet. */
  follow(signal: AbortSignal): Promise<void> {
    return new Promise((resolve, reject) => {
      const consume = async (): Promise<void> => {
        for await (const event of listWatch(this.client, this.resource, {
          signal,
          syncPeriodMs: LONGEST_BACKOFF_MS,
        })) {
          if ('resourceVersion' in event) this.watchedUpTo = Number(event.resourceVersion)
          if (event.type === 'synced') this.announce(this.store.replace(event.objects))
          if (event.type === 'synced' || event.type === 'not-served') resolve()
          if ('object' in event && this.watchedUpTo >= revisionOf(this.get(event.object.metadata))) {
            this.announce(
              this.store.set(event.object.metadata, event.type === 'DELETED' ? undefined : event.object),
            )
          }
        }
      }
      consume().then(resolve, reject)
    })
  }

  /** Starts with the objects that are already there. */
  onChange(signal: AbortSignal, listener: (object: T, change: Change<T>) => void): void {
    this.listeners.add(listener)
    onAbort(signal, () => this.listeners.delete(listener))
    for (const after of this.store.all()) listener(after, {after})
  }

  async isCurrent(): Promise<boolean> {
    const {items} = await this.client
      .list(this.resource, {metadataOnly: true})
      .catch(() => ({items: this.store.all()}))
    return (
      items.length === this.store.size && items.every((item) => isSameVersion(item, this.get(item.metadata)))
    )
  }

  get(key: ObjectKey): T | undefined {
    return this.store.get(key)
  }

  ownedBy(owner: KubeObject): T[] {
    return this.store.find(byOwner, owner.metadata.uid ?? '')
  }

  /** Creates the object unless one of its name is there. */
  async ensure<Body extends KubeObject>(body: Body): Promise<T> {
    return (
      this.get(body.metadata) ??
      this.remember(await this.client.create(this.resource, body, {fieldManager: this.fieldManager}))
    )
  }

  /** For after a write that does not answer with the object. */
  async reread(key: ObjectKey): Promise<void> {
    const object = await this.client.get(this.resource, key)
    if (object) this.remember(object)
  }

  /** Sends only what differs, and only if the object is still as given. */
  async patch(object: T, wanted: MergePatch, subresource?: string): Promise<T> {
    const patch = neededPatch(object, wanted)
    if (!patch) return object
    const metadata = {...(patch.metadata ?? {}), resourceVersion: object.metadata.resourceVersion}
    return this.remember(
      await this.client.patch(
        this.resource,
        keyOf(object),
        {...patch, metadata},
        {subresource, fieldManager: this.fieldManager},
      ),
    )
  }

  setStatus(object: T, status: MergePatch): Promise<T> {
    return this.patch(object, {status}, 'status')
  }

  async hold(object: T, finalizer: string): Promise<T> {
    if (hasFinalizer(object, finalizer) || isDeleting(object)) return object
    return this.patch(object, {metadata: {finalizers: [...(object.metadata.finalizers ?? []), finalizer]}})
  }

  async release(object: T, finalizer: string): Promise<void> {
    if (!hasFinalizer(object, finalizer)) return
    await this.patch(object, {
      metadata: {finalizers: object.metadata.finalizers?.filter((held) => held !== finalizer)},
    })
  }

  async delete(object: T, propagation?: DeleteOptions['propagation']): Promise<void> {
    if (isDeleting(object)) return
    await this.client.delete(this.resource, keyOf(object), {uid: object.metadata.uid, propagation})
  }

  /** As a kubelet does once a pod's containers have stopped. */
  async deleteNow(object: T): Promise<void> {
    const call = {
      verb: 'delete',
      method: 'DELETE',
      key: keyOf(object),
      query: {gracePeriodSeconds: 0},
    } as const
    await this.client.call(this.resource, call).catch((error) => {
      if (!isApiError(error, 'not-found')) throw error
    })
  }

  private remember(object: T): T {
    if (revisionOf(object) > Math.max(this.watchedUpTo, revisionOf(this.get(object.metadata)))) {
      this.announce(this.store.set(object.metadata, object))
    }
    return object
  }

  private announce(changes: readonly Change<T>[]): void {
    for (const change of changes) {
      const object = change.after ?? change.before
      if (object) for (const listener of this.listeners) listener(object, change)
    }
  }
}

/** One cluster as the simulators see it. They share its watches. */
export class Site {
  private readonly tables = new Map<string, Promise<Table<KubeObject>>>()

  constructor(readonly client: Client) {}

  table<T extends KubeObject>(resource: Resource<T>): Promise<Table<T>> {
    const name = qualifiedName(resource)
    let table = this.tables.get(name)
    if (!table) {
      const fresh = new Table<KubeObject>(this.client, resource)
      table = fresh.follow(this.client.server.closed).then(() => fresh)
      this.tables.set(name, table)
    }
    // Each kind has one definition among the simulators.
    return table as Promise<unknown> as Promise<Table<T>>
  }

  async isCurrent(): Promise<boolean> {
    const answers = await Promise.all(
      [...this.tables.values()].map(async (table) => (await table).isCurrent()),
    )
    return answers.every(Boolean)
  }
}
