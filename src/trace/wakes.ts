import type {Reconciler} from '../engine/reconciler.js'
import {type ObservedChange, type Trigger, wakesOf} from '../engine/trigger.js'
import {type ClusterRef, type ClusterRole, MANAGEMENT} from '../model/cluster-ref.js'
import {type AnyObject, type KubeObject, keyText, type ObjectKey} from '../model/object.js'
import {qualifiedName, type Resource} from '../model/resource.js'
import {parseSelector, type Selector} from '../model/selector.js'
import type {ClusterCache} from '../watch/cluster-cache.js'
import type {Source} from '../watch/source.js'
import type {ChangeEntry, WakeNote} from './entries.js'
import type {FeedScope, Sighting} from './feed.js'
import {kindOf} from './kinds.js'
import type {Membership} from './relatives.js'
import type {Part, Reach} from './spread.js'

const EVERYTHING: Membership = {size: 0, includes: () => true, admit() {}}

/** Puts each change to the reconcilers' own triggers, as their controller would, and runs nothing. */
export class Wakes {
  private readonly triggers: readonly Trigger[]
  private readonly focus: readonly (FeedScope & {readonly matches: Selector})[]
  private readonly memory = new Map<Resource, Source<KubeObject>>()

  /** With `targets`, only their own changes and those that would wake a reconciler for them are of interest. */
  constructor(
    private readonly reconcilers: readonly Reconciler[],
    private readonly cache: ClusterCache,
    targets: readonly FeedScope[],
  ) {
    this.triggers = reconcilers.flatMap(({triggers}) => triggers)
    this.focus = targets.map((target) => ({...target, matches: parseSelector(target.labelSelector ?? '')}))
  }

  /** Loads the objects that the triggers' indexes lead to. Gives the reasons why some cannot be read. */
  async fillMemory(namespace: string | undefined): Promise<string[]> {
    const problems = this.reconcilers.map(async ({resource}) => {
      const source = await this.cache.source(MANAGEMENT, resource, namespace)
      this.memory.set(resource, source)
      const listed = await source.list()
      return listed.is === 'unknown' && listed.why !== 'not-served' ? [listed.message] : []
    })
    return (await Promise.all(problems)).flat()
  }

  /** Every kind that a trigger listens to, wherever the namespace's clusters have it, and the targets' kinds. */
  reach(namespace: string | undefined): Reach {
    const partsOn = (role: ClusterRole): Part[] =>
      this.triggers
        .filter((trigger) => trigger.role === role)
        .map(({resource}) => ({kind: kindOf(resource), metadataOnly: resource.isWhole !== undefined}))
    const infra = partsOn('infra')
    return {
      namespace,
      membership: EVERYTHING,
      management: [...this.focus.map(({kind}) => ({kind})), ...partsOn('management')],
      infraOfClusters: infra,
      infraOfMachines: infra,
      workload: partsOn('workload'),
    }
  }

  annotate({roles, kind, change, learned}: Sighting): Pick<ChangeEntry, 'wakes'> | undefined {
    const isTarget =
      this.focus.length === 0 ||
      (roles.some(({role}) => role === 'management') &&
        [change.before, change.after].some((object) => object && this.isInFocus(kind.name, object.metadata)))
    if (learned === 'initial') return isTarget ? {} : undefined
    const resource = this.triggers.find((trigger) => qualifiedName(trigger.resource) === kind.name)?.resource
    // A filter must see what the controller's store would hold, and no more.
    const stored = (object?: AnyObject): KubeObject | undefined =>
      object && (resource?.decode?.(object) ?? object)
    const [before, after] = [stored(change.before), stored(change.after)]
    const notesAs = (cluster: ClusterRef): WakeNote[] =>
      resource
        ? this.reconcilers.flatMap((one) => this.notesOf(one, {cluster, resource, before, after}, isTarget))
        : []
    const wakes = roles.flatMap(notesAs)
    return isTarget || wakes.length > 0 ? {wakes} : undefined
  }

  private notesOf(
    {name, triggers, resource}: Reconciler,
    change: ObservedChange,
    isTarget: boolean,
  ): WakeNote[] {
    return wakesOf(triggers, change, this.cache).flatMap(({trigger, keys, droppedBy}) => {
      const all = droppedBy && change.after ? trigger.keys(change.after, this.cache, change.cluster) : keys
      const told = all.filter((key) => isTarget || this.isHeldInFocus(resource, key))
      return isTarget || told.length > 0
        ? {reconciler: name, via: trigger.via, keys: told.map(keyText), droppedBy}
        : []
    })
  }

  private isHeldInFocus(resource: Resource, key: ObjectKey): boolean {
    return this.isInFocus(qualifiedName(resource), this.memory.get(resource)?.store.get(key)?.metadata ?? key)
  }

  private isInFocus(kind: string, {name, labels}: KubeObject['metadata']): boolean {
    return this.focus.some(
      (target) => target.kind.name === kind && (target.name ?? name) === name && target.matches(labels),
    )
  }
}
