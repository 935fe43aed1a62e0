import type {Endpoint} from '../../../kube/endpoint.js'
import {type ClusterRef, canonicalRef} from '../../../model/cluster-ref.js'
import {maskReports} from '../../../model/masking.js'
import type {KubeObject} from '../../../model/object.js'
import type {Resource} from '../../../model/resource.js'
import {slim} from '../../../model/resource.js'
import {type CacheOptions, ClusterCache, type Selectors} from '../../../watch/cluster-cache.js'
import type {Source} from '../../../watch/source.js'
import {Instances, Nodes} from '../../kinds.js'
import {Compactor} from './compactor.js'
import {type AnySource, WatchLog} from './watch-log.js'

/** A cache that cannot write, masks what controllers report as it comes in, and logs the life of each source. */
export class LiveCache extends ClusterCache {
  private readonly logs = new WeakMap<object, WatchLog>()
  private readonly compactor?: Compactor
  private readonly resources = new Map<Resource, Resource>()
  readonly isWide: boolean

  constructor(management: Endpoint, options: CacheOptions & {readonly isCompact?: boolean}) {
    super(management, {...options, readOnly: true})
    this.compactor = options.isCompact ? new Compactor() : undefined
    this.isWide = options.allNamespaces ?? false
    this.listen({
      onTransition: (transition, source) => this.logOf(source)?.take(transition),
      onChange: ({before, after}, source) => this.logOf(source)?.count(after ?? before),
    })
  }

  override async source<T extends KubeObject>(
    cluster: ClusterRef,
    resource: Resource<T>,
    namespace?: string,
    selectors?: Selectors,
  ): Promise<Source<T>> {
    const source = await super.source(cluster, this.decoding(resource), namespace, selectors)
    if (!this.logs.has(source)) {
      const isWide = !resource.namespaced || (this.isWide && source.client === this.registry.management)
      const log = new WatchLog(
        source as unknown as AnySource,
        canonicalRef(cluster),
        isWide ? undefined : namespace,
        selectors && JSON.stringify(selectors),
      )
      this.logs.set(source, log)
    }
    return source
  }

  /** The reconcilers keep only a part of a VMI or a Node, and the rest is evidence. */
  private decoding<T extends KubeObject>(resource: Resource<T>): Resource<T> {
    if (resource.isWhole) return resource
    const kind: Resource = resource
    const cut = (kind !== Instances && kind !== Nodes && kind.decode) || slim
    const decoding: Resource = this.resources.get(kind) ?? {
      ...kind,
      decode: (wire) => {
        const object = maskReports(cut(wire))
        return this.compactor?.compact(kind, object) ?? object
      },
    }
    this.resources.set(kind, decoding)
    return decoding as Resource<T>
  }

  logOf(source: object): WatchLog | undefined {
    return this.logs.get(source)
  }

  watchLogs(): WatchLog[] {
    return this.sources().flatMap((source) => this.logOf(source) ?? [])
  }
}
