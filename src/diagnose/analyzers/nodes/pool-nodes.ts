import {type Found, type Graph, ifFound} from '../../../fleet/graph.js'
import * as kinds from '../../../fleet/kinds.js'
import {RELATIONS} from '../../../fleet/relations.js'
import {workloadRef} from '../../../model/cluster-ref.js'
import {analyzer, finding, unreadySince} from '../../analyzer.js'
import {nodeTrouble} from './health.js'
import {nearMatch} from './matching.js'

/** A pool's Nodes, and its cluster's others. Nothing, where they cannot be read. */
export function nodesOfPool(
  {value}: Found<kinds.MachineGroup>,
  graph: Graph,
): {readonly own: Found<kinds.Node>[]; readonly others: Found<kinds.Node>[]} | undefined {
  const ids = new Set(value.spec?.providerIDList)
  const nodes =
    ids.size === 0 ? [] : graph.list(workloadRef(value, value.spec?.clusterName ?? ''), kinds.Nodes)
  const isOwn = ({value: {spec}}: Found<kinds.Node>): boolean => ids.has(spec?.providerID ?? '')
  return nodes && {own: nodes.filter(isOwn), others: nodes.filter((node) => !isOwn(node))}
}

export const poolNodes = analyzer(kinds.MachinePools, (pool, graph) => {
  const {own, others = []} = nodesOfPool(pool, graph) ?? {}
  if (!own) return undefined
  const {providerIDList = [], replicas = 1} = pool.value.spec ?? {}
  const matched = new Set(own.map(({value}) => value.spec?.providerID))
  const wanted = Math.max(replicas, providerIDList.length)
  const since = unreadySince(pool.value, 'ReplicasReady')
  // A Node that has a Machine is judged with that.
  const machines = graph.found(RELATIONS.machines, ifFound(graph.one(RELATIONS.cluster, pool)))
  const judged = new Set(machines.map(({value}) => value.status?.nodeRef?.name))
  return [
    nearMatch(
      providerIDList.filter((id) => !matched.has(id)),
      others,
    ),
    ...own.filter(({key}) => !judged.has(key.name)).map(nodeTrouble),
    own.length < wanted && finding('WaitingForNodes', pool, {count: `${own.length} of ${wanted}`, since}),
  ]
})
