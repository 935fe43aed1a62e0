import {Flags} from '@oclif/core'
import {BadInput, Exit, type ExitCode} from '../../model/failure.js'
import {parseShard, type Shard} from '../../model/shard.js'
import {JsonLog} from '../../print/json-log.js'
import {Output} from '../../print/output.js'
import {wordArg} from '../shared/args.js'
import {CapkCommand} from '../shared/command.js'
import {
  addressFlag,
  connectionFlags,
  connectionRequest,
  defaultDuration,
  durationFlag,
  outputFlag,
  routeFlag,
  selectionFlags,
} from '../shared/flags.js'
import {keepHeapTight} from '../shared/heap.js'

const rateFlag = Flags.custom<number>({
  parse: async (text) => {
    if (Number(text) > 0 && Number.isFinite(Number(text))) return Number(text)
    throw new BadInput(`"${text}" is not a rate.`, 'Give a number above 0, such as 20 or 0.5.')
  },
})

const shardFlag = Flags.custom<Shard>({parse: async (text) => parseShard(text), helpValue: '<I/N>'})

/** Read before the flags are parsed, so that a mistake in them is logged as JSON too. */
function asksForJsonLog(argv: readonly string[]): boolean {
  return argv.some(
    (word, at) => (word === '--log-format' ? `${word}=${argv[at + 1]}` : word) === '--log-format=json',
  )
}

const inCluster = {helpGroup: 'IN-CLUSTER'}
const guard = {helpGroup: 'GUARD'}
const load = {helpGroup: 'LOAD', helpValue: '<number>'}

/** A shorter run gains more by speed than by memory. */
const LONG_RUN_MS = 5000

export default class Reconcile extends CapkCommand {
  static override summary = 'Run the reconcilers in this process'

  static override description =
    `A cluster means its KubevirtCluster, machines, templates and pools. A machine means its KubevirtMachine and its Node. No argument means everything in the namespace.

It repeats passes until each object is settled or waits for something outside, then reports. It writes nothing beside a controller that is running.

Exit codes: 0 settled or paused, 1 failed, 2 bad usage, 3 still waiting, 4 refused by a guard.`

  static override examples = [
    {
      description: 'See every write that is due, and why, without sending any',
      command: '<%= config.bin %> reconcile --dry-run',
    },
    {
      description: 'Bring one cluster up while its controller is down',
      command: '<%= config.bin %> reconcile cluster/blue --wait',
    },
    {
      description: 'Have the controller in the cluster look at a machine now',
      command: '<%= config.bin %> reconcile machine/blue-md-0-x7k2p --nudge',
    },
    {
      description: 'Stand in for the controller, one drain at a time',
      command: '<%= config.bin %> reconcile -A --watch --leader-elect --allow-disruption --max-disruptions 1',
    },
    {
      description: 'Be the first of three shards, with probes, metrics and JSON logs',
      command:
        '<%= config.bin %> reconcile -A --watch --shard 0/3 --health-addr :9440 --metrics-addr :8080 --log-format json',
    },
  ]

  static override usage = 'reconcile [TYPE/NAME...] [flags]'
  static override strict = false
  static override args = {
    object: wordArg({
      description:
        'TYPE/NAME, or a TYPE and its names: cluster, machine, machinepool, kubevirtcluster, kubevirtmachine or kubevirtmachinetemplate',
    }),
  }

  static override flags = {
    ...connectionFlags,
    ...selectionFlags,
    ...routeFlag,
    ...outputFlag,
    'dry-run': Flags.boolean({
      summary: 'Show every write, its cluster and its reason, and send none',
      exclusive: ['wait', 'watch'],
    }),
    'exit-code': Flags.boolean({
      summary: 'With --dry-run, exit 3 if there are any writes',
      dependsOn: ['dry-run'],
    }),
    wait: Flags.boolean({summary: 'Stay until everything is settled', exclusive: ['watch']}),
    timeout: durationFlag({summary: 'How long --wait stays; 0 for no limit', ...defaultDuration('10m')}),
    watch: Flags.boolean({char: 'w', summary: 'Run as a controller until stopped'}),
    'sync-period': durationFlag({
      summary: 'The safety-net poll, which runs beside watches and alone without them',
      positive: true,
      ...defaultDuration('90s'),
    }),
    only: Flags.string({
      summary:
        'Run only these of kubevirt-cluster, kubevirt-machine, machine-template, machine-pool and machine-node',
      helpValue: '<name,...>',
      multiple: true,
      multipleNonGreedy: true,
      delimiter: ',',
    }),
    nudge: Flags.boolean({
      summary: 'Write only an annotation, so that the controller in the cluster reconciles now',
      exclusive: ['wait', 'watch'],
      ...guard,
    }),
    force: Flags.boolean({
      summary: "Write although a rival controller's Lease is live or unreadable",
      ...guard,
    }),
    'allow-disruption': Flags.boolean({
      summary: 'Permit what takes capacity from a cluster, such as draining a Node and restarting its VM',
      ...guard,
    }),
    'allow-quorum-loss': Flags.boolean({
      summary: "Let a control-plane machine be disrupted although its cluster would lose etcd's quorum",
      ...guard,
    }),
    'max-disruptions': Flags.integer({
      summary: 'The most disruptions that may be under way at once',
      min: 0,
      helpValue: '<number>',
      ...guard,
    }),
    'leader-elect': Flags.boolean({
      summary: "With --watch and -A, hold the provider's Lease, and write only while holding it",
      dependsOn: ['watch'],
      ...guard,
    }),
    'lease-namespace': Flags.string({
      summary: 'Where the Leases are, without the right to look everywhere; and where to hold one',
      helpValue: '<name>',
      ...guard,
    }),
    shard: shardFlag({
      summary:
        'With --watch and -A, work on part I of N of the clusters, counted from 0; implies --leader-elect',
      dependsOn: ['watch'],
      exclusive: ['force'],
      ...inCluster,
    }),
    'health-addr': addressFlag({
      summary: 'With --watch, serve /healthz and /readyz here',
      dependsOn: ['watch'],
      ...inCluster,
    }),
    'metrics-addr': addressFlag({
      summary: 'With --watch, serve Prometheus /metrics here',
      dependsOn: ['watch'],
      ...inCluster,
    }),
    'log-format': Flags.option({
      summary: 'With json, every line on stdout and stderr is a JSON object',
      options: ['text', 'json'] as const,
      default: 'text' as const,
      ...inCluster,
    })(),
    concurrency: Flags.integer({
      summary: 'Requests at once to each API server',
      default: 16,
      min: 1,
      ...load,
    }),
    qps: rateFlag({summary: 'Requests a second to each API server; by default no cap', ...load}),
    burst: Flags.integer({
      summary: "Requests that may go at once under --qps; by default a second's worth",
      min: 1,
      dependsOn: ['qps'],
      ...load,
    }),
  }

  protected override readonly output = asksForJsonLog(this.argv) ? new JsonLog(process) : new Output(process)

  protected async execute(): Promise<ExitCode> {
    const {argv, flags} = await this.parse(Reconcile)
    const {watch, 'dry-run': dryRun} = flags
    const logsJson = flags['log-format'] === 'json'
    if (logsJson && (flags.output === 'yaml' || flags.output === 'wide'))
      throw new BadInput(`--log-format json cannot print -o ${flags.output}.`, 'Leave out one of them.')
    this.runsUntilStopped = watch
    keepHeapTight(watch ? undefined : LONG_RUN_MS)
    const [{reconcile}, {exitOf}, {ReconcileView}] = await Promise.all([
      import('../../services/reconcile/run.js'),
      import('../../services/reconcile/report.js'),
      import('../../print/reconcile-view.js'),
    ])
    const view = new ReconcileView(this.output, {
      format: logsJson ? 'json' : flags.output,
      showsNamespace: flags['all-namespaces'],
      dryRun,
      streams: watch,
      waits: flags.wait,
    })
    const {selector, only, nudge, force, concurrency, qps, burst} = flags
    const request = {
      ...connectionRequest(flags, this.output),
      ...{selector, only, nudge, force, concurrency, qps, burst, dryRun},
      objects: argv.map(String),
      mode: watch ? 'watch' : flags.wait ? 'wait' : 'once',
      timeoutMs: flags.timeout,
      syncPeriodMs: flags['sync-period'],
      allowDisruption: flags['allow-disruption'],
      allowQuorumLoss: flags['allow-quorum-loss'],
      maxDisruptions: flags['max-disruptions'],
      leaderElect: flags['leader-elect'],
      leaseNamespace: flags['lease-namespace'],
      shard: flags.shard,
      healthAddress: flags['health-addr'],
      metricsAddress: flags['metrics-addr'],
    } as const
    const items = await reconcile(request, view, this.signal)
    if (watch) return Exit.ok
    view.report(items)
    return exitOf(items, {dryRun, exitCode: flags['exit-code']})
  }
}
