// What it costs one tenant that some of its machines go down: its etcd, its API and its pools.
import {type Graph, ifFound, type Vertex} from '../../fleet/graph.js'
import type * as kinds from '../../fleet/kinds.js'
import {groupOfMachine} from '../../fleet/relations.js'
import {isControlPlaneMachine} from '../../model/cluster-api.js'
import {isDeleting, keyText} from '../../model/object.js'
import {quorumWithout} from '../../model/quorum.js'
import type {Unknown} from '../../model/seen.js'
import {counted, someOf} from '../../model/text.js'
import {isEvicted} from '../../reconcilers/kubevirt-machine/eviction-marks.js'
import {type Finding, finding} from '../analyzer.js'
import {disksLostBy, type Outcome, type Prospect} from './fate.js'
import {
  hasExternalEtcd,
  inFull,
  membersAmong,
  type PlacedMachine,
  type PlacedMember,
  standingOf,
  unseenJoin,
} from './members.js'

export interface Tenant {
  readonly cluster: Vertex<kinds.Cluster>
  readonly machines: readonly PlacedMachine[]
  /** Of its VMs on the hosts in question. */
  readonly prospects: readonly Prospect[]
}

export type Scenario = 'drain' | 'loss'

export interface Stakes {
  readonly findings: readonly Finding[]
  /** What was not read of a member that the quorum would rest on. */
  readonly doubt?: Unknown
}

/** A machine that goes down. */
interface Casualty {
  readonly name: string
  readonly outcome: Outcome
  /** It starts again with the disk that it joined with. */
  readonly returns: boolean
}

const namesOf = (some: readonly {readonly name: string}[]): string[] => some.map(({name}) => name)

function casualtiesOf({prospects}: Tenant, scenario: Scenario): Casualty[] {
  return prospects.flatMap(({owner, instance, [scenario]: outcome}) => {
    if (!owner || (outcome.fate !== 'restarts' && outcome.fate !== 'stays-down')) return []
    const returns = outcome.fate === 'restarts' && !disksLostBy(instance.value).hasBootDisk
    return {name: owner.machine.key.name, outcome, returns}
  })
}

/** Machines elsewhere that are still up, though the drain of another host is about to take them down. */
function alreadyLeaving({machines, prospects}: Tenant): Casualty[] {
  return machines.flatMap(({machine, instance}) => {
    if (instance?.is !== 'present' || !isEvicted(instance.value)) return []
    if (prospects.some(({owner}) => owner?.machine === machine)) return []
    const outcome = {fate: 'restarts', isDrainedFirst: true, why: 'it is being evicted'} as const
    return {name: machine.key.name, outcome, returns: !disksLostBy(instance.value).hasBootDisk}
  })
}

function quorumFinding(
  {cluster: at}: Tenant,
  members: readonly PlacedMember[],
  down: readonly Casualty[],
  scenario: Scenario,
): Finding | undefined {
  const cluster = keyText(at.key)
  const quorum = quorumWithout(members, namesOf(down))
  if (quorum.is === 'kept') return undefined
  const machines = someOf(namesOf(down), 5)
  const gone = namesOf(down.filter(({returns}) => !returns))
  if (quorum.is === 'lone') {
    const words = `it is the only member of etcd, so the quorum goes with it${gone.length > 0 ? ", and it would not come back with etcd's data" : ' until it is back'}`
    return finding('APIWouldStop', at, {cluster, machines, words})
  }
  const counts = {cluster, machines, needed: `${quorum.needed}`, members: `${quorum.members}`}
  const isSafeInTurn = down.every(({name}) => quorumWithout(members, [...gone, name]).is === 'kept')
  if (scenario === 'drain' && isSafeInTurn) {
    const words = down.every(({outcome}) => outcome.isDrainedFirst)
      ? "upstream's controller does not keep to that, and evicts them all at once; `reconcile` takes them in turn"
      : "neither KubeVirt nor upstream's controller keeps to that"
    return finding('OneVMAtATime', at, {...counts, words})
  }
  const unwell = namesOf(members.filter(({isHealthy}) => !isHealthy))
  const words = [
    `${counted(quorum.left, 'healthy member')} would be left`,
    unwell.length > 0 && `not healthy now: ${someOf(unwell, 5)}`,
    gone.length > 0 && `not coming back with etcd's data: ${someOf(gone, 5)}`,
  ]
  return finding('QuorumWouldBeLost', at, {...counts, words: words.filter(Boolean).join('; ')})
}

function controlPlaneStakes(
  tenant: Tenant,
  all: readonly Casualty[],
  scenario: Scenario,
  graph: Graph,
): Stakes {
  const machines = tenant.machines.filter(({machine}) => isControlPlaneMachine(machine.value))
  if (!machines.some(({machine}) => namesOf(all).includes(machine.key.name))) return {findings: []}
  const known = machines.map((one) => inFull(one, graph))
  const members = membersAmong(known)
  const isMember = ({name}: Casualty): boolean => namesOf(members).includes(name)
  if (!all.some(isMember)) return {findings: [], doubt: unseenJoin(known)}
  const down = [...all, ...alreadyLeaving(tenant)].filter(isMember)
  const isExternal = hasExternalEtcd(ifFound(tenant.cluster), graph)
  const judge = (among: readonly PlacedMember[]): Finding | undefined => {
    if (!isExternal) return quorumFinding(tenant, among, down, scenario)
    if (quorumWithout(among, namesOf(down)).left > 0) return undefined
    const words = 'its etcd is external, but no healthy API server would be left'
    const values = {cluster: keyText(tenant.cluster.key), machines: someOf(namesOf(down), 5), words}
    return finding('APIWouldStop', tenant.cluster, values)
  }
  const found = judge(members)
  if (found) return {findings: [found]}
  const atWorst = judge(members.map((one) => (one.doubt ? {...one, isHealthy: false} : one)))
  return {findings: [], doubt: (atWorst && members.find(({doubt}) => doubt)?.doubt) ?? unseenJoin(known)}
}

function poolFindings(tenant: Tenant, casualties: readonly Casualty[]): Finding[] {
  const {cluster, machines} = tenant
  const leaving = new Set(namesOf(alreadyLeaving(tenant)))
  const down = new Set(namesOf(casualties))
  const pools = new Map<string, {going: string[]; unwell: number; left: number}>()
  for (const placed of machines) {
    const {key, value} = placed.machine
    const group = groupOfMachine(value, ifFound(cluster)?.value)
    if (!group || isControlPlaneMachine(value) || isDeleting(value)) continue
    const id = `${group.kind} ${group.name}`
    const pool = pools.get(id) ?? {going: [], unwell: 0, left: 0}
    pools.set(id, pool)
    if (down.has(key.name)) pool.going.push(key.name)
    else pool[standingOf(placed).isHealthy && !leaving.has(key.name) ? 'left' : 'unwell']++
  }
  return [...pools].flatMap(([pool, {going, unwell, left}]) => {
    if (going.length === 0 || left > 0) return []
    const others =
      unwell > 0 ? `; ${counted(unwell, 'other is', 'others are')} not healthy, or being evicted` : ''
    const words = someOf(going.sort(), 5) + others
    return finding('PoolWouldEmpty', cluster, {pool, cluster: keyText(cluster.key), words})
  })
}

export function stakesOf(tenant: Tenant, scenario: Scenario, graph: Graph): Stakes {
  const down = casualtiesOf(tenant, scenario)
  if (down.length === 0) return {findings: []}
  const {findings, doubt} = controlPlaneStakes(tenant, down, scenario, graph)
  return {findings: [...findings, ...poolFindings(tenant, down)], doubt}
}
