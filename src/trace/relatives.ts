import {clusterNameOf} from '../model/cluster-api.js'
import type {ClusterRef} from '../model/cluster-ref.js'
import {type AnyObject, type KubeObject, keyText} from '../model/object.js'
import type {Change} from '../watch/store.js'
import type {Learned} from './changes.js'
import type {Audience, FeedContext, Taken} from './feed.js'
import type {Kind} from './kinds.js'

export function owningClusterOf(object: KubeObject): string | undefined {
  return object.kind === 'Cluster' ? object.metadata.name : clusterNameOf(object)
}

export interface Membership {
  /** Rises whenever an object that did not belong might now. */
  readonly size: number
  includes(cluster: ClusterRef, object: KubeObject): boolean
  /** Takes in a member, and whatever it names. */
  admit(cluster: ClusterRef, object: KubeObject): void
}

interface RelativesOptions extends Pick<Audience, 'turn' | 'isLate'> {
  /** Called for each version of a member on the management cluster. */
  onMember(member: AnyObject, isNews: boolean): void
  onGrowth(): void
}

type Report = readonly [cluster: ClusterRef, change: Change<AnyObject>, learned: Learned]

/** Reports those of a feed's objects that belong to a family, and keeps the others in case they come to. */
export class Relatives implements Audience {
  readonly turn: Audience['turn']
  readonly isLate: Audience['isLate']
  private readonly clusters: ClusterRef[]
  private readonly members = new Map<string, ClusterRef>()
  private readonly strangers = new Map<string, {readonly object: AnyObject; readonly learned: Learned}>()

  constructor(
    cluster: ClusterRef,
    private readonly kind: Kind,
    private readonly family: Membership,
    private readonly context: FeedContext,
    private readonly options: RelativesOptions,
  ) {
    this.clusters = [cluster]
    this.turn = options.turn
    this.isLate = options.isLate
  }

  /** The feed's server and namespace play a second role. */
  alsoServe(cluster: ClusterRef): void {
    if (!this.clusters.some(({role}) => role === cluster.role)) this.clusters.push(cluster)
  }

  take(changes: readonly Change<AnyObject>[], learned: Learned): Taken {
    const {size} = this.family
    const reports = changes.flatMap((change) => this.sort(change, learned))
    return {
      objects: this.members.size,
      changes: reports.length,
      report: () => {
        this.report(reports)
        if (this.family.size > size) this.options.onGrowth()
      },
    }
  }

  reconsider(): void {
    for (const {object, learned} of this.strangers.values())
      if (this.placeOf(object)) this.report(this.sort({after: object}, learned))
  }

  private placeOf(object: AnyObject): ClusterRef | undefined {
    return this.clusters.find((cluster) => this.family.includes(cluster, object))
  }

  private sort({before, after}: Change<AnyObject>, learned: Learned): Report[] {
    const id = keyText((after ?? before)?.metadata ?? {name: ''})
    const known = this.members.get(id)
    const stranger = this.strangers.get(id)
    if (!after) {
      this.members.delete(id)
      this.strangers.delete(id)
      // An Event is deleted when it has grown old, which says nothing about the family.
      return known && before?.kind !== 'Event' ? [[known, {before}, learned]] : []
    }
    const cluster = known ?? this.placeOf(after)
    if (!cluster) {
      this.strangers.set(id, {object: after, learned: stranger?.learned ?? learned})
      return []
    }
    this.strangers.delete(id)
    this.members.set(id, cluster)
    this.family.admit(cluster, after)
    if (cluster.role === 'management') this.options.onMember(after, learned !== 'initial')
    const change: Report = [cluster, {before, after}, learned]
    // A change can be what makes an object belong, as when it gains an owner.
    return stranger && before ? [[cluster, {after: before}, stranger.learned], change] : [change]
  }

  private report(reports: readonly Report[]): void {
    for (const [cluster, change, learned] of reports)
      this.context.report({cluster, roles: this.clusters, kind: this.kind, change, learned})
  }
}
