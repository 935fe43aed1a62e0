import {type Found, type Graph, ifFound, isA} from '../../../fleet/graph.js'
import * as kinds from '../../../fleet/kinds.js'
import {RELATIONS} from '../../../fleet/relations.js'
import {isExternallyManaged, type KubevirtCluster} from '../../../model/capk.js'
import {clusterNameOf, isControlPlaneMachine} from '../../../model/cluster-api.js'
import {clusterText} from '../../../model/cluster-ref.js'
import type {Service} from '../../../model/core.js'
import {isDeleting} from '../../../model/object.js'
import {amiss} from '../../../model/polarity.js'
import {addressOf} from '../../../reconcilers/kubevirt-cluster/load-balancer.js'
import {otherOwnerOfService} from '../../../reconcilers/shared/ownership.js'
import {analyzer, finding, objectText, unreadySince} from '../../analyzer.js'
import {latestWarning} from '../../events.js'
import {makesMachines} from '../cluster-api/groups.js'

const LOAD_BALANCER = 'LoadBalancerAvailable'
const REFUSAL = /invalid|forbidden|denied the request|(?<!connection |ECONN)refus/i
export const SERVICE_NAME = /^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$/
export const ILLEGAL_SERVICE_NAME =
  'its name must be a DNS label of at most 63 characters that starts with a letter, so it can have no dot'

export const selectsOnlyBeside = (namespace: string | undefined): string =>
  `a Service selects only in its own namespace, and the control-plane VMs are in ${namespace}`

export const runsAsPods = (controlPlane: Found): string =>
  `${objectText(controlPlane)} runs as pods and has no VMs, but the KubevirtCluster lacks the annotation cluster.x-k8s.io/managed-by`

function whyEmpty(
  service: Found<Service>,
  provider: Found<KubevirtCluster>,
  graph: Graph,
): string | undefined {
  const cluster = ifFound(graph.one(RELATIONS.owningCluster, provider))
  const machines = graph.found(RELATIONS.machines, cluster).filter(({value}) => isControlPlaneMachine(value))
  const vms = machines.flatMap((machine) => {
    const infrastructure = graph.one(RELATIONS.infrastructure, machine)
    return isA(infrastructure, kinds.KubevirtMachines) ? graph.found(RELATIONS.vm, infrastructure) : []
  })
  const [vm] = vms
  const isOnItsCluster = vm && clusterText(vm.cluster) === clusterText(service.cluster)
  if (isOnItsCluster && vms.every(({key}) => key.namespace !== service.key.namespace))
    return selectsOnlyBeside(vm.key.namespace)
  const controlPlane = ifFound(graph.one(RELATIONS.controlPlane, cluster))
  if (!controlPlane || machines.length > 0 || makesMachines(controlPlane)) return undefined
  return runsAsPods(controlPlane)
}

export const service = analyzer(kinds.KubevirtClusters, (provider, graph) => {
  const {value, key} = provider
  if (isExternallyManaged(value) || isDeleting(value) || !graph.one(RELATIONS.owningCluster, provider))
    return undefined
  const service = graph.one(RELATIONS.service, provider)
  const recorded = amiss(value, LOAD_BALANCER)
  const since = unreadySince(value, LOAD_BALANCER)
  const endpoint = value.spec?.controlPlaneEndpoint?.host
  if (!service) return undefined
  if (service.is !== 'present') {
    const isRefused = REFUSAL.test(recorded?.message ?? '')
    if (isRefused)
      return finding('ServiceRefused', service, {words: recorded?.message, since, inspect: provider})
    if (!SERVICE_NAME.test(service.key.name))
      return finding('ServiceRefused', service, {words: ILLEGAL_SERVICE_NAME, since, inspect: provider})
    if (service.is === 'unknown') return undefined
    return finding(value.status?.ready ? 'ServiceNotFound' : 'WaitingForService', service, {
      since: value.status?.ready ? recorded?.lastTransitionTime : since,
    })
  }
  const owner = otherOwnerOfService(service.value, {
    namespace: key.namespace ?? '',
    cluster: clusterNameOf(value),
  })
  if (owner) return finding('ServiceNotOurs', service, {owner, since})
  const address = addressOf(service.value)
  // An endpoint that somebody set to another address does not rest on the Service.
  const why = !endpoint || endpoint === address ? whyEmpty(service, provider, graph) : undefined
  if (why) return finding('ServiceSelectsNothing', service, {why, since})
  return (
    !address &&
    !endpoint &&
    finding('WaitingForLoadBalancer', service, {words: latestWarning(service, graph)?.message, since})
  )
})

export const readiness = analyzer(kinds.KubevirtClusters, (provider, graph) => {
  const {value} = provider
  const since = unreadySince(value, LOAD_BALANCER)
  if (value.status?.ready) return undefined
  if (isExternallyManaged(value)) return finding('WaitingForExternalManager', provider, {since})
  if (!graph.one(RELATIONS.owningCluster, provider))
    return finding('WaitingForOwner', provider, {owner: 'a Cluster', since})
  const keys = graph.one(RELATIONS.sshKeys, provider)
  if (keys?.is === 'absent') return finding('SSHKeysMissing', keys, {since})
  const what = `${objectText(provider)} is not yet marked ready`
  return !amiss(value, LOAD_BALANCER)?.message && finding('WaitingForProvider', provider, {what, since})
})
