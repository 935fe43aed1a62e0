import {ApiError, NetworkError} from '../kube/errors.js'
import {fieldAt, recordsIn, textsIn} from '../model/fields.js'
import {groupKindOf, WEBHOOK_CONFIGURATIONS} from '../model/group-kind.js'
import {type AnyObject, type KubeObject, keyOf} from '../model/object.js'
import type {Resource} from '../model/resource.js'
import type {Context} from './context.js'
import {appliedEntry} from './field-sets.js'
import {hasSetLabel, PART_OF, sharingLabel} from './inventory.js'
import {serverSideApply} from './requests.js'
import {otherHolders, sharingManager} from './sharing.js'
import type {Finding} from './step.js'
import type {Member} from './survey.js'

export interface Removal extends Member, Finding {
  /** A kept Namespace that this set leaves to the others that hold it. */
  readonly isLeaving?: boolean
}

export function isWebhookConfiguration(object: KubeObject): boolean {
  return WEBHOOK_CONFIGURATIONS.includes(groupKindOf(object))
}

/** The field manager by which the set holds the object. Anyone can copy a label, but only our own apply owns it. */
function holdingManager(context: Context, object: KubeObject): string | undefined {
  const {set, fieldManager} = context
  const owns = (manager: string, label: string): boolean =>
    fieldAt(appliedEntry(object, manager)?.fieldsV1, 'f:metadata', 'f:labels', `f:${label}`) !== undefined
  if (hasSetLabel(set, object) && owns(fieldManager, PART_OF)) return fieldManager
  return owns(sharingManager(context), sharingLabel(set)) ? sharingManager(context) : undefined
}

export function isProvenMember(context: Context, object: KubeObject): boolean {
  return holdingManager(context, object) !== undefined
}

/** Reads the object again first: another set may have taken it since the verdict. */
export async function remove(context: Context, removal: Removal): Promise<Removal> {
  const {client, signal} = context
  const {resource, object} = removal
  const {uid} = object.metadata
  const fresh = await client.get(resource, keyOf(object), {signal})
  if (!fresh) return removal
  const manager = fresh.metadata.uid === uid && holdingManager(context, fresh)
  if (!manager) return {...removal, outcome: 'kept', message: 'It has left this set since the verdict.'}
  if (removal.isLeaving) await leave({...context, fieldManager: manager}, removal, false)
  else if (otherHolders(context, fresh).length > 0)
    return {...removal, outcome: 'kept', message: 'Another set has come to hold it since the verdict.'}
  else await client.delete(resource, keyOf(object), {uid, signal})
  return removal
}

/** Has the server try what `remove` would do. */
export async function rehearseRemoval(context: Context, removal: Removal): Promise<void> {
  const {client, signal} = context
  const {resource, object, outcome, isLeaving} = removal
  if (outcome === 'pruned')
    await client.delete(resource, keyOf(object), {dryRun: true, uid: object.metadata.uid, signal})
  if (isLeaving)
    await leave(
      {...context, fieldManager: holdingManager(context, object) ?? context.fieldManager},
      removal,
      true,
    )
}

/** An apply of nothing gives up every field of its manager. */
async function leave(context: Context, {resource, object}: Removal, dryRun: boolean): Promise<void> {
  const {
    apiVersion = '',
    kind = '',
    metadata: {name, uid},
  } = object
  await serverSideApply(
    context,
    {resource, object: {apiVersion, kind, metadata: {name}}},
    {dryRun, force: false, uid},
  )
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
