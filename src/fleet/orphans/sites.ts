import {type KubevirtCluster, type KubevirtMachine, serviceKey, vmKey} from '../../model/capk.js'
import {clusterText, type InfraRef, infraRef} from '../../model/cluster-ref.js'
import type {ObjectKey} from '../../model/object.js'
import type {Reader} from '../../model/reader.js'

/** One namespace of one infra cluster. Without a namespace, all of them. */
export interface Site {
  readonly infra: InfraRef
  readonly namespace?: string
}

interface SiteSources {
  /** The namespace that was asked about; none for all. */
  readonly scope: string | undefined
  readonly clusters: readonly KubevirtCluster[]
  readonly machines: readonly KubevirtMachine[]
  /** Infra clusters that nothing may refer to any more. */
  readonly secrets: readonly ObjectKey[]
}

/** Everywhere that these objects keep VMs and Services, and the management cluster, which is the default. */
export async function findSites(
  reader: Reader,
  {scope, clusters, machines, secrets}: SiteSources,
  onGap: (message: string) => void,
): Promise<Site[]> {
  const central: Site = {infra: {role: 'infra'}, namespace: scope}
  const idOf = ({infra, namespace}: Site): string => `${clusterText(infra)} ${namespace}`
  const sites = new Map([[idOf(central), central]])
  const add = async (
    infra: InfraRef,
    own: string,
    chosen: (usual: string) => string | undefined,
  ): Promise<void> => {
    if (!infra.secret && scope === undefined) return
    const usual = await reader.infraNamespace(infra, own)
    if (usual.is === 'unknown') return onGap(usual.message)
    for (const namespace of [usual.value, chosen(usual.value)])
      if (namespace) sites.set(idOf({infra, namespace}), {infra, namespace})
  }
  const addFor = (
    holder: KubevirtCluster | KubevirtMachine,
    chosen: (usual: string) => ObjectKey,
  ): Promise<void> =>
    add(
      infraRef(holder, holder.spec?.infraClusterSecretRef),
      holder.metadata.namespace ?? '',
      (usual) => chosen(usual).namespace,
    )
  await Promise.all([
    ...clusters.map((cluster) => addFor(cluster, (usual) => serviceKey(cluster, '', usual))),
    ...machines.map((machine) => addFor(machine, (usual) => vmKey(machine, usual))),
    ...secrets.map((secret) => add({role: 'infra', secret}, '', () => undefined)),
  ])
  return [...sites].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, site]) => site)
}
