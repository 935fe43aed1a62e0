import {
  isControlPlaneInitialized,
  isV1beta1,
  type MachinePool,
  UNINITIALIZED_TAINT,
} from '../../../model/cluster-api.js'
import {Nodes} from '../../../model/core.js'
import {isDeleting} from '../../../model/object.js'
import {SIMULATED_POOL_KIND} from '../../manifests.js'
import {keepNode, newNode} from '../kubelet.js'
import {referenceTo} from '../site.js'
import {adopt, statusFor, type Turn, verdict} from './core.js'

const FINALIZER = 'machinepool.cluster.x-k8s.io'

/**
 * The KubeVirt provider has no pools, so this plays another provider too, whose instances are only Nodes.
 * Matching those to the pool, and deleting the ones that have left it, is the plugin's work.
 */
export async function tendPool({cluster, pools, workload}: Turn, given: MachinePool): Promise<void> {
  const {infrastructureRef, version} = given.spec.template?.spec ?? {}
  if (infrastructureRef?.kind !== SIMULATED_POOL_KIND || !workload) return
  const nodes = await workload.site.table(Nodes)
  const {namespace, name} = given.metadata
  const prefix = `sandbox://${namespace}/${name}/`
  const existing = nodes.store.all().filter(({spec}) => spec?.providerID?.startsWith(prefix))
  if (isDeleting(given)) {
    for (const node of existing) await nodes.delete(node)
    return pools.release(given, FINALIZER)
  }

  const pool = await adopt(pools, await pools.hold(given, FINALIZER), cluster, referenceTo(cluster))
  if (!isControlPlaneInitialized(cluster)) return
  const ids = Array.from({length: pool.spec.replicas ?? 1}, (_, index) => prefix + index)
  const listed = await pools.patch(pool, {spec: {providerIDList: ids}})
  const status = statusFor(listed, {
    conditions: [verdict('InfrastructureReady', true, '')],
    latches: [
      ['infrastructureReady', 'infrastructureProvisioned', true],
      ['bootstrapReady', 'bootstrapDataSecretCreated', true],
    ],
  })
  // In v1beta1 the counts at the top of the status are the plugin's to write.
  const matched = listed.status?.nodeRefs?.length ?? 0
  const counts = isV1beta1(listed) ? {} : {readyReplicas: matched, availableReplicas: matched}
  await pools.setStatus(listed, {...status, ...counts, replicas: ids.length})
  for (const [index, providerID] of ids.entries()) {
    const spec = {providerID, taints: [UNINITIALIZED_TAINT]}
    await keepNode(nodes, await nodes.ensure({...newNode({name: `${name}-${index}`, version}), spec}), true)
  }
  for (const node of existing)
    if (!ids.includes(node.spec?.providerID ?? '')) await keepNode(nodes, node, false)
}
