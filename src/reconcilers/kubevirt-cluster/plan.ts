import {hostPortText} from '../../kube/endpoint.js'
import {addFinalizer, refTo, releaseFinalizer, remove} from '../../model/action.js'
import {CLUSTER_FINALIZER, isExternallyManaged, KubevirtClusters} from '../../model/capk.js'
import {Clusters} from '../../model/cluster-api.js'
import {MANAGEMENT} from '../../model/cluster-ref.js'
import {fails, holds} from '../../model/conditions.js'
import {Services} from '../../model/core.js'
import {hasFinalizer, isDeleting, keyText, ownerOf} from '../../model/object.js'
import {
  awaitingDeletionOf,
  cannotSee,
  failed,
  only,
  type Plan,
  pauseOf,
  settled,
  waiting,
} from '../../model/plan.js'
import {ifPresent} from '../../model/seen.js'
import type {ProviderFindings} from '../shared/provider-status.js'
import {otherOwnerOf, planLoadBalancer} from './load-balancer.js'
import {type ClusterFacts, EXTRAS} from './observe.js'
import {planSshKeys} from './ssh-keys.js'

export const LOAD_BALANCER_AVAILABLE = 'LoadBalancerAvailable'
export const PROVISIONING_FAILED = 'LoadBalancerProvisioningFailed'

export interface ClusterPlan extends Plan {
  /** Without them, the status is left as it is. */
  readonly findings?: ProviderFindings
}

export function planCluster(facts: ClusterFacts): ClusterPlan {
  const {subject, cluster, service, shape, keySecret} = facts
  if (isExternallyManaged(subject)) return only(settled('ExternallyManaged', 'Something else manages it.'))
  const pause = pauseOf(subject, cluster)
  if (pause) return only(pause)
  if (shape.is === 'unknown') return only(cannotSee('management', shape))
  if (isDeleting(subject)) return planDeletion(facts)

  if (!ownerOf(subject, Clusters))
    return only(waiting('WaitingForOwner', 'Cluster API has not yet made a Cluster its owner.'))
  if (cluster.is === 'absent') {
    return only(
      failed(
        'ClusterNotFound',
        `Its owner, Cluster ${facts.clusterName}, does not exist. Restore that, or delete this.`,
      ),
    )
  }
  if (service.is === 'unknown') return only(cannotSee('infra', service))
  if (keySecret.is === 'unknown') return only(cannotSee('management', keySecret))

  const loadBalancer = planLoadBalancer(facts, ifPresent(service))
  const keys = planSshKeys(facts, ifPresent(keySecret))
  const obstacle = loadBalancer.obstacle ?? keys.obstacle
  const actions = [
    ...addFinalizer(
      KubevirtClusters,
      subject,
      CLUSTER_FINALIZER,
      'a finalizer must guard what is made for it',
    ),
    ...loadBalancer.actions,
    ...keys.actions,
  ]
  const condition = loadBalancer.obstacle
    ? {
        ...fails(LOAD_BALANCER_AVAILABLE, PROVISIONING_FAILED, loadBalancer.obstacle.message, 'Warning'),
        gist: gistOf(loadBalancer.obstacle.is),
      }
    : holds(LOAD_BALANCER_AVAILABLE)
  const {host = '', port = 0} = subject.spec?.controlPlaneEndpoint ?? {}
  const ready = settled('Ready', `Its API endpoint is ${hostPortText({host, port})}.`)
  return {
    actions,
    next: obstacle ?? awaitingDeletionOf(ifPresent(cluster)) ?? ready,
    findings: {conditions: [condition], ready: obstacle || actions.length > 0 ? undefined : true},
  }
}

/** Any wording will do for an ordinary wait. A failure has to name its cause. */
function gistOf(outcome: string): string | undefined {
  return outcome === 'waiting' ? '' : undefined
}

function planDeletion(facts: ClusterFacts): ClusterPlan {
  const {subject, infra, service, extras} = facts
  if (!hasFinalizer(subject, CLUSTER_FINALIZER)) return only(settled('Deleting', 'Nothing of ours holds it.'))
  if (service.is === 'unknown') return only(cannotSee('infra', service))
  if (!extras)
    return {...only(waiting('Deleting', 'Its Service and extra resources have yet to go.')), needs: EXTRAS}
  if (extras.is === 'unknown') return only(cannotSee('management', extras))

  const why = 'its cluster is being deleted'
  const ours = service.is === 'present' && !otherOwnerOf(service.value, facts) ? service.value : undefined
  const actions = [
    ...(ours ? remove(infra, Services, ours, why) : []),
    ...extras.value.flatMap(({resource, object}) => remove(MANAGEMENT, resource, object, why)),
  ]
  const findings = {conditions: [fails(LOAD_BALANCER_AVAILABLE, 'Deleting')]}
  if (ours) {
    const on = refTo(infra, Services, ours)
    return {actions, findings, next: waiting('Deleting', `Service ${keyText(on.key)} has yet to go.`, {on})}
  }
  if (actions.length === 0)
    actions.push(
      releaseFinalizer(KubevirtClusters, subject, CLUSTER_FINALIZER, 'all that was made for it is gone'),
    )
  return {actions, findings, next: waiting('Deleting', 'Its finalizer has yet to go.')}
}
