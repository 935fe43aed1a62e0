// Whether the infra cluster has room. Each figure is the least that KubeVirt would ask for, without its overhead.
import {ifFound} from '../../../fleet/graph.js'
import {HostNodes, type PlacedInstance} from '../../../fleet/host-kinds.js'
import * as kinds from '../../../fleet/kinds.js'
import type {ManifestGraph} from '../../../fleet/manifests.js'
import {clusterText} from '../../../model/cluster-ref.js'
import {parseQuantity} from '../../../model/quantity.js'
import {counted} from '../../../model/text.js'
import {finding} from '../../analyzer.js'
import {Field} from '../../manifests/field.js'
import {doubt, mistake, type Outcome} from '../../manifests/mistake.js'
import {matchedBy, type PlacedGroup} from '../../manifests/vm.js'
import {gibibytes, hostDemands, takesVms} from '../../placement.js'

/** KubeVirt's default: a virtual CPU that is not dedicated asks for a tenth of a real one. */
const CPU_ALLOCATION_RATIO = 10

interface Amount {
  readonly amount: number
  readonly field: Field
}

/** What one VM asks of a host, by the name of the host's resource. */
function requestsOf(group: PlacedGroup, graph: ManifestGraph): Map<string, Amount> {
  const domain = group.instance.at('domain')
  const requests = new Map<string, Amount>()
  if (domain.at('resources').isUndecided) return requests
  const found = ifFound(matchedBy(group, 'instancetype', graph))
  const type = found && new Field(found).at('spec')
  const named = group.vm.at('instancetype', 'name')
  const ask = (name: string, field: Field, amount = field.quantity): unknown =>
    amount !== undefined && requests.set(name, {amount, field})

  const pageSize = (type ?? domain).at('memory', 'hugepages', 'pageSize').text
  const memory = pageSize ? `hugepages-${pageSize}` : 'memory'
  const share = 1 - (type?.at('memory', 'overcommitPercent').count ?? 0) / 100
  if (type) ask(memory, named, (type.at('memory', 'guest').quantity ?? 0) * share)
  else ask(memory, domain.first('resources.requests.memory', 'memory.guest', 'resources.limits.memory'))

  const cores = ['cores', 'sockets', 'threads'].map((factor) => domain.at('cpu', factor).count || 1)
  const virtual = type?.at('cpu', 'guest').count ?? cores.reduce((a, b) => a * b)
  const isDedicated =
    (type?.at('cpu', 'dedicatedCPUPlacement') ?? domain.at('cpu', 'dedicatedCpuPlacement')).value === true
  const cpu = domain.first('resources.requests.cpu', 'resources.limits.cpu')
  if (cpu.isSet) ask('cpu', cpu)
  else
    ask(
      'cpu',
      type ? named : domain.at('cpu', 'cores'),
      isDedicated ? virtual : virtual / CPU_ALLOCATION_RATIO,
    )
  return requests
}

function amountText(name: string, amount: number): string {
  return /memory|storage$|hugepages/.test(name) ? gibibytes(amount) : String(Number(amount.toFixed(2)))
}

export function fit(group: PlacedGroup, graph: ManifestGraph): Outcome[] {
  const {instance, site} = group
  const all = graph.list(site.infra, HostNodes)
  if (all?.length === 0)
    return [doubt('The infra cluster shows no hosts, so it was not judged whether a VM fits one.')]
  if (!all || ['nodeSelector', 'affinity', 'tolerations'].some((name) => instance.at(name).isUndecided))
    return []
  const unfit = (words: string, field: Field): Outcome[] => [
    mistake(finding('Unschedulable', instance.of, {words}), field),
  ]
  let hosts = all.map(({value}) => value).filter(takesVms)
  if (hosts.length === 0)
    return unfit(`none of the ${counted(all.length, 'host')} is ready and schedulable`, instance)
  for (const {lack, path, isMet} of hostDemands(instance.value as PlacedInstance['spec'])) {
    hosts = hosts.filter(isMet)
    if (hosts.length === 0) return unfit(`no host that takes VMs ${lack}`, instance.at(...path))
  }
  for (const [name, {amount, field}] of requestsOf(group, graph)) {
    const rooms = hosts.map(({status}) => parseQuantity(Reflect.get(status?.allocatable ?? {}, name)))
    // A host that does not tell may have enough.
    hosts = hosts.filter((_, at) => !((rooms[at] ?? 0) < amount))
    const [asked, most] = [amount, Math.max(...rooms)].map((one) => amountText(name, one))
    if (hosts.length === 0)
      return unfit(`it asks for ${asked} of ${name}, and the largest host that would suit has ${most}`, field)
  }
  return []
}

/** What one VM takes of a quota, by the names that a quota can have for it. */
function usageOf(group: PlacedGroup, graph: ManifestGraph): Map<string, number> {
  const usage = new Map<string, number>()
  const add = (amount: number | undefined, ...names: readonly string[]): void => {
    for (const name of names) usage.set(name, (usage.get(name) ?? 0) + (amount ?? 0))
  }
  add(
    1,
    'pods',
    'count/pods',
    'count/virtualmachines.kubevirt.io',
    'count/virtualmachineinstances.kubevirt.io',
  )
  add(1, 'secrets', 'count/secrets')
  for (const [name, {amount}] of requestsOf(group, graph)) {
    add(amount, name, `requests.${name}`)
    add(group.instance.at('domain', 'resources', 'limits', name).quantity ?? amount, `limits.${name}`)
  }
  for (const template of group.vm.all('dataVolumeTemplates.*')) {
    const claim = template.first('spec.storage', 'spec.pvc')
    const ofClass = `${claim.at('storageClassName').text}.storageclass.storage.k8s.io/`
    add(
      claim.at('resources', 'requests', 'storage').quantity,
      'requests.storage',
      `${ofClass}requests.storage`,
    )
    add(1, 'persistentvolumeclaims', 'count/persistentvolumeclaims', `${ofClass}persistentvolumeclaims`)
  }
  return usage
}

/** The groups of all clusters in the files draw on a namespace's quota together. */
export function quotas(groups: readonly PlacedGroup[], graph: ManifestGraph): Outcome[] {
  const drawn = new Map<string, number>()
  return groups.flatMap((group): Outcome[] => {
    const {site, wanted, existing, title, replicas} = group
    const added = wanted - (existing ?? 0)
    const listed = added > 0 ? graph.list(site.infra, kinds.ResourceQuotas, {namespace: site.namespace}) : []
    // A scope picks pods by fields that KubeVirt chooses.
    const all = listed
      ?.map((one) => new Field(one))
      .filter((one) => !one.first('spec.scopes.0', 'spec.scopeSelector').isSet)
    if (!all?.length) return []
    if (existing === undefined)
      return [doubt(`The Machines of ${title} cannot be counted, so no quota was judged.`, replicas)]
    return all.map((quota) => {
      const excesses = [...usageOf(group, graph)].flatMap(([name, each]) => {
        const hard = quota.first('spec.hard', 'status.hard').at(name).quantity
        if (hard === undefined || each === 0) return []
        const id = [clusterText(site.infra), site.namespace, quota.of.key.name, name].join(' ')
        const stored = graph.source.stored(quota.of)
        const used = new Field(quota.of, {}, stored.is === 'present' ? stored.value : {}).at(
          'status',
          'used',
          name,
        )
        const before = drawn.get(id) ?? 0
        drawn.set(id, before + each * added)
        const left = Math.max(0, hard - (used.quantity ?? 0) - before)
        const [needed, free, limit] = [each * added, left, hard].map((amount) => amountText(name, amount))
        const after = before > 0 ? ' after the other new VMs' : ''
        // Tenths of a CPU do not add up exactly.
        return each * added - left > 1e-6
          ? `${name} would take ${needed} more, and ${free} of ${limit} is left${after}`
          : []
      })
      const values = {what: `the ${counted(added, 'new VM')} of ${title}`, words: excesses.join('; ')}
      return (
        excesses.length > 0 && mistake(finding('QuotaExceeded', quota.of, values), replicas, group.machine)
      )
    })
  })
}
