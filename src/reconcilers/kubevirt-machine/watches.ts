import {type Held, ownChanges, type Trigger, trigger} from '../../engine/trigger.js'
import {OWNER_ANNOTATION} from '../../model/annotations.js'
import {
  type KubevirtCluster,
  KubevirtClusters,
  type KubevirtMachine,
  KubevirtMachines,
  MACHINE_NAMESPACE_LABEL,
  USER_DATA_SUFFIX,
} from '../../model/capk.js'
import {clusterNameOf, type Machine, Machines, referredName} from '../../model/cluster-api.js'
import type {WorkloadRef} from '../../model/cluster-ref.js'
import {conditionOf} from '../../model/conditions.js'
import {type Node, Nodes, Secrets} from '../../model/core.js'
import {type DataVolume, DataVolumes, VirtualMachineInstances, VirtualMachines} from '../../model/kubevirt.js'
import {beside, type KubeObject, keyOf, keyText, type ObjectKey, ownerOf} from '../../model/object.js'
import type {Index} from '../../model/reader.js'
import {byBootstrapSecret, byCluster, byInfraSecret, byKeySecret, byName, within} from '../shared/indexes.js'
import {changeOf, clusterChanges, kubeconfigChanges, type Members} from '../shared/triggers.js'
import {VM_CREATE_FAILED, VM_PROVISIONED} from './machine-plan.js'

const byOwner: Index<KubeObject> = {
  name: 'owner Machine',
  valuesOf: (machine) => [within(machine, ownerOf(machine, Machines)?.name)],
}

const byKey: Index<KubeObject> = {name: 'key', valuesOf: ({metadata}) => [keyText(metadata)]}

const byOwnBootstrapSecret: Index<Machine> = {
  name: 'own bootstrap Secret',
  valuesOf: (machine) => [within(machine, machine.spec.bootstrap?.dataSecretName)],
}

const byOwnProviderId: Index<KubevirtMachine> = {
  name: 'own provider ID',
  valuesOf: ({metadata, spec}) => [spec?.providerID && `${metadata.namespace} ${spec.providerID}`],
}

const byNodeRef: Index<Machine> = {
  name: 'nodeRef',
  valuesOf(machine) {
    const name = machine.status?.nodeRef?.name
    return [name && `${within(machine, machine.spec.clusterName)} ${name}`]
  },
}

const byRefusal: Index<KubevirtMachine> = {
  name: 'refusal',
  valuesOf: (machine) =>
    conditionOf(machine, VM_PROVISIONED)?.reason === VM_CREATE_FAILED ? [VM_CREATE_FAILED] : [],
}

function infrastructureOf(machine: Machine, memory: Held): ObjectKey[] {
  const name = referredName(machine.spec.infrastructureRef, KubevirtMachines)
  return name
    ? [beside(machine, name)]
    : memory.held(KubevirtMachines, [byOwner, keyText(machine.metadata)]).map(keyOf)
}

/** By way of the Machines, whose names need not be those of their KubevirtMachines. */
const members: Members = (cluster, memory) =>
  memory.held<Machine>(Machines, [byCluster, cluster]).flatMap((machine) => infrastructureOf(machine, memory))

const machinesOf = (cluster: KubevirtCluster, memory: Held): readonly ObjectKey[] =>
  members(within(cluster, clusterNameOf(cluster)), memory)

const named = (name: string | undefined, memory: Held): ObjectKey[] =>
  memory.held(KubevirtMachines, [byName, name ?? '']).map(keyOf)

function namedIn(namespace: string | undefined, name: string, memory: Held): ObjectKey[] {
  return memory.held(KubevirtMachines, [byKey, keyText({namespace, name})]).map(keyOf)
}

function hostsOf({metadata: {name}, spec}: Node, {cluster}: WorkloadRef, memory: Held): ObjectKey[] {
  const {namespace} = cluster
  return [
    ...namedIn(namespace, name, memory),
    ...memory.held(KubevirtMachines, [byOwnProviderId, `${namespace} ${spec?.providerID}`]).map(keyOf),
    ...memory
      .held(Machines, [byNodeRef, `${keyText(cluster)} ${name}`])
      .flatMap((machine) => infrastructureOf(machine, memory)),
  ]
}

function bootstrappedBy(secret: ObjectKey, memory: Held): ObjectKey[] {
  const machines =
    secret.namespace === undefined
      ? memory.held(Machines, [byBootstrapSecret, secret.name])
      : memory.held(Machines, [byOwnBootstrapSecret, keyText(secret)])
  return machines.flatMap((machine) => infrastructureOf(machine, memory))
}

/** What is marked as one tenant's matters to another only if that has been refused the same name. */
function soleTenant(namespace: string | undefined, memory: Held): string | undefined {
  return memory.held(KubevirtMachines, [byRefusal, VM_CREATE_FAILED]).length === 0 ? namespace : undefined
}

export const machineTriggers: readonly Trigger[] = [
  ownChanges(KubevirtMachines),
  trigger<Machine>({
    role: 'management',
    resource: Machines,
    filter: changeOf('labels, bootstrap data, Node or deletion', ({metadata, spec, status}) => [
      metadata.labels,
      spec.bootstrap,
      spec.infrastructureRef,
      status?.nodeRef?.name,
      metadata.deletionTimestamp,
    ]),
    via: 'infrastructureRef',
    keys: infrastructureOf,
  }),
  clusterChanges(members),
  trigger<KubevirtCluster>({
    role: 'management',
    resource: KubevirtClusters,
    filter: changeOf('spec or annotations', ({metadata, spec}) => [metadata.annotations, spec]),
    via: byCluster.name,
    keys: machinesOf,
  }),
  kubeconfigChanges(members),
  trigger({
    role: 'management',
    resource: Secrets,
    via: byBootstrapSecret.name,
    keys: ({metadata}, memory) => bootstrappedBy(metadata, memory),
  }),
  ...[byKeySecret, byInfraSecret].map((index) =>
    trigger({
      role: 'management',
      resource: Secrets,
      via: `the cluster's ${index.name}`,
      keys: ({metadata}, memory) =>
        memory
          .held(KubevirtClusters, [index, keyText(metadata)])
          .flatMap((cluster) => machinesOf(cluster, memory)),
    }),
  ),
  trigger({
    role: 'management',
    resource: Secrets,
    via: byInfraSecret.name,
    keys: ({metadata}, memory) =>
      memory.held(KubevirtMachines, [byInfraSecret, keyText(metadata)]).map(keyOf),
  }),
  ...[VirtualMachines, VirtualMachineInstances].map((resource) =>
    trigger<KubeObject>({
      role: 'infra',
      resource,
      via: byName.name,
      keys({metadata: {name, labels}}, memory) {
        const namespace = soleTenant(labels?.[MACHINE_NAMESPACE_LABEL], memory)
        const owners = namespace ? namedIn(namespace, name, memory) : []
        return owners.length > 0 ? owners : named(name, memory)
      },
    }),
  ),
  trigger({
    role: 'infra',
    resource: DataVolumes,
    filter: changeOf<DataVolume>('phase or conditions', ({status}) => [
      status?.phase,
      status?.conditions?.map(({status, reason, message}) => [status, reason, message]),
    ]),
    via: 'owner VM',
    keys: (volume, memory) => named(ownerOf(volume, VirtualMachines)?.name, memory),
  }),
  trigger({
    role: 'infra',
    resource: Secrets,
    via: 'user data',
    keys({metadata: {name, annotations}}, memory) {
      if (!name.endsWith(USER_DATA_SUFFIX)) return []
      const namespace = soleTenant(annotations?.[OWNER_ANNOTATION]?.split('/')[0], memory)
      return bootstrappedBy({namespace, name: name.slice(0, -USER_DATA_SUFFIX.length)}, memory)
    },
  }),
  trigger<Node>({
    role: 'workload',
    resource: Nodes,
    filter: changeOf('provider ID, cordon or readiness', (node) => [
      node.spec?.providerID,
      node.spec?.unschedulable,
      conditionOf(node, 'Ready')?.status,
      node.status?.nodeInfo?.bootID,
    ]),
    via: 'name, provider ID or nodeRef',
    keys: (node, memory, cluster) => (cluster.role === 'workload' ? hostsOf(node, cluster, memory) : []),
  }),
]
