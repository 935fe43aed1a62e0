import {createHash} from 'node:crypto'
import type {WriteOptions} from '../kube/client.js'
import {ConfigMaps} from '../model/core.js'
import {BadInput, Exit, Failure} from '../model/failure.js'
import {textAt} from '../model/fields.js'
import type {MergePatch} from '../model/merge-patch.js'
import {type AnyObject, type KubeObject, keyText} from '../model/object.js'
import type {ApplySet, Context} from './context.js'

const PREFIX = 'applyset.kubernetes.io'
export const PART_OF = `${PREFIX}/part-of`
const ID = `${PREFIX}/id`
const TOOLING = `${PREFIX}/tooling`
const KINDS = `${PREFIX}/contains-group-kinds`
const NAMESPACES = `${PREFIX}/additional-namespaces`
/** Followed by a set's id, on a Namespace that has another set's label. */
export const SHARED_BY = 'shared.v1.capk.cluster.x-k8s.io/'
/** `{"holder":…,"renewTime":…}`, on the inventory while a run writes. */
const RUN = 'capk.cluster.x-k8s.io/run.v1'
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

export function memberSelector({id, formerIds = []}: ApplySet): string {
  return formerIds.length > 0 ? `${PART_OF} in (${[id, ...formerIds].join()})` : `${PART_OF}=${id}`
}

export function hasSetLabel({id, formerIds = []}: ApplySet, {metadata}: KubeObject): boolean {
  return [id, ...formerIds].includes(metadata.labels?.[PART_OF] ?? '')
}

export function sharingLabel({id}: ApplySet): string {
  return SHARED_BY + id
}

/** The names of the sets whose inventories are among the ConfigMaps. */
export function setsAmong(maps: readonly KubeObject[]): string[] {
  return maps
    .filter(
      ({metadata: {name, namespace = '', labels, annotations}}) =>
        name.startsWith(NAME_PREFIX) &&
        annotations?.[TOOLING] === OUR_TOOLING &&
        labels?.[ID] === applySetId(name, namespace),
    )
    .map(({metadata}) => metadata.name.slice(NAME_PREFIX.length))
}

function setText({metadata}: KubeObject): string {
  return `"${metadata.name.replace(NAME_PREFIX, '')}" of namespace ${metadata.namespace}`
}

/** Where the cluster's other sets, kubectl's among them, may have members. */
export async function listOtherSets({
  client,
  set,
  signal,
}: Context): Promise<{text: string; namespaces: string[]; kinds: string[]}[]> {
  const labelSelector = `${ID},${ID} notin (${[set.id, ...(set.formerIds ?? [])].join()})`
  const {items} = await client.list(ConfigMaps, {labelSelector, metadataOnly: true, signal})
  return items.map((parent) => {
    const {namespace = '', annotations = {}} = parent.metadata
    return {
      text: setText(parent),
      namespaces: [namespace, ...(annotations[NAMESPACES]?.split(',') ?? [])],
      kinds: annotations[KINDS]?.split(',') ?? [],
    }
  })
}

/** The name of the set with this id, as far as its inventory can be found. */
export async function describeSet({client, set, signal}: Context, id: string): Promise<string> {
  for (const namespace of [set.inventory.namespace, undefined]) {
    const options = {namespace, labelSelector: `${ID}=${id}`, metadataOnly: true, signal}
    const [parent] = (await client.list(ConfigMaps, options).catch(() => undefined))?.items ?? []
    if (parent) return setText(parent)
  }
  return id
}

const sorted = (texts: Iterable<string>): string[] => [...new Set(texts)].sort()

export interface Contents {
  readonly places: readonly Place[]
  readonly formerIds: readonly string[]
}

/** The ApplySet's parent (KEP-3659): a ConfigMap that says where members may be. */
export class Inventory implements Contents {
  /** What others recorded while this run held the set. */
  private readonly foreignPlaces: Place[] = []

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

  get set(): ApplySet {
    return this.context.set
  }

  /** The KEP's lists would only give every kind in every namespace, which a limited account may not list. */
  get places(): Place[] {
    return this.lines('places')
  }

  get formerIds(): string[] {
    return this.lines('former-ids')
  }

  /** The record of the run that holds the set, or that was killed holding it. */
  get run(): string | undefined {
    return this.stored?.metadata.annotations?.[RUN]
  }

  /** Whether a run that ends with these contents has nothing to write here. */
  holds({places, formerIds}: Contents): boolean {
    const isSame = (a: readonly string[], b: readonly string[]): boolean =>
      sorted(a).join() === sorted(b).join()
    return (
      this.exists &&
      this.run === undefined &&
      isSame(places, this.places) &&
      isSame(formerIds, this.formerIds)
    )
  }

  async reread(signal = this.context.signal): Promise<void> {
    const before = this.places
    this.stored = await this.context.client.get(ConfigMaps, this.set.inventory, {signal})
    this.foreignPlaces.push(...this.places.filter((place) => !before.includes(place)))
  }

  /** Written under the version that was read, so that two runs cannot lose each other's kinds. */
  async write(
    contents: Contents,
    run: string | null | undefined,
    signal = this.context.signal,
  ): Promise<void> {
    this.stored = await this.send(this.body(contents, run, this.stored?.metadata.resourceVersion), {signal})
  }

  async rehearse(contents: Contents): Promise<void> {
    await this.send(this.body(contents), {signal: this.context.signal, dryRun: true})
  }

  async delete(): Promise<void> {
    const {client, set, signal} = this.context
    await client.delete(ConfigMaps, set.inventory, {uid: this.stored?.metadata.uid, signal})
  }

  private lines(key: string): string[] {
    return textAt(this.stored, 'data', key)?.split('\n').filter(Boolean) ?? []
  }

  private body(contents: Contents, run?: string | null, resourceVersion?: string): MergePatch {
    const {set} = this
    const places = [...contents.places, ...this.foreignPlaces]
    const parts = places.map(splitPlace)
    const others = parts
      .flatMap(({namespace}) => namespace ?? [])
      .filter((name) => name !== set.inventory.namespace)
    const asLines = (texts: readonly string[]): string => `${sorted(texts).join('\n')}\n`
    const none = this.exists ? null : undefined
    return {
      metadata: {
        ...set.inventory,
        resourceVersion,
        labels: {[ID]: set.id},
        annotations: {
          [TOOLING]: OUR_TOOLING,
          [KINDS]: sorted(parts.map(({groupKind}) => groupKind)).join(),
          [NAMESPACES]: sorted(others).join(),
          [RUN]: run ?? none,
        },
      },
      data: {
        places: asLines(places),
        'former-ids': contents.formerIds.length > 0 ? asLines(contents.formerIds) : none,
      },
    }
  }

  private send(body: MergePatch, options: WriteOptions): Promise<KubeObject> {
    const {client, set, fieldManager} = this.context
    return this.exists
      ? client.patch(ConfigMaps, set.inventory, body, {...options, fieldManager})
      : client.create(ConfigMaps, body as AnyObject, {...options, fieldManager})
  }
}
