import type {Catalog} from '../kube/discovery.js'
import {ApiError} from '../kube/errors.js'
import {fieldAt} from '../model/fields.js'
import {CRD, groupKindOf} from '../model/group-kind.js'
import {type AnyObject, isDeleting, type OwnerReference} from '../model/object.js'
import {someOf} from '../model/text.js'
import type {Context} from './context.js'
import {appliedEntry} from './field-sets.js'
import {objectText} from './input/manifest.js'
import {describeSet, listOtherSets} from './inventory.js'
import {isProvenMember, isWebhookConfiguration, type Removal} from './pruning.js'
import {otherHolders} from './sharing.js'
import {asRefusal, type Member, type Survey} from './survey.js'
import {definedKind, type ResolvedManifest, servedByKind} from './targets.js'

/** Deleting one of these destroys what it holds. */
const PROTECTED = [CRD, 'Namespace', 'PersistentVolumeClaim']
const STILL_HELD = 'Not in the input, but deleting it would delete what the set still holds.'

const kept = (member: Member, message: string): Removal => ({...member, outcome: 'kept', message})

/** The keys under which an object holds up others: as their owner, their Namespace or their CRD. */
function supportKeys(object: AnyObject): string[] {
  const kind = groupKindOf(object)
  const {name, uid = ''} = object.metadata
  return [
    uid,
    ...(kind === 'Namespace' ? [`namespace ${name}`] : kind === CRD ? [`kind ${definedKind(object)}`] : []),
  ]
}

function needs(object: AnyObject): string[] {
  const {namespace, ownerReferences = []} = object.metadata
  return [`namespace ${namespace}`, `kind ${groupKindOf(object)}`, ...ownerReferences.map(({uid}) => uid)]
}

/** An object of the input, with the owners that it will have once it is applied. */
function asApplied(
  {fieldManager}: Context,
  {object}: ResolvedManifest,
  live: AnyObject | ApiError | undefined,
): AnyObject {
  if (!live || live instanceof ApiError || !live.metadata.ownerReferences) return object
  const ours = fieldAt(appliedEntry(live, fieldManager)?.fieldsV1, 'f:metadata', 'f:ownerReferences')
  const theirs = live.metadata.ownerReferences.filter(({uid}) => !fieldAt(ours, `k:${JSON.stringify({uid})}`))
  return {
    ...object,
    metadata: {...object.metadata, ownerReferences: [...(object.metadata.ownerReferences ?? []), ...theirs]},
  }
}

async function planOne(context: Context, member: Member, needed: ReadonlySet<string>): Promise<Removal> {
  const {object} = member
  if (isDeleting(object)) return kept(member, 'It is already being deleted.')
  if (supportKeys(object).some((key) => needed.has(key))) return kept(member, STILL_HELD)
  const holders = await Promise.all(otherHolders(context, object).map((id) => describeSet(context, id)))
  if (holders.length > 0) {
    const fate = context.prune ? 'It leaves this set' : '--prune takes it out of this set'
    return {
      ...kept(member, `Not in the input, but in that of set ${someOf(holders)}. ${fate}.`),
      isLeaving: context.prune,
    }
  }
  if (PROTECTED.includes(groupKindOf(object)) && !context.pruneProtected)
    return kept(
      member,
      'Not in the input, but protected. --prune --prune-protected deletes it and all that it holds.',
    )
  if (context.prune) return {...member, outcome: 'pruned'}
  return kept(
    member,
    `Not in the input${isWebhookConfiguration(object) ? ', but it still intercepts requests' : ''}. --prune deletes it.`,
  )
}

/** Another set can have objects in a Namespace, or of a CRD, without having that in its input. */
async function spareForOtherSets(context: Context, removals: Removal[]): Promise<Removal[]> {
  const isAtStake = ({outcome, object}: Removal): boolean =>
    outcome === 'pruned' && supportKeys(object).length > 1
  if (!removals.some(isAtStake)) return removals
  const sets = await listOtherSets(context).catch(asRefusal)
  return removals.map((removal) => {
    if (!isAtStake(removal)) return removal
    if (sets instanceof ApiError)
      return kept(removal, `Not in the input, but whether another set needs it is unknown. ${sets.message}`)
    const [, key] = supportKeys(removal.object)
    const users = sets.filter(({namespaces, kinds}) =>
      [...namespaces.map((name) => `namespace ${name}`), ...kinds.map((kind) => `kind ${kind}`)].includes(
        key ?? '',
      ),
    )
    return users.length > 0
      ? kept(removal, `Not in the input, but set ${someOf(users.map(({text}) => text))} still needs it.`)
      : removal
  })
}

/** The garbage collector follows owners through any number of objects, ours or not. So does this. */
async function spareSupports(
  context: Context,
  removals: Removal[],
  staying: readonly AnyObject[],
  catalog: Catalog,
): Promise<Removal[]> {
  const {client, signal} = context
  const served = servedByKind(catalog)
  const doomed = new Map(
    removals.flatMap((removal) =>
      removal.outcome === 'pruned' ? supportKeys(removal.object).map((key) => [key, removal] as const) : [],
    ),
  )
  if (doomed.size === 0) return removals
  const reasons = new Map<Removal, string>()
  const known = new Set([...staying, ...removals.map(({object}) => object)].map(({metadata}) => metadata.uid))
  const readOwner = async (
    {apiVersion, kind, name, uid}: OwnerReference,
    {metadata}: AnyObject,
  ): Promise<AnyObject | ApiError | undefined> => {
    known.add(uid)
    const [resource] = served.get(groupKindOf({apiVersion, kind, metadata})) ?? []
    if (!resource || (resource.namespaced && !metadata.namespace)) return undefined
    const owner = await client.get(resource, {namespace: metadata.namespace, name}, {signal}).catch(asRefusal)
    return owner instanceof ApiError || owner?.metadata.uid === uid ? owner : undefined
  }
  const queue = staying.map((object) => ({object, survivor: object}))
  for (const {object, survivor} of queue) {
    for (const support of needs(object).flatMap((key) => doomed.get(key) ?? [])) {
      if (reasons.has(support)) continue
      reasons.set(
        support,
        `Not in the input, but deleting it would also delete ${objectText(survivor)}, which stays.`,
      )
      queue.push({object: support.object, survivor})
    }
    for (const reference of object.metadata.ownerReferences ?? []) {
      const owner = known.has(reference.uid) ? undefined : await readOwner(reference, object)
      if (owner && !(owner instanceof ApiError)) queue.push({object: owner, survivor})
      // What is in the input comes back with the next run. What is only kept would be lost for good.
      else if (owner && survivor.metadata.uid)
        for (const removal of doomed.values())
          reasons.set(
            removal,
            `Not in the input, but it may own ${objectText(survivor)}, which stays. ${owner.message}`,
          )
    }
  }
  return removals.map((removal) => {
    const reason = reasons.get(removal)
    return reason ? kept(removal, reason) : removal
  })
}

/** Decides for each member that the input lacks whether it is pruned or kept. Whatever is kept, stays. */
export async function planRemovals(
  context: Context,
  targets: readonly ResolvedManifest[],
  {strays, live}: Survey,
  catalog: Catalog,
): Promise<Removal[]> {
  const members = strays.filter(({object}) => isProvenMember(context, object))
  if (members.length === 0) return []
  const wanted = targets.map((target) => asApplied(context, target, live.get(target.identity)))
  const needed = new Set([`namespace ${context.set.inventory.namespace}`, ...wanted.flatMap(needs)])
  const removals = await spareForOtherSets(
    context,
    await Promise.all(members.map((member) => planOne(context, member, needed))),
  )
  const pruned = new Set(removals.filter(({outcome}) => outcome === 'pruned').map(({object}) => object))
  const left = strays.map(({object}) => object).filter((object) => !pruned.has(object) && !isDeleting(object))
  return spareSupports(context, removals, [...left, ...wanted], catalog)
}
