import {type CustomResourceDefinition, CustomResourceDefinitions, type JsonSchema} from '../model/core.js'
import {Failure} from '../model/failure.js'
import {qualifiedName, type Resource} from '../model/resource.js'
import {type ApiServer, parseReply} from './api-server.js'
import {apiPath, type Catalog, Discovery} from './discovery.js'
import {isApiError, NotServed} from './errors.js'
import {resourcePath} from './paths.js'

interface OpenApiDocument {
  readonly components?: {readonly schemas?: Readonly<Record<string, JsonSchema>>}
}

function servedVersions({resources}: Catalog, {group, plural}: Resource): string[] {
  return resources
    .filter((served) => served.group === group && served.plural === plural)
    .map(({versions}) => versions[0])
}

function remembered<T>(
  memory: Map<string, Promise<T>>,
  resource: Resource,
  find: () => Promise<T>,
): Promise<T> {
  const name = qualifiedName(resource)
  let answer = memory.get(name)
  if (!answer) {
    answer = find()
    memory.set(name, answer)
    answer.catch(() => memory.delete(name))
  }
  return answer
}

/** What is installed on one server: which kinds, in which version, with which status fields. */
export class Schemas {
  readonly discovery: Discovery
  private readonly versions = new Map<string, Promise<string>>()
  private readonly statusFields = new Map<string, Promise<ReadonlySet<string>>>()

  constructor(private readonly server: ApiServer) {
    this.discovery = new Discovery(server)
  }

  /**
   * The version to read and write. Without a conversion webhook, a write through any but the
   * storage version erases the fields that it lacks. Where the CRD may not be read, the best served
   * version stands in: in every release of Cluster API that is the stored one.
   */
  version(resource: Resource): Promise<string> | string {
    if (resource.versions.length === 1) return resource.versions[0]
    return remembered(this.versions, resource, async () => {
      const stored = (await this.definition(resource))?.spec.versions.find(
        ({storage, served}) => storage && served,
      )
      if (stored && resource.versions.includes(stored.name)) return stored.name
      return this.servedVersion(resource)
    })
  }

  /** The fields that a custom resource's `status` can hold. */
  statusFieldsOf(resource: Resource): Promise<ReadonlySet<string>> {
    return remembered(this.statusFields, resource, async () => {
      const version = await this.version(resource)
      const definition = await this.definition(resource)
      const schema = definition
        ? definition.spec.versions.find(({name}) => name === version)?.schema?.openAPIV3Schema
        : await this.publishedSchema(resource, version)
      return new Set(Object.keys(schema?.properties?.status?.properties ?? {}))
    })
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

  /** For when a CRD may have changed. */
  forget(resource: Resource): void {
    this.versions.delete(qualifiedName(resource))
    this.statusFields.delete(qualifiedName(resource))
  }

  private async definition(resource: Resource): Promise<CustomResourceDefinition | undefined> {
    const name = qualifiedName(resource)
    try {
      const path = resourcePath(CustomResourceDefinitions, 'v1', {name})
      return parseReply(
        this.server,
        (await this.server.request({path, doing: `get the CRD of ${name}`})).text,
      )
    } catch (error) {
      if (isApiError(error, 'forbidden', 'not-found', 'unknown-path')) return undefined
      throw error
    }
  }

  /** The same schema from the OpenAPI document, which is larger but open to every account. */
  private async publishedSchema(resource: Resource, version: string): Promise<JsonSchema | undefined> {
    await this.servedVersion(resource)
    const path = `/openapi/v3${apiPath(resource.group, version)}`
    const reply = await this.server.request({path, doing: `read the schema of ${qualifiedName(resource)}`})
    const name = [...resource.group.split('.').reverse(), version, resource.kind].join('.')
    const schema = parseReply<OpenApiDocument>(this.server, reply.text).components?.schemas?.[name]
    if (schema) return schema
    throw new Failure(
      `The schema of ${qualifiedName(resource)} is not published yet.`,
      'Try again in a moment.',
    )
  }
}
