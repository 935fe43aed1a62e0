import {type Filter, type Held, type Trigger, trigger} from '../../engine/trigger.js'
import {
  type Cluster,
  Clusters,
  isControlPlaneInitialized,
  isInfrastructureReady,
} from '../../model/cluster-api.js'
import {Secrets} from '../../model/core.js'
import {sameJson} from '../../model/merge-patch.js'
import {type KubeObject, keyOf, keyText, type ObjectKey} from '../../model/object.js'
import type {Resource} from '../../model/resource.js'
import {byCluster, within} from './indexes.js'

/** Passes an update only if this part of the object differs. */
export function changeOf<T>(name: string, part: (object: T) => unknown): Filter<T> {
  return {name, passes: (before, after) => !sameJson(part(before), part(after))}
}

/** The objects of a Cluster, given as `namespace/name`. */
export type Members = (cluster: string, memory: Held) => readonly ObjectKey[]

export function membersOf(resource: Resource): Members {
  return (cluster, memory) => memory.held(resource, [byCluster, cluster]).map(keyOf)
}

export function clusterChanges(members: Members): Trigger {
  return trigger<Cluster>({
    role: 'management',
    resource: Clusters,
    filter: changeOf('pause, provisioning or deletion', (cluster) => [
      cluster.metadata.deletionTimestamp,
      cluster.spec?.paused,
      cluster.spec?.infrastructureRef,
      isInfrastructureReady(cluster),
      isControlPlaneInitialized(cluster),
    ]),
    via: byCluster.name,
    keys: (cluster, memory) => members(keyText(cluster.metadata), memory),
  })
}

export function kubeconfigChanges(members: Members): Trigger {
  return trigger<KubeObject>({
    role: 'management',
    resource: Secrets,
    via: 'kubeconfig of cluster',
    keys(secret, memory) {
      const cluster = /^(.+)-kubeconfig$/.exec(secret.metadata.name)?.[1]
      return cluster ? members(within(secret, cluster), memory) : []
    },
  })
}
