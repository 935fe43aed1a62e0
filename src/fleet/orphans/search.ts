import type {Scope} from '../../kube/client.js'
import {asUnknown} from '../../kube/errors.js'
import {type ObjectRef, refTo} from '../../model/action.js'
import {
  type KubevirtCluster,
  KubevirtClusters,
  KubevirtMachines,
  MACHINE_NAME_LABEL,
  USER_DATA_SUFFIX,
} from '../../model/capk.js'
import {CLUSTER_LABEL, Machines} from '../../model/cluster-api.js'
import {type ClusterRole, clusterText, MANAGEMENT} from '../../model/cluster-ref.js'
import {Secrets, Services} from '../../model/core.js'
import {Failure} from '../../model/failure.js'
import {VirtualMachines} from '../../model/kubevirt.js'
import {type KubeObject, keyText, type ObjectKey} from '../../model/object.js'
import type {Resource} from '../../model/resource.js'
import {type Known, present} from '../../model/seen.js'
import type {ClusterCache} from '../../watch/cluster-cache.js'
import type {LiveSource} from '../sources/live/live-source.js'
import {findSites, type Site} from './sites.js'
import {type Holdings, isMadeFromHere, type Owners, unownedIn} from './unowned.js'

/** Where upstream's template for an external infra cluster keeps its kubeconfig. */
const USUAL_INFRA_SECRET = {namespace: 'capk-system', name: 'external-infra-kubeconfig'}

export interface Orphan extends ObjectKey {
  readonly cluster: ClusterRole
  readonly kind: string
  /** The Secret that leads to its infra cluster. None for the management cluster itself. */
  readonly infraSecret?: string
  readonly createdAt?: string
  readonly message: string
  readonly next: string
}

export interface OrphanReport {
  readonly orphans: readonly Orphan[]
  /** Nothing here owns these, and nothing shows that they were made from here. */
  readonly unproved: readonly Orphan[]
  readonly searched: readonly string[]
  /** What could not be read, or judged. */
  readonly gaps: readonly string[]
}

interface OrphanOptions {
  readonly signal: AbortSignal
  commandFor(object: ObjectRef, providers: readonly KubevirtCluster[]): string
  readonly namespace?: string
  readonly infraSecrets?: readonly ObjectKey[]
}

/** Tenants share infra namespaces, so owners are looked for in every namespace where that is allowed. */
async function listOwners(
  {registry}: ClusterCache,
  scope: string | undefined,
  signal: AbortSignal,
): Promise<Owners> {
  const listIn = async (namespace: string | undefined): Promise<Owners> => {
    const list = async <T extends KubeObject>(resource: Resource<T>): Promise<T[]> =>
      (await registry.management.list(resource, {namespace, signal})).items
    const [clusters, kubevirtMachines, machines] = await Promise.all([
      list(KubevirtClusters),
      list(KubevirtMachines),
      list(Machines),
    ])
    return {isComplete: namespace === undefined, clusters, kubevirtMachines, machines}
  }
  return listIn(undefined).catch((error: unknown) => {
    if (scope === undefined || !(error instanceof Failure) || asUnknown(error).why !== 'forbidden')
      throw error
    return listIn(scope)
  })
}

/** What is left on infra clusters with no machine or cluster to own it. It reads no user data, only its metadata. */
export async function findOrphans(
  {cache, reachability}: LiveSource,
  options: OrphanOptions,
): Promise<OrphanReport> {
  const {namespace: scope, infraSecrets = [], signal} = options
  const gaps = new Set<string>()
  const searched: string[] = []

  const holdingsOf = async (site: Site): Promise<Holdings> => {
    const list = async <T extends KubeObject>(
      resource: Resource<T>,
      filter: Scope & {metadataOnly?: boolean},
    ): Promise<Known<readonly T[]>> => {
      const listing = cache.registry
        .client(site.infra)
        .then((client) => client.list(resource, {...filter, namespace: site.namespace, signal}))
      const listed = listing.then(({items}) => present(items), asUnknown)
      return reachability.within(site.infra, () => listed)
    }
    const marked = {labelSelector: CLUSTER_LABEL, metadataOnly: true}
    const lists = await Promise.all([
      list(VirtualMachines, {labelSelector: MACHINE_NAME_LABEL}),
      list(Services, marked),
      list(Secrets, marked),
    ])
    const items = <T>(listed: Known<readonly T[]>): readonly T[] => {
      if (listed.is === 'unknown' && listed.why !== 'not-served') gaps.add(listed.message)
      return listed.is === 'present' ? listed.value : []
    }
    if (lists.some(({is}) => is === 'present'))
      searched.push(
        `${site.namespace ? `namespace ${site.namespace}` : 'all namespaces'} of ${clusterText(site.infra)}`,
      )
    const userData = items(lists[2]).filter(({metadata}) => metadata.name.endsWith(USER_DATA_SUFFIX))
    return {site, vms: items(lists[0]), services: items(lists[1]), userData}
  }

  const before = await listOwners(cache, scope, signal)
  const isAsked = ({metadata}: KubeObject): boolean => scope === undefined || metadata.namespace === scope
  // A namespace whose last cluster is gone no longer says where its VMs were, but its neighbours may.
  const isEmptied = !before.clusters.some(isAsked)
  const usual = isEmptied && (await cache.get(MANAGEMENT, Secrets, USUAL_INFRA_SECRET)).is === 'present'
  const sources = {
    scope,
    clusters: before.clusters.filter(
      (cluster) => isAsked(cluster) || (isEmptied && cluster.spec?.infraClusterSecretRef),
    ),
    machines: before.kubevirtMachines.filter(isAsked),
    secrets: [...infraSecrets, ...(usual ? [USUAL_INFRA_SECRET] : [])],
  }
  const holdings = await Promise.all(
    (await findSites(cache, sources, (gap) => gaps.add(gap))).map(holdingsOf),
  )
  // An owner is made before what it owns, so only a list taken afterwards shows that there is none.
  const isSuspect = holdings.some((held) => unownedIn(held, before).length > 0)
  const owners = isSuspect ? await listOwners(cache, scope, signal) : before

  const [orphans, unproved] = [new Map<string | undefined, Orphan>(), new Map<string | undefined, Orphan>()]
  for (const held of holdings) {
    const {infra} = held.site
    for (const {resource, object, tenant, message} of unownedIn(held, owners)) {
      if (scope !== undefined && tenant !== undefined && tenant !== scope) continue
      const ref = refTo(infra, resource, object)
      if (tenant === undefined && !owners.isComplete && infra.secret) {
        gaps.add(
          `Cannot tell whose ${resource.kind} ${keyText(ref.key)} is, without the right to list machines in every namespace.`,
        )
        continue
      }
      const {uid, creationTimestamp: createdAt} = object.metadata
      const infraSecret = infra.secret && keyText(infra.secret)
      const found = isMadeFromHere(object, tenant, held.site, owners) ? orphans : unproved
      found.set(uid, {
        cluster: infra.role,
        kind: resource.kind,
        ...ref.key,
        infraSecret,
        createdAt,
        message,
        next: options.commandFor(ref, sources.clusters),
      })
    }
  }
  return {
    orphans: [...orphans.values()],
    unproved: [...unproved.values()],
    searched: searched.sort(),
    gaps: [...gaps],
  }
}
