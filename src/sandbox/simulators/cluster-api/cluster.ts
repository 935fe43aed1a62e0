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
  type Machine,
} from '../../../model/cluster-api.js'
import {hasHostedControlPlane} from '../../../model/hosted.js'
import {beside, isDeleting, type KubeObject, keyText} from '../../../model/object.js'
import type {Index} from '../../../model/reader.js'
import {Sensitive} from '../../../model/sensitive.js'
import {hasFault} from '../../faults.js'
import {kubeconfigText} from '../../kubeconfig.js'
import {allFinished} from '../../until.js'
import {clusterOf, isControlPlane, runsApiServer} from '../guest.js'
import {Computers, type Vm, Vmis, Vms} from '../kinds.js'
import type {Simulator, Workload} from '../simulator.js'
import {referenceTo, type Site, type Table} from '../site.js'
import {type Progress, reportCluster, reportClusterDeletion} from './cluster-status.js'
import {
  adopt,
  clusterLabel,
  clusterNameOf,
  membersOf,
  openTables,
  ownedBy,
  referred,
  type Turn,
} from './core.js'
import {reportControlPlane, reportDeployment, reportSet} from './group-status.js'
import {tendMachine} from './machine.js'
import {tendPool} from './pool.js'
import {tendControlPlane, tendDeployment, tendSet} from './scaling.js'
import {reportPause} from './status.js'

const FINALIZER = 'cluster.cluster.x-k8s.io'
/** The user in every workload kubeconfig, as kubeadm names it. */
export const WORKLOAD_USER = 'kubernetes-admin'

async function writeKubeconfig({secrets, workload, signal}: Turn, cluster: Cluster): Promise<void> {
  const key = beside(cluster, kubeconfigSecretName(cluster.metadata.name))
  const {host, port = API_SERVER_PORT} = cluster.spec?.controlPlaneEndpoint ?? {}
  if (!host || secrets.get(key)) return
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

function progressOf({cluster, infraClusters, machines, nodes}: Turn): Progress {
  const provider = referred(infraClusters, cluster, cluster.spec?.infrastructureRef)
  const hasBooted = (machine: Machine): boolean =>
    isInfrastructureReady(machine) ||
    nodes.get({name: machine.spec.infrastructureRef?.name ?? ''}) !== undefined
  return {
    isProvisioned: provider?.status?.ready === true || isInfrastructureReady(cluster),
    isInitialized:
      isControlPlaneInitialized(cluster) ||
      // Its provider calls the infrastructure ready only once it is up.
      (hasHostedControlPlane(cluster) && provider?.status?.ready === true) ||
      membersOf(machines, cluster).filter(isControlPlaneMachine).some(hasBooted),
  }
}

async function provision(turn: Turn, progress: Progress): Promise<Cluster> {
  const {clusters, infraClusters} = turn
  const {isProvisioned, isInitialized} = progress
  const held = await clusters.hold(turn.cluster, FINALIZER)
  const unowned = referred(infraClusters, held, held.spec?.infrastructureRef)
  const provider = unowned && (await adopt(infraClusters, unowned, held, referenceTo(held)))
  const needsEndpoint = isProvisioned && !held.spec?.controlPlaneEndpoint?.host
  const controlPlaneEndpoint = needsEndpoint ? provider?.spec?.controlPlaneEndpoint : undefined
  const cluster = await clusters.patch(held, {spec: {controlPlaneEndpoint}})
  if (isProvisioned) await writeKubeconfig(turn, cluster)
  const isNews =
    isProvisioned !== isInfrastructureReady(cluster) || isInitialized !== isControlPlaneInitialized(cluster)
  return isNews ? reportCluster({...turn, cluster}, progress) : cluster
}

/** Workers, then the control plane, then the infrastructure: each only when the one before is gone. */
async function dismantle(turn: Turn): Promise<void> {
  const {cluster, clusters, machines, controlPlanes, infraClusters} = turn
  const stage = <T extends KubeObject>(
    part: string,
    table: Table<T>,
    objects: readonly (T | undefined)[],
  ) => ({
    part,
    message: `Waiting for ${table.resource.kind}${part === 'Workers' ? 's' : ''} to be deleted`,
    deletions: objects.flatMap((object) => (object ? [() => table.delete(object)] : [])),
  })
  const next = [
    stage('Workers', turn.deployments, membersOf(turn.deployments, cluster)),
    stage('Workers', turn.sets, membersOf(turn.sets, cluster)),
    stage('Workers', turn.pools, membersOf(turn.pools, cluster)),
    stage(
      'Workers',
      machines,
      membersOf(machines, cluster).filter((machine) => !isControlPlaneMachine(machine)),
    ),
    stage('ControlPlane', machines, membersOf(machines, cluster)),
    stage('ControlPlane', controlPlanes, [referred(controlPlanes, cluster, cluster.spec?.controlPlaneRef)]),
    stage('Infrastructure', infraClusters, [
      referred(infraClusters, cluster, cluster.spec?.infrastructureRef),
    ]),
  ].find(({deletions}) => deletions.length > 0)
  if (!next) return clusters.release(cluster, FINALIZER)
  await reportClusterDeletion(turn, next.part, next.message)
  await allFinished<unknown>([
    ...next.deletions.map((start) => start()),
    forEach(turn, machines, async (machine) => isDeleting(machine) && tendMachine(turn, machine)),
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

/** Does the work on each member of a kind. A paused one, and all if there is no work, is only marked as paused. */
function forEach<T extends KubeObject>(
  {cluster}: Turn,
  table: Table<T>,
  work?: (object: T) => Promise<unknown>,
): Promise<unknown> {
  return allFinished(
    membersOf(table, cluster).map((object) =>
      work && !hasPausedAnnotation(object) ? work(object) : reportPause(table, object),
    ),
  )
}

async function pause(turn: Turn): Promise<void> {
  await reportPause(turn.clusters, turn.cluster)
  if (!turn.cluster.spec?.paused) return
  await allFinished([
    forEach(turn, turn.controlPlanes),
    forEach(turn, turn.deployments),
    forEach(turn, turn.sets),
    forEach(turn, turn.pools),
    forEach(turn, turn.machines),
    forEach(turn, turn.configs),
  ])
}

async function tend(start: Turn): Promise<unknown> {
  if (start.cluster.spec?.paused || hasPausedAnnotation(start.cluster)) return pause(start)
  if (isDeleting(start.cluster)) return dismantle(start)
  const progress = progressOf(start)
  const cluster = await provision(start, progress)
  const turn = {...start, cluster}
  const controlPlane = referred(turn.controlPlanes, cluster, cluster.spec?.controlPlaneRef)
  const before = new Set(membersOf(turn.machines, cluster))
  await allFinished([
    adoptTemplates(turn),
    ...(controlPlane && !hasPausedAnnotation(controlPlane) ? [tendControlPlane(turn, controlPlane)] : []),
    forEach(turn, turn.deployments, async (each) => isDeleting(each) || tendDeployment(turn, each)),
    forEach(turn, turn.sets, async (set) => isDeleting(set) || tendSet(turn, set)),
    forEach(turn, turn.pools, (pool) => tendPool(turn, pool)),
    forEach(turn, turn.machines, (machine) => tendMachine(turn, machine)),
  ])
  // A changed Machine brings another turn, so its owners can wait for that one.
  if (membersOf(turn.machines, cluster).some((machine) => !before.has(machine))) return undefined
  await allFinished([
    forEach(turn, turn.controlPlanes, (each) => reportControlPlane(turn, each)),
    forEach(turn, turn.sets, (set) => reportSet(turn, set)),
  ])
  await forEach(turn, turn.deployments, (deployment) => reportDeployment(turn, deployment))
  return reportCluster(turn, progress)
}

const byNode: Index<Machine> = {
  name: 'node',
  valuesOf: ({spec, status}) => [status?.nodeRef?.name ?? spec.infrastructureRef?.name ?? ''],
}

const controlPlaneVms: Index<Vm> = {
  name: 'control plane',
  valuesOf: (vm) => (isControlPlane(vm) ? [keyText(clusterOf(vm))] : []),
}

/** Cluster API's core with its kubeadm providers. */
export async function simulateClusterApi(
  simulator: Simulator,
  management: Site,
  hosts: readonly Site[],
  workload: Workload,
): Promise<void> {
  const {signal, pace} = simulator
  const tables = await openTables(management)
  const nodes = await workload.site.table(Computers)
  const guests = await Promise.all(
    hosts.map(async (host) => ({vms: await host.table(Vms), vmis: await host.table(Vmis)})),
  )
  const {clusters, ...members} = tables
  const unfinished = new Map<string, string>()

  const wake = simulator.loop('Cluster', async (key, wakeIn) => {
    // A control plane without VMs is hosted elsewhere, and taken to be up.
    const isReachable = (): boolean => {
      const answers = guests.flatMap(({vms, vmis}) =>
        vms.store.find(controlPlaneVms, keyText(key)).map((vm) => {
          const vmi = vmis.get(vm.metadata)
          return vmi && runsApiServer({vm, vmi}, pace, wakeIn) && !hasFault(vm, 'api-hangs')
        }),
      )
      return answers.length === 0 || answers.includes(true)
    }
    const cluster = clusters.get(key)
    if (cluster)
      await tend({...tables, cluster, management, workload, nodes, unfinished, signal, isReachable, wakeIn})
  })
  const wakeClusterOf = (object: KubeObject): void => {
    const name = clusterNameOf(object)
    const {namespace} = object.metadata
    if (name) wake({namespace, name})
    else for (const {metadata} of clusters.store.all()) if (metadata.namespace === namespace) wake(metadata)
  }

  clusters.onChange(signal, ({metadata}) => wake(metadata))
  for (const table of Object.values(members)) table.onChange(signal, wakeClusterOf)
  nodes.onChange(signal, ({metadata}) =>
    tables.machines.store.find(byNode, metadata.name).forEach(wakeClusterOf),
  )
  for (const table of guests.flatMap(({vms, vmis}) => [vms, vmis]))
    table.onChange(signal, (object: KubeObject) => isControlPlane(object) && wake(clusterOf(object)))
}
