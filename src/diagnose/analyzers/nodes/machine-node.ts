import {type Found, type Graph, ifFound, isA, type Vertex} from '../../../fleet/graph.js'
import * as kinds from '../../../fleet/kinds.js'
import {isUp, RELATIONS} from '../../../fleet/relations.js'
import type {Machine} from '../../../model/cluster-api.js'
import {conditionOf} from '../../../model/conditions.js'
import {primaryAddress} from '../../../model/kubevirt.js'
import {isDeleting} from '../../../model/object.js'
import {amiss} from '../../../model/polarity.js'
import {someOf} from '../../../model/text.js'
import {earliest, epochOf, type Time} from '../../../model/time.js'
import {byProviderId} from '../../../reconcilers/shared/indexes.js'
import {analyzer, asTold, type Finding, finding, objectText, unreadySince} from '../../analyzer.js'
import {hostTrouble} from '../kubevirt/host.js'
import {nodeTrouble} from './health.js'
import {mismatch, misnamed, nearMatch} from './matching.js'
import {overlap} from './networks.js'

/** A Node is marked silent within this time of its guest's end. */
const SILENCE_NOTICED_MS = 120_000
/** Core waits five minutes before it records that a connection is down. */
const OUTAGE_NOTICED_MS = SILENCE_NOTICED_MS + 300_000

interface Hosting {
  readonly vm: Found<kinds.VirtualMachine>
  readonly instance: Found<kinds.Instance>
  /** When the provider first saw the guest bootstrapped. */
  readonly bootstrappedAt?: string
}

function hostingOf(machine: Found<Machine>, graph: Graph): Hosting | undefined {
  const provider = graph.one(RELATIONS.infrastructure, machine)
  if (!isA(provider, kinds.KubevirtMachines)) return undefined
  const vm = ifFound(graph.one(RELATIONS.vm, provider))
  const instance = ifFound(graph.one(RELATIONS.instance, vm))
  const bootstrap = conditionOf(provider.value, 'BootstrapExecSucceeded')
  const bootstrappedAt = bootstrap?.status === 'True' ? bootstrap.lastTransitionTime : undefined
  return vm && instance && {vm, instance, bootstrappedAt}
}

function lostDisk(
  {vm, instance, bootstrappedAt}: Hosting,
  node: Vertex<kinds.Node>,
  silentSince: Time,
): Finding | undefined {
  const {domain, volumes} = vm.value.spec?.template?.spec ?? {}
  const bootDisk = domain?.devices?.disks?.[0]?.name ?? volumes?.[0]?.name
  if (!volumes?.some((volume) => volume.name === bootDisk && 'containerDisk' in volume)) return undefined
  const {metadata, status} = instance.value
  const since = earliest(
    metadata.creationTimestamp,
    status?.phaseTransitionTimestamps?.[0]?.phaseTransitionTimestamp,
  )
  const known = ifFound(node)?.value
  const ready = conditionOf(known, 'Ready')
  const joinedAt = earliest(bootstrappedAt, known?.metadata.creationTimestamp, ready?.lastTransitionTime)
  const hasBeenBack = known
    ? ready?.status !== 'Unknown' || epochOf(ready.lastTransitionTime) > epochOf(since) + SILENCE_NOTICED_MS
    : node.is === 'unknown' && epochOf(silentSince) > epochOf(since) + OUTAGE_NOTICED_MS
  if (hasBeenBack || !(epochOf(joinedAt) < epochOf(since))) return undefined
  return finding('DiskLost', vm, {node: node.key.name, since})
}

/** The Node of a machine that has none by its name. */
function unjoined(
  machine: Found<Machine>,
  node: Vertex,
  hosting: Hosting | undefined,
  graph: Graph,
): Finding {
  const {spec, status} = machine.value
  const address = hosting && primaryAddress(hosting.instance.value)
  const since =
    conditionOf(hosting?.instance.value, 'Ready')?.lastTransitionTime ?? unreadySince(machine.value)
  return (
    nearMatch(spec.providerID ? [spec.providerID] : [], node.cluster, graph) ??
    misnamed(node, address, graph) ??
    (status?.nodeRef
      ? finding('NodeNotFound', node, {since: amiss(machine.value, 'NodeHealthy')?.lastTransitionTime})
      : finding('WaitingForNode', node, {since}))
  )
}

function ofJoined(machine: Found<Machine>, node: Found<kinds.Node>): Finding | undefined {
  const {spec, status} = machine.value
  const actual = node.value.spec?.providerID
  const since = conditionOf(node.value, 'Ready')?.lastTransitionTime
  if (actual && spec.providerID && actual !== spec.providerID) return mismatch(node, spec.providerID)
  const trouble = nodeTrouble(node)
  if (trouble && trouble.reason !== 'TaintLeftOn') return trouble
  if (!actual)
    return finding('WaitingForProvider', node, {
      what: `${objectText(node)} has joined, but has no provider ID yet`,
      since,
    })
  return trouble ?? (status?.nodeRef ? undefined : finding('WaitingForNodeRef', node, {since}))
}

/** What core last recorded, for when the Node cannot be looked at. */
function asRecorded(machine: Found<Machine>, node: Vertex, graph: Graph): Finding | undefined {
  if (!machine.value.status?.nodeRef)
    return node.is === 'unknown' && (node.why === 'not-dumped' || node.why === 'pending')
      ? finding('WaitingForNode', node, {since: unreadySince(machine.value, 'NodeHealthy')})
      : undefined
  const unready = amiss(machine.value, 'NodeReady')
  const condition = unready ?? amiss(machine.value, 'NodeHealthy')
  if (!condition) return undefined
  if (/ConnectionDown|InspectionFailed/.test(condition.reason ?? '')) {
    const cluster = graph.one(RELATIONS.cluster, machine)
    return cluster && finding('ConnectionDown', cluster, {...asTold(condition), turnOf: 'core'})
  }
  if (/Deleted|NotFound|DoesNotExist/.test(condition.reason ?? ''))
    return finding('NodeNotFound', node, asTold(condition))
  if (condition.status === 'Unknown') return finding('NodeReadyUnknown', node, asTold(condition))
  return unready
    ? finding('NodeNotReady', node, asTold(unready))
    : finding('NodeUnhealthy', node, {...asTold(condition), condition: 'trouble'})
}

export const machineNode = analyzer(kinds.Machines, (machine, graph) => {
  const {spec, status} = machine.value
  if (isDeleting(machine.value)) return undefined
  if (!spec.providerID && !status?.nodeRef) {
    const infrastructure = ifFound(graph.one(RELATIONS.infrastructure, machine))
    const since = unreadySince(machine.value, 'InfrastructureReady')
    const condition = infrastructure?.value.status?.ready
      ? 'no provider ID yet'
      : 'that its infrastructure is not ready'
    return finding('NotHealthy', machine, {condition, since, turnOf: 'core'})
  }
  const named = graph.one(RELATIONS.node, machine)
  if (!named) return undefined
  const matched =
    (named.is !== 'unknown' &&
      spec.providerID &&
      graph.list(named.cluster, kinds.Nodes, {where: [byProviderId, spec.providerID]})) ||
    []
  const node = matched[0] ?? named
  if (matched.length > 1)
    return finding('DuplicateProviderID', node, {
      nodes: someOf(matched.map(({key}) => key.name)),
      id: spec.providerID ?? '',
    })
  const own =
    node.is === 'present'
      ? ofJoined(machine, node)
      : node.is === 'unknown'
        ? asRecorded(machine, node, graph)
        : undefined
  if (
    node.is !== 'absent' &&
    !/^(WaitingForNode|NodeNotReady|NodeReadyUnknown|NodeNotFound|ConnectionDown)$/.test(own?.reason ?? '')
  )
    return own

  // The guest is not heard from, so the cause may lie below it.
  const hosting = hostingOf(machine, graph)
  const symptom = own ?? unjoined(machine, node, hosting, graph)
  if (!hosting || !isUp(hosting.instance.value) || /Mismatch$/.test(symptom.reason)) return symptom
  return [
    symptom,
    hostTrouble(hosting.instance, graph),
    status?.nodeRef && symptom.reason !== 'NodeNotReady' && lostDisk(hosting, node, symptom.since),
    symptom.reason !== 'ConnectionDown' && overlap(machine, hosting.instance, graph, symptom.since),
  ]
})
