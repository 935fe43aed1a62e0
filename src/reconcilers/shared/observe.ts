import type {Observer} from '../../engine/reconciler.js'
import {type Cluster, Clusters, clusterNameOf, Machines} from '../../model/cluster-api.js'
import {MANAGEMENT} from '../../model/cluster-ref.js'
import type {ConditionShape} from '../../model/conditions.js'
import {beside, type KubeObject, ownerOf} from '../../model/object.js'
import type {Reader} from '../../model/reader.js'
import type {Resource} from '../../model/resource.js'
import {absent, type Known, present, type Seen} from '../../model/seen.js'

/** A management object in the same namespace. With no name to go by, there is none. */
export async function getBeside<T extends KubeObject>(
  reader: Reader,
  resource: Resource<T>,
  neighbour: KubeObject,
  name: string | undefined,
): Promise<Seen<T>> {
  return name ? reader.get(MANAGEMENT, resource, beside(neighbour, name)) : absent
}

export function getCluster(
  reader: Reader,
  member: KubeObject,
  name: string | undefined,
): Promise<Seen<Cluster>> {
  return getBeside(reader, Clusters, member, name)
}

/** The Cluster of an object of any kind: itself, the one that it names, or that of its Machine. */
export async function getClusterOf(
  reader: Reader,
  resource: Resource,
  subject: KubeObject,
): Promise<Seen<Cluster>> {
  const name = resource === Clusters ? subject.metadata.name : clusterNameOf(subject)
  if (name) return getCluster(reader, subject, name)
  const owner = await getBeside(reader, Machines, subject, ownerOf(subject, Machines)?.name)
  return owner.is === 'present' ? getCluster(reader, subject, owner.value.spec.clusterName) : owner
}

/** Read off the installed CRD, because release numbers do not tell. */
export async function statusShape(observer: Observer, resource: Resource): Promise<Known<ConditionShape>> {
  const fields = await observer.statusFields(resource)
  return fields.is === 'unknown' ? fields : present(fields.value.has('initialization') ? 'new' : 'old')
}
