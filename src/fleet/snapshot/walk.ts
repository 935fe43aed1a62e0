import type {Found, Graph} from '../graph.js'
import {Secrets} from '../kinds.js'
import {type Relation, relationsFrom} from '../relations.js'
import type {Recorder} from './recorder.js'

/** Each Secret costs a request, and a machine without a Node may have no workload cluster to ask. */
const isCostly = ({to, on}: Relation): boolean => to === Secrets || on === 'workload'

/**
 * Follows the relations of all that has been recorded, also those that a diagnosis leaves alone while all is
 * well. Members are left out: a diagnosis has read those of its subject, and the others are no part of it.
 */
export function walkRelations(recorder: Recorder, graph: Graph, visit: (found: Found) => void): void {
  // A map's iterator also comes to the entries that are added on the way.
  for (const {cluster, resource, object: value} of recorder.objects.values()) {
    const {namespace, name} = value.metadata
    const found: Found = {cluster, resource, key: {namespace, name}, is: 'present', value}
    for (const relation of relationsFrom(resource))
      if (relation.role !== 'member' && (!isCostly(relation) || (relation.when?.(value) ?? true)))
        graph.all(relation, found)
    visit(found)
  }
}
