import type {Resource} from '../model/resource.js'
import {kindOf} from '../trace/kinds.js'
import type {Part, Reach} from '../trace/spread.js'
import {Family, type Root} from './family.js'
import {
  Clusters,
  DataVolumes,
  Events,
  Instances,
  KubeadmConfigs,
  KubeadmControlPlanes,
  KubevirtClusters,
  KubevirtMachines,
  MachineDeployments,
  MachinePools,
  MachineSets,
  Machines,
  Nodes,
  Pods,
  Secrets,
  Services,
  VirtualMachines,
} from './kinds.js'

const part = (resource: Parameters<typeof kindOf>[0], selectors?: Partial<Part>): Part => ({
  kind: kindOf(resource),
  ...selectors,
})

// Owners come before what they own, so that each first list can tell what belongs.
const OF_CLUSTERS = [
  part(Clusters),
  part(KubevirtClusters),
  part(KubeadmControlPlanes),
  part(MachineDeployments),
  part(MachineSets),
  part(MachinePools),
]
const OF_MACHINES = [
  part(Machines),
  part(KubevirtMachines),
  part(KubeadmConfigs),
  part(Secrets, {metadataOnly: true}),
  part(Events),
]
const INFRA_OF_CLUSTERS = [part(Services), part(Events)]
const INFRA_OF_MACHINES = [
  part(VirtualMachines),
  part(Instances),
  part(DataVolumes),
  part(Pods, {labelSelector: 'kubevirt.io=virt-launcher'}),
  part(Events),
]
const OF_WORKLOAD = [part(Nodes), part(Events, {fieldSelector: 'involvedObject.kind=Node'})]

export const ROOT_KINDS: readonly Resource[] = [Clusters, Machines, KubevirtClusters, KubevirtMachines]

/** Clusters and machines of one namespace, with all their relatives. */
export function relatedTo(namespace: string, roots: readonly Root[]): Reach {
  const hasCluster = roots.some(({kind}) => kind.endsWith('Cluster'))
  return {
    namespace,
    membership: new Family(namespace, roots),
    management: hasCluster ? [...OF_CLUSTERS, ...OF_MACHINES] : OF_MACHINES,
    infraOfClusters: INFRA_OF_CLUSTERS,
    infraOfMachines: INFRA_OF_MACHINES,
    workload: OF_WORKLOAD,
  }
}
