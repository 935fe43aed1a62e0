// Whether the controllers that a fleet rests on are running: by their Leases, and then by their Deployments.
import {durationMsOf} from '../engine/lease.js'
import {recordedShards, shardLease, shardOf} from '../engine/sharding.js'
import {type Found, type Graph, ifFound, type Vertex} from '../fleet/graph.js'
import * as kinds from '../fleet/kinds.js'
import {CAPK_GROUP, CLUSTER_FINALIZER, MACHINE_FINALIZER} from '../model/capk.js'
import {CLUSTER_API_GROUP} from '../model/cluster-api.js'
import {MANAGEMENT} from '../model/cluster-ref.js'
import type {Lease} from '../model/core.js'
import {formatDuration} from '../model/duration.js'
import {sentence} from '../model/failure.js'
import {holderDeploymentOf, standsFor, watchedNamespaceOf} from '../model/lease-scope.js'
import {keyText, type ObjectKey} from '../model/object.js'
import {amiss} from '../model/polarity.js'
import type {Resource} from '../model/resource.js'
import {ifPresent} from '../model/seen.js'
import {selectorOf} from '../model/selector.js'
import {shardText} from '../model/shard.js'
import {capitalized} from '../model/text.js'
import {epochOf} from '../model/time.js'
import type {Controller} from './catalogue.js'
import {failingContainer} from './containers.js'

interface Installation {
  readonly title: string
  readonly lease: Required<ObjectKey>
  /** Its Deployment's provider label, with or without clusterctl's prefix, or else that Deployment's name. */
  readonly provider: RegExp
  readonly finalizers: readonly string[]
  readonly group: string
  readonly kinds: RegExp
}

const INSTALLATIONS: Readonly<Record<Controller, Installation>> = {
  provider: {
    title: "the provider's controller",
    lease: {namespace: 'capk-system', name: 'controller-leader-election-capk'},
    provider: /^((infrastructure-)?kubevirt|capi-provider)$/,
    finalizers: [MACHINE_FINALIZER, CLUSTER_FINALIZER],
    group: CAPK_GROUP,
    kinds: /^kubevirt/i,
  },
  core: {
    title: 'core Cluster API',
    lease: {namespace: 'capi-system', name: 'controller-leader-election-capi'},
    provider: /^cluster-api$/,
    finalizers: ['machine', 'cluster', 'machinepool'].map((kind) => `${kind}.${CLUSTER_API_GROUP}`),
    group: CLUSTER_API_GROUP,
    kinds: /^(machine|cluster)/i,
  },
  bootstrap: {
    title: 'the kubeadm bootstrap controller',
    lease: {
      namespace: 'capi-kubeadm-bootstrap-system',
      name: 'kubeadm-bootstrap-manager-leader-election-capi',
    },
    provider: /^bootstrap-kubeadm$/,
    finalizers: [],
    group: kinds.KubeadmConfigs.group,
    kinds: /^kubeadm/i,
  },
  'control-plane': {
    title: 'the kubeadm control-plane controller',
    lease: {
      namespace: 'capi-kubeadm-control-plane-system',
      name: 'kubeadm-control-plane-manager-leader-election-capi',
    },
    provider: /^control-plane-kubeadm$/,
    finalizers: [`kubeadm.${kinds.KubeadmControlPlanes.group}`],
    group: kinds.KubeadmControlPlanes.group,
    kinds: /^kubeadm/i,
  },
}

export const CONTROLLERS = Object.keys(INSTALLATIONS) as readonly Controller[]

/** A Lease is judged at one look, by the API server's clock. This allows for its holder's being behind. */
const CLOCK_SLACK_MS = 15_000

/** `absent` has no Lease, and may run without leader election. */
export interface Outage {
  readonly is: 'down' | 'absent'
  readonly message: string
  readonly lease: Vertex
  readonly since?: string
}

export function controllerOf({group, kind}: Pick<Resource, 'group' | 'kind'>): Controller | undefined {
  return CONTROLLERS.find(
    (name) => INSTALLATIONS[name].group === group && INSTALLATIONS[name].kinds.test(kind),
  )
}

export function controllerOfFinalizers(finalizers: readonly string[]): Controller | undefined {
  return CONTROLLERS.find((name) => INSTALLATIONS[name].finalizers.some((own) => finalizers.includes(own)))
}

/** A controller serves its own webhooks, which are named `<verb>.<kind>.<group>`. */
export function controllerBehindWebhook(message = ''): Controller | undefined {
  const [, kind = '', group = ''] = /failed calling webhook "\w+\.(\w+)\.([^"]+)"/.exec(message) ?? []
  return controllerOf({group, kind})
}

const renewedAt = ({spec}: Lease): number => epochOf(spec?.renewTime) || 0

/** Without the right to its Deployment, a Lease stands for all namespaces. That is no gap. */
function watchedBy(lease: Lease, graph: Graph): string | undefined {
  const key = holderDeploymentOf(lease)
  return key && watchedNamespaceOf(ifPresent(graph.source.get(MANAGEMENT, kinds.Deployments, key)))
}

/** The Lease in a cluster's own namespace, as under HyperShift, or else the freshest that stands for it. */
function leaseOf(graph: Graph, usual: ObjectKey, cluster: Partial<ObjectKey> | undefined): Vertex<Lease> {
  const query = {fields: {'metadata.name': usual.name}}
  const listed = graph.source.list(MANAGEMENT, kinds.Leases, query)
  const own = {namespace: cluster?.namespace ?? usual.namespace, name: usual.name}
  if (listed.is === 'unknown' && listed.why !== 'pending') {
    const isOwn = graph.source.get(MANAGEMENT, kinds.Leases, own).is === 'present'
    return graph.get(MANAGEMENT, kinds.Leases, isOwn ? own : usual)
  }
  const all = graph
    .list(MANAGEMENT, kinds.Leases, query)
    ?.sort((a, b) => renewedAt(b.value) - renewedAt(a.value))
  // Where every Lease is a neighbour's, the cluster's controller would run beside it too.
  const none = {cluster: MANAGEMENT, resource: kinds.Leases, key: all?.length ? own : usual}
  const found =
    all?.find(({key}) => key.namespace === cluster?.namespace) ??
    all?.filter(({value}) => !cluster?.namespace || standsFor(watchedBy(value, graph), cluster.namespace))[0]
  return found ?? (listed.is === 'unknown' ? {...none, ...listed} : {...none, is: 'absent'})
}

export const providerLeaseOf = (graph: Graph, cluster: ObjectKey): Vertex<Lease> =>
  leaseOf(graph, INSTALLATIONS.provider.lease, cluster)

function deploymentIn(
  all: readonly kinds.Deployment[] | undefined,
  {provider}: Installation,
): kinds.Deployment | undefined {
  return all?.find(({metadata}) =>
    provider.test(metadata.labels?.[`${CLUSTER_API_GROUP}/provider`] ?? metadata.name),
  )
}

function podsOf({metadata: {namespace}, spec}: kinds.Deployment, graph: Graph): Found<kinds.Pod>[] {
  const isOwn = selectorOf(spec?.selector)
  return (
    graph.list(MANAGEMENT, kinds.Pods, {namespace})?.filter(({value}) => isOwn(value.metadata.labels)) ?? []
  )
}

/** Those of the Deployment beside the Lease that stands for a cluster. */
export function controllerPods(controller: Controller, graph: Graph, cluster: ObjectKey): Found<kinds.Pod>[] {
  const installation = INSTALLATIONS[controller]
  const lease = leaseOf(graph, installation.lease, cluster)
  if (lease.is === 'unknown' && lease.why === 'pending') return []
  const all = graph.list(MANAGEMENT, kinds.Deployments, {namespace: lease.key.namespace})
  const deployment = deploymentIn(
    all?.map(({value}) => value),
    installation,
  )
  return deployment ? podsOf(deployment, graph) : []
}

/** Why its Deployment runs no pod that could hold the Lease. */
function deploymentTrouble(graph: Graph, installation: Installation, lease: Vertex): string | undefined {
  const {namespace} = lease.key
  // This only adds to a verdict, so a refusal to show it is no gap.
  const deployment = deploymentIn(
    ifPresent(graph.source.list(MANAGEMENT, kinds.Deployments, {namespace})),
    installation,
  )
  if (!deployment || deployment.status?.availableReplicas) return undefined
  const name = `Deployment ${keyText(deployment.metadata)}`
  if (deployment.spec?.replicas === 0) return `${name} is scaled to zero.`
  for (const {key, value} of podsOf(deployment, graph)) {
    const words = failingContainer(value)?.words ?? amiss(value, 'PodScheduled')?.message
    if (words) return sentence(`Its pod ${key.name} does not run: ${words}`)
  }
  const words = amiss(deployment, 'ReplicaFailure', 'Available')?.message
  return sentence(`${name} has no available pod${words ? `: ${words}` : ''}`)
}

function lapse(who: string, lease: Vertex<Lease>, graph: Graph): Outage | undefined {
  if (lease.is === 'unknown') return undefined
  const held = ifFound(lease)?.value
  const {holderIdentity: holder, renewTime: since} = held?.spec ?? {}
  const ageMs = graph.source.readAt().getTime() - epochOf(since)
  if (held && holder && ageMs <= durationMsOf(held) + CLOCK_SLACK_MS) return undefined
  const sign = holder && since ? `${holder} last renewed it ${formatDuration(ageMs)} ago` : 'nobody holds it'
  return {is: 'down', lease, since, message: `${who} is down, by Lease ${keyText(lease.key)}: ${sign}.`}
}

function shardOutages(lease: Found<Lease>, title: string, graph: Graph, cluster?: ObjectKey): Outage[] {
  const count = recordedShards(lease.value) ?? 0
  const indexes =
    cluster && count > 0 ? [shardOf(cluster, count)] : Array.from({length: count}, (_, index) => index)
  return indexes.flatMap((index) => {
    const own = graph.get(MANAGEMENT, kinds.Leases, shardLease(lease.key, {index, count}))
    return lapse(`Shard ${shardText({index, count})} of ${title}`, own, graph) ?? []
  })
}

/** What keeps a controller from working: for one cluster, or for any in a namespace, or for any at all. */
export function outagesOf(
  controller: Controller,
  graph: Graph,
  cluster?: ObjectKey,
  namespace = cluster?.namespace,
): Outage[] {
  const installation = INSTALLATIONS[controller]
  const {title, lease: usual} = installation
  const lease = leaseOf(graph, usual, {namespace})
  const down = lapse(capitalized(title), lease, graph)
  if (!down) return lease.is === 'present' ? shardOutages(lease, title, graph, cluster) : []
  const trouble = deploymentTrouble(graph, installation, lease)
  if (lease.is === 'present') return [{...down, message: [down.message, trouble].join(' ').trim()}]
  const lacks = `${capitalized(title)} holds no Lease ${usual.name}`
  return [
    trouble
      ? {is: 'down', lease, message: `${lacks}. ${trouble}`}
      : {is: 'absent', lease, message: `${lacks}: it is not running, or runs without leader election.`},
  ]
}

/** Controllers that each watch one namespace do not stand in for each other. */
function confinedOutages(controller: Controller, graph: Graph): Outage[] {
  const query = {fields: {'metadata.name': INSTALLATIONS[controller].lease.name}}
  if (graph.source.list(MANAGEMENT, kinds.Leases, query).is === 'unknown') return []
  return (graph.list(MANAGEMENT, kinds.Leases, query) ?? []).flatMap((lease) => {
    const watched = lapse(controller, lease, graph) && watchedBy(lease.value, graph)
    return watched ? outagesOf(controller, graph, undefined, watched) : []
  })
}

/** Many run core without its usual Lease, and many have no kubeadm, so an absence is said only of the `awaited`. */
export function controllerNotices(
  graph: Graph,
  awaited: readonly (Controller | undefined)[] = [],
  namespace?: string,
): string[] {
  const notices = CONTROLLERS.flatMap((controller) =>
    [
      ...outagesOf(controller, graph, undefined, namespace),
      ...(namespace ? [] : confinedOutages(controller, graph)),
    ].flatMap(({is, message}) => (is === 'down' || awaited.includes(controller) ? message : [])),
  )
  return [...new Set(notices)]
}
