import {isRecord} from '../../model/object.js'
import {readAsKubectl} from '../../model/yaml/kubectl.js'
import {UnreadableYaml, upTo} from '../../model/yaml/load.js'
import {MOST_FILE_BYTES, Unusable} from './files.js'

export {Unusable}

/** Where a mapping stands. */
interface Home {
  /** The folder that relative paths start from. */
  readonly folder: string
  readonly file?: string
  /** The name of its cluster, user or context. */
  readonly entry?: string
}

/** One mapping of a kubeconfig, read field by field so that a wrong type is named. */
export class Fields {
  constructor(
    private readonly values: Readonly<Record<string, unknown>>,
    readonly path: string,
    readonly home: Home,
  ) {}

  has(name: string): boolean {
    return (this.values[name] ?? '') !== ''
  }

  raw(name: string): unknown {
    return this.values[name]
  }

  names(): string[] {
    return Object.keys(this.values)
  }

  text(name: string): string | undefined {
    return this.asText(this.values[name], name) || undefined
  }

  flag(name: string): boolean {
    const value = this.values[name] ?? false
    if (typeof value !== 'boolean') throw this.wrongType(name, 'true or false')
    return value
  }

  texts(name: string): string[] {
    return this.list(name).map((item, index) => this.asText(item, `${name}[${index}]`))
  }

  child(name: string, home = this.home): Fields {
    return this.mapping(this.values[name], name, home)
  }

  children(name: string): Fields[] {
    return this.list(name).map((item, index) => this.mapping(item, `${name}[${index}]`))
  }

  /** The same fields with some replaced. Those given as `undefined` stay. */
  with(overrides: Readonly<Record<string, unknown>>): Fields {
    const given = Object.entries(overrides).filter(([, value]) => value !== undefined)
    return new Fields({...this.values, ...Object.fromEntries(given)}, this.path, this.home)
  }

  only(names: readonly string[]): Fields {
    return new Fields(
      Object.fromEntries(names.map((name) => [name, this.values[name]])),
      this.path,
      this.home,
    )
  }

  /** YAML has already made 83 of a bare `0123`, so as in kubectl a number is no text. */
  private asText(value: unknown, name: string): string {
    if (value === undefined || value === null || typeof value === 'string') return value ?? ''
    throw this.wrongType(name, 'text', typeof value === 'object' ? undefined : 'Put it in quotes.')
  }

  private list(name: string): unknown[] {
    const value = this.values[name] ?? []
    if (!Array.isArray(value)) throw this.wrongType(name, 'a list')
    return value
  }

  private mapping(value: unknown, name: string, home = this.home): Fields {
    const mapping = value ?? {}
    if (!isRecord(mapping)) throw this.wrongType(name, 'a mapping')
    return new Fields(mapping, `${this.path}${name}.`, home)
  }

  private wrongType(name: string, expected: string, next?: string): Unusable {
    return new Unusable(`has a ${this.path}${name} that is not ${expected}`, next)
  }
}

export interface Kubeconfig {
  readonly currentContext?: string
  readonly clusters: ReadonlyMap<string, Fields>
  readonly users: ReadonlyMap<string, Fields>
  readonly contexts: ReadonlyMap<string, Fields>
}

/** The first document, which is all that kubectl reads. */
export function parseYaml(text: string, mostBytes = MOST_FILE_BYTES): unknown {
  try {
    return readAsKubectl(text, upTo(mostBytes))[0]
  } catch (error) {
    if (!(error instanceof UnreadableYaml)) throw error
    const line = error.line === undefined ? '' : ` at line ${error.line + 1}`
    throw new Unusable(`is not valid YAML${line} (${error.message.replace('broken YAML: ', '')})`)
  }
}

export function parseKubeconfig(text: string, home: Home, mostBytes?: number): Kubeconfig {
  const document = parseYaml(text, mostBytes) ?? {}
  if (!isRecord(document)) throw new Unusable('is not a YAML mapping')
  const root = new Fields(document, '', home)
  if ((root.text('kind') ?? 'Config') !== 'Config') throw new Unusable('is not of kind Config')
  if ((root.text('apiVersion') ?? 'v1') !== 'v1') throw new Unusable('is not of apiVersion v1')
  const named = (list: string, body: string): Map<string, Fields> => {
    const entries = new Map<string, Fields>()
    for (const item of root.children(list)) {
      const entry = item.text('name') ?? ''
      if (entries.has(entry)) throw new Unusable(`has two ${list} named "${entry}"`, 'Rename or remove one.')
      entries.set(entry, item.child(body, {...home, entry}))
    }
    return entries
  }
  return {
    currentContext: root.text('current-context'),
    clusters: named('clusters', 'cluster'),
    users: named('users', 'user'),
    contexts: named('contexts', 'context'),
  }
}

/** As in kubectl, the first file to set a name or the current context wins. */
export function mergeKubeconfigs(configs: readonly Kubeconfig[]): Kubeconfig {
  const merged = (part: 'clusters' | 'users' | 'contexts'): Map<string, Fields> =>
    new Map(configs.toReversed().flatMap((config) => [...config[part]]))
  return {
    currentContext: configs.find((config) => config.currentContext)?.currentContext,
    clusters: merged('clusters'),
    users: merged('users'),
    contexts: merged('contexts'),
  }
}

export interface Selection {
  readonly context?: string
  readonly cluster?: string
  readonly user?: string
}

export interface SelectedEntries {
  readonly context?: string
  readonly namespace?: string
  readonly cluster: Fields
  readonly user: Fields
}

const NOTHING = new Fields({}, '', {folder: ''})

export function selectEntries(config: Kubeconfig, selection: Selection = {}): SelectedEntries {
  const entry = (kind: string, entries: ReadonlyMap<string, Fields>, name: string | undefined): Fields => {
    const found = name ? entries.get(name) : NOTHING
    if (!found) throw new Unusable(`has no ${kind} "${name}"`)
    return found
  }
  const name = selection.context || config.currentContext
  const context = entry('context', config.contexts, name)
  return {
    context: name,
    namespace: context.text('namespace'),
    cluster: entry('cluster', config.clusters, selection.cluster || context.text('cluster')),
    // kubectl lets a context name a user that is not there, and then goes without credentials.
    user: selection.user
      ? entry('user', config.users, selection.user)
      : (config.users.get(context.text('user') ?? '') ?? NOTHING),
  }
}
