// Believes whatever an object reports, also one of a kind that we have never heard of.
import {HostedClusters, NodePools} from '../../../fleet/hypershift.js'
import * as kinds from '../../../fleet/kinds.js'
import {RELATIONS} from '../../../fleet/relations.js'
import {analyzer, asTold, finding, unreadySince} from '../../analyzer.js'
import {controllerOf} from '../../controllers.js'
import {conditionsIn, conditionText, saysNotReady} from '../../own-state.js'
import {isDeferral} from './cluster.js'

const REPORTERS = [
  kinds.Clusters,
  kinds.Machines,
  kinds.MachineDeployments,
  kinds.MachineSets,
  kinds.MachinePools,
  kinds.MachineHealthChecks,
  kinds.VirtualMachines,
  kinds.Instances,
  kinds.DataVolumes,
  HostedClusters,
  NodePools,
  RELATIONS.clusterClass,
  RELATIONS.clusterInfrastructure,
  RELATIONS.controlPlane,
  RELATIONS.infrastructure,
  RELATIONS.bootstrapConfig,
  RELATIONS.templates,
] as const

export const reports = analyzer<kinds.Reporter>(REPORTERS, (object) => {
  const {value, resource} = object
  const {failureMessage, phase} = value.status ?? {}
  const [busy] = conditionsIn('busy', value)
  const failing = conditionsIn('failing', value)
    .filter((condition) => !isDeferral(condition, value))
    // While machines come and go, one of them is always not ready.
    .filter(({type}) => !busy || !type.endsWith('MachinesReady'))
  const error = failing.find(({severity}) => severity === 'Error')
  const [first] = failing
  const turnOf = controllerOf(resource)
  if (failureMessage || (phase === 'Failed' && resource === kinds.Machines)) {
    const details = {words: failureMessage, since: unreadySince(value)}
    if (resource === kinds.Machines) return finding('MachineFailed', object, details)
    return finding('ReportedError', object, {...details, condition: 'a failure'})
  }
  if (error) return finding('ReportedError', object, {...asTold(error), condition: conditionText(error)})
  if (first) return finding('NotHealthy', object, {...asTold(first), condition: conditionText(first), turnOf})
  if (saysNotReady(value))
    return finding('NotHealthy', object, {
      condition: 'that it is not ready',
      since: unreadySince(value),
      turnOf,
    })
  return (
    resource === kinds.Machines &&
    busy &&
    finding('NotHealthy', object, {...asTold(busy), condition: conditionText(busy), turnOf})
  )
})
