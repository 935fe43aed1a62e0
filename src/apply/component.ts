import {CRD, groupKindOf} from '../model/group-kind.js'
import type {AnyObject} from '../model/object.js'
import {someOf} from '../model/text.js'
import type {Context} from './context.js'
import {identityOf, objectText} from './input/manifest.js'
import {contractsOf, isController} from './input/providers.js'

/** What of the set would give way to the input, if that is another component and not a new release. */
function displaced(members: readonly AnyObject[], input: readonly AnyObject[], prune: boolean): AnyObject[] {
  const wanted = new Set(input.map(identityOf))
  const stays = (object: AnyObject): boolean => wanted.has(identityOf(object))
  const controllers = members.filter(isController)
  const definitions = members.filter((object) => groupKindOf(object) === CRD)
  const dropped = controllers.filter((controller) => !stays(controller))
  const others = members.filter((object) => object.kind !== 'Namespace' && !isController(object))
  const [before, after] = [contractsOf(members), contractsOf(input)]
  const lost = before.filter((type) => !after.includes(type))

  // No contract in common: even a controller of the same name is another program.
  if (after.length > 0 && lost.length > 0 && lost.length === before.length)
    return [...controllers, ...definitions]
  // One release can also come in several files, as with its CRDs or its roles apart from its controller.
  if (prune && controllers.length === 0 && !others.some(stays)) return others
  if (prune && controllers.length > 0 && !input.some(isController)) return controllers
  if (dropped.length === 0) return []
  // The set holds two components already, and pruning would take one.
  if (dropped.length < controllers.length) return prune && lost.length > 0 ? dropped : []
  // A release may rename its controller. It then keeps its kinds or, having none, most of its objects.
  const isRenamed =
    definitions.length > 0
      ? definitions.some(stays) && lost.length === 0 && after.length === before.length
      : others.length > 0 && others.filter(stays).length * 2 >= others.length
  return isRenamed ? [] : dropped
}

/** Components of one project can carry one provider label, and would then prune each other. */
export function componentRefusals(
  {set, prune}: Context,
  members: readonly AnyObject[],
  input: readonly AnyObject[],
): string[] {
  const objects = set.isInferred ? displaced(members, input, prune) : []
  if (objects.length === 0) return []
  return [
    `Set ${set.name} holds ${someOf(objects.map(objectText), 1)}, and this input looks like another component, not like a new release. Give it a set of its own with --set-name NAME. If it is a new release, give --set-name ${set.name}.`,
  ]
}
