import {segment} from '../kube/paths.js'
import {CLUSTER_API_GROUP} from '../model/cluster-api.js'
import {BadInput} from '../model/failure.js'
import type {ObjectKey} from '../model/object.js'
import type {Resource} from '../model/resource.js'

export interface NamedType extends Pick<Resource, 'group' | 'versions' | 'kind' | 'plural'> {
  readonly singular?: string
  readonly shortNames?: readonly string[]
}

interface ObjectArgument<Type> {
  readonly type: Type
  /** Without one, every object of the type. */
  readonly name?: string
}

const SHORT_NAMES: Readonly<Record<string, string[]>> = {
  Cluster: ['cl'],
  Machine: ['ma'],
  MachineDeployment: ['md'],
  MachinePool: ['mp'],
  Node: ['no'],
  VirtualMachine: ['vm', 'vms'],
  VirtualMachineInstance: ['vmi', 'vmis'],
}

/** For commands that know their types without asking a server. */
export function typesOf(resources: readonly Resource[]): (NamedType & {readonly resource: Resource})[] {
  return [...new Set(resources)].map((resource) => ({
    ...resource,
    resource,
    shortNames: SHORT_NAMES[resource.kind],
  }))
}

/** Finds a type by any letter case of its kind, plural or short name, with or without `.group` or `.version.group`. */
export function findType<Type extends NamedType>(types: readonly Type[], word: string): Type | undefined {
  const [name = '', ...qualifiers] = word.toLowerCase().split('.')
  const qualifier = qualifiers.join('.')
  const isQualified = ({group, versions}: Type): boolean =>
    [group, ...versions.map((version) => `${version}.${group}`)].some((full) =>
      `${full}.`.startsWith(`${qualifier}.`),
    )
  const candidates = qualifier ? types.filter(isQualified) : types
  const byName = candidates.filter(({kind, plural, singular}) =>
    [kind.toLowerCase(), plural, singular].includes(name),
  )
  const matches =
    name === ''
      ? []
      : byName.length > 0
        ? byName
        : candidates.filter(({shortNames}) => shortNames?.includes(name))
  // Other projects have clusters and machines too.
  const exact = qualifier ? matches.find(({group}) => group === qualifier) : undefined
  return exact ?? matches.find(({group}) => group === CLUSTER_API_GROUP) ?? matches[0]
}

/** Reads `TYPE/NAME…`, `TYPE NAME…` and a bare `TYPE`. `hint` is the next step after an unknown type. */
export function parseObjectArguments<Type extends NamedType>(
  words: readonly string[],
  types: readonly Type[],
  hint: string,
): ObjectArgument<Type>[] {
  const typeOf = (word: string): Type => {
    const type = findType(types, word)
    if (!type) throw new BadInput(`"${word}" is not a type that this command knows.`, hint)
    return type
  }
  const named = (type: Type, name: string): ObjectArgument<Type> => {
    segment(name)
    return {type, name}
  }
  const [first, ...names] = words
  if (first === undefined) return []
  if (!words.some((word) => word.includes('/'))) {
    const listed = first.split(',').map(typeOf)
    return listed.flatMap((type) => (names.length > 0 ? names.map((name) => named(type, name)) : {type}))
  }
  return words.map((word) => {
    const [, type, name] = /^([^/]+)\/([^/]+)$/.exec(word) ?? []
    if (type && name) return named(typeOf(type), name)
    throw new BadInput(
      `"${word}" is not of the form TYPE/NAME.`,
      'Write every object as TYPE/NAME, or one TYPE and its names.',
    )
  })
}

/** From `NAME` or `NAMESPACE/NAME`. */
export function secretKeyOf(text: string, ownNamespace: string): ObjectKey {
  const slash = text.indexOf('/')
  const key = {namespace: slash < 0 ? ownNamespace : text.slice(0, slash), name: text.slice(slash + 1)}
  for (const part of Object.values(key)) segment(part)
  return key
}
