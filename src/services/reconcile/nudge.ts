import type {Reconciler} from '../../engine/reconciler.js'
import {patch} from '../../model/action.js'
import {NUDGE_ANNOTATION} from '../../model/annotations.js'
import type {Cluster} from '../../model/cluster-api.js'
import {MANAGEMENT} from '../../model/cluster-ref.js'
import type {KubeObject} from '../../model/object.js'
import {only, pauseOf, settled} from '../../model/plan.js'
import type {Seen} from '../../model/seen.js'
import {getClusterOf} from '../../reconcilers/shared/observe.js'

/** A reconciler's stand-in, which only sets an annotation so that the controller in the cluster takes a look. */
export function nudging(
  {name, resource, rival}: Reconciler,
  at: Date,
): Reconciler<KubeObject, {subject: KubeObject; cluster: Seen<Cluster>}> {
  return {
    name,
    resource,
    rival,
    triggers: [],
    observe: async (observer, subject) => ({
      subject,
      cluster: await getClusterOf(observer, resource, subject),
    }),
    plan({subject, cluster}) {
      const pause = pauseOf(subject, cluster)
      if (pause) return only(pause)
      const wanted = {metadata: {annotations: {[NUDGE_ANNOTATION]: at.toISOString()}}}
      return {
        actions: patch(MANAGEMENT, resource, subject, wanted, 'a changed annotation wakes its controller'),
        next: settled('Nudged', 'Its controller, if one is running, reconciles it now.'),
      }
    },
    report: () => undefined,
  }
}
