import {Exit, type ExitCode} from '../../../model/failure.js'
import {isStructured} from '../../../print/output.js'
import {STATUS_COLUMNS} from '../../../print/sandbox.js'
import {oneLine} from '../../../print/terminal-text.js'
import {CapkCommand} from '../../shared/command.js'
import {outputFlag} from '../../shared/flags.js'

export default class SandboxStatus extends CapkCommand {
  static override summary = 'Show whether the sandbox runs, and whether its API servers answer'
  static override description =
    'Exits 0 if all three are ready, 3 while the sandbox is starting, and otherwise 1.'
  static override examples = ['<%= config.bin %> sandbox status', '<%= config.bin %> sandbox status -o json']
  static override flags = outputFlag

  protected async execute(): Promise<ExitCode> {
    const {output: format} = (await this.parse(SandboxStatus)).flags
    const {output} = this
    const {sandboxStatus} = await import('../../../services/sandbox.js')
    const sandbox = await sandboxStatus(output.streams.env)
    if (isStructured(format)) output.document(sandbox, format)
    else if (sandbox.status === 'stopped')
      output.print('No sandbox is running. Start one with `kubectl capk sandbox up`.')
    else if (sandbox.status === 'starting')
      output.print(`The sandbox is starting, as process ${sandbox.pid}.`)
    else {
      output.table(STATUS_COLUMNS, sandbox.items, format)
      output.print(
        `\nProcess ${sandbox.pid}, up since ${oneLine(`${sandbox.startedAt}. Its log is ${sandbox.log}`)}.`,
      )
    }
    if (sandbox.status === 'starting') return Exit.unsettled
    return sandbox.status === 'running' && sandbox.items.every(({ready}) => ready) ? Exit.ok : Exit.failed
  }
}
