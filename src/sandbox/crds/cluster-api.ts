import {CLUSTER_API_GROUP} from '../../model/cluster-api.js'
import type {CustomResourceDefinition} from '../../model/core.js'
import {
  addresses,
  anything,
  conditions,
  define,
  each,
  type Fields,
  filledText,
  flag,
  integer,
  listOf,
  objectReference,
  openRecord,
  record,
  type Schema,
  text,
  time,
} from './schema.js'

export type ClusterApiVersion = 'v1beta1' | 'v1beta2'
export const BOOTSTRAP_GROUP = `bootstrap.${CLUSTER_API_GROUP}`
export const CONTROL_PLANE_GROUP = `controlplane.${CLUSTER_API_GROUP}`

const FAILURE = each(text, 'failureReason', 'failureMessage')
const COUNTS = each(integer, 'readyReplicas', 'availableReplicas', 'upToDateReplicas')
const LEGACY_COUNTS = each(
  integer,
  'readyReplicas',
  'availableReplicas',
  'unavailableReplicas',
  'updatedReplicas',
  'fullyLabeledReplicas',
)
const SCALABLE = {
  status: {},
  scale: {specReplicasPath: '.spec.replicas', statusReplicasPath: '.status.replicas'},
}

interface StatusFields {
  readonly both?: Fields
  /** Flags that never revert: v1beta2's names, by v1beta1's. */
  readonly latches?: Readonly<Record<string, string>>
  readonly counted?: boolean
  /** v1beta2's own fields, which v1beta1 keeps under `v1beta2`. */
  readonly newer?: Fields
}

function statusOf(version: ClusterApiVersion, {both, latches = {}, counted, newer}: StatusFields): Schema {
  const common = {...both, phase: text, observedGeneration: integer, ...(counted && {replicas: integer})}
  const legacy = {conditions: conditions('old'), ...FAILURE, ...(counted && LEGACY_COUNTS)}
  const standard = {conditions: conditions('new'), ...(counted && COUNTS), ...newer}
  if (version === 'v1beta1') {
    return record({...common, ...legacy, ...each(flag, ...Object.keys(latches)), v1beta2: record(standard)})
  }
  const initialization = record(each(flag, ...Object.values(latches)))
  return record({...common, ...standard, initialization, deprecated: record({v1beta1: record(legacy)})})
}

/** Statuses list their fields, as the product writes some. Specs check only what it reads. */
export function clusterApiCrds(version: ClusterApiVersion): CustomResourceDefinition[] {
  const isOld = version === 'v1beta1'
  const common = {group: CLUSTER_API_GROUP, version, categories: ['cluster-api']}
  const reference = isOld
    ? objectReference
    : record(each(filledText, 'apiGroup', 'kind', 'name'), 'apiGroup', 'kind', 'name')
  const infrastructure = {infrastructureReady: 'infrastructureProvisioned'}
  const machineLatches = {...infrastructure, bootstrapReady: 'bootstrapDataSecretCreated'}
  const columns = {Cluster: '.spec.clusterName', Phase: '.status.phase'}
  const scaled = {
    ...common,
    subresources: SCALABLE,
    spec: openRecord({clusterName: filledText, replicas: integer}, 'clusterName'),
    status: statusOf(version, {counted: true}),
    columns: {Desired: '.spec.replicas', Current: '.status.replicas', Ready: '.status.readyReplicas'},
  }
  const machineSpec = {
    clusterName: filledText,
    providerID: filledText,
    infrastructureRef: reference,
    bootstrap: record({configRef: reference, dataSecretName: text}),
  }
  const nodeRef = isOld ? objectReference : record({name: filledText}, 'name')
  return [
    define({
      ...common,
      kind: 'Cluster',
      shortNames: ['cl'],
      spec: openRecord({paused: flag, infrastructureRef: reference, controlPlaneRef: reference}),
      status: statusOf(version, {
        latches: {...infrastructure, controlPlaneReady: 'controlPlaneInitialized'},
        newer: each(
          record({...COUNTS, ...each(integer, 'desiredReplicas', 'replicas')}),
          'controlPlane',
          'workers',
        ),
      }),
      columns: {Phase: '.status.phase'},
    }),
    define({
      ...common,
      kind: 'Machine',
      shortNames: ['ma'],
      spec: openRecord(machineSpec, 'clusterName', 'bootstrap', 'infrastructureRef'),
      status: statusOf(version, {
        both: {
          addresses,
          nodeRef,
          nodeInfo: anything,
          lastUpdated: time,
          deletion: record(each(time, 'nodeDrainStartTime', 'waitForNodeVolumeDetachStartTime')),
        },
        latches: machineLatches,
      }),
      columns: {...columns, Node: '.status.nodeRef.name', Version: '.spec.version'},
    }),
    define({
      ...scaled,
      kind: 'MachinePool',
      shortNames: ['mp'],
      spec: openRecord(
        {clusterName: filledText, replicas: integer, providerIDList: listOf(text)},
        'clusterName',
      ),
      status: statusOf(version, {
        both: {nodeRefs: listOf(objectReference)},
        latches: machineLatches,
        counted: true,
      }),
    }),
    define({...scaled, kind: 'MachineDeployment', shortNames: ['md']}),
    define({...scaled, kind: 'MachineSet', shortNames: ['ms']}),
    define({
      ...scaled,
      group: CONTROL_PLANE_GROUP,
      kind: 'KubeadmControlPlane',
      shortNames: ['kcp'],
      spec: openRecord(
        {replicas: integer, version: filledText, machineTemplate: anything},
        'machineTemplate',
      ),
      status: statusOf(version, {
        both: {ready: flag, version: text},
        latches: {initialized: 'controlPlaneInitialized'},
        counted: true,
      }),
    }),
    define({
      ...common,
      group: BOOTSTRAP_GROUP,
      kind: 'KubeadmConfig',
      status: statusOf(version, {both: {dataSecretName: filledText}, latches: {ready: 'dataSecretCreated'}}),
    }),
    define({...common, group: BOOTSTRAP_GROUP, kind: 'KubeadmConfigTemplate'}),
  ]
}
