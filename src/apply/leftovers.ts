import type {Catalog} from '../kube/discovery.js'
import {WEBHOOK_CONFIGURATIONS} from '../model/group-kind.js'
import {someOf} from '../model/text.js'
import type {Context} from './context.js'
import {identityOf, objectText, PROVIDER_LABEL} from './input/manifest.js'
import {PART_OF, splitPlace} from './inventory.js'
import {isProvenMember} from './pruning.js'
import type {Step} from './step.js'
import {asRefusal, type Survey} from './survey.js'
import {servedByKind} from './targets.js'

/** Tells of objects that have the set's label without the proof that pruning asks for. */
export function unprovenNotices(context: Context, {strays}: Survey): string[] {
  const names = strays
    .filter(({object}) => !isProvenMember(context, object))
    .map(({object}) => objectText(object))
  if (!context.prune || names.length === 0) return []
  return [
    `Not pruned, because ${context.fieldManager} did not apply this set's label to them: ${someOf(names)}.`,
  ]
}

/** Tells of whole objects that an adopted install had and the input has not. This set never applied them. */
export async function unadoptedNotices(
  context: Context,
  steps: readonly Step[],
  catalog: Catalog,
): Promise<string[]> {
  const providers = new Set(steps.flatMap(({live}) => live?.metadata.labels?.[PROVIDER_LABEL] || []))
  if (!context.adopt || providers.size === 0) return []
  const {client, signal} = context
  const served = servedByKind(catalog)
  const labelSelector = `${PROVIDER_LABEL} in (${[...providers].join()}),!${PART_OF}`
  const places = new Set([...steps.map(({target}) => target.place), ...WEBHOOK_CONFIGURATIONS])
  const listings = [...places].map(splitPlace).map(async ({groupKind, namespace}) => {
    const [resource] = served.get(groupKind) ?? []
    const listing =
      resource &&
      (await client.list(resource, {namespace, labelSelector, metadataOnly: true, signal}).catch(asRefusal))
    return !listing || listing instanceof Error ? [] : listing.items
  })
  const wanted = new Set(steps.map(({target}) => target.identity))
  const left = (await Promise.all(listings)).flat().filter((object) => !wanted.has(identityOf(object)))
  if (left.length === 0) return []
  return [
    `The old install also has ${someOf(left.map(objectText), 10)}, which this set never applied and so cannot prune. Adopt the installed release first, or delete them yourself.`,
  ]
}
