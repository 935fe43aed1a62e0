import {NO_SECRET} from '../../diagnose/hosts/choice.js'
import {SCHEDULABLE_LABEL} from '../../fleet/host-kinds.js'
import {onAbort} from '../../kube/abort.js'
import type {Endpoint} from '../../kube/endpoint.js'
import {KubevirtClusters} from '../../model/capk.js'
import {clusterText, type InfraRef} from '../../model/cluster-ref.js'
import {Nodes} from '../../model/core.js'
import {LONGEST_TIMER_MS} from '../../model/duration.js'
import {type InfraPlace, placeOfService} from '../../model/infra-place.js'
import {VirtualMachineInstances} from '../../model/kubevirt.js'
import {ClusterCache} from '../../watch/cluster-cache.js'
import {secretKeyOf} from '../arguments.js'

/** Most fleets have far fewer infra clusters, though each tenant may have a Secret of its own. */
const MOST_SECRETS = 16
/** One silent infra cluster must not cost the others' names. */
const PATIENCE_MS = 1200

/** From the value of `--infra-secret`. */
export function infraNamed(text: string, ownNamespace: string): InfraRef {
  return text === NO_SECRET ? {role: 'infra'} : {role: 'infra', secret: secretKeyOf(text, ownNamespace)}
}

async function hostsAt(cache: ClusterCache, {infra, namespace}: InfraPlace, home: string): Promise<string[]> {
  const client = await cache.registry.client(infra)
  return client.list(Nodes, {labelSelector: SCHEDULABLE_LABEL, metadataOnly: true}).then(
    ({items}) => items.map(({metadata}) => metadata.name),
    async () => {
      const scope = {namespace: namespace ?? (await cache.registry.infraNamespace(infra, home))}
      const {items} = await client.list(VirtualMachineInstances, scope)
      return items.flatMap(({status}) => status?.nodeName ?? [])
    },
  )
}

/** For completion, so it reads no Machine, and leaves out whatever fails. */
export async function hostNames(
  management: Endpoint,
  namespace: string,
  infraSecret: string | undefined,
  signal: AbortSignal,
): Promise<string[]> {
  const cache = new ClusterCache(management, {readOnly: true, byName: true, watchAfterMs: LONGEST_TIMER_MS})
  onAbort(signal, () => cache.close())
  const {management: client} = cache.registry
  const {items} = await client
    .list(KubevirtClusters, {})
    .catch(() => client.list(KubevirtClusters, {namespace}))
  const places = new Map(
    items.map((provider) => {
      const place = placeOfService(provider)
      return [clusterText(place.infra), [place, provider.metadata.namespace ?? namespace] as const]
    }),
  )
  const infra = infraSecret === undefined ? undefined : infraNamed(infraSecret, namespace)
  const asked = infra
    ? [places.get(clusterText(infra)) ?? ([{infra}, namespace] as const)]
    : [...places.values()]
  const timer = setTimeout(() => cache.close(), PATIENCE_MS)
  const names = await Promise.all(
    asked.slice(0, MOST_SECRETS).map(([place, home]) => hostsAt(cache, place, home).catch(() => [])),
  )
  clearTimeout(timer)
  return [...new Set(names.flat())].sort()
}
