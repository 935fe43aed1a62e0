import type {Machine} from '../../../model/cluster-api.js'
import {isDeleting} from '../../../model/object.js'
import {controlledBy} from '../site.js'
import {bootstrap} from './bootstrap.js'
import {adopt, clusterLabel, referred, type Turn} from './core.js'
import {deleteMachine, MACHINE_FINALIZER} from './machine-deletion.js'
import {reportMachine} from './machine-status.js'

export async function tendMachine(turn: Turn, found: Machine): Promise<unknown> {
  const {cluster, machines, infraMachines} = turn
  if (isDeleting(found)) return deleteMachine(turn, found)
  const held = await machines.hold(found, MACHINE_FINALIZER)
  const unowned = referred(infraMachines, held, held.spec.infrastructureRef)
  const provider = unowned && (await adopt(infraMachines, unowned, cluster, controlledBy(held)))
  const providerID = provider?.status?.ready ? provider.spec?.providerID : undefined
  const dataSecretName = await bootstrap(turn, held)
  const machine = await machines.patch(held, {
    metadata: {labels: clusterLabel(cluster)},
    spec: {providerID, bootstrap: {dataSecretName}},
  })
  return reportMachine(turn, machine)
}
