import {type Action, create, patch, refTo} from '../../model/action.js'
import {API_SERVER_PORT, KubevirtClusters, ROLE_LABEL} from '../../model/capk.js'
import {CLUSTER_LABEL} from '../../model/cluster-api.js'
import {MANAGEMENT} from '../../model/cluster-ref.js'
import {type Service, Services} from '../../model/core.js'
import {isDeleting, keyText} from '../../model/object.js'
import {failed, type Next, waiting} from '../../model/plan.js'
import {otherTenantOf, ownerMark, type Tenant} from '../shared/ownership.js'
import type {ClusterFacts} from './observe.js'

function tenantOf({subject, clusterName}: ClusterFacts): Tenant {
  return {namespace: subject.metadata.namespace ?? '', cluster: clusterName}
}

/** Whose the Service is, if it is not this cluster's. */
export function otherOwnerOf(service: Service, facts: ClusterFacts): string | undefined {
  return service.metadata.labels?.[CLUSTER_LABEL] ? otherTenantOf(service, tenantOf(facts)) : 'no cluster'
}

function desiredService(facts: ClusterFacts): Service {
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

/** Without an `obstacle`, the Service and the endpoint are there once the actions are done. */
export function planLoadBalancer(
  facts: ClusterFacts,
  service: Service | undefined,
): {actions: Action[]; obstacle?: Next} {
  const {subject, infra} = facts
  const name = `Service ${keyText(facts.serviceKey)}`
  if (!service) {
    const action = create(
      infra,
      Services,
      desiredService(facts),
      'the cluster has no Service for its API servers',
    )
    return {
      actions: [{...action, defaults: {spec: {clusterIP: '<cluster IP>'}}}],
      obstacle: waiting('WaitingForService', `${name} does not exist yet.`, {on: action}),
    }
  }
  const on = refTo(infra, Services, service)
  const owner = otherOwnerOf(service, facts)
  if (owner) {
    const message = `${name} on the infra cluster belongs to ${owner}. Give this cluster another name or infra namespace.`
    return {actions: [], obstacle: failed('ServiceNotOurs', message, {on})}
  }
  if (subject.spec?.controlPlaneEndpoint?.host) return {actions: []}
  const host = isDeleting(service) ? undefined : addressOf(service)
  if (!host)
    return {actions: [], obstacle: waiting('WaitingForLoadBalancer', `${name} has no address yet.`, {on})}
  const wanted = {spec: {controlPlaneEndpoint: {host, port: API_SERVER_PORT}}}
  return {
    actions: patch(MANAGEMENT, KubevirtClusters, subject, wanted, `the Service has the address ${host}`),
  }
}
