import type {Observer} from '../../engine/reconciler.js'
import {type Cluster, type MachinePool, MachinePools} from '../../model/cluster-api.js'
import {type WorkloadRef, workloadRef} from '../../model/cluster-ref.js'
import {type Node, Nodes} from '../../model/core.js'
import {isDeleting, type KubeObject} from '../../model/object.js'
import {ifPresent, type Known, present, type Seen} from '../../model/seen.js'
import {byProviderId} from '../shared/indexes.js'
import {hasOtherOwner} from '../shared/node-marks.js'
import {getCluster} from '../shared/observe.js'
import {formerNodes} from './retired-nodes.js'

export interface PoolFacts {
  readonly subject: MachinePool
  readonly cluster: Seen<Cluster>
  readonly workload: WorkloadRef
  /** The Nodes with a listed provider ID. */
  readonly listed: Known<readonly Node[]>
  /** The pool's former Nodes that still exist, are not among those, and have not passed to another owner. */
  readonly unlisted: Known<readonly Node[]>
  /** Read only while the pool is being deleted. */
  readonly infrastructure?: Seen<KubeObject>
}

export async function observePool(observer: Observer, subject: MachinePool): Promise<PoolFacts> {
  const {clusterName, providerIDList = [], template} = subject.spec
  const workload = workloadRef(subject, clusterName)
  const reference = isDeleting(subject) ? template?.spec?.infrastructureRef : undefined
  const [cluster, infrastructure] = await Promise.all([
    getCluster(observer, subject, clusterName),
    reference && observer.getReferred(subject, reference),
  ])
  const former = formerNodes(subject)
  const isWanted = providerIDList.length > 0 && !isDeleting(subject)
  const listed = isWanted
    ? await observer.list(workload, Nodes, {where: [byProviderId, providerIDList]})
    : present([])
  if (listed.is === 'unknown') return {subject, cluster, workload, listed, unlisted: listed, infrastructure}

  const listedUids = new Set(listed.value.map(({metadata}) => metadata.uid))
  const missing = former.filter(({uid}) => !listedUids.has(uid))
  const reads = await Promise.all(missing.map(({name}) => observer.get(workload, Nodes, {name})))
  const surviving = reads.flatMap(
    (seen, at) => (ifPresent(seen)?.metadata.uid === missing[at]?.uid && ifPresent(seen)) || [],
  )
  const stillOurs = surviving.filter((node) => !hasOtherOwner(node, MachinePools.kind, subject.metadata.name))
  const unlisted = reads.find((seen) => seen.is === 'unknown') ?? present(stillOurs)
  return {subject, cluster, workload, listed, unlisted, infrastructure}
}
