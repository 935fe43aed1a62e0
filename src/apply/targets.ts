import type {Catalog} from '../kube/discovery.js'
import {BadInput} from '../model/failure.js'
import {fieldAt, recordsIn, textAt} from '../model/fields.js'
import {CRD, groupKind, groupKindOf} from '../model/group-kind.js'
import {type AnyObject, groupOf, isDeleting, type KubeObject, keyText} from '../model/object.js'
import {apiVersionOf, type Resource} from '../model/resource.js'
import type {Context} from './context.js'
import {Faults} from './input/faults.js'
import {identityOf, type Manifest, objectText, withoutDuplicates} from './input/manifest.js'
import {PART_OF, type Place, placeOf} from './inventory.js'

/** An object exactly as it is to be sent, and where to. */
export interface ResolvedManifest extends Manifest {
  readonly identity: string
  readonly place: Place
  readonly resource: Resource<AnyObject>
  /** How the live object can be read now: in another version if need be, and not at all before its CRD. */
  readonly readable?: Resource<AnyObject>
  /** The CRD of this set that defines it. */
  readonly definition?: Manifest['object']
  /** Why it cannot be applied at all. */
  readonly obstacle?: string
  /** A Namespace that carries another set's label. */
  readonly isShared?: boolean
}

export function servedByKind({resources}: Catalog): Map<string, Resource<AnyObject>[]> {
  const served = new Map<string, Resource<AnyObject>[]>()
  for (const resource of resources)
    served.set(groupKind(resource), [...(served.get(groupKind(resource)) ?? []), resource])
  return served
}

export function definedKind(definition: KubeObject): string {
  return `${textAt(definition, 'spec', 'names', 'kind')}.${textAt(definition, 'spec', 'group')}`
}

export function locate(
  {apiVersion, kind}: Manifest['object'],
  served: Resource<AnyObject>[],
  catalog: Catalog,
  definition?: AnyObject,
): Pick<ResolvedManifest, 'resource' | 'readable' | 'obstacle'> {
  const [group, version] = [groupOf(apiVersion), apiVersion.replace(/^.*\//, '')]
  const readable = served.find(({versions}) => versions[0] === version) ?? served[0]
  const offered = definition
    ? recordsIn(fieldAt(definition, 'spec', 'versions')).flatMap((entry) =>
        entry.served ? String(entry.name) : [],
      )
    : served.map(({versions}) => versions[0])
  const resource: Resource<AnyObject> = {
    group,
    kind,
    versions: [version],
    plural: readable?.plural ?? textAt(definition, 'spec', 'names', 'plural') ?? '',
    namespaced: readable?.namespaced ?? textAt(definition, 'spec', 'scope') !== 'Cluster',
  }
  if (offered.includes(version)) return {resource, readable}
  const obstacle = catalog.incompleteGroups.has(group)
    ? `The API group ${group} is not answering. Check its APIService.`
    : offered.length > 0
      ? `${kind} is ${definition ? 'defined by this set' : 'served'} as ${offered.join(', ')}, not as ${version}.`
      : `${kind} (${apiVersion}) is neither served by the cluster nor defined by this set. Install its CRD first.`
  return {resource, readable, obstacle}
}

export async function readOwner({client, owner, set, signal}: Context): Promise<KubeObject | undefined> {
  if (!owner) return undefined
  const key = {namespace: owner.resource.namespaced ? set.inventory.namespace : undefined, name: owner.name}
  const found = await client.get(owner.resource, key, {signal})
  // The references to it stay the same, whichever version could be read.
  const apiVersion = apiVersionOf(owner.resource.group, owner.resource.versions[0])
  if (found && !isDeleting(found)) return {...found, apiVersion}
  throw new BadInput(
    `The owner, ${owner.resource.kind} ${keyText(key)}, ${found ? 'is being deleted' : 'does not exist'}.`,
    'Create it first, or correct --owner and -n.',
  )
}

/** An owner in another namespace gets its dependant collected; one of a CRD or Namespace would take all that they hold. */
function mayOwn(owner: KubeObject, object: KubeObject): boolean {
  if ([CRD, 'Namespace'].includes(groupKindOf(object)) || identityOf(owner) === identityOf(object))
    return false
  return owner.metadata.namespace === undefined || owner.metadata.namespace === object.metadata.namespace
}

function asMember(
  object: Manifest['object'],
  namespace: string | undefined,
  {set}: Context,
  owner?: KubeObject,
): Manifest['object'] {
  const {namespace: _, ...metadata} = {
    ...object.metadata,
    labels: {...object.metadata.labels, [PART_OF]: set.id},
  }
  const member = {...object, metadata: namespace ? {...metadata, namespace} : metadata}
  if (!owner || !mayOwn(owner, member)) return member
  const {
    apiVersion = '',
    kind = '',
    metadata: {name, uid = ''},
  } = owner
  const others = metadata.ownerReferences ?? []
  if (others.some((other) => other.uid === uid)) return member
  return {
    ...member,
    metadata: {...member.metadata, ownerReferences: [...others, {apiVersion, kind, name, uid}]},
  }
}

export function resolveTargets(
  manifests: readonly Manifest[],
  catalog: Catalog,
  context: Context,
  owner?: KubeObject,
): ResolvedManifest[] {
  const {set} = context
  const served = servedByKind(catalog)
  const definitions = new Map(
    manifests.flatMap(({object}) =>
      groupKindOf(object) === CRD ? [[definedKind(object), object] as const] : [],
    ),
  )
  const inventory = identityOf({apiVersion: 'v1', kind: 'ConfigMap', metadata: set.inventory})
  const faults = new Faults()
  const targets = manifests.map(({object: written, origin}): ResolvedManifest => {
    const kind = groupKindOf(written)
    const definition = definitions.get(kind)
    const {resource, readable, obstacle} = locate(written, served.get(kind) ?? [], catalog, definition)
    const namespace = resource.namespaced
      ? (written.metadata.namespace ?? set.inventory.namespace)
      : undefined
    const object = asMember(written, namespace, context, owner)
    const identity = identityOf(object)
    if ((written.metadata.labels?.[PART_OF] ?? set.id) !== set.id)
      faults.add(origin, `${objectText(object)} carries another set's ${PART_OF} label; remove it`)
    if (identity === inventory)
      faults.add(origin, `${objectText(object)} has the name of this set's inventory`)
    return {
      resource,
      readable,
      obstacle,
      object,
      origin,
      identity,
      definition,
      place: placeOf(kind, namespace),
    }
  })
  // Only now is it known which namespaces mean nothing.
  const distinct = withoutDuplicates(targets, '', faults)
  faults.throwIfAny()
  return distinct
}
