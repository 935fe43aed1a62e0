import {ownChanges, type Trigger} from '../../engine/trigger.js'
import {Machines} from '../../model/cluster-api.js'
import {nodeChanges} from '../shared/node-trigger.js'
import {clusterChanges, kubeconfigChanges, membersOf} from '../shared/triggers.js'

const members = membersOf(Machines)

export const machineNodeTriggers: readonly Trigger[] = [
  ownChanges(Machines),
  clusterChanges(members),
  kubeconfigChanges(members),
  ...nodeChanges(Machines, {
    nodeNames: ({status}) => [status?.nodeRef?.name],
    providerIds: ({spec}) => [spec.providerID],
  }),
]
