// Cluster API matches a Node by its whole provider ID, and the provider hands that out by name.
import type {Found} from '../../../fleet/graph.js'
import type {Node} from '../../../fleet/kinds.js'
import {type Finding, finding} from '../../analyzer.js'

const segmentsOf = (id: string): string[] => id.toLowerCase().trim().split('/').filter(Boolean)

function differenceOf(wanted: string, actual: string): string | undefined {
  if (wanted.toLowerCase() === actual.toLowerCase()) return 'in letter case'
  const [ours, theirs] = [segmentsOf(wanted), segmentsOf(actual)]
  if (ours.join('/') === theirs.join('/')) return 'in slashes or spaces'
  // A bare number is an index, which every scale set has.
  const name = ours.at(-1) ?? ''
  return name === theirs.at(-1) && /[a-z]/.test(name) ? 'before the last slash' : undefined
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
export function nearMatch(unmatched: readonly string[], nodes: readonly Found<Node>[]): Finding | undefined {
  for (const node of nodes) {
    const actual = node.value.spec?.providerID
    const wanted = actual && unmatched.find((id) => id !== actual && differenceOf(id, actual))
    if (wanted) return mismatch(node, wanted)
  }
  return undefined
}

export function addressesOf({status}: Node): string[] {
  return status?.addresses?.flatMap(({type, address}) => (type === 'InternalIP' ? address : [])) ?? []
}

/** A Node that is the machine's guest, but has registered under another name. */
export function misnamed(
  name: string,
  address: string | undefined,
  nodes: readonly Found<Node>[],
): Finding | undefined {
  for (const node of nodes) {
    const {metadata, spec} = node.value
    const hasAddress = address !== undefined && addressesOf(node.value).includes(address)
    if (spec?.providerID || !(hasAddress || metadata.name.startsWith(`${name}.`))) continue
    const sign = hasAddress ? `the VM's address ${address}` : "the VM's host name"
    return finding('NodeNameMismatch', node, {sign, name, since: metadata.creationTimestamp})
  }
  return undefined
}
