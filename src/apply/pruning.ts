import {ApiError, NetworkError} from '../kube/errors.js'
import {fieldAt, recordsIn, textsIn} from '../model/fields.js'
import {CRD, groupKindOf, WEBHOOK_CONFIGURATIONS} from '../model/group-kind.js'
import {type AnyObject, isDeleting, type KubeObject, keyOf} from '../model/object.js'
import type {Resource} from '../model/resource.js'
import type {Context} from './context.js'
import {appliedEntry} from './field-sets.js'
import {PART_OF} from './inventory.js'
import type {Finding} from './step.js'
import type {Member} from './survey.js'
import {definedKind, type ResolvedManifest} from './targets.js'

/** Deleting one of these destroys what it holds. */
const PROTECTED = [CRD, 'Namespace', 'PersistentVolumeClaim']

export type Removal = Member & Finding

export function isWebhookConfiguration(object: KubeObject): boolean {
  return WEBHOOK_CONFIGURATIONS.includes(groupKindOf(object))
}

/** Anyone can copy a label. Only our own apply makes our entry in the managed fields own it. */
export function isProvenMember({set, fieldManager}: Context, object: KubeObject): boolean {
  const fields = appliedEntry(object, fieldManager)?.fieldsV1
  return (
    object.metadata.labels?.[PART_OF] === set.id &&
    fieldAt(fields, 'f:metadata', 'f:labels', `f:${PART_OF}`) !== undefined
  )
}

/** Whether deleting it would take objects of the set with it. */
function isFoundation({set}: Context, object: AnyObject, targets: readonly ResolvedManifest[]): boolean {
  const {name, uid} = object.metadata
  const kind = groupKindOf(object)
  if (kind === 'Namespace' && name === set.inventory.namespace) return true
  return targets.some(
    ({object: wanted}) =>
      (kind === 'Namespace' && wanted.metadata.namespace === name) ||
      (kind === CRD && groupKindOf(wanted) === definedKind(object)) ||
      wanted.metadata.ownerReferences?.some((owner) => owner.uid === uid),
  )
}

function reasonToKeep(
  context: Context,
  object: AnyObject,
  targets: readonly ResolvedManifest[],
): string | undefined {
  if (isDeleting(object)) return 'It is already being deleted.'
  if (isFoundation(context, object, targets))
    return 'Not in the input, but deleting it would delete what the set still holds.'
  if (PROTECTED.includes(groupKindOf(object)) && !context.pruneProtected)
    return 'Not in the input, but protected. --prune --prune-protected deletes it and all that it holds.'
  if (context.prune) return undefined
  return `Not in the input${isWebhookConfiguration(object) ? ', but it still intercepts requests' : ''}. --prune deletes it.`
}

export function planRemoval(context: Context, member: Member, targets: readonly ResolvedManifest[]): Removal {
  const message = reasonToKeep(context, member.object, targets)
  return {...member, outcome: message ? 'kept' : 'pruned', message}
}

/** Reads the object again first: another set may have taken it since the verdict. */
export async function remove(context: Context, removal: Removal): Promise<Removal> {
  const {client, signal} = context
  const {resource, object} = removal
  const {uid} = object.metadata
  const fresh = await client.get(resource, keyOf(object), {signal})
  if (fresh && (fresh.metadata.uid !== uid || !isProvenMember(context, fresh)))
    return {...removal, outcome: 'kept', message: 'It has left this set since the verdict.'}
  if (fresh) await client.delete(resource, keyOf(object), {uid, signal})
  return removal
}

/** The webhooks of the configurations that are about to be pruned. */
export class DroppedWebhooks {
  private readonly webhooks: Record<string, unknown>[]

  /** A name that a remaining configuration also has proves nothing. */
  constructor(removals: readonly Removal[], remaining: readonly AnyObject[]) {
    const webhooksOf = (objects: readonly AnyObject[]): Record<string, unknown>[] =>
      objects.filter(isWebhookConfiguration).flatMap(({webhooks}) => recordsIn(webhooks))
    const staying = webhooksOf(remaining).map(({name}) => name)
    const pruned = removals.filter(({outcome}) => outcome === 'pruned').map(({object}) => object)
    this.webhooks = webhooksOf(pruned).filter(({name}) => !staying.includes(name))
  }

  /** The one that made a request fail. One that hangs outlasts the request, and is known by its rules. */
  culprit(error: unknown, {group, plural}: Resource): string | undefined {
    const named = error instanceof ApiError ? /webhook "([^"]+)"/.exec(error.message)?.[1] : undefined
    const hasHung =
      error instanceof NetworkError
        ? error.fault === 'timeout'
        : error instanceof ApiError && error.code === 504
    const lists = (values: unknown, wanted: string): boolean =>
      textsIn(values).some((value) => ['*', '*/*', wanted].includes(value))
    const webhook = this.webhooks.find(
      ({name, rules}) =>
        name === named ||
        (hasHung &&
          recordsIn(rules).some(
            ({apiGroups, resources}) => lists(apiGroups, group) && lists(resources, plural),
          )),
    )
    return webhook && String(webhook.name)
  }
}
