import type {Found, Graph} from '../../../fleet/graph.js'
import * as kinds from '../../../fleet/kinds.js'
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
  return [
    nearMatch(
      providerIDList.filter((id) => !matched.has(id)),
      others,
    ),
    ...own.map(nodeTrouble),
    own.length < wanted && finding('WaitingForNodes', pool, {count: `${own.length} of ${wanted}`, since}),
  ]
})
