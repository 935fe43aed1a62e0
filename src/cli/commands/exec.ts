import {Flags} from '@oclif/core'
import {wordArg} from '../shared/args.js'
import {CapkCommand} from '../shared/command.js'
import {connectionFlags, connectionRequest, routeFlag} from '../shared/flags.js'

export default class Exec extends CapkCommand {
  static override summary = 'Run kubectl, k9s or any local program against a workload or infra cluster'
  static override description =
    `Sets KUBECONFIG for the command after --, and tunnels to the cluster where this machine has no route to it. The kubeconfig is yours alone to read, and is deleted when the command ends. Without a command it opens your shell.

Exits with the command's own code.`
  static override usage = 'cluster/NAME [--infra] [flags] [-- COMMAND...]'
  static override strict = false
  static override args = {object: wordArg({description: 'A cluster, or one of its machines'})}

  static override examples = [
    {
      description: "List a workload cluster's Nodes",
      command: '<%= config.bin %> exec cluster/blue -n team-a -- kubectl get nodes',
    },
    {
      description: 'List its VMs, on whichever cluster they run',
      command: '<%= config.bin %> exec cluster/blue --infra -- kubectl get vmi',
    },
    {description: 'Open a shell that points at it', command: '<%= config.bin %> exec cluster/blue'},
  ]

  static override flags = {
    infra: Flags.boolean({summary: "Point at the infra cluster and the VMs' namespace instead"}),
    ...routeFlag,
    ...connectionFlags,
  }

  protected async execute(): Promise<number> {
    const command = this.takeCommand()
    const {argv, flags} = await this.parse(Exec)
    const [{exec}, {CannotRun}] = await Promise.all([
      import('../../services/access/exec.js'),
      import('../../services/access/program.js'),
    ])
    const connection = connectionRequest(flags, this.output)
    this.output.progress('Connecting')
    const onStart = (where: string): void => {
      this.output.progress()
      this.stopListeningForSignals()
      if (command.length === 0 && this.output.canAsk)
        this.output.notice(`This shell's KUBECONFIG points at ${where}. Leave it with \`exit\`.`)
    }
    try {
      return await exec(
        {connection, words: argv.map(String), infra: flags.infra, command},
        {onStart, onWarning: (text) => this.output.warnOnce(text)},
        this.signal,
      )
    } catch (error) {
      if (!(error instanceof CannotRun)) throw error
      this.output.error(error)
      return error.code
    }
  }
}
