import {hostPortText} from '../../kube/endpoint.js'
import {
  addFinalizer,
  disruptive,
  refTo,
  releaseFinalizer,
  remove,
  withOpeningPatchesJoined,
} from '../../model/action.js'
import {CLUSTER_FINALIZER, isExternallyManaged, KubevirtClusters} from '../../model/capk.js'
import {Clusters} from '../../model/cluster-api.js'
import {MANAGEMENT} from '../../model/cluster-ref.js'
import {conditionOf, fails, holds} from '../../model/conditions.js'
import {Services} from '../../model/core.js'
import {recordedServiceLocation} from '../../model/location.js'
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
import {otherInfrastructureOf} from '../shared/ownership.js'
import type {ProviderFindings} from '../shared/provider-status.js'
import {planLoadBalancer} from './load-balancer.js'
import {type ClusterFacts, EXTRAS} from './observe.js'
import {isAbsenceProved, lostClusterIP, recordService, serviceLocationUnknown} from './service-site.js'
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
  const successor = otherInfrastructureOf(ifPresent(cluster), KubevirtClusters, subject)
  if (successor) {
    const message = `Cluster ${facts.clusterName} has ${successor} as its infrastructure, not this. Delete this.`
    return only(failed('Superseded', message))
  }
  if (service.is === 'unknown') return only(cannotSee('infra', service))
  if (keySecret.is === 'unknown') return only(cannotSee('management', keySecret))
  // The server refuses an address that the old Service still has, so it is asked for unless the VMs are elsewhere.
  const isGuarded =
    !recordedServiceLocation(subject) && facts.isSiteConfirmed !== false && lostClusterIP(facts)
  if (service.is === 'absent' && !isAbsenceProved(facts) && !isGuarded)
    return only(serviceLocationUnknown(facts))

  const loadBalancer = planLoadBalancer(facts, ifPresent(service))
  const keys = planSshKeys(facts, ifPresent(keySecret))
  const obstacle = loadBalancer.obstacle ?? keys.obstacle
  const actions = withOpeningPatchesJoined([
    ...addFinalizer(
      KubevirtClusters,
      subject,
      CLUSTER_FINALIZER,
      'a finalizer must guard what is made for it',
    ),
    ...loadBalancer.actions,
    ...keys.actions,
  ])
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
  const {subject, cluster, site, infra, service, extras} = facts
  if (!hasFinalizer(subject, CLUSTER_FINALIZER)) return only(settled('Deleting', 'Nothing of ours holds it.'))
  const findings = {conditions: [fails(LOAD_BALANCER_AVAILABLE, 'Deleting')]}
  const release = (why: string): ClusterPlan => ({
    actions: [releaseFinalizer(KubevirtClusters, subject, CLUSTER_FINALIZER, why)],
    findings,
    next: waiting('Deleting', 'Its finalizer has yet to go.'),
  })
  // The Service and the extra resources bear the Cluster's name, and so are its new infrastructure's.
  const successor = otherInfrastructureOf(ifPresent(cluster), KubevirtClusters, subject)
  if (successor)
    return release(`Cluster ${facts.clusterName} has ${successor}, and keeps its Service and extra resources`)

  if (service.is === 'unknown') return only(cannotSee('infra', service))
  const ours = facts.otherOwner ? undefined : ifPresent(service)
  // A controller that reported the deletion has deleted the Service where it was.
  const wasDeleted =
    !recordedServiceLocation(subject) && conditionOf(subject, LOAD_BALANCER_AVAILABLE)?.reason === 'Deleting'
  if (!ours && !isAbsenceProved(facts) && !wasDeleted) return only(serviceLocationUnknown(facts))
  if (!extras)
    return {...only(waiting('Deleting', 'Its Service and extra resources have yet to go.')), needs: EXTRAS}
  if (extras.is === 'unknown') return only(cannotSee('management', extras))

  const isOrphan = !ifPresent(cluster)?.spec?.infrastructureRef
  const why = isOrphan
    ? 'its KubevirtCluster is being deleted with no Cluster, which may have been moved and still need it'
    : 'its cluster is being deleted'
  const deletions = [
    ...(ours ? remove(infra, Services, ours, why) : []),
    ...extras.value.flatMap(({resource, object}) => remove(MANAGEMENT, resource, object, why)),
  ]
  if (!ours && deletions.length === 0) return release('all that was made for it is gone')
  const record = site.isRecorded ? [] : recordService(subject, site.location)
  const actions = [...record, ...deletions]
  const on = ours && refTo(infra, Services, ours)
  const remains = on ? `Service ${keyText(on.key)} has` : 'Its extra resources have'
  const next = waiting('Deleting', `${remains} yet to go.`, {on})
  // Without consent, not even the status says that a deletion has begun.
  return isOrphan && deletions.length > 0
    ? {actions: actions.map(disruptive), next}
    : {actions, findings, next}
}
