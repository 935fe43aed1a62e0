import {KubevirtClusters, KubevirtMachines, KubevirtMachineTemplates} from '../../../model/capk.js'
import type {Cluster} from '../../../model/cluster-api.js'
import {
  CLUSTER_API_GROUP,
  CLUSTER_LABEL,
  Clusters,
  type ContractReference,
  isV1beta1,
  legacyStatus,
  MachinePools,
  Machines,
  referredName,
  standardConditions,
  versionedStatus,
} from '../../../model/cluster-api.js'
import {
  type Condition,
  conditionOf,
  fails,
  type HasConditions,
  holds,
  setConditions,
} from '../../../model/conditions.js'
import {Nodes, Secrets} from '../../../model/core.js'
import type {MergePatch} from '../../../model/merge-patch.js'
import {beside, type KubeObject, keyText, type Labels, type OwnerReference} from '../../../model/object.js'
import type {Index} from '../../../model/reader.js'
import {
  BootstrapConfigs,
  BootstrapTemplates,
  ControlPlanes,
  MachineDeployments,
  MachineSets,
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
  readonly workload?: Workload
  /** By owner: the name of a Machine whose parts are half made, so that a retry leaks none. */
  readonly unfinished: Map<string, string>
  readonly signal: AbortSignal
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

export async function nodeNamed({workload}: Turn, name: string | undefined) {
  return name === undefined ? undefined : (await workload?.site.table(Nodes))?.get({name})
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

export function verdict(type: string, isTrue: boolean, reasonIfNot: string): Condition {
  return isTrue ? holds(type) : fails(type, reasonIfNot)
}

/** A provider object's `Ready`, under the name that its owner gives it. */
export function infrastructureCondition(provider: HasConditions | undefined, isReady: boolean): Condition {
  const ready = conditionOf(provider, 'Ready')
  const type = 'InfrastructureReady'
  // In v1beta2 a true condition reads as provisioned, so it waits for that.
  return ready && ready.status !== 'True'
    ? {...ready, type}
    : verdict(type, isReady, 'WaitingForInfrastructure')
}

/** The model tells versions apart in the core group only. The kubeadm kinds follow the same layout. */
export function asCoreKind(object: KubeObject): KubeObject {
  return {...object, apiVersion: object.apiVersion?.replace(/^.*\//, `${CLUSTER_API_GROUP}/`)}
}

interface StatusParts {
  readonly conditions: readonly Condition[]
  /** Flags that never revert: `[v1beta1's name, v1beta2's name, whether it is reached]`. */
  readonly latches?: readonly (readonly [string, string, boolean])[]
  readonly legacy?: MergePatch
}

/** Puts each part of a status where the object's API version keeps it, beside what others wrote. */
export function statusFor(object: KubeObject, {conditions, latches = [], legacy}: StatusParts): MergePatch {
  const owner = asCoreKind(object)
  const now = new Date()
  const old = setConditions(legacyStatus(owner).conditions, conditions, {shape: 'old', owner, now})
  const standard = setConditions(standardConditions(owner), conditions, {shape: 'new', owner, now})
  const reached = latches.filter(([, , isReached]) => isReached)
  const flags = Object.fromEntries(reached.map((names) => [names[isV1beta1(owner) ? 0 : 1], true]))
  return {
    ...versionedStatus(owner, {...legacy, conditions: old}, standard),
    ...(isV1beta1(owner) ? flags : {initialization: flags}),
    observedGeneration: owner.metadata.generation,
  }
}
