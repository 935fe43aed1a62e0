// `why -A --watch` over a large fleet: how soon it tells of a fault, its memory, and what it asks when idle.
import {createInterface} from 'node:readline'
import {setTimeout as sleep} from 'node:timers/promises'
import {KubevirtMachines} from '../src/model/capk.js'
import {Machines} from '../src/model/cluster-api.js'
import {VirtualMachineInstances, VirtualMachines} from '../src/model/kubevirt.js'
import {namespace} from '../src/sandbox/apply.js'
import {until} from '../src/sandbox/until.js'
import {churn, clusterKey, clusterObjects, machineKey, seed} from '../test/integration/top/large-fleet.js'
import {freePort, startCapk} from '../test/support/index.js'
import {scrape} from '../test/support/replica.js'
import {readyNode, ref, secret} from '../test/support/staging.js'
import {median, memoryOf, percentile, report, timed} from './measure.js'
import {inParallel, PER_CLUSTER, startWorld, type World} from './staged-fleet.js'

const MACHINES = Number(process.env.BENCH_MACHINES ?? 5000)
const CLUSTERS = Math.ceil(MACHINES / PER_CLUSTER)
const FAULTS = 21
const IDLE_MS = 30_000
/** The last watches open just after the first sync. */
const SETTLING_MS = 5000
const UPDATES_A_SECOND = 50
const PROBED = /^\/(readyz|version|api\/v1\/nodes\?(?!.*watch=)|api\/v1\/namespaces\/kube-system)/

const ms = (time: number) => `${Math.round(time)} ms`
const upTo = (count: number) => Array.from({length: count}, (_, at) => at)

/**
 * The remote server is the infra cluster and every workload cluster. All clusters' Nodes have the same names, so
 * that each sees only as many as it has machines, and each has a kubeconfig, and so a connection, of its own.
 */
async function stage(world: World) {
  const {management, remote} = world
  const {kubeconfigText} = remote.product
  for (const name of new Set(upTo(CLUSTERS).map((cluster) => clusterKey(cluster).namespace))) {
    await remote.apply(namespace(name))
    await management.apply(secret(name, 'infra', {kubeconfig: kubeconfigText, namespace: name}))
  }
  await remote.apply(upTo(PER_CLUSTER).map((at) => readyNode(`n${at}`, {providerID: `kubevirt://n${at}`})))
  await inParallel(upTo(CLUSTERS), async (cluster) => {
    const objects = clusterObjects(cluster, PER_CLUSTER, `${kubeconfigText}\n# ${cluster}\n`)
    const ofKinds = (pattern: RegExp) => objects.filter(({kind}) => pattern.test(kind))
    for (const {spec} of ofKinds(/^Kubevirt/)) spec.infraClusterSecretRef = {name: 'infra'}
    for (const [at, {spec, status}] of ofKinds(/^Machine$/).entries()) {
      spec.providerID = `kubevirt://n${at}`
      status.nodeRef = {name: `n${at}`}
    }
    const [deployment] = ofKinds(/^MachineDeployment$/)
    for (const count of ['replicas', 'readyReplicas', 'availableReplicas', 'upToDateReplicas'])
      deployment.status[count] = PER_CLUSTER
    await seed(world, 'management', ofKinds(/^(?!Virtual|Node)/))
    await seed(world, 'remote', ofKinds(/^Virtual/))
    const key = clusterKey(cluster)
    await remote.apply({
      ...ref('v1', 'Service', key.namespace, `${key.name}-lb`),
      metadata: {...key, name: `${key.name}-lb`, labels: {'cluster.x-k8s.io/cluster-name': key.name}},
      spec: {type: 'LoadBalancer', allocateLoadBalancerNodePorts: false, ports: [{port: 6443}]},
      status: {loadBalancer: {ingress: [{ip: '127.0.0.1'}]}},
    })
  })
}

export default async function (): Promise<void> {
  const world = await startWorld()
  const {management, remote} = world
  try {
    await stage(world)
    // A server refuses watches until its cache of a kind is filled.
    for (const [{client}, resource] of [
      ...[Machines, KubevirtMachines].map((kind) => [management, kind] as const),
      ...[VirtualMachines, VirtualMachineInstances].map((kind) => [remote, kind] as const),
    ]) {
      const query = {resourceVersion: 0, labelSelector: 'none'}
      await until('a warm cache', () =>
        client.call(resource, {verb: 'list', key: {}, query}).catch(() => false),
      )
    }
    const port = await freePort()
    const startedAt = performance.now()
    const run = startCapk(['why', '-A', '--watch', '-o', 'json', `--metrics-addr=127.0.0.1:${port}`], {
      kubeconfig: management.product,
    })
    try {
      await run.waitFor(/^watching$/m)
      report(
        `${CLUSTERS} clusters, ${CLUSTERS * PER_CLUSTER} machines: first sync`,
        ms(performance.now() - startedAt),
      )
      if (run.stdout) throw new Error(`The fleet is not well:\n${run.stdout.slice(0, 2000)}`)

      await sleep(SETTLING_MS)
      const marks = [management, remote].map((server) => ({server, mark: server.mark()}))
      await sleep(IDLE_MS)
      const sent = (await Promise.all(marks.map(({server, mark}) => server.product.requests(mark)))).flat()
      const others = sent.filter(({verb, uri}) => verb !== 'watch' && !PROBED.test(uri))
      const probes = sent.filter(({uri}) => uri.startsWith('/readyz')).length
      const paths = [...new Set(others.map(({uri}) => uri.split('?')[0]))].slice(0, 5).join(' ')
      report(`idle for ${IDLE_MS / 1000} s`, `${probes} probes, ${others.length} other requests ${paths}`)

      let onEvent = (_: any) => {}
      createInterface({input: run.child.stdout}).on('line', (line) => onEvent(JSON.parse(line)))
      /** From sending the write, so the server's own time is included. */
      const told = (key, type: string, conditions: object[]) =>
        timed(() =>
          Promise.all([
            new Promise<void>((resolve) => {
              onEvent = (event) => event.type === type && event.machine === key.name && resolve()
            }),
            remote.client.patch(VirtualMachineInstances, key, {status: {conditions}}),
          ]),
        )
      const faults = async (what: string, machine: number) => {
        const times: number[] = []
        for (const at of upTo(FAULTS)) {
          const key = machineKey((at * 7) % CLUSTERS, machine)
          const paused = {type: 'Paused', status: 'True', reason: 'PausedIOError', message: 'IO error'}
          times.push(await told(key, 'BLOCKED', [{type: 'Ready', status: 'False'}, paused]))
          await told(key, 'CLEARED', [{type: 'Ready', status: 'True'}])
          await sleep(100)
        }
        report(what, `median ${ms(median(times))}, worst ${ms(percentile(times, 1))} of ${times.length}`)
      }
      await faults('from a fault to its line', 1)
      const load = churn(management.client, CLUSTERS, PER_CLUSTER, UPDATES_A_SECOND)
      await faults('the same, while Machines change', 2)
      report('Machines changed', `${Math.round(await load.stop())} a second`)

      await scrape(port)
      let series = 0
      const scrapeMs = await timed(async () => (series = Object.keys(await scrape(port)).length))
      report('a scrape', `${ms(scrapeMs)}, ${series} series`)
      const {now, peak} = memoryOf(run.pid)
      report('memory', `${Math.round(now)} MB, at its peak ${Math.round(peak)} MB`)
    } finally {
      await run.stop()
    }
  } finally {
    await world.stop()
  }
}
