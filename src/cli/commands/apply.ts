import {Flags, type Interfaces} from '@oclif/core'
import {asVersion} from '../../apply/input/providers.js'
import {exitOf} from '../../apply/report.js'
import {isChange} from '../../apply/step.js'
import {BadInput, Exit, type ExitCode, worstExit} from '../../model/failure.js'
import {showProgress} from '../../print/apply-progress.js'
import type {ApplyRequest} from '../../services/apply.js'
import {CapkCommand} from '../shared/command.js'
import {
  connectionFlags,
  connectionRequest,
  defaultDuration,
  durationFlag,
  outputFlag,
} from '../shared/flags.js'
import {fileInputOf, inputFlags} from '../shared/input-flags.js'

const repeatable = {multiple: true, multipleNonGreedy: true} as const
const input = {helpGroup: 'INPUT'}
const ownership = {helpGroup: 'OWNERSHIP'}

type ApplyFlags = Interfaces.InferredFlags<typeof Apply.flags>

function checkUsage(flags: ApplyFlags): void {
  const refuse = (isWrong: unknown, cause: string, next: string): void => {
    if (isWrong) throw new BadInput(cause, next)
  }
  const sources = [flags.filename, flags['from-configmap'], flags.provider].filter(
    (source) => source !== undefined,
  )
  const isDry = flags['dry-run'] || flags.diff
  refuse(
    sources.length !== 1,
    'Exactly one kind of input is needed.',
    'Give -f, --from-configmap or --provider.',
  )
  refuse(flags['exit-code'] && !isDry, '--exit-code is about a dry run.', 'Add --dry-run or --diff.')
  refuse(flags['prune-protected'] && !flags.prune, '--prune-protected widens --prune.', 'Add --prune.')
  refuse(
    isDry && (flags.watch || flags.wait),
    'A dry run leaves nothing to watch or wait for.',
    'Leave out one of the two.',
  )
  refuse(
    flags['provider-version'] !== undefined && !asVersion(flags['provider-version']),
    '--provider-version is not a semantic version.',
    'Write it like v0.11.2.',
  )
  refuse(flags.watch && flags.wait, '--watch never ends, so it cannot --wait.', 'Leave out one of the two.')
  refuse(
    !/^[ -~]{1,128}$/.test(flags['field-manager']),
    '--field-manager is not valid.',
    'Give 1 to 128 printable characters.',
  )
}

export default class Apply extends CapkCommand {
  static override summary = 'Install or upgrade a provider, or any named set of manifests'
  static override description =
    'Checks everything first, and writes nothing unless all of it can be applied. Then applies in stages by server-side apply, leaves unchanged objects alone, and records the set so that a later run can prune it.'
  static override examples = [
    {
      description: 'See what an upgrade would change',
      command: '<%= config.bin %> apply -f infrastructure-components.yaml --prune --diff',
    },
    {
      description: 'Upgrade, delete what the release dropped, and wait',
      command: '<%= config.bin %> apply -f infrastructure-components.yaml --prune --wait',
    },
    {
      description: 'Take over core Cluster API from clusterctl',
      command: '<%= config.bin %> apply -f core-components.yaml --var CLUSTER_TOPOLOGY=true --adopt',
    },
    {
      description: 'Keep a provider applied from its ConfigMap',
      command: '<%= config.bin %> apply --provider kubevirt -n capk-system --prune --watch',
    },
  ]

  static override flags = {
    ...inputFlags,
    'from-configmap': Flags.string({
      summary: 'A provider ConfigMap in the namespace',
      helpValue: '<name>',
      ...input,
    }),
    provider: Flags.string({
      summary: "A provider's ConfigMaps in the namespace, by label",
      helpValue: '<name[:version]>',
      ...input,
    }),
    image: Flags.string({
      summary: 'Replace a container image',
      helpValue: '<old=new>',
      ...repeatable,
      ...input,
    }),
    'provider-version': Flags.string({
      summary: "The version for clusterctl's record, where the input does not tell it",
      helpValue: '<version>',
      ...input,
    }),
    'set-name': Flags.string({summary: "The set's name; by default the provider's", helpValue: '<name>'}),
    'dry-run': Flags.boolean({summary: 'Give the verdict, and store nothing'}),
    diff: Flags.boolean({summary: 'A dry run that shows each changed field'}),
    'exit-code': Flags.boolean({summary: 'Exit 3 if a dry run finds changes'}),
    prune: Flags.boolean({summary: 'Delete what the set held before and holds no longer'}),
    'prune-protected': Flags.boolean({summary: 'Prune CRDs, Namespaces and PersistentVolumeClaims too'}),
    'allow-field-loss': Flags.boolean({summary: 'Apply a CRD that lacks fields which stored objects use'}),
    'allow-second-controller': Flags.boolean({
      summary: 'Install a provider that clusterctl or the operator runs in another namespace',
    }),
    wait: Flags.boolean({summary: 'Stay until everything is ready'}),
    timeout: durationFlag({
      summary: 'How long to wait for another run of the set, and for --wait; 0 looks once',
      ...defaultDuration('10m'),
    }),
    watch: Flags.boolean({char: 'w', summary: 'Keep the set applied until stopped'}),
    'sync-period': durationFlag({
      summary: 'How often --watch looks at what it may not watch',
      positive: true,
      ...defaultDuration('90s'),
    }),
    'force-conflicts': Flags.boolean({summary: 'Take fields that another manager owns', ...ownership}),
    adopt: Flags.boolean({summary: 'Take over an install by kubectl or clusterctl', ...ownership}),
    'take-from-sets': Flags.boolean({summary: 'Move objects of other sets into this one', ...ownership}),
    'field-manager': Flags.string({
      summary: 'The name under which fields are owned',
      default: 'kubectl-capk',
      helpValue: '<name>',
      ...ownership,
    }),
    owner: Flags.string({
      summary: 'Make this object the owner of all that it safely can own',
      helpValue: '<type/name>',
      ...ownership,
    }),
    ...outputFlag,
    ...connectionFlags,
  }

  protected async execute(): Promise<ExitCode> {
    const {flags} = await this.parse(Apply)
    checkUsage(flags)
    if (flags.watch) return this.watch(flags)
    const [{apply}, {printConclusion, printItems}] = await Promise.all([
      import('../../services/apply.js'),
      import('../../print/apply-report.js'),
    ])
    const report = await apply(this.request(flags))
    this.output.progress()
    printItems(this.output, report, {format: flags.output, diff: flags.diff})
    printConclusion(this.output, report)
    const isPending = flags['exit-code'] && report.items.some(isChange)
    return worstExit([exitOf(report), isPending ? Exit.unsettled : Exit.ok])
  }

  private async watch(flags: ApplyFlags): Promise<ExitCode> {
    this.runsUntilStopped = true
    const [{keepApplied}, {PassPrinter}] = await Promise.all([
      import('../../services/apply.js'),
      import('../../print/apply-watch.js'),
    ])
    const printer = new PassPrinter(this.output, flags.output)
    try {
      await keepApplied({
        ...this.request(flags),
        counts: printer.counts,
        syncPeriodMs: flags['sync-period'],
        onPass: (...pass) => printer.pass(...pass),
        onTrouble: (message) => printer.trouble(message),
        onWatching: () => this.output.notice('watching'),
      })
    } finally {
      if (this.signal.aborted) printer.summary()
    }
    return Exit.ok
  }

  private request(flags: ApplyFlags): ApplyRequest {
    const {output, signal} = this
    const {provider, 'from-configmap': name} = flags
    const configMap = name !== undefined ? {name} : provider !== undefined ? {provider} : undefined
    return {
      connection: connectionRequest(flags, output),
      configMap,
      input: {
        ...fileInputOf(flags, output),
        providerVersion: asVersion(flags['provider-version']),
        images: flags.image ?? [],
      },
      policy: {
        fieldManager: flags['field-manager'],
        forceConflicts: flags['force-conflicts'],
        adopt: flags.adopt,
        takeFromSets: flags['take-from-sets'],
        prune: flags.prune,
        pruneProtected: flags['prune-protected'],
        allowFieldLoss: flags['allow-field-loss'],
        allowSecondController: flags['allow-second-controller'],
        timeoutMs: flags.timeout,
        dryRun: flags['dry-run'] || flags.diff,
        diff: flags.diff,
      },
      setName: flags['set-name'],
      owner: flags.owner,
      waitMs: flags.wait ? flags.timeout : undefined,
      signal,
      notice: (text, isWarning) => output.notice(text, isWarning ? 'warn' : 'dim'),
      progress: showProgress(output),
    }
  }
}
