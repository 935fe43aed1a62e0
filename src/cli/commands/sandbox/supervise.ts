import {BadInput, Exit, type ExitCode} from '../../../model/failure.js'
import {wordArg} from '../../shared/args.js'
import {CapkCommand} from '../../shared/command.js'

export default class SandboxSupervise extends CapkCommand {
  static override hidden = true
  static override summary = 'Be the background process of `sandbox up`'
  static override examples = [{description: 'It is started by:', command: '<%= config.bin %> sandbox up'}]
  static override args = {
    id: wordArg({required: true, description: 'What `sandbox down` knows this process by'}),
  }
  protected override runsUntilStopped = true

  protected async execute(): Promise<ExitCode> {
    const {id} = (await this.parse(SandboxSupervise)).args
    if (!process.send)
      throw new BadInput('This command is not for use by hand.', 'Run `kubectl capk sandbox up`.')
    const {superviseSandbox} = await import('../../../services/sandbox-supervisor.js')
    await superviseSandbox({
      id,
      env: this.output.streams.env,
      signal: this.signal,
      // With a callback, a parent that has gone is no error.
      tell: (message) => process.send?.(message, undefined, undefined, () => {}),
      log: (line) => this.output.notice(`${new Date().toISOString()} ${line}`),
    })
    return Exit.ok
  }
}
