import {ownChanges, type Trigger, trigger} from '../../engine/trigger.js'
import {type KubevirtMachine, KubevirtMachines} from '../../model/capk.js'
import {type Machine, Machines, referredName} from '../../model/cluster-api.js'
import {beside, ownerOf} from '../../model/object.js'
import {nodeChanges} from '../shared/node-trigger.js'
import {changeOf, clusterChanges, kubeconfigChanges, membersOf} from '../shared/triggers.js'

const members = membersOf(Machines)

/** Until core has copied the ID, the one that a KubevirtMachine gets. The poll finds one that was set by hand. */
function expectedProviderId({spec}: Machine): string | undefined {
  const name = referredName(spec.infrastructureRef, KubevirtMachines)
  return spec.providerID || (name && `kubevirt://${name}`)
}

export const machineNodeTriggers: readonly Trigger[] = [
  ownChanges(Machines),
  clusterChanges(members),
  kubeconfigChanges(members),
  trigger<KubevirtMachine>({
    role: 'management',
    resource: KubevirtMachines,
    filter: changeOf('provider ID', ({spec}) => spec?.providerID),
    via: 'owner Machine',
    keys(provider) {
      const owner = provider.spec?.providerID && ownerOf(provider, Machines)
      return owner ? [beside(provider, owner.name)] : []
    },
  }),
  ...nodeChanges(Machines, {
    nodeNames: ({status}) => [status?.nodeRef?.name],
    providerIds: (machine) => [expectedProviderId(machine)],
  }),
]
