// Whether the hosts that remain could take some VMs. It is no scheduler: it finds only what clearly cannot fit.
import type {V1PodAffinityTerm} from '@kubernetes/client-node'
import {type Found, type Graph, ifFound} from '../../fleet/graph.js'
import {
  BoundClaims,
  type HostNode,
  isNodeSelector,
  PersistentVolumes,
  type PlacedInstance,
} from '../../fleet/host-kinds.js'
import {isTrue} from '../../model/conditions.js'
import {parseQuantity} from '../../model/quantity.js'
import {type Unknown, unknown} from '../../model/seen.js'
import {selectorOf} from '../../model/selector.js'
import {counted} from '../../model/text.js'
import {gibibytes, hostDemands, matches, takesVms} from '../placement.js'
import type {Host, Resident} from './survey.js'

type Candidate = Host & {readonly node: Found<HostNode>}

/** One thing that a VM asks of a host, as it follows "no host that remains". */
type Demand = readonly [lack: string, isMet: (host: Candidate) => boolean]

export interface Shortage<R> {
  readonly of: 'hosts' | 'memory'
  readonly residents: readonly R[]
  /** None of them fits. Otherwise some do, and the scheduler decides which. */
  readonly hitsAll: boolean
  readonly why: string
}

export interface Room<R> {
  readonly shortages: readonly Shortage<R>[]
  /** What could not be read of their volumes. */
  readonly doubts: readonly Unknown[]
}

const sum = (amounts: readonly number[]): number => amounts.reduce((total, amount) => total + amount, 0)

/** The least that its launcher asks for. Huge pages are a resource of their own. */
function memoryOf({instance}: Resident): number {
  const {resources, memory} = instance.value.spec?.domain ?? {}
  const asked = resources?.requests?.memory ?? memory?.guest ?? resources?.limits?.memory
  return memory?.hugepages ? 0 : parseQuantity(asked) || 0
}

function freeOn({node, residents}: Candidate): number {
  const allocatable = parseQuantity(node.value.status?.allocatable?.memory)
  return Number.isNaN(allocatable) ? Infinity : Math.max(0, allocatable - sum(residents.map(memoryOf)))
}

const isOpen = (host: Host): host is Candidate => Boolean(host.node && takesVms(host.node.value))

const antiAffinityOf = ({spec}: PlacedInstance): readonly V1PodAffinityTerm[] =>
  spec?.affinity?.podAntiAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? []

/** Which VMIs a term keeps its own away from. Launchers bear the labels of their VMIs. */
function shunnedBy(term: V1PodAffinityTerm, own: Resident): (other: Resident) => boolean {
  const selects = term.labelSelector ? selectorOf(term.labelSelector) : () => false
  const namespaces = term.namespaces ?? (term.namespaceSelector ? [] : [own.instance.key.namespace])
  const isAnywhere = term.namespaceSelector && Object.keys(term.namespaceSelector).length === 0
  return ({instance: {key, value}}) =>
    (isAnywhere || namespaces.includes(key.namespace ?? '')) && selects(value.metadata.labels)
}

/** A VMI that can migrate has shared storage, so only the volumes of the others are read. */
function volumeDemands({instance}: Resident, graph: Graph, doubts: Unknown[]): Demand[] {
  if (isTrue(instance.value, 'LiveMigratable')) return []
  return (instance.value.spec?.volumes ?? []).flatMap(({persistentVolumeClaim, dataVolume}): Demand[] => {
    const name = persistentVolumeClaim?.claimName ?? dataVolume?.name
    const claim = name ? graph.get(instance.cluster, BoundClaims, {...instance.key, name}) : undefined
    const bound = ifFound(claim)?.value.spec?.volumeName
    const volume = bound ? graph.get(instance.cluster, PersistentVolumes, {name: bound}) : undefined
    for (const fact of [claim, volume]) if (fact?.is === 'unknown') doubts.push(fact)
    const required = ifFound(volume)?.value.spec?.nodeAffinity?.required
    if (required && !isNodeSelector(required)) {
      doubts.push(unknown('not-dumped', `The node affinity of PersistentVolume ${bound} is malformed.`))
      return []
    }
    return required
      ? [[`can reach the volume of claim ${name}`, ({node}) => matches(required, node.value)]]
      : []
  })
}

function placementDemands(resident: Resident, remaining: readonly Host[]): Demand[] {
  const instance = resident.instance.value
  const labelOf = (host: Host, key: string): string | undefined => host.node?.value.metadata.labels?.[key]
  return [
    ...hostDemands(instance.spec).map(({lack, isMet}): Demand => [lack, ({node}) => isMet(node.value)]),
    ...antiAffinityOf(instance).map((term): Demand => {
      const isShunned = shunnedBy(term, resident)
      const taken = remaining.filter(({residents}) => residents.some(isShunned))
      const domains = new Set(taken.flatMap((host) => labelOf(host, term.topologyKey) ?? []))
      return ['satisfies the anti-affinity', (host) => !domains.has(labelOf(host, term.topologyKey) ?? '')]
    }),
  ]
}

/** VMs that keep away from each other need a host each. */
function crowding<R extends Resident>(choices: ReadonlyMap<R, readonly Candidate[]>): Shortage<R>[] {
  const rivals = new Map<string, R[]>()
  for (const resident of choices.keys())
    for (const term of antiAffinityOf(resident.instance.value)) {
      const id = JSON.stringify([resident.instance.key.namespace, term])
      if (term.topologyKey === 'kubernetes.io/hostname' && shunnedBy(term, resident)(resident))
        rivals.set(id, [...(rivals.get(id) ?? []), resident])
    }
  return [...rivals.values()].flatMap((residents) => {
    const {size} = new Set(residents.flatMap((one) => choices.get(one) ?? []))
    const why = `their anti-affinity takes ${residents.length} hosts, and ${size} would do`
    return size < residents.length ? [{of: 'hosts', residents, hitsAll: false, why}] : []
  })
}

/** For each set of hosts, the VMs that can go nowhere else must fit it: by their total, and by their number. */
function overflow<R extends Resident>(
  choices: ReadonlyMap<R, readonly Candidate[]>,
  free: ReadonlyMap<Candidate, number>,
): Shortage<R>[] {
  const sets = [...choices.values(), [...new Set([...choices.values()].flat())]]
  const distinct = new Map(sets.map((hosts) => [hosts.map(({name}) => name).join(), new Set(hosts)]))
  for (const hosts of [...distinct.values()].sort((a, b) => a.size - b.size)) {
    const bound = [...choices].filter(([, own]) => own.every((host) => hosts.has(host))).map(([one]) => one)
    const rooms = [...hosts].map((host) => free.get(host) ?? 0)
    const where = `the ${counted(hosts.size, 'host')} that could take them`
    const short = (residents: R[], why: string): Shortage<R>[] => [
      {of: 'memory', residents, hitsAll: false, why},
    ]
    const total = sum(bound.map(memoryOf))
    if (total > sum(rooms))
      return short(
        bound,
        `they need ${gibibytes(total)}, and at most ${gibibytes(sum(rooms))} is free on ${where}`,
      )
    for (const size of new Set(bound.map(memoryOf).filter(Boolean))) {
      const large = bound.filter((one) => memoryOf(one) >= size)
      const places = sum(rooms.map((room) => Math.floor(room / size)))
      if (large.length > places)
        return short(large, `each needs ${gibibytes(size)} or more, and only ${places} would fit on ${where}`)
    }
  }
  return []
}

export function roomFor<R extends Resident>(
  movers: readonly R[],
  remaining: readonly Host[],
  graph: Graph,
): Room<R> {
  const open = remaining.filter(isOpen)
  const free = new Map(open.map((host) => [host, freeOn(host)]))
  const doubts: Unknown[] = []
  const shortages: Shortage<R>[] = []
  const choices = new Map<R, readonly Candidate[]>()
  for (const mover of movers) {
    const demands = [...placementDemands(mover, remaining), ...volumeDemands(mover, graph, doubts)]
    let hosts = open
    let lack = 'is ready and schedulable'
    for (const [what, isMet] of demands) {
      if (hosts.length === 0) break
      hosts = hosts.filter(isMet)
      lack = what
    }
    const need = memoryOf(mover)
    const roomy = hosts.filter((host) => (free.get(host) ?? 0) >= need)
    const alone = {residents: [mover], hitsAll: true}
    if (roomy.length > 0) choices.set(mover, roomy)
    else if (hosts.length === 0) shortages.push({...alone, of: 'hosts', why: `no host that remains ${lack}`})
    else
      shortages.push({
        ...alone,
        of: 'memory',
        why: `no host that would suit has ${gibibytes(need)} of memory free`,
      })
  }
  return {shortages: [...shortages, ...crowding(choices), ...overflow(choices, free)], doubts}
}
