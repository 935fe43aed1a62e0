// How soon `reconcile --watch` reacts: from sending a change to one cluster until a watch on another shows our answer.
import {KubevirtMachines} from '../src/model/capk.js'
import {Nodes} from '../src/model/core.js'
import {VirtualMachineInstances} from '../src/model/kubevirt.js'
import {startCapk} from '../test/support/index.js'
import {readyNode, ref, runningInstance, stageTenant, UNINITIALIZED} from '../test/support/staging.js'
import {median, memoryOf, percentile, report, timed} from './measure.js'
import {audited, startWorld, type World} from './staged-fleet.js'
import {nextChangeOf} from './watching.js'

const SAMPLES = 50
const POOLS = 200
const NODES_PER_POOL = 25

async function underWatch(
  world: World,
  namespace: string,
  what: string,
  sample: (n: number) => Promise<unknown>,
) {
  // The least that a change and its answer can take. No reconciler looks at this Node.
  const bare = async (n: number) => {
    for (const step of ['change', 'answer'])
      await world.remote.client.patch(
        Nodes,
        {name: 'bystander'},
        {metadata: {labels: {[step]: `${namespace}-${n}`}}},
      )
  }
  const run = startCapk(['reconcile', '-n', namespace, '--watch', '--sync-period', '1h'], {
    kubeconfig: world.management.product,
  })
  try {
    await run.waitFor(/^watching$/m)
    const times: number[] = []
    const bareTimes: number[] = []
    const {requests} = await audited(world, async () => {
      for (let n = 0; n < SAMPLES; n++) {
        times.push(await timed(() => sample(n)))
        bareTimes.push(await timed(() => bare(n)))
      }
    })
    const peak = memoryOf(run.pid).peak.toFixed(0)
    report(
      what,
      `median ${median(times).toFixed(1)} ms, 90th percentile ${percentile(times, 0.9).toFixed(1)} ms, ${peak} MB, ${requests.length} requests`,
    )
    report(
      '  beside two bare writes in a row',
      `${median(bareTimes).toFixed(1)} ms: ${(median(times) / median(bareTimes)).toFixed(2)}×`,
    )
  } finally {
    await run.stop()
  }
}

async function newAddress(world: World, signal: AbortSignal) {
  const {management, remote} = world
  const {kubeconfigText} = remote.product
  await remote.apply([ref('v1', 'Namespace', undefined, 'vms'), runningInstance('vms', 'w'), readyNode('w')])
  await (await stageTenant(management, 'vms', {infra: kubeconfigText, workload: kubeconfigText})).addMachine(
    'w',
  )
  const next = await nextChangeOf(management.client, KubevirtMachines, {signal})
  await underWatch(world, 'vms', "A VM's new address on external infra, to its KubevirtMachine", (n) => {
    const address = `127.0.2.${n + 1}`
    const {status} = runningInstance('vms', 'w', address)
    return Promise.all([
      next((machine) => machine.status?.addresses?.some((entry) => entry.address === address)),
      remote.client.patch(VirtualMachineInstances, {namespace: 'vms', name: 'w'}, {status}),
    ])
  })
}

async function taint(world: World, signal: AbortSignal) {
  const {management, remote} = world
  const team = await stageTenant(management, 'pools', {workload: remote.product.kubeconfigText})
  const pools = Array.from({length: POOLS}, (_, pool) =>
    Array.from({length: NODES_PER_POOL}, (_, n) => `p${pool}-${n}`),
  )
  const annotations = (pool: number) => ({
    'cluster-name': 'blue',
    'cluster-namespace': 'pools',
    'owner-kind': 'MachinePool',
    'owner-name': `p${pool}`,
  })
  for (const [pool, names] of pools.entries()) {
    const marks = Object.fromEntries(
      Object.entries(annotations(pool)).map(([key, value]) => [`cluster.x-k8s.io/${key}`, value]),
    )
    // The first Node of each pool has registered, but its cloud provider has not yet named it.
    const nodes = names.map((name, n) =>
      n === 0
        ? readyNode(name, {taints: [UNINITIALIZED]})
        : {...readyNode(name, {providerID: `x://${name}`}), metadata: {name, annotations: marks}},
    )
    await Promise.all([
      team.addPool(
        `p${pool}`,
        names.map((name) => `x://${name}`),
      ),
      ...nodes.map((node) => remote.client.create(Nodes, node)),
    ])
  }
  const next = await nextChangeOf(remote.client, Nodes, {signal})
  await underWatch(
    world,
    'pools',
    `A Node's provider ID, to the loss of its taint (${POOLS} pools, ${POOLS * NODES_PER_POOL} Nodes)`,
    (n) => {
      const [name] = pools[n]
      return Promise.all([
        next(
          ({metadata, spec}) =>
            metadata.name === name && !spec.taints?.some(({key}) => key === UNINITIALIZED.key),
        ),
        remote.client.patch(Nodes, {name}, {spec: {providerID: `x://${name}`}}),
      ])
    },
  )
}

export default async function () {
  const world = await startWorld()
  const stopping = new AbortController()
  try {
    await world.remote.apply(readyNode('bystander'))
    await newAddress(world, stopping.signal)
    await taint(world, stopping.signal)
  } finally {
    stopping.abort()
    await world.stop()
  }
}
