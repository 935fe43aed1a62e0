// The cluster or machine that `exec` or `ssh` names. A command runs there, so no other namespace is searched.
import {unlessAborted} from '../../kube/abort.js'
import {UnknownFact} from '../../kube/errors.js'
import {segment} from '../../kube/paths.js'
import {
  type KubevirtCluster,
  KubevirtClusters,
  type KubevirtMachine,
  KubevirtMachines,
} from '../../model/capk.js'
import {
  CLUSTER_LABEL,
  type Cluster,
  Clusters,
  type Machine,
  MachinePools,
  Machines,
  referredName,
} from '../../model/cluster-api.js'
import {MANAGEMENT} from '../../model/cluster-ref.js'
import {BadInput, Failure} from '../../model/failure.js'
import {beside, type KubeObject, keyText, type ObjectKey, ownerOf} from '../../model/object.js'
import type {Reader} from '../../model/reader.js'
import {qualifiedName, type Resource} from '../../model/resource.js'
import {ifPresent, type Seen} from '../../model/seen.js'
import {ClusterCache} from '../../watch/cluster-cache.js'
import {findType, parseObjectArguments, typesOf} from '../arguments.js'
import {type ConnectionRequest, resolveConnection} from '../connection.js'

export const MACHINE_KINDS: readonly Resource[] = [Machines, KubevirtMachines]
export const CLUSTER_KINDS: readonly Resource[] = [Clusters, KubevirtClusters, MachinePools, ...MACHINE_KINDS]

export interface Named {
  readonly resource: Resource
  readonly object: KubeObject
}

export function known<T>(seen: Seen<T>): T | undefined {
  if (seen.is === 'unknown') throw new UnknownFact(seen)
  return ifPresent(seen)
}

/** A bare name is of the first kind. */
function parseName(words: readonly string[], kinds: readonly Resource[]): {resource: Resource; name: string} {
  const types = typesOf(kinds)
  const usual = types[0]?.kind.toLowerCase()
  const next = `Write ${usual}/NAME, and any command after --.`
  const [first = '', ...others] = words
  const isBare = !first.includes('/') && !findType(types, first)
  const extra = isBare || first.includes('/') ? others[0] : others[1]
  if (extra !== undefined) throw new BadInput(`"${extra}" is one word too many.`, next)
  const [target] = parseObjectArguments(isBare && first ? [`${usual}/${first}`] : words, types, next)
  if (!target?.name) throw new BadInput(`No ${usual} is named.`, next)
  segment(target.name)
  return {resource: target.type.resource, name: target.name}
}

/** Finds the object, and keeps clients that cannot write open for as long as `use` takes. */
export async function withNamed<T>(
  request: {readonly connection: ConnectionRequest; readonly words: readonly string[]},
  kinds: readonly Resource[],
  signal: AbortSignal,
  use: (named: Named, cache: ClusterCache) => Promise<T>,
): Promise<T> {
  const {resource, name} = parseName(request.words, kinds)
  const {endpoint, namespace, options} = resolveConnection(request.connection)
  const cache = new ClusterCache(endpoint, {...options, byName: true, readOnly: true})
  const find = async (): Promise<T> => {
    const object = known(await cache.get(MANAGEMENT, resource, {namespace, name}))
    if (object) return use({resource, object}, cache)
    throw new BadInput(
      `${resource.kind} ${namespace}/${name} does not exist on the management cluster.`,
      `Choose its namespace with -n; \`kubectl get ${qualifiedName(resource)} -A\` lists them all.`,
    )
  }
  try {
    return await unlessAborted(find(), signal)
  } finally {
    cache.close()
  }
}

export function clusterKeyOf({resource, object}: Named): ObjectKey {
  const name =
    resource === Clusters
      ? object.metadata.name
      : ((object as Partial<Machine>).spec?.clusterName ??
        object.metadata.labels?.[CLUSTER_LABEL] ??
        ownerOf(object, Clusters)?.name)
  if (name) return beside(object, name)
  throw new Failure(
    `${resource.kind} ${keyText(object.metadata)} belongs to no Cluster yet.`,
    'Name the cluster itself, as cluster/NAME.',
  )
}

/** None for another provider's cluster, or one that is gone. */
export async function kubevirtClusterOf(named: Named, reader: Reader): Promise<KubevirtCluster | undefined> {
  if (named.resource === KubevirtClusters) return named.object
  const cluster: Cluster | undefined = known(await reader.get(MANAGEMENT, Clusters, clusterKeyOf(named)))
  const name = referredName(cluster?.spec?.infrastructureRef, KubevirtClusters)
  return name ? known(await reader.get(MANAGEMENT, KubevirtClusters, beside(named.object, name))) : undefined
}

export async function kubevirtMachineOf({resource, object}: Named, reader: Reader): Promise<KubevirtMachine> {
  if (resource === KubevirtMachines) return object
  const name = referredName((object as Machine).spec.infrastructureRef, KubevirtMachines)
  const machine = name && known(await reader.get(MANAGEMENT, KubevirtMachines, beside(object, name)))
  if (machine) return machine
  throw new Failure(
    `Machine ${keyText(object.metadata)} has no KubevirtMachine, and so no VM.`,
    name ? 'Ask `kubectl capk why` about it.' : 'It belongs to another infrastructure provider.',
  )
}
