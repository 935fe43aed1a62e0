import {KubevirtClusters, KubevirtMachines, KubevirtMachineTemplates} from '../../../model/capk.js'
import {
  CLUSTER_LABEL,
  type Cluster,
  Clusters,
  type ContractReference,
  MachinePools,
  Machines,
  referredName,
} from '../../../model/cluster-api.js'
import {Secrets} from '../../../model/core.js'
import type {MergePatch} from '../../../model/merge-patch.js'
import {beside, type KubeObject, keyText, type Labels, type OwnerReference} from '../../../model/object.js'
import type {Index} from '../../../model/reader.js'
import {
  BootstrapConfigs,
  BootstrapTemplates,
  type Computer,
  ControlPlanes,
  MachineDeployments,
  MachineSets,
  type MachineSpec,
} from '../kinds.js'
import type {Workload} from '../simulator.js'
import type {Site, Table} from '../site.js'

export async function openTables(site: Site) {
  return {
    clusters: await site.table(Clusters),
    machines: await site.table(Machines),
    pools: await site.table(MachinePools),
    deployments: await site.table(MachineDeployments),
    sets: await site.table(MachineSets),
    controlPlanes: await site.table(ControlPlanes),
    configs: await site.table(BootstrapConfigs),
    configTemplates: await site.table(BootstrapTemplates),
    infraClusters: await site.table(KubevirtClusters),
    infraMachines: await site.table(KubevirtMachines),
    infraTemplates: await site.table(KubevirtMachineTemplates),
    secrets: await site.table(Secrets),
  }
}

/** What one turn at one Cluster works with. */
export interface Turn extends Awaited<ReturnType<typeof openTables>> {
  readonly cluster: Cluster
  readonly management: Site
  readonly workload: Workload
  readonly nodes: Table<Computer>
  /** By owner: the name of a Machine whose parts are half made, so that a retry leaks none. */
  readonly unfinished: Map<string, string>
  readonly signal: AbortSignal
  /** Whether the cluster's API server would answer. */
  isReachable(): boolean
  wakeIn(ms: number): void
}

type Member = KubeObject & {readonly spec?: object}

export function clusterNameOf({spec, metadata}: Member): string | undefined {
  return spec && 'clusterName' in spec ? String(spec.clusterName) : metadata.labels?.[CLUSTER_LABEL]
}

const byCluster: Index<Member> = {
  name: 'cluster',
  valuesOf: (object) => [keyText(beside(object, clusterNameOf(object) ?? ''))],
}

export function membersOf<T extends KubeObject>(table: Table<T>, cluster: Cluster): T[] {
  return table.store.find(byCluster, keyText(cluster.metadata))
}

export function referred<T extends KubeObject>(
  table: Table<T>,
  from: KubeObject,
  reference: ContractReference | undefined,
): T | undefined {
  const name = referredName(reference, table.resource)
  return name === undefined ? undefined : table.get(beside(from, name))
}

/** The kind of a template that Machines are to be made from, and that does not exist. */
export function missingTemplate(turn: Turn, owner: KubeObject, spec: MachineSpec = {}): string | undefined {
  const {infrastructureRef, bootstrap: {configRef} = {}} = spec
  if (!referred(turn.infraTemplates, owner, infrastructureRef)) return infrastructureRef?.kind
  return configRef && !referred(turn.configTemplates, owner, configRef) ? configRef.kind : undefined
}

export const clusterLabel = (cluster: Cluster): Labels => ({[CLUSTER_LABEL]: cluster.metadata.name})

/** The patch that adds an owner. A controller replaces the owners before it. */
export function ownedBy({metadata}: KubeObject, owner: OwnerReference, labels?: Labels): MergePatch {
  const owners = metadata.ownerReferences ?? []
  const isOwned = owners.some(({uid}) => uid === owner.uid)
  return {
    metadata: {labels, ownerReferences: isOwned ? undefined : [...(owner.controller ? [] : owners), owner]},
  }
}

export function adopt<T extends KubeObject>(
  table: Table<T>,
  object: T,
  cluster: Cluster,
  owner: OwnerReference,
): Promise<T> {
  return table.patch(object, ownedBy(object, owner, clusterLabel(cluster)))
}
