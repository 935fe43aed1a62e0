import {writeFileSync} from 'node:fs'
import {join} from 'node:path'
import {unlessAborted} from '../kube/abort.js'
import type {Client} from '../kube/client.js'
import type {CustomResourceDefinition} from '../model/core.js'
import {apply, installCrds, namespace} from './apply.js'
import type {Binaries} from './binaries/find.js'
import {capkCrds, simulatedPoolCrd} from './crds/capk.js'
import {clusterApiCrds} from './crds/cluster-api.js'
import {kamajiCrd} from './crds/kamaji.js'
import {kubevirtCrds} from './crds/kubevirt.js'
import {type Access, CONTEXTS, connect, kubeconfigText, type Role} from './kubeconfig.js'
import {
  type ClusterDesign,
  clusterManifests,
  INFRA_NAMESPACE,
  INFRA_SECRET,
  infraSecret,
} from './manifests.js'
import type {SandboxServer} from './servers/api-server.js'
import {Servers} from './servers/servers.js'
import {HOST_SERVER_FLAGS, type TunnelHooks} from './simulators/port-forward.js'
import {SIMULATORS, Simulation} from './simulators/simulation.js'
import type {Pace} from './simulators/simulator.js'
import {allFinished} from './until.js'

export interface FleetOptions {
  readonly binaries: Binaries
  /** Where its scratch folder goes; by default, among the temporary files. */
  readonly parentFolder?: string
  readonly tunnelHooks?: TunnelHooks
  readonly signal: AbortSignal
  readonly log: (line: string) => void
}

export interface Member {
  readonly role: Role
  readonly server: SandboxServer
  readonly access: Access
  readonly client: Client
}

/** A management, an external infra and a workload cluster, with every simulator running. */
export interface Fleet extends Readonly<Record<Role, Member>> {
  readonly members: readonly Member[]
  readonly simulation: Simulation
  /** Nothing takes any time until this is changed. */
  readonly pace: Pace
  addCluster(design: ClusterDesign): Promise<void>
  /** A file with a context for each cluster. The management cluster's is the current one. */
  readonly kubeconfig: string
}

/** Runs `use` on a new fleet. However that ends, no process or file of the fleet is left. */
export async function withFleet<T>(options: FleetOptions, use: (fleet: Fleet) => Promise<T>): Promise<T> {
  const {binaries, parentFolder, tunnelHooks, signal, log} = options
  const pace = {stepMs: 0, bootstrapMs: 0}
  const servers = await Servers.start(binaries, parentFolder, signal)
  const clients: Client[] = []
  let simulation: Simulation | undefined

  const start = async (role: Role, crds: readonly CustomResourceDefinition[]): Promise<Member> => {
    const isInfra = role === 'infra'
    const server = await servers.add(role, isInfra ? HOST_SERVER_FLAGS : [])
    const access = {
      ...(await server.access('admin')),
      name: CONTEXTS[role],
      namespace: isInfra ? INFRA_NAMESPACE : 'default',
    }
    const client = connect(access)
    clients.push(client)
    await installCrds(client, crds, signal)
    return {role, server, access, client}
  }

  try {
    const starts = [
      start('management', [
        ...clusterApiCrds('v1beta2'),
        ...capkCrds('new'),
        simulatedPoolCrd(),
        kamajiCrd(),
      ]),
      start('infra', kubevirtCrds()),
      start('workload', []),
    ] as const
    const members = await allFinished(starts)
    const [management, infra, workload] = await Promise.all(starts)
    await apply(infra.client, namespace(INFRA_NAMESPACE))
    await apply(management.client, namespace(INFRA_SECRET.namespace))
    await apply(management.client, infraSecret(infra.access))
    simulation = await Simulation.over({
      management: management.server,
      hosts: [infra.server],
      workload: workload.server,
      pace,
      tunnelHooks,
      log,
    })
    await unlessAborted(simulation.start(...SIMULATORS), signal)
    const kubeconfig = join(servers.folder, 'kubeconfig')
    writeFileSync(kubeconfig, kubeconfigText(...members.map(({access}) => access)), {mode: 0o600})
    return await use({
      ...{management, infra, workload, members, simulation, pace},
      kubeconfig,
      async addCluster(design) {
        await apply(management.client, namespace(design.namespace ?? 'default'))
        for (const object of clusterManifests(design)) await apply(management.client, object)
      },
    })
  } finally {
    for (const client of clients) client.close()
    await simulation?.close()
    await servers.stop()
  }
}
