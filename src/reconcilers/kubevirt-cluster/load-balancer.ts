import {type Action, create, patch, refTo, withOpeningPatchesJoined} from '../../model/action.js'
import {API_SERVER_PORT, KubevirtClusters, ROLE_LABEL} from '../../model/capk.js'
import {CLUSTER_LABEL} from '../../model/cluster-api.js'
import {MANAGEMENT} from '../../model/cluster-ref.js'
import {type Service, Services} from '../../model/core.js'
import {recordedServiceLocation} from '../../model/location.js'
import {isDeleting, keyText} from '../../model/object.js'
import {failed, type Next, waiting} from '../../model/plan.js'
import {ownerMark, type Tenant} from '../shared/ownership.js'
import {type ClusterFacts, hasHadService} from './observe.js'
import {endpointAddress, isAbsenceProved, lostClusterIP, recordService} from './service-site.js'

type ServiceInput = Pick<ClusterFacts, 'subject' | 'clusterName' | 'serviceKey'>

function tenantOf({subject, clusterName}: ServiceInput): Tenant {
  return {namespace: subject.metadata.namespace ?? '', cluster: clusterName}
}

export function desiredService(facts: ServiceInput, clusterIP?: string): Service {
  const template = facts.subject.spec?.controlPlaneServiceTemplate
  const clusterLabel = {[CLUSTER_LABEL]: facts.clusterName}
  return {
    metadata: {
      ...facts.serviceKey,
      labels: {...template?.metadata?.labels, ...clusterLabel},
      annotations: {...template?.metadata?.annotations, ...ownerMark(tenantOf(facts))},
    },
    spec: {
      type: template?.spec?.type || undefined,
      clusterIP,
      ports: [{protocol: 'TCP', port: API_SERVER_PORT, targetPort: API_SERVER_PORT}],
      selector: {...clusterLabel, [ROLE_LABEL]: 'control-plane'},
    },
  }
}

export function addressOf({spec, status}: Service): string | undefined {
  if (spec?.type !== 'LoadBalancer') return spec?.clusterIP === 'None' ? undefined : spec?.clusterIP
  const ingress = status?.loadBalancer?.ingress?.find(({ip, hostname}) => ip || hostname)
  return ingress?.ip || ingress?.hostname
}

function addressesOf({spec, status}: Service): (string | undefined)[] {
  const ingress = status?.loadBalancer?.ingress?.flatMap(({ip, hostname}) => [ip, hostname]) ?? []
  return [spec?.clusterIP, ...(spec?.clusterIPs ?? []), ...ingress]
}

interface LoadBalancerPlan {
  readonly actions: Action[]
  /** Without one, the Service and the endpoint are there once the actions are done. */
  readonly obstacle?: Next
}

function planMissing(facts: ClusterFacts): LoadBalancerPlan {
  const {subject, site, infra, serviceKey} = facts
  const name = `Service ${keyText(serviceKey)}`
  if (site.isRecorded && site.configured && !hasHadService(subject) && !endpointAddress(subject)) {
    return {
      actions: recordService(subject, site.configured),
      obstacle: waiting('WaitingForService', `${name} does not exist yet.`),
    }
  }
  const clusterIP = lostClusterIP(facts)
  const why = clusterIP
    ? `the cluster has lost its Service, and its endpoint is still ${clusterIP}`
    : 'the cluster has no Service for its API servers'
  const action = create(infra, Services, desiredService(facts, clusterIP), why)
  // An address that is free shows that no Service has it, and no more: a location in doubt is not recorded.
  const record = isAbsenceProved(facts)
    ? recordService(subject, {...site.location, address: clusterIP ?? endpointAddress(subject)})
    : []
  return {
    actions: [...record, {...action, defaults: {spec: {clusterIP: clusterIP ?? '<cluster IP>'}}}],
    obstacle: waiting('WaitingForService', `${name} does not exist yet.`, {on: action}),
  }
}

export function planLoadBalancer(facts: ClusterFacts, service: Service | undefined): LoadBalancerPlan {
  if (!service) return planMissing(facts)
  const {subject, site, infra, otherOwner} = facts
  const name = `Service ${keyText(facts.serviceKey)}`
  const on = refTo(infra, Services, service)
  if (otherOwner) {
    const message = `${name} on the infra cluster belongs to ${otherOwner}. Give this cluster another name or infra namespace.`
    return {
      actions: hasHadService(subject) ? [] : recordService(subject, site.configured ?? site.location),
      obstacle: failed('ServiceNotOurs', message, {on}),
    }
  }

  const host = subject.spec?.controlPlaneEndpoint?.host
  const actual = isDeleting(service) ? undefined : addressOf(service)
  const needed = endpointAddress(subject)
  const address = host ? (addressesOf(service).includes(host) ? host : needed) : actual
  const isLeftUnrecorded = !recordedServiceLocation(subject) && hasHadService(subject)
  const record = isLeftUnrecorded ? [] : recordService(subject, {...site.location, address})
  if (host && (!needed || addressesOf(service).includes(needed))) return {actions: record}
  if (!actual)
    return {actions: record, obstacle: waiting('WaitingForLoadBalancer', `${name} has no address yet.`, {on})}
  if (needed) {
    const remedy =
      service.spec?.type === 'LoadBalancer'
        ? 'Have the load balancer give it that address again.'
        : 'Delete the Service, and the next pass asks for that address.'
    const message = `${name} has the address ${actual}, but the cluster's endpoint is still ${needed}. ${remedy}`
    return {actions: record, obstacle: failed('EndpointAddressLost', message, {on})}
  }
  const wanted = {spec: {controlPlaneEndpoint: {host: actual, port: API_SERVER_PORT}}}
  const why = `the Service has the address ${actual}`
  const naming = patch(MANAGEMENT, KubevirtClusters, subject, wanted, why)
  return {actions: withOpeningPatchesJoined([...record, ...naming]).map((action) => ({...action, why}))}
}
