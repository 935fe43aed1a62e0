import {Flags, type Interfaces} from '@oclif/core'
import {exitOfCheck} from '../../diagnose/check-report.js'
import {BadInput, type ExitCode} from '../../model/failure.js'
import type {SourceRequest} from '../../services/fleet-source.js'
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
import {fileInputOf, inputFlags} from '../shared/input-flags.js'

type CheckFlags = Interfaces.InferredFlags<typeof Check.flags>

export default class Check extends CapkCommand {
  static override summary = 'Learn what would go wrong, before you apply a cluster or drain a host'
  static override description =
    `With -f, lays manifests over the live clusters, and names each mistake that would keep a cluster from coming up, with its file and line. With hosts, says what happens if they are drained or lost together. It writes nothing.

Exits 0 with no finding, 1 with one that needs a person, and 3 where it cannot tell.`
  static override usage = '(-f FILE... | host/NAME...) [flags]'
  static override strict = false
  static override args = {host: wordArg({description: 'An infra host, as host/NAME'})}

  static override examples = [
    {description: 'Will this cluster come up?', command: '<%= config.bin %> check -f blue.yaml'},
    {
      description: 'A template, filled in, with no cluster at hand',
      command: '<%= config.bin %> check -f cluster-template.yaml --var-file blue.env --offline',
    },
    {
      description: 'May these two hosts be drained together?',
      command: '<%= config.bin %> check host/host-1 host/host-2',
    },
  ]

  static override flags = {
    ...connectionFlags,
    ...outputFlag,
    ...routeFlag,
    'all-namespaces': {
      ...selectionFlags['all-namespaces'],
      summary: 'With hosts, read every namespace, which is the default wherever you may',
    },
    ...fromFlags,
    ...inputFlags,
    offline: Flags.boolean({
      summary: 'With -f, use no cluster, and judge what the files alone show',
      dependsOn: ['filename'],
      exclusive: ['from'],
    }),
    'infra-secret': Flags.string({
      summary:
        'With hosts, the kubeconfig Secret of their infra cluster, or "none" for the management cluster',
      helpValue: '<[namespace/]name>',
      exclusive: ['filename'],
    }),
    timeout: durationFlag({
      summary: 'How long an infra cluster may stay silent before it counts as unknown',
      positive: true,
      ...defaultDuration('3s'),
    }),
  }

  protected async execute(): Promise<ExitCode> {
    const {argv, flags} = await this.parse(Check)
    const words = argv.map(String)
    if (flags.filename && words.length > 0)
      throw new BadInput(`With -f, "${words[0]}" has no meaning.`, 'Give each file a -f of its own.')
    if (flags.filename) return this.checkManifests(flags)
    if (words.length > 0) return this.checkHosts(words, flags)
    throw new BadInput('There is nothing to check.', 'Give -f FILE, or host/NAME.')
  }

  private sourceRequest(flags: CheckFlags): SourceRequest {
    const {from, at, timeout: timeoutMs} = flags
    return {connection: connectionRequest(flags, this.output), from, at, timeoutMs}
  }

  private async checkManifests(flags: CheckFlags): Promise<ExitCode> {
    if (flags['all-namespaces'])
      throw new BadInput('With -f, -A has no meaning.', 'Give -n for the objects that name no namespace.')
    const [{checkManifests}, {printCheck}] = await Promise.all([
      import('../../services/check/manifests.js'),
      import('../../print/check-report.js'),
    ])
    const input = fileInputOf(flags, this.output)
    this.output.progress('Checking the manifests')
    const report = await checkManifests(
      {...this.sourceRequest(flags), input, isOffline: flags.offline},
      this.signal,
    )
    this.output.progress()
    printCheck(this.output, report, flags.output)
    return exitOfCheck(report)
  }

  private async checkHosts(words: readonly string[], flags: CheckFlags): Promise<ExitCode> {
    const stray = Object.keys(inputFlags).find((name) => name in flags)
    if (stray) throw new BadInput(`With hosts, --${stray} has no meaning.`, 'Leave it out, or give -f FILE.')
    const [{checkNamedHosts}, {printHostReport}] = await Promise.all([
      import('../../services/check/hosts.js'),
      import('../../print/host-report.js'),
    ])
    const request = {...this.sourceRequest(flags), words, infraSecret: flags['infra-secret']}
    this.output.progress(`Reading ${flags.from ? 'the files' : 'the management and infra clusters'}`)
    const report = await checkNamedHosts(request, this.signal)
    this.output.progress()
    printHostReport(this.output, report, flags.output)
    return exitOfCheck(report)
  }
}
