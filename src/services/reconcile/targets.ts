import type {Reconciler} from '../../engine/reconciler.js'
import {KubevirtClusters, KubevirtMachines} from '../../model/capk.js'
import {Clusters, Machines} from '../../model/cluster-api.js'
import {BadInput} from '../../model/failure.js'
import type {Resource} from '../../model/resource.js'
import {parseSelector, type Selector} from '../../model/selector.js'
import {RECONCILERS} from '../../reconcilers/index.js'
import {parseObjectArguments, typesOf} from '../arguments.js'
import type {ReconcileRequest} from './request.js'

export interface RequestedObjects {
  readonly resource: Resource
  /** Without one, every object of the kind. */
  readonly name?: string
}

/** What the arguments ask for, before any cluster is asked. */
export interface Targets {
  /** None means every object. */
  readonly targets: readonly RequestedObjects[]
  readonly selector?: Selector
  readonly reconcilers: readonly Reconciler[]
  /** Whether the user asked for a reconciler's work by name, so that not doing it is a failure rather than a notice. */
  isAsked(reconciler: Reconciler): boolean
}

function covers({resource}: RequestedObjects, reconciler: Reconciler): boolean {
  return (
    resource === Clusters ||
    resource === reconciler.resource ||
    (resource === Machines && reconciler.resource === KubevirtMachines)
  )
}

/** The library gives `reconcilers`; the command runs the built-in ones. */
export function readTargets(
  request: ReconcileRequest & {readonly reconcilers?: readonly Reconciler[]},
): Targets {
  const {objects, selector, only, allNamespaces, nudge, reconcilers: available = RECONCILERS} = request
  const types = typesOf([Clusters, Machines, ...available.map(({resource}) => resource)])
  const hint = `Use one of ${types.map(({kind}) => kind.toLowerCase()).join(', ')}.`
  const targets = parseObjectArguments(objects, types, hint).map(({type, name}) => ({
    resource: type.resource,
    name,
  }))
  if (targets.some(({name}) => name !== undefined)) {
    if (allNamespaces)
      throw new BadInput('An object cannot be named across all namespaces.', 'Give its namespace with -n.')
    if (selector) throw new BadInput('Names and a selector cannot be combined.', 'Give one or the other.')
  }
  const names = available.map(({name}) => name)
  const mistyped = only?.find((name) => !names.includes(name))
  if (mistyped !== undefined)
    throw new BadInput(`There is no reconciler "${mistyped}".`, `Use one of ${names.join(', ')}.`)

  const isAsked = (reconciler: Reconciler): boolean =>
    only?.includes(reconciler.name) ||
    (available.includes(reconciler) && !RECONCILERS.includes(reconciler)) ||
    targets.some(({resource}) => resource === reconciler.resource && resource !== Machines)
  const reconcilers = available.filter(
    (reconciler) =>
      (only?.includes(reconciler.name) ?? true) &&
      (targets.length === 0 || targets.some((target) => covers(target, reconciler))) &&
      (!nudge || isEssential(reconciler) || isAsked(reconciler)),
  )
  if (reconcilers.length === 0) {
    throw new BadInput(
      `${(only ?? names).join(', ')} has nothing to do with ${objects.join(' ')}.`,
      only ? 'Leave out --only, or name other objects.' : 'Name other objects.',
    )
  }
  return {targets, selector: selector ? parseSelector(selector) : undefined, reconcilers, isAsked}
}

/** Without these kinds a cluster does not run the provider. The others may well be missing, or beyond our rights. */
export function isEssential({resource}: Reconciler): boolean {
  return resource === KubevirtClusters || resource === KubevirtMachines
}
