import {type Trigger, trigger} from '../../engine/trigger.js'
import {type Node, Nodes} from '../../model/core.js'
import {type KubeObject, keyOf} from '../../model/object.js'
import type {Index} from '../../model/reader.js'
import type {Resource} from '../../model/resource.js'
import {inCluster} from './indexes.js'
import {changeOf} from './triggers.js'

interface Member extends KubeObject {
  readonly spec: {readonly clusterName: string}
}

interface NodeClaims<T> {
  nodeNames(member: T): readonly (string | undefined)[]
  providerIds(member: T): readonly (string | undefined)[]
}

// Heartbeat times are dropped when a Node is read, so a heartbeat changes nothing here.
const beyondHeartbeat = changeOf<Node>('more than a heartbeat', ({metadata, spec, status}) => [
  metadata.labels,
  metadata.annotations,
  metadata.deletionTimestamp,
  spec,
  status,
])

/** Wakes whatever claims a Node, through two indexes that are keyed by cluster. An event costs two look-ups. */
export function nodeChanges<T extends Member>(resource: Resource<T>, claims: NodeClaims<T>): Trigger[] {
  const through = (
    name: string,
    claimed: NodeClaims<T>['nodeNames'],
    claimable: (node: Node) => string | undefined,
  ): Trigger => {
    const index: Index<T> = {
      name,
      valuesOf: (member) =>
        claimed(member).map((value) =>
          inCluster({namespace: member.metadata.namespace, name: member.spec.clusterName}, value),
        ),
    }
    return trigger<Node>({
      role: 'workload',
      resource: Nodes,
      filter: beyondHeartbeat,
      via: name,
      keys: (node, memory, ref) =>
        ref.role === 'workload'
          ? memory.held(resource, [index, inCluster(ref.cluster, claimable(node))]).map(keyOf)
          : [],
    })
  }
  return [
    through('Node name', claims.nodeNames, ({metadata}) => metadata.name),
    through('provider ID', claims.providerIds, ({spec}) => spec?.providerID),
  ]
}
