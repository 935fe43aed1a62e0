import {hostPortText} from '../../../kube/endpoint.js'
import {API_SERVER_PORT} from '../../../model/capk.js'
import {
  CLUSTER_API_SECRET_TYPE,
  type Cluster,
  hasPausedAnnotation,
  isControlPlaneInitialized,
  isControlPlaneMachine,
  isInfrastructureReady,
  kubeconfigSecretName,
} from '../../../model/cluster-api.js'
import {Nodes} from '../../../model/core.js'
import {beside, isDeleting, type KubeObject} from '../../../model/object.js'
import {Sensitive} from '../../../model/sensitive.js'
import {kubeconfigText} from '../../kubeconfig.js'
import {allFinished} from '../../until.js'
import type {Simulator, Workload} from '../simulator.js'
import {referenceTo, type Site, type Table} from '../site.js'
import {
  adopt,
  clusterLabel,
  clusterNameOf,
  infrastructureCondition,
  membersOf,
  nodeNamed,
  openTables,
  ownedBy,
  referred,
  statusFor,
  type Turn,
  verdict,
} from './core.js'
import {tendMachine} from './machine.js'
import {tendPool} from './pool.js'
import {tendControlPlane, tendDeployment, tendSet} from './scaling.js'

const FINALIZER = 'cluster.cluster.x-k8s.io'
/** The user in every workload kubeconfig, as kubeadm names it. */
export const WORKLOAD_USER = 'kubernetes-admin'

async function writeKubeconfig({secrets, workload, signal}: Turn, cluster: Cluster): Promise<void> {
  const key = beside(cluster, kubeconfigSecretName(cluster.metadata.name))
  const {host, port = API_SERVER_PORT} = cluster.spec?.controlPlaneEndpoint ?? {}
  if (!workload || !host || secrets.get(key)) return
  await workload.server.certify(host, signal)
  const access = {
    ...(await workload.server.access(WORKLOAD_USER)),
    name: cluster.metadata.name,
    server: `https://${hostPortText({host, port})}`,
  }
  await secrets.ensure({
    metadata: {...key, labels: clusterLabel(cluster), ownerReferences: [referenceTo(cluster)]},
    type: CLUSTER_API_SECRET_TYPE,
    data: {value: Sensitive.of(kubeconfigText(access))},
  })
}

async function hasApiServer(turn: Turn): Promise<boolean> {
  for (const machine of membersOf(turn.machines, turn.cluster).filter(isControlPlaneMachine)) {
    if (isInfrastructureReady(machine) || (await nodeNamed(turn, machine.spec.infrastructureRef?.name)))
      return true
  }
  return false
}

async function provision(turn: Turn): Promise<Cluster> {
  const {clusters, infraClusters} = turn
  const held = await clusters.hold(turn.cluster, FINALIZER)
  const unowned = referred(infraClusters, held, held.spec?.infrastructureRef)
  const provider = unowned && (await adopt(infraClusters, unowned, held, referenceTo(held)))
  const isProvisioned = provider?.status?.ready === true || isInfrastructureReady(held)
  const needsEndpoint = isProvisioned && !held.spec?.controlPlaneEndpoint?.host
  const controlPlaneEndpoint = needsEndpoint ? provider?.spec?.controlPlaneEndpoint : undefined
  const cluster = await clusters.patch(held, {spec: {controlPlaneEndpoint}})
  if (isProvisioned) await writeKubeconfig(turn, cluster)

  const isInitialized = isControlPlaneInitialized(cluster) || (await hasApiServer(turn))
  const infrastructure = infrastructureCondition(provider, isProvisioned)
  const initialized = verdict('ControlPlaneInitialized', isInitialized, 'WaitingForControlPlane')
  const summary = infrastructure.status === 'True' ? initialized : infrastructure
  const status = statusFor(cluster, {
    conditions: [infrastructure, initialized, {...summary, type: 'Ready'}, {...summary, type: 'Available'}],
    latches: [
      ['infrastructureReady', 'infrastructureProvisioned', isProvisioned],
      ['controlPlaneReady', 'controlPlaneInitialized', isInitialized],
    ],
  })
  return clusters.setStatus(cluster, {...status, phase: isProvisioned ? 'Provisioned' : 'Provisioning'})
}

/** Workers, then the control plane, then the infrastructure: each only when the one before is gone. */
async function dismantle(turn: Turn): Promise<void> {
  const {clusters, machines, controlPlanes, infraClusters} = turn
  const cluster = await clusters.setStatus(turn.cluster, {phase: 'Deleting'})
  const stage = <T extends KubeObject>(table: Table<T>, objects: readonly (T | undefined)[]) =>
    objects.flatMap((object) => (object ? [() => table.delete(object)] : []))
  const stages = [
    stage(turn.deployments, membersOf(turn.deployments, cluster)),
    stage(turn.sets, membersOf(turn.sets, cluster)),
    stage(turn.pools, membersOf(turn.pools, cluster)),
    stage(
      machines,
      membersOf(machines, cluster).filter((machine) => !isControlPlaneMachine(machine)),
    ),
    stage(machines, membersOf(machines, cluster)),
    stage(controlPlanes, [referred(controlPlanes, cluster, cluster.spec?.controlPlaneRef)]),
    stage(infraClusters, [referred(infraClusters, cluster, cluster.spec?.infrastructureRef)]),
  ]
  const deletions = stages.find(({length}) => length > 0)
  if (!deletions) return clusters.release(cluster, FINALIZER)
  await allFinished([
    ...deletions.map((start) => start()),
    ...membersOf(machines, cluster)
      .filter(isDeleting)
      .map((machine) => tendMachine(turn, machine)),
    ...membersOf(turn.pools, cluster)
      .filter(isDeleting)
      .map((pool) => tendPool(turn, pool)),
  ])
}

/** The Cluster owns the templates in use, so that they go with it. */
async function adoptTemplates(turn: Turn): Promise<void> {
  const {cluster, infraTemplates, configTemplates} = turn
  const machineTemplate = referred(turn.controlPlanes, cluster, cluster.spec?.controlPlaneRef)?.spec
    .machineTemplate
  for (const spec of [
    machineTemplate?.spec ?? machineTemplate,
    ...membersOf(turn.sets, cluster).map((set) => set.spec.template?.spec),
  ]) {
    const infra = referred(infraTemplates, cluster, spec?.infrastructureRef)
    const config = referred(configTemplates, cluster, spec?.bootstrap?.configRef)
    if (infra) await infraTemplates.patch(infra, ownedBy(infra, referenceTo(cluster)))
    if (config) await configTemplates.patch(config, ownedBy(config, referenceTo(cluster)))
  }
}

async function tend(start: Turn): Promise<void> {
  if (isDeleting(start.cluster)) return dismantle(start)
  const cluster = await provision(start)
  const turn = {...start, cluster}
  const controlPlane = referred(turn.controlPlanes, cluster, cluster.spec?.controlPlaneRef)
  await allFinished([
    adoptTemplates(turn),
    ...(controlPlane ? [tendControlPlane(turn, controlPlane)] : []),
    ...membersOf(turn.deployments, cluster).map((deployment) => tendDeployment(turn, deployment)),
    ...membersOf(turn.sets, cluster).map((set) => tendSet(turn, set)),
    ...membersOf(turn.pools, cluster).map((pool) => tendPool(turn, pool)),
    ...membersOf(turn.machines, cluster).map((machine) => tendMachine(turn, machine)),
  ])
}

/** Cluster API's core with its kubeadm providers. It holds no Lease. */
export async function simulateClusterApi(
  simulator: Simulator,
  management: Site,
  workload?: Workload,
): Promise<void> {
  const {signal} = simulator
  const tables = await openTables(management)
  const {clusters, ...members} = tables
  const unfinished = new Map<string, string>()
  const wake = simulator.loop('Cluster', async (key, wakeIn) => {
    const cluster = clusters.get(key)
    if (!cluster || cluster.spec?.paused || hasPausedAnnotation(cluster)) return
    await tend({...tables, cluster, workload, unfinished, signal, wakeIn})
  })
  const wakeWhere = (matters: (cluster: Cluster) => boolean): void => {
    for (const cluster of clusters.store.all().filter(matters)) wake(cluster.metadata)
  }

  clusters.onChange(signal, ({metadata}) => wake(metadata))
  for (const table of Object.values(members)) {
    table.onChange(signal, (object: KubeObject) => {
      const name = clusterNameOf(object)
      if (name) wake(beside(object, name))
      else wakeWhere(({metadata}) => metadata.namespace === object.metadata.namespace)
    })
  }
  const nodes = await workload?.site.table(Nodes)
  nodes?.onChange(
    signal,
    (_, {before}) => before || wakeWhere((cluster) => !isControlPlaneInitialized(cluster)),
  )
}
