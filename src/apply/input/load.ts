import type {Readable} from 'node:stream'
import type {Client} from '../../kube/client.js'
import {BadInput} from '../../model/failure.js'
import {someOf} from '../../model/text.js'
import {concedeFields, foldStringData} from './concessions.js'
import {type ConfigMapChoice, componentsOf, fetchConfigMaps, providerName} from './config-maps.js'
import {parseDocuments} from './documents.js'
import {Allowance, Faults, originText, type SourceText} from './faults.js'
import {FileReader, listFiles} from './files.js'
import {hasPlaceholderImage, replaceImages} from './images.js'
import {type Manifest, objectText, reportDuplicates, toManifest} from './manifest.js'
import {placeholdersIn, Substitution} from './substitution.js'
import {readVariables, type VariableSources} from './variables.js'

export interface InputOptions {
  readonly paths: readonly string[]
  readonly recursive: boolean
  readonly configMap?: ConfigMapChoice
  /** Without them, nothing is substituted. */
  readonly variables?: VariableSources
  readonly images: readonly string[]
  readonly namespace: string
  /** An empty file is then a fault: it is what a failed generator leaves. */
  readonly prune: boolean
  stdin(): Readable
}

export interface Input {
  readonly manifests: readonly Manifest[]
  /** The provider's name, where the input tells it. */
  readonly provider?: string
  readonly notices: readonly string[]
}

export const PROVIDER_LABEL = 'cluster.x-k8s.io/provider'

function labelledProvider(manifests: readonly Manifest[]): string | undefined {
  const [name, ...others] = new Set(
    manifests.flatMap(({object}) => object.metadata.labels?.[PROVIDER_LABEL] ?? []),
  )
  return others.length === 0 ? name?.replace(/^infrastructure-/, '') : undefined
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

/** Reads a set's manifests, as often as asked. */
export class InputLoader {
  private readonly files: FileReader

  constructor(
    private readonly client: Client,
    private readonly options: InputOptions,
    private readonly signal: AbortSignal,
  ) {
    this.files = new FileReader(options.stdin, signal)
  }

  /** Throws one `BadInput` with every fault. */
  async load(): Promise<Input> {
    const {configMap, variables, images, namespace, prune} = this.options
    const faults = new Faults()
    const notices: string[] = []
    const maps = configMap ? await fetchConfigMaps(this.client, configMap, notices, this.signal) : []
    const components = await Promise.all(maps.map((map) => componentsOf(map, faults)))
    const sources = [...components, ...(await this.readFiles(faults))]
    const readFile = (path: string): Promise<SourceText | undefined> =>
      this.files.read(path, faults, new Allowance())
    const substitution =
      variables && new Substitution(await readVariables(variables, readFile, faults), faults)
    const allowance = new Allowance()
    const manifests = sources
      .filter((source) => source !== undefined)
      .flatMap((source) => {
        const filled = substitution?.fill(source)
        if (!filled) notices.push(...placeholderNotices(source))
        return parseDocuments(filled ?? source, {
          faults,
          allowance,
          notices,
          originalLine: filled?.originalLine,
        })
      })
      .flatMap((document) => toManifest(document, faults) ?? [])
    substitution?.reportUnset()
    reportDuplicates(manifests, namespace, faults)
    faults.throwIfAny()
    if (manifests.length === 0) {
      const names = someOf(sources.flatMap((source) => source?.name ?? []))
      throw new BadInput(`There are no objects in ${names}.`, 'Nothing was written or pruned.')
    }
    for (const source of prune ? sources : [])
      if (source?.text.trim() === '')
        faults.add({source: source.name}, 'it is empty, so --prune could delete what it held')
    replaceImages(manifests, images, faults)
    faults.throwIfAny()
    notices.push(...adjust(manifests))
    return {manifests, notices, provider: maps[0] ? providerName(maps[0]) : labelledProvider(manifests)}
  }

  private async readFiles(faults: Faults): Promise<(SourceText | undefined)[]> {
    const allowance = new Allowance()
    const sources: (SourceText | undefined)[] = []
    for (const file of await listFiles(this.options.paths, this.options.recursive, faults))
      sources.push(await this.files.read(file, faults, allowance))
    return sources
  }
}
