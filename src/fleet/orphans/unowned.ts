import {OWNER_ANNOTATION} from '../../model/annotations.js'
import {
  type KubevirtCluster,
  type KubevirtMachine,
  MACHINE_NAME_LABEL,
  MACHINE_NAMESPACE_LABEL,
  serviceKey,
  USER_DATA_SUFFIX,
} from '../../model/capk.js'
import {CLUSTER_LABEL, clusterNameOf, type Machine} from '../../model/cluster-api.js'
import {Secrets, Services} from '../../model/core.js'
import {type VirtualMachine, VirtualMachines} from '../../model/kubevirt.js'
import {beside, type KubeObject, keyText} from '../../model/object.js'
import type {Resource} from '../../model/resource.js'
import {otherOwnerOf, userDataNameOf} from '../../reconcilers/kubevirt-machine/virtual-machine.js'
import type {Site} from './sites.js'

export interface Owners {
  /** These are of every namespace, not just the one that was asked about. */
  readonly isComplete: boolean
  readonly clusters: readonly KubevirtCluster[]
  readonly kubevirtMachines: readonly KubevirtMachine[]
  readonly machines: readonly Machine[]
}

export interface Holdings {
  readonly site: Site
  readonly vms: readonly VirtualMachine[]
  readonly services: readonly KubeObject[]
  readonly userData: readonly KubeObject[]
}

/** Something that no known object owns. `tenant` is the namespace that it says it was made for. */
interface Unowned {
  readonly resource: Resource
  readonly object: KubeObject
  readonly tenant: string | undefined
  readonly message: string
}

const tenantOf = ({metadata}: KubeObject): string | undefined =>
  metadata.annotations?.[OWNER_ANNOTATION]?.split('/')[0]

export function unownedIn({vms, services, userData}: Holdings, owners: Owners): Unowned[] {
  const machineByKey = new Map(owners.kubevirtMachines.map((machine) => [keyText(machine.metadata), machine]))
  const found: Unowned[] = []
  const mounts = new Map<string, {tenant?: string; isOwned: boolean}>()
  for (const vm of vms) {
    const {[MACHINE_NAME_LABEL]: name = '', [MACHINE_NAMESPACE_LABEL]: tenant} = vm.metadata.labels ?? {}
    const key = keyText({namespace: tenant, name})
    const machine = machineByKey.get(key)
    const isOwned =
      machine !== undefined && !otherOwnerOf(vm, machine, machine.metadata.labels?.[CLUSTER_LABEL])
    const mounted = keyText(beside(vm, userDataNameOf(vm) ?? ''))
    if (!mounts.get(mounted)?.isOwned) mounts.set(mounted, {tenant, isOwned})
    const message = `KubevirtMachine ${key} ${machine ? 'is now part of another cluster' : 'does not exist'}.`
    if (!isOwned) found.push({resource: VirtualMachines, object: vm, tenant, message})
  }

  // Upstream's controller does not mark whose a Service or user data is, so then any tenant's claim will do.
  const claims = (pairs: readonly (readonly [KubeObject, string | undefined])[]): Set<string> =>
    new Set(pairs.flatMap(([{metadata}, name]) => (name ? [name, keyText({...metadata, name})] : [])))
  const serviceClaims = claims(
    owners.clusters.map((cluster) => [
      cluster,
      serviceKey(cluster, clusterNameOf(cluster) ?? cluster.metadata.name, '').name,
    ]),
  )
  for (const service of services) {
    const {name, labels} = service.metadata
    const tenant = tenantOf(service)
    const cluster = labels?.[CLUSTER_LABEL] ?? ''
    if (name !== `${cluster}-lb` || serviceClaims.has(keyText({namespace: tenant, name}))) continue
    const message = `Cluster ${keyText({namespace: tenant, name: cluster})} has no KubevirtCluster.`
    found.push({resource: Services, object: service, tenant, message})
  }
  const dataClaims = claims([
    ...owners.machines.map((machine) => [machine, machine.spec.bootstrap?.dataSecretName] as const),
    ...owners.kubevirtMachines.map((machine) => [machine, machine.metadata.name] as const),
  ])
  for (const secret of userData) {
    const mount = mounts.get(keyText(secret.metadata))
    const tenant = tenantOf(secret) ?? mount?.tenant
    const name = secret.metadata.name.slice(0, -USER_DATA_SUFFIX.length)
    if (mount?.isOwned || dataClaims.has(keyText({namespace: tenant, name}))) continue
    const message = `No Machine has the bootstrap data ${name}. It may hold join credentials.`
    found.push({resource: Secrets, object: secret, tenant, message})
  }
  return found
}

/**
 * Nothing that the provider makes names its management cluster. But no other one can have a cluster of the same
 * namespace and name in that infra namespace, and central infra lies in its tenant's own namespace.
 */
export function isMadeFromHere(
  {metadata}: KubeObject,
  tenant: string | undefined,
  {infra}: Site,
  {clusters}: Owners,
): boolean {
  if (!infra.secret && (tenant ?? metadata.namespace) === metadata.namespace) return true
  const name = metadata.labels?.[CLUSTER_LABEL]
  return clusters.some((cluster) => cluster.metadata.namespace === tenant && clusterNameOf(cluster) === name)
}
