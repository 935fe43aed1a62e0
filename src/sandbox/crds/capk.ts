import {CAPK_GROUP} from '../../model/capk.js'
import type {ConditionShape} from '../../model/conditions.js'
import type {CustomResourceDefinition} from '../../model/core.js'
import {SIMULATED_POOL_KIND} from '../manifests.js'
import {
  addresses,
  anything,
  conditions,
  define,
  each,
  flag,
  integer,
  listOf,
  mapOf,
  objectReference,
  oneOf,
  record,
  text,
} from './schema.js'

const machineSpec = record({
  providerID: text,
  infraClusterSecretRef: objectReference,
  virtualMachineBootstrapCheck: record({checkStrategy: {...oneOf('none', 'ssh'), default: 'ssh'}}),
  virtualMachineTemplate: record({metadata: anything, spec: anything}),
})

const clusterSpec = record({
  controlPlaneEndpoint: record({host: text, port: integer}, 'host', 'port'),
  controlPlaneServiceTemplate: record({metadata: anything, spec: record({type: text})}),
  infraClusterSecretRef: objectReference,
  sshKeys: record({configRef: objectReference, dataSecretName: text}),
})

export function capkCrds(shape: ConditionShape): CustomResourceDefinition[] {
  const isNew = shape === 'new'
  const common = {
    group: CAPK_GROUP,
    version: 'v1alpha1',
    categories: ['cluster-api'],
    labels: {'cluster.x-k8s.io/v1beta1': 'v1alpha1'},
  }
  const status = {
    ready: {...flag, default: false},
    conditions: conditions(shape),
    ...(isNew && {initialization: record({provisioned: flag})}),
  }
  const machineStatus = {
    ...status,
    addresses,
    ...each(flag, 'nodeupdated', 'loadBalancerConfigured'),
    ...each(text, 'failureReason', 'failureMessage'),
  }
  return [
    define({
      ...common,
      kind: 'KubevirtCluster',
      spec: clusterSpec,
      status: record({...status, failureDomains: isNew ? listOf(anything) : mapOf(anything)}, 'ready'),
      columns: {Ready: '.status.ready', Endpoint: '.spec.controlPlaneEndpoint.host'},
    }),
    define({
      ...common,
      kind: 'KubevirtMachine',
      spec: machineSpec,
      status: record(machineStatus, 'ready'),
      columns: {Ready: '.status.ready'},
    }),
    define({
      ...common,
      kind: 'KubevirtMachineTemplate',
      spec: record({template: record({spec: machineSpec}, 'spec')}, 'template'),
      status: isNew ? record({capacity: mapOf({'x-kubernetes-int-or-string': true})}) : undefined,
    }),
  ]
}

export function simulatedPoolCrd(): CustomResourceDefinition {
  const labels = {'cluster.x-k8s.io/v1beta1': 'v1alpha1'}
  return define({group: CAPK_GROUP, version: 'v1alpha1', kind: SIMULATED_POOL_KIND, labels, status: anything})
}
