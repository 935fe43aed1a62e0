import {type Found, type Graph, ifFound} from '../../../fleet/graph.js'
import * as kinds from '../../../fleet/kinds.js'
import {RELATIONS} from '../../../fleet/relations.js'
import {type WorkloadRef, workloadRef} from '../../../model/cluster-ref.js'
import {analyzer, finding, unreadySince} from '../../analyzer.js'
import {nodeTrouble} from './health.js'
import {nearMatch} from './matching.js'

const workloadOf = ({value}: Found<kinds.MachineGroup>): WorkloadRef =>
  workloadRef(value, value.spec?.clusterName ?? '')

/** Nothing, where they cannot be read. */
export function nodesOfPool(pool: Found<kinds.MachineGroup>, graph: Graph): Found<kinds.Node>[] | undefined {
  const ids = new Set(pool.value.spec?.providerIDList)
  const nodes = ids.size === 0 ? [] : graph.list(workloadOf(pool), kinds.Nodes)
  return nodes?.filter(({value: {spec}}) => ids.has(spec?.providerID ?? ''))
}

export const poolNodes = analyzer(kinds.MachinePools, (pool, graph) => {
  const own = nodesOfPool(pool, graph)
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
      workloadOf(pool),
      graph,
      matched,
    ),
    ...own.filter(({key}) => !judged.has(key.name)).map(nodeTrouble),
    own.length < wanted && finding('WaitingForNodes', pool, {count: `${own.length} of ${wanted}`, since}),
  ]
})
