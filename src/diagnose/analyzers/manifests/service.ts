import * as kinds from '../../../fleet/kinds.js'
import type {ManifestGraph} from '../../../fleet/manifests.js'
import {isExternallyManaged, type KubevirtCluster, serviceName} from '../../../model/capk.js'
import {clusterText} from '../../../model/cluster-ref.js'
import {ifPresent} from '../../../model/seen.js'
import {desiredService} from '../../../reconcilers/kubevirt-cluster/load-balancer.js'
import {otherOwnerOfService} from '../../../reconcilers/shared/ownership.js'
import {finding} from '../../analyzer.js'
import type {Blueprint} from '../../manifests/blueprint.js'
import {mistake, type Outcome} from '../../manifests/mistake.js'
import {isOpen, type Site, siteOfGroup, siteOfService} from '../../manifests/sites.js'
import {ILLEGAL_SERVICE_NAME, runsAsPods, SERVICE_NAME, selectsOnlyBeside} from '../capk/kubevirt-cluster.js'
import {ofCreation} from './admission.js'
import {runsOnMachines} from './control-plane.js'
import {credentials, NEEDS} from './infra.js'

/** Two Secrets can lead to one server. */
function isOnOtherCluster(a: Site, b: Site, graph: ManifestGraph): boolean {
  const [one, other] = [a, b].map(({infra}) => ifPresent(graph.source.serverOf?.(infra)))
  return clusterText(a.infra) !== clusterText(b.infra) && Boolean(one && other && one !== other)
}

/** The Service that would carry the cluster's API endpoint. */
export function service(blueprint: Blueprint, graph: ManifestGraph): Outcome[] {
  const {name, cluster, provider, controlPlane, groups} = blueprint
  const site = siteOfService(blueprint, graph)
  if (!provider || !site) return []
  const subject = {
    ...(provider.value as KubevirtCluster),
    metadata: {...(provider.at('metadata').value as object), name},
  }
  if (isExternallyManaged(subject) || provider.at('metadata').isUndecided) return []
  const key = {namespace: site.namespace, name: serviceName(name)}
  const at = {cluster: site.infra, resource: kinds.Services, key}
  const access = credentials(site, NEEDS.service, graph)
  if (!cluster) return access
  if (!SERVICE_NAME.test(key.name))
    return [
      ...access,
      mistake(finding('ServiceRefused', at, {words: ILLEGAL_SERVICE_NAME}), cluster.at('metadata', 'name')),
    ]

  const existing = isOpen(site) ? graph.get(site.infra, kinds.Services, key) : undefined
  const tenant = {namespace: blueprint.namespace ?? '', cluster: name}
  const owner = existing?.is === 'present' && otherOwnerOfService(existing.value, tenant)
  const template = provider.at('spec', 'controlPlaneServiceTemplate')
  const outcomes = [
    ...access,
    !!owner && mistake(finding('ServiceNotOurs', at, {owner}), cluster.at('metadata', 'name'), template),
    ...(existing?.is === 'absent' && !template.isUndecided
      ? ofCreation(graph, site, {
          resource: kinds.Services,
          object: desiredService({
            subject: {...subject, metadata: {...subject.metadata, namespace: tenant.namespace}},
            clusterName: name,
            serviceKey: key,
          }),
          template,
          refusal: (words) => finding('ServiceRefused', at, {words}),
        })
      : []),
  ]

  // An endpoint that somebody has set does not rest on the Service.
  const hosts = [cluster, provider].map((holder) => holder.at('spec', 'controlPlaneEndpoint', 'host'))
  if (hosts.some(({text, isUndecided}) => text || isUndecided)) return outcomes
  const group = groups.find(({isControlPlane}) => isControlPlane)
  const vms = group && siteOfGroup(group, blueprint, graph)
  const empty = (why: string, ...fields: Parameters<typeof mistake>[1][]): Outcome[] => [
    ...outcomes,
    mistake(finding('ServiceSelectsNothing', at, {why}), ...fields),
  ]
  if (
    controlPlane?.at('spec').isSet &&
    !runsOnMachines(blueprint) &&
    !/^Kubeadm/.test(controlPlane.of.resource.kind)
  )
    return empty(runsAsPods(controlPlane.of), provider.at('metadata', 'annotations'))
  if (!vms) return outcomes
  if (isOnOtherCluster(site, vms, graph))
    return empty(`the control-plane VMs are on ${clusterText(vms.infra)}`, vms.secretField, site.secretField)
  if (!vms.namespace || !site.namespace || vms.namespace === site.namespace) return outcomes
  const chosen = [site.namespaceField, vms.namespaceField, vms.secretField].filter(({isSet}) => isSet)
  return empty(selectsOnlyBeside(vms.namespace), ...chosen, site.secretField)
}
