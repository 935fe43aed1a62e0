import {Flags} from '@oclif/core'
import {wordArg} from '../shared/args.js'
import {CapkCommand} from '../shared/command.js'
import {connectionFlags, connectionRequest, routeFlag} from '../shared/flags.js'

export default class Ssh extends CapkCommand {
  static override summary = "Open a shell, or run one command, in a machine's guest"
  static override description =
    `Logs in through the infra cluster's API server, as capk with the cluster's own key, which stays in memory. One word after -- is a line for the guest's shell; several words reach the program as they are.

Exits with the command's own code.`
  static override usage = 'machine/NAME [flags] [-- COMMAND...]'
  static override strict = false
  static override args = {object: wordArg({description: 'A machine or kubevirtmachine'})}

  static override examples = [
    {description: 'Open a shell', command: '<%= config.bin %> ssh machine/w-0 -n team-a'},
    {
      description: "Read the kubelet's log",
      command: '<%= config.bin %> ssh machine/w-0 -- sudo journalctl -u kubelet -n 50',
    },
    {
      description: 'Log in as a user of your own',
      command: '<%= config.bin %> ssh machine/w-0 --login core --identity ~/.ssh/id_ed25519',
    },
  ]

  static override flags = {
    login: Flags.string({
      summary: "The guest's user, with --identity or a key in your agent; by default capk",
      helpValue: '<user>',
    }),
    identity: Flags.string({
      char: 'i',
      summary: "A private key, in place of the cluster's",
      helpValue: '<file>',
    }),
    tty: Flags.boolean({char: 't', summary: 'Give the command a terminal, as top or less needs'}),
    ...routeFlag,
    ...connectionFlags,
  }

  protected async execute(): Promise<number> {
    const command = this.takeCommand()
    const {argv, flags} = await this.parse(Ssh)
    const {login, identity, tty} = flags
    const {ssh} = await import('../../services/access/ssh.js')
    this.output.progress('Logging in')
    return ssh(
      {
        ...{command, login, identity, tty},
        connection: connectionRequest(flags, this.output),
        words: argv.map(String),
        streams: process,
        onLoggedIn: () => this.output.progress(),
      },
      this.signal,
    )
  }
}
