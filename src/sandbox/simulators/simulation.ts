import {connect} from '../kubeconfig.js'
import type {SandboxServer} from '../servers/api-server.js'
import {allFinished, until} from '../until.js'
import {simulateClusterApi} from './cluster-api/cluster.js'
import {holdKubeadmLeases} from './cluster-api/leases.js'
import {simulateGarbageCollector} from './garbage-collector.js'
import {simulateHostedControlPlanes} from './hosted-control-plane.js'
import {finishTerminatingPods, simulateKubelets} from './kubelet.js'
import {simulateKubevirt} from './kubevirt/vm.js'
import {simulateLoadBalancer} from './load-balancer.js'
import {simulatePortForward, type TunnelHooks} from './port-forward.js'
import {type Pace, Simulator, type Workload} from './simulator.js'
import {Site} from './site.js'
import {WorkloadFront} from './workload-front.js'

export const SIMULATORS = [
  'cluster-api',
  'kubevirt',
  'kubelet',
  'load-balancer',
  'garbage-collector',
  'port-forward',
  'hosted-control-plane',
] as const
export type SimulatorName = (typeof SIMULATORS)[number]

interface SimulationOptions {
  readonly management: SandboxServer
  /** The servers that have KubeVirt. With central infra, the management server is one of them. */
  readonly hosts: readonly SandboxServer[]
  readonly workload: SandboxServer
  readonly pace: Pace
  readonly tunnelHooks?: TunnelHooks
  /** Gets a line for each failed pass. */
  readonly log: (line: string) => void
}

/** Everything in a fleet that a bare API server lacks. */
export class Simulation {
  private readonly running = new Map<SimulatorName, Simulator>()

  private constructor(
    private readonly options: SimulationOptions,
    private readonly sites: ReadonlyMap<SandboxServer, Site>,
    private readonly workload: Workload,
  ) {}

  static async over(options: SimulationOptions): Promise<Simulation> {
    const {management, hosts, workload} = options
    const siteOf = async (server: SandboxServer) => new Site(connect(await server.access('simulator')))
    const site = await siteOf(workload)
    const sites = new Map([[workload, site]])
    for (const server of new Set([management, ...hosts])) sites.set(server, await siteOf(server))
    return new Simulation(options, sites, {server: workload, site, front: new WorkloadFront(workload)})
  }

  async start(...names: readonly SimulatorName[]): Promise<void> {
    const starts = names
      .filter((name) => !this.running.has(name))
      .flatMap((name) => {
        const simulator = new Simulator(this.options.pace, this.options.log)
        this.running.set(name, simulator)
        return this.launch(name, simulator)
      })
    await allFinished(starts)
  }

  async stop(...names: readonly SimulatorName[]): Promise<void> {
    const stops = names.map((name) => this.running.get(name)?.stop())
    for (const name of names) this.running.delete(name)
    await Promise.all(stops)
  }

  /** Resolves once the simulators have seen every change and have nothing to do but wait. */
  async idle(signal?: AbortSignal): Promise<void> {
    const simulators = [...this.running.values()]
    const passes = (): number => simulators.reduce((sum, simulator) => sum + simulator.passes, 0)
    const isBusy = (): boolean => simulators.some((simulator) => simulator.isBusy)
    const isIdle = async (): Promise<boolean> => {
      if (isBusy()) return false
      const before = passes()
      const areCurrent = await Promise.all([...this.sites.values()].map((site) => site.isCurrent()))
      return areCurrent.every(Boolean) && passes() === before && !isBusy()
    }
    await until('the simulators to rest', isIdle, signal)
  }

  async close(): Promise<void> {
    const stopped = this.stop(...SIMULATORS)
    for (const {client} of this.sites.values()) client.close()
    await stopped
    await this.workload.front.close()
  }

  private launch(name: SimulatorName, simulator: Simulator): Promise<void>[] {
    const {options, workload} = this
    const sitesOf = (...servers: SandboxServer[]): Site[] =>
      [...this.sites].filter(([server]) => servers.includes(server)).map(([, site]) => site)
    const hosts = sitesOf(...options.hosts)
    const {authority} = options.management.setup
    switch (name) {
      case 'cluster-api':
        return sitesOf(options.management).flatMap((management) => [
          simulateClusterApi(simulator, management, hosts, workload),
          holdKubeadmLeases(simulator, management),
        ])
      case 'kubevirt':
        return hosts.map((host, index) => simulateKubevirt(simulator, host, index, authority))
      case 'kubelet':
        return [
          finishTerminatingPods(simulator, workload.site),
          ...hosts.map((host) => simulateKubelets(simulator, host, workload.site)),
        ]
      case 'hosted-control-plane':
        return sitesOf(options.management).map((management) =>
          simulateHostedControlPlanes(simulator, management, authority, workload),
        )
      case 'load-balancer':
        return hosts.map((host) => simulateLoadBalancer(simulator, host, workload))
      case 'garbage-collector':
        return sitesOf(options.management, ...options.hosts).map((each) =>
          simulateGarbageCollector(simulator, each),
        )
      case 'port-forward':
        return hosts.map((host) =>
          simulatePortForward(simulator, host, authority, workload, options.tunnelHooks),
        )
    }
  }
}
