// Where a blueprint's VMs and its Service would be made, by the rule that the reconcilers follow.
import * as kinds from '../../fleet/kinds.js'
import type {ManifestGraph} from '../../fleet/manifests.js'
import type {InfraRef} from '../../model/cluster-ref.js'
import type {ObjectReference} from '../../model/core.js'
import {type InfraPlace, placeOfService, placeOfVm} from '../../model/infra-place.js'
import {ifPresent, type Unknown} from '../../model/seen.js'
import type {Blueprint, Group} from './blueprint.js'
import type {Field} from './field.js'

export interface Site {
  readonly infra: InfraRef
  /** Missing where the kubeconfig that gives it cannot be read. */
  readonly namespace?: string
  /** What keeps the infra cluster from being asked. */
  readonly problem?: Unknown
  /** The fields that choose the cluster and the namespace. Either may be unset. */
  readonly secretField: Field
  readonly namespaceField: Field
}

/** A site whose cluster can be asked. */
export type OpenSite = Site & {readonly namespace: string}

export const isOpen = (site: Site | undefined): site is OpenSite =>
  site?.namespace !== undefined && !site.problem

function secretIn(field: Field): ObjectReference | undefined {
  return field.isSet ? {name: field.at('name').text, namespace: field.at('namespace').text} : undefined
}

function siteAt(
  {infra, namespace: named}: InfraPlace,
  home: Blueprint,
  graph: ManifestGraph,
  fields: Pick<Site, 'secretField' | 'namespaceField'>,
): Site | undefined {
  if (fields.secretField.isUndecided || fields.namespaceField.isUndecided) return undefined
  const usual = graph.source.infraNamespace(infra, home)
  const namespace = named ?? ifPresent(usual)
  if (usual.is === 'unknown') return {infra, namespace, problem: usual, ...fields}
  // One read shows whether the cluster answers, and takes these credentials.
  const trial = graph.source.get(infra, kinds.Services, {namespace, name: 'kubernetes'})
  const isShut = trial.is === 'unknown' && trial.why !== 'forbidden' && trial.why !== 'not-dumped'
  return {infra, namespace, problem: isShut ? trial : undefined, ...fields}
}

export function siteOfService(blueprint: Blueprint, graph: ManifestGraph): Site | undefined {
  const spec = blueprint.provider?.at('spec')
  if (!spec) return undefined
  const secretField = spec.at('infraClusterSecretRef')
  const namespaceField = spec.at('controlPlaneServiceTemplate', 'metadata', 'namespace')
  const place = placeOfService({
    metadata: {name: blueprint.name, namespace: blueprint.namespace},
    spec: {
      infraClusterSecretRef: secretIn(secretField),
      controlPlaneServiceTemplate: {metadata: {namespace: namespaceField.text}},
    },
  })
  return siteAt(place, blueprint, graph, {secretField, namespaceField})
}

/** Nothing, where neither the group nor its cluster shows the infra cluster. */
export function siteOfGroup({machine}: Group, blueprint: Blueprint, graph: ManifestGraph): Site | undefined {
  const own = machine?.at('infraClusterSecretRef')
  const secretField =
    own?.isSet || own?.isUndecided ? own : blueprint.provider?.at('spec', 'infraClusterSecretRef')
  if (!machine || !secretField) return undefined
  const namespaceField = machine.at('virtualMachineTemplate', 'metadata', 'namespace')
  const spec = {
    infraClusterSecretRef: secretIn(secretField),
    virtualMachineTemplate: {metadata: {namespace: namespaceField.text}},
  }
  const place = placeOfVm({metadata: {name: blueprint.name, namespace: blueprint.namespace}, spec}, undefined)
  return siteAt(place, blueprint, graph, {secretField, namespaceField})
}
