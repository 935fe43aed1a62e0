import {Flags} from '@oclif/core'
import {BadInput, Exit, type ExitCode} from '../../model/failure.js'
import {VIEWS, viewNamed} from '../../services/top/rows.js'
import {wordArg} from '../shared/args.js'
import {CapkCommand} from '../shared/command.js'
import {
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

export default class Top extends CapkCommand {
  static override summary = 'Watch clusters, machines, pools and hosts live, worst first'

  static override description =
    `A full-screen view of the management, infra and workload clusters together, fed by watches. Enter shows why an object is stuck, or what draining a host would cost; / filters, ? lists the keys and q quits.

It only reads, unless you press r and then agree to the plan. With --once, with -o, or off a terminal it prints one table and exits: with 0 whatever the rows say, and with 1 if they cannot be read.`

  static override examples = [
    {description: 'Every cluster, with a live probe', command: '<%= config.bin %> top -A'},
    {
      description: "One cluster's machines, with no key that can write",
      command: '<%= config.bin %> top machines -n team-a -l cluster.x-k8s.io/cluster-name=blue --read-only',
    },
    {
      description: 'Every infra host, and the quorums that rest on it',
      command: '<%= config.bin %> top hosts',
    },
    {description: 'One table, for a script', command: '<%= config.bin %> top machines -A -o json'},
  ]

  static override usage = `top [${VIEWS.join('|')}] [flags]`
  static override args = {
    view: wordArg({description: `One of ${VIEWS.join(', ')}; by default clusters`}),
  }

  static override flags = {
    ...connectionFlags,
    ...selectionFlags,
    ...routeFlag,
    ...fromFlags,
    ...outputFlag,
    once: Flags.boolean({summary: 'Print one table and exit'}),
    'read-only': Flags.boolean({summary: 'Remove the keys that can write'}),
    timeout: durationFlag({summary: 'How long one probe may take', positive: true, ...defaultDuration('3s')}),
    interval: durationFlag({
      summary: 'How often each cluster is probed; by default 10s, or 2.5s for each cluster if that is longer',
      positive: true,
    }),
    'lease-namespace': Flags.string({
      summary: "For the r key: where the controllers' Leases are, without the right to look everywhere",
      helpValue: '<name>',
    }),
  }

  protected async execute(): Promise<ExitCode> {
    const {args, flags, metadata} = await this.parse(Top)
    keepHeapTight()
    const {output, signal} = this
    const {stdin, stdout, stderr, env} = output.streams
    const view = viewNamed(args.view ?? 'clusters')
    if (!view) throw new BadInput(`There is no view "${args.view}".`, `Use one of ${VIEWS.join(', ')}.`)
    const request = {
      ...connectionRequest(flags, output),
      from: flags.from,
      at: flags.at,
      selector: flags.selector,
      timeoutMs: flags.timeout,
      intervalMs: flags.interval,
      leaseNamespace: flags['lease-namespace'],
    }
    const hasScreen = stdin.isTTY && stdout.isTTY && env.TERM !== 'dumb'
    if (flags.once || !metadata.flags.output?.setFromDefault || !hasScreen) {
      output.progress(`Reading the ${view}`)
      const {printout} = await import('../../services/top/session.js')
      const [taken, {printSnapshot}] = await Promise.all([
        printout(request, view, signal),
        import('../../tui/snapshot.js'),
      ])
      printSnapshot(output, view, taken, flags.output)
      return Exit.ok
    }

    if (flags.verbose && stderr.isTTY)
      throw new BadInput('The log of -v would be drawn over the screen.', 'Add 2>top.log, or --once.')
    this.runsUntilStopped = true
    const [{TopSession}, {SessionStore}] = await Promise.all([
      import('../../services/top/session.js'),
      import('../shared/top-store.js'),
    ])
    const opened = await TopSession.open(request, signal)
    const session = view === 'hosts' ? await opened.widened(signal) : opened
    const store = new SessionStore(session)
    try {
      await session.logIn(signal)
      const {runTop} = await import('../../tui/run.js')
      await output.holdingWarnings(() =>
        runTop({store, actions: store.actions, view, isReadOnly: flags['read-only'], output}, signal),
      )
    } finally {
      store.close()
    }
    return Exit.ok
  }
}
