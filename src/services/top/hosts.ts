// A host's row rests on every machine of the fleet, so all rows are worked out together.

import {clusterKeyOf} from '../../diagnose/assessment.js'
import {Commands} from '../../diagnose/commands.js'
import {blindSpots} from '../../diagnose/hosts/choice.js'
import {hasExternalEtcd, membersAmong, restsOn} from '../../diagnose/hosts/members.js'
import {type Host, type Survey, stateOf, survey, troubleOf} from '../../diagnose/hosts/survey.js'
import {Graph, ifFound} from '../../fleet/graph.js'
import {Clusters} from '../../fleet/kinds.js'
import type {FleetSource} from '../../fleet/source.js'
import type {LiveSource} from '../../fleet/sources/live/live-source.js'
import {isControlPlaneMachine} from '../../model/cluster-api.js'
import {MANAGEMENT} from '../../model/cluster-ref.js'
import {isTrue} from '../../model/conditions.js'
import {sameJson} from '../../model/merge-patch.js'
import {keyText} from '../../model/object.js'
import {parseSelector} from '../../model/selector.js'
import {kubectlFlagsOf} from '../connection.js'
import type {HostRow, Table} from './rows.js'
import type {TopRequest} from './session.js'

/** On a busy fleet, the rows get at most this share of the time. */
const MOST_LOAD = 0.1

function quorumsOn({residents}: Host, {tenants}: Survey, graph: Graph): string[] {
  const machines = residents.flatMap(({owner}) =>
    owner && isControlPlaneMachine(owner.machine.value) ? owner.machine : [],
  )
  const clusters = new Map(machines.map((machine) => [keyText(clusterKeyOf(machine)), clusterKeyOf(machine)]))
  return [...clusters].flatMap(([id, key]) => {
    const names = machines.filter((one) => keyText(clusterKeyOf(one)) === id).map((one) => one.key.name)
    const isResting = restsOn(membersAmong(tenants.get(id) ?? []), names)
    return isResting && !hasExternalEtcd(ifFound(graph.get(MANAGEMENT, Clusters, key)), graph) ? id : []
  })
}

function standingOf(
  host: Host,
  {providers}: Survey,
  graph: Graph,
  commands: Commands,
): Pick<HostRow, 'health' | 'waitsFor'> {
  const trouble = troubleOf(host, graph)
  if (!trouble) return {health: host.node ? 'ok' : 'unknown', waitsFor: undefined}
  const {reason, message, since, inspect, at} = trouble
  const machine = host.residents.find(({owner}) => owner)?.owner?.machine
  const next = machine
    ? commands.after({...trouble, severity: 'blocked'}, machine, graph)
    : commands.describeStray(inspect ?? at, providers)
  return {health: 'blocked', waitsFor: {reason, message, since: since ?? undefined, next}}
}

function hostRow(host: Host, fleet: Survey, graph: Graph, commands: Commands): HostRow {
  const {name, residents, node} = host
  const [{secret}] = host.infra.refs
  const infra = secret && keyText(secret)
  const machines = residents.flatMap(({owner}) => owner?.machine ?? [])
  return {
    id: `${name} ${infra ?? ''}`,
    name,
    infra,
    ...standingOf(host, fleet, graph, commands),
    state: stateOf(host),
    vms: residents.length,
    otherVms: residents.length - machines.length,
    tenants: [...new Set(machines.map((machine) => keyText(clusterKeyOf(machine))))].sort(),
    controlPlanes: machines.filter(({value}) => isControlPlaneMachine(value)).length,
    unmigratable: residents.filter(({instance}) => !isTrue(instance.value, 'LiveMigratable')).length,
    quorums: quorumsOn(host, fleet, graph).sort(),
    createdAt: node?.value.metadata.creationTimestamp,
  }
}

/** It asks no workload cluster: a member's health is what its VMI and its Machine say. */
export function hostTable(
  source: FleetSource,
  scope: string | undefined,
  request: TopRequest,
): Table<HostRow> {
  const graph = new Graph(source)
  const fleet = survey(graph, scope)
  const commands = new Commands(kubectlFlagsOf(request))
  const selector = parseSelector(request.selector ?? '')
  const rows = fleet.hosts
    .filter(({node}) => selector(node?.value.metadata.labels))
    .map((host) => hostRow(host, fleet, graph, commands))
  const gaps = [fleet.gap, ...fleet.infras.flatMap(({nodes, instances}) => [nodes.gap, instances.gap])]
  if (gaps.some((gap) => gap?.why === 'pending')) return {rows, state: 'loading'}
  const [blind] = blindSpots(fleet)
  const lack = (kind: 'nodes' | 'instances', effect: string): string | undefined => {
    const gap = fleet.infras.find((infra) => infra[kind].gap)?.[kind].gap
    if (!gap || blind?.includes(gap.message)) return undefined
    // Most tenants never have these rights, and the server's whole refusal would fill their screen.
    return gap.why === 'forbidden' ? `${effect}, for lack of rights.` : `${effect}. ${gap.message}`
  }
  const problems = [
    blind,
    lack('nodes', 'Hosts are known only by their VMIs'),
    lack('instances', 'The VMs of other namespaces are not counted'),
    scope !== undefined &&
      rows.some(({otherVms}) => otherVms > 0) &&
      `Only the tenants of namespace ${scope} are counted.`,
  ]
  const problem = problems.filter(Boolean).join(' ') || undefined
  return {rows, state: blind && rows.length === 0 ? 'failed' : 'ready', problem}
}

/** Works a table out again when it is looked at and something has changed. */
export class HostBoard {
  private made?: Table<HostRow>
  private isOld = true
  private dueAt = 0

  constructor(
    private readonly make: () => Table<HostRow>,
    private readonly live: LiveSource | undefined,
    onChange: () => void,
  ) {
    const touch = (): void => {
      this.isOld = true
      onChange()
    }
    live?.cache.listen({onChange: touch, onTransition: touch})
  }

  table(): Table<HostRow> {
    const startedAt = performance.now()
    if (this.made && (!this.isOld || startedAt < this.dueAt)) return this.made
    const table = this.make()
    this.dueAt = startedAt + (performance.now() - startedAt) / MOST_LOAD
    this.isOld = table.state === 'loading' || (this.live?.isLoading ?? false)
    const before = this.made?.rows ?? []
    const known = new Map(before.map((row) => [row.id, row]))
    const rows = table.rows.map((row) =>
      sameJson(known.get(row.id), row) ? (known.get(row.id) ?? row) : row,
    )
    // A new infra Secret is no reason to empty the screen.
    const isSame =
      (table.state === 'loading' && rows.length === 0) ||
      (rows.length === before.length && rows.every((row, at) => row === before[at]))
    this.made = {...table, rows: isSame ? before : rows}
    return this.made
  }
}
