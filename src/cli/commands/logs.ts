import {Flags} from '@oclif/core'
import type {ExitCode} from '../../model/failure.js'
import {wordArg} from '../shared/args.js'
import {CapkCommand} from '../shared/command.js'
import {
  connectionFlags,
  connectionRequest,
  defaultDuration,
  durationFlag,
  fromFlags,
  selectionFlags,
} from '../shared/flags.js'

export default class Logs extends CapkCommand {
  static override summary = "Read a guest's serial console, or the logs of the pods behind it"
  static override description =
    `Reads a log on whichever cluster it is, without attaching to the console. Control sequences are removed, and join tokens and keys are masked. For a cluster or a deployment it interleaves the machines, each line with its name.

Exits 0 when it has read every log, 1 if one is turned off or cannot be read, and 3 if one does not exist yet.`
  static override usage = '(NAME | TYPE/NAME) [flags]'
  static override strict = false
  static override args = {
    object: wordArg({
      description: 'A machine, vm, node, machinedeployment or cluster. A bare name is looked up',
    }),
  }

  static override examples = [
    {description: 'The end of a console', command: '<%= config.bin %> logs machine/w-0 --tail=100'},
    {
      description: 'Watch a deployment boot',
      command: '<%= config.bin %> logs machinedeployment/blue-md-0 -f',
    },
    {
      description: 'What the controllers said about a machine',
      command: '<%= config.bin %> logs machine/w-0 --source controller --since 1h',
    },
  ]

  static override flags = {
    ...connectionFlags,
    'all-namespaces': selectionFlags['all-namespaces'],
    ...fromFlags,
    source: Flags.option({
      options: ['console', 'launcher', 'importer', 'controller'] as const,
      default: 'console' as const,
      summary: "The guest's serial console, virt-launcher, CDI's importer, or the provider and Cluster API",
    })(),
    follow: Flags.boolean({
      char: 'f',
      summary: 'Stay, and print new lines, also after a restart or a migration',
      exclusive: ['from', 'previous'],
    }),
    tail: Flags.integer({
      summary:
        'Only the last lines of each log; -1 for all. By default all, or 10 of each of several machines',
      helpValue: '<lines>',
      min: -1,
    }),
    since: durationFlag({summary: 'Only lines newer than this, such as 5m', positive: true}),
    previous: Flags.boolean({
      char: 'p',
      summary: "The log before a container's restart, or before a VM's migration",
    }),
    timestamps: Flags.boolean({summary: 'Begin each line with its time'}),
    unfiltered: Flags.boolean({summary: 'With --source controller, also the lines about other objects'}),
    'max-log-requests': Flags.integer({
      summary: 'How many logs to follow at most',
      helpValue: '<count>',
      default: 50,
      min: 1,
    }),
    output: Flags.option({
      char: 'o',
      options: ['text', 'json'] as const,
      default: 'text' as const,
      summary: 'The format of each line',
    })(),
    timeout: durationFlag({
      summary: 'How long an infra cluster may stay silent',
      positive: true,
      ...defaultDuration('10s'),
    }),
  }

  protected async execute(): Promise<ExitCode> {
    const {argv, flags} = await this.parse(Logs)
    const {source, follow, tail, previous, unfiltered, from, at} = flags
    this.runsUntilStopped = follow
    this.runsWhileRead = follow
    const [{showLogs}, {logView}] = await Promise.all([
      import('../../services/logs/run.js'),
      import('../../print/log-view.js'),
    ])
    this.output.progress('Looking for the log')
    const request = {
      connection: connectionRequest(flags, this.output),
      words: argv.map(String),
      ...{source, follow, tail, previous, unfiltered, from, at},
      sinceMs: flags.since,
      mostStreams: flags['max-log-requests'],
      timeoutMs: flags.timeout,
    }
    return showLogs(
      request,
      logView(this.output, {format: flags.output, timestamps: flags.timestamps}),
      this.signal,
    )
  }
}
