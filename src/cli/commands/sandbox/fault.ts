import {Flags} from '@oclif/core'
import {BadInput, Exit, type ExitCode} from '../../../model/failure.js'
import {isStructured} from '../../../print/output.js'
import {FAULT_COLUMNS, injectionText} from '../../../print/sandbox.js'
import {OTHER_FAULTS, VM_FAULTS, VM_INCIDENTS} from '../../../sandbox/faults.js'
import {wordArg} from '../../shared/args.js'
import {CapkCommand} from '../../shared/command.js'
import {outputFlag} from '../../shared/flags.js'

const described = (troubles: Readonly<Record<string, string>>): string =>
  Object.entries(troubles)
    .map(([name, effect]) => `  ${name.padEnd(19)}${effect}`)
    .join('\n')

export default class SandboxFault extends CapkCommand {
  static override summary = "Break or mend a sandbox machine's VM"
  static override description =
    `Without arguments, lists the machines and their faults. It acts on the sandbox or kept demo that KUBECONFIG names, or else on the running sandbox.

These last until --clear. The VM restarts for those that strike at boot:
${described({...VM_FAULTS, ...OTHER_FAULTS})}

These happen once:
${described(VM_INCIDENTS)}`
  static override examples = [
    {
      description: 'Take a cluster down, for `probe` to find:',
      command: '<%= config.bin %> sandbox fault blue-cp api-down',
    },
    {description: 'Bring it back:', command: '<%= config.bin %> sandbox fault blue-cp --clear'},
    {
      description: 'Take a host down, with every VM on it:',
      command: '<%= config.bin %> sandbox fault host-2 host-down',
    },
    {
      description: 'Evict a VM, for `reconcile --allow-disruption` to drain:',
      command: '<%= config.bin %> sandbox fault blue-cp evict',
    },
  ]
  static override usage = 'sandbox fault [MACHINE [FAULT...]] [--clear]'
  static override strict = false
  static override args = {
    machine: wordArg({
      description:
        "A machine's name, or enough of its start to tell it apart. For host-down, a host's name will do",
    }),
  }
  static override flags = {
    clear: Flags.boolean({summary: 'Remove the faults that the machine has'}),
    namespace: Flags.string({
      char: 'n',
      summary: "The machine's namespace; by default any",
      helpValue: '<name>',
    }),
    ...outputFlag,
  }

  protected async execute(): Promise<ExitCode> {
    const {argv, flags} = await this.parse(SandboxFault)
    const [machine, ...troubles] = argv.map(String)
    const {output} = this
    const {injectFaults, listFaults} = await import('../../../services/sandbox-fault.js')
    if (machine !== undefined) {
      const injection = await injectFaults(
        {machine, troubles, clear: flags.clear, namespace: flags.namespace},
        output.streams.env,
      )
      if (isStructured(flags.output)) output.document(injection, flags.output)
      else output.print(injectionText(injection))
      return Exit.ok
    }
    if (flags.clear)
      throw new BadInput('--clear needs a machine.', '`kubectl capk sandbox fault` lists them.')
    const items = await listFaults(flags.namespace, output.streams.env)
    if (isStructured(flags.output)) output.document({items}, flags.output)
    else output.table(FAULT_COLUMNS, items, flags.output)
    return Exit.ok
  }
}
