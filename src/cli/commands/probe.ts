import {Flags} from '@oclif/core'
import {BadInput, Exit, type ExitCode} from '../../model/failure.js'
import {timestamp} from '../../model/object.js'
import {type Format, isStructured} from '../../print/output.js'
import {LiveResults} from '../../print/probe-live.js'
import {countsText, probeColumns, summaryText, transitionText} from '../../print/probe-report.js'
import {plain} from '../../print/style.js'
import {SOURCES, type SourceName} from '../../probe/target.js'
import type {WatchListener} from '../../services/probe.js'
import type {ProbeListener, ProbeRequest, Round} from '../../services/probe-session.js'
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

const WATCH_INTERVAL_MS = 120_000
const WAIT_INTERVAL_MS = 2000
const WAIT_TIMEOUT_MS = 600_000

export default class Probe extends CapkCommand {
  static override summary = 'Ask every cluster, all at once, whether it is ready'
  static override description =
    `Each cluster is ready, degraded, down, or unknown when that cannot be told from here. The worst come first. Without --write-status it only reads.

Exits 0 if all are ready, 1 if any is down or degraded, and 3 if any is unknown or there is nothing to probe.`

  static override examples = [
    {description: 'Find what is down, in every namespace', command: '<%= config.bin %> probe -A'},
    {
      description: 'See where one cluster spends its time',
      command: '<%= config.bin %> probe blue -n team-a -o wide',
    },
    {
      description: 'Check the contexts in your own kubeconfig',
      command: '<%= config.bin %> probe --source contexts',
    },
    {
      description: 'In a script, wait for a new cluster',
      command: '<%= config.bin %> probe blue --wait --wait-timeout 15m',
    },
    {
      description: "Keep the status of KubeSphere's members up to date",
      command: '<%= config.bin %> probe --source kubesphere --watch --write-status --failure-threshold 3',
    },
  ]

  static override strict = false
  static override args = {name: wordArg({description: 'Only the clusters with these names'})}

  static override flags = {
    source: Flags.option({
      options: SOURCES,
      multiple: true,
      multipleNonGreedy: true,
      delimiter: ',',
      summary:
        'Where clusters come from, with commas between; by default the first three, as far as installed',
    })(),
    timeout: durationFlag({
      summary: 'For the whole probe of one cluster, from name look-up to last byte',
      positive: true,
      ...defaultDuration('3s'),
    }),
    watch: Flags.boolean({char: 'w', summary: 'Keep probing, and print what changes'}),
    interval: durationFlag({summary: 'Between rounds: 2m for --watch, 2s for --wait', positive: true}),
    'failure-threshold': Flags.integer({
      summary: 'With --watch, how many failures in a row count as one; 1 by default',
      helpValue: '<count>',
      min: 1,
    }),
    wait: Flags.boolean({summary: 'Stay until every cluster is ready'}),
    'wait-timeout': durationFlag({summary: 'How long --wait stays; 10m by default', positive: true}),
    'write-status': Flags.boolean({summary: 'Record the results on KubeSphere Cluster objects'}),
    ...selectionFlags,
    ...outputFlag,
    ...routeFlag,
    ...connectionFlags,
  }

  protected async execute(): Promise<ExitCode> {
    const {flags, argv} = await this.parse(Probe)
    const {watch, wait, interval, output: format} = flags
    if (watch && wait) throw new BadInput('--watch never ends, and --wait does.', 'Give one of them.')
    needs('--interval', interval, '--watch or --wait', watch || wait)
    needs('--failure-threshold', flags['failure-threshold'], '--watch', watch)
    needs('--wait-timeout', flags['wait-timeout'], '--wait', wait)
    const request: ProbeRequest = {
      ...connectionRequest(flags, this.output),
      names: argv.map(String),
      sources: flags.source as SourceName[] | undefined,
      selector: flags.selector,
      timeoutMs: flags.timeout,
      writeStatus: flags['write-status'],
      failureThreshold: flags['failure-threshold'],
    }
    this.runsUntilStopped = watch
    this.runsWhileRead = watch && !request.writeStatus
    const service = await import('../../services/probe.js')
    // A request log would be drawn over.
    const live = new LiveResults(this.output, !isStructured(format) && !wait && !flags.verbose)
    const listener: ProbeListener = {
      onStart: (count) => live.expect(count),
      onResult: (result) => live.add(result),
      onNotice: (text) => {
        live.end()
        this.output.notice(text)
      },
    }
    try {
      if (watch) {
        const timed = {...request, intervalMs: interval ?? WATCH_INTERVAL_MS}
        await service.probeOverTime(timed, {...listener, onRound: this.follower(format, live)}, this.signal)
        return Exit.ok
      }
      const round = await (wait
        ? service.probeUntilReady(
            {
              ...request,
              intervalMs: interval ?? WAIT_INTERVAL_MS,
              waitMs: flags['wait-timeout'] ?? WAIT_TIMEOUT_MS,
            },
            {...listener, onRound: (unready) => this.showWaiting(unready)},
            this.signal,
          )
        : service.probeOnce(request, listener, this.signal))
      live.end()
      if (isStructured(format)) this.output.document({items: round.items, summary: round.summary}, format)
      else this.printTable(round, format)
      for (const {message} of round.problems) this.output.notice(message, 'warn')
      return round.exit
    } finally {
      live.end()
    }
  }

  private printTable({items, summary}: Round, format: Format): void {
    if (items.length === 0) return
    this.output.table(probeColumns(items), items, format)
    this.output.print(`\n${summaryText(summary, items, this.output.paint)}`)
  }

  private showWaiting({summary, problems}: Round): void {
    this.output.progress(problems[0]?.message ?? `Waiting for ${countsText(summary, plain)}`)
  }

  /** Prints the first round whole, then transitions. A problem is said once for as long as it lasts. */
  private follower(format: Format, live: LiveResults): WatchListener['onRound'] {
    let said: readonly string[] | undefined
    return (round, transitions) => {
      live.end()
      const time = new Date()
      if (isStructured(format)) {
        for (const transition of transitions)
          this.output.entry({time: timestamp(time), ...transition}, format)
      } else if (said) {
        for (const transition of transitions)
          this.output.print(transitionText(transition, time, this.output.paint))
      } else this.printTable(round, format)
      const messages = round.problems.map(({message}) => message)
      for (const message of messages) if (!said?.includes(message)) this.output.notice(message, 'warn')
      if (!said) this.output.notice('watching', 'dim')
      said = messages
    }
  }
}

function needs(flag: string, value: unknown, other: string, isGiven: boolean): void {
  if (value !== undefined && !isGiven)
    throw new BadInput(`${flag} does nothing without ${other}.`, `Add ${other}, or leave it out.`)
}
