// The kinds that simulators need more of than the product does.

import {CAPK_GROUP} from '../../model/capk.js'
import {type Address, CLUSTER_API_GROUP, Clusters, type ContractReference} from '../../model/cluster-api.js'
import type {Condition, HasConditions} from '../../model/conditions.js'
import type {Node} from '../../model/core.js'
import type {
  DataVolume,
  InstanceSpec,
  TemplateMetadata,
  VirtualMachine,
  VirtualMachineInstance,
  Volume,
} from '../../model/kubevirt.js'
import type {KubeObject, Labels} from '../../model/object.js'
import {defineResource} from '../../model/resource.js'
import {BOOTSTRAP_GROUP, CONTROL_PLANE_GROUP} from '../crds/cluster-api.js'
import {SIMULATED_POOL_KIND} from '../manifests.js'

export interface Template<Spec = object> {
  readonly metadata?: TemplateMetadata
  readonly spec?: Spec
}

export interface MachineSpec {
  readonly version?: string
  readonly infrastructureRef?: ContractReference
  readonly bootstrap?: {readonly configRef?: ContractReference; readonly dataSecretName?: string}
}

/** A MachineDeployment or a MachineSet. */
export interface MachineGroup extends KubeObject {
  readonly spec: {
    readonly clusterName: string
    readonly replicas?: number
    readonly template?: Template<MachineSpec>
  }
}

export interface ControlPlane extends KubeObject {
  readonly spec: {
    readonly replicas?: number
    readonly version?: string
    readonly kubeadmConfigSpec?: object
    /** v1beta1 has the reference here, and v1beta2 under `spec`. */
    readonly machineTemplate: Template<MachineSpec> & MachineSpec
  }
}

interface BootstrapConfig extends KubeObject {
  readonly spec?: {readonly format?: string}
}

interface BootstrapTemplate extends KubeObject {
  readonly spec?: {readonly template?: Template}
}

const {versions} = Clusters
export const MachineDeployments = defineResource<MachineGroup>(
  CLUSTER_API_GROUP,
  versions,
  'MachineDeployment',
)
export const MachineSets = defineResource<MachineGroup>(CLUSTER_API_GROUP, versions, 'MachineSet')
export const ControlPlanes = defineResource<ControlPlane>(
  CONTROL_PLANE_GROUP,
  versions,
  'KubeadmControlPlane',
)
export const BootstrapConfigs = defineResource<BootstrapConfig>(BOOTSTRAP_GROUP, versions, 'KubeadmConfig')
export const BootstrapTemplates = defineResource<BootstrapTemplate>(
  BOOTSTRAP_GROUP,
  versions,
  'KubeadmConfigTemplate',
)

export interface Vm extends VirtualMachine {
  readonly spec: VirtualMachine['spec'] & {readonly dataVolumeTemplates?: readonly Template[]}
  readonly status?: VirtualMachine['status'] & {
    /** The last one that was acted on. */
    readonly runStrategy?: string
    readonly startFailure?: {
      readonly consecutiveFailCount: number
      readonly lastFailedVMIUID: string
      readonly retryAfterTimestamp: string
    }
  }
}

export interface Vmi extends KubeObject {
  readonly spec: Omit<InstanceSpec, 'volumes'> & {
    readonly nodeSelector?: Labels
    readonly volumes?: readonly (Volume & {readonly containerDisk?: {readonly image: string}})[]
  }
  readonly status?: VirtualMachineInstance['status'] & {
    /** The host of each launcher pod, by the pod's UID. */
    readonly activePods?: Labels
    readonly phaseTransitionTimestamps?: readonly {
      readonly phase: string
      readonly phaseTransitionTimestamp: string
    }[]
    readonly migrationState?: {
      readonly targetNode: string
      readonly startTimestamp: string
      readonly completed?: boolean
    }
  }
}

interface ClaimSpec {
  readonly storageClassName?: string
  readonly resources?: object
}

export interface Claim extends KubeObject {
  readonly spec: ClaimSpec
  readonly status?: {readonly phase?: string}
}

/** A Node, whole: a host's or a guest's. */
export interface Computer extends Node {
  readonly status?: Node['status'] & {
    readonly addresses?: readonly Address[]
    readonly volumesAttached?: readonly {readonly name: string}[]
  }
}

export interface Dv extends KubeObject {
  readonly spec?: {readonly storage?: ClaimSpec; readonly pvc?: ClaimSpec}
  readonly status?: Omit<NonNullable<DataVolume['status']>, 'conditions'> & {
    readonly conditions?: readonly (Condition & {readonly lastHeartbeatTime?: string})[]
  }
}

export const Vms = defineResource<Vm>('kubevirt.io', ['v1'], 'VirtualMachine')
export const Vmis = defineResource<Vmi>('kubevirt.io', ['v1'], 'VirtualMachineInstance')
export const Dvs = defineResource<Dv>('cdi.kubevirt.io', ['v1beta1'], 'DataVolume')
export const Computers = defineResource<Computer>('', ['v1'], 'Node', {namespaced: false})
export const Claims = defineResource<Claim>('', ['v1'], 'PersistentVolumeClaim')
export const StorageClasses = defineResource<KubeObject>('storage.k8s.io', ['v1'], 'StorageClass', {
  namespaced: false,
  plural: 'storageclasses',
})
export const Quotas = defineResource<KubeObject>('', ['v1'], 'ResourceQuota')
export const PoolProviders = defineResource<KubeObject & HasConditions>(
  CAPK_GROUP,
  ['v1alpha1'],
  SIMULATED_POOL_KIND,
)
