import type {Found} from '../../../fleet/graph.js'
import * as kinds from '../../../fleet/kinds.js'
import {ServiceCIDRs} from '../../../fleet/manifest-kinds.js'
import type {ManifestGraph} from '../../../fleet/manifests.js'
import {isControlPlaneMachine} from '../../../model/cluster-api.js'
import {type KubeObject, keyOf} from '../../../model/object.js'
import type {Resource} from '../../../model/resource.js'
import {ifPresent} from '../../../model/seen.js'
import {finding, objectText} from '../../analyzer.js'
import type {Blueprint} from '../../manifests/blueprint.js'
import {Field} from '../../manifests/field.js'
import {mistake, type Outcome} from '../../manifests/mistake.js'
import {isOpen, type OpenSite} from '../../manifests/sites.js'
import {isOnPodNetwork, type VmGroup} from '../../manifests/vm.js'
import {contains, MASQUERADE} from '../nodes/networks.js'

const KUBEADM_SERVICES = '10.96.0.0/12'

interface Range {
  readonly kind: string
  readonly range: string
  readonly field: Field
}

/** A range or an address, and how a message names it. */
type Taken = readonly [range: string, text: string]

const baseOf = (range: string): string => range.replace(/\/.*/, '')
const intersect = (a: string, b: string): boolean => contains(a, baseOf(b)) || contains(b, baseOf(a))

/** kubeadm's own settings come before the Cluster's, but a CNI may be given either. */
function rangesOf({cluster, controlPlane}: Blueprint): Range[] {
  const kubeadm = controlPlane?.first('spec.kubeadmConfigSpec.clusterConfiguration.networking')
  const given = (kind: string, list: string, subnet: string): Range[] =>
    [...(cluster?.all(`spec.clusterNetwork.${list}.cidrBlocks.*`) ?? []), ...(kubeadm?.all(subnet) ?? [])]
      .flatMap((field) => field.text?.split(',').map((range) => ({kind, range: range.trim(), field})) ?? [])
      .filter(({range}, at, all) => all.findIndex((other) => other.range === range) === at)
  const services = given('Service', 'services', 'serviceSubnet')
  const isKubeadm = controlPlane?.of.resource.kind.startsWith('KubeadmControlPlane') && !kubeadm?.isUndecided
  if (cluster && isKubeadm && services.length === 0)
    services.push({
      kind: 'default Service',
      range: KUBEADM_SERVICES,
      field: cluster.at('spec', 'clusterNetwork'),
    })
  return [...given('pod', 'pods', 'podSubnet'), ...services]
}

function takenBy({infra, namespace}: OpenSite, graph: ManifestGraph): Taken[] {
  const textsAt = (objects: readonly Found[] | undefined, path: string): string[] =>
    objects?.flatMap((one) => new Field(one).all(path)).flatMap(({text}) => text ?? []) ?? []
  // Many CNIs ignore a Node's range, and older servers tell no Service range. Addresses in use show both, so to be refused them is no gap.
  const inUse = (resource: Resource<KubeObject>, within: string): Found[] | undefined =>
    ifPresent(graph.source.list(infra, resource, {namespace: within}))?.map((value) => ({
      ...{cluster: infra, resource, key: keyOf(value)},
      ...{is: 'present', value},
    }))
  const services = [namespace, 'default'].flatMap((within) => inUse(kinds.Services, within) ?? [])
  const named = (what: string, ranges: readonly string[]): Taken[] =>
    ranges.map((range) => [range, `the infra cluster's ${what} ${range}`])
  const hosts = graph.list(infra, kinds.Nodes)
  return [
    ...named('pod range', [...textsAt(hosts, 'spec.podCIDRs.*'), ...textsAt(hosts, 'spec.podCIDR')]),
    ...named('Service range', textsAt(graph.list(infra, ServiceCIDRs), 'spec.cidrs.*')),
    ...named('addresses, where a Service has', textsAt(services, 'spec.clusterIP')),
    ...named(
      'addresses, where a VM has',
      textsAt(inUse(kinds.Instances, namespace), 'status.interfaces.0.ipAddress'),
    ),
  ]
}

/** A guest routes its own cluster's ranges to itself, and so loses whatever else lies in them. */
export function ranges(blueprint: Blueprint, groups: readonly VmGroup[], graph: ManifestGraph): Outcome[] {
  const all = rangesOf(blueprint)
  const valid = all.filter(({range}) => contains(range, baseOf(range)))
  const endpoint = [blueprint.cluster, blueprint.provider]
    .map((holder) => holder?.at('spec', 'controlPlaneEndpoint', 'host').text)
    .find(Boolean)
  // A worker that has joined shows that its cluster can live with the infra cluster's ranges.
  const isProven = blueprint.machines?.some((one) => !isControlPlaneMachine(one) && one.status?.nodeRef)
  const sites = groups.filter((one) => !one.instance.at('networks').isUndecided && isOnPodNetwork(one))
  const outside: Taken[] =
    isProven || valid.length === 0
      ? []
      : [
          ...sites.flatMap(({site}) => (isOpen(site) ? takenBy(site, graph) : [])),
          [endpoint ?? '', `the address of its own API endpoint, ${endpoint}`],
        ]
  return all.flatMap((one) => {
    const {kind, range, field} = one
    if (!valid.includes(one)) return mistake(finding('InvalidRange', field.of, {kind, range}), field)
    const own = valid
      .filter((other) => kind !== 'pod' && other.kind === 'pod')
      .map((other): Taken => [other.range, `its own pod range ${other.range}`])
    return [own, outside].map((taken) => {
      const [, infra] = taken.find(([other]) => intersect(range, other)) ?? []
      return !!infra && mistake(finding('NetworkOverlap', field.of, {kind, range, infra}), field)
    })
  })
}

/** With a second interface, a kubelet can be given that one's address. */
export function masquerade({instance, wanted, blueprint}: VmGroup): Outcome[] {
  const interfaces = instance.at('domain', 'devices', 'interfaces')
  const [only, ...others] = interfaces.items
  const nodes = blueprint.groups.reduce((sum, group) => sum + (group.machine ? group.wanted : 0), 0)
  if (!only?.at('masquerade').isSet || others.length > 0 || interfaces.isUndecided) return []
  if (wanted === 0 || nodes < 2) return []
  const range = instance.all('networks.*.pod.vmNetworkCIDR')[0]?.text
  const address = range ? baseOf(range).replace(/\d+$/, (last) => String(Number(last) + 2)) : MASQUERADE
  const count = `The VMs of ${objectText(instance.of)} would`
  return [mistake(finding('SharedNodeAddress', instance.of, {count, address}), only.at('masquerade'))]
}
