import type {Duplex} from 'node:stream'
import {installCrds, namespace} from '../../src/sandbox/apply.js'
import {simulatedPoolCrd} from '../../src/sandbox/crds/capk.js'
import {kamajiCrd} from '../../src/sandbox/crds/kamaji.js'
import {
  type ClusterDesign,
  clusterManifests,
  INFRA_NAMESPACE,
  infraSecret,
} from '../../src/sandbox/manifests.js'
import {WORKLOAD_USER} from '../../src/sandbox/simulators/cluster-api/cluster.js'
import {relayTo} from '../../src/sandbox/simulators/guest.js'
import {HOST_SERVER_FLAGS, type VmPort} from '../../src/sandbox/simulators/port-forward.js'
import {SIMULATORS, Simulation, type SimulatorName} from '../../src/sandbox/simulators/simulation.js'
import {type ClusterOptions, startClusters, type TestCluster} from './cluster.js'
import type {CrdSet} from './crds.js'
import {markWritesOn} from './writes.js'

export interface FleetOptions {
  /** Of the management cluster. By default ours: `cluster-api` and `capk`. */
  crds?: CrdSet[]
  kubevirt?: 'kubevirt' | 'upstream/kubevirt'
  /** Where KubeVirt runs. With `central` there is one server fewer, and `infra` is `management`. */
  infra?: 'external' | 'central' | 'both'
  /** By default, all. */
  simulators?: readonly SimulatorName[]
  pace?: {stepMs?: number; bootstrapMs?: number}
  /** More flags for every kube-apiserver. */
  flags?: string[]
}

/** A management, an infra and a workload cluster, with the simulators in this process. */
export async function startFleet(options: FleetOptions = {}) {
  const {crds = ['cluster-api', 'capk'], kubevirt = 'kubevirt', infra: topology = 'external'} = options
  const {flags = []} = options
  const hostFlags = [...HOST_SERVER_FLAGS, ...flags]
  const world = await startClusters({
    management: topology === 'external' ? {crds, flags} : {crds: [...crds, kubevirt], flags: hostFlags},
    workload: {flags},
    ...(topology !== 'central' && {infra: {crds: [kubevirt], flags: hostFlags}}),
  } as Record<'management' | 'workload' | 'infra', ClusterOptions>)
  const {management, workload} = world
  const infra: TestCluster = world.infra ?? management

  const pace = {stepMs: 0, bootstrapMs: 0, ...options.pace}
  const failures: string[] = []
  const redirects = new Map<string, number>()
  const tunnels: (VmPort & {code: number; connection: Duplex})[] = []
  const simulators = await Simulation.over({
    management: management.server,
    hosts: topology === 'both' ? [infra.server, management.server] : [infra.server],
    workload: workload.server,
    pace,
    log: (line) => failures.push(line),
    tunnelHooks: {
      listenerFor({name, port}) {
        const own = redirects.get(`${name}:${port}`)
        return own === undefined ? undefined : relayTo(own)
      },
      onAnswer: (target, code, connection) => tunnels.push({...target, code, connection}),
    },
  })
  const stop = async () => {
    await simulators.close()
    await world.stop()
  }
  try {
    await installCrds(management.client, [simulatedPoolCrd(), kamajiCrd()])
    await infra.apply(namespace(INFRA_NAMESPACE))
    await management.apply(infraSecret(infra.product.access))
    await simulators.start(...(options.simulators ?? SIMULATORS))
  } catch (error) {
    await stop()
    throw error
  }

  const version = crds.some((set) => set.endsWith('v1beta1')) ? 'v1beta1' : 'v1beta2'
  return {
    ...world,
    infra,
    stop,
    simulators,
    pace,
    failures,
    tunnels,
    /** Every write by the product, on each cluster, since this call. */
    markWrites: () => markWritesOn(management, infra, workload),
    /** Applies a cluster of our own design, in the installed version. Gives its objects, the Cluster first. */
    addCluster: (design: ClusterDesign) =>
      management.apply(clusterManifests({version, central: topology === 'central', ...design})),
    redirect(vmName: string, port: number, loopbackPort: number | undefined) {
      if (loopbackPort === undefined) redirects.delete(`${vmName}:${port}`)
      else redirects.set(`${vmName}:${port}`, loopbackPort)
    },
  }
}

export type Fleet = Awaited<ReturnType<typeof startFleet>>
export {WORKLOAD_USER}
