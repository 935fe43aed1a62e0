import {KubevirtClusters, KubevirtMachines} from '../model/capk.js'
import {CLUSTER_API_GROUP, Clusters, MachinePools, Machines} from '../model/cluster-api.js'
import {Events, Nodes, Pods, Secrets, Services} from '../model/core.js'
import {DataVolumes, VirtualMachineInstances, VirtualMachines} from '../model/kubevirt.js'
import type {Resource} from '../model/resource.js'
import {Family, type Root} from './family.js'
import {kindOf} from './kinds.js'
import type {Part, Reach} from './spread.js'

const part = (resource: Parameters<typeof kindOf>[0], selectors?: Partial<Part>): Part => ({
  kind: kindOf(resource),
  ...selectors,
})

// Owners come before what they own, so that each first list can tell what belongs.
const OF_CLUSTERS = [
  part(Clusters),
  part(KubevirtClusters),
  part({group: `controlplane.${CLUSTER_API_GROUP}`, plural: 'kubeadmcontrolplanes'}),
  part({group: CLUSTER_API_GROUP, plural: 'machinedeployments'}),
  part({group: CLUSTER_API_GROUP, plural: 'machinesets'}),
  part(MachinePools),
]
const OF_MACHINES = [
  part(Machines),
  part(KubevirtMachines),
  part({group: `bootstrap.${CLUSTER_API_GROUP}`, plural: 'kubeadmconfigs'}),
  part(Secrets, {metadataOnly: true}),
  part(Events),
]
const INFRA_OF_CLUSTERS = [part(Services), part(Events)]
const INFRA_OF_MACHINES = [
  part(VirtualMachines),
  part(VirtualMachineInstances),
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
