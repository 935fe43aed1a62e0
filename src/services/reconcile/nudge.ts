import type {Reconciler} from '../../engine/reconciler.js'
import {patch} from '../../model/action.js'
import {NUDGE_ANNOTATION} from '../../model/annotations.js'
import {type Cluster, clusterNameOf, Machines} from '../../model/cluster-api.js'
import {MANAGEMENT} from '../../model/cluster-ref.js'
import {type KubeObject, ownerOf} from '../../model/object.js'
import {only, pauseOf, settled} from '../../model/plan.js'
import {ifPresent, type Seen} from '../../model/seen.js'
import {getBeside, getCluster} from '../../reconcilers/shared/observe.js'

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
    async observe(observer, subject) {
      const owner = async (): Promise<string | undefined> =>
        ifPresent(await getBeside(observer, Machines, subject, ownerOf(subject, Machines)?.name))?.spec
          .clusterName
      return {
        subject,
        cluster: await getCluster(observer, subject, clusterNameOf(subject) ?? (await owner())),
      }
    },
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
