import {join} from 'node:path'
import {Exit, type ExitCode} from '../../../model/failure.js'
import {FIRST_STEPS, suggestionLines, THINGS_TO_FIND} from '../../../print/sandbox.js'
import {CapkCommand} from '../../shared/command.js'

export default class SandboxUp extends CapkCommand {
  static override summary = 'Start a local fleet in the background'
  static override description =
    `Runs a management, an infra and a workload cluster on loopback: real API servers, with Cluster API and KubeVirt simulated. Cluster blue waits for you to reconcile it. The clusters of namespace staging have faults for you to find.

etcd and kube-apiserver are fetched once if they are not installed. Your own kubeconfig is never touched.`
  static override examples = [
    {
      description: 'Start it, and point this shell at it:',
      command: '<%= config.bin %> sandbox up && eval "$(<%= config.bin %> sandbox env)"',
    },
  ]

  protected async execute(): Promise<ExitCode> {
    await this.parse(SandboxUp)
    const {output} = this
    const {sandboxUp} = await import('../../../services/sandbox.js')
    const {wasRunning} = await sandboxUp(
      join(this.config.root, 'bin/run.js'),
      output.streams.env,
      this.signal,
      {
        notice: (text) => output.notice(text),
        progress: (text) => output.progress(text),
      },
    )
    output.progress()
    output.print(
      `${output.paint('good', wasRunning ? 'The sandbox is already up.' : 'The sandbox is up.')} Point this shell at it:\n`,
    )
    output.print('  eval "$(kubectl capk sandbox env)"\n\nThen try:\n')
    output.print(
      suggestionLines([...FIRST_STEPS, ...THINGS_TO_FIND, ['sandbox down', 'stop it and remove its data']]),
    )
    return Exit.ok
  }
}
