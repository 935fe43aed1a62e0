import {BlockList, isIP} from 'node:net'
import {type Found, type Graph, ifFound} from '../../../fleet/graph.js'
import * as kinds from '../../../fleet/kinds.js'
import {RELATIONS} from '../../../fleet/relations.js'
import {isControlPlaneMachine, type Machine} from '../../../model/cluster-api.js'
import {isTrue} from '../../../model/conditions.js'
import {primaryAddress} from '../../../model/kubevirt.js'
import type {Index} from '../../../model/reader.js'
import {counted} from '../../../model/text.js'
import type {Time} from '../../../model/time.js'
import {analyzer, type Finding, finding} from '../../analyzer.js'
import {addressesOf} from './matching.js'

/** The guest's side of KubeVirt's masquerade network, unless a template chooses another. */
export const MASQUERADE = '10.0.2.2'
const byAddress: Index<kinds.Node> = {name: 'address', valuesOf: (node) => addressesOf(node).slice(0, 1)}

export function contains(range: string, address: string): boolean {
  const [, base = '', bits] = /^(.*)\/(\d+)$/.exec(range) ?? []
  const family = isIP(base)
  if (!family || family !== isIP(address) || !(Number(bits) <= (family === 4 ? 32 : 128))) return false
  const list = new BlockList()
  list.addSubnet(base, Number(bits), family === 4 ? 'ipv4' : 'ipv6')
  return list.check(address, family === 4 ? 'ipv4' : 'ipv6')
}

/** A worker that is ready shows that its cluster can live with its ranges. */
function hasReadyWorker(cluster: Found<kinds.Cluster>, graph: Graph): boolean {
  return graph.found(RELATIONS.machines, cluster).some((machine) => {
    if (isControlPlaneMachine(machine.value) || !machine.value.status?.nodeRef) return false
    const node = graph.one(RELATIONS.node, machine)
    return node?.is === 'unknown'
      ? isTrue(machine.value, 'NodeHealthy')
      : isTrue(ifFound(node)?.value, 'Ready')
  })
}

/** A guest routes its own cluster's ranges to itself, and so loses whatever of the infra cluster lies in them. */
export function overlap(
  machine: Found<Machine>,
  instance: Found<kinds.Instance>,
  graph: Graph,
  since: Time,
): Finding | undefined {
  const cluster = ifFound(graph.one(RELATIONS.cluster, machine))
  const {clusterNetwork, controlPlaneEndpoint} = cluster?.value.spec ?? {}
  const [address = '', endpoint = ''] = [primaryAddress(instance.value), controlPlaneEndpoint?.host]
  for (const [kind, ranges] of [
    ['pod', clusterNetwork?.pods],
    ['Service', clusterNetwork?.services],
  ] as const) {
    const range = ranges?.cidrBlocks?.find((block) => contains(block, address) || contains(block, endpoint))
    if (!cluster || !range || hasReadyWorker(cluster, graph)) continue
    if (!contains(range, address))
      return finding('NetworkOverlap', cluster, {
        kind,
        range,
        infra: `the address of its own API endpoint, ${endpoint}`,
        since,
      })
    const host = ifFound(graph.one(RELATIONS.host, instance))?.value
    const hosts = (host?.spec?.podCIDRs ?? [host?.spec?.podCIDR ?? '']).find((block) =>
      contains(block, address),
    )
    const infra = `the infra cluster's ${hosts ? `pod range ${hosts}` : 'addresses'}, where the VM has ${address}`
    return finding('NetworkOverlap', cluster, {kind, range, infra, since})
  }
  return undefined
}

export const sharedAddress = analyzer(kinds.Machines, (machine, graph) => {
  const node = machine.value.spec.providerID ? ifFound(graph.one(RELATIONS.node, machine)) : undefined
  const [address] = node ? addressesOf(node.value) : []
  if (!node || !address) return undefined
  const sharers = graph.list(node.cluster, kinds.Nodes, {where: [byAddress, address]}) ?? []
  // A Node that is gone silent may have left its address to a newer VM.
  const live = sharers.filter(
    ({value}) =>
      address === MASQUERADE || value.status?.conditions?.every(({status}) => status !== 'Unknown'),
  )
  const cluster = live.length > 1 ? graph.one(RELATIONS.cluster, machine) : undefined
  return (
    cluster &&
    finding('SharedNodeAddress', cluster, {count: counted(live.length, 'Node'), address, inspect: node})
  )
})
