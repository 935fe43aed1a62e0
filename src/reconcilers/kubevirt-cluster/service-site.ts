import {isIP} from 'node:net'
import {type Action, patch} from '../../model/action.js'
import {SERVICE_LOCATION_ANNOTATION} from '../../model/annotations.js'
import {API_SERVER_PORT, type KubevirtCluster, KubevirtClusters} from '../../model/capk.js'
import {MANAGEMENT} from '../../model/cluster-ref.js'
import {formatLocation, recordedServiceLocation, type ServiceLocation} from '../../model/location.js'
import {failed, type Next} from '../../model/plan.js'
import {unprovedAbsence} from '../shared/site.js'
import {type ClusterFacts, hasHadService} from './observe.js'

export function recordService(subject: KubevirtCluster, location: ServiceLocation): Action[] {
  const annotations = {[SERVICE_LOCATION_ANNOTATION]: formatLocation(subject, location)}
  const why = 'the location of its Service must be on record'
  return patch(MANAGEMENT, KubevirtClusters, subject, {metadata: {annotations}}, why)
}

/** The endpoint's host, where the record says that it is the Service's address and not the user's own. */
export function endpointAddress(subject: KubevirtCluster): string | undefined {
  const host = subject.spec?.controlPlaneEndpoint?.host
  return host === recordedServiceLocation(subject)?.address ? host : undefined
}

/** The cluster IP that a lost Service had. Certificates and kubeconfigs hold it, so no other will do. */
export function lostClusterIP({subject}: ClusterFacts): string | undefined {
  const {controlPlaneEndpoint: {host = '', port} = {}, controlPlaneServiceTemplate} = subject.spec ?? {}
  if (controlPlaneServiceTemplate?.spec?.type === 'LoadBalancer' || !isIP(host)) return undefined
  if (recordedServiceLocation(subject)) return endpointAddress(subject)
  return hasHadService(subject) && port === API_SERVER_PORT ? host : undefined
}

/** Whether a Service that is not at the site is nowhere else either. */
export function isAbsenceProved({subject, site, isSiteConfirmed}: ClusterFacts): boolean {
  if (site.isRecorded || isSiteConfirmed) return true
  return !recordedServiceLocation(subject) && !hasHadService(subject)
}

export function serviceLocationUnknown(facts: ClusterFacts): Next {
  const {subject} = facts
  const {location} = facts.site
  const record = formatLocation(subject, {
    ...location,
    address: lostClusterIP(facts) ?? endpointAddress(subject),
  })
  const message = unprovedAbsence({
    holder: subject,
    what: 'Service',
    recorded: recordedServiceLocation(subject),
    searched: location,
    annotation: [SERVICE_LOCATION_ANNOTATION, record],
  })
  return failed('ServiceLocationUnknown', message, {isFinal: true})
}
