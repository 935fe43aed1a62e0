import {ApiError} from '../kube/errors.js'
import type {KubeObject} from '../model/object.js'
import type {Context} from './context.js'
import {PROVIDER_LABEL} from './input/manifest.js'
import {hasSetLabel, PART_OF, SHARED_BY, sharingLabel} from './inventory.js'
import type {Survey} from './survey.js'
import type {ResolvedManifest} from './targets.js'

const LONGEST_MANAGER = 128

/** Under the first set's field manager, each set's apply would remove the other's labels. */
export function sharingManager({fieldManager, set}: Context): string {
  return `${fieldManager}/${set.inventory.namespace}/${set.name}`.slice(-LONGEST_MANAGER)
}

/** The ids of the other sets that have this Namespace in their input. */
export function otherHolders({set}: Context, object: KubeObject): string[] {
  const {labels = {}} = object.metadata
  const sharers = Object.keys(labels).filter(
    (label) => label.startsWith(SHARED_BY) && label !== sharingLabel(set),
  )
  const first = hasSetLabel(set, object) ? undefined : labels[PART_OF]
  return [...(first ? [first] : []), ...sharers.map((label) => label.slice(SHARED_BY.length))]
}

/** An object has room for one set's label, so further sets mark a Namespace with a label of their own. */
export function shareNamespaces(
  context: Context,
  targets: readonly ResolvedManifest[],
  survey: Survey,
): ResolvedManifest[] {
  const {set, takeFromSets} = context
  return targets.map((target) => {
    const live = target.place === 'Namespace' && survey.live.get(target.identity)
    if (!live || live instanceof ApiError || hasSetLabel(set, live)) return target
    const marks = live.metadata.labels ?? {}
    if (marks[sharingLabel(set)] === undefined && (!marks[PART_OF] || takeFromSets)) return target
    const {[PART_OF]: _set, [PROVIDER_LABEL]: _provider, ...labels} = target.object.metadata.labels ?? {}
    const metadata = {...target.object.metadata, labels: {...labels, [sharingLabel(set)]: ''}}
    return {...target, isShared: true, object: {...target.object, metadata}}
  })
}
