import {
  type KubevirtCluster,
  type KubevirtMachine,
  MACHINE_NAME_LABEL,
  MACHINE_NAMESPACE_LABEL,
} from '../model/capk.js'
import {type Cluster, clusterNameOf, type Machine} from '../model/cluster-api.js'
import {type ClusterRef, MANAGEMENT, workloadRef} from '../model/cluster-ref.js'
import type {Event, ObjectReference} from '../model/core.js'
import {recordedServiceLocation, recordedVmLocation} from '../model/location.js'
import type {KubeObject} from '../model/object.js'
import type {Membership} from './relatives.js'

const INFRA: ClusterRef = {role: 'infra'}

/** A Cluster, Machine, KubevirtCluster or KubevirtMachine that a trace starts from. */
export interface Root {
  readonly kind: string
  readonly name: string
}

function idOf(cluster: ClusterRef, {kind, name}: ObjectReference): string {
  return `${cluster.role === 'workload' ? `workload/${cluster.cluster.name}` : cluster.role} ${kind} ${name}`
}

export function owningClusterOf(object: KubeObject): string | undefined {
  return object.kind === 'Cluster' ? object.metadata.name : clusterNameOf(object)
}

/** Which objects, on any of the three clusters, belong with the roots in one namespace. It grows as it meets them. */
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
    const {name, ownerReferences = []} = object.metadata
    this.members.add(idOf(cluster, {kind: object.kind, name}))
    if (cluster.role !== 'management') return
    const clusterName = owningClusterOf(object)
    const workload = workloadRef(object, clusterName ?? '')
    const owner = (kind: string): ObjectReference | undefined =>
      ownerReferences.find((ref) => ref.kind === kind)
    if (object.kind === 'Cluster') {
      const {spec} = object as Cluster
      this.wholeClusters.add(name)
      this.expect(MANAGEMENT, spec?.infrastructureRef, spec?.controlPlaneRef)
    } else if (object.kind === 'Machine') {
      const {spec, status} = object as Machine
      this.expect(MANAGEMENT, spec?.infrastructureRef, spec?.bootstrap?.configRef)
      this.expect(MANAGEMENT, {kind: 'Secret', name: spec?.bootstrap?.dataSecretName})
      // A Node bears its KubevirtMachine's name long before the Machine refers to it.
      this.expect(workload, {kind: 'Node', name: status?.nodeRef?.name ?? spec?.infrastructureRef?.name})
    } else if (object.kind === 'KubevirtMachine') {
      this.expect(MANAGEMENT, owner('Machine'))
      this.expect(INFRA, {kind: 'VirtualMachine', name}, {kind: 'VirtualMachineInstance', name})
    } else if (object.kind === 'KubevirtCluster') {
      const cluster = owner('Cluster')
      this.expect(MANAGEMENT, cluster)
      this.expect(INFRA, {kind: 'Service', name: `${cluster?.name ?? clusterName}-lb`})
    }
  }

  private expect(cluster: ClusterRef, ...references: (ObjectReference | undefined)[]): void {
    for (const reference of references) if (reference?.name) this.expected.add(idOf(cluster, reference))
  }
}

/** Where on its infra cluster a provider object keeps its VM or Service, as far as it says so itself. */
export function infraSiteOf(object: KubeObject): {secret?: ObjectReference; namespace?: string} {
  const {spec} = object as KubevirtCluster & KubevirtMachine
  const recorded = recordedVmLocation(object) ?? recordedServiceLocation(object)
  if (recorded)
    return {secret: spec?.infraClusterSecretRef ?? recorded.infra.secret, namespace: recorded.namespace}
  const template = spec?.virtualMachineTemplate ?? spec?.controlPlaneServiceTemplate
  return {secret: spec?.infraClusterSecretRef, namespace: template?.metadata?.namespace || undefined}
}
