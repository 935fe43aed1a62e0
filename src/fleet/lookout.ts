import {PassView} from '../engine/pass-view.js'
import type {Scope} from '../kube/client.js'
import {asUnknown} from '../kube/errors.js'
import {type ClusterRef, canonicalRef, clusterText, type InfraRef} from '../model/cluster-ref.js'
import {Secrets} from '../model/core.js'
import {formatDuration} from '../model/duration.js'
import type {KubeObject, ObjectKey} from '../model/object.js'
import type {Query} from '../model/reader.js'
import {qualifiedName, type Resource} from '../model/resource.js'
import {absent, type Known, present, type Seen} from '../model/seen.js'
import type {Sensitive} from '../model/sensitive.js'
import type {BootstrapVerdict} from '../ssh/bootstrap-check.js'
import type {ClusterCache} from '../watch/cluster-cache.js'
import type {Patience} from './patience.js'

interface LookoutOptions {
  readonly signal: AbortSignal
  readonly patience: Patience
  /** Many objects will be read, so each kind is listed once. Secrets are still read by name. */
  readonly listsKinds: boolean
  /** Answers that every Secret is absent, and asks for none. */
  readonly skipsSecrets?: boolean
}

/** The reconcilers' view of the world, for one description: no remote cluster can hold it up. */
export class Lookout extends PassView {
  private readonly selections = new Map<string, Promise<Known<readonly KubeObject[]>>>()

  constructor(
    private readonly clusters: ClusterCache,
    private readonly settings: LookoutOptions,
  ) {
    super(clusters, settings)
  }

  override async get<T extends KubeObject>(
    cluster: ClusterRef,
    resource: Resource<T>,
    key: ObjectKey,
  ): Promise<Seen<T>> {
    const {patience, listsKinds, skipsSecrets} = this.settings
    const isSecret = (resource as Resource) === Secrets
    if (isSecret && skipsSecrets) return absent
    const read = async (): Promise<Seen<T>> => {
      if (listsKinds && !isSecret)
        await (await this.clusters.source(cluster, resource, key.namespace)).start()
      return super.get(cluster, resource, key)
    }
    return patience.within(cluster, read().catch(asUnknown))
  }

  override list<T extends KubeObject>(
    cluster: ClusterRef,
    resource: Resource<T>,
    query: Query<T>,
  ): Promise<Known<readonly T[]>> {
    return this.settings.patience.within(cluster, super.list(cluster, resource, query))
  }

  /** Each selection is asked for once. */
  override select<T extends KubeObject>(
    cluster: ClusterRef,
    resource: Resource<T>,
    scope: Scope,
  ): Promise<Known<readonly T[]>> {
    const id = `${clusterText(canonicalRef(cluster))} ${qualifiedName(resource)} ${JSON.stringify(scope)}`
    const selection =
      this.selections.get(id) ??
      this.settings.patience.within(cluster, super.select(cluster, resource, scope))
    this.selections.set(id, selection)
    return selection as Promise<Known<readonly T[]>>
  }

  /** The shape of a status matters only to whoever writes one, and costs a CRD to learn. */
  override async statusFields(): Promise<Known<ReadonlySet<string>>> {
    return present(new Set())
  }

  override checkBootstrap(
    infra: InfraRef,
    vm: ObjectKey & {readonly address: string},
    privateKey: Sensitive,
  ): Promise<BootstrapVerdict> {
    const {patience} = this.settings
    const message = `SSH gave no answer within ${formatDuration(patience.ms)}.`
    return patience.orAfter(super.checkBootstrap(infra, vm, privateKey), {is: 'unverifiable', message})
  }
}
