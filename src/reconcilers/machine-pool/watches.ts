import {ownChanges, type Trigger} from '../../engine/trigger.js'
import {MachinePools} from '../../model/cluster-api.js'
import {nodeChanges} from '../shared/node-trigger.js'
import {clusterChanges, kubeconfigChanges, membersOf} from '../shared/triggers.js'
import {formerNodes} from './retired-nodes.js'

const members = membersOf(MachinePools)

export const poolTriggers: readonly Trigger[] = [
  ownChanges(MachinePools),
  clusterChanges(members),
  kubeconfigChanges(members),
  ...nodeChanges(MachinePools, {
    nodeNames: (pool) => formerNodes(pool).map(({name}) => name),
    providerIds: ({spec}) => spec.providerIDList ?? [],
  }),
]
