import {isApiError} from '../kube/errors.js'
import {differences} from '../model/field-diff.js'
import {fieldAt} from '../model/fields.js'
import {type AnyObject, isRecord, keyOf, type ManagedFieldsEntry} from '../model/object.js'
import {someOf} from '../model/text.js'
import type {Context} from './context.js'
import {appliedEntry, childrenOf, type FieldSet, itemMatcher, union} from './field-sets.js'
import {PROVIDER_LABEL} from './input/manifest.js'
import {CLUSTERCTL_LABEL} from './input/providers.js'
import {jsonPatch} from './requests.js'
import type {ResolvedManifest} from './targets.js'

/** Who installs. `kubectl edit`, `patch` and `scale` are somebody's later decision, and stay theirs. */
const INSTALLERS = new Set([
  'before-first-apply',
  'clusterctl',
  'kubectl',
  'kubectl-client-side-apply',
  'kubectl-create',
  'kubectl-last-applied',
  'kubectl-replace',
])
/** `clusterctl move` finds a provider's CRDs by these, so they outlive an adoption. */
const CLUSTERCTL_LABELS = [CLUSTERCTL_LABEL, PROVIDER_LABEL]
const EDITABLE_METADATA = ['labels', 'annotations', 'finalizers', 'ownerReferences']
const MOST_TRIES = 5

export function isInstaller(manager: string): boolean {
  return INSTALLERS.has(manager)
}

interface Handover {
  readonly managers: readonly string[]
  readonly taken: FieldSet
  /** Every other entry, and what the installers keep. */
  readonly remaining: readonly ManagedFieldsEntry[]
}

function planHandover(live: AnyObject, wanted: AnyObject, fieldManager: string): Handover | undefined {
  const spared = CLUSTERCTL_LABELS.filter((label) => wanted.metadata.labels?.[label] === undefined)
  const ours = appliedEntry(live, fieldManager)
  const managers = new Set<string>()
  const taken: FieldSet[] = []
  const remaining = (live.metadata.managedFields ?? []).flatMap((entry): ManagedFieldsEntry[] => {
    if (entry === ours || entry.subresource || !isInstaller(entry.manager ?? '')) return [entry]
    const fields = structuredClone(entry.fieldsV1 ?? {})
    const labels = fieldAt(fields, 'f:metadata', 'f:labels')
    const kept = spared.map((label) => `f:${label}`).filter((key) => fieldAt(labels, key))
    const fieldsV1 = {'f:metadata': {'f:labels': Object.fromEntries(kept.map((key) => [key, {}]))}}
    if (differences(entry.fieldsV1, fieldsV1).length === 0) return [entry]
    for (const key of kept) if (isRecord(labels)) delete labels[key]
    managers.add(entry.manager ?? '')
    taken.push(fields)
    return kept.length > 0 ? [{...entry, fieldsV1}] : []
  })
  return managers.size > 0 ? {managers: [...managers], taken: union(taken), remaining} : undefined
}

/** The installers that `--adopt` would replace. */
export function installersOf(live: AnyObject, wanted: AnyObject, fieldManager: string): readonly string[] {
  return planHandover(live, wanted, fieldManager)?.managers ?? []
}

/** The value without the fields that `dropped` has and `kept` has not. */
function without(value: unknown, dropped: FieldSet, kept: unknown): unknown {
  const isWhole = (fields: unknown): boolean =>
    isRecord(fields) && ('.' in fields || childrenOf(fields).length === 0)
  const children = childrenOf(dropped)
  if (Array.isArray(value)) {
    return value.flatMap((item) => {
      const [key, fields] = children.find(([candidate]) => itemMatcher(candidate)(item)) ?? []
      if (!key || !fields) return [item]
      return isWhole(fields) && !isWhole(fieldAt(kept, key))
        ? []
        : [without(item, fields, fieldAt(kept, key))]
    })
  }
  if (!isRecord(value)) return value
  return Object.fromEntries(
    Object.entries(value).flatMap(([name, field]) => {
      const [fields, stays] = [fieldAt(dropped, `f:${name}`), fieldAt(kept, `f:${name}`)]
      if (!isRecord(fields)) return [[name, field]]
      return isWhole(fields) && !stays ? [] : [[name, without(field, fields, stays)]]
    }),
  )
}

/** An object that we have applied, as it will be once what only its installers own is gone. */
export function withoutLeftovers(applied: AnyObject, wanted: AnyObject, fieldManager: string): AnyObject {
  const handover = planHandover(applied, wanted, fieldManager)
  if (!handover) return applied
  return without(
    applied,
    handover.taken,
    union(handover.remaining.map(({fieldsV1}) => fieldsV1)),
  ) as AnyObject
}

/** Names the old owners of fields that the input does not set, and that therefore stay. */
export function leftoverMessage(applied: AnyObject, wanted: AnyObject, fieldManager: string): string {
  const managers = installersOf(applied, wanted, fieldManager)
  if (managers.length === 0) return ''
  const paths = differences(applied, withoutLeftovers(applied, wanted, fieldManager))
    .map(({path}) => path)
    .filter((path) => !path.includes('last-applied-configuration'))
  const owners = managers.join(' and ')
  return paths.length > 0
    ? `${someOf(paths)}: not in the input, but still owned by ${owners}. --adopt removes such fields.`
    : `Also owned by ${owners}, so a field that is dropped later will stay. --adopt takes over.`
}

/** Has the server default and validate an object that no apply can produce before the adoption. */
export function rehearseReplacement(
  context: Context,
  target: ResolvedManifest,
  live: AnyObject,
  next: AnyObject,
): Promise<AnyObject> {
  const content = Object.keys({...live, ...next}).filter(
    (name) => !['apiVersion', 'kind', 'metadata', 'status'].includes(name),
  )
  const paths = [...content.map((name) => [name]), ...EDITABLE_METADATA.map((name) => ['metadata', name])]
  const operations = paths.flatMap((steps): object[] => {
    const path = steps.map((step) => `/${step.replaceAll('~', '~0').replaceAll('/', '~1')}`).join('')
    const value = fieldAt(next, ...steps)
    if (value !== undefined) return [{op: 'add', path, value}]
    return fieldAt(live, ...steps) === undefined ? [] : [{op: 'remove', path}]
  })
  return jsonPatch(context, target, operations, true)
}

/** Moves the installers' fields into our Apply entry, so that the next apply removes those it does not set. */
export async function takeOver(
  context: Context,
  target: ResolvedManifest,
  seen: AnyObject,
  tries = MOST_TRIES,
): Promise<boolean> {
  const {client, fieldManager, signal} = context
  const handover = planHandover(seen, target.object, fieldManager)
  if (!handover) return false
  const ours = appliedEntry(seen, fieldManager)
  const entry: ManagedFieldsEntry = {
    ...{
      manager: fieldManager,
      operation: 'Apply',
      apiVersion: target.object.apiVersion,
      fieldsType: 'FieldsV1',
    },
    ...ours,
    fieldsV1: union([ours?.fieldsV1, handover.taken]),
  }
  const operations = [
    {op: 'replace', path: '/metadata/resourceVersion', value: seen.metadata.resourceVersion},
    {
      op: 'replace',
      path: '/metadata/managedFields',
      value: [entry, ...handover.remaining.filter((other) => other !== ours)],
    },
  ]
  try {
    await jsonPatch(context, target, operations, false)
    return true
  } catch (error) {
    const fresh =
      isApiError(error, 'conflict') && tries > 1 && (await client.get(target.resource, keyOf(seen), {signal}))
    if (!fresh || fresh.metadata.uid !== seen.metadata.uid) throw error
    return takeOver(context, target, fresh, tries - 1)
  }
}
