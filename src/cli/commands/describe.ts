import {Flags} from '@oclif/core'
import {BadInput, Exit, type ExitCode} from '../../model/failure.js'
import type {Format} from '../../print/output.js'
import type {WatchListener} from '../../services/watch/fleet-watch.js'
import type {WatchRequest} from '../../services/watch/run.js'
import {wordArg} from '../shared/args.js'
import {CapkCommand} from '../shared/command.js'
import {
  addressFlag,
  connectionFlags,
  connectionRequest,
  defaultDuration,
  durationFlag,
  fromFlags,
  outputFlag,
  routeFlag,
  selectionFlags,
} from '../shared/flags.js'
import {keepHeapTight} from '../shared/heap.js'

export default class Describe extends CapkCommand {
  static override summary = 'Learn why a cluster or machine is stuck'
  static override description =
    `Draws a cluster or machine across the management, infra and workload clusters. For whatever is not ready it names the deepest cause, its age, the evidence and a command to run next. It only reads, from clusters or from files.

Exits 0 with no blockers, 1 if one needs a person, and 3 if all are ordinary waits or cannot be seen from here. With --watch it stays, prints each blocker as it begins, changes and ends, and exits 0 when it is stopped.`
  static override aliases = ['why']
  static override usage = '[NAME | TYPE/NAME] [flags]'
  static override strict = false
  static override args = {
    object: wordArg({
      description:
        'A cluster, machine, machinedeployment, machinepool, kubevirtcluster, kubevirtmachine, vm, node, hostedcluster or nodepool. A bare name is looked up. Without one, the whole namespace',
    }),
  }

  static override examples = [
    {description: 'What is stuck in a namespace', command: '<%= config.bin %> describe -n team-a'},
    {
      description: 'Follow one machine down to its VM, launcher pod and Node',
      command: '<%= config.bin %> why machine/w-0',
    },
    {
      description: 'Every object of a cluster, healthy ones included',
      command: '<%= config.bin %> describe cluster/blue -o wide',
    },
    {description: 'The machine behind a name in a page', command: '<%= config.bin %> why blue-md-0-x7k2p'},
    {description: 'A dump that somebody sent', command: '<%= config.bin %> why --from support-bundle.tar.gz'},
    {
      description: 'Follow the whole fleet, and serve metrics to alert on',
      command: '<%= config.bin %> why -A --watch --metrics-addr :8080',
    },
    {
      description: 'VMs, Services and user data that nothing owns',
      command: '<%= config.bin %> describe --orphans -A',
    },
  ]

  static override flags = {
    ...connectionFlags,
    ...selectionFlags,
    ...outputFlag,
    ...routeFlag,
    ...fromFlags,
    'stuck-after': durationFlag({
      summary: 'A wait older than this needs a person; by default each reason has its own limit',
    }),
    watch: Flags.boolean({
      char: 'w',
      summary: 'Stay, and print each blocker as it begins, changes and ends',
      exclusive: ['from', 'orphans'],
    }),
    'metrics-addr': addressFlag({
      summary: 'With --watch, serve Prometheus /metrics here',
      dependsOn: ['watch'],
    }),
    orphans: Flags.boolean({
      summary: 'List VMs, Services and user data on infra clusters that no machine or cluster owns',
      exclusive: ['selector', 'from'],
    }),
    'infra-secret': Flags.string({
      summary: 'With --orphans, also search the infra cluster of this kubeconfig Secret',
      helpValue: '<[namespace/]name>',
      multiple: true,
      multipleNonGreedy: true,
      dependsOn: ['orphans'],
    }),
    timeout: durationFlag({
      summary: 'How long an infra or workload cluster may stay silent before it counts as unknown',
      positive: true,
      ...defaultDuration('3s'),
    }),
    'no-ssh': Flags.boolean({summary: 'Do not log in to a guest to ask whether its bootstrap has finished'}),
  }

  protected async execute(): Promise<ExitCode> {
    const {argv, flags} = await this.parse(Describe)
    const words = argv.map(String)
    if (flags.orphans && words.length > 0)
      throw new BadInput(
        '--orphans searches for a whole namespace and takes no object.',
        `Leave out "${words[0]}".`,
      )
    const request = {
      connection: connectionRequest(flags, this.output),
      words,
      selector: flags.selector,
      from: flags.from,
      at: flags.at,
      stuckAfterMs: flags['stuck-after'],
      timeoutMs: flags.timeout,
      checksBootstrap: !flags['no-ssh'],
      infraSecrets: flags['infra-secret'] ?? [],
    }
    this.output.progress(
      `Reading ${flags.from ? 'the files' : 'the management, infra and workload clusters'}`,
    )
    if (flags.watch) return this.follow({...request, metricsAddress: flags['metrics-addr']}, flags.output)
    const [{describe, listOrphans}, {printDescription, printOrphans}] = await Promise.all([
      import('../../services/describe.js'),
      import('../../print/describe-report.js'),
    ])
    if (flags.orphans) {
      const {report, exit} = await listOrphans(request, this.signal)
      this.output.progress()
      printOrphans(this.output, report, flags.output)
      return exit
    }
    const {description, subject, exit} = await describe(request, this.signal)
    this.output.progress()
    printDescription(this.output, description, subject, flags.output)
    return exit
  }

  private async follow(request: WatchRequest, format: Format): Promise<ExitCode> {
    const {output} = this
    this.runsUntilStopped = true
    this.runsWhileRead = true
    keepHeapTight()
    const [{watchBlockers}, {printBlockerEvent}] = await Promise.all([
      import('../../services/watch/run.js'),
      import('../../print/blocker-stream.js'),
    ])
    const listener: WatchListener = {
      event: (event) => printBlockerEvent(output, event, format),
      notice: (text, tone) => output.notice(text, tone),
      synced: () => {
        output.progress()
        output.notice('watching', 'dim')
      },
    }
    await watchBlockers(request, listener, this.signal)
    return Exit.ok
  }
}
