// How kinds join across the three clusters. `why`, `top`, `snapshot` and `trace --related` all walk this table.
import {isExternallyManaged, type KubevirtCluster, type KubevirtMachine} from '../model/capk.js'
import {
  type ContractReference,
  clusterNameOf,
  isControlPlaneMachine,
  type Machine,
} from '../model/cluster-api.js'
import {isTrue} from '../model/conditions.js'
import {dataVolumeNamesOf} from '../model/kubevirt.js'
import {isDeleting, type KubeObject, keyText, type Labels, ownerOf} from '../model/object.js'
import type {Index} from '../model/reader.js'
import type {Resource} from '../model/resource.js'
import {byCluster} from '../reconcilers/shared/indexes.js'
import {type Hosted, HostedClusters, NodePools, originOf} from './hypershift.js'
import * as kinds from './kinds.js'

export const DEPLOYMENT_LABEL = 'cluster.x-k8s.io/deployment-name'
const POOL_LABEL = 'cluster.x-k8s.io/pool-name'

export interface Relation<From extends KubeObject = KubeObject, To extends KubeObject = KubeObject> {
  readonly from: readonly Resource[]
  /** Left out where each reference names its own kind. */
  readonly to?: Resource<To>
  /**
   * A `part` is judged and drawn with its holder, and so is `evidence`, which is drawn only when it is amiss.
   * A `member` is judged on its own. An `owner` or `input` is only looked at, and so is `context`, which a trace leaves out.
   */
  readonly role: 'part' | 'evidence' | 'member' | 'owner' | 'input' | 'context'
  /** By default the target lies on the same cluster, in the same namespace. */
  readonly on?: 'infra' | 'workload'
  /** The targets by name, or else `where` they are filed. */
  names?(from: From): readonly (ContractReference | string | undefined)[]
  where?(from: From): readonly [index: Index<To>, value: string]
  /** Narrows the list that `where` looks in. */
  readonly labels?: Labels
  /** A target that is not there, or whose kind is not installed, is left out. */
  readonly isOptional?: true
  /** Keeps a walk from what is costly to read, until it may explain something. */
  when?(from: From): boolean
}

function relation<From extends KubeObject, To extends KubeObject = kinds.Reporter>(
  from: Resource<From> | readonly Resource<From>[],
  definition: Omit<Relation<NoInfer<From>, To>, 'from'>,
): Relation<From, To> {
  return {from: [from].flat(), ...definition}
}

function members<To extends KubeObject>(to: Resource<To>): Relation<KubeObject, To> {
  return relation<KubeObject, To>(kinds.Clusters, {
    to,
    role: 'member',
    where: ({metadata}) => [byCluster, keyText(metadata)],
  })
}

const byOwnerName: Index<KubeObject> = {
  name: 'owner name',
  valuesOf: ({metadata}) => metadata.ownerReferences?.map(({name}) => name) ?? [],
}
const byInstanceUid: Index<KubeObject> = {
  name: 'VMI',
  valuesOf: ({metadata}) => [metadata.labels?.['kubevirt.io/created-by']],
}
const byInstanceName: Index<kinds.Migration> = {name: 'VMI name', valuesOf: ({spec}) => [spec?.vmiName]}

const byHostedCluster: Index<Hosted> = {name: 'HostedCluster', valuesOf: ({spec}) => [spec?.clusterName]}

export const isUp = (object: kinds.Reporter): boolean => isTrue(object, 'Ready') && !isDeleting(object)

export function isMoving({status}: kinds.Instance): boolean {
  const {migrationState: state, evacuationNodeName} = status ?? {}
  return Boolean(evacuationNodeName || (state && !state.completed && !state.failed))
}

/** The name of the control plane's, deployment's or pool's kind and object that a Machine is part of. */
export function groupOfMachine(
  machine: Machine,
  cluster: kinds.Cluster | undefined,
): {readonly kind: string; readonly name: string} | undefined {
  const {labels = {}, ownerReferences = []} = machine.metadata
  const owner = ownerReferences.find(({kind}) => kind !== kinds.Clusters.kind)
  const {kind, name} = (isControlPlaneMachine(machine) && (cluster?.spec?.controlPlaneRef ?? owner)) || {}
  const {[DEPLOYMENT_LABEL]: deployment, [POOL_LABEL]: pool} = labels
  if (kind && name) return {kind, name}
  if (deployment) return {kind: kinds.MachineDeployments.kind, name: deployment}
  return pool ? {kind: kinds.MachinePools.kind, name: pool} : owner
}

export const RELATIONS = {
  clusterInfrastructure: relation(kinds.Clusters, {
    role: 'member',
    names: ({spec}) => [spec?.infrastructureRef],
  }),
  controlPlane: relation<kinds.Cluster, kinds.MachineGroup>(kinds.Clusters, {
    role: 'member',
    names: ({spec}) => [spec?.controlPlaneRef],
  }),
  deployments: members(kinds.MachineDeployments),
  sets: members(kinds.MachineSets),
  pools: members(kinds.MachinePools),
  healthChecks: members(kinds.MachineHealthChecks),
  machines: members(kinds.Machines),
  kubevirtClusters: members(kinds.KubevirtClusters),
  kubevirtMachines: members(kinds.KubevirtMachines),
  clusterClass: relation(kinds.Clusters, {
    to: kinds.ClusterClasses,
    role: 'evidence',
    names: ({spec}) => {
      const {classRef, class: name, classNamespace: namespace} = spec?.topology ?? {}
      return [classRef ?? {name, namespace}]
    },
  }),

  hostedCluster: relation(kinds.Clusters, {
    to: HostedClusters,
    role: 'part',
    names: (cluster) => [originOf(cluster, 'cluster')],
    isOptional: true,
  }),
  nodePools: relation<Hosted, Hosted>(HostedClusters, {
    to: NodePools,
    role: 'member',
    where: ({metadata}) => [byHostedCluster, metadata.name],
  }),
  nodePool: relation([kinds.MachineDeployments, kinds.MachineSets], {
    to: NodePools,
    role: 'part',
    // A deployment hands its annotations down to its MachineSets.
    names: (group) => (ownerOf(group, kinds.MachineDeployments) ? [] : [originOf(group, 'nodePool')]),
    isOptional: true,
  }),

  cluster: relation<KubeObject, kinds.Cluster>(
    [kinds.Machines, kinds.KubevirtMachines, kinds.MachineDeployments, kinds.MachineSets, kinds.MachinePools],
    {to: kinds.Clusters, role: 'context', names: (member) => [clusterNameOf(member)]},
  ),
  owningCluster: relation(kinds.KubevirtClusters, {
    to: kinds.Clusters,
    role: 'owner',
    names: (provider) => [ownerOf(provider, kinds.Clusters)?.name],
  }),
  service: relation(kinds.KubevirtClusters, {
    to: kinds.Services,
    role: 'part',
    on: 'infra',
    names: (provider) => [`${clusterNameOf(provider) ?? provider.metadata.name}-lb`],
    when: (provider) => !isExternallyManaged(provider),
  }),
  sshKeys: relation(kinds.KubevirtClusters, {
    to: kinds.Secrets,
    role: 'input',
    names: ({spec}: KubevirtCluster) => [spec?.sshKeys?.dataSecretName],
    when: (provider) => !isExternallyManaged(provider) && !provider.status?.ready,
  }),

  setsOfDeployment: relation(kinds.MachineDeployments, {
    to: kinds.MachineSets,
    role: 'evidence',
    where: ({metadata}) => [byOwnerName, metadata.name],
  }),
  templates: relation([kinds.MachineDeployments, kinds.MachinePools, kinds.KubeadmControlPlanes], {
    role: 'evidence',
    names: ({spec}) => [
      spec?.template?.spec?.infrastructureRef,
      spec?.template?.spec?.bootstrap?.configRef,
      spec?.machineTemplate?.spec?.infrastructureRef ?? spec?.machineTemplate?.infrastructureRef,
    ],
  }),

  bootstrapConfig: relation(kinds.Machines, {
    role: 'evidence',
    names: ({spec}) => [spec.bootstrap?.configRef],
  }),
  bootstrapData: relation(kinds.Machines, {
    to: kinds.Secrets,
    role: 'input',
    names: ({spec}) => [spec.bootstrap?.dataSecretName],
  }),
  infrastructure: relation(kinds.Machines, {role: 'part', names: ({spec}) => [spec.infrastructureRef]}),
  node: relation(kinds.Machines, {
    to: kinds.Nodes,
    role: 'part',
    on: 'workload',
    // A Node bears its KubevirtMachine's name long before the Machine refers to it.
    names: ({spec, status}) => [status?.nodeRef?.name ?? spec.infrastructureRef?.name],
    // Until then it has no Node to look for, and its cluster may have no API server to ask.
    when: ({spec, status}) => Boolean(spec.providerID || status?.nodeRef?.name),
  }),

  owningMachine: relation(kinds.KubevirtMachines, {
    to: kinds.Machines,
    role: 'owner',
    names: (provider) => [ownerOf(provider, kinds.Machines)?.name],
  }),
  vm: relation(kinds.KubevirtMachines, {
    to: kinds.VirtualMachines,
    role: 'part',
    on: 'infra',
    names: ({metadata}: KubevirtMachine) => [metadata.name],
  }),

  dataVolumes: relation(kinds.VirtualMachines, {
    to: kinds.DataVolumes,
    role: 'part',
    names: (vm) => dataVolumeNamesOf(vm),
    // CDI may collect one that has succeeded.
    isOptional: true,
  }),
  claims: relation(kinds.VirtualMachines, {
    to: kinds.Claims,
    role: 'evidence',
    names: ({spec}) =>
      spec?.template?.spec?.volumes?.map(
        (volume) => volume.persistentVolumeClaim?.claimName ?? volume.dataVolume?.name,
      ) ?? [],
    isOptional: true,
    when: (vm) => !isUp(vm),
  }),
  storageClass: relation(kinds.Claims, {
    to: kinds.StorageClasses,
    role: 'evidence',
    names: ({spec}) => [spec?.storageClassName],
    when: ({status}) => status?.phase !== 'Bound',
  }),
  instance: relation(kinds.VirtualMachines, {
    to: kinds.Instances,
    role: 'part',
    names: ({metadata}) => [metadata.name],
  }),
  launchers: relation<kinds.Instance, kinds.Pod>(kinds.Instances, {
    to: kinds.Pods,
    role: 'part',
    labels: {'kubevirt.io': 'virt-launcher'},
    where: ({metadata}) => [byInstanceUid, metadata.uid ?? ''],
    when: (instance) => !isUp(instance),
  }),
  host: relation(kinds.Instances, {
    to: kinds.Nodes,
    role: 'evidence',
    names: ({status}) => [status?.nodeName],
    isOptional: true,
    when: (instance) => !isUp(instance),
  }),
  migrations: relation(kinds.Instances, {
    to: kinds.Migrations,
    role: 'context',
    where: ({metadata}) => [byInstanceName, metadata.name],
    when: isMoving,
  }),
} as const

const outgoing = new Map<Resource, readonly Relation[]>()

export function relationsFrom(resource: Resource): readonly Relation[] {
  const known = outgoing.get(resource)
  if (known) return known
  const found = Object.values<Relation>(RELATIONS).filter(({from}) => from.includes(resource))
  outgoing.set(resource, found)
  return found
}
