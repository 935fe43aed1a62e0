// Every infra cluster of a fleet, with its hosts and the VMIs on each.
import {type Found, type Graph, isA, type Vertex} from '../../fleet/graph.js'
import {
  type HostNode,
  HostNodes,
  type PlacedInstance,
  PlacedInstances,
  SCHEDULABLE_LABEL,
} from '../../fleet/host-kinds.js'
import * as kinds from '../../fleet/kinds.js'
import {isUp, RELATIONS} from '../../fleet/relations.js'
import {PENDING} from '../../fleet/source.js'
import {type KubevirtCluster, MACHINE_NAMESPACE_LABEL} from '../../model/capk.js'
import {clusterText, type InfraRef, MANAGEMENT} from '../../model/cluster-ref.js'
import {isTrue} from '../../model/conditions.js'
import {placeOfService} from '../../model/infra-place.js'
import {type KubeObject, keyOf, keyText, type ObjectKey} from '../../model/object.js'
import {amiss} from '../../model/polarity.js'
import type {Resource} from '../../model/resource.js'
import {absent, type Unknown} from '../../model/seen.js'
import {hasEnded} from '../../reconcilers/kubevirt-machine/vm-state.js'
import {asTold, type Finding, finding} from '../analyzer.js'
import {handlerTrouble, hostTrouble} from '../analyzers/kubevirt/host.js'
import {clusterKeyOf} from '../assessment.js'
import {type PlacedMachine, providerOf} from './members.js'

/** Tenants' Secrets for one server mostly have the same rights, so a few refusals stand for all. */
const MOST_SECRETS_TRIED = 4
const NOTHING = {name: 'nothing', valuesOf: (): string[] => []}

/** What could be read of a kind. With a `gap`, there may be more. */
export interface Listing<T extends KubeObject> {
  readonly found: readonly Found<T>[]
  readonly gap?: Unknown
}

export interface Infra {
  /** Every way to it. The first is the one to name. */
  readonly refs: readonly [InfraRef, ...InfraRef[]]
  readonly nodes: Listing<HostNode>
  readonly instances: Listing<PlacedInstance>
}

/** A VMI that has not ended, and the Machine that it runs, if that is one of the survey's. */
export interface Resident {
  readonly instance: Found<PlacedInstance>
  readonly owner?: PlacedMachine
}

export interface Host {
  readonly name: string
  readonly infra: Infra
  readonly node?: Found<HostNode>
  readonly residents: Resident[]
  /** VMIs that are migrating to it. */
  readonly arrivals: Resident[]
}

export interface Survey {
  readonly infras: readonly Infra[]
  readonly hosts: readonly Host[]
  readonly providers: readonly KubevirtCluster[]
  /** By the `namespace/name` of their Cluster. */
  readonly tenants: ReadonlyMap<string, readonly PlacedMachine[]>
  /** Why there may be more Machines. */
  readonly gap?: Unknown
}

interface Server {
  readonly refs: [InfraRef, ...InfraRef[]]
  readonly sited: {readonly placed: PlacedMachine; readonly infra: InfraRef; readonly key: ObjectKey}[]
}

/** A kind in all namespaces, through the first Secret that may list it. */
export function listWidely<T extends KubeObject>(
  refs: readonly InfraRef[],
  resource: Resource<T>,
  {source}: Graph,
): Listing<T> {
  let first: Listing<T> | undefined
  for (const cluster of refs.slice(0, MOST_SECRETS_TRIED)) {
    const listed = source.list(cluster, resource, {})
    const whole = source.list(cluster, resource, {isClusterWide: true})
    const values = listed.is === 'present' ? listed.value : []
    const found = values.map(
      (value): Found<T> => ({cluster, resource, key: keyOf(value), is: 'present', value}),
    )
    if (whole.is === 'present' || whole.why === 'not-served') return {found}
    if (whole.why === 'pending' || whole.why === 'unreachable') return {found, gap: whole}
    first ??= {found, gap: whole}
  }
  return first ?? {found: []}
}

/** Where no Secret may list all VMIs, those of the namespaces that the Machines lead to. */
function instancesOn({refs, sited}: Server, graph: Graph): Listing<PlacedInstance> {
  const wide = listWidely(refs, PlacedInstances, graph)
  if (!wide.gap || wide.gap.why === 'pending' || wide.gap.why === 'unreachable') return wide
  const sites = new Map(sited.map((one) => [`${clusterText(one.infra)} ${one.key.namespace}`, one]))
  const found = [...sites.values()].flatMap(
    ({infra, key: {namespace}}) => graph.list(infra, PlacedInstances, {namespace}) ?? [],
  )
  return {found: [...wide.found, ...found], gap: wide.gap}
}

const identityOf = ({value}: Found): unknown => value.metadata.uid ?? value

function joined<T extends KubeObject>(listings: readonly Listing<T>[]): Listing<T> {
  const whole = listings.find(({gap}) => !gap)
  const all = listings.flatMap(({found}) => found)
  return (
    whole ?? {found: [...new Map(all.map((one) => [keyText(one.key), one])).values()], gap: listings[0]?.gap}
  )
}

/** One cluster can have several addresses. A Node or a VMI that is seen through two shows them to be the same. */
function merged(infras: readonly Infra[]): Infra[] {
  const groups: {members: [Infra, ...Infra[]]; seen: Set<unknown>}[] = []
  for (const infra of infras) {
    const ids = infras.length > 1 ? [...infra.nodes.found, ...infra.instances.found].map(identityOf) : []
    const same = groups.find(({seen}) => ids.some((id) => seen.has(id)))
    if (!same) groups.push({members: [infra], seen: new Set(ids)})
    same?.members.push(infra)
    for (const id of ids) same?.seen.add(id)
  }
  return groups.map(({members: [first, ...rest], members}) => ({
    refs: [...first.refs, ...rest.flatMap(({refs}) => refs)],
    nodes: joined(members.map(({nodes}) => nodes)),
    instances: joined(members.map(({instances}) => instances)),
  }))
}

/** The Nodes that KubeVirt runs on. Where it has labelled none, all that are not VMs themselves. */
function hostNodesOf({nodes: {found}}: Infra): readonly Found<HostNode>[] {
  const labelled = found.filter(({value}) => value.metadata.labels?.[SCHEDULABLE_LABEL] !== undefined)
  return labelled.length > 0
    ? labelled
    : found.filter(({value}) => !value.spec?.providerID?.startsWith('kubevirt://'))
}

function hostsOf(infra: Infra, owners: ReadonlyMap<unknown, PlacedMachine>): Host[] {
  const nodes = new Map(infra.nodes.found.map((node) => [node.key.name, node]))
  const hosts = new Map<string, Host>()
  const hostNamed = (name: string): Host => {
    const host = hosts.get(name) ?? {name, infra, node: nodes.get(name), residents: [], arrivals: []}
    hosts.set(name, host)
    return host
  }
  for (const {key} of hostNodesOf(infra)) hostNamed(key.name)
  for (const instance of infra.instances.found) {
    const {nodeName, migrationState: {targetNode, completed, failed} = {}} = instance.value.status ?? {}
    if (!nodeName || hasEnded(instance.value)) continue
    const resident = {instance, owner: owners.get(identityOf(instance))}
    hostNamed(nodeName).residents.push(resident)
    if (targetNode && targetNode !== nodeName && !completed && !failed)
      hostNamed(targetNode).arrivals.push(resident)
  }
  return [...hosts.values()]
}

/** `also` is an infra cluster to look at even if nothing refers to it, and its Secret is tried first. */
export function survey(graph: Graph, namespace: string | undefined, also?: InfraRef): Survey {
  const {source} = graph
  const servers = new Map<string, Server>()
  const serversByRef = new Map<string, Server>()
  const serverOf = (infra: InfraRef): Server => {
    const name = clusterText(infra)
    const known = serversByRef.get(name)
    if (known) return known
    const address = source.serverOf?.(infra)
    const id = address?.is === 'present' ? address.value : name
    const server = servers.get(id) ?? {refs: [infra], sited: []}
    if (servers.has(id)) server.refs.push(infra)
    isAddressPending ||= address?.is === 'unknown' && address.why === 'pending'
    servers.set(id, server)
    serversByRef.set(name, server)
    return server
  }
  let isAddressPending = false
  const tenants = new Map<string, PlacedMachine[]>()
  const file = (placed: PlacedMachine): PlacedMachine => {
    const id = keyText(clusterKeyOf(placed.machine))
    if (!tenants.get(id)?.push(placed)) tenants.set(id, [placed])
    return placed
  }

  if (also) serverOf(also)
  for (const kind of [kinds.Clusters, kinds.KubevirtMachines] as Resource[])
    source.list(MANAGEMENT, kind, {namespace, where: [NOTHING, '']})
  const providers = graph.list(MANAGEMENT, kinds.KubevirtClusters, {namespace})?.map(({value}) => value) ?? []
  for (const provider of providers) serverOf(placeOfService(provider).infra)
  for (const machine of graph.list(MANAGEMENT, kinds.Machines, {namespace}) ?? []) {
    const placed = {machine, provider: providerOf(machine, graph)}
    const {provider} = placed
    if (!isA(provider, kinds.KubevirtMachines)) {
      file(placed)
      continue
    }
    const {cluster, namespace, problem} = graph.siteOf(RELATIONS.vm, provider)
    const key = {namespace, name: provider.key.name}
    if (problem) file({...placed, instance: {cluster, resource: PlacedInstances, key, ...problem}})
    else if (cluster.role === 'infra') serverOf(cluster).sited.push({placed, infra: cluster, key})
  }

  const owners = new Map<unknown, PlacedMachine>()
  // Until all addresses are known, each Secret would seem to lead to a cluster of its own, and list it whole.
  const infras = (isAddressPending ? [] : [...servers.values()]).map((server): Infra => {
    const listed = instancesOn(server, graph)
    const byKey = new Map(listed.found.map((one) => [keyText(one.key), one]))
    for (const {placed, infra: cluster, key} of server.sited) {
      const ref = {cluster, resource: PlacedInstances, key}
      const {gap} = listed
      const mayAsk = gap && gap.why !== 'pending' && gap.why !== 'unreachable'
      const seen: Vertex<PlacedInstance> =
        byKey.get(keyText(key)) ??
        (mayAsk ? graph.get(cluster, PlacedInstances, key) : {...ref, ...(gap ?? absent)})
      // Two namespaces can ask for the same VM in a shared infra namespace. Its label says whose it is.
      const home = seen.is === 'present' ? seen.value.metadata.labels?.[MACHINE_NAMESPACE_LABEL] : undefined
      const instance = home && home !== placed.machine.key.namespace ? {...ref, ...absent} : seen
      const owner = file({...placed, instance})
      if (instance.is !== 'present') continue
      owners.set(identityOf(instance), owner)
      byKey.set(keyText(key), instance)
    }
    const nodes = listWidely(server.refs, HostNodes, graph)
    return {refs: server.refs, nodes, instances: {found: [...byKey.values()], gap: listed.gap}}
  })
  const distinct = merged(infras)
  const whole = source.list(MANAGEMENT, kinds.Machines, {namespace, where: [NOTHING, '']})
  const isPending =
    isAddressPending ||
    [...tenants.values()]
      .flat()
      .some(({provider, instance = provider}) => instance?.is === 'unknown' && instance.why === 'pending')
  return {
    infras: distinct,
    hosts: distinct.flatMap((infra) => hostsOf(infra, owners)),
    providers,
    tenants,
    gap: whole.is === 'unknown' ? whole : isPending ? PENDING : undefined,
  }
}

/** As `kubectl get nodes` gives a status. */
export function stateOf({node, infra}: Host): string {
  if (!node) return infra.nodes.gap ? 'unknown' : 'NoNode'
  return `${isTrue(node.value, 'Ready') ? 'Ready' : 'NotReady'}${node.value.spec?.unschedulable ? ',Cordoned' : ''}`
}

/** A guest runs on without its virt-handler, but cannot leave. Where the Node may not be read, VMIs still tell that it is down. */
export function troubleOf({name, node, residents}: Host, graph: Graph): Finding | undefined {
  const unready = amiss(node?.value, 'Ready')
  if (node && unready) return finding('HostDown', node, {...asTold(unready), host: name})
  if (node) return residents[0] && handlerTrouble(node, residents[0].instance, graph)
  for (const {instance} of residents) {
    const trouble = isUp(instance.value) ? undefined : hostTrouble(instance, graph)
    if (trouble) return trouble
  }
  return undefined
}
