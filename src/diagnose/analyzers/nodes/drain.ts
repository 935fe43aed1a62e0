import {type Found, type Graph, ifFound, type Vertex} from '../../../fleet/graph.js'
import * as kinds from '../../../fleet/kinds.js'
import {RELATIONS} from '../../../fleet/relations.js'
import type {Machine} from '../../../model/cluster-api.js'
import {isDeleting} from '../../../model/object.js'
import {selectorOf} from '../../../model/selector.js'
import {someOf} from '../../../model/text.js'
import type {Time} from '../../../model/time.js'
import {type Finding, finding} from '../../analyzer.js'

const DRAIN_LABEL = 'cluster.x-k8s.io/drain'
const LABELLED: Readonly<Record<string, string>> = {skip: 'Skip', 'wait-completed': 'WaitCompleted'}

interface Treatment {
  readonly pod: Found<kinds.Pod>
  readonly behavior: string
  readonly order: number
  readonly rule?: string
}

/** The MachineDrainRules that apply to a Machine, in the order in which core tries them. */
function rulesFor(machine: Found<Machine>, graph: Graph): kinds.DrainRule[] {
  const cluster = ifFound(graph.one(RELATIONS.cluster, machine))?.value
  return (graph.list(machine.cluster, kinds.MachineDrainRules, {namespace: machine.key.namespace}) ?? [])
    .map(({value}) => value)
    .filter(
      ({spec}) =>
        spec?.machines?.some(
          ({selector, clusterSelector}) =>
            selectorOf(selector)(machine.value.metadata.labels) &&
            selectorOf(clusterSelector)(cluster?.metadata.labels),
        ) ?? true,
    )
    .sort((a, b) => (a.metadata.name < b.metadata.name ? -1 : 1))
}

function treatmentOf(pod: Found<kinds.Pod>, rules: readonly kinds.DrainRule[], graph: Graph): Treatment {
  const {labels, ownerReferences = [], annotations, namespace: name = ''} = pod.value.metadata
  const isPinned =
    ownerReferences.some(({kind}) => kind === 'DaemonSet' || kind === 'Node') ||
    annotations?.['kubernetes.io/config.mirror']
  if (isPinned || /^(Succeeded|Failed)$/.test(pod.value.status?.phase ?? ''))
    return {pod, behavior: 'Skip', order: 0}
  const labelled = LABELLED[labels?.[DRAIN_LABEL]?.toLowerCase() ?? '']
  if (labelled) return {pod, behavior: labelled, order: 0, rule: `its label ${DRAIN_LABEL}`}
  const namespaceLabels = () =>
    ifFound(graph.get(pod.cluster, kinds.Namespaces, {name}))?.value.metadata.labels ?? {
      'kubernetes.io/metadata.name': name,
    }
  const rule = rules.find(
    ({spec}) =>
      spec?.pods?.some(
        ({selector, namespaceSelector}) =>
          selectorOf(selector)(labels) &&
          (!namespaceSelector || selectorOf(namespaceSelector)(namespaceLabels())),
      ) ?? true,
  )
  const {behavior = 'Drain', order = 0} = rule?.spec?.drain ?? {}
  return {pod, behavior, order, rule: rule && `MachineDrainRule ${rule.metadata.name}`}
}

/** The budget or the pod that keeps a Node from draining. Without a Machine, it is the provider's drain, which knows no rules. */
export function whatHoldsDrain(
  node: Vertex,
  machine: Found<Machine> | undefined,
  graph: Graph,
  since: Time,
): Finding | undefined {
  const {cluster, key} = node
  const rules = machine ? rulesFor(machine, graph) : []
  const left = (graph.list(cluster, kinds.Pods, {fields: {'spec.nodeName': key.name}}) ?? [])
    .map((pod) => treatmentOf(pod, rules, graph))
    .filter(({behavior}) => behavior !== 'Skip')
  // Pods go in batches, and only the first that has any left is being worked on.
  const first = Math.min(...left.map(({order}) => order))
  const batch = left.filter(({order}) => order === first)
  const evicted = batch.flatMap(({pod, behavior}) =>
    behavior === 'Drain' && !isDeleting(pod.value) && pod.value.status?.phase !== 'Pending' ? pod.value : [],
  )
  for (const budget of (evicted.length > 0 && graph.list(cluster, kinds.Budgets)) || []) {
    const {spec, status: {disruptionsAllowed = 0, currentHealthy = 0, desiredHealthy = 0} = {}} = budget.value
    const kept = evicted.filter(
      ({metadata}) =>
        metadata.namespace === budget.key.namespace &&
        spec?.selector &&
        selectorOf(spec.selector)(metadata.labels),
    )
    if (disruptionsAllowed > 0 || kept.length === 0) continue
    return finding('DrainBlocked', budget, {
      counts: `${currentHealthy} healthy, ${desiredHealthy} needed`,
      pods: someOf(kept.map(({metadata}) => metadata.name)),
      node: key.name,
      since,
    })
  }
  const awaited = batch.find(({behavior}) => behavior === 'WaitCompleted')
  if (awaited)
    return finding('DrainWaitsForPod', awaited.pod, {node: key.name, rule: awaited.rule ?? '', since})
  const held = batch.find(({pod: {value}}) => isDeleting(value) && value.metadata.finalizers?.length)?.pod
  const finalizers = `the finalizer ${held?.value.metadata.finalizers?.join(', ')}`
  return held && finding('PodHeld', held, {finalizers, node: key.name, since})
}
