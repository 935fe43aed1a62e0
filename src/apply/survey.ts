import type {Listing} from '../kube/client.js'
import type {Catalog} from '../kube/discovery.js'
import {ApiError} from '../kube/errors.js'
import {type AnyObject, keyOf} from '../model/object.js'
import type {Resource} from '../model/resource.js'
import type {Context} from './context.js'
import {identityOf} from './input/manifest.js'
import {memberSelector, type Place, sharingLabel, splitPlace} from './inventory.js'
import {type ResolvedManifest, servedByKind} from './targets.js'

/** With this many objects to look for, one list of names is cheaper than asking for each. */
const WORTH_A_LIST = 8

/** A live object with the set's label. */
export interface Member {
  readonly object: AnyObject
  readonly resource: Resource<AnyObject>
  readonly place: Place
}

export interface Survey {
  /** By identity. Absent objects are left out, and one that could not be read has the refusal. */
  readonly live: ReadonlyMap<string, AnyObject | ApiError>
  /** Members that the input no longer has. */
  readonly strays: readonly Member[]
  /** Where members may be that could not be listed, and why. */
  readonly blindSpots: ReadonlyMap<Place, string>
}

/** The lists that one attempt has asked for, so that none is asked for twice. */
export type MemberLists = Map<string, Promise<Listing<AnyObject>>>

/** A refusal is about one object or kind. Any other failure ends the pass. */
export function asRefusal(error: unknown): ApiError {
  if (error instanceof ApiError && error.kind !== 'unauthorized') return error
  throw error
}

class Surveyor implements Survey {
  readonly live = new Map<string, AnyObject | ApiError>()
  readonly strays: Member[] = []
  readonly blindSpots = new Map<Place, string>()

  constructor(
    private readonly context: Context,
    private readonly lists: MemberLists,
  ) {}

  async visit(
    place: Place,
    resource: Resource<AnyObject>,
    targets: readonly ResolvedManifest[],
    isRecorded: boolean,
  ): Promise<void> {
    const {set} = this.context
    const {namespace} = splitPlace(place)
    const selectors = [
      memberSelector(set),
      ...(place === 'Namespace' && isRecorded ? [sharingLabel(set)] : []),
    ]
    const [listing] = await Promise.all([
      Promise.all(selectors.map((selector) => this.list(place, resource, selector)))
        .then((listings) => listings.flatMap(({items}) => items))
        .catch(asRefusal),
      // A place that is not on record seldom has members, so its objects do not wait for that list.
      isRecorded ? undefined : this.lookFor(targets, resource, namespace),
    ])
    if (listing instanceof ApiError && isRecorded) this.blindSpots.set(place, listing.message)
    const members = new Map(
      (listing instanceof ApiError ? [] : listing).map((item) => [identityOf(item), item]),
    )
    const unseen = targets.filter(({identity, readable}) => {
      const member = members.get(identity)
      members.delete(identity)
      if (!member || readable !== resource) return true
      this.live.set(identity, member)
      return false
    })
    for (const object of members.values()) this.strays.push({object, resource, place})
    if (isRecorded) await this.lookFor(unseen, resource, namespace)
  }

  private list(
    place: Place,
    resource: Resource<AnyObject>,
    labelSelector: string,
  ): Promise<Listing<AnyObject>> {
    const {client, signal} = this.context
    const {namespace} = splitPlace(place)
    const key = `${place} ${resource.versions[0]} ${labelSelector}`
    const listing = this.lists.get(key) ?? client.list(resource, {namespace, labelSelector, signal})
    this.lists.set(key, listing)
    return listing
  }

  private async lookFor(
    targets: readonly ResolvedManifest[],
    resource: Resource,
    namespace?: string,
  ): Promise<void> {
    await Promise.all(
      (await this.thatMayExist(targets, resource, namespace)).map((target) => this.read(target)),
    )
  }

  private async thatMayExist(
    targets: readonly ResolvedManifest[],
    resource: Resource,
    namespace?: string,
  ): Promise<readonly ResolvedManifest[]> {
    if (targets.length < WORTH_A_LIST) return targets
    const {client, signal} = this.context
    const listing = await client.list(resource, {namespace, metadataOnly: true, signal}).catch(asRefusal)
    if (listing instanceof ApiError) return targets
    const names = new Set(listing.items.map(({metadata}) => metadata.name))
    return targets.filter(({object}) => names.has(object.metadata.name))
  }

  private async read({identity, object, readable}: ResolvedManifest): Promise<void> {
    const {client, signal} = this.context
    const found = readable && (await client.get(readable, keyOf(object), {signal}).catch(asRefusal))
    if (found) this.live.set(identity, found)
  }
}

/** Reads all that the verdict needs, with one list for each kind and namespace once the set is installed. */
export async function survey(
  context: Context,
  targets: readonly ResolvedManifest[],
  recorded: readonly Place[],
  catalog: Catalog,
  lists: MemberLists = new Map(),
): Promise<Survey> {
  const served = servedByKind(catalog)
  const byPlace = new Map(recorded.map((place): [Place, ResolvedManifest[]] => [place, []]))
  for (const target of targets) {
    if (!byPlace.get(target.place)?.push(target)) byPlace.set(target.place, [target])
  }
  const surveyor = new Surveyor(context, lists)
  const visits = [...byPlace].map(async ([place, here]) => {
    const {groupKind} = splitPlace(place)
    const resource = here[0]?.readable ?? served.get(groupKind)?.[0]
    const group = groupKind.replace(/^[^.]*\.?/, '')
    if (resource) await surveyor.visit(place, resource, here, recorded.includes(place))
    else if (here.length === 0 && catalog.incompleteGroups.has(group))
      surveyor.blindSpots.set(place, `The API group ${group} is not answering.`)
  })
  await Promise.all(visits)
  return surveyor
}
