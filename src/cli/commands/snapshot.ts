import {Flags} from '@oclif/core'
import {BadInput, Exit, type ExitCode} from '../../model/failure.js'
import {wordArg} from '../shared/args.js'
import {CapkCommand} from '../shared/command.js'
import {
  connectionFlags,
  connectionRequest,
  defaultDuration,
  durationFlag,
  routeFlag,
  selectionFlags,
} from '../shared/flags.js'

export default class Snapshot extends CapkCommand {
  static override summary = 'Save an incident for a colleague or a vendor'
  static override description =
    `Saves all that \`why\` needs of a cluster, a machine, a namespace or the fleet, from the management, infra and workload clusters, with the ends of the logs of what is unwell. The file is a plain .tgz without Secrets' data, kubeconfigs, user data or tokens. \`why --from\` and \`top --from\` read it. It only reads the clusters.

Exits 0 when it has written the file, whatever the fleet's health.`
  static override usage = '[TYPE/NAME] --to FILE.tgz [flags]'
  static override strict = false
  static override args = {
    object: wordArg({description: 'Anything that `why` takes. Without it, the whole namespace'}),
  }

  static override examples = [
    {description: 'One cluster', command: '<%= config.bin %> snapshot cluster/blue --to blue.tgz'},
    {description: 'The whole fleet, into a pipe', command: '<%= config.bin %> snapshot -A --to - | tar -tz'},
  ]

  static override flags = {
    ...connectionFlags,
    ...selectionFlags,
    ...routeFlag,
    to: Flags.string({
      summary: 'The file to write, or - for stdout',
      helpValue: '<file>',
      required: true,
    }),
    timeout: durationFlag({
      summary: 'How long an infra or workload cluster may stay silent before it is left out',
      positive: true,
      ...defaultDuration('10s'),
    }),
    'no-logs': Flags.boolean({summary: 'Leave out the logs of what is unwell, and of its controllers'}),
    'no-ssh': Flags.boolean({summary: 'Do not log in to a guest to ask whether its bootstrap has finished'}),
  }

  protected async execute(): Promise<ExitCode> {
    const {argv, flags} = await this.parse(Snapshot)
    const {output} = this
    const to = flags.to === '-' ? undefined : flags.to
    if (to === undefined && output.streams.stdout.isTTY)
      throw new BadInput('--to - would write an archive to the terminal.', 'Pipe it on, or name a file.')
    const [{takeSnapshot}, {printSaved, reportOf}] = await Promise.all([
      import('../../services/snapshot.js'),
      import('../../print/snapshot-report.js'),
    ])
    output.progress('Reading the management, infra and workload clusters')
    const {snapshot, archive} = await takeSnapshot(
      {
        connection: connectionRequest(flags, output),
        words: argv.map(String),
        selector: flags.selector,
        timeoutMs: flags.timeout,
        checksBootstrap: !flags['no-ssh'],
        keepsLogs: !flags['no-logs'],
        to,
        writtenBy: `kubectl capk ${this.config.version}`,
        report: (description, subject) => reportOf(output, description, subject),
      },
      this.signal,
    )
    output.progress()
    // A failed write stops the command through its signal, which also sets the exit code.
    const failure =
      to === undefined && (await new Promise((done) => output.streams.stdout.write(archive, done)))
    if (failure) return Exit.failed
    printSaved(output, snapshot, to)
    return Exit.ok
  }
}
