import {counted} from '../model/text.js'
import type {DemoListener, DemoResult, MachineRow} from '../services/demo.js'
import type {Item} from '../services/reconcile/item.js'
import type {Progress} from '../services/reconcile/report.js'
import type {Output} from './output.js'
import {ReconcileView} from './reconcile-view.js'
import {exportLine, FIRST_STEPS, suggestionLines, THINGS_TO_FIND} from './sandbox.js'
import type {Column} from './table.js'

const PURPOSES: Readonly<Record<string, string>> = {
  management: "Cluster API's objects",
  infra: 'the VMs',
  workload: 'the Nodes',
}

const MILESTONES = ['WaitingForControlPlaneAvailable', 'BootstrapUnfinished', 'Ready']

const MACHINE_COLUMNS: readonly Column<MachineRow>[] = [
  {title: 'MACHINE', cell: ({name}) => name},
  {
    title: 'PHASE',
    cell: ({phase}) => phase ?? '-',
    tone: ({phase}) => (phase === 'Running' ? 'good' : 'warn'),
  },
  {title: 'VM ON', cell: ({host}) => host ?? '-'},
  {title: 'ADDRESS', cell: ({address}) => address ?? '-'},
  {
    title: 'NODE',
    cell: ({node}) => (node ? (node.isReady ? 'Ready' : 'NotReady') : '-'),
    tone: ({node}) => (node?.isReady ? 'good' : 'warn'),
  },
  {title: 'PROVIDER ID', cell: ({node}) => node?.providerID ?? '-'},
]

/** Tells the demo's story around the output of `reconcile`. */
export class DemoView implements DemoListener {
  private readonly passes: ReconcileView
  private readonly told = new Set<string>()

  constructor(private readonly output: Output) {
    this.passes = new ReconcileView(output, {format: 'table', streams: true})
  }

  readonly notice = (text: string): void => this.output.notice(text)
  readonly progress = (text: string): void => this.output.progress(text)

  onStart(progress: () => Progress): void {
    this.passes.onStart(progress)
  }

  /** Only the main steps: every pass would be some 120 lines. */
  onItem(item: Item): void {
    const actions = item.actions.filter(({verb, cluster}) => verb === 'create' || cluster !== 'management')
    const isMilestone = item.outcome === 'failed' || MILESTONES.includes(item.reason)
    const step = `${item.kind} ${item.name} ${item.reason}`
    if (actions.length > 0 || (isMilestone && !this.told.has(step))) this.passes.onItem({...item, actions})
    this.told.add(step)
  }

  onFleet(servers: Parameters<DemoListener['onFleet']>[0]): void {
    const {output} = this
    output.progress()
    output.print('Three real API servers are running. Cluster API and KubeVirt are simulated.\n')
    for (const {role, url} of servers) output.print(`  ${role.padEnd(10)}  ${url}  ${PURPOSES[role]}`)
    output.print('\nCluster blue is declared, but no controller is there to give it VMs.')
    output.print(`These are the main steps of ${output.paint('strong', 'kubectl capk reconcile --wait')}:\n`)
  }

  onResult({items, machines, tunnels, elapsedMs}: DemoResult): void {
    const {output} = this
    output.progress()
    if (items.some(({outcome}) => outcome !== 'settled')) {
      this.passes.report(items)
      return
    }
    const writes = items.flatMap(({actions}) => actions).length
    output.print('')
    output.table(MACHINE_COLUMNS, machines, 'table')
    const summary = `${counted(machines.length, 'machine')} went from nothing to ready in ${(elapsedMs / 1000).toFixed(1)} s`
    output.print(`\n${output.paint('good', summary)}, with ${counted(writes, 'write')}.`)
    output.print(
      `The VMs cannot be reached directly, so ${counted(tunnels.ssh, 'SSH check')} and ${counted(tunnels.api, 'API connection')}\nwent through the infra cluster's port-forward.`,
    )
  }

  onKept(kubeconfig: string): void {
    this.output.progress()
    this.output.print(
      `\nThe fleet stays up until Ctrl-C. In another terminal:\n\n  ${exportLine(kubeconfig)}`,
    )
    this.output.print(suggestionLines(THINGS_TO_FIND))
  }

  onRemoved(): void {
    this.output.print('\nThat fleet is gone again. To explore one yourself:\n')
    this.output.print('  kubectl capk sandbox up && eval "$(kubectl capk sandbox env)"')
    this.output.print(suggestionLines([...FIRST_STEPS, ...THINGS_TO_FIND]))
    this.output.print('\nIn a clone, `npm link` makes `kubectl capk` work.')
  }
}
