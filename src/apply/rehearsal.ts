import {isApiError} from '../kube/errors.js'
import type {Failure} from '../model/failure.js'
import type {FieldChange} from '../model/field-diff.js'
import {fieldAt, recordsIn} from '../model/fields.js'
import {CRD, groupKindOf} from '../model/group-kind.js'
import {maskedChanges} from '../model/masking.js'
import {sameJson} from '../model/merge-patch.js'
import {type AnyObject, keyOf} from '../model/object.js'
import {
  installersOf,
  isInstaller,
  leftoverMessage,
  rehearseReplacement,
  withoutLeftovers,
} from './adoption.js'
import type {Context} from './context.js'
import {appliedEntry} from './field-sets.js'
import {PROVIDER_LABEL} from './input/manifest.js'
import {PART_OF} from './inventory.js'
import {type Conflict, conflictsIn, conflictText, refusalText} from './refusals.js'
import {hasLargeInteger, printable, readExactly, serverSideApply} from './requests.js'
import {withoutSharedSchemas} from './schema-changes.js'
import type {Finding, Step} from './step.js'
import type {ResolvedManifest} from './targets.js'
import {warningsFor} from './warnings.js'

const MOST_REREADS = 3

function changesBetween(
  before: AnyObject | undefined,
  after: AnyObject | undefined,
  withStatus = false,
): FieldChange[] {
  if (withStatus) return maskedChanges(before, after)
  return maskedChanges({...before, status: undefined}, {...after, status: undefined})
}

/** A new object's own fields. A CRD's schemas would fill hundreds of screens, so they are left out. */
function fieldsOfNew(object: AnyObject): FieldChange[] {
  const {
    apiVersion,
    kind,
    metadata: {name, namespace, labels: {[PART_OF]: _, ...labels} = {}},
  } = object
  const versions = recordsIn(fieldAt(object, 'spec', 'versions')).map(({name, served, storage}) => ({
    name,
    served,
    storage,
  }))
  const spec = groupKindOf(object) === CRD ? {...(object.spec ?? {}), versions} : object.spec
  const shown = printable({...object, spec, metadata: {...object.metadata, labels}})
  return changesBetween({apiVersion, kind, metadata: {name, namespace, labels: {}}}, shown)
}

export function creation({diff}: Context, {object}: ResolvedManifest): Finding {
  return {
    outcome: 'created',
    changes: diff ? fieldsOfNew(object) : [],
    warnings: warningsFor(undefined, object),
  }
}

function isAllowed({forceConflicts, adopt, takeFromSets}: Context, {manager, field}: Conflict): boolean {
  // The provider label is always clusterctl's, although kubectl took it from the file as written.
  const isLabelAsWritten = field === `metadata.labels.${PROVIDER_LABEL}` && manager !== 'clusterctl'
  const isInstallers = isInstaller(manager) && (adopt || isLabelAsWritten)
  return forceConflicts || isInstallers || (takeFromSets && field.endsWith(PART_OF))
}

/** A request's failure as the finding about its object. */
export function refusal(
  context: Context,
  {object}: ResolvedManifest,
  error: Failure,
  live?: AnyObject,
): Finding {
  const conflicts = conflictsIn(error).filter((conflict) => !isAllowed(context, conflict))
  if (conflicts.length === 0) return {outcome: 'failed', message: refusalText(error, object, live)}
  const remedy = conflicts.every(({manager}) => isInstaller(manager))
    ? '--adopt takes over that install.'
    : 'Leave such fields out of the input, or take them with --force-conflicts.'
  return {outcome: 'conflict', message: `The input differs in ${conflictText(conflicts)}. ${remedy}`}
}

async function dryRun(
  context: Context,
  target: ResolvedManifest,
  wantsMetadataOnly = false,
): Promise<[result: AnyObject, taken: Conflict[]]> {
  try {
    return [await serverSideApply(context, target, {dryRun: true, force: false, wantsMetadataOnly}), []]
  } catch (error) {
    const conflicts = conflictsIn(error)
    if (conflicts.length === 0 || !conflicts.every((conflict) => isAllowed(context, conflict))) throw error
    return [await serverSideApply(context, target, {dryRun: true, force: true}), conflicts]
  }
}

async function dryRunAdoption(
  context: Context,
  target: ResolvedManifest,
  live: AnyObject,
): Promise<[result: AnyObject, taken: Conflict[]]> {
  const {object} = target
  const [next, taken] = await dryRun(context, target).then(
    ([merged, conflicts]) => [withoutLeftovers(merged, object, context.fieldManager), conflicts] as const,
    (error: unknown) => {
      // Old and new fields may exclude each other, like two kinds of probe. Then the input is tried alone.
      if (!isApiError(error, 'invalid')) throw error
      return [{...object, metadata: {...live.metadata, ...object.metadata}}, [] as Conflict[]] as const
    },
  )
  return [await rehearseReplacement(context, target, live, next), taken]
}

/** Lets the server say what applying would do. Throws its refusal. */
export async function rehearse(
  context: Context,
  target: ResolvedManifest,
  live: AnyObject | undefined,
  rereads = MOST_REREADS,
): Promise<Step> {
  if (!live) {
    await dryRun(context, target, true)
    return {target, ...creation(context, target)}
  }
  const {fieldManager, adopt} = context
  const installers = adopt ? installersOf(live, target.object, fieldManager) : []
  const isAdoption = installers.length > 0 || (adopt && !live.metadata.managedFields?.length)
  const [result, taken] = await (isAdoption ? dryRunAdoption(context, target, live) : dryRun(context, target))
  const force = taken.length > 0
  const needsDigits = !isAdoption && hasLargeInteger(target.object)
  const [before, after] = needsDigits
    ? await readExactly(context, target, {dryRun: true, force})
    : [live, result]
  const [owned, toOwn] = [live, result].map((object) => appliedEntry(object, fieldManager)?.fieldsV1)
  // Only a kind without a status subresource takes its status from the input.
  const changes = changesBetween(
    withoutSharedSchemas(before, after),
    withoutSharedSchemas(after, before),
    toOwn?.['f:status'] !== undefined,
  )
  if (
    changes.length > 0 &&
    rereads > 0 &&
    result.metadata.resourceVersion !== live.metadata.resourceVersion
  ) {
    // Somebody wrote between the read and the dry run, and their change must not pass for ours.
    const fresh = await context.client.get(target.resource, keyOf(live), {signal: context.signal})
    const isSameMember = fresh?.metadata.labels?.[PART_OF] === live.metadata.labels?.[PART_OF]
    if (fresh && fresh.metadata.uid === live.metadata.uid && isSameMember)
      return rehearse(context, target, fresh, rereads - 1)
  }
  const ownsSame = sameJson(owned, toOwn)
  const outcome = changes.length > 0 || isAdoption || !ownsSame ? 'configured' : 'unchanged'
  const seized = taken.filter(({manager}) => !(isAdoption && isInstaller(manager)))
  const message = [
    isAdoption
      ? `Adopted from ${installers.join(' and ') || 'its installer'}.`
      : leftoverMessage(result, target.object, fieldManager),
    seized.length > 0 ? `Takes ${conflictText(seized)}.` : '',
    !isAdoption && !ownsSame && changes.length === 0 ? 'Only the ownership of its fields changes.' : '',
  ]
  return {
    target,
    live,
    force,
    outcome,
    changes,
    message: message.filter(Boolean).join(' '),
    warnings: warningsFor(live, result),
  }
}
