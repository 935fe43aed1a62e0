import {createHash} from 'node:crypto'
import {ConfigMaps} from '../model/core.js'
import {BadInput, Exit, Failure} from '../model/failure.js'
import {textAt} from '../model/fields.js'
import {type KubeObject, keyText} from '../model/object.js'
import type {ApplySet, Context} from './context.js'

const PREFIX = 'applyset.kubernetes.io'
export const PART_OF = `${PREFIX}/part-of`
const ID = `${PREFIX}/id`
const TOOLING = `${PREFIX}/tooling`
const KINDS = `${PREFIX}/contains-group-kinds`
const NAMESPACES = `${PREFIX}/additional-namespaces`
/** The version is the format's, not the plugin's, so that a new release rewrites nothing. */
const OUR_TOOLING = 'kubectl-capk/v1'
/** A provider's own ConfigMap usually has the bare name. */
const NAME_PREFIX = 'capk-set-'
const SET_NAME = /^[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*$/

/** A kind, and for a namespaced one a namespace: `Deployment.apps/capk-system`. */
export type Place = string

export function placeOf(groupKind: string, namespace: string | undefined): Place {
  return namespace ? `${groupKind}/${namespace}` : groupKind
}

export function splitPlace(place: Place): {groupKind: string; namespace?: string} {
  const [groupKind = '', namespace] = place.split('/')
  return {groupKind, namespace}
}

export function applySetId(name: string, namespace: string): string {
  return `applyset-${createHash('sha256').update(`${name}.${namespace}.ConfigMap.`).digest('base64url')}-v1`
}

export function nameSet(name: string, namespace: string): ApplySet {
  if (name.length > 200 || !SET_NAME.test(name))
    throw new BadInput(
      `"${name}" cannot name a set.`,
      'Give --set-name with small letters, digits, - and dots.',
    )
  const inventory = {namespace, name: NAME_PREFIX + name}
  return {name, inventory, id: applySetId(inventory.name, namespace)}
}

export function memberSelector({id}: ApplySet): string {
  return `${PART_OF}=${id}`
}

/** The name of the set with this id, as far as its inventory can be found. */
export async function describeSet({client, set, signal}: Context, id: string): Promise<string> {
  for (const namespace of [set.inventory.namespace, undefined]) {
    const options = {namespace, labelSelector: `${ID}=${id}`, metadataOnly: true, signal}
    const [parent] = (await client.list(ConfigMaps, options).catch(() => undefined))?.items ?? []
    if (parent)
      return `"${parent.metadata.name.replace(NAME_PREFIX, '')}" of namespace ${parent.metadata.namespace}`
  }
  return id
}

const sorted = (texts: Iterable<string>): string[] => [...new Set(texts)].sort()

/** The ApplySet's parent (KEP-3659): a ConfigMap that says where members may be. */
export class Inventory {
  private constructor(
    private readonly context: Context,
    private stored: KubeObject | undefined,
  ) {}

  static async read(context: Context): Promise<Inventory> {
    const {client, set, signal} = context
    const stored = await client.get(ConfigMaps, set.inventory, {signal})
    const tooling = stored?.metadata.annotations?.[TOOLING]
    if (!stored || (tooling === OUR_TOOLING && stored.metadata.labels?.[ID] === set.id))
      return new Inventory(context, stored)
    const what = `ConfigMap ${keyText(set.inventory)}`
    if (tooling?.startsWith('kubectl-capk/') && tooling !== OUR_TOOLING)
      throw new Failure(`${what} was written by a later release (${tooling}).`, 'Upgrade this plugin.')
    const cause = tooling && tooling !== OUR_TOOLING ? `belongs to ${tooling}` : "is not this set's inventory"
    throw new Failure(`${what} ${cause}.`, 'Choose another --set-name.', Exit.refused)
  }

  get exists(): boolean {
    return this.stored !== undefined
  }

  /** The KEP's lists would only give every kind in every namespace, which a limited account may not list. */
  get places(): Place[] {
    return textAt(this.stored, 'data', 'places')?.split('\n').filter(Boolean) ?? []
  }

  holds(places: Iterable<Place>): boolean {
    return this.exists && sorted(places).join() === sorted(this.places).join()
  }

  /** Written under the version that was read, so that two runs cannot lose each other's kinds. */
  async record(places: readonly Place[], dryRun = false): Promise<void> {
    if (this.holds(places)) return
    const {client, set, signal, fieldManager} = this.context
    const parts = places.map(splitPlace)
    const others = parts
      .flatMap(({namespace}) => namespace ?? [])
      .filter((name) => name !== set.inventory.namespace)
    const body = {
      metadata: {
        ...set.inventory,
        resourceVersion: this.stored?.metadata.resourceVersion,
        labels: {[ID]: set.id},
        annotations: {
          [TOOLING]: OUR_TOOLING,
          [KINDS]: sorted(parts.map(({groupKind}) => groupKind)).join(),
          [NAMESPACES]: sorted(others).join(),
        },
      },
      data: {places: `${sorted(places).join('\n')}\n`},
    }
    const options = {signal, fieldManager, dryRun}
    const result = await (this.stored
      ? client.patch(ConfigMaps, set.inventory, body, options)
      : client.create(ConfigMaps, body, options))
    if (!dryRun) this.stored = result
  }
}
