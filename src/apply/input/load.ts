import type {Readable} from 'node:stream'
import {setImmediate as nextTurn} from 'node:timers/promises'
import type {Client} from '../../kube/client.js'
import {BadInput} from '../../model/failure.js'
import {textAt} from '../../model/fields.js'
import type {KubeObject} from '../../model/object.js'
import {someOf} from '../../model/text.js'
import {splitYaml} from '../../model/yaml/split.js'
import {concedeFields, foldStringData} from './concessions.js'
import {
  type ConfigMapChoice,
  componentsOf,
  declaredProvider,
  declaredVersion,
  fetchConfigMaps,
  providerName,
} from './config-maps.js'
import {type Document, parseDocuments} from './documents.js'
import {Allowance, Faults, originText, type SourceText} from './faults.js'
import {FileReader, listFiles} from './files.js'
import {hasPlaceholderImage, replaceImages} from './images.js'
import {type Manifest, objectText, PROVIDER_LABEL, toManifest, withoutDuplicates} from './manifest.js'
import {findProviders, imageVersion, type Provider, pathVersion, setNameOf} from './providers.js'
import {placeholdersIn, Substitution} from './substitution.js'
import {readVariables, type VariableSources} from './variables.js'

export interface InputOptions {
  readonly paths: readonly string[]
  readonly recursive: boolean
  readonly configMap?: ConfigMapChoice
  readonly variables?: VariableSources
  /** By default only providers are substituted, unless variables are given. */
  readonly substitute?: boolean
  readonly providerVersion?: string
  readonly images: readonly string[]
  readonly namespace: string
  /** An empty file is then a fault: it is what a failed generator leaves. */
  readonly prune: boolean
  stdin(): Readable
}

export interface Input {
  readonly manifests: readonly Manifest[]
  readonly providers: readonly Provider[]
  /** The provider's name, where the input tells it. */
  readonly setName?: string
  /** What the first release called the set, where that differs. */
  readonly formerSetName?: string
  readonly notices: readonly string[]
}

/** So much text takes about as long to parse as a server takes to answer a few requests. */
const LONG_TEXT = 200_000

/** Looks at one document where it can, and with stand-ins for the variables, which raw YAML may not allow. */
function isOfProvider({name, text}: SourceText): boolean {
  const allowance = new Allowance()
  for (const part of text.includes(PROVIDER_LABEL) ? splitYaml(text) : []) {
    if (!part.includes(PROVIDER_LABEL)) continue
    const faults = new Faults()
    const filled = new Substitution(new Map(), faults).fill({name, text: part})
    const documents = [...parseDocuments(filled, {faults, allowance, notices: []})]
    if (documents.some(({value}) => textAt(value, 'metadata', 'labels', PROVIDER_LABEL))) return true
  }
  return false
}

function placeholderNotices({name, text}: SourceText): string[] {
  const found = [...placeholdersIn(text)]
  const names = someOf(found.map(([variable]) => `\${${variable}}`))
  const place = originText({source: name, line: found[0]?.[1]})
  return names
    ? [`${place}: ${names} will be applied as written. --substitute or --var fills in variables.`]
    : []
}

/** Makes, in place, the few changes that every input gets, and tells of those that a user could miss. */
function adjust(manifests: readonly Manifest[]): string[] {
  const conceded = new Map<string, string[]>()
  for (const {object} of manifests) {
    foldStringData(object)
    for (const field of concedeFields(object))
      conceded.set(field, [...(conceded.get(field) ?? []), objectText(object)])
  }
  return [
    ...[...conceded].map(
      ([field, objects]) => `Left out the ${field} of ${someOf(objects)}, for a controller to fill in.`,
    ),
    ...manifests
      .filter(hasPlaceholderImage)
      .map(
        ({object}) => `${objectText(object)} has a placeholder image. Give --image to.be/replaced:v99=IMAGE.`,
      ),
  ]
}

/** A ConfigMap without a provider's labels is usually named after one version, which must not name the set. */
function setNames(
  manifests: readonly Manifest[],
  map?: KubeObject,
): Pick<Input, 'setName' | 'formerSetName'> {
  const inside = setNameOf(manifests.map(({object}) => object))
  if (!map) return {setName: inside}
  if (declaredProvider(map) || inside === undefined) return {setName: providerName(map)}
  return {setName: inside, formerSetName: providerName(map)}
}

/** The set's name as far as it shows before the text is parsed. It may be wrong. */
function likelySetName(sources: readonly SourceText[], map?: KubeObject): string | undefined {
  if (map && declaredProvider(map)) return providerName(map)
  const [label = ''] = sources.flatMap(
    ({text}) => /cluster\.x-k8s\.io\/provider: "?([\w-]+)/.exec(text)?.[1] ?? [],
  )
  return setNameOf([{metadata: {name: '', labels: {[PROVIDER_LABEL]: label}}}])
}

/** Reads a set's manifests, as often as asked. */
export class InputLoader {
  private readonly files: FileReader

  constructor(
    /** Only a ConfigMap needs one. */
    private readonly client: Client | undefined,
    private readonly options: InputOptions,
    private readonly signal: AbortSignal,
  ) {
    this.files = new FileReader(options.stdin, signal)
  }

  /** Throws one `BadInput` with every fault. Requests that `beforeLongParse` starts go on during the parse. */
  async load(beforeLongParse?: (likelySetName?: string) => Promise<void>): Promise<Input> {
    const {configMap, variables, images, namespace, prune, providerVersion} = this.options
    const substitute = this.options.substitute ?? (configMap || variables ? true : undefined)
    const faults = new Faults()
    const notices: string[] = []
    const maps =
      configMap && this.client ? await fetchConfigMaps(this.client, configMap, notices, this.signal) : []
    const components = await Promise.all(maps.map((map) => componentsOf(map, faults)))
    const sources = [...components, ...(await this.readFiles(faults))].filter(
      (source) => source !== undefined,
    )
    const readFile = (path: string): Promise<SourceText | undefined> =>
      this.files.read(path, faults, new Allowance())
    const substitution = new Substitution(
      variables ? await readVariables(variables, readFile, faults) : new Map(),
      faults,
    )
    const allowance = new Allowance()
    const [map] = maps
    const isLong = sources.reduce((sum, {text}) => sum + text.length, 0) > LONG_TEXT
    if (isLong) await beforeLongParse?.(likelySetName(sources, map))
    const documents: Document[] = []
    for (const source of sources) {
      const filled = (substitute ?? isOfProvider(source)) ? substitution.fill(source) : undefined
      if (!filled && substitute === undefined) notices.push(...placeholderNotices(source))
      const context = {faults, allowance, notices, originalLine: filled?.originalLine}
      for (const document of parseDocuments(filled ?? source, context)) {
        documents.push(document)
        if (isLong) await nextTurn()
      }
    }
    const written = documents.flatMap((document) => toManifest(document, faults) ?? [])
    substitution.reportUnset()
    const manifests = withoutDuplicates(written, namespace, faults)
    faults.throwIfAny()
    if (manifests.length === 0) {
      const names = someOf(sources.map(({name}) => name))
      throw new BadInput(`There are no objects in ${names}.`, 'Nothing was written or pruned.')
    }
    for (const source of prune ? sources : [])
      if (source.text.trim() === '')
        faults.add({source: source.name}, 'it is empty, so --prune could delete what it held')
    const found = findProviders(manifests, map && declaredProvider(map))
    // A mirror's tag need not be the release's, so the image as it is written comes first.
    const versions = found.map(
      (provider) => providerVersion ?? (map && declaredVersion(map)) ?? imageVersion(provider),
    )
    replaceImages(manifests, images, faults)
    faults.throwIfAny()
    notices.push(...adjust(manifests))
    const providers = found.map((provider, at) => ({
      ...provider,
      version: versions[at] ?? imageVersion(provider) ?? pathVersion(provider),
    }))
    return {manifests, notices, providers, ...setNames(manifests, map)}
  }

  private async readFiles(faults: Faults): Promise<(SourceText | undefined)[]> {
    const allowance = new Allowance()
    const sources: (SourceText | undefined)[] = []
    for (const file of await listFiles(this.options.paths, this.options.recursive, faults))
      sources.push(await this.files.read(file, faults, allowance))
    return sources
  }
}
