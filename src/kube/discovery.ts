import type {AnyObject} from '../model/object.js'
import {apiVersionOf, type Resource} from '../model/resource.js'
import {flag, listOf, maybe, shaped, text} from '../model/shape.js'
import {type ApiServer, parseReply} from './api-server.js'
import {ApiError, NetworkError} from './errors.js'

/** One kind at one version, as a server lists it. */
export interface ServedResource extends Resource<AnyObject> {
  readonly singular: string
  readonly shortNames: readonly string[]
  readonly verbs: readonly string[]
}

export interface Catalog {
  /** In the server's order of preference, of groups and of versions within them. */
  readonly resources: readonly ServedResource[]
  /** Groups that could not be read in full, such as a broken aggregated API. They prove no absence. */
  readonly incompleteGroups: ReadonlySet<string>
}

interface AggregatedDiscovery {
  readonly kind: 'APIGroupDiscoveryList'
  readonly items?: readonly {
    readonly metadata?: {readonly name?: string}
    readonly versions?: readonly {
      readonly version: string
      readonly freshness?: string
      readonly resources?: readonly {
        readonly resource: string
        readonly responseKind?: {readonly kind: string}
        readonly scope: string
        readonly singularResource?: string
        readonly shortNames?: readonly string[]
        readonly verbs?: readonly string[]
      }[]
    }[]
  }[]
}

interface LegacyDiscovery {
  readonly kind?: 'APIVersions' | 'APIGroupList'
  readonly versions?: readonly string[]
  readonly groups?: readonly {
    readonly name: string
    readonly versions: readonly {readonly version: string}[]
  }[]
}

interface LegacyResourceList {
  readonly resources?: readonly {
    readonly name: string
    readonly kind: string
    readonly namespaced: boolean
    readonly singularName?: string
    readonly shortNames?: readonly string[]
    readonly verbs?: readonly string[]
  }[]
}

const NAMES = {shortNames: listOf(text), verbs: maybe(listOf(text))}
const AGGREGATED_RESOURCE = shaped(
  {resource: text},
  {responseKind: maybe(shaped({kind: text})), singularResource: text, ...NAMES},
)
const VERSIONS = listOf(shaped({version: text}, {resources: listOf(AGGREGATED_RESOURCE)}))
const isRoot = shaped(
  {},
  {
    items: maybe(listOf(shaped({}, {metadata: shaped({}, {name: text}), versions: VERSIONS}))),
    versions: maybe(listOf(text)),
    groups: maybe(listOf(shaped({name: text, versions: VERSIONS}))),
  },
)
const LEGACY_RESOURCE = shaped({name: text, kind: text}, {namespaced: flag, singularName: text, ...NAMES})
const isResourceList = shaped({}, {resources: maybe(listOf(LEGACY_RESOURCE))})
/** Without aggregated discovery, each is a request. */
const MOST_GROUP_VERSIONS = 2000

interface GroupVersion {
  readonly group: string
  readonly resources: readonly ServedResource[]
  readonly isComplete: boolean
}

const ACCEPT = [
  'application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList',
  'application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList',
  'application/json',
].join(',')

export function apiPath(group: string, version: string): string {
  return `${group ? `/apis/${encodeURIComponent(group)}` : '/api'}/${encodeURIComponent(version)}`
}

/** A kind in its preferred version, for a reader that can make do with any of its versions. */
export function inAnyVersion(kind: ServedResource, served: readonly ServedResource[]): ServedResource {
  const editions = served.filter(({group, plural}) => group === kind.group && plural === kind.plural)
  return {...kind, fallbackVersions: editions.map(({versions}) => versions[0])}
}

function fromAggregated({items}: AggregatedDiscovery): GroupVersion[] {
  return (items ?? []).flatMap(({metadata: {name: group = ''} = {}, versions = []}) =>
    versions.map(({version, freshness, resources = []}) => ({
      group,
      isComplete: freshness !== 'Stale',
      resources: resources.map(
        ({resource, responseKind, scope, singularResource, shortNames = [], verbs}) => ({
          group,
          versions: [version],
          kind: responseKind?.kind ?? '',
          plural: resource,
          namespaced: scope === 'Namespaced',
          singular: singularResource ?? '',
          shortNames,
          verbs: verbs ?? [],
        }),
      ),
    })),
  )
}

/** What a server serves: two requests where it aggregates discovery, and one for each version where not. */
export class Discovery {
  private readonly unchanged = new Map<string, {etag: string; groups: GroupVersion[]}>()
  private latest?: Promise<Catalog>
  private upcoming?: Promise<Catalog>

  constructor(private readonly server: ApiServer) {}

  catalog(): Promise<Catalog> {
    return this.latest ?? this.refresh()
  }

  /** A catalog that is read after this call. Callers that ask together share one. */
  refresh(): Promise<Catalog> {
    const start = (): Promise<Catalog> => {
      const reading = this.read()
      this.upcoming = undefined
      this.latest = reading
      reading.catch(() => {
        if (this.latest === reading) this.latest = undefined
      })
      return reading
    }
    this.upcoming ??= Promise.resolve(this.latest).then(start, start)
    return this.upcoming
  }

  private async read(): Promise<Catalog> {
    const groups = (await Promise.all([this.readRoot('/api'), this.readRoot('/apis')])).flat()
    return {
      resources: groups.flatMap(({resources}) => resources),
      incompleteGroups: new Set(groups.filter(({isComplete}) => !isComplete).map(({group}) => group)),
    }
  }

  private async readRoot(path: string): Promise<GroupVersion[]> {
    const known = this.unchanged.get(path)
    const headers = {accept: ACCEPT, ...(known && {'if-none-match': known.etag})}
    const reply = await this.server.request({path, headers, doing: 'discover the API'})
    if (known && reply.status === 304) return known.groups
    const root = parseReply<AggregatedDiscovery | LegacyDiscovery>(this.server, reply.text)
    if (!isRoot(root)) throw this.malformed()
    if (root.kind === 'APIGroupDiscoveryList') {
      const groups = fromAggregated(root)
      if (reply.headers.etag) this.unchanged.set(path, {etag: reply.headers.etag, groups})
      return groups
    }
    const listed = [
      ...(root.versions ?? []).map((version) => ({group: '', version})),
      ...(root.groups ?? []).flatMap(({name, versions}) =>
        versions.map(({version}) => ({group: name, version})),
      ),
    ]
    if (listed.length > MOST_GROUP_VERSIONS) throw this.malformed()
    return Promise.all(listed.map(({group, version}) => this.readVersion(group, version)))
  }

  private malformed(): unknown {
    return this.server.located(new NetworkError('malformed', 'its reply is not a list of its APIs'))
  }

  private async readVersion(group: string, version: string): Promise<GroupVersion> {
    try {
      const doing = `discover ${apiVersionOf(group, version)}`
      const reply = await this.server.request({path: apiPath(group, version), doing, retry: false})
      const list = parseReply<LegacyResourceList>(this.server, reply.text)
      if (!isResourceList(list)) throw this.malformed()
      const resources = (list.resources ?? [])
        .filter(({name}) => !name.includes('/'))
        .map(
          ({name, kind, namespaced, singularName = '', shortNames = [], verbs}): ServedResource => ({
            group,
            versions: [version],
            kind,
            plural: name,
            namespaced,
            singular: singularName,
            shortNames,
            verbs: verbs ?? [],
          }),
        )
      return {group, resources, isComplete: true}
    } catch (error) {
      if (!(error instanceof ApiError)) throw error
      return {group, resources: [], isComplete: false}
    }
  }
}
