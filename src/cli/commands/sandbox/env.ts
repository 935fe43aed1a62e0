import {Exit, type ExitCode} from '../../../model/failure.js'
import {exportLine} from '../../../print/sandbox.js'
import {CapkCommand} from '../../shared/command.js'

export default class SandboxEnv extends CapkCommand {
  static override summary = "Print the line that sets KUBECONFIG to the sandbox's"
  static override description =
    'That kubeconfig has three contexts: sandbox (the management cluster, and the current one), sandbox-infra and sandbox-workload.'
  static override examples = [
    {description: 'Point this shell at the sandbox:', command: 'eval "$(<%= config.bin %> sandbox env)"'},
  ]

  protected async execute(): Promise<ExitCode> {
    await this.parse(SandboxEnv)
    const {sandboxKubeconfig} = await import('../../../services/sandbox.js')
    this.output.print(exportLine(sandboxKubeconfig(this.output.streams.env)))
    return Exit.ok
  }
}
