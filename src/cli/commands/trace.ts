import {Flags} from '@oclif/core'
import {BadInput, type ExitCode} from '../../model/failure.js'
import {parseFieldPath} from '../../trace/field-filter.js'
import {wordArg} from '../shared/args.js'
import {CapkCommand} from '../shared/command.js'
import {
  connectionFlags,
  connectionRequest,
  defaultDuration,
  durationFlag,
  outputFlag,
  routeFlag,
  selectionFlags,
} from '../shared/flags.js'
import {keepHeapTight} from '../shared/heap.js'

export default class Trace extends CapkCommand {
  static override summary = 'See every change, its writer, and the watch itself'
  static override description =
    `Prints one timeline of changes to any kinds, as field diffs with secrets masked, and of the watches that carry them. It points out managers that fight over a field, objects in a hot loop, and watches that a timeout keeps cutting. It only reads.`
  static override usage = 'trace TYPE[/NAME]... [flags]'
  static override strict = false
  static override args = {
    type: wordArg({description: 'A type or TYPE/NAME. A later word that is no type is a name'}),
  }

  static override examples = [
    {
      description: 'Every change to machines and their provider objects',
      command: '<%= config.bin %> trace machines kubevirtmachines -n team-a',
    },
    {
      description: 'Follow a machine onto its infra and workload clusters until it is ready',
      command: '<%= config.bin %> trace machine/w-0 --related --until-ready',
    },
    {
      description: 'Find out who keeps changing a Deployment',
      command: '<%= config.bin %> trace deploy web --ignore-status --for 5m',
    },
    {
      description: 'Follow one field',
      command: "<%= config.bin %> trace machines --field 'status.conditions[type=Ready]'",
    },
    {
      description: 'See why a machine would be reconciled',
      command: '<%= config.bin %> trace kubevirtmachine/w-0 --reconcilers',
    },
    {
      description: 'Record a cluster',
      command: '<%= config.bin %> trace cluster/blue --related --record blue.trace',
    },
    {
      description: 'Read the recording later, without a cluster',
      command: '<%= config.bin %> trace --replay blue.trace',
    },
  ]

  static override flags = {
    ...connectionFlags,
    ...selectionFlags,
    ...outputFlag,
    ...routeFlag,
    related: Flags.boolean({
      summary: 'Follow a cluster or machine into its infra and workload clusters, with Events',
      exclusive: ['all-namespaces', 'selector'],
    }),
    reconcilers: Flags.boolean({
      summary: 'Show which reconciler each change would wake, for which object and why',
    }),
    for: durationFlag({summary: 'Stop after this long', positive: true}),
    'until-ready': Flags.boolean({
      summary: 'Stop once the objects are ready; exit 3 if --for runs out first',
    }),
    initial: Flags.boolean({summary: 'Print the objects that exist at the start as ADDED'}),
    'ignore-status': Flags.boolean({summary: 'Hide changes that touch nothing but status'}),
    field: Flags.string({
      summary: 'Show only changes at or below this path, such as spec.replicas; repeatable',
      helpValue: '<path>',
      multiple: true,
      multipleNonGreedy: true,
    }),
    'sync-period': durationFlag({
      summary: 'How often to read what may not be watched, and the longest wait between retries',
      positive: true,
      ...defaultDuration('10s'),
    }),
    record: Flags.string({
      summary: 'Also save the trace to a new file, with secrets masked',
      helpValue: '<file>',
    }),
    replay: Flags.string({
      summary: 'Read a recording instead of a cluster',
      helpValue: '<file>',
      exclusive: ['record', 'related', 'reconcilers', 'for', 'until-ready', 'selector'],
    }),
  }

  protected async execute(): Promise<ExitCode> {
    const {argv, flags} = await this.parse(Trace)
    keepHeapTight()
    const words = argv.map(String)
    const needsObjects =
      !flags.reconcilers || flags.related || flags['until-ready'] || flags.selector !== undefined
    if (flags.replay === undefined && words.length === 0 && needsObjects)
      throw new BadInput(
        'There is nothing to trace.',
        'Name a type or an object, such as machines or cluster/NAME.',
      )
    if (flags.replay !== undefined && words.length > 0)
      throw new BadInput('--replay reads a whole recording and takes no types.', `Leave out "${words[0]}".`)
    if (flags.record === '-')
      throw new BadInput('--record takes a file, not stdout.', 'For entries on stdout, use -o json.')
    const fields = flags.field?.map(parseFieldPath)

    this.runsUntilStopped = !flags['until-ready']
    this.runsWhileRead = this.runsUntilStopped && flags.record === undefined
    const [{trace, replay}, {TraceView}] = await Promise.all([
      import('../../services/trace.js'),
      import('../../print/trace-view.js'),
    ])
    const {output: format, initial, verbose, selector, related, reconcilers, record} = flags
    const view = new TraceView(
      this.output,
      {
        format,
        initial,
        verbose,
        fields,
        ignoreStatus: flags['ignore-status'],
        spreads: related || reconcilers,
      },
      this.signal,
    )
    const request = {
      ...{words, selector, related, reconcilers, initial, record},
      connection: connectionRequest(flags, this.output),
      untilReady: flags['until-ready'],
      forMs: flags.for,
      syncPeriodMs: flags['sync-period'],
    }
    const {summary, exit} = await (flags.replay === undefined
      ? trace(request, view, this.signal)
      : replay(flags.replay, view, this.signal))
    view.printSummary(summary)
    return exit
  }
}
