import {type Held, ownChanges, type Trigger, trigger} from '../../engine/trigger.js'
import {type KubevirtCluster, KubevirtClusters, KubevirtMachines, USER_DATA_SUFFIX} from '../../model/capk.js'
import {clusterNameOf, type Machine, Machines, referredName} from '../../model/cluster-api.js'
import {type Node, Nodes, Secrets} from '../../model/core.js'
import {type DataVolume, DataVolumes, VirtualMachineInstances, VirtualMachines} from '../../model/kubevirt.js'
import {beside, type KubeObject, keyOf, keyText, type ObjectKey, ownerOf} from '../../model/object.js'
import type {Index} from '../../model/reader.js'
import {byBootstrapSecret, byCluster, byInfraSecret, byKeySecret, byName, within} from '../shared/indexes.js'
import {changeOf, clusterChanges, kubeconfigChanges, type Members} from '../shared/triggers.js'

const byOwner: Index<KubeObject> = {
  name: 'owner Machine',
  valuesOf: (machine) => [within(machine, ownerOf(machine, Machines)?.name)],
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

const bootstrappedBy = (secretName: string, memory: Held): Machine[] =>
  memory.held(Machines, [byBootstrapSecret, secretName])

export const machineTriggers: readonly Trigger[] = [
  ownChanges(KubevirtMachines),
  trigger<Machine>({
    role: 'management',
    resource: Machines,
    filter: changeOf('labels, bootstrap data or deletion', ({metadata, spec}) => [
      metadata.labels,
      spec.bootstrap,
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
    keys: ({metadata}, memory) =>
      bootstrappedBy(metadata.name, memory)
        .filter((machine) => machine.metadata.namespace === metadata.namespace)
        .flatMap((machine) => infrastructureOf(machine, memory)),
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
      keys: ({metadata}, memory) => named(metadata.name, memory),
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
    keys: ({metadata: {name}}, memory) =>
      name.endsWith(USER_DATA_SUFFIX)
        ? bootstrappedBy(name.slice(0, -USER_DATA_SUFFIX.length), memory).flatMap((machine) =>
            infrastructureOf(machine, memory),
          )
        : [],
  }),
  trigger<Node>({
    role: 'workload',
    resource: Nodes,
    filter: changeOf('provider ID or cordon', ({spec}) => [spec?.providerID, spec?.unschedulable]),
    via: byName.name,
    keys: ({metadata}, memory, cluster) =>
      named(metadata.name, memory).filter(
        ({namespace}) => cluster.role === 'workload' && namespace === cluster.cluster.namespace,
      ),
  }),
]
