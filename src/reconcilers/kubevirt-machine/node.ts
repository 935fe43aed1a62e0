import type {KubevirtMachine} from '../../model/capk.js'
import type {Machine} from '../../model/cluster-api.js'
import type {WorkloadRef} from '../../model/cluster-ref.js'
import {type Node, Nodes} from '../../model/core.js'
import type {Reader} from '../../model/reader.js'
import {ifPresent, type Seen} from '../../model/seen.js'
import {byProviderId} from '../shared/indexes.js'

/** What leads to a machine's Node, which is named after the guest's host name and so can have any name. */
export interface NodeClues {
  readonly name: string
  /** The name comes from the Machine's `nodeRef`, and is no guess. */
  readonly isReferred: boolean
  readonly providerID: string
}

export function nodeClues(
  holder: Pick<KubevirtMachine | Machine, 'metadata' | 'spec'>,
  machine: Machine | undefined,
): NodeClues {
  const {name} = holder.metadata
  const referred = machine?.status?.nodeRef?.name
  return {
    name: referred || name,
    isReferred: Boolean(referred),
    providerID: holder.spec?.providerID || machine?.spec.providerID || `kubevirt://${name}`,
  }
}

/**
 * By reference, else by provider ID, else by name; the Node of that name may have another ID.
 * `isThorough` is for disruptions, where taking the wrong Node, or none, would skip a drain.
 */
export async function findNode(
  reader: Reader,
  workload: WorkloadRef,
  {name, isReferred, providerID}: NodeClues,
  isThorough: boolean,
): Promise<Seen<Node>> {
  const named = await reader.get(workload, Nodes, {name})
  if (named.is === 'unknown') return named
  if (named.is === 'present') {
    const actual = named.value.spec?.providerID
    if (isReferred || (actual ? actual === providerID : !isThorough)) return named
  }
  const listed = await reader.list(workload, Nodes, {where: [byProviderId, providerID]})
  if (listed.is === 'unknown' && isThorough) return listed
  const [match] = ifPresent(listed) ?? []
  // A get is live where the pass needs that, and a list never is.
  return match ? reader.get(workload, Nodes, {name: match.metadata.name}) : named
}
