import {Exit, type ExitCode} from '../../../model/failure.js'
import {CapkCommand} from '../../shared/command.js'

const OUTCOMES = {
  stopped: 'The sandbox is stopped, and its data removed.',
  swept: 'The sandbox was no longer running. What it left is removed.',
  nothing: 'No sandbox is running.',
}

export default class SandboxDown extends CapkCommand {
  static override summary = 'Stop the sandbox and remove its data'
  static override description = 'Programs that were fetched stay in the cache for the next time.'
  static override examples = [
    {
      description: 'Stop it, and point this shell back at your own clusters:',
      command: '<%= config.bin %> sandbox down; unset KUBECONFIG',
    },
  ]

  protected async execute(): Promise<ExitCode> {
    await this.parse(SandboxDown)
    const {sandboxDown} = await import('../../../services/sandbox.js')
    this.output.print(OUTCOMES[await sandboxDown(this.output.streams.env)])
    return Exit.ok
  }
}
