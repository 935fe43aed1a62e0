import type {Endpoint} from '../../kube/endpoint.js'
import {type ClusterRef, canonicalRef} from '../../model/cluster-ref.js'
import type {KubeObject} from '../../model/object.js'
import type {Resource} from '../../model/resource.js'
import {type CacheOptions, ClusterCache} from '../../watch/cluster-cache.js'
import type {Source} from '../../watch/source.js'
import {Compactor} from './compactor.js'
import {type AnySource, WatchLog} from './watch-log.js'

/** A cache that cannot write, keeps its objects small, and logs the life of each source. */
export class LiveCache extends ClusterCache {
  private readonly logs = new WeakMap<object, WatchLog>()
  private readonly compactor = new Compactor()
  private readonly isWide: boolean

  constructor(management: Endpoint, options: CacheOptions) {
    super(management, {...options, readOnly: true})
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
  ): Promise<Source<T>> {
    const source = await super.source(cluster, this.compactor.of(resource), namespace)
    if (!this.logs.has(source)) {
      const isWide = !resource.namespaced || (this.isWide && source.client === this.registry.management)
      const log = new WatchLog(
        source as unknown as AnySource,
        canonicalRef(cluster),
        isWide ? undefined : namespace,
      )
      this.logs.set(source, log)
    }
    return source
  }

  logOf(source: object): WatchLog | undefined {
    return this.logs.get(source)
  }

  watchLogs(): WatchLog[] {
    return this.sources().flatMap((source) => this.logOf(source) ?? [])
  }
}
