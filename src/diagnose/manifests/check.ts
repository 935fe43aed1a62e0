// From manifests laid over a fleet, to the mistakes in them.
import {ManifestGraph, type ManifestSource} from '../../fleet/manifests.js'
import {maskText} from '../../model/masking.js'
import {finding} from '../analyzer.js'
import {controllers, dryRuns, virtualMachine} from '../analyzers/manifests/admission.js'
import {fit, quotas} from '../analyzers/manifests/capacity.js'
import {etcdMembers, versions} from '../analyzers/manifests/control-plane.js'
import * as infra from '../analyzers/manifests/infra.js'
import {masquerade, ranges} from '../analyzers/manifests/networks.js'
import {references, topology} from '../analyzers/manifests/references.js'
import {service} from '../analyzers/manifests/service.js'
import {cloudInit, disks, interfaces, runStrategy} from '../analyzers/manifests/template.js'
import {CATALOGUE} from '../catalogue.js'
import type {CheckFinding, CheckReport} from '../check-report.js'
import {gapNotices} from '../describe.js'
import {placeOf} from '../description.js'
import {type Blueprint, blueprintsOf, isWritten} from './blueprint.js'
import {type Field, overlaps} from './field.js'
import {doubt, type Mistake, mistake, type Outcome, type Remark} from './mistake.js'
import {isOpen, siteOfGroup} from './sites.js'
import {malformedIn, type PlacedGroup, type VmGroup} from './vm.js'

const OF_BLUEPRINTS = [topology, etcdMembers, versions, service]
const OF_TEMPLATES = [disks, interfaces, cloudInit, runStrategy, masquerade]
const OF_INFRA = [
  infra.storageClasses,
  infra.instanceTypes,
  infra.networks,
  infra.volumes,
  fit,
  virtualMachine,
]

const isPlaced = (group: VmGroup): group is PlacedGroup => isOpen(group.site)

/** The groups that the files bear on and whose template can be read, and what keeps the others from being judged. */
function vmGroupsOf(blueprint: Blueprint, graph: ManifestGraph): [VmGroup[], Outcome[]] {
  const outcomes: Outcome[] = []
  const groups = blueprint.groups.flatMap((group): VmGroup[] => {
    const {machine, root, title} = group
    if (!machine || !isWritten(graph, machine, root, blueprint.provider)) return []
    const vm = machine.at('virtualMachineTemplate', 'spec')
    const instance = vm.at('template', 'spec')
    const faults = malformedIn(vm).map(({field, expected}) =>
      mistake(finding('InvalidField', vm.of, {field: String(field.path.at(-1)), expected}), field),
    )
    if (instance.keys.length === 0) faults.push(mistake(finding('NoVMTemplate', vm.of, {}), instance))
    const site = siteOfGroup(group, blueprint, graph)
    const patch = machine.lineage.patched?.find(({isUndecided}) => isUndecided)
    outcomes.push(
      ...faults,
      patch &&
        doubt(
          `Only Cluster API can work out this patch, so the VMs of ${title} were judged in part.`,
          patch.by,
        ),
      !site &&
        !patch &&
        doubt(`No KubevirtCluster was found for ${title}, so its infra cluster is not known.`, root),
    )
    return faults.length > 0 ? [] : [{...group, machine, blueprint, vm, instance, site}]
  })
  return [groups, outcomes]
}

function analyze(graph: ManifestGraph): Outcome[] {
  const placed: PlacedGroup[] = []
  const blueprints = blueprintsOf(graph)
  const ofBlueprints = blueprints.flatMap((blueprint) => {
    const [groups, obstacles] = vmGroupsOf(blueprint, graph)
    placed.push(...groups.filter(isPlaced))
    return [
      ...obstacles,
      ...OF_BLUEPRINTS.flatMap((analyzer) => analyzer(blueprint, graph)),
      ...ranges(blueprint, groups, graph),
      ...groups.flatMap((group) => [
        ...OF_TEMPLATES.flatMap((analyzer) => analyzer(group)),
        ...infra.claims(group, graph),
        ...(group.site
          ? infra.credentials(group.site, infra.NEEDS.machines, graph, group.root, group.machine)
          : []),
        ...(isPlaced(group) ? OF_INFRA.flatMap((analyzer) => analyzer(group, graph)) : []),
      ]),
    ]
  })
  return [
    blueprints.length === 0 && {
      notice: 'The files hold no cluster, control plane, workers or machine template.',
    },
    ...references(graph),
    ...dryRuns(graph),
    ...controllers(graph),
    ...ofBlueprints,
    ...quotas(placed, graph),
  ]
}

/** A server's refusal of a field that has a finding already, or of the list that holds it, says nothing new. */
function repeats({fields: [echo]}: Mistake, {fields: [field]}: Mistake): boolean {
  if (!echo || !field || echo.of.value !== field.of.value) return false
  return (
    Math.abs(field.path.length - echo.path.length) <= 1 &&
    echo.path.length > 1 &&
    overlaps(echo.path, field.path)
  )
}

/** The mistakes of the files, from what their source has answered so far. Offline, there is nothing under them. */
export function checkManifests(source: ManifestSource, {isOffline = false} = {}): CheckReport {
  const graph = new ManifestGraph(source)
  const outcomes = analyze(graph).filter((outcome) => !!outcome)
  const locate = (fields: readonly Field[] = []) =>
    fields
      .flatMap(({origins}) => origins)
      .flatMap(({of, path}) => source.locate(of, path) ?? [])
      .at(0)

  const mistakes = outcomes.filter((one): one is Mistake => 'finding' in one && !one.fields[0]?.isUndecided)
  const findings = new Map<string, CheckFinding>()
  for (const one of mistakes) {
    const {reason, at, message} = one.finding
    const place = locate(one.fields)
    // What is wrong with a live object that the files do not lead to is for `why` to say.
    if (!place || (one.isEcho && mistakes.some((other) => !other.isEcho && repeats(one, other)))) continue
    const {inManifest, remedy, isOfMany} = CATALOGUE[reason]
    const id = isOfMany ? message : [message, place.file, place.line].join('\n')
    const found = {
      reason,
      severity: 'blocked',
      message: maskText(message),
      next: inManifest ?? remedy,
    } as const
    if (!findings.has(id)) findings.set(id, {...found, at: placeOf(at), ...place})
  }
  const files = [...new Set(source.written.map((one) => source.locate(one)?.file))]
  const sorted = [...findings.values()].sort(
    (a, b) => files.indexOf(a.file) - files.indexOf(b.file) || (a.line ?? 0) - (b.line ?? 0),
  )

  const remarks = outcomes.filter((one): one is Remark => 'notice' in one && !(isOffline && one.isOfSight))
  const said = remarks.map(({notice, fields}) => {
    const place = locate(fields)
    return maskText(place ? `${place.file}:${place.line}: ${notice}` : notice)
  })
  const gaps = isOffline ? [] : [...graph.gaps.values()]
  const unasked = isOffline
    ? 'No cluster was asked, so only what the files alone show was judged.'
    : !source.admission && 'A dump cannot be asked for a dry run or for rights, so neither was judged.'
  const told = [...sorted.map(({message}) => message), ...remarks.map(({notice}) => notice)]
  const notices = [...said, ...gapNotices(gaps, told), ...(isOffline ? [] : source.notices()), unasked]
  return {
    findings: sorted,
    notices: [...new Set(notices.filter((notice) => notice !== false))],
    complete: gaps.length === 0 && !remarks.some(({isDoubt}) => isDoubt),
  }
}
