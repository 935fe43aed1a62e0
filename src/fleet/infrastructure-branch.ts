import {hostPortText} from '../kube/endpoint.js'
import {type ObjectRef, refTo} from '../model/action.js'
import {isExternallyManaged, type KubevirtCluster, KubevirtClusters} from '../model/capk.js'
import {MANAGEMENT} from '../model/cluster-ref.js'
import {type Service, Services} from '../model/core.js'
import {isDeleting} from '../model/object.js'
import {ifPresent, present} from '../model/seen.js'
import {addressOf} from '../reconcilers/kubevirt-cluster/load-balancer.js'
import {type ClusterFacts, EXTRAS, observeCluster} from '../reconcilers/kubevirt-cluster/observe.js'
import {LOAD_BALANCER_AVAILABLE, planCluster} from '../reconcilers/kubevirt-cluster/plan.js'
import {type Branch, type Inquiry, nodeFor, type State, witness, words} from './inquiry.js'
import {withStandInKeys} from './stand-ins.js'
import type {Wait} from './tree.js'
import {
  behindPause,
  heldByFinalizers,
  pauseWait,
  unpaused,
  unpausedCluster,
  unreadySince,
  waitOf,
} from './waits.js'

const TURNS: Readonly<Record<string, Wait['turnOf']>> = {
  WaitingForOwner: 'core',
  WaitingForService: 'provider',
  WaitingForSSHKeys: 'provider',
  Deleting: 'provider',
}

function unpausedWait(facts: ClusterFacts, self: ObjectRef, service: ObjectRef, now: Date): Wait | undefined {
  const {subject} = facts
  const {next} = planCluster(facts)
  const since = subject.metadata.deletionTimestamp ?? unreadySince(subject, LOAD_BALANCER_AVAILABLE)
  if (next.is !== 'settled') {
    const wait = {
      ...waitOf(next, next.unknown === facts.service ? service : self, since),
      turnOf: TURNS[next.reason],
    }
    return (isDeleting(subject) && heldByFinalizers(service, ifPresent(facts.service), now)) || wait
  }
  if (isDeleting(subject)) return heldByFinalizers(self, subject, now)
  if (subject.status?.ready) return undefined
  const base = {severity: 'waiting', on: self, since} as const
  return isExternallyManaged(subject)
    ? {
        ...base,
        reason: 'WaitingForExternalManager',
        message: 'Something else manages it, and has not marked it ready.',
      }
    : {
        ...base,
        reason: 'WaitingForProvider',
        message: 'Its Service is there, but it is not yet marked ready.',
        turnOf: 'provider',
      }
}

const providerState = ({spec, status}: KubevirtCluster): State => {
  const {host, port = 0} = spec?.controlPlaneEndpoint ?? {}
  const endpoint = host && hostPortText({host, port})
  return {isReady: status?.ready === true, summary: words(status?.ready ? 'ready' : 'not ready', endpoint)}
}

/** Whether it needs an address is for the plan to say. */
const serviceState = (service: Service): State => ({
  isReady: true,
  summary: words(service.spec?.type, addressOf(service) ?? 'no address'),
})

/** A KubevirtCluster and its Service. */
export async function infrastructureBranch(inquiry: Inquiry, provider: KubevirtCluster): Promise<Branch> {
  const isSettled = provider.status?.ready
  const observer = isSettled ? inquiry.withoutSecrets : inquiry.lookout
  const observed = await observeCluster(observer, provider, new Set(isDeleting(provider) ? [EXTRAS] : []))
  const facts = isSettled || observed.keySecret.is === 'unknown' ? withStandInKeys(observed) : observed
  const subject = refTo(MANAGEMENT, KubevirtClusters, provider)
  const service = {cluster: facts.infra, resource: Services, key: facts.serviceKey}
  const wait = behindPause(
    pauseWait(ifPresent(facts.cluster), [subject, provider]),
    unpausedWait(
      {...facts, subject: unpaused(provider), cluster: unpausedCluster(facts.cluster)},
      subject,
      service,
      inquiry.now,
    ),
  )
  const blocker = await inquiry.explain(wait, {
    subject,
    clusterName: facts.clusterName,
    witnesses: [...witness(subject, present(provider)), ...witness(service, facts.service)],
  })
  const children = isExternallyManaged(provider)
    ? []
    : [nodeFor(service, facts.service, serviceState, blocker)]
  return {
    node: nodeFor(subject, present(provider), providerState, blocker, children),
    blockers: blocker ? [blocker] : [],
  }
}
