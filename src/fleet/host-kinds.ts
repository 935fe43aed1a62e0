// The kinds and fields that say where a VM may run, and what it takes along.
import type {V1Affinity, V1NodeSelector, V1Toleration} from '@kubernetes/client-node'
import type {Domain, Volume} from '../model/kubevirt.js'
import type {KubeObject, Labels} from '../model/object.js'
import {defineResource, type Resource} from '../model/resource.js'
import {listOf, mapOf, number, type Shape, shaped, text} from '../model/shape.js'
import * as kinds from './kinds.js'

export const SCHEDULABLE_LABEL = 'kubevirt.io/schedulable'

export type HostNode = kinds.Node & {readonly status?: {readonly allocatable?: {readonly memory?: string}}}

export interface Disk {
  readonly name: string
  readonly bootOrder?: number
  readonly cdrom?: object
}

/** A diagnosis is given the whole of a VMI. */
export type PlacedInstance = kinds.Instance & {
  readonly spec: {
    readonly architecture?: string
    readonly nodeSelector?: Labels
    readonly affinity?: V1Affinity
    readonly tolerations?: readonly V1Toleration[]
    readonly domain?: Pick<Domain, 'resources'> & {
      readonly memory?: Domain['memory'] & {readonly hugepages?: object}
      readonly devices?: {readonly disks?: readonly Disk[]}
    }
    readonly volumes?: readonly (Volume & {
      readonly [source in 'containerDisk' | 'emptyDisk' | 'ephemeral' | 'hostDisk']?: object
    })[]
  }
}

export interface PersistentVolume extends KubeObject {
  readonly spec?: {readonly nodeAffinity?: {readonly required?: V1NodeSelector}}
}

interface KubeVirt extends KubeObject {
  readonly spec?: {readonly configuration?: {readonly evictionStrategy?: string}}
}

export const HostNodes = kinds.Nodes as Resource<HostNode>
export const PlacedInstances = kinds.Instances as Resource<PlacedInstance>
export const BoundClaims = kinds.Claims as Resource<
  kinds.Claim & {readonly spec?: {readonly volumeName?: string}}
>
export const PersistentVolumes = defineResource<PersistentVolume>('', ['v1'], 'PersistentVolume', {
  namespaced: false,
})
export const KubeVirts = defineResource<KubeVirt>('kubevirt.io', ['v1'], 'KubeVirt')

const requirements = listOf(shaped({key: text, operator: text}, {values: listOf(text)}))
const labelSelector = shaped({}, {matchLabels: mapOf(text), matchExpressions: requirements})
const required = (shape: Shape): Shape => shaped({}, {requiredDuringSchedulingIgnoredDuringExecution: shape})

/** No server vouches for these in a file, and its reader leaves them unchecked. */
export const isNodeSelector = shaped({
  nodeSelectorTerms: listOf(shaped({}, {matchExpressions: requirements, matchFields: requirements})),
})
export const isPlacement = shaped(
  {},
  {
    nodeSelector: mapOf(text),
    tolerations: listOf(shaped({})),
    affinity: shaped(
      {},
      {
        nodeAffinity: required(isNodeSelector),
        podAntiAffinity: required(
          listOf(shaped({topologyKey: text}, {labelSelector, namespaces: listOf(text)})),
        ),
      },
    ),
    domain: shaped({}, {devices: shaped({}, {disks: listOf(shaped({name: text}, {bootOrder: number}))})}),
  },
)
