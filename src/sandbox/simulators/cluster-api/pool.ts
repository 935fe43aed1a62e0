import {randomInt} from 'node:crypto'
import {
  CLUSTER_API_SECRET_TYPE,
  isControlPlaneInitialized,
  isV1beta1,
  type MachinePool,
  UNINITIALIZED_TAINT,
} from '../../../model/cluster-api.js'
import {beside, isDeleting} from '../../../model/object.js'
import {Sensitive} from '../../../model/sensitive.js'
import {SIMULATED_POOL_KIND} from '../../manifests.js'
import {PoolProviders} from '../kinds.js'
import {newNode} from '../kubelet.js'
import {keepNode} from '../node.js'
import {controlledBy, referenceTo} from '../site.js'
import {legacyYes, merged, yes} from './conditions.js'
import {adopt, clusterLabel, referred, type Turn} from './core.js'
import {statusFor} from './status.js'

const FINALIZER = 'machinepool.cluster.x-k8s.io'
const RECHECK_MS = 500

const anyAddress = (): string => `127.${randomInt(144, 160)}.${randomInt(256)}.${randomInt(1, 255)}`

/**
 * The KubeVirt provider has no pools, so this plays another provider too, whose instances are only Nodes.
 * Matching those to the pool, and deleting the ones that have left it, is the plugin's work.
 */
export async function tendPool(turn: Turn, given: MachinePool): Promise<void> {
  const {cluster, pools, nodes, secrets} = turn
  const {infrastructureRef, version, bootstrap} = given.spec.template?.spec ?? {}
  if (infrastructureRef?.kind !== SIMULATED_POOL_KIND) return
  // Most fleets have no pools, and do not serve this kind.
  const providers = await turn.management.table(PoolProviders)
  const provider = referred(providers, given, infrastructureRef)
  const {namespace, name} = given.metadata
  const prefix = `sandbox://${namespace}/${name}/`
  const existing = nodes.store.all().filter(({spec}) => spec?.providerID?.startsWith(prefix))
  if (isDeleting(given)) {
    for (const node of existing) await nodes.delete(node)
    if (provider) await providers.delete(provider)
    return pools.release(given, FINALIZER)
  }

  const pool = await adopt(pools, await pools.hold(given, FINALIZER), cluster, referenceTo(cluster))
  if (bootstrap?.dataSecretName) {
    await secrets.ensure({
      metadata: {
        ...beside(pool, bootstrap.dataSecretName),
        labels: clusterLabel(cluster),
        ownerReferences: [controlledBy(pool)],
      },
      type: CLUSTER_API_SECRET_TYPE,
      data: {value: Sensitive.of('#cloud-config\n')},
    })
  }
  if (!provider) return turn.wakeIn(RECHECK_MS)
  const owned = await adopt(providers, provider, cluster, controlledBy(pool))
  if (!isControlPlaneInitialized(cluster)) return
  const ids = Array.from({length: pool.spec.replicas ?? 1}, (_, index) => prefix + index)
  await providers.setStatus(await providers.patch(owned, {spec: {providerIDList: ids}}), {
    ready: true,
    initialization: {provisioned: true},
    replicas: ids.length,
    conditions: merged(owned.status?.conditions, [yes('Ready')], ['status']),
  })
  const listed = await pools.patch(pool, {spec: {providerIDList: ids}})
  const status = statusFor(listed, {
    standard: [],
    legacy: [legacyYes('BootstrapReady'), legacyYes('InfrastructureReady')],
    latches: [
      ['infrastructureReady', 'infrastructureProvisioned', true],
      ['bootstrapReady', 'bootstrapDataSecretCreated', true],
    ],
  })
  // In v1beta1 the counts at the top of the status are the plugin's to write.
  const matched = listed.status?.nodeRefs?.length ?? 0
  const counts = isV1beta1(listed)
    ? {}
    : {readyReplicas: matched, availableReplicas: matched, upToDateReplicas: ids.length}
  await pools.setStatus(listed, {...status, ...counts, replicas: ids.length})
  for (const [index, providerID] of ids.entries()) {
    const spec = {providerID, taints: [UNINITIALIZED_TAINT]}
    const node = newNode({
      name: `${name}-${index}`,
      cluster: cluster.metadata,
      version,
      address: anyAddress(),
    })
    await keepNode(nodes, await nodes.ensure({...node, spec}), true)
  }
  for (const node of existing)
    if (!ids.includes(node.spec?.providerID ?? '')) await keepNode(nodes, node, false)
}
