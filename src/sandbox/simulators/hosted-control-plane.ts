// Kamaji as Cozystack sets it up: an API server pod on the management cluster, behind a Service's name.
import {createServer} from 'node:https'
import {onAbort} from '../../kube/abort.js'
import {API_SERVER_PORT, KubevirtClusters} from '../../model/capk.js'
import {type Cluster, Clusters, referredName} from '../../model/cluster-api.js'
import {Pods, Services} from '../../model/core.js'
import {beside, isDeleting, type KubeObject, keyText, timestamp} from '../../model/object.js'
import {defineResource} from '../../model/resource.js'
import {CONTROL_PLANE_GROUP} from '../crds/cluster-api.js'
import {HOSTED_CONTROL_PLANE_KIND} from '../crds/kamaji.js'
import {hasFault} from '../faults.js'
import type {Authority} from '../servers/pki.js'
import {LOOPBACK, listen} from '../servers/ports.js'
import {Computers} from './kinds.js'
import {conditionsOf} from './node.js'
import {type PodListeners, portForwardHandler} from './pod-port-forward.js'
import type {Simulator, Workload} from './simulator.js'
import {referenceTo, type Site, Table} from './site.js'
import {NODE_CLUSTER_ANNOTATION} from './workload-front.js'

/** The management cluster's Node. A pod on it whose annotation names a cluster is that cluster's API server. */
export const MANAGEMENT_NODE = 'management-1'
const MISSING_RETRY_MS = 200

interface HostedControlPlane extends KubeObject {
  readonly spec?: {readonly version?: string}
  readonly status?: {readonly ready?: boolean}
}

const HostedControlPlanes = defineResource<HostedControlPlane>(
  CONTROL_PLANE_GROUP,
  ['v1alpha1'],
  HOSTED_CONTROL_PLANE_KIND,
)

const holding = (type: string, reason = type) => ({
  type,
  status: 'True',
  reason,
  message: '',
  lastTransitionTime: timestamp(new Date()),
})

function partsOf(cluster: Cluster, {metadata: {namespace, name}, spec}: HostedControlPlane) {
  const labels = {'kamaji.clastix.io/name': name}
  const metadata = {namespace, name, labels, ownerReferences: [referenceTo(cluster)]}
  const container = {
    name: 'kube-apiserver',
    image: `localhost/kube-apiserver:${spec?.version}`,
    ports: [{containerPort: API_SERVER_PORT}],
  }
  return {
    service: {metadata, spec: {selector: labels, ports: [{name: 'kube-apiserver', port: API_SERVER_PORT}]}},
    pod: {
      metadata: {
        ...metadata,
        name: `${name}-0`,
        annotations: {[NODE_CLUSTER_ANNOTATION]: keyText(cluster.metadata)},
      },
      spec: {nodeName: MANAGEMENT_NODE, terminationGracePeriodSeconds: 0, containers: [container]},
    },
  }
}

/** Registers the Node once a pod is bound to it, and forwards its pods' ports. */
async function simulateKubelet(
  simulator: Simulator,
  site: Site,
  authority: Authority,
  workload: Workload,
): Promise<void> {
  const {signal} = simulator
  const [pods, nodes] = await Promise.all([site.table(Pods), site.table(Computers)])
  const listenerOn: PodListeners = (key, port) => {
    const pod = pods.get(key)
    const cluster = pod?.metadata.annotations?.[NODE_CLUSTER_ANNOTATION]
    const isOpen = pod?.spec?.containers.some(({ports}) =>
      ports?.some(({containerPort}) => containerPort === port),
    )
    if (!cluster || !isOpen || hasFault(pod, 'api-down')) return undefined
    if (hasFault(pod, 'api-hangs')) return (connection) => connection.resume()
    return (connection) => workload.front.serve(connection, cluster)
  }
  const server = createServer({...(await authority.serving()), noDelay: true}, (_, response) =>
    response.writeHead(404).end(),
  )
    .on('upgrade', portForwardHandler(listenerOn))
    .on('connection', (socket) =>
      socket.on(
        'close',
        onAbort(signal, () => socket.destroy()),
      ),
    )
  const Port = await listen(server)
  onAbort(signal, () => server.close())
  const status = {
    addresses: [{type: 'InternalIP', address: LOOPBACK}],
    daemonEndpoints: {kubeletEndpoint: {Port}},
  }
  const register = simulator.loop('management Node', async (metadata) =>
    nodes.setStatus(await nodes.ensure({metadata, status: {conditions: conditionsOf(true)}}), status),
  )
  pods.onChange(signal, ({spec}) => spec?.nodeName === MANAGEMENT_NODE && register({name: MANAGEMENT_NODE}))
}

export async function simulateHostedControlPlanes(
  simulator: Simulator,
  site: Site,
  authority: Authority,
  workload: Workload,
): Promise<void> {
  await simulateKubelet(simulator, site, authority, workload)
  const [clusters, providers, services, pods] = await Promise.all([
    site.table(Clusters),
    site.table(KubevirtClusters),
    site.table(Services),
    site.table(Pods),
  ])
  // Not watched, since most fleets lack the kind.
  const controlPlanes = new Table(site.client, HostedControlPlanes)

  const wake = simulator.loop('hosted control plane', async (key, wakeIn) => {
    const cluster = clusters.get(key)
    const name = referredName(cluster?.spec?.controlPlaneRef, HostedControlPlanes)
    if (!cluster || !name || isDeleting(cluster)) return
    const provider = providers.get(beside(cluster, cluster.spec?.infrastructureRef?.name ?? ''))
    const found = await site.client.get(HostedControlPlanes, beside(cluster, name))
    if (!found || !provider) return wakeIn(MISSING_RETRY_MS)
    const controlPlane = await controlPlanes.patch(found, {
      metadata: {ownerReferences: [referenceTo(cluster)]},
    })
    const parts = partsOf(cluster, controlPlane)
    await services.ensure(parts.service)
    const pod = await pods.ensure(parts.pod)
    if (pod.status?.phase !== 'Running')
      await pods.setStatus(pod, {phase: 'Running', conditions: [holding('Ready')]})
    if (!controlPlane.status?.ready)
      await controlPlanes.setStatus(controlPlane, {
        ready: true,
        initialized: true,
        externalManagedControlPlane: true,
        version: controlPlane.spec?.version,
        ...{replicas: 1, readyReplicas: 1, updatedReplicas: 1},
        conditions: ['Available', 'KamajiControlPlaneIsReady', 'TenantControlPlaneAddressReady'].map((type) =>
          holding(type),
        ),
      })
    const controlPlaneEndpoint = {host: `${name}.${key.namespace}.svc`, port: API_SERVER_PORT}
    await providers.setStatus(await providers.patch(provider, {spec: {controlPlaneEndpoint}}), {ready: true})
  })
  clusters.onChange(
    simulator.signal,
    ({metadata, spec}) => referredName(spec?.controlPlaneRef, HostedControlPlanes) && wake(metadata),
  )
  pods.onChange(simulator.signal, ({metadata}, {after}) => {
    const [namespace, name] = metadata.annotations?.[NODE_CLUSTER_ANNOTATION]?.split('/') ?? []
    if (name && !after) wake({namespace, name})
  })
}
