// `reconcile` on a large fleet, beside a bare client that sends the same requests. MACHINES sets the size.
import {KubevirtMachines} from '../src/model/capk.js'
import {Machines} from '../src/model/cluster-api.js'
import {Nodes, Secrets} from '../src/model/core.js'
import {VirtualMachineInstances} from '../src/model/kubevirt.js'
import {
  type AuditedRequest,
  startCapk,
  startClusters,
  startFaultProxy,
  type TestClusters,
} from '../test/support/index.js'
import {
  CAPK,
  CLOUD_CONFIG,
  readyNode,
  ref,
  runningInstance,
  secret,
  stageTenant,
} from '../test/support/staging.js'
import {median, memoryOf, percentile, report, timed} from './measure.js'
import {nextChangeOf} from './watching.js'

const MACHINES = Number(process.env.MACHINES ?? 1000)
const PER_CLUSTER = 25
const CLUSTERS = Math.ceil(MACHINES / PER_CLUSTER)
const AT_ONCE = 16
const SAMPLES = 200
const IDLE_MS = 20_000
const BOOTSTRAP_DATA = `${CLOUD_CONFIG}write_files:\n  - path: /run/kubeadm/join.yaml\n    content: |\n${'      a: line of join configuration\n'.repeat(60)}`
const PROVIDER = ['--only', 'kubevirt-cluster,kubevirt-machine']

type World = TestClusters<'management' | 'remote'>
const names = Array.from({length: MACHINES}, (_, n) => `m${n}`)
const seconds = (ms: number) => `${(ms / 1000).toFixed(1)} s`

async function inParallel<T>(items: readonly T[], work: (item: T) => Promise<unknown>, atOnce = AT_ONCE) {
  const queue = items.values()
  await Promise.all(
    Array.from({length: atOnce}, async () => {
      for (const item of queue) await work(item)
    }),
  )
}

/** Each cluster reaches the one remote server through a port of its own, so none shares a connection. */
async function seed({management, remote}: World, namespace: string, ports: {url: string}[]) {
  await remote.apply(ref('v1', 'Namespace', undefined, namespace))
  await management.apply(ref('v1', 'Namespace', undefined, namespace))
  const clusters = Array.from({length: CLUSTERS}, (_, n) => `c${n}`)
  await inParallel([...clusters.entries()], async ([n, name]) => {
    const workload = remote.product.kubeconfigTextWith({server: ports[n].url})
    await stageTenant(management, namespace, {name, infra: remote.product.kubeconfigText, workload})
  })
  await inParallel([...names.entries()], async ([n, name]) => {
    const clusterName = clusters[Math.floor(n / PER_CLUSTER)]
    const metadata = {namespace, name, labels: {'cluster.x-k8s.io/cluster-name': clusterName}}
    const infrastructureRef = {apiGroup: KubevirtMachines.group, kind: KubevirtMachines.kind, name}
    await management.client.create<any>(Secrets, {
      ...secret(namespace, name, {value: BOOTSTRAP_DATA}),
      metadata,
    })
    const {
      apiVersion,
      kind,
      metadata: {uid},
    } = await management.client.create(Machines, {
      metadata,
      spec: {clusterName, bootstrap: {dataSecretName: name}, infrastructureRef},
    })
    const template = {spec: {domain: {cpu: {cores: 2}, memory: {guest: '4Gi'}, devices: {}}}}
    await management.client.create<any>(KubevirtMachines, {
      apiVersion: CAPK,
      metadata: {...metadata, ownerReferences: [{apiVersion, kind, name, uid}]},
      spec: {
        virtualMachineBootstrapCheck: {checkStrategy: 'none'},
        virtualMachineTemplate: {spec: {runStrategy: 'Always', template}},
      },
    })
  })
}

/** What both servers were asked while some work ran, and how long that took. */
async function audited(world: World, work: () => Promise<unknown>) {
  const marks = [world.management, world.remote].map((cluster) => ({cluster, mark: cluster.mark()}))
  const ms = await timed(work)
  const logs = await Promise.all(
    marks.map(async ({cluster, mark}) =>
      (await cluster.product.requests(mark)).map((request) => ({...request, cluster})),
    ),
  )
  const requests = logs.flat().sort((a, b) => a.receivedAt - b.receivedAt)
  const writes = requests.filter(
    ({verb, group}) => ['create', 'patch', 'delete'].includes(verb) && group !== 'authorization.k8s.io',
  )
  return {ms, requests, writes}
}

async function runOnce(world: World, namespace: string) {
  const run = startCapk(['reconcile', '-n', namespace, '-o', 'json', ...PROVIDER], {
    kubeconfig: world.management.product,
  })
  let peak = 0
  const sampler = setInterval(() => {
    try {
      peak = memoryOf(run.pid).peak || peak
    } catch {
      // It has just ended.
    }
  }, 100)
  const result = await audited(world, () => run.ended)
  clearInterval(sampler)
  const {code, stderr} = await run.ended
  if (code !== 0 && code !== 3) throw new Error(`reconcile exited ${code}: ${stderr}`)
  return {
    ...result,
    figures: `${seconds(result.ms)}, ${peak.toFixed(0)} MB, ${result.writes.length} writes, ${result.requests.length - result.writes.length} reads`,
  }
}

/** Sends the requests again in another namespace, as many at once on each server, with no reads and no preconditions. */
function replay(requests: (AuditedRequest & {cluster: World['remote']})[], from: string, to: string) {
  const send = ({cluster, verb, uri, body}: (typeof requests)[number]) =>
    cluster.client.server.request({
      method: verb === 'create' ? 'POST' : verb === 'patch' ? 'PATCH' : 'GET',
      path: uri.replaceAll(from, to),
      headers: {'content-type': verb === 'patch' ? 'application/merge-patch+json' : 'application/json'},
      body:
        body &&
        JSON.stringify(body, (field, value) => (field === 'resourceVersion' ? undefined : value)).replaceAll(
          from,
          to,
        ),
      doing: verb,
    })
  const servers = [...new Set(requests.map(({cluster}) => cluster))]
  return timed(() =>
    Promise.all(
      servers.map((server) =>
        inParallel(
          requests.filter(({cluster}) => cluster === server),
          send,
        ),
      ),
    ),
  )
}

async function underWatch(
  world: World,
  namespace: string,
  ports: Awaited<ReturnType<typeof startFaultProxy>>[],
) {
  const {management, remote} = world
  const stopping = new AbortController()
  const run = startCapk(['reconcile', '-n', namespace, '--watch', '--sync-period', '15s', ...PROVIDER], {
    kubeconfig: management.product,
  })
  try {
    await run.waitFor(/^watching$/m)
    const next = await nextChangeOf(management.client, KubevirtMachines, {namespace, signal: stopping.signal})
    const latency = async (what: string, subnet: number) => {
      const times: number[] = []
      for (let n = 0; n < SAMPLES; n++) {
        const name = names[(n * 37) % MACHINES]
        const address = `127.0.${subnet}.${n + 1}`
        const arrival = next(({status}) => status?.addresses?.some((entry) => entry.address === address))
        const {status} = runningInstance(namespace, name, address)
        times.push(
          await timed(() =>
            Promise.all([arrival, remote.client.patch(VirtualMachineInstances, {namespace, name}, {status})]),
          ),
        )
      }
      report(
        what,
        `median ${median(times).toFixed(0)} ms, 99th percentile ${percentile(times, 0.99).toFixed(0)} ms`,
      )
    }
    await latency('Change to status under --watch', 2)
    const idle = await audited(world, () => new Promise((resolve) => setTimeout(resolve, IDLE_MS)))
    const {now, peak} = memoryOf(run.pid)
    report(
      `--watch, idle for ${seconds(IDLE_MS)} with a poll in it`,
      `${idle.requests.length} requests, ${now.toFixed(0)} MB (peak ${peak.toFixed(0)})`,
    )
    for (const port of ports.filter((_, n) => n % 10 === 0)) port.goSilent()
    await latency('The same change while a tenth of the workload clusters hang', 3)
  } finally {
    stopping.abort()
    await run.stop()
  }
}

export default async function () {
  const world = await startClusters({
    management: {crds: ['cluster-api', 'capk']},
    remote: {crds: ['kubevirt']},
  })
  const ports = await Promise.all(Array.from({length: CLUSTERS}, () => startFaultProxy(world.remote)))
  try {
    for (const namespace of ['fleet-ours', 'fleet-bare']) await seed(world, namespace, ports)
    const first = await runOnce(world, 'fleet-ours')
    const bareMs = await replay(
      first.writes.filter(({code}) => code! < 300),
      'fleet-ours',
      'fleet-bare',
    )
    report(`First reconcile of ${MACHINES} machines in ${CLUSTERS} clusters`, first.figures)
    report(
      '  beside a bare client that sends the same writes',
      `${seconds(bareMs)}: ${(first.ms / bareMs).toFixed(2)}×`,
    )

    await inParallel(names, async (name) => {
      await world.remote.client.create<any>(VirtualMachineInstances, runningInstance('fleet-ours', name))
      await world.remote.client.create<any>(Nodes, readyNode(name, {providerID: `kubevirt://${name}`}))
    })
    await runOnce(world, 'fleet-ours')
    const settled = await runOnce(world, 'fleet-ours')
    const secretReads = settled.requests.filter(
      ({verb, resource}) => verb === 'get' && resource === 'secrets',
    ).length
    report(
      'A settled pass',
      `${settled.figures} (${secretReads} of Secrets): ${(settled.ms / first.ms).toFixed(2)} of the first`,
    )
    await underWatch(world, 'fleet-ours', ports)
  } finally {
    await Promise.all(ports.map((port) => port.close()))
    await world.stop()
  }
}
