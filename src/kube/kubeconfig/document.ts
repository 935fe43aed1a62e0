import yaml from 'js-yaml'
import {Failure} from '../../model/failure.js'
import {isRecord} from '../../model/object.js'
import {decodeText} from '../../model/text.js'

/** A kubeconfig cannot be used. The message follows the words "The kubeconfig …", and quotes no value. */
export class Unusable extends Failure {}

/** One mapping of a kubeconfig, read field by field so that a wrong type is named. */
export class Fields {
  constructor(
    private readonly values: Readonly<Record<string, unknown>>,
    readonly path: string,
    /** The folder that relative paths start from. */
    readonly folder: string,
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
    const value = this.values[name] ?? ''
    if (typeof value === 'object') throw this.wrongType(name, 'text')
    return String(value) || undefined
  }

  flag(name: string): boolean {
    const value = this.text(name) ?? 'false'
    if (!/^(true|false|yes|no|on|off|y|n)$/i.test(value)) throw this.wrongType(name, 'true or false')
    return /^(true|yes|on|y)$/i.test(value)
  }

  texts(name: string): string[] {
    return this.list(name).map(String)
  }

  child(name: string): Fields {
    return this.mapping(this.values[name], name)
  }

  children(name: string): Fields[] {
    return this.list(name).map((item, index) => this.mapping(item, `${name}[${index}]`))
  }

  /** The same fields with some replaced. Those given as `undefined` stay. */
  with(overrides: Readonly<Record<string, unknown>>): Fields {
    const given = Object.entries(overrides).filter(([, value]) => value !== undefined)
    return new Fields({...this.values, ...Object.fromEntries(given)}, this.path, this.folder)
  }

  only(names: readonly string[]): Fields {
    return new Fields(
      Object.fromEntries(names.map((name) => [name, this.values[name]])),
      this.path,
      this.folder,
    )
  }

  private list(name: string): unknown[] {
    const value = this.values[name] ?? []
    if (!Array.isArray(value)) throw this.wrongType(name, 'a list')
    return value
  }

  private mapping(value: unknown, name: string): Fields {
    const mapping = value ?? {}
    if (!isRecord(mapping)) throw this.wrongType(name, 'a mapping')
    return new Fields(mapping, `${this.path}${name}.`, this.folder)
  }

  private wrongType(name: string, expected: string): Unusable {
    return new Unusable(`has a ${this.path}${name} that is not ${expected}`)
  }
}

export interface Kubeconfig {
  readonly currentContext?: string
  readonly clusters: ReadonlyMap<string, Fields>
  readonly users: ReadonlyMap<string, Fields>
  readonly contexts: ReadonlyMap<string, Fields>
}

function parseYaml(bytes: Buffer): unknown {
  try {
    return yaml.loadAll(decodeText(bytes), null, {json: true}).find((document) => document !== null)
  } catch (error) {
    // The library's message quotes the lines around the fault, which may be keys or tokens.
    const line = error instanceof yaml.YAMLException && error.mark ? ` at line ${error.mark.line + 1}` : ''
    throw new Unusable(`is not valid YAML${line}`)
  }
}

export function parseKubeconfig(bytes: Buffer, folder = ''): Kubeconfig {
  const document = parseYaml(bytes) ?? {}
  if (!isRecord(document)) throw new Unusable('is not a YAML mapping')
  const root = new Fields(document, '', folder)
  if ((root.text('kind') ?? 'Config') !== 'Config') throw new Unusable('is not of kind Config')
  const named = (list: string, body: string): Map<string, Fields> =>
    new Map(root.children(list).map((entry) => [entry.text('name') ?? '', entry.child(body)]))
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

const NOTHING = new Fields({}, '', '')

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
