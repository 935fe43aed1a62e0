import * as kinds from '../../../fleet/kinds.js'
import {RELATIONS, type Relation} from '../../../fleet/relations.js'
import {allConditions} from '../../../model/polarity.js'
import {type Analyzer, analyzer, finding, objectText, unreadySince} from '../../analyzer.js'
import {conditionsIn} from '../../own-state.js'

type NotFound =
  'KubevirtClusterNotFound' | 'ControlPlaneNotFound' | 'KubevirtMachineNotFound' | 'ReferenceNotFound'

function reference(relation: Relation, reason: NotFound, of = relation.from): Analyzer {
  return analyzer<kinds.Reporter>(of, (holder, graph) =>
    graph.all(relation, holder)?.map((target) => {
      if (target.is === 'present') return undefined
      const since = unreadySince(holder.value)
      if (target.is === 'absent') return finding(reason, target, {holder: objectText(holder), since})
      // A holder that is well has found its target, whatever this server serves.
      const isWell =
        allConditions(holder.value).length > 0 && conditionsIn('failing', holder.value).length === 0
      return (
        target.why === 'not-served' &&
        !isWell &&
        finding('NotServed', target, {problem: target.message, since})
      )
    }),
  )
}

export const references = [
  reference(RELATIONS.clusterInfrastructure, 'KubevirtClusterNotFound'),
  reference(RELATIONS.controlPlane, 'ControlPlaneNotFound'),
  reference(RELATIONS.infrastructure, 'KubevirtMachineNotFound'),
  reference(RELATIONS.bootstrapConfig, 'ReferenceNotFound'),
  reference(RELATIONS.templates, 'ReferenceNotFound'),
]

/** A MachineSet or deployment that is gone leaves its Machines without anyone to replace them. */
export const owners = analyzer(kinds.Clusters, (cluster, graph) => {
  const machines = graph.found(RELATIONS.machines, cluster)
  const held = [...machines, ...graph.found(RELATIONS.sets, cluster)]
  return held.map((member) => {
    const {ownerReferences = [], deletionTimestamp} = member.value.metadata
    const owner = ownerReferences.find(({controller}) => controller)
    const resource = [kinds.MachineSets, kinds.MachineDeployments].find(({kind}) => kind === owner?.kind)
    if (!owner || !resource || deletionTimestamp) return undefined
    const target = graph.get(member.cluster, resource, {...member.key, name: owner.name})
    return target.is === 'absent' && finding('ReferenceNotFound', target, {holder: objectText(member)})
  })
})
