import {createHash} from 'node:crypto'
import {type CustomResourceDefinition, CustomResourceDefinitions, type JsonSchema} from '../model/core.js'
import {Failure} from '../model/failure.js'
import {fieldAt, recordsIn} from '../model/fields.js'
import {apiVersionOf, qualifiedName, type Resource} from '../model/resource.js'
import {type ApiServer, parseReply} from './api-server.js'
import {apiPath, type Catalog, Discovery} from './discovery.js'
import {isApiError, NotServed} from './errors.js'
import {metadataOnly, resourcePath} from './paths.js'

interface OpenApiDocument {
  readonly components?: {readonly schemas?: Readonly<Record<string, JsonSchema>>}
}

/** Something that a CRD says, with a cheap way to ask whether it still does. */
interface Finding<T> {
  readonly value: T
  isCurrent(): Promise<boolean>
}

interface Storage {
  readonly version: string
  /** Some objects may be stored in another version, so that reading them takes the conversion webhook. */
  readonly readsNeedWebhook?: boolean
}

/** A burst of writes shares one check. Replicas of an API server take about as long to agree on a CRD. */
const AS_GOOD_AS_LIVE_MS = 250

/** One finding for each kind, kept until it is forgotten or a check shows it to be outdated. */
class Findings<T> {
  private readonly entries = new Map<
    string,
    {readonly finding: Promise<Finding<T>>; checkedAt: number; check?: Promise<void>}
  >()

  constructor(private readonly find: (resource: Resource) => Promise<Finding<T>>) {}

  async get(resource: Resource): Promise<T> {
    const name = qualifiedName(resource)
    let entry = this.entries.get(name)
    if (!entry) {
      entry = {finding: this.find(resource), checkedAt: performance.now()}
      this.entries.set(name, entry)
      entry.finding.catch(() => this.forget(resource))
    }
    return (await entry.finding).value
  }

  recheck(resource: Resource): Promise<void> | undefined {
    const name = qualifiedName(resource)
    const entry = this.entries.get(name)
    if (!entry || performance.now() - entry.checkedAt < AS_GOOD_AS_LIVE_MS) return entry?.check
    entry.checkedAt = performance.now()
    entry.check = entry.finding.then(async ({isCurrent}) => {
      if (!(await isCurrent()) && this.entries.get(name) === entry) this.forget(resource)
    })
    return entry.check
  }

  forget(resource: Resource): void {
    this.entries.delete(qualifiedName(resource))
  }
}

function servedVersions({resources}: Catalog, {group, plural}: Resource): string[] {
  return resources
    .filter((served) => served.group === group && served.plural === plural)
    .map(({versions}) => versions[0])
}

/** How discovery names a storage version. */
function storageVersionHash({group, kind}: Resource, version: string): string {
  return createHash('sha256').update(`${group}/${version}/${kind}`).digest().toString('base64', 0, 8)
}

function statusFieldsIn(schema: JsonSchema | undefined): ReadonlySet<string> {
  return new Set(Object.keys(schema?.properties?.status?.properties ?? {}))
}

/** What is installed on one server: which kinds, in which version, with which status fields. */
export class Schemas {
  readonly discovery: Discovery
  private readonly storage = new Findings((resource) => this.findStorage(resource))
  private readonly statusFields = new Findings((resource) => this.findStatusFields(resource))

  constructor(private readonly server: ApiServer) {
    this.discovery = new Discovery(server)
  }

  /**
   * The version to read and write. Without a conversion webhook, a write through any but the
   * storage version erases the fields that it lacks.
   */
  version(resource: Resource): Promise<string> | string {
    if (resource.versions.length === 1) return resource.versions[0]
    return this.storage.get(resource).then(({version}) => version)
  }

  /** Known only where the CRD may be read. */
  async readsNeedWebhook(resource: Resource): Promise<boolean> {
    return resource.versions.length > 1 && (await this.storage.get(resource)).readsNeedWebhook === true
  }

  /** The fields that a custom resource's `status` can hold. */
  statusFieldsOf(resource: Resource): Promise<ReadonlySet<string>> {
    return this.statusFields.get(resource)
  }

  /** Throws `NotServed` only on the word of fresh and complete discovery. */
  async servedVersion(resource: Resource): Promise<string> {
    const catalog = await this.discovery.refresh()
    const served = servedVersions(catalog, resource)
    const version = resource.versions.find((known) => served.includes(known))
    if (version) return version
    const name = qualifiedName(resource)
    const cluster = this.server.options.name
    if (served.length > 0) {
      throw new Failure(
        `Cannot read ${name} on ${cluster}: it is served as ${served.join(', ')}, not as ${resource.versions.join(' or ')}.`,
        'Use a release of this plugin that knows that version.',
      )
    }
    if (!catalog.incompleteGroups.has(resource.group)) throw new NotServed(name, cluster)
    throw new Failure(
      `Cannot read ${name} on ${cluster}: its API group is not answering.`,
      'Check its APIService.',
    )
  }

  /** Drops what is known of a kind if its CRD has changed. Where nothing is known, it costs no request. */
  async recheck(resource: Resource): Promise<void> {
    await Promise.all([this.storage.recheck(resource), this.statusFields.recheck(resource)])
  }

  forget(resource: Resource): void {
    this.storage.forget(resource)
    this.statusFields.forget(resource)
  }

  private async findStorage(resource: Resource): Promise<Finding<Storage>> {
    const definition = await this.definition(resource)
    if (!definition) return this.discoverStorage(resource)
    const stored = definition.spec.versions.find(({storage, served}) => storage && served)?.name ?? ''
    const value = {
      version: resource.versions.includes(stored) ? stored : await this.servedVersion(resource),
      readsNeedWebhook:
        fieldAt(definition, 'spec', 'conversion', 'strategy') === 'Webhook' &&
        (definition.status?.storedVersions?.length ?? 0) > 1,
    }
    return {value, isCurrent: this.editionCheck(resource, definition)}
  }

  /** For an account that may not read CRDs. */
  private async discoverStorage(resource: Resource): Promise<Finding<Storage>> {
    const best = await this.servedVersion(resource)
    const served = servedVersions(await this.discovery.catalog(), resource)
    const readHash = async (): Promise<unknown> => {
      const doing = `discover ${apiVersionOf(resource.group, best)}`
      const list = await this.readIfThere<object>(apiPath(resource.group, best), doing)
      return recordsIn(fieldAt(list, 'resources')).find(({name}) => name === resource.plural)
        ?.storageVersionHash
    }
    const hash = await readHash()
    const stored = resource.versions.find(
      (version) => served.includes(version) && storageVersionHash(resource, version) === hash,
    )
    return {value: {version: stored ?? best}, isCurrent: async () => (await readHash()) === hash}
  }

  private async findStatusFields(resource: Resource): Promise<Finding<ReadonlySet<string>>> {
    const version = await this.version(resource)
    const definition = await this.definition(resource)
    if (!definition) return this.publishedStatusFields(resource, version)
    const schema = definition.spec.versions.find(({name}) => name === version)?.schema?.openAPIV3Schema
    return {value: statusFieldsIn(schema), isCurrent: this.editionCheck(resource, definition)}
  }

  /** From the OpenAPI document, which is larger than the CRD but open to every account. */
  private async publishedStatusFields(
    resource: Resource,
    version: string,
  ): Promise<Finding<ReadonlySet<string>>> {
    await this.servedVersion(resource)
    const request = {
      path: `/openapi/v3${apiPath(resource.group, version)}`,
      doing: `read the schema of ${qualifiedName(resource)}`,
    }
    const reply = await this.server.request(request)
    const name = [...resource.group.split('.').reverse(), version, resource.kind].join('.')
    const schema = parseReply<OpenApiDocument>(this.server, reply.text).components?.schemas?.[name]
    if (!schema)
      throw new Failure(
        `The schema of ${qualifiedName(resource)} is not published yet.`,
        'Try again in a moment.',
      )
    const headers = {'if-none-match': reply.headers.etag ?? ''}
    return {
      value: statusFieldsIn(schema),
      isCurrent: async () =>
        (await this.server.request({...request, headers}).catch(ifWithheld))?.status === 304,
    }
  }

  private editionCheck(
    resource: Resource,
    {metadata: {uid, generation}}: CustomResourceDefinition,
  ): () => Promise<boolean> {
    return async () => {
      const now = await this.definition(resource, metadataOnly('PartialObjectMetadata'))
      return now !== undefined && now.metadata?.uid === uid && now.metadata?.generation === generation
    }
  }

  private definition(resource: Resource, accept?: string): Promise<CustomResourceDefinition | undefined> {
    const name = qualifiedName(resource)
    return this.readIfThere(
      resourcePath(CustomResourceDefinitions, 'v1', {name}),
      `get the CRD of ${name}`,
      accept,
    )
  }

  private async readIfThere<T>(
    path: string,
    doing: string,
    accept = 'application/json',
  ): Promise<T | undefined> {
    const reply = await this.server.request({path, doing, headers: {accept}}).catch(ifWithheld)
    return reply && parseReply<T>(this.server, reply.text)
  }
}

function ifWithheld(error: unknown): undefined {
  if (!isApiError(error, 'forbidden', 'not-found', 'unknown-path')) throw error
}
