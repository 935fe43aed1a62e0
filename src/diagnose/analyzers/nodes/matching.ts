// Cluster API matches a Node by its whole provider ID, and the provider hands that out by name.
import {type Found, type Graph, ifFound, type Vertex} from '../../../fleet/graph.js'
import {type Node, Nodes} from '../../../fleet/kinds.js'
import {RELATIONS} from '../../../fleet/relations.js'
import {isControlPlaneInitialized, type Machine} from '../../../model/cluster-api.js'
import type {ClusterRef} from '../../../model/cluster-ref.js'
import type {Index} from '../../../model/reader.js'
import {type Finding, finding} from '../../analyzer.js'

const segmentsOf = (id: string): string[] => id.toLowerCase().trim().split('/').filter(Boolean)

/** What IDs that are nearly equal have in common. */
function gistOf(id: string): string {
  const segments = segmentsOf(id)
  const name = segments.at(-1) ?? ''
  // A bare number is an index, which every scale set has.
  return /[a-z]/.test(name) ? name : segments.join('/')
}

const byGist: Index<Node> = {
  name: 'gist of provider ID',
  valuesOf: ({spec}) => (spec?.providerID ? [gistOf(spec.providerID)] : []),
}

function differenceOf(wanted: string, actual: string): string | undefined {
  if (gistOf(wanted) !== gistOf(actual)) return undefined
  if (wanted.toLowerCase() === actual.toLowerCase()) return 'in letter case'
  return segmentsOf(wanted).join('/') === segmentsOf(actual).join('/')
    ? 'in slashes or spaces'
    : 'before the last slash'
}

export function mismatch(node: Found<Node>, wanted: string): Finding {
  const actual = node.value.spec?.providerID ?? ''
  const near = differenceOf(wanted, actual)
  const difference = near ? `. They differ only ${near}, but must be equal` : ''
  return finding('ProviderIDMismatch', node, {
    actual,
    wanted,
    difference,
    since: node.value.metadata.creationTimestamp,
  })
}

/** A Node whose ID is nearly one of those that no Node has. */
export function nearMatch(
  unmatched: readonly string[],
  cluster: ClusterRef,
  graph: Graph,
  taken?: ReadonlySet<string | undefined>,
): Finding | undefined {
  for (const wanted of unmatched) {
    const node = graph
      .list(cluster, Nodes, {where: [byGist, gistOf(wanted)]})
      ?.find(({value: {spec}}) => spec?.providerID !== wanted && !taken?.has(spec?.providerID))
    if (node) return mismatch(node, wanted)
  }
  return undefined
}

export function addressesOf({status}: Node): string[] {
  return status?.addresses?.flatMap(({type, address}) => (type === 'InternalIP' ? address : [])) ?? []
}

/** A Node without a provider ID, by its addresses and by each host name that its own name may extend. */
const bySign: Index<Node> = {
  name: 'address or host name',
  valuesOf(node) {
    if (node.spec?.providerID) return []
    const {name} = node.metadata
    return [...addressesOf(node), ...Array.from(name.matchAll(/\./g), ({index}) => name.slice(0, index))]
  },
}

/** A Node that is the machine's guest, but has registered under another name. */
export function misnamed(
  {cluster, key: {name}}: Vertex,
  address: string | undefined,
  graph: Graph,
): Finding | undefined {
  for (const [value, sign] of [
    [address, `the VM's address ${address}`],
    [name, "the VM's host name"],
  ] as const) {
    const node = value && graph.list(cluster, Nodes, {where: [bySign, value]})?.[0]
    if (node)
      return finding('NodeNameMismatch', node, {sign, name, since: node.value.metadata.creationTimestamp})
  }
  return undefined
}

/** Before a machine has a provider ID, its Node is looked for only where an API server has answered. */
export function nodeOf(machine: Found<Machine>, graph: Graph): Vertex<Node> | undefined {
  const mayHaveJoined = (): boolean => {
    const cluster = ifFound(graph.one(RELATIONS.cluster, machine))
    return cluster !== undefined && isControlPlaneInitialized(cluster.value)
  }
  return RELATIONS.node.when?.(machine.value) || mayHaveJoined()
    ? graph.one(RELATIONS.node, machine)
    : undefined
}
