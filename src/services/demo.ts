import {aborted} from '../kube/abort.js'
import {API_SERVER_PORT} from '../model/capk.js'
import {Machines} from '../model/cluster-api.js'
import {isTrue} from '../model/conditions.js'
import {Nodes} from '../model/core.js'
import {Exit, type ExitCode} from '../model/failure.js'
import {primaryAddress, VirtualMachineInstances} from '../model/kubevirt.js'
import {findBinaries} from '../sandbox/binaries/find.js'
import {type Fleet, type FleetOptions, withFleet} from '../sandbox/fleet.js'
import {INFRA_NAMESPACE} from '../sandbox/manifests.js'
import {HEALTHY_CLUSTER, requestFor, stageTrouble, WATCHABLE_PACE} from './demo-fleet.js'
import type {Item} from './reconcile/item.js'
import {exitOf} from './reconcile/report.js'
import type {ReconcileListener} from './reconcile/request.js'
import {reconcile} from './reconcile/run.js'
import type {Commentary} from './sandbox.js'

const TIMEOUT_MS = 180_000

/** One machine, as each of the three clusters has it. */
export interface MachineRow {
  readonly name: string
  readonly phase?: string
  readonly host?: string
  readonly address?: string
  readonly node?: {readonly isReady: boolean; readonly providerID?: string}
}

export interface DemoResult {
  readonly items: readonly Item[]
  readonly machines: readonly MachineRow[]
  readonly tunnels: {readonly ssh: number; readonly api: number}
  readonly elapsedMs: number
}

export interface DemoListener extends Commentary, ReconcileListener {
  onFleet(servers: readonly {readonly role: string; readonly url: string}[]): void
  onResult(result: DemoResult): void
  onKept(kubeconfig: string): void
}

async function machinesOf({management, infra, workload}: Fleet): Promise<MachineRow[]> {
  const {items} = await management.client.list(Machines)
  return Promise.all(
    items.map(async ({metadata: {name}, status}) => {
      const instance = await infra.client.get(VirtualMachineInstances, {namespace: INFRA_NAMESPACE, name})
      const node = await workload.client.get(Nodes, {name})
      return {
        name,
        phase: status?.phase,
        host: instance?.status?.nodeName,
        address: instance && primaryAddress(instance),
        node: node && {isReady: isTrue(node, 'Ready'), providerID: node.spec?.providerID},
      }
    }),
  )
}

/** Takes one cluster from nothing to ready on a fleet of its own. With `keep`, the fleet stays until the signal aborts. */
export async function demo(
  {keep, env}: {readonly keep: boolean; readonly env: NodeJS.ProcessEnv},
  listener: DemoListener,
  signal: AbortSignal,
): Promise<ExitCode> {
  const binaries = await findBinaries({env, signal, onFetch: listener.notice})
  const tunnels = {ssh: 0, api: 0}
  listener.progress('Starting etcd and three API servers')
  const options: FleetOptions = {
    binaries,
    signal,
    log: listener.notice,
    tunnelHooks: {
      onAnswer: ({port}, code) => code === 101 && tunnels[port === API_SERVER_PORT ? 'api' : 'ssh']++,
    },
  }
  return withFleet(options, async (fleet) => {
    await fleet.addCluster(HEALTHY_CLUSTER)
    await fleet.simulation.idle(signal)
    listener.onFleet(fleet.members.map(({role, server}) => ({role, url: server.url})))

    Object.assign(fleet.pace, WATCHABLE_PACE)
    const startedAt = performance.now()
    const items = await reconcile({...requestFor(fleet, 'wait'), timeoutMs: TIMEOUT_MS}, listener, signal)
    const elapsedMs = performance.now() - startedAt
    await fleet.simulation.idle(signal)
    listener.onResult({items, machines: await machinesOf(fleet), tunnels, elapsedMs})
    const exit = exitOf(items)
    if (!keep || exit !== Exit.ok) return exit

    listener.progress('Adding two clusters that are in trouble')
    await stageTrouble(fleet, signal)
    listener.onKept(fleet.kubeconfig)
    await aborted(signal)
    return exit
  })
}
