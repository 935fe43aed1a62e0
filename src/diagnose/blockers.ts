import type {Graph} from '../fleet/graph.js'
import {Clusters} from '../fleet/kinds.js'
import type {HeldUp} from './causes.js'
import type {Commands} from './commands.js'
import {type Blocker, placeOf} from './description.js'
import {evidenceFor} from './evidence.js'

/** One blocker for each subject that is held up. */
export function blockersOf(
  groups: readonly (readonly HeldUp[])[],
  graph: Graph,
  commands: Commands,
): Blocker[] {
  return groups.flatMap((group, index) =>
    group.map(({branch, verdict, root}): Blocker => {
      const {vertex} = branch
      const {reason, severity, since, message} = verdict
      const first = group[0]?.verdict ?? verdict
      return {
        machine: vertex.resource.kind.endsWith('Machine') ? vertex.key.name : undefined,
        ...{reason, severity, since: since ?? undefined, message},
        next: commands.after(verdict, vertex, graph),
        at: placeOf(verdict.at),
        subject: placeOf(vertex),
        clusterName: root.branch.vertex.resource === Clusters ? root.branch.vertex.key.name : '',
        cause: {id: index + 1, reason: first.reason, at: placeOf(first.at), victims: group.length},
        evidence: evidenceFor(verdict, branch, graph),
      }
    }),
  )
}
