import {CAPK_GROUP} from '../model/capk.js'
import {CLUSTER_API_GROUP} from '../model/cluster-api.js'
import type {AnyObject, ObjectKey} from '../model/object.js'
import {BOOTSTRAP_GROUP, type ClusterApiVersion, CONTROL_PLANE_GROUP} from './crds/cluster-api.js'
import {HOSTED_CONTROL_PLANE_KIND} from './crds/kamaji.js'
import {type Fault, staging} from './faults.js'
import {type Access, kubeconfigText} from './kubeconfig.js'

/** Where upstream's external-infra template looks for the infra cluster's kubeconfig. */
export const INFRA_SECRET = {namespace: 'capk-system', name: 'external-infra-kubeconfig'}
/** Where that kubeconfig puts VMs. */
export const INFRA_NAMESPACE = 'tenants'
/** A made-up provider's kind. The simulators run the pools that refer to it, and no others. */
export const SIMULATED_POOL_KIND = 'SandboxMachinePool'
const KUBERNETES_VERSION = 'v1.34.1'

export interface ClusterDesign {
  readonly name: string
  readonly namespace?: string
  readonly version?: ClusterApiVersion
  readonly controlPlanes?: number
  /** Runs the control plane as a pod of the management cluster, in place of VMs. */
  readonly hosted?: boolean
  readonly workers?: number
  /** Adds a MachinePool with so many Nodes, which have no VMs. */
  readonly pooled?: number
  /** Keeps the workers' VMs on one host, such as `host-3`. */
  readonly workerHost?: string
  /** Puts the VMs on the management cluster. */
  readonly central?: boolean
  readonly serviceType?: 'ClusterIP' | 'LoadBalancer'
  /** Boots from an imported volume. */
  readonly persistent?: boolean
  readonly checkStrategy?: 'ssh' | 'none'
  readonly faults?: {readonly [Part in 'controlPlane' | 'workers' | 'service']?: readonly Fault[]}
}

export function infraSecret(access: Access, key: ObjectKey = INFRA_SECRET): AnyObject {
  const stringData = {kubeconfig: kubeconfigText(access), namespace: access.namespace ?? INFRA_NAMESPACE}
  return {apiVersion: 'v1', kind: 'Secret', metadata: key, stringData}
}

const faulty = (faults: readonly Fault[] | undefined) => faults && {annotations: staging(...faults)}

function machineTemplateSpec(
  {persistent, checkStrategy}: ClusterDesign,
  faults: readonly Fault[] | undefined,
  host?: string,
): object {
  const image = `localhost/node:${KUBERNETES_VERSION}`
  const dataVolume = {
    metadata: {name: 'root'},
    spec: {
      source: {registry: {url: `docker://${image}`}},
      storage: {resources: {requests: {storage: '20Gi'}}},
    },
  }
  const instance = {
    domain: {
      cpu: {cores: 2},
      memory: {guest: '4Gi'},
      devices: {disks: [{name: 'root', disk: {bus: 'virtio'}}]},
    },
    evictionStrategy: 'External',
    nodeSelector: host && {'kubernetes.io/hostname': host},
    volumes: [{name: 'root', ...(persistent ? {dataVolume: {name: 'root'}} : {containerDisk: {image}})}],
  }
  const vm = {
    runStrategy: 'Always',
    dataVolumeTemplates: persistent ? [dataVolume] : undefined,
    template: {spec: instance},
  }
  const spec = {
    virtualMachineBootstrapCheck: checkStrategy && {checkStrategy},
    virtualMachineTemplate: {metadata: faulty(faults), spec: vm},
  }
  return {template: {spec}}
}

/** A cluster as its user would write it, with the Cluster first. Upstream's CRDs accept it too. */
export function clusterManifests(design: ClusterDesign): AnyObject[] {
  const {name, namespace = 'default', version = 'v1beta2', controlPlanes = 1, workers = 1, faults} = design
  const isOld = version === 'v1beta1'
  const object = (group: string, kind: string, suffix: string, spec: object) => ({
    apiVersion: `${group}/${group === CAPK_GROUP || kind === HOSTED_CONTROL_PLANE_KIND ? 'v1alpha1' : version}`,
    kind,
    metadata: {namespace, name: name + suffix},
    spec,
  })
  const refer = ({apiVersion, kind, metadata}: ReturnType<typeof object>): object =>
    isOld ? {apiVersion, kind, ...metadata} : {apiGroup: apiVersion.split('/')[0], kind, name: metadata.name}

  const provider = object(CAPK_GROUP, 'KubevirtCluster', '', {
    controlPlaneServiceTemplate: {
      metadata: faulty(faults?.service),
      spec: {type: design.serviceType ?? 'ClusterIP'},
    },
    infraClusterSecretRef: design.central ? undefined : {apiVersion: 'v1', kind: 'Secret', ...INFRA_SECRET},
  })
  const kubeadm = {format: 'cloud-config'}
  const controlPlaneTemplate = object(
    CAPK_GROUP,
    'KubevirtMachineTemplate',
    '-cp',
    machineTemplateSpec(design, faults?.controlPlane),
  )
  const infrastructureRef = refer(controlPlaneTemplate)
  const controlPlane = object(CONTROL_PLANE_GROUP, 'KubeadmControlPlane', '-cp', {
    replicas: controlPlanes,
    version: KUBERNETES_VERSION,
    kubeadmConfigSpec: kubeadm,
    machineTemplate: isOld ? {infrastructureRef} : {spec: {infrastructureRef}},
  })
  const workerTemplate = object(
    CAPK_GROUP,
    'KubevirtMachineTemplate',
    '-md',
    machineTemplateSpec(design, faults?.workers, design.workerHost),
  )
  const configTemplate = object(BOOTSTRAP_GROUP, 'KubeadmConfigTemplate', '-md', {template: {spec: kubeadm}})
  const labels = {'cluster.x-k8s.io/deployment-name': `${name}-md`}
  const deployment = object(CLUSTER_API_GROUP, 'MachineDeployment', '-md', {
    clusterName: name,
    replicas: workers,
    selector: {matchLabels: labels},
    template: {
      metadata: {labels},
      spec: {
        clusterName: name,
        version: KUBERNETES_VERSION,
        infrastructureRef: refer(workerTemplate),
        bootstrap: {configRef: refer(configTemplate)},
      },
    },
  })
  const poolProvider = object(CAPK_GROUP, SIMULATED_POOL_KIND, '-pool', {})
  const pool = object(CLUSTER_API_GROUP, 'MachinePool', '-pool', {
    clusterName: name,
    replicas: design.pooled,
    template: {
      spec: {
        clusterName: name,
        version: KUBERNETES_VERSION,
        infrastructureRef: refer(poolProvider),
        bootstrap: {dataSecretName: `${name}-pool`},
      },
    },
  })
  const hosted = object(CONTROL_PLANE_GROUP, HOSTED_CONTROL_PLANE_KIND, '', {
    replicas: 1,
    version: KUBERNETES_VERSION,
  })
  const annotations = {'cluster.x-k8s.io/managed-by': 'kamaji'}
  const cluster = object(CLUSTER_API_GROUP, 'Cluster', '', {
    infrastructureRef: refer(provider),
    controlPlaneRef: refer(design.hosted ? hosted : controlPlane),
  })
  return [
    cluster,
    ...(design.hosted
      ? [{...provider, metadata: {...provider.metadata, annotations}}, hosted]
      : [provider, controlPlaneTemplate, controlPlane]),
    ...(workers > 0 ? [workerTemplate, configTemplate, deployment] : []),
    ...(design.pooled === undefined ? [] : [poolProvider, pool]),
  ]
}
