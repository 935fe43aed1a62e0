// May these hosts be drained, and what would it cost to lose them?

import {Graph, type Vertex} from '../../fleet/graph.js'
import * as kinds from '../../fleet/kinds.js'
import {groupOfMachine} from '../../fleet/relations.js'
import type {FleetSource} from '../../fleet/source.js'
import {MACHINE_NAME_LABEL} from '../../model/capk.js'
import {isControlPlaneMachine} from '../../model/cluster-api.js'
import {type InfraRef, MANAGEMENT} from '../../model/cluster-ref.js'
import {isTrue} from '../../model/conditions.js'
import {BadInput} from '../../model/failure.js'
import {groupBy} from '../../model/group-by.js'
import {hasHostedControlPlane} from '../../model/hosted.js'
import {runStrategyOf} from '../../model/kubevirt.js'
import {keyText} from '../../model/object.js'
import {ifPresent} from '../../model/seen.js'
import {someOf} from '../../model/text.js'
import {type Finding, finding} from '../analyzer.js'
import {clusterKeyOf} from '../assessment.js'
import {CATALOGUE, type Reason, rankOf} from '../catalogue.js'
import type {CheckFinding} from '../check-report.js'
import {Commands} from '../commands.js'
import {gapNotices} from '../describe.js'
import {placeOf} from '../description.js'
import {chooseHosts} from './choice.js'
import {obstaclesIn} from './evictor.js'
import {disksLostBy, type Outcome, type Prospect, prospectOf} from './fate.js'
import type {HostReport, VmOutcome, VmReport} from './report.js'
import {roomFor} from './room.js'
import {type Scenario, stakesOf, type Tenant} from './stakes.js'
import {type Host, type Infra, type Survey, stateOf, survey, troubleOf} from './survey.js'

export interface HostQuestion {
  readonly names: readonly string[]
  /** The infra cluster that they are of. */
  readonly infra?: InfraRef
  /** Only this namespace's Machines are read. */
  readonly namespace?: string
  readonly kubectlFlags?: readonly string[]
}

const vmsText = (some: readonly Prospect[]): string =>
  `${some.length > 1 ? 'VMs' : 'VM'} ${someOf(
    some.map(({instance}) => keyText(instance.key)),
    5,
  )}`

const clusterIdOf = ({owner}: Prospect): string => (owner ? keyText(clusterKeyOf(owner.machine)) : '')

function vmReport(prospect: Prospect): VmReport {
  const {instance, owner, vm, evictionStrategy} = prospect
  const machine = owner?.machine.value
  const group = machine && groupOfMachine(machine, undefined)
  const told = (outcome: Outcome): VmOutcome => ({
    ...outcome,
    lostDisks: /^(restarts|stays-down)$/.test(outcome.fate) ? disksLostBy(instance.value).names : [],
  })
  return {
    ...instance.key,
    host: instance.value.status?.nodeName ?? '',
    cluster: clusterIdOf(prospect) || undefined,
    machine: machine?.metadata.name,
    pool: group && `${group.kind}/${group.name}`,
    isControlPlane: machine !== undefined && isControlPlaneMachine(machine),
    isMigratable: isTrue(instance.value, 'LiveMigratable'),
    evictionStrategy: ifPresent(evictionStrategy),
    runStrategy: vm?.is === 'present' ? runStrategyOf(vm.value) : undefined,
    drain: told(prospect.drain),
    loss: told(prospect.loss),
  }
}

/** Gathers the answer for some hosts. */
class HostCheck {
  readonly findings: Record<Scenario, CheckFinding[]> = {drain: [], loss: []}
  /** What keeps the answer on a drain from being certain. */
  readonly doubts: string[] = []
  readonly notices: string[] = []
  private readonly prospects: Prospect[] = []
  /** Outcomes that a finding on a host, or on the room that is left, has told of already. */
  private readonly explained = new Set<Outcome>()
  /** Why the provider would not evict a VM. Its stakes are still judged, for when that is mended. */
  private readonly unevicted = new Map<Prospect, string>()

  constructor(
    private readonly graph: Graph,
    private readonly fleet: Survey,
    private readonly commands: Commands,
  ) {}

  get vms(): VmReport[] {
    return this.prospects.map((one) => {
      const why = this.unevicted.get(one)
      return vmReport(why ? {...one, drain: {fate: 'blocks', why: why.replace(/\.$/, '')}} : one)
    })
  }

  /** These are all of one infra cluster. */
  addHosts(infra: Infra, hosts: readonly Host[]): void {
    const residents = new Set(hosts.flatMap((host) => [...host.residents, ...host.arrivals]))
    let prospects = [...residents].map((resident) => prospectOf(resident, infra, this.graph))
    for (const host of hosts) prospects = this.withTroubleOf(host, prospects)
    const remaining = this.fleet.hosts.filter((host) => host.infra === infra && !hosts.includes(host))
    for (const scenario of ['drain', 'loss'] as const)
      prospects = this.withRoomOn(infra, remaining, prospects, scenario)
    this.prospects.push(...prospects)
    if (infra.instances.gap)
      this.doubts.push(
        `There may be other VMs on ${someOf(hosts.map(({name}) => name))}. ${infra.instances.gap.message}`,
      )
    if (infra.refs.some(({secret}) => !secret)) this.noteHostedControlPlanes()
  }

  addTenants(): void {
    for (const prospects of groupBy(this.prospects, clusterIdOf).values()) {
      const [{owner}] = prospects
      this.addVms(prospects)
      if (!owner) continue
      const cluster = this.graph.get(MANAGEMENT, kinds.Clusters, clusterKeyOf(owner.machine))
      const tenant = {cluster, machines: this.fleet.tenants.get(keyText(cluster.key)) ?? [], prospects}
      for (const scenario of ['drain', 'loss'] as const) {
        const {findings, doubt} = stakesOf(tenant, scenario, this.graph)
        for (const found of findings) this.add(scenario, found)
        if (doubt && scenario === 'drain')
          this.doubts.push(
            `It is not known whether ${keyText(cluster.key)} would keep its quorum. ${doubt.message}`,
          )
      }
      this.addProvider(tenant)
    }
  }

  /** Without a VM to look at, the next step is the catalogue's remedy. */
  private add(scenario: Scenario, found: Finding, about?: Prospect): void {
    const {reason, message, at, inspect} = found
    const verdict = {...found, severity: 'blocked'} as const
    const subject: Vertex | undefined = about?.owner?.machine
    const next = subject
      ? this.commands.after(verdict, subject, this.graph)
      : about
        ? this.commands.describeStray(inspect ?? at, this.fleet.providers)
        : CATALOGUE[reason].remedy
    this.findings[scenario].push({reason, severity: verdict.severity, message, next, at: placeOf(at)})
  }

  private changed(prospect: Prospect, scenario: Scenario, outcome: Outcome): Prospect {
    this.explained.add(outcome)
    return {...prospect, [scenario]: outcome}
  }

  private withTroubleOf(host: Host, prospects: Prospect[]): Prospect[] {
    const trouble = host.residents.length > 0 ? troubleOf(host, this.graph) : undefined
    if (!trouble) return prospects
    const isThere = ({instance}: Prospect): boolean => instance.value.status?.nodeName === host.name
    this.add('drain', trouble, prospects.find((one) => isThere(one) && one.owner) ?? prospects.find(isThere))
    const what = trouble.reason === 'HostDown' ? 'its host' : "its host's virt-handler"
    const why = `${what} is down, so it can neither migrate nor be seen to stop`
    return prospects.map((one) => (isThere(one) ? this.changed(one, 'drain', {fate: 'blocks', why}) : one))
  }

  private withRoomOn(
    infra: Infra,
    remaining: readonly Host[],
    prospects: Prospect[],
    scenario: Scenario,
  ): Prospect[] {
    const movers = prospects.filter((one) => /^(migrates|restarts)$/.test(one[scenario].fate))
    const {shortages, doubts} = roomFor(movers, remaining, this.graph)
    const {gap, found} = infra.nodes
    const unread =
      shortages.length > 0 && (gap?.message ?? (found.length === 0 && 'The infra cluster lists no Nodes.'))
    if (scenario === 'drain') {
      if (unread) this.doubts.push(`It is not known whether the other hosts have room. ${unread}`)
      if (doubts[0])
        this.doubts.push(`It is not known whether all volumes can leave their host. ${doubts[0].message}`)
    }
    if (unread) return prospects
    const stuck = new Map<Prospect, string>()
    for (const alike of groupBy(
      shortages,
      ({why, residents: [one]}) => `${one && clusterIdOf(one)} ${why}`,
    ).values()) {
      const [{of, why, hitsAll}] = alike
      const vms = alike.flatMap(({residents}) => residents)
      const reason = of === 'hosts' ? 'NoHostLeft' : 'NoMemoryLeft'
      if (vms[0]) this.add(scenario, finding(reason, vms[0].instance, {vms: vmsText(vms), words: why}))
      if (hitsAll) for (const one of vms) stuck.set(one, why)
    }
    return prospects.map((one) => {
      const why = stuck.get(one)
      const {fate, isDrainedFirst} = one[scenario]
      if (!why) return one
      return this.changed(
        one,
        scenario,
        fate === 'migrates' ? {fate: 'blocks', why} : {fate: 'stays-down', isDrainedFirst, why},
      )
    })
  }

  /** Of one tenant, or of none. */
  private addVms(prospects: readonly Prospect[]): void {
    for (const scenario of ['drain', 'loss'] as const)
      for (const alike of groupBy(prospects, (one) => one[scenario].why).values()) {
        const [first] = alike
        const {fate, why: words} = first[scenario]
        if (this.explained.has(first[scenario])) continue
        const values = {vms: vmsText(alike), words}
        if (fate === 'blocks') this.add(scenario, finding('DrainWouldHang', first.instance, values), first)
        if (fate === 'stays-down')
          this.add(scenario, finding('VMWouldStayDown', first.instance, values), first)
        if (fate === 'unknown' && scenario === 'drain')
          this.doubts.push(`It is not known what becomes of ${values.vms}: ${words.replace(/\.?$/, '.')}`)
      }
    const unread = prospects.filter(
      ({owner, instance, drain}) =>
        !owner &&
        instance.value.metadata.labels?.[MACHINE_NAME_LABEL] &&
        !/^(migrates|leaves)$/.test(drain.fate),
    )
    if (unread.length > 0)
      this.doubts.push(
        `The Machines of ${vmsText(unread)} are not among those that were read, so their quorums and pools are not judged.`,
      )
  }

  private addProvider({cluster, prospects}: Tenant): void {
    const awaiting = prospects.filter(({drain}) => drain.isDrainedFirst)
    if (awaiting.length === 0) return
    const obstacleTo = obstaclesIn(cluster, this.graph)
    for (const alike of groupBy(awaiting, (one) => obstacleTo(one)?.words ?? '').values()) {
      const {is, words = ''} = obstacleTo(alike[0]) ?? {}
      if (is === 'hangs') {
        this.add('drain', finding('DrainWouldHang', alike[0].instance, {vms: vmsText(alike), words}))
        for (const one of alike) this.unevicted.set(one, words)
      }
      if (is === 'unknown')
        this.doubts.push(
          `It is not known whether the provider would evict the VMs that have eviction strategy External. ${words}`,
        )
    }
  }

  private noteHostedControlPlanes(): void {
    const hosted = [...this.fleet.tenants].filter(([, [one]]) => {
      const cluster = one && this.graph.source.get(MANAGEMENT, kinds.Clusters, clusterKeyOf(one.machine))
      return hasHostedControlPlane(ifPresent(cluster))
    })
    if (hosted.length > 0)
      this.notices.push(
        `Only VMs are judged. The control planes of ${someOf(hosted.map(([id]) => id))} are pods of this cluster, which only their disruption budgets protect.`,
      )
  }
}

const inRank = (findings: readonly CheckFinding[]): CheckFinding[] =>
  findings.toSorted((a, b) => rankOf(a.reason as Reason) - rankOf(b.reason as Reason))

const placeInList = ({cluster = '~', isControlPlane, namespace, name}: VmReport): string =>
  `${cluster} ${isControlPlane ? 0 : 1} ${namespace} ${name}`

/** From what the source has answered so far. A name that is wrong is returned, since more answers may yet come. */
export function checkHosts(source: FleetSource, question: HostQuestion): HostReport | BadInput {
  const graph = new Graph(source)
  const fleet = survey(graph, question.namespace, question.infra)
  const choice = chooseHosts(fleet, question.names, question.infra)
  if (choice instanceof BadInput) return choice
  // The survey's own gaps are among the choice's doubts, or are of other clusters.
  graph.gaps.clear()
  const check = new HostCheck(graph, fleet, new Commands(question.kubectlFlags ?? []))
  for (const infra of fleet.infras) {
    const hosts = choice.hosts.filter((host) => host.infra === infra)
    if (hosts.length > 0) check.addHosts(infra, hosts)
  }
  check.addTenants()
  const doubts = [...choice.doubts, ...check.doubts]
  const untold = gapNotices([...graph.gaps.values()], doubts)
  return {
    findings: inRank(check.findings.drain),
    notices: [...new Set([...doubts, ...check.notices, ...untold, ...source.notices()])],
    complete: doubts.length === 0,
    hosts: choice.hosts.map((host) => {
      const [{secret}] = host.infra.refs
      return {name: host.name, state: stateOf(host), infra: secret && keyText(secret)}
    }),
    vms: check.vms.sort((a, b) => (placeInList(a) < placeInList(b) ? -1 : 1)),
    suddenLoss: inRank(check.findings.loss),
  }
}
