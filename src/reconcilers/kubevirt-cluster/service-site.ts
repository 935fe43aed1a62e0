import {type Action, patch} from '../../model/action.js'
import {SERVICE_LOCATION_ANNOTATION} from '../../model/annotations.js'
import {type KubevirtCluster, KubevirtClusters} from '../../model/capk.js'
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

/** Whether a Service that is not at the site is nowhere else either. */
export function isAbsenceProved({subject, site, isSiteConfirmed}: ClusterFacts): boolean {
  if (site.isRecorded || isSiteConfirmed) return true
  return !recordedServiceLocation(subject) && !hasHadService(subject)
}

export function serviceLocationUnknown({subject, site: {location}}: ClusterFacts): Next {
  const record = formatLocation(subject, {...location, address: endpointAddress(subject)})
  const message = unprovedAbsence({
    holder: subject,
    what: 'Service',
    recorded: recordedServiceLocation(subject),
    searched: location,
    annotation: [SERVICE_LOCATION_ANNOTATION, record],
  })
  return failed('ServiceLocationUnknown', message, {isFinal: true})
}
