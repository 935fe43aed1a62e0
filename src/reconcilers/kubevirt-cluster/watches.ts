import {ownChanges, type Trigger, trigger} from '../../engine/trigger.js'
import {type KubevirtCluster, KubevirtClusters} from '../../model/capk.js'
import {clusterNameOf} from '../../model/cluster-api.js'
import {Secrets, Services} from '../../model/core.js'
import {keyOf, keyText} from '../../model/object.js'
import type {Index} from '../../model/reader.js'
import {byInfraSecret, byKeySecret} from '../shared/indexes.js'
import {clusterChanges, membersOf} from '../shared/triggers.js'

const byServiceName: Index<KubevirtCluster> = {
  name: 'Service name',
  valuesOf: (cluster) => [`${clusterNameOf(cluster) ?? cluster.metadata.name}-lb`],
}

export const clusterTriggers: readonly Trigger[] = [
  ownChanges(KubevirtClusters),
  clusterChanges(membersOf(KubevirtClusters)),
  ...[byKeySecret, byInfraSecret].map((index) =>
    trigger({
      role: 'management',
      resource: Secrets,
      via: index.name,
      keys: ({metadata}, memory) => memory.held(KubevirtClusters, [index, keyText(metadata)]).map(keyOf),
    }),
  ),
  trigger({
    role: 'infra',
    resource: Services,
    via: byServiceName.name,
    keys: ({metadata}, memory) => memory.held(KubevirtClusters, [byServiceName, metadata.name]).map(keyOf),
  }),
]
