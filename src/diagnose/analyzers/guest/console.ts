import {type Found, type Graph, ifFound} from '../../../fleet/graph.js'
import * as kinds from '../../../fleet/kinds.js'
import {CONTAINERS, hasContainer, launcherOf, logOf, vmOf} from '../../../fleet/logs.js'
import {isUp, RELATIONS} from '../../../fleet/relations.js'
import type {Machine} from '../../../model/cluster-api.js'
import {conditionOf, isTrue} from '../../../model/conditions.js'
import type {LogLine} from '../../../model/log-lines.js'
import {isDeleting} from '../../../model/object.js'
import {amiss} from '../../../model/polarity.js'
import {epochOf, type Time} from '../../../model/time.js'
import {analyzer, finding} from '../../analyzer.js'
import {hostTrouble} from '../kubevirt/host.js'
import {nodeOf} from '../nodes/matching.js'
import {overlap} from '../nodes/networks.js'
import {failuresIn, type GuestFailure} from './failures.js'

/** What a guest printed earlier than this before its Node went silent did not silence it. */
const LONGEST_DECLINE_MS = 10 * 60_000
/** The kernel's uptime, and the name of the program. */
const PREFIX = /^(\s*\[\s*[\d.]+\])?\s*([\w-]+\[\d+\]:)?\s*/
const LONGEST_QUOTE = 500

/** A source gives the same array until it reads the log again. */
const searched = new WeakMap<readonly LogLine[], GuestFailure[]>()

/** Nothing, where the machine's Node is heard from, or may yet turn out to be. */
function silenceOf(machine: Found<Machine>, graph: Graph): {hasJoined: boolean; since?: Time} | undefined {
  const {spec, status} = machine.value
  if (!spec.providerID && !status?.nodeRef) return {hasJoined: false}
  const node = graph.one(RELATIONS.node, machine)
  if (node?.is === 'unknown' && node.why === 'pending') return undefined
  if (node?.is !== 'present' && !status?.nodeRef) return {hasJoined: false}
  const ready = node?.is === 'present' ? conditionOf(node.value, 'Ready') : amiss(machine.value, 'NodeReady')
  const isSilent = ready?.status === 'Unknown' && !/ConnectionDown|InspectionFailed/.test(ready.reason ?? '')
  return isSilent ? {hasJoined: true, since: ready.lastTransitionTime} : undefined
}

/** Its Node is Ready, although the machine does not refer to it yet, and the provider has found no fault. */
function hasJoinedUnnoticed(machine: Found<Machine>, graph: Graph): boolean {
  const provider = ifFound(graph.one(RELATIONS.infrastructure, machine))
  if (conditionOf(provider?.value, 'BootstrapExecSucceeded')?.status === 'False') return false
  return isTrue(ifFound(nodeOf(machine, graph))?.value, 'Ready')
}

const quoted = ({text}: LogLine): string => text.replace(PREFIX, '').slice(0, LONGEST_QUOTE)

/** Reads the console of a VM that runs and whose Node is not heard from. */
export const guestConsole = analyzer(kinds.Machines, (machine, graph) => {
  const silence = isDeleting(machine.value) ? undefined : silenceOf(machine, graph)
  const instance = silence && ifFound(graph.one(RELATIONS.instance, vmOf(machine, graph)))
  if (!silence || !instance || !isUp(instance.value)) return undefined
  // A dead host explains a silent Node, and its kubelet would keep us waiting.
  if (silence.hasJoined && hostTrouble(instance, graph)) return undefined
  const pod = launcherOf(instance, graph)
  const log = pod && hasContainer(pod.value, CONTAINERS.console) && graph.log(logOf(pod, CONTAINERS.console))
  if (!log) return undefined
  const failures = searched.get(log) ?? failuresIn(log)
  searched.set(log, failures)
  const upSince = conditionOf(instance.value, 'Ready')?.lastTransitionTime
  const counts = ({reason, lines, isFatal}: GuestFailure): boolean => {
    const time = epochOf(lines.at(-1)?.time)
    if (silence.hasJoined)
      return (
        Boolean(isFatal) &&
        (time ? time > epochOf(silence.since) - LONGEST_DECLINE_MS : !/^Guest/.test(reason))
      )
    // kubeadm can still fail after its kubelet has registered.
    if (!reason.startsWith('Kubeadm') && hasJoinedUnnoticed(machine, graph)) return false
    // Ranges that overlap are why a join fails.
    return Boolean(isFatal) || !overlap(machine, instance, graph, upSince)
  }
  return failures.filter(counts).map(({reason, lines, isRetried}) => {
    // kubeadm lists what its checks found below a line that only says that they failed.
    const line = lines.find(({text}) => text.includes('[ERROR ')) ?? lines.at(-1)
    const since = (isRetried ? undefined : lines[0]?.time) ?? upSince
    const found = finding(reason, instance, {words: line && quoted(line), since: since?.replace(/\.\d+/, '')})
    return {...found, quotes: lines.map((one) => ({...one, text: quoted(one)}))}
  })
})
