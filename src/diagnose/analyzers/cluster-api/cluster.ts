import type {Found, Graph} from '../../../fleet/graph.js'
import {type Cluster, Clusters} from '../../../fleet/kinds.js'
import {RELATIONS} from '../../../fleet/relations.js'
import {isControlPlaneInitialized, isInfrastructureReady} from '../../../model/cluster-api.js'
import {workloadRef} from '../../../model/cluster-ref.js'
import {type Condition, conditionOf} from '../../../model/conditions.js'
import {fieldAt, recordsIn} from '../../../model/fields.js'
import type {KubeObject} from '../../../model/object.js'
import {amiss} from '../../../model/polarity.js'
import {latest} from '../../../model/time.js'
import {analyzer, asTold, finding, unreadySince} from '../../analyzer.js'
import {conditionsIn} from '../../own-state.js'

const TOPOLOGY_FAULT = /Failed$|NotReconciled$|InternalError/
const DEFERRING = ['defer-upgrade', 'hold-upgrade-sequence'].map(
  (name) => `topology.cluster.x-k8s.io/${name}`,
)
const PENDING_WORKERS = new Map([
  ['MachineDeploymentsUpgradePending', 'machineDeployments'],
  ['MachinePoolsUpgradePending', 'machinePools'],
])

/** Whether a condition says only that somebody has put an upgrade off. */
export function isDeferral({type, reason = '', message = ''}: Condition, cluster: KubeObject): boolean {
  if (type !== 'TopologyReconciled') return false
  if (reason.endsWith('UpgradeDeferred')) return true
  // Older versions of core call it pending. They end the message with whatever else it waits for.
  const workers = PENDING_WORKERS.get(reason)
  if (!workers || !message.endsWith('on hold.')) return false
  return recordsIn(fieldAt(cluster, 'spec', 'topology', 'workers', workers)).some((group) =>
    DEFERRING.some((name) => fieldAt(group, 'metadata', 'annotations', name) !== undefined),
  )
}

export const topology = analyzer(Clusters, (cluster, graph) => {
  const condition = amiss(cluster.value, 'TopologyReconciled')
  const clusterClass = graph.one(RELATIONS.clusterClass, cluster)
  const told = asTold(condition)
  const isSaidMissing =
    clusterClass?.is === 'unknown' && /ClusterClass\S* "[^"]*" not found/.test(told.words ?? '')
  if (clusterClass && (clusterClass.is === 'absent' || isSaidMissing))
    return finding('ClusterClassNotFound', {...clusterClass, is: 'absent'}, {since: told.since})
  if (!condition) return undefined
  if (TOPOLOGY_FAULT.test(condition.reason ?? '')) return finding('TopologyFailed', cluster, told)
  if (isDeferral(condition, cluster.value)) return finding('UpgradeDeferred', cluster, told)
  // The condition keeps its time through a deferral, so only a new Machine shows that work has gone on.
  const made = graph.found(RELATIONS.machines, cluster).map(({value}) => value.metadata.creationTimestamp)
  return finding('TopologyPending', cluster, {...told, since: told.since && latest([told.since, ...made])})
})

export const infrastructure = analyzer(Clusters, (cluster) => {
  if (isInfrastructureReady(cluster.value)) return undefined
  // With its infrastructure's own trouble named apart, what is left is for core to write down.
  return finding('WaitingForClusterInfrastructure', cluster, {
    ...asTold(amiss(cluster.value, 'InfrastructureReady')),
    since: unreadySince(cluster.value, 'InfrastructureReady'),
    turnOf: 'core',
  })
})

/** Before its API server has ever answered, a cluster is only starting. */
export function hasBeenUp(cluster: Found<Cluster>, graph: Graph): boolean {
  return (
    isControlPlaneInitialized(cluster.value) ||
    cluster.value.status?.controlPlaneReady === true ||
    graph.found(RELATIONS.machines, cluster).some(({value}) => value.status?.nodeRef)
  )
}

export const apiServer = analyzer(Clusters, (cluster, graph) => {
  if (!hasBeenUp(cluster, graph)) return undefined
  const {status, cause, message} = graph.source.probe(workloadRef(cluster.value, cluster.key.name)) ?? {}
  const since = amiss(cluster.value, 'RemoteConnectionProbe')?.lastTransitionTime
  const problem = message ?? ''
  if (cause === 'no-kubeconfig')
    return finding('WaitingForKubeconfig', cluster, {
      problem,
      since: since ?? conditionOf(cluster.value, 'ControlPlaneInitialized')?.lastTransitionTime,
    })
  if (cause === 'no-route') return finding('WorkloadUnreachable', cluster, {problem})
  if (/unauthorized|kubeconfig/.test(cause ?? ''))
    return finding('BadWorkloadCredentials', cluster, {problem, since})
  return status === 'down' && finding('APIServerDown', cluster, {words: message, since})
})

export const rollout = analyzer(Clusters, (cluster) => {
  const [busy] = conditionsIn('busy', cluster.value)
  return busy && finding('RollingOut', cluster, asTold(busy))
})
