import type {KubevirtCluster, KubevirtMachine} from '../../model/capk.js'
import {clusterNameOf, type Machine} from '../../model/cluster-api.js'
import {infraRef, type WorkloadRef} from '../../model/cluster-ref.js'
import type {Node} from '../../model/core.js'
import {beside, type KubeObject, keyText} from '../../model/object.js'
import type {Index} from '../../model/reader.js'

/** An index value for a name in an object's own namespace. */
export function within(object: KubeObject, name: string | undefined): string {
  return name ? keyText(beside(object, name)) : ''
}

/** An index value for a name or ID that means something only within one workload cluster. */
export function inCluster(cluster: WorkloadRef['cluster'], value: string | undefined): string {
  return value ? `${keyText(cluster)} ${value}` : ''
}

export const byName: Index<KubeObject> = {name: 'name', valuesOf: ({metadata}) => [metadata.name]}

export const byCluster: Index<KubeObject> = {
  name: 'cluster',
  valuesOf: (object) => [within(object, clusterNameOf(object))],
}

export const byInfraSecret: Index<KubevirtCluster | KubevirtMachine> = {
  name: 'infra Secret',
  valuesOf(object) {
    const {secret} = infraRef(object, object.spec?.infraClusterSecretRef)
    return secret ? [keyText(secret)] : []
  },
}

export const byKeySecret: Index<KubevirtCluster> = {
  name: 'SSH key Secret',
  valuesOf: (cluster) => [within(cluster, cluster.spec?.sshKeys?.dataSecretName)],
}

/** Not by namespace: user data on an infra cluster bears only this name. */
export const byBootstrapSecret: Index<Machine> = {
  name: 'bootstrap Secret',
  valuesOf: ({spec}) => [spec.bootstrap?.dataSecretName],
}

export const byProviderId: Index<Node> = {name: 'provider ID', valuesOf: ({spec}) => [spec?.providerID]}
