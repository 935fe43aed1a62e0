import {MACHINE_NAME_LABEL, MACHINE_NAMESPACE_LABEL} from '../model/capk.js'
import {type ClusterRef, MANAGEMENT, workloadRef} from '../model/cluster-ref.js'
import type {Event, ObjectReference} from '../model/core.js'
import type {KubeObject} from '../model/object.js'
import {type Membership, owningClusterOf} from '../trace/relatives.js'
import {RELATIONS, type Relation} from './relations.js'

const ALL: readonly Relation[] = Object.values(RELATIONS)
const INFRA: ClusterRef = {role: 'infra'}

/** A Cluster, Machine, KubevirtCluster or KubevirtMachine that a trace starts from. */
export interface Root {
  readonly kind: string
  readonly name: string
}

function idOf(cluster: ClusterRef, {kind, name}: ObjectReference): string {
  return `${cluster.role === 'workload' ? `workload/${cluster.cluster.name}` : cluster.role} ${kind} ${name}`
}

/** Which objects, on any of the three clusters, belong with the roots in one namespace. It follows the relations as it meets them. */
export class Family implements Membership {
  /** Named by a member, whether or not they exist yet. */
  private readonly expected = new Set<string>()
  private readonly members = new Set<string>()
  /** The clusters that are followed with all that is theirs. */
  private readonly wholeClusters = new Set<string>()

  constructor(
    private readonly namespace: string,
    roots: readonly Root[],
  ) {
    for (const root of roots) this.expect(MANAGEMENT, root)
  }

  get size(): number {
    return this.expected.size + this.members.size
  }

  includes(cluster: ClusterRef, object: KubeObject): boolean {
    const {name, labels = {}, ownerReferences = []} = object.metadata
    if (object.kind === 'Event') {
      const id = idOf(cluster, (object as Event).involvedObject ?? {})
      return this.members.has(id) || (cluster.role !== 'infra' && this.expected.has(id))
    }
    // Tenants who share an infra namespace may use the same names.
    if (cluster.role === 'infra' && (labels[MACHINE_NAMESPACE_LABEL] ?? this.namespace) !== this.namespace)
      return false
    const clusterName = cluster.role === 'workload' ? cluster.cluster.name : owningClusterOf(object)
    return (
      this.expected.has(idOf(cluster, {kind: object.kind, name})) ||
      this.wholeClusters.has(clusterName ?? '') ||
      ownerReferences.some((owner) => this.members.has(idOf(cluster, owner))) ||
      this.members.has(idOf(MANAGEMENT, {kind: 'KubevirtMachine', name: labels[MACHINE_NAME_LABEL]}))
    )
  }

  admit(cluster: ClusterRef, object: KubeObject): void {
    if (object.kind === 'Event') return
    const {name} = object.metadata
    this.members.add(idOf(cluster, {kind: object.kind, name}))
    const relations = ALL.filter(
      ({from, role}) => role !== 'context' && from.some(({kind}) => kind === object.kind),
    )
    if (object.kind === 'Cluster') this.wholeClusters.add(name)
    for (const {on, to, names} of relations) {
      const place =
        on === 'workload' ? workloadRef(object, owningClusterOf(object) ?? '') : on ? INFRA : cluster
      const targets =
        names?.(object).map((target) => (typeof target === 'string' ? {name: target} : target)) ?? []
      this.expect(place, ...targets.map((target) => ({kind: to?.kind, ...target})))
    }
  }

  private expect(cluster: ClusterRef, ...references: (ObjectReference | undefined)[]): void {
    for (const reference of references) if (reference?.name) this.expected.add(idOf(cluster, reference))
  }
}
