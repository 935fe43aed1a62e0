import type {Observer} from '../../engine/reconciler.js'
import {KubevirtMachines} from '../../model/capk.js'
import {type Cluster, type Machine, Machines, referredName} from '../../model/cluster-api.js'
import {type WorkloadRef, workloadRef} from '../../model/cluster-ref.js'
import {type Node, Nodes} from '../../model/core.js'
import {isDeleting, ownerOf} from '../../model/object.js'
import {absentIfNotServed, ifPresent, type Known, present, type Seen} from '../../model/seen.js'
import {byProviderId} from '../shared/indexes.js'
import {getBeside, getCluster} from '../shared/observe.js'

export interface MachineNodeFacts {
  readonly subject: Machine
  readonly cluster: Seen<Cluster>
  readonly workload: WorkloadRef
  /** The Machine's own or, until core has copied that, its KubevirtMachine's. */
  readonly providerID: Known<string | undefined>
  /** The Nodes with that ID. */
  readonly nodes: Known<readonly Node[]>
}

async function providerIdOf(observer: Observer, subject: Machine): Promise<Known<string | undefined>> {
  const {providerID, infrastructureRef} = subject.spec
  if (providerID || isDeleting(subject)) return present(providerID)
  const name = referredName(infrastructureRef, KubevirtMachines)
  const provider = absentIfNotServed(await getBeside(observer, KubevirtMachines, subject, name))
  if (provider.is === 'unknown') return provider
  const isOwn = provider.is === 'present' && ownerOf(provider.value, Machines)?.name === subject.metadata.name
  return present(isOwn ? provider.value.spec?.providerID : undefined)
}

export async function observeMachineNode(observer: Observer, subject: Machine): Promise<MachineNodeFacts> {
  const {clusterName} = subject.spec
  const workload = workloadRef(subject, clusterName)
  const [cluster, providerID] = await Promise.all([
    getCluster(observer, subject, clusterName),
    providerIdOf(observer, subject),
  ])
  const id = ifPresent(providerID)
  const nodes =
    id && !isDeleting(subject)
      ? await observer.list(workload, Nodes, {where: [byProviderId, id]})
      : present([])
  return {subject, cluster, workload, providerID, nodes}
}
