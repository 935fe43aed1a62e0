// Which cluster each file came from. A role says only what sort of cluster it was.
import {posix} from 'node:path'
import {OWNER_ANNOTATION} from '../../../model/annotations.js'
import {CAPK_GROUP, MACHINE_NAME_LABEL, MACHINE_NAMESPACE_LABEL} from '../../../model/capk.js'
import {CLUSTER_API_GROUP, CLUSTER_LABEL} from '../../../model/cluster-api.js'
import {type ClusterRole, clusterText, MANAGEMENT} from '../../../model/cluster-ref.js'
import {textAt} from '../../../model/fields.js'
import {groupBy} from '../../../model/group-by.js'
import {recordedServiceLocation, recordedVmLocation} from '../../../model/location.js'
import {groupOf, keyText, type ObjectKey} from '../../../model/object.js'
import {append, byKind} from './cluster-files.js'
import type {Dumped} from './documents.js'
import type {Dump, DumpFile} from './dump.js'
import {rootOf} from './layout.js'

const HOME = clusterText(MANAGEMENT)
const HOST_LABEL = 'kubevirt.io/schedulable'

/** The files of one cluster, or of one `--from`. */
interface Part {
  readonly path: string
  readonly name?: string
  role: ClusterRole
  readonly files: DumpFile[]
}

/** Clusters go by their `clusterText`. */
export interface Attribution {
  readonly files: ReadonlyMap<string, readonly DumpFile[]>
  /** The external infra clusters whose objects lie among the management cluster's. */
  readonly merged: ReadonlySet<string>
  /** For each infra cluster, the namespaces in which it has VMs or Services of an object, a namespace, or anyone. */
  readonly namespaces: ReadonlyMap<string, ReadonlySet<string>>
  /** Paths whose cluster could not be told. */
  readonly strays: readonly string[]
}

export function isClusterApi({apiVersion}: Dumped): boolean {
  return `.${groupOf(apiVersion)}`.endsWith(`.${CLUSTER_API_GROUP}`)
}

const labelOf = (object: Dumped, key: string): string | undefined => textAt(object.metadata, 'labels', key)
const noteOf = (object: Dumped, key: string): string | undefined =>
  textAt(object.metadata, 'annotations', key)
const isNode = ({apiVersion, kind}: Dumped): boolean => kind === 'Node' && apiVersion === 'v1'
const workloadText = (namespace: string | undefined, name: string): string =>
  clusterText({role: 'workload', cluster: {namespace, name}})
const only = <T>(values: Iterable<T> = []): T | undefined => {
  const distinct = new Set(values)
  return distinct.size === 1 ? [...distinct][0] : undefined
}

function partsOf({path, role, files}: Dump): Part[] {
  const parts = new Map<string, Part>()
  for (const file of files) {
    const root = rootOf(file.path)
    // A role that the user gave to a root itself has the last word.
    const place = root && (role === 'management' || root.path.length > path.length + 1) ? root : {path, role}
    const part = parts.get(place.path) ?? {...place, files: []}
    parts.set(place.path, part)
    part.files.push(file)
  }
  for (const part of parts.values()) {
    const isManagement = part.files.some(({objects}) => objects.some(isClusterApi))
    if (role === 'management' && part.role === 'workload' && isManagement) part.role = role
  }
  return [...parts.values()]
}

/** What the management cluster's objects say of the other clusters. */
class Claims {
  readonly workloads = new Set<string>()
  readonly infras = new Set<string>()
  /** Workload clusters, by the name of their Cluster or HostedCluster. */
  readonly named = new Map<string, string[]>()
  /** Workload clusters, by the provider ID or the name of a Node. */
  private readonly nodes = new Map<string, string[]>()
  /** The KubevirtMachines and KubevirtClusters, by how a VM or a Service may name them. */
  private readonly holders = new Map<string, {infra: string; key: ObjectKey}[]>()

  constructor(kinds: ReadonlyMap<string, readonly Dumped[]>) {
    const all = (kind: string, group: string): readonly Dumped[] => kinds.get(`${kind}.${group}`) ?? []
    const secrets = new Map<string, string>()
    const infraOf = (object: Dumped): string | undefined => {
      const recorded = recordedVmLocation(object) ?? recordedServiceLocation(object)
      if (recorded) return clusterText(recorded.infra)
      const [name, namespace] = ['name', 'namespace'].map((key) =>
        textAt(object, 'spec', 'infraClusterSecretRef', key),
      )
      const secret = name && {namespace: namespace || object.metadata.namespace, name}
      return secret ? clusterText({role: 'infra', secret}) : undefined
    }
    const hold = ({metadata: {namespace, name}}: Dumped, infra: string, names: readonly string[]): void => {
      this.infras.add(infra)
      for (const alias of names) append(this.holders, alias, {infra, key: {namespace, name}})
    }
    for (const cluster of all('Cluster', CLUSTER_API_GROUP)) {
      const {namespace, name} = cluster.metadata
      const hosted = noteOf(cluster, 'hypershift.openshift.io/cluster')?.split('/')[1]
      this.workloads.add(workloadText(namespace, name))
      for (const alias of [name, hosted ?? name]) append(this.named, alias, workloadText(namespace, name))
    }
    for (const cluster of all('KubevirtCluster', CAPK_GROUP)) {
      const name = labelOf(cluster, CLUSTER_LABEL) ?? cluster.metadata.name
      const [id, infra] = [keyText({namespace: cluster.metadata.namespace, name}), infraOf(cluster) ?? HOME]
      secrets.set(id, infra)
      hold(cluster, infra, [`Service ${id}`, `Service ${name}`])
    }
    for (const machine of all('KubevirtMachine', CAPK_GROUP)) {
      const {namespace, name} = machine.metadata
      const inherited = secrets.get(keyText({namespace, name: labelOf(machine, CLUSTER_LABEL) ?? ''}))
      hold(machine, infraOf(machine) ?? inherited ?? HOME, [`VM ${keyText({namespace, name})}`, `VM ${name}`])
    }
    for (const machine of all('Machine', CLUSTER_API_GROUP)) {
      const cluster = workloadText(machine.metadata.namespace, textAt(machine, 'spec', 'clusterName') ?? '')
      this.workloads.add(cluster)
      const signs = [
        textAt(machine, 'spec', 'providerID'),
        textAt(machine, 'status', 'nodeRef', 'name'),
        textAt(machine, 'spec', 'infrastructureRef', 'name'),
      ]
      for (const sign of signs) if (sign) append(this.nodes, sign, cluster)
    }
  }

  /** The workload cluster that a Node says it is of, or that alone has a Machine for it. */
  clusterOf(node: Dumped): string | undefined {
    const [name, namespace] = [
      noteOf(node, CLUSTER_LABEL),
      noteOf(node, 'cluster.x-k8s.io/cluster-namespace'),
    ]
    if (name && namespace) return workloadText(namespace, name)
    const providerId = textAt(node, 'spec', 'providerID') ?? ''
    return only(this.nodes.get(providerId) ?? this.nodes.get(node.metadata.name))
  }

  /** Whether a Node is a VM of one of these clusters, and so no host. */
  isGuest(node: Dumped): boolean {
    const providerId = textAt(node, 'spec', 'providerID')
    if (providerId ? !providerId.startsWith('kubevirt://') : !this.holders.has(`VM ${node.metadata.name}`))
      return false
    return this.workloads.has(this.clusterOf(node) ?? '')
  }

  /** The KubevirtMachine or KubevirtCluster that an object of an infra cluster was made for. */
  holderOf(object: Dumped): {infra: string; key: ObjectKey} | undefined {
    const name = labelOf(object, MACHINE_NAME_LABEL)
    let alias: string | undefined
    if (name && !isClusterApi(object))
      alias = `VM ${keyText({namespace: labelOf(object, MACHINE_NAMESPACE_LABEL), name})}`
    else if (/^VirtualMachine(?:Instance)?$/.test(object.kind)) alias = `VM ${object.metadata.name}`
    else if (object.kind === 'Service')
      alias = `Service ${noteOf(object, OWNER_ANNOTATION) ?? labelOf(object, CLUSTER_LABEL)}`
    return only(this.holders.get(alias ?? ''))
  }
}

/** A file without Nodes is of the cluster whose Nodes lie nearest, in the folders around it. */
function workloadsOf(part: Part, claims: Claims): Map<DumpFile, ReadonlySet<string> | undefined> {
  const below = new Map<string, Set<string>>()
  const ancestry = (path: string): string[] =>
    path.length > part.path.length && path !== posix.dirname(path)
      ? [path, ...ancestry(posix.dirname(path))]
      : [part.path]
  for (const {path, objects} of part.files)
    for (const cluster of new Set(objects.filter(isNode).flatMap((node) => claims.clusterOf(node) ?? [])))
      for (const place of ancestry(path)) below.set(place, (below.get(place) ?? new Set()).add(cluster))
  const named = only(claims.named.get(part.name ?? ''))
  return new Map(
    part.files.map((file) => {
      const nearest = ancestry(file.path).find((place) => below.has(place))
      const clusters = nearest ? below.get(nearest) : named ? new Set([named]) : undefined
      return [file, nearest === file.path || clusters?.size === 1 ? clusters : clusters && new Set()]
    }),
  )
}

/** A file with the Nodes of several clusters gives each its own, and all that cannot be told apart. */
function sharesOf(file: DumpFile, owners: ReadonlySet<string>, claims: Claims): [string, DumpFile][] {
  if (owners.size < 2) return [...owners].map((cluster) => [cluster, file])
  const byCluster = groupBy(file.objects, (object) => (isNode(object) && claims.clusterOf(object)) || '')
  const objectsOf = (cluster: string): Dumped[] => ['', cluster].flatMap((id) => byCluster.get(id) ?? [])
  return [...owners].map((cluster) => [cluster, {...file, objects: objectsOf(cluster)}])
}

export function attribute(dumps: readonly Dump[], saved: readonly DumpFile[]): Attribution {
  const parts = dumps.flatMap(partsOf)
  const inRole = (role: ClusterRole): Part[] => parts.filter((part) => part.role === role)
  const home = inRole('management').flatMap(({files}) => files)
  const claims = new Claims(byKind([...home, ...saved]))
  const files = new Map<string, DumpFile[]>()
  const namespaces = new Map<string, Set<string>>()
  const strays = new Set<string>()

  const infrasOf = (held: readonly DumpFile[]): Set<string> => {
    const infras = new Set<string>()
    for (const object of held.flatMap(({objects}) => objects)) {
      const [holder, {namespace}] = [claims.holderOf(object), object.metadata]
      if (!holder || !namespace) continue
      infras.add(holder.infra)
      for (const whose of [keyText(holder.key), holder.key.namespace, ''])
        namespaces.set(
          `${holder.infra} ${whose}`,
          (namespaces.get(`${holder.infra} ${whose}`) ?? new Set()).add(namespace),
        )
    }
    return infras
  }
  const infraParts = inRole('infra').map((part) => ({part, infras: infrasOf(part.files)}))
  const shown = new Set(infraParts.flatMap(({infras}) => [...infras]))
  const external = [...claims.infras].filter((infra) => infra !== HOME)
  for (const {part, infras} of infraParts) {
    const presumed = shown.size > 0 ? shown : external.length > 1 ? [] : [external[0] ?? HOME]
    const owners = [...(infras.size > 0 ? infras : presumed)]
    if (owners.length === 0) strays.add(part.path)
    for (const infra of owners) for (const file of part.files) append(files, infra, file)
  }
  const merged = new Set([...infrasOf(home)].filter((infra) => infra !== HOME && !files.has(infra)))

  const workloadFiles = inRole('workload').flatMap((part) =>
    Array.from(workloadsOf(part, claims), ([file, clusters]) => ({part, file, clusters})),
  )
  const presumed = only(workloadFiles.flatMap(({clusters = []}) => [...clusters])) ?? only(claims.workloads)
  for (const {part, file, clusters} of workloadFiles) {
    const owners = clusters ?? new Set(presumed && !part.name ? [presumed] : [])
    if (![...owners].some((cluster) => claims.workloads.has(cluster)) && file.objects.length > 0)
      strays.add(part.path)
    for (const [cluster, share] of sharesOf(file, owners, claims)) append(files, cluster, share)
  }

  // Without a role, a workload cluster's Nodes may lie among the management cluster's objects.
  for (const file of home) {
    const nodes = file.objects.filter(isNode)
    const guests = new Set(nodes.filter((node) => claims.isGuest(node)))
    if (guests.size === 0) {
      append(files, HOME, file)
      continue
    }
    const theirs = new Map<string, Dumped[]>()
    for (const node of guests) append(theirs, claims.clusterOf(node) ?? '', node)
    const isOwn = (object: Dumped): boolean =>
      isClusterApi(object) || object.apiVersion.includes('kubevirt.io/')
    const hasHosts = nodes.some((node) => !guests.has(node) && labelOf(node, HOST_LABEL) !== undefined)
    const isWholly = theirs.size === 1 && !hasHosts && !file.objects.some(isOwn)
    for (const [cluster, objects] of theirs)
      append(files, cluster, isWholly ? file : {...file, objects, asked: []})
    if (!isWholly)
      append(files, HOME, {...file, objects: file.objects.filter((object) => !guests.has(object))})
  }
  return {files, merged, namespaces, strays: [...strays]}
}
