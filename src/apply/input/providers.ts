import {basename, dirname} from 'node:path'
import {textAt} from '../../model/fields.js'
import {groupBy} from '../../model/group-by.js'
import {CRD, groupKindOf} from '../../model/group-kind.js'
import type {AnyObject, KubeObject} from '../../model/object.js'
import {containersIn} from './images.js'
import {type Manifest, PROVIDER_LABEL} from './manifest.js'

/** `clusterctl move` finds the kinds to move by this label on their CRDs. */
export const CLUSTERCTL_LABEL = 'clusterctl.cluster.x-k8s.io'

/** `kind` is the type in clusterctl's record, and the operator's kind. `group` has the CRDs of its contract. */
export const PROVIDER_TYPES = [
  {word: 'core', kind: 'CoreProvider', group: 'cluster.x-k8s.io'},
  {word: 'bootstrap', kind: 'BootstrapProvider', group: 'bootstrap.cluster.x-k8s.io'},
  {word: 'control-plane', kind: 'ControlPlaneProvider', group: 'controlplane.cluster.x-k8s.io'},
  {word: 'infrastructure', kind: 'InfrastructureProvider', group: 'infrastructure.cluster.x-k8s.io'},
  {word: 'ipam', kind: 'IPAMProvider', group: 'ipam.cluster.x-k8s.io'},
  {word: 'runtime-extension', kind: 'RuntimeExtensionProvider', group: 'runtime.cluster.x-k8s.io'},
  {word: 'addon', kind: 'AddonProvider', group: 'addons.cluster.x-k8s.io'},
] as const

export type ProviderType = (typeof PROVIDER_TYPES)[number]

export interface ProviderName {
  readonly name: string
  /** Nothing where the input does not tell. */
  readonly type?: ProviderType
}

/** The objects of the input that make up one Cluster API provider. */
export interface Provider extends ProviderName {
  readonly manifests: readonly Manifest[]
  readonly version?: string
}

const CORE: ProviderName = {name: 'cluster-api', type: PROVIDER_TYPES[0]}
const VERSION = /^v?(\d+\.\d+\.\d+(?:-[\w.-]+)?(?:\+[\w.-]+)?)$/

/** The one value that all agree on. */
function sole<T>(values: readonly (T | undefined)[]): T | undefined {
  const [first, ...others] = new Set(values.filter((value) => value !== undefined))
  return others.length === 0 ? first : undefined
}

/** `v1.2.3`, as clusterctl records it, or nothing for text that is no semantic version. */
export function asVersion(text: string | undefined): string | undefined {
  const [, number] = VERSION.exec(text ?? '') ?? []
  return number && `v${number}`
}

/** From `control-plane`, `controlplane` or `ControlPlaneProvider`. */
export function providerType(text: string | undefined): ProviderType | undefined {
  const plain = text?.toLowerCase().replace(/-|provider$/g, '')
  return PROVIDER_TYPES.find(({word}) => word.replace('-', '') === plain)
}

/** The provider label's value, as clusterctl writes it: `infrastructure-kubevirt`. */
export function clusterctlName({name, type}: ProviderName): string {
  return type && type.word !== 'core' ? `${type.word}-${name}` : name
}

function parseLabel(label: string): ProviderName {
  if (label === CORE.name) return CORE
  const type = PROVIDER_TYPES.find(({word}) => word !== 'core' && label.startsWith(`${word}-`))
  return {name: type ? label.slice(type.word.length + 1) : label, type}
}

export function providerLabelOf({metadata}: KubeObject): string | undefined {
  return metadata.labels?.[PROVIDER_LABEL] || undefined
}

export function isController(object: KubeObject): boolean {
  return groupKindOf(object) === 'Deployment.apps'
}

/** The types of provider whose contracts these CRDs implement. */
export function contractsOf(objects: readonly AnyObject[]): ProviderType[] {
  const groups = objects
    .filter((object) => groupKindOf(object) === CRD)
    .map((crd) => textAt(crd, 'spec', 'group'))
  return PROVIDER_TYPES.filter(({group}) => groups.includes(group))
}

/** The name of a set of one provider. Bootstrap and control plane providers share names, and must not share a set. */
export function setNameOf(objects: readonly KubeObject[]): string | undefined {
  return sole(objects.map(providerLabelOf))?.replace(/^infrastructure-/, '')
}

const objectsOf = (manifests: readonly Manifest[]): AnyObject[] => manifests.map(({object}) => object)
const bySource = (manifests: readonly Manifest[]): Manifest[][] => [
  ...groupBy(manifests, ({origin}) => origin.source).values(),
]

/** A label such as `kubevirt` leaves the type to the CRDs. Where they are of several, each file may be of one. */
function withTypes(named: ProviderName, manifests: readonly Manifest[]): Provider[] {
  const contracts = contractsOf(objectsOf(manifests))
  if (named.type || contracts.length < 2)
    return [{name: named.name, type: named.type ?? contracts[0], manifests}]
  return bySource(manifests).map((part) => ({
    ...named,
    type: sole(contractsOf(objectsOf(part))),
    manifests: part,
  }))
}

/** An object without the label belongs to the provider of its file. `declared` is a provider ConfigMap's own word. */
export function findProviders(manifests: readonly Manifest[], declared?: ProviderName): Provider[] {
  const labels = new Set(objectsOf(manifests).flatMap((object) => providerLabelOf(object) ?? []))
  const [inner = ''] = labels
  if (declared && labels.size < 2)
    return withTypes({name: declared.name, type: declared.type ?? parseLabel(inner).type}, manifests)
  const ofSource = new Map(
    bySource(manifests).map((part) => [part[0]?.origin.source, sole(objectsOf(part).map(providerLabelOf))]),
  )
  const groups = groupBy(
    manifests,
    ({object, origin}) => providerLabelOf(object) ?? ofSource.get(origin.source),
  )
  return [...groups].flatMap(([label, members]) => withTypes(parseLabel(label), members))
}

/** The tag of the controller's image. A sidecar has a version of its own. */
export function imageVersion({manifests}: Provider): string | undefined {
  const tags = objectsOf(manifests)
    .filter(isController)
    .map((deployment) => {
      const containers = containersIn(deployment)
      const manager = containers.find(({name}) => name === 'manager') ?? sole(containers)
      return asVersion(/:([^:/]+)$/.exec(textAt(manager, 'image')?.replace(/@.*/, '') ?? '')?.[1])
    })
  return sole(tags)
}

/** From `v1.2.3/components.yaml`, as in clusterctl's local repositories, or from `provider-v1.2.3.yaml`. */
export function pathVersion({manifests}: Provider): string | undefined {
  const paths = manifests.filter(({object}) => isController(object)).map(({origin}) => origin.source)
  return sole(
    paths.map(
      (path) =>
        asVersion(/\bv\d+\.\d+\.\d+(?:-(?:alpha|beta|rc)\.?\d+)?/.exec(basename(path))?.[0]) ??
        asVersion(basename(dirname(path))),
    ),
  )
}
