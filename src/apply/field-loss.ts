import {NetworkError, NotServed} from '../kube/errors.js'
import {fieldAt, recordsIn, textAt, textsIn} from '../model/fields.js'
import {CRD, groupKindOf} from '../model/group-kind.js'
import {sameJson} from '../model/merge-patch.js'
import {type AnyObject, isRecord, keyText} from '../model/object.js'
import type {Resource} from '../model/resource.js'
import {someOf} from '../model/text.js'
import type {Context} from './context.js'
import type {Step} from './step.js'
import {asRefusal} from './survey.js'

/** The server keeps these of every object, whatever its schema says. */
const ENVELOPE = ['apiVersion', 'kind', 'metadata']
/** The schema of a value that is kept whole. */
const ANYTHING = {'x-kubernetes-preserve-unknown-fields': true}
const FLAG = '--allow-field-loss'

const keepsUnknown = (schema: unknown): boolean =>
  fieldAt(schema, 'x-kubernetes-preserve-unknown-fields') === true

/** The schema of the fields that have none of their own, or nothing if the server prunes them. */
function restOf(schema: unknown): unknown {
  const additional = fieldAt(schema, 'additionalProperties')
  if (isRecord(additional)) return additional
  return additional === true || keepsUnknown(schema) ? ANYTHING : undefined
}

function fieldOf(schema: unknown, name: string): unknown {
  if (ENVELOPE.includes(name) && fieldAt(schema, 'x-kubernetes-embedded-resource') === true) return ANYTHING
  return fieldAt(schema, 'properties', name) ?? restOf(schema)
}

const itemsOf = (schema: unknown): unknown =>
  fieldAt(schema, 'items') ?? (keepsUnknown(schema) ? ANYTHING : undefined)

/** Whether the new schema prunes anything that the old one keeps. Most upgrades need no object read. */
function narrows(before: unknown, after: unknown): boolean {
  if (before === undefined) return false
  if (after === undefined) return true
  // Most of a schema stays as it is, and to see that is several times as quick.
  if (sameJson(before, after)) return false
  const names = [before, after].flatMap((schema) => Object.keys(fieldAt(schema, 'properties') ?? {}))
  const isList = [before, after].some((schema) => fieldAt(schema, 'items') !== undefined)
  return (
    [...new Set(names)].some((name) => narrows(fieldOf(before, name), fieldOf(after, name))) ||
    narrows(restOf(before), restOf(after)) ||
    (isList && narrows(itemsOf(before), itemsOf(after)))
  )
}

/** The paths in a value that the new schema prunes. A value that the old one filled in is nobody's choice. */
export function lostPaths(value: unknown, before: unknown, after: unknown, path = ''): string[] {
  if (after === ANYTHING) return []
  if (after === undefined) return sameJson(value, fieldAt(before, 'default')) ? [] : [path]
  if (Array.isArray(value))
    return value.flatMap((item) => lostPaths(item, itemsOf(before), itemsOf(after) ?? {}, `${path}[]`))
  return Object.entries(isRecord(value) ? value : {}).flatMap(([name, field]) =>
    lostPaths(field, fieldOf(before, name), fieldOf(after, name), path ? `${path}.${name}` : name),
  )
}

interface Narrowing {
  /** The version at which the objects are read today. */
  readonly version: string
  readonly before: unknown
  readonly after: unknown
}

function narrowings(live: AnyObject, wanted: AnyObject): Narrowing[] {
  const versionsOf = (definition: AnyObject): Record<string, unknown>[] =>
    recordsIn(fieldAt(definition, 'spec', 'versions'))
  const schemaOf = (version: unknown): unknown => ({
    ...(fieldAt(version, 'schema', 'openAPIV3Schema') ?? ANYTHING),
    'x-kubernetes-embedded-resource': true,
  })
  const stored = textsIn(fieldAt(live, 'status', 'storedVersions'))
  // Without a webhook all versions share their fields, and each write is pruned by the new storage version.
  const isConverted = textAt(wanted, 'spec', 'conversion', 'strategy') === 'Webhook'
  return versionsOf(live).flatMap((old) => {
    const version = String(old.name)
    const isStored = stored.includes(version)
    return versionsOf(wanted)
      .filter(({name, storage}) => (name === version ? isStored : !isConverted && storage && old.storage))
      .map((next) => ({version, before: schemaOf(old), after: schemaOf(next)}))
      .filter(({before, after}) => narrows(before, after))
  })
}

/** A sentence about the values that stored objects would lose, or about why that cannot be told. */
async function lossText(
  {client, signal}: Context,
  live: AnyObject,
  wanted: AnyObject,
): Promise<string | undefined> {
  const users = new Map<string, Set<string>>()
  const served = recordsIn(fieldAt(live, 'spec', 'versions')).filter((version) => version.served)
  const readable = served.find(({storage}) => storage) ?? served[0]
  for (const {version, before, after} of narrowings(live, wanted)) {
    // A version that is no longer served has been read, and converted, only through the others.
    if (!served.some(({name}) => name === version) && readable?.storage) continue
    const resource: Resource<AnyObject> = {
      group: textAt(live, 'spec', 'group') ?? '',
      versions: [served.some(({name}) => name === version) ? version : String(readable?.name ?? version)],
      kind: textAt(live, 'spec', 'names', 'kind') ?? '',
      plural: textAt(live, 'spec', 'names', 'plural') ?? '',
      namespaced: textAt(live, 'spec', 'scope') !== 'Cluster',
    }
    const listing = await client
      .list(resource, {signal})
      .catch((error: unknown) =>
        error instanceof NotServed || (error instanceof NetworkError && error.fault === 'timeout')
          ? error
          : asRefusal(error),
      )
    if (listing instanceof Error)
      return `The new schema drops fields, and whether stored objects use them is unknown. ${listing.message}`
    for (const object of listing.items)
      for (const path of lostPaths(object, before, after))
        users.set(path, (users.get(path) ?? new Set()).add(keyText(object.metadata)))
  }
  const fields = [...users].map(([path, names]) => `${path} (set in ${someOf([...names])})`)
  return fields.length > 0
    ? `Stored objects would lose ${someOf(fields, 5)}, which the new schema lacks.`
    : undefined
}

/** The server accepts a CRD that lacks a field, and from then on prunes it from every object without a word. */
export async function guardFields(context: Context, step: Step): Promise<Step> {
  const {target, live, outcome, warnings = []} = step
  if (!live || outcome !== 'configured' || groupKindOf(live) !== CRD) return step
  const loss = await lossText(context, live, target.object)
  if (!loss) return step
  if (context.allowFieldLoss) return {...step, warnings: [...warnings, `Lost fields: ${loss}`]}
  return {...step, outcome: 'conflict', message: `${loss} ${FLAG} applies it all the same.`}
}
