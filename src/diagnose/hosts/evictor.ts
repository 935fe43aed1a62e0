// Under eviction strategy External, a VM stays on its host until the provider acts. Will it?
import {type Graph, ifFound, type Vertex} from '../../fleet/graph.js'
import * as kinds from '../../fleet/kinds.js'
import {isUp} from '../../fleet/relations.js'
import {MANAGEMENT} from '../../model/cluster-ref.js'
import {holderDeploymentOf, wordsOf} from '../../model/lease-scope.js'
import {keyText, type ObjectKey} from '../../model/object.js'
import {pauseOf} from '../../model/plan.js'
import {ifPresent} from '../../model/seen.js'
import {outagesOf, providerLeaseOf} from '../controllers.js'
import type {Prospect} from './fate.js'

/** As clusterctl and HyperShift name them. */
const UPSTREAM_DEPLOYMENT = /^(capk-controller-manager|capi-provider)$/

/** `hangs` has a clause that follows a colon, and `unknown` has sentences. */
export interface Obstacle {
  readonly is: 'hangs' | 'unknown'
  readonly words: string
}

const hangs = (words: string): Obstacle => ({is: 'hangs', words})
const unsure = (words: string): Obstacle => ({is: 'unknown', words})

/** Both controllers hold the Lease under the name of their pod, so only its Deployment tells them apart. */
function evictorOf(cluster: ObjectKey, graph: Graph): 'upstream' | 'reconcile' | Obstacle {
  const outages = outagesOf('provider', graph, cluster)
  const down = outages.find(({is}) => is === 'down')
  if (down) return hangs(`only the provider can evict under External. ${down.message}`)
  const lease = providerLeaseOf(graph, cluster)
  if (lease.is !== 'present')
    return unsure(lease.is === 'unknown' ? lease.message : (outages[0]?.message ?? ''))
  const key = holderDeploymentOf(lease.value)
  const deployment = key && ifPresent(graph.source.get(MANAGEMENT, kinds.Deployments, key))
  const words = deployment?.spec?.template?.spec?.containers?.flatMap(wordsOf) ?? []
  if (key && words.includes('reconcile'))
    return words.includes('--allow-disruption')
      ? 'reconcile'
      : hangs(
          `Deployment ${keyText(key)} runs \`reconcile\` without --allow-disruption, so it evicts nothing`,
        )
  if (key && UPSTREAM_DEPLOYMENT.test(key.name)) return 'upstream'
  return unsure(
    `Its Lease is held by ${lease.value.spec?.holderIdentity}, and nothing shows whether that is \`reconcile --allow-disruption\`.`,
  )
}

function upstreamObstacle({vm, instance}: Prospect): Obstacle | undefined {
  const never = (what: string): Obstacle =>
    hangs(
      `upstream's controller runs the provider, and never evicts ${what}. \`reconcile --allow-disruption\` does`,
    )
  if (vm?.cluster.role === 'infra' && vm.cluster.secret) return never('on an external infra cluster')
  return isUp(instance.value) && instance.value.status?.interfaces?.[0]?.ipAddress
    ? undefined
    : never('a VM that is not Ready or has no address')
}

/** For the VMs of one Cluster. */
export function obstaclesIn(
  cluster: Vertex<kinds.Cluster>,
  graph: Graph,
): (prospect: Prospect) => Obstacle | undefined {
  const evictor = evictorOf(cluster.key, graph)
  return (prospect) => {
    const provider = ifFound(prospect.owner?.provider)
    const pause = provider && pauseOf(provider.value, cluster)
    if (pause?.is === 'paused') return hangs(`the provider does not evict a paused machine. ${pause.message}`)
    const obstacle =
      evictor === 'upstream' ? upstreamObstacle(prospect) : evictor === 'reconcile' ? undefined : evictor
    return (
      obstacle ??
      (cluster.is === 'unknown' ? unsure(`Its Cluster may be paused. ${cluster.message}`) : undefined)
    )
  }
}
