// The kinds, and the fields, that explaining needs and reconciling does not.
import type {V1LabelSelector} from '@kubernetes/client-node'
import {CLUSTER_API_GROUP, Clusters} from '../model/cluster-api.js'
import type {Condition} from '../model/conditions.js'
import type {Pod} from '../model/core.js'
import type {KubeObject} from '../model/object.js'
import {defineResource} from '../model/resource.js'

/** A MachineDeployment, or any provider's control plane. */
export interface MachineGroup extends KubeObject {
  readonly spec?: {readonly clusterName?: string; readonly replicas?: number; readonly paused?: boolean}
  readonly status?: {readonly phase?: string; readonly conditions?: readonly Condition[]}
}

export const MachineDeployments = defineResource<MachineGroup>(
  CLUSTER_API_GROUP,
  Clusters.versions,
  'MachineDeployment',
)

export const KubeadmControlPlanes = defineResource<MachineGroup>(
  `controlplane.${CLUSTER_API_GROUP}`,
  Clusters.versions,
  'KubeadmControlPlane',
)

export interface Budget extends KubeObject {
  readonly spec?: {readonly selector?: V1LabelSelector}
  readonly status?: {
    readonly disruptionsAllowed?: number
    readonly currentHealthy?: number
    readonly desiredHealthy?: number
    readonly conditions?: readonly Condition[]
  }
}

export const Budgets = defineResource<Budget>('policy', ['v1'], 'PodDisruptionBudget')

interface ContainerStatus {
  readonly name: string
  readonly state?: {readonly waiting?: {readonly reason?: string; readonly message?: string}}
}

export interface Launcher extends Pod {
  readonly status?: Pod['status'] & {
    readonly containerStatuses?: readonly ContainerStatus[]
    readonly initContainerStatuses?: readonly ContainerStatus[]
  }
}
