// Whether the infra cluster can be used, and has what a VM names.
import type {Vertex} from '../../../fleet/graph.js'
import * as kinds from '../../../fleet/kinds.js'
import {NetworkAttachments} from '../../../fleet/manifest-kinds.js'
import type {ManifestGraph} from '../../../fleet/manifests.js'
import {MANAGEMENT} from '../../../model/cluster-ref.js'
import {ConfigMaps} from '../../../model/core.js'
import type {Resource} from '../../../model/resource.js'
import {ifPresent} from '../../../model/seen.js'
import {finding, objectText} from '../../analyzer.js'
import {EACH, type Field} from '../../manifests/field.js'
import {doubt, mistake, type Outcome} from '../../manifests/mistake.js'
import {isOpen, type Site} from '../../manifests/sites.js'
import {matchedBy, type PlacedGroup, type VmGroup} from '../../manifests/vm.js'

type Needs = readonly (readonly [resource: Resource, verbs: readonly string[]])[]

const OWNING = ['get', 'create', 'delete']
/** What any provider's controller does on the infra cluster, to make a thing and to remove it again. */
export const NEEDS = {
  service: [[kinds.Services, OWNING]],
  machines: [
    [kinds.VirtualMachines, OWNING],
    [kinds.Instances, ['get']],
    [kinds.Secrets, OWNING],
  ],
} as const satisfies Record<string, Needs>

/** `others` are shown where the files do not hold the reference to the Secret. */
export function credentials(site: Site, needs: Needs, graph: ManifestGraph, ...others: Field[]): Outcome[] {
  const {infra, problem, secretField} = site
  const secret = infra.secret && graph.get(MANAGEMENT, kinds.Secrets, infra.secret)
  const fields = [secretField.at('name'), ...others]
  if (problem) {
    const isUnusable = problem.why === 'bad-credentials' || problem.why === 'no-credentials'
    if (!secret || !isUnusable) return [{...doubt(problem.message), isOfSight: true}]
    // A reference of the files that leads nowhere has its own finding.
    if (secret.is === 'absent' && graph.source.locate(secretField.of)) return []
    return [mistake(finding('BadInfraCredentials', secret, {problem: problem.message}), ...fields)]
  }
  // Without a Secret the provider uses its own account, whose rights are not ours to review.
  if (!secret || !isOpen(site)) return []
  const {namespace} = site
  const rights = needs.flatMap(([resource, verbs]) => {
    const lacking = verbs.filter(
      (verb) => ifPresent(graph.source.admission?.allows(infra, {verb, resource, namespace})) === false,
    )
    return lacking.length > 0 ? `${lacking.join(', ')} ${resource.plural}` : []
  })
  const values = {rights: rights.join('; '), namespace}
  return [rights.length > 0 && mistake(finding('InfraRightsMissing', secret, values), ...fields)]
}

export function storageClasses({vm, site}: PlacedGroup, graph: ManifestGraph): Outcome[] {
  return vm.all('dataVolumeTemplates.*').map((template) => {
    const field = template.first('spec.storage.storageClassName', 'spec.pvc.storageClassName')
    const found = field.text ? graph.get(site.infra, kinds.StorageClasses, {name: field.text}) : undefined
    if (found?.is !== 'absent') return undefined
    const names = ifPresent(graph.source.list(site.infra, kinds.StorageClasses, {}))?.map(
      ({metadata}) => metadata.name,
    )
    const words = names && `the infra cluster has ${names.join(', ') || 'none'}`
    const claim = template.at('metadata', 'name').text ?? ''
    return mistake(finding('StorageClassNotFound', found, {claim, words}), field)
  })
}

export function instanceTypes(group: PlacedGroup, graph: ManifestGraph): Outcome[] {
  return (['instancetype', 'preference'] as const).map((matcher) => {
    const [found, field] = [matchedBy(group, matcher, graph), group.vm.at(matcher, 'name')]
    if (found?.is === 'absent')
      return mistake(finding('InstanceTypeNotFound', found, {holder: objectText(field.of)}), field)
    // Every KubeVirt has these kinds, but perhaps in another version.
    const isHidden = found?.is === 'unknown' && found.why === 'not-served'
    return (
      isHidden &&
      doubt(`Cannot tell whether ${objectText(found)} exists: its kind is not served as v1beta1.`, field)
    )
  })
}

export function networks({instance, site}: PlacedGroup, graph: ManifestGraph): Outcome[] {
  return instance.all('networks.*.multus.networkName').map((field) => {
    const [name, namespace = site.namespace] = field.text?.split('/').reverse() ?? []
    const found = name ? graph.get(site.infra, NetworkAttachments, {namespace, name}) : undefined
    const lacksMultus = found?.is === 'unknown' && found.why === 'not-served'
    if (!found || (found.is !== 'absent' && !lacksMultus)) return undefined
    const words = `the infra cluster has no ${objectText(found)}${lacksMultus ? ', and no Multus' : ''}`
    return mistake({...finding('NetworkNotFound', field.of, {words}), at: found}, field)
  })
}

/** Where the infra cluster cannot be seen, a template that no volume uses still gives a mistyped name away. */
export function claims({vm, instance, site}: VmGroup, graph: ManifestGraph): Outcome[] {
  if (vm.at('dataVolumeTemplates', EACH, 'metadata', 'name').isUndecided) return []
  const own = vm.all('dataVolumeTemplates.*.metadata.name').map(({text}) => text)
  const paths = ['dataVolume.name', 'persistentVolumeClaim.claimName']
  const fields = paths.flatMap((path) => instance.all(`volumes.*.${path}`))
  const isOpenEnded = paths.some((path) => instance.at('volumes', EACH, ...path.split('.')).isUndecided)
  const unused = isOpenEnded ? [] : own.filter((name) => !fields.some(({text}) => text === name))
  return fields.map((field) => {
    const name = field.text
    if (!name || own.includes(name)) return undefined
    const lookUp = (resource: Resource): Vertex | undefined =>
      isOpen(site) ? graph.get(site.infra, resource, {namespace: site.namespace, name}) : undefined
    const claim = lookUp(kinds.Claims)
    if (claim?.is === 'absent' && lookUp(kinds.DataVolumes)?.is !== 'present') {
      const words = `${name} is neither among its dataVolumeTemplates nor in namespace ${claim.key.namespace}`
      return mistake({...finding('VolumeNotFound', field.of, {words}), at: claim}, field)
    }
    const isUnseen = !claim || claim.is === 'unknown'
    const words = `${name} is not among its dataVolumeTemplates, and no volume uses ${unused.join(', ')}`
    return isUnseen && unused.length > 0 && mistake(finding('VolumeNotFound', field.of, {words}), field)
  })
}

/** The Secrets and ConfigMaps that a VM mounts or imports with. */
export function volumes({vm, instance, site}: PlacedGroup, graph: ManifestGraph): Outcome[] {
  const lookUp = (resource: Resource, {text: name}: Field): Vertex | undefined =>
    name ? graph.get(site.infra, resource, {namespace: site.namespace, name}) : undefined
  const required = (source: string, name: string): Field[] =>
    instance
      .all(`volumes.*.${source}`)
      .flatMap((one) => (one.at('optional').value === true ? [] : one.at(name)))
  const missing = (resource: Resource, fields: readonly Field[]): Outcome[] =>
    fields.map((field) => {
      const found = lookUp(resource, field)
      return (
        found?.is === 'absent' &&
        mistake(finding('ReferenceNotFound', found, {holder: objectText(field.of)}), field)
      )
    })
  return [
    ...missing(kinds.Secrets, [
      ...required('secret', 'secretName'),
      ...['registry', 'http', 's3'].flatMap((from) =>
        vm.all(`dataVolumeTemplates.*.spec.source.${from}.secretRef`),
      ),
    ]),
    ...missing(ConfigMaps, required('configMap', 'name')),
  ]
}
