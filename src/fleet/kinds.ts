// The kinds of a fleet, with the fields that a diagnosis reads and no reconciler does.
import type {V1LabelSelector} from '@kubernetes/client-node'
import {KubevirtClusters, KubevirtMachines, KubevirtMachineTemplates} from '../model/capk.js'
import * as clusterApi from '../model/cluster-api.js'
import type {Condition} from '../model/conditions.js'
import * as core from '../model/core.js'
import * as kubevirt from '../model/kubevirt.js'
import type {ControllerDeployment} from '../model/lease-scope.js'
import type {KubeObject} from '../model/object.js'
import {defineResource, type Resource} from '../model/resource.js'

export {KubevirtClusters, KubevirtMachines}

const {CLUSTER_API_GROUP} = clusterApi
const {versions} = clusterApi.Clusters

type Reference = clusterApi.ContractReference
type Ranges = {readonly cidrBlocks?: readonly string[]}

/** What Cluster API's contracts let any provider report. */
export interface Reporter extends KubeObject {
  readonly status?: {
    readonly phase?: string
    readonly ready?: boolean
    readonly failureMessage?: string
    readonly conditions?: readonly Condition[]
  }
}

export type Cluster = clusterApi.Cluster & {
  readonly spec?: {
    readonly clusterNetwork?: {readonly pods?: Ranges; readonly services?: Ranges}
    readonly topology?: {
      readonly class?: string
      readonly classNamespace?: string
      readonly classRef?: {readonly name: string; readonly namespace?: string}
    }
  }
  readonly status?: {readonly controlPlaneReady?: boolean}
}

/** A MachineDeployment, MachineSet or MachinePool, or any provider's control plane. */
export interface MachineGroup extends Reporter {
  readonly spec?: {
    readonly clusterName?: string
    readonly replicas?: number
    readonly paused?: boolean
    readonly version?: string
    readonly providerIDList?: readonly string[]
    readonly template?: {readonly spec?: Partial<clusterApi.Machine['spec']>}
    readonly infrastructureTemplate?: Reference
    readonly machineTemplate?: {
      readonly infrastructureRef?: Reference
      readonly spec?: {readonly infrastructureRef?: Reference}
    }
    readonly kubeadmConfigSpec?: {
      readonly clusterConfiguration?: {readonly etcd?: {readonly external?: object}}
    }
  }
  readonly status?: Reporter['status'] & {
    readonly replicas?: number
    readonly readyReplicas?: number
    readonly upToDateReplicas?: number
    readonly updatedReplicas?: number
    readonly version?: string
  }
}

export interface DrainRule extends KubeObject {
  readonly spec?: {
    readonly drain?: {readonly behavior?: string; readonly order?: number}
    readonly machines?: readonly {
      readonly selector?: V1LabelSelector
      readonly clusterSelector?: V1LabelSelector
    }[]
    readonly pods?: readonly {
      readonly selector?: V1LabelSelector
      readonly namespaceSelector?: V1LabelSelector
    }[]
  }
}

export type VirtualMachine = kubevirt.VirtualMachine & {
  readonly status?: {
    readonly startFailure?: {
      readonly consecutiveFailCount?: number
      readonly lastFailedVMIUID?: string
      readonly retryAfterTimestamp?: string
    }
  }
}

interface MigrationState {
  readonly startTimestamp?: string
  readonly endTimestamp?: string
  readonly completed?: boolean
  readonly failed?: boolean
  readonly failureReason?: string
  readonly targetNode?: string
}

export type Instance = kubevirt.VirtualMachineInstance & {
  readonly status?: {
    readonly reason?: string
    readonly migrationState?: MigrationState
    readonly phaseTransitionTimestamps?: readonly {readonly phaseTransitionTimestamp?: string}[]
  }
}

export interface Migration extends KubeObject {
  readonly spec?: {readonly vmiName?: string}
  readonly status?: {readonly phase?: string; readonly migrationState?: MigrationState}
}

export interface Claim extends Reporter {
  readonly spec?: {readonly storageClassName?: string}
}

interface ContainerState {
  readonly waiting?: {readonly reason?: string; readonly message?: string}
  readonly terminated?: {readonly reason?: string; readonly message?: string; readonly exitCode?: number}
}

export interface ContainerStatus {
  readonly name: string
  readonly state?: ContainerState
  readonly lastState?: ContainerState
}

export interface Pod extends KubeObject {
  readonly spec?: {readonly nodeName?: string} & {
    readonly [containers in 'containers' | 'initContainers']?: readonly {readonly name: string}[]
  }
  readonly status?: Reporter['status'] & {
    readonly [statuses in 'containerStatuses' | 'initContainerStatuses']?: readonly ContainerStatus[]
  }
}

export type Node = core.Node & {
  readonly spec?: {readonly podCIDR?: string; readonly podCIDRs?: readonly string[]}
  readonly status?: {
    readonly addresses?: readonly clusterApi.Address[]
    readonly volumesAttached?: readonly {readonly name: string}[]
  }
}

export type Event = core.Event & {
  readonly series?: {readonly count?: number; readonly lastObservedTime?: string}
}

export interface Budget extends KubeObject {
  readonly spec?: {readonly selector?: V1LabelSelector}
  readonly status?: {
    readonly disruptionsAllowed?: number
    readonly currentHealthy?: number
    readonly desiredHealthy?: number
  }
}

export interface Deployment extends KubeObject {
  readonly spec?: ControllerDeployment['spec'] & {
    readonly replicas?: number
    readonly selector?: V1LabelSelector
  }
  readonly status?: Reporter['status'] & {readonly availableReplicas?: number}
}

const ofClusterApi = <T extends KubeObject>(kind: string, rest?: Partial<Resource<T>>): Resource<T> =>
  defineResource(CLUSTER_API_GROUP, versions, kind, rest)

export const Clusters = clusterApi.Clusters as Resource<Cluster>
export const {Machines} = clusterApi
export const MachinePools = clusterApi.MachinePools as Resource<MachineGroup>
export const MachineDeployments = ofClusterApi<MachineGroup>('MachineDeployment')
export const MachineSets = ofClusterApi<MachineGroup>('MachineSet')
export const MachineHealthChecks = ofClusterApi<Reporter>('MachineHealthCheck')
export const MachineDrainRules = ofClusterApi<DrainRule>('MachineDrainRule')
export const ClusterClasses = ofClusterApi<Reporter>('ClusterClass', {plural: 'clusterclasses'})
export const KubeadmControlPlanes = defineResource<MachineGroup>(
  `controlplane.${CLUSTER_API_GROUP}`,
  versions,
  'KubeadmControlPlane',
)
export const KubeadmConfigs = defineResource<Reporter>(
  `bootstrap.${CLUSTER_API_GROUP}`,
  versions,
  'KubeadmConfig',
)

export const VirtualMachines = kubevirt.VirtualMachines as Resource<VirtualMachine>
export const Instances = kubevirt.VirtualMachineInstances as Resource<Instance>
export const {DataVolumes} = kubevirt
export const Migrations = defineResource<Migration>('kubevirt.io', ['v1'], 'VirtualMachineInstanceMigration')

export const {Leases, Namespaces, Secrets, Services} = core
export const Nodes = core.Nodes as Resource<Node>
export const Pods = core.Pods as Resource<Pod>
export const Events = core.Events as Resource<Event>
export const Deployments = core.Deployments as Resource<Deployment>
export const Claims = defineResource<Claim>('', ['v1'], 'PersistentVolumeClaim')
export const ResourceQuotas = defineResource('', ['v1'], 'ResourceQuota')
export const Budgets = defineResource<Budget>('policy', ['v1'], 'PodDisruptionBudget')
export const StorageClasses = defineResource('storage.k8s.io', ['v1'], 'StorageClass', {
  plural: 'storageclasses',
  namespaced: false,
})

/** The kinds that a reference may name, and that need no discovery to be read. */
export const REFERRED_KINDS: readonly Resource[] = [
  Clusters,
  Machines,
  KubevirtClusters,
  KubevirtMachines,
  KubevirtMachineTemplates,
  KubeadmControlPlanes,
  KubeadmConfigs,
]
