import type {Client, Scope} from '../../kube/client.js'
import {fieldEquals} from '../../kube/paths.js'
import {ConfigMaps} from '../../model/core.js'
import {BadInput} from '../../model/failure.js'
import {type KubeObject, keyText} from '../../model/object.js'
import {isLabelValue} from '../../model/selector.js'
import {someOf} from '../../model/text.js'
import {unpack} from './archives.js'
import type {Faults, SourceText} from './faults.js'
import {asText} from './files.js'
import {asVersion, type ProviderName, providerType} from './providers.js'

const PREFIX = 'provider.cluster.x-k8s.io'
const NAME_LABEL = `${PREFIX}/name`
const SEMVER = /^v?(\d+\.\d+\.\d+)(?:-([\w.-]+))?$/

/** One ConfigMap by its name, or a provider's by `NAME`, `TYPE-NAME` or `NAME:VERSION`. */
export type ConfigMapChoice = {readonly namespace: string} & (
  | {readonly name: string}
  | {readonly provider: string}
)

interface ProviderConfigMap extends KubeObject {
  readonly data?: Readonly<Record<string, string>>
  readonly binaryData?: Readonly<Record<string, string>>
}

const labelOf = ({metadata}: KubeObject, name: string): string | undefined =>
  metadata.labels?.[`${PREFIX}/${name}`]

function versionOf(map: KubeObject): string {
  return (labelOf(map, 'version') ?? map.metadata.name).replace(/^v(?=\d)/, '')
}

/** As clusterctl labels it: `bootstrap-kubeadm`. */
function fullName(map: KubeObject): string {
  const type = labelOf(map, 'type')?.toLowerCase().replace('controlplane', 'control-plane')
  return [type, labelOf(map, 'name') ?? map.metadata.name].filter(Boolean).join('-')
}

/** Bootstrap and control plane providers share their names, and must not share a set. */
export function providerName(map: KubeObject): string {
  return fullName(map).replace(/^(?:core|infrastructure)-/, '')
}

/** What a ConfigMap's own labels say that it holds. */
export function declaredProvider(map: KubeObject): ProviderName | undefined {
  const name = labelOf(map, 'name')
  return name ? {name, type: providerType(labelOf(map, 'type'))} : undefined
}

export function declaredVersion(map: KubeObject): string | undefined {
  return asVersion(versionOf(map))
}

function compareVersions(a: string, b: string): number {
  const [, releaseA = '', previewA] = SEMVER.exec(a) ?? []
  const [, releaseB = '', previewB] = SEMVER.exec(b) ?? []
  const compare = (x: string, y: string): number => x.localeCompare(y, 'en', {numeric: true})
  if (releaseA !== releaseB) return compare(releaseA, releaseB)
  return previewA && previewB ? compare(previewA, previewB) : Number(!previewA) - Number(!previewB)
}

/** What to list, or to watch. */
export function scopeOf(choice: ConfigMapChoice): Scope {
  const {namespace} = choice
  if ('name' in choice) return {namespace, fieldSelector: fieldEquals('metadata.name', choice.name)}
  const [word = ''] = choice.provider.split(':')
  if (word === '' || !isLabelValue(word))
    throw new BadInput(
      `"${choice.provider}" cannot name a provider.`,
      'Write it like kubevirt or kubevirt:v0.11.2.',
    )
  const bare = word.replace(
    /^(?:core|infrastructure|bootstrap|control-plane|ipam|runtime-extension|addon)-(?=\w)/,
    '',
  )
  return {namespace, labelSelector: `${NAME_LABEL} in (${word},${bare})`}
}

/** OpenShift's ConfigMaps are the parts of one release. The operator's are one release each. */
function chooseRelease(maps: KubeObject[], provider: string, notices: string[]): KubeObject[] {
  const versions = [...new Set(maps.map(versionOf))].sort(compareVersions)
  const isOpenShifts = (map: ProviderConfigMap): boolean =>
    map.metadata.namespace === 'openshift-cluster-api' || map.binaryData?.['components-zstd'] !== undefined
  const isVersioned = maps.some((map) => labelOf(map, 'version') || SEMVER.test(map.metadata.name))
  if (versions.length === 1 || maps.every(isOpenShifts) || !isVersioned) return maps
  if (!versions.every((version) => SEMVER.test(version))) {
    throw new BadInput(
      `The versions of provider ${provider} cannot be put in order: ${someOf(versions, 8)}.`,
      `Choose one with --provider ${provider}:VERSION or --from-configmap.`,
    )
  }
  notices.push(`Using ${versions.at(-1)}, the newest of ${versions.length} versions of ${provider}.`)
  return maps.filter((map) => versionOf(map) === versions.at(-1))
}

export async function fetchConfigMaps(
  client: Client,
  choice: ConfigMapChoice,
  notices: string[],
  signal: AbortSignal,
): Promise<KubeObject[]> {
  const where = `in namespace ${choice.namespace} on ${client.server.options.name}`
  if ('name' in choice) {
    const map = await client.get(ConfigMaps, choice, {signal})
    if (map) return [map]
    throw new BadInput(`There is no ConfigMap ${choice.name} ${where}.`, 'Check the name and -n.')
  }
  const [name = '', version] = choice.provider.split(':')
  const {items} = await client.list(ConfigMaps, {...scopeOf(choice), signal})
  const maps = items
    .filter((map) => [labelOf(map, 'name'), fullName(map)].includes(name))
    .filter((map) => version === undefined || versionOf(map) === version.replace(/^v(?=\d)/, ''))
  const providers = [...new Set(maps.map(fullName))].sort()
  if (providers.length === 1) return chooseRelease(maps, name, notices)
  if (providers.length > 1)
    throw new BadInput(
      `Several providers are called ${name} ${where}.`,
      `Give --provider ${providers.join(' or ')}.`,
    )
  throw new BadInput(
    `There is no ConfigMap of provider ${choice.provider} ${where}.`,
    `\`kubectl get configmaps -A -l ${NAME_LABEL} --show-labels\` lists the providers.`,
  )
}

/** The manifests that a provider ConfigMap carries, in either format. */
export async function componentsOf(map: ProviderConfigMap, faults: Faults): Promise<SourceText | undefined> {
  const name = `configmap/${keyText(map.metadata)}`
  const {'components-zstd': zstd, components: gzip} = map.binaryData ?? {}
  const plain = map.data?.components
  if (zstd === undefined && plain !== undefined) return {name, text: plain}
  const packed = zstd ?? gzip
  if (packed === undefined) {
    faults.add({source: name}, 'it has neither a `components` nor a `components-zstd` key')
    return undefined
  }
  const bytes = await unpack(
    zstd === undefined ? 'gzip' : 'zstd',
    Buffer.from(packed, 'base64'),
    name,
    faults,
  )
  return bytes && asText(name, bytes, faults)
}
