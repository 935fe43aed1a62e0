import type {Address, Endpoint} from './cluster-api.js'
import type {Condition} from './conditions.js'
import type {ObjectReference} from './core.js'
import type {TemplateMetadata, VirtualMachineSpec} from './kubevirt.js'
import type {KubeObject, ObjectKey} from './object.js'
import {defineResource} from './resource.js'

export const CAPK_GROUP = 'infrastructure.cluster.x-k8s.io'
export const CLUSTER_FINALIZER = 'kubevirtcluster.infrastructure.cluster.x-k8s.io'
export const MACHINE_FINALIZER = 'kubevirtmachine.infrastructure.cluster.x-k8s.io'
export const ROLE_LABEL = 'cluster.x-k8s.io/role'
export const MACHINE_NAME_LABEL = 'capk.cluster.x-k8s.io/kubevirt-machine-name'
export const MACHINE_NAMESPACE_LABEL = 'capk.cluster.x-k8s.io/kubevirt-machine-namespace'
export const API_SERVER_PORT = 6443

interface ProviderStatus {
  readonly ready?: boolean
  readonly initialization?: {readonly provisioned?: boolean}
  readonly conditions?: readonly Condition[]
}

export interface KubevirtCluster extends KubeObject {
  readonly spec?: {
    readonly controlPlaneEndpoint?: Endpoint
    readonly controlPlaneServiceTemplate?: {
      readonly metadata?: TemplateMetadata
      readonly spec?: {readonly type?: string}
    }
    readonly infraClusterSecretRef?: ObjectReference
    readonly sshKeys?: {readonly dataSecretName?: string; readonly configRef?: ObjectReference}
  }
  readonly status?: ProviderStatus
}

export interface KubevirtMachineSpec {
  readonly providerID?: string
  readonly infraClusterSecretRef?: ObjectReference
  readonly virtualMachineBootstrapCheck?: {readonly checkStrategy?: 'none' | 'ssh'}
  readonly virtualMachineTemplate?: {readonly metadata?: TemplateMetadata; readonly spec?: VirtualMachineSpec}
}

export interface KubevirtMachine extends KubeObject {
  readonly spec?: KubevirtMachineSpec
  readonly status?: ProviderStatus & {
    readonly addresses?: readonly Address[]
    readonly nodeupdated?: boolean
    readonly failureReason?: string
    readonly failureMessage?: string
  }
}

export interface KubevirtMachineTemplate extends KubeObject {
  readonly spec?: {readonly template?: {readonly spec?: KubevirtMachineSpec}}
  readonly status?: {readonly capacity?: Readonly<Record<string, string | number>>}
}

export const KubevirtClusters = defineResource<KubevirtCluster>(CAPK_GROUP, ['v1alpha1'], 'KubevirtCluster')
export const KubevirtMachines = defineResource<KubevirtMachine>(CAPK_GROUP, ['v1alpha1'], 'KubevirtMachine')
export const KubevirtMachineTemplates = defineResource<KubevirtMachineTemplate>(
  CAPK_GROUP,
  ['v1alpha1'],
  'KubevirtMachineTemplate',
)

export function isExternallyManaged(cluster: KubevirtCluster): boolean {
  return cluster.metadata.annotations?.['cluster.x-k8s.io/managed-by'] !== undefined
}

export function serviceName(clusterName: string): string {
  return `${clusterName}-lb`
}

export function serviceKey(cluster: KubevirtCluster, clusterName: string, infraNamespace: string): ObjectKey {
  const namespace = cluster.spec?.controlPlaneServiceTemplate?.metadata?.namespace || infraNamespace
  return {namespace, name: serviceName(clusterName)}
}

export function vmKey(machine: KubevirtMachine, infraNamespace: string): ObjectKey {
  const namespace = machine.spec?.virtualMachineTemplate?.metadata?.namespace || infraNamespace
  return {namespace, name: machine.metadata.name}
}

export const USER_DATA_SUFFIX = '-userdata'
