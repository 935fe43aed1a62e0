import {Flags} from '@oclif/core'
import {Exit, type ExitCode} from '../../model/failure.js'
import {CapkCommand} from '../shared/command.js'

export default class Demo extends CapkCommand {
  static override summary = 'Watch machines go from nothing to ready on a throwaway local fleet'
  static override description =
    `Starts three real API servers on loopback, with Cluster API and KubeVirt simulated, reconciles one cluster on external infra, and removes it all.

etcd and kube-apiserver are fetched once if they are not installed. Your own kubeconfig is never touched.`
  static override examples = [
    '<%= config.bin %> demo',
    {
      description: 'Then keep the fleet, to explore it from another terminal:',
      command: '<%= config.bin %> demo --keep',
    },
  ]
  static override flags = {
    keep: Flags.boolean({
      summary: 'Stay up until Ctrl-C, with a cluster that is down and a machine that is stuck',
    }),
  }

  protected async execute(): Promise<ExitCode> {
    const {keep} = (await this.parse(Demo)).flags
    this.runsUntilStopped = keep
    const [{demo}, {DemoView}] = await Promise.all([
      import('../../services/demo.js'),
      import('../../print/sandbox-demo.js'),
    ])
    const view = new DemoView(this.output)
    const exit = await demo({keep, env: this.output.streams.env}, view, this.signal)
    if (!keep && exit === Exit.ok) view.onRemoved()
    return exit
  }
}
