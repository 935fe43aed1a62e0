import {type Found, type Graph, ifFound} from '../../../fleet/graph.js'
import {SCHEDULABLE_LABEL} from '../../../fleet/host-kinds.js'
import * as kinds from '../../../fleet/kinds.js'
import {launcherOf} from '../../../fleet/logs.js'
import {isUp, RELATIONS} from '../../../fleet/relations.js'
import {amiss} from '../../../model/polarity.js'
import {analyzer, asTold, type Finding, finding, unreadySince} from '../../analyzer.js'
import {failingContainer} from '../../containers.js'
import {latestWarning} from '../../events.js'

export function hostTrouble(instance: Found<kinds.Instance>, graph: Graph): Finding | undefined {
  const node = graph.one(RELATIONS.host, instance)
  if (!node) return undefined
  const host = node.key.name
  if (node.is !== 'present') {
    // Tenants may seldom read hosts, but their pods are told.
    const pod = isUp(instance.value) ? undefined : launcherOf(instance, graph)
    const told = amiss(pod?.value, 'Ready') && latestWarning(pod, graph)
    if (told?.reason !== 'NodeNotReady') return undefined
    return finding('HostDown', node, {host, since: unreadySince(pod?.value), inspect: pod})
  }
  const unready = amiss(node.value, 'Ready')
  if (unready) return finding('HostDown', node, {...asTold(unready), host})
  // A guest that runs does not need its handler.
  return isUp(instance.value) ? undefined : handlerTrouble(node, instance, graph)
}

export function handlerTrouble(
  node: Found<kinds.Node>,
  instance: Found<kinds.Instance>,
  graph: Graph,
): Finding | undefined {
  // virt-controller sets this label when the handler's heartbeat stops.
  if (node.value.metadata.labels?.[SCHEDULABLE_LABEL] !== 'false') return undefined
  const host = node.key.name
  const query = {labels: {'kubevirt.io': 'virt-handler'}, fields: {'spec.nodeName': host}}
  const handler = ifFound(graph.list(node.cluster, kinds.Pods, query)?.[0])
  return finding('VirtHandlerDown', node, {
    host,
    words: failingContainer(handler?.value)?.words,
    since: node.value.metadata.annotations?.['kubevirt.io/heartbeat'] ?? unreadySince(instance.value),
    inspect: handler,
  })
}

export const host = analyzer(
  kinds.Instances,
  (instance, graph) => !isUp(instance.value) && hostTrouble(instance, graph),
)
