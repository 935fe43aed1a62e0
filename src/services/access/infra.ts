import {type KubevirtMachine, KubevirtMachines} from '../../model/capk.js'
import {CLUSTER_LABEL} from '../../model/cluster-api.js'
import {clusterText, MANAGEMENT} from '../../model/cluster-ref.js'
import {Failure} from '../../model/failure.js'
import {type InfraPlace, inheritsInfra, placeOfService, placeOfVm} from '../../model/infra-place.js'
import {keyText} from '../../model/object.js'
import {ifPresent} from '../../model/seen.js'
import type {ClusterCache} from '../../watch/cluster-cache.js'
import {clusterKeyOf, kubevirtClusterOf, kubevirtMachineOf, MACHINE_KINDS, type Named} from './named.js'

type Place = Required<InfraPlace>

async function settled(place: InfraPlace, {object}: Named, {registry}: ClusterCache): Promise<Place> {
  const namespace =
    place.namespace ?? (await registry.infraNamespace(place.infra, object.metadata.namespace ?? ''))
  return {infra: place.infra, namespace}
}

export async function placeOfMachine(
  machine: KubevirtMachine,
  named: Named,
  cache: ClusterCache,
): Promise<Place> {
  const provider = inheritsInfra(machine) ? await kubevirtClusterOf(named, cache) : undefined
  return settled(placeOfVm(machine, provider), named, cache)
}

/** The infra cluster and namespace of a machine's VM, or of a cluster's VMs. */
export async function placeOfVms(named: Named, cache: ClusterCache): Promise<Place> {
  if (MACHINE_KINDS.includes(named.resource))
    return placeOfMachine(await kubevirtMachineOf(named, cache), named, cache)
  const cluster = clusterKeyOf(named)
  const provider = await kubevirtClusterOf(named, cache)
  if (!provider)
    throw new Failure(
      `Cluster ${keyText(cluster)} has no KubevirtCluster, and so no infra cluster.`,
      'Leave out --infra, or name one of its machines.',
    )
  const usual = placeOfService(provider)
  // A machine template can put the VMs in another namespace, or on another cluster, than the Service.
  const machines = ifPresent(await cache.list(MANAGEMENT, KubevirtMachines, {namespace: cluster.namespace}))
  const places = (machines ?? [])
    .filter(({metadata}) => metadata.labels?.[CLUSTER_LABEL] === cluster.name)
    .map((machine) => placeOfVm(machine, provider))
  const atUsual = places.find(({infra}) => clusterText(infra) === clusterText(usual.infra))
  const place = atUsual ?? (usual.infra.secret ? undefined : places[0]) ?? {infra: usual.infra}
  return settled(place, named, cache)
}
