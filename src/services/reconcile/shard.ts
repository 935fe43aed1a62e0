// Which objects are one shard's.
import {Barred} from '../../engine/guard.js'
import type {Reconciler} from '../../engine/reconciler.js'
import {shardOf} from '../../engine/sharding.js'
import {MACHINE_NAMESPACE_LABEL} from '../../model/capk.js'
import {CLUSTER_LABEL, clusterNameOf, Machines} from '../../model/cluster-api.js'
import {VirtualMachineInstances, VirtualMachines} from '../../model/kubevirt.js'
import {beside, type KubeObject, ownerOf} from '../../model/object.js'
import type {Reader} from '../../model/reader.js'
import {absent, absentIfNotServed, ifPresent} from '../../model/seen.js'
import type {Shard} from '../../model/shard.js'
import {getBeside} from '../../reconcilers/shared/observe.js'

/**
 * By the name of its Cluster, which need not exist. An object that names none goes by its Machine's,
 * else by its own name; while that Machine cannot be read, it is nobody's.
 */
export async function isInShard(reader: Reader, subject: KubeObject, shard: Shard): Promise<boolean> {
  const named = clusterNameOf(subject)
  const machine = named
    ? absent
    : absentIfNotServed(await getBeside(reader, Machines, subject, ownerOf(subject, Machines)?.name))
  if (machine.is === 'unknown') return false
  const name = named || ifPresent(machine)?.spec.clusterName || subject.metadata.name
  return shardOf(beside(subject, name), shard.count) === shard.index
}

/** Asks again in every round of a pass, because a live read may show that the object has moved to another shard. */
export function confined(reconciler: Reconciler, shard: Shard): Reconciler {
  return {
    ...reconciler,
    async observe(observer, subject, asked) {
      if (await isInShard(observer, subject, shard)) return reconciler.observe(observer, subject, asked)
      throw new Barred({
        is: 'barred',
        isPending: true,
        reason: 'OtherShard',
        message: "It is another shard's now.",
      })
    },
  }
}

/** Refuses the VMs of other shards, which a watch on a shared infra namespace brings along. */
export function hostedFor({index, count}: Shard): (object: KubeObject) => boolean {
  return ({kind, metadata: {labels}}) => {
    if (kind !== VirtualMachines.kind && kind !== VirtualMachineInstances.kind) return true
    const {[MACHINE_NAMESPACE_LABEL]: namespace, [CLUSTER_LABEL]: name} = labels ?? {}
    return !namespace || !name || shardOf({namespace, name}, count) === index
  }
}
