import {createHmac, randomBytes} from 'node:crypto'
import type {Client} from '../kube/client.js'
import {inAnyVersion, type ServedResource} from '../kube/discovery.js'
import {NotServed} from '../kube/errors.js'
import {CustomResourceDefinitions} from '../model/core.js'
import {Failure} from '../model/failure.js'
import {type Mask, maskSecrets} from '../model/masking.js'
import type {AnyObject} from '../model/object.js'
import {qualifiedName, type Resource} from '../model/resource.js'

/** A kind to trace. It is looked up in discovery, since its CRD may come, go or change its version. */
export interface Kind {
  readonly name: string
  find(served: readonly ServedResource[]): Resource | undefined
}

/** In one of the given versions if the server has one, and else in the version that it prefers. */
export function kindOf(wanted: Pick<Resource, 'group' | 'plural'> & {versions?: readonly string[]}): Kind {
  return {
    name: qualifiedName(wanted),
    find(served) {
      const matches = served.filter(({group, plural}) => group === wanted.group && plural === wanted.plural)
      const [best, ...others] = (wanted.versions ?? []).filter((version) =>
        matches.some(({versions}) => versions[0] === version),
      )
      const [preferred] = matches
      return (
        preferred && (best ? {...preferred, versions: [best, ...others]} : inAnyVersion(preferred, served))
      )
    },
  }
}

export async function findServed(client: Client, kind: Kind): Promise<Resource> {
  const {discovery} = client.schemas
  const known = kind.find((await discovery.catalog()).resources)
  if (known) return known
  const {resources, incompleteGroups} = await discovery.refresh()
  const found = kind.find(resources)
  if (found) return found
  if (![...incompleteGroups].some((group) => kind.name.endsWith(`.${group}`)))
    throw new NotServed(kind.name, client.server.options.name)
  throw new Failure(`The API group of ${kind.name} is not answering.`, 'Check its APIService.')
}

/**
 * A mask under which equal secrets look equal and others differ: `***(5f0c1a9e)`. The mark is keyed at
 * random and the key is never shown, so it is no help in guessing a secret.
 */
export function markingMask(): Mask {
  const key = randomBytes(32)
  return (secret) => `***(${createHmac('sha256', key).update(secret).digest('hex').slice(0, 8)})`
}

/** Reads objects whole, managed fields included, but masks them before anything else sees them. */
export function masked(
  {group, versions, fallbackVersions, kind, plural, namespaced}: Resource,
  mask: Mask,
): Resource<AnyObject> {
  return {
    group,
    versions,
    fallbackVersions,
    kind,
    plural,
    namespaced,
    decode: (wire) => maskSecrets({...wire, kind}, mask),
  }
}

/** Tells one edition of a kind's CRD from the next: `removed`, or nothing where it cannot be read. */
export async function crdEdition(
  client: Client,
  resource: Resource,
  signal: AbortSignal,
): Promise<string | undefined> {
  // The group of a CRD always has a dot.
  if (!resource.group.includes('.')) return undefined
  try {
    const {items} = await client.list(CustomResourceDefinitions, {
      fieldSelector: `metadata.name=${qualifiedName(resource)}`,
      metadataOnly: true,
      retry: false,
      signal,
    })
    const metadata = items[0]?.metadata
    return metadata && !metadata.deletionTimestamp ? `${metadata.uid} ${metadata.generation}` : 'removed'
  } catch (error) {
    if (error instanceof Failure) return undefined
    throw error
  }
}
