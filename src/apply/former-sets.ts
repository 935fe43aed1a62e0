import type {Catalog} from '../kube/discovery.js'
import {ApiError} from '../kube/errors.js'
import {ConfigMaps} from '../model/core.js'
import type {AnyObject} from '../model/object.js'
import type {Context} from './context.js'
import type {Input} from './input/load.js'
import {identityOf} from './input/manifest.js'
import {isController, setNameOf} from './input/providers.js'
import {Inventory, nameSet, setsAmong} from './inventory.js'
import {isProvenMember} from './pruning.js'
import {asRefusal, survey} from './survey.js'
import type {ResolvedManifest} from './targets.js'

const HAS_VERSION = /\d+\.\d+\.\d+/

/** Names that the first release may have given: that of a provider ConfigMap, which may be gone by now. */
async function candidates({client, set, signal}: Context, formerName: string): Promise<string[]> {
  const options = {namespace: set.inventory.namespace, metadataOnly: true, signal}
  const listing = await client.list(ConfigMaps, options).catch(asRefusal)
  if (listing instanceof ApiError) return []
  const maps = new Set(listing.items.map(({metadata}) => metadata.name))
  return setsAmong(listing.items).filter(
    (name) => name !== set.name && (name === formerName || maps.has(name) || HAS_VERSION.test(name)),
  )
}

/** The sets that the first release stored for this provider, one for each of its ConfigMaps. */
export async function findFormerSets(
  context: Context,
  {formerSetName}: Input,
  targets: readonly ResolvedManifest[],
  catalog: Catalog,
): Promise<Inventory[]> {
  if (formerSetName === undefined || !context.set.isInferred) return []
  const wanted = new Set(targets.map(({identity}) => identity))
  const found = (await candidates(context, formerSetName)).map(async (name) => {
    const former = {...context, set: nameSet(name, context.set.inventory.namespace)}
    const inventory = await Inventory.read(former)
    const members = (await survey(former, [], inventory.places, catalog)).strays
      .map(({object}) => object)
      .filter((object) => object.kind !== 'Namespace' && isProvenMember(former, object))
    const isWanted = (object: AnyObject): boolean => wanted.has(identityOf(object))
    const isOfProvider = (object: AnyObject): boolean => setNameOf([object]) === context.set.name
    // A person may have given a set such a name too, and what else it holds would be pruned as this set's.
    if (name !== formerSetName && !members.every((object) => isWanted(object) || isOfProvider(object)))
      return []
    // An upgrade with --take-from-sets left behind what the release had dropped.
    const isLeftover = !members.some(isController) && members.some(isOfProvider)
    return isLeftover || members.some(isWanted) ? [inventory] : []
  })
  return (await Promise.all(found)).flat()
}
