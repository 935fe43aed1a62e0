// From the words of a command line to the cluster, machine or namespace that they mean.
import {Commands} from '../diagnose/commands.js'
import {prefetch, readAhead, type Subject} from '../diagnose/describe.js'
import {FOCUS_KINDS, type Focus, subjectsNamed} from '../diagnose/focus.js'
import {Graph} from '../fleet/graph.js'
import {Clusters, Instances, KubevirtMachines, Machines, Nodes, VirtualMachines} from '../fleet/kinds.js'
import {segment} from '../kube/paths.js'
import {MANAGEMENT} from '../model/cluster-ref.js'
import {BadInput, Failure} from '../model/failure.js'
import {qualifiedName, type Resource} from '../model/resource.js'
import {parseSelector} from '../model/selector.js'
import {someOf} from '../model/text.js'
import {findType, parseObjectArguments, typesOf} from './arguments.js'
import {type ConnectionRequest, kubectlFlagsOf} from './connection.js'
import type {OpenSource} from './fleet-source.js'

const TYPES = typesOf(FOCUS_KINDS)
/** A page names these without the namespace of their Machine. */
const FOUND_ANYWHERE: readonly (Resource | undefined)[] = [undefined, VirtualMachines, Instances, Nodes]

export interface SubjectRequest {
  readonly connection: ConnectionRequest
  readonly from?: readonly string[]
  readonly words: readonly string[]
  readonly selector?: string
}

export function focusOf({words, selector}: SubjectRequest): Focus {
  const [word = ''] = words
  const isBare = words.length === 1 && !/[/,]/.test(word) && !findType(TYPES, word)
  const hint = `Write a name, or TYPE/NAME with one of ${TYPES.map(({kind}) => kind.toLowerCase()).join(', ')}.`
  const [target, ...more] = isBare ? [] : parseObjectArguments(words, TYPES, hint)
  const name = isBare ? word : target?.name
  if (more.length > 0)
    throw new BadInput(
      'Only one object can be described at a time.',
      'Name one, or none for the whole namespace.',
    )
  if (selector !== undefined && target && target.type.kind !== Clusters.kind && name === undefined)
    throw new BadInput(
      `A selector chooses Clusters, not ${target.type.kind}s.`,
      `Leave out "${word}" to select Clusters.`,
    )
  if (name === undefined) return {selector: selector ? parseSelector(selector) : undefined}
  if (selector !== undefined)
    throw new BadInput('A selector cannot be combined with a name.', 'Leave out one of them.')
  segment(name)
  return {resource: target?.type.resource, name}
}

/** One machine costs fewer requests by name than by a list of each kind. */
export function isReadByName({resource}: Focus): boolean {
  return resource === Machines || resource === KubevirtMachines
}

/** Throws where nothing, or more than one thing, goes by the name. */
export async function subjectOf(
  focus: Focus,
  request: SubjectRequest,
  {source, scope, saved, settle}: OpenSource,
): Promise<Subject> {
  const {resource, name, selector} = focus
  if (saved && name === undefined && !selector && (scope === undefined || scope === saved.namespace)) {
    // A snapshot holds all of its own subject, and only part of anything wider.
    const own = {
      resource: FOCUS_KINDS.find(({kind}) => kind === saved.kind),
      name: saved.name,
      selector: saved.selector ? parseSelector(saved.selector) : undefined,
    }
    return subjectOf(own, request, {source, scope: saved.namespace, settle})
  }
  if (name === undefined) {
    const subject = {namespace: scope, selector}
    prefetch(source, scope)
    const lists = await settle(() => {
      if (!selector) readAhead(source, scope)
      return [Clusters, Machines].map((kind: Resource) => source.list(MANAGEMENT, kind, {namespace: scope}))
    })
    const failed = lists.find((listed) => listed.is === 'unknown' && listed.why !== 'not-dumped')
    if (failed?.is === 'unknown') throw new Failure(failed.message)
    return subject
  }

  const search = (namespace: string | undefined) =>
    settle(() => subjectsNamed({resource, namespace}, name, new Graph(source)))
  if (resource === Clusters) prefetch(source, scope)
  const near = await search(scope)
  const mayWiden =
    scope !== undefined && request.connection.namespace === undefined && FOUND_ANYWHERE.includes(resource)
  const far = mayWiden && ('is' in near || near.length === 0) ? await search(undefined) : undefined
  const found = far && !('is' in far) ? far : near
  if ('is' in found && found.why !== 'not-dumped') throw new Failure(found.message)
  const matches = 'is' in found ? [] : found
  if (matches.length > 1) {
    const choices = matches.map(
      ({resource, key}) => `${resource.kind.toLowerCase()}/${key.name} -n ${key.namespace}`,
    )
    throw new BadInput(
      `${matches.length} objects go by the name ${name}.`,
      `Choose one: ${someOf(choices.sort(), 20)}.`,
    )
  }
  if (matches[0]) return matches[0]

  const isWide = scope === undefined || found === far
  const where = request.from?.length ? 'in the files' : 'on the management cluster'
  const isOwnKind = !FOUND_ANYWHERE.includes(resource)
  const listed = isOwnKind && resource ? resource : Machines
  const command = new Commands(kubectlFlagsOf(request.connection)).kubectl('get', qualifiedName(listed), '-A')
  throw new BadInput(
    isOwnKind
      ? `${resource?.kind} ${isWide ? name : `${scope}/${name}`} does not exist ${where}.`
      : `No ${resource ? `machine has the ${resource.kind}` : 'cluster, machine, VM or Node is named'} ${name}, in ${isWide ? 'any namespace' : `namespace ${scope}`} ${where}.`,
    request.from?.length ? 'Leave out the name to see what they hold.' : `See what does with \`${command}\`.`,
  )
}
