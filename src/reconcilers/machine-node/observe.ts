import type {Observer} from '../../engine/reconciler.js'
import type {Cluster, Machine} from '../../model/cluster-api.js'
import {type WorkloadRef, workloadRef} from '../../model/cluster-ref.js'
import {type Node, Nodes} from '../../model/core.js'
import {isDeleting} from '../../model/object.js'
import {type Known, present, type Seen} from '../../model/seen.js'
import {byProviderId} from '../shared/indexes.js'
import {getCluster} from '../shared/observe.js'

export interface MachineNodeFacts {
  readonly subject: Machine
  readonly cluster: Seen<Cluster>
  readonly workload: WorkloadRef
  /** The Nodes with the Machine's provider ID. */
  readonly nodes: Known<readonly Node[]>
}

export async function observeMachineNode(observer: Observer, subject: Machine): Promise<MachineNodeFacts> {
  const {clusterName, providerID} = subject.spec
  const workload = workloadRef(subject, clusterName)
  const [cluster, nodes] = await Promise.all([
    getCluster(observer, subject, clusterName),
    providerID && !isDeleting(subject)
      ? observer.list(workload, Nodes, {where: [byProviderId, providerID]})
      : present([]),
  ])
  return {subject, cluster, workload, nodes}
}
