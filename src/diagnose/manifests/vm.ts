import type {Graph, Vertex} from '../../fleet/graph.js'
import {isNodeSelector} from '../../fleet/host-kinds.js'
import {MATCHED_KINDS} from '../../fleet/manifest-kinds.js'
import {parseQuantity} from '../../model/quantity.js'
import {flag, listOf, mapOf, number, type Shape, shaped, text} from '../../model/shape.js'
import type {Blueprint, Group} from './blueprint.js'
import type {Field} from './field.js'
import type {OpenSite, Site} from './sites.js'

/** A group whose machines are VMs. */
export interface VmGroup extends Group {
  readonly machine: Field
  readonly blueprint: Blueprint
  /** The VirtualMachine's spec, and its instance's. */
  readonly vm: Field
  readonly instance: Field
  readonly site?: Site
}

export type PlacedGroup = VmGroup & {readonly site: OpenSite}

const map = shaped({})
const named = shaped({name: text})
const quantity: Shape = (value) =>
  number(value) || (typeof value === 'string' && !Number.isNaN(parseQuantity(value)))
const required = 'affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution'

/** What the reconciler's and the scheduler's rules take on trust, within a VM's spec. */
const SHAPES: readonly (readonly [path: string, expected: string, fits: Shape])[] = [
  ['running', 'true or false', flag],
  ['dataVolumeTemplates', 'a list of maps, each with a metadata.name', listOf(shaped({metadata: named}))],
  ...['volumes', 'networks', 'domain.devices.disks', 'domain.devices.interfaces'].map(
    (list) => [`template.spec.${list}`, 'a list of maps, each with a name', listOf(named)] as const,
  ),
  ...[
    ...['memory.guest', 'resources.requests.memory', 'resources.limits.memory'].map(
      (path) => `template.spec.domain.${path}`,
    ),
    ...['storage', 'pvc'].map((claim) => `dataVolumeTemplates.*.spec.${claim}.resources.requests.storage`),
  ].map((path) => [path, 'a quantity, such as 4Gi', quantity] as const),
  ['template.spec.nodeSelector', 'a map of texts; put each value in quotes', mapOf(text)],
  ['template.spec.tolerations', 'a list of maps', listOf(map)],
  [`template.spec.${required}`, 'a map with a list of nodeSelectorTerms', isNodeSelector],
]

export function malformedIn(vm: Field): {readonly field: Field; readonly expected: string}[] {
  return SHAPES.flatMap(([path, expected, fits]) =>
    vm.all(path).flatMap((field) => (fits(field.value) ? [] : {field, expected})),
  )
}

/** The instance type or the preference that a VM names. */
export function matchedBy(
  {vm, site}: PlacedGroup,
  matcher: keyof typeof MATCHED_KINDS,
  graph: Graph,
): Vertex | undefined {
  const name = vm.at(matcher, 'name').text
  const [global, local] = MATCHED_KINDS[matcher]
  const kind = vm.at(matcher, 'kind').text?.toLowerCase() ?? 'cluster'
  const resource = kind.includes('cluster') ? global : local
  if (!name || !resource || vm.at(matcher, 'kind').isUndecided) return undefined
  return graph.get(site.infra, resource, {namespace: resource.namespaced ? site.namespace : undefined, name})
}

/** Without interfaces of its own, a VM is bridged to the pod network. */
export function isOnPodNetwork({instance}: VmGroup): boolean {
  const networks = instance.all('networks.*')
  if (networks.length > 0) return networks.some((network) => network.at('pod').isSet)
  return instance.at('domain', 'devices', 'autoattachPodInterface').value !== false
}
