// `why` beside the kubectl commands that fetch the same objects. A second server is both the infra and the workload cluster.
import {CLUSTER_LABEL} from '../src/model/cluster-api.js'
import {lastMachineKey, seed} from '../test/integration/top/large-fleet.js'
import {Running, startClusters, startFaultProxy, type TestCluster} from '../test/support/index.js'
import {secret} from '../test/support/staging.js'
import {kubeadmCluster} from './kubeadm-cluster.js'
import {costOf, growth, interleaved, median, peakMemoryOf, report} from './measure.js'

const MACHINES = Number(process.env.DESCRIBE_MACHINES ?? 1000)
const {namespace: NAMESPACE, name: STUCK} = lastMachineKey(1, MACHINES)
const CLUSTER = 'c000'
const ROUNDS = Number(process.env.DESCRIBE_ROUNDS ?? 5)
const WHY = 'capk why --route=direct'

type Step = [cluster: TestCluster, line: string]
type World = Awaited<ReturnType<typeof startWorld>>

async function startWorld() {
  const world = await startClusters({
    management: {crds: ['cluster-api', 'capk']},
    remote: {crds: ['kubevirt']},
  })
  const {kubeconfigText} = world.remote.product
  await world.management.apply([
    secret(NAMESPACE, 'infra', {kubeconfig: kubeconfigText, namespace: NAMESPACE}),
    secret(NAMESPACE, `${CLUSTER}-kubeconfig`, {value: kubeconfigText}),
  ])
  await world.remote.apply({
    apiVersion: 'v1',
    kind: 'Service',
    metadata: {namespace: NAMESPACE, name: `${CLUSTER}-lb`, labels: {[CLUSTER_LABEL]: CLUSTER}},
    spec: {ports: [{port: 6443}]},
  })
  return world
}

async function stage(world: World, machines: number) {
  const {management, infra, workload} = kubeadmCluster(0, {machines, stuck: STUCK, infraSecret: 'infra'})
  await seed(world, 'management', management)
  await seed(world, 'remote', [...infra, ...workload])
}

const start = ([{product}, line]: Step) =>
  new Running('kubectl', [...line.split(' '), '-n', NAMESPACE], {kubeconfig: product})

/** Gives the peak memory. */
async function run(steps: Step[], expected = '') {
  let megabytes = 0
  for (const step of steps) {
    const running = start(step)
    megabytes = Math.max(megabytes, await peakMemoryOf(running))
    const {code, stdout, stderr} = await running.ended
    if (expected ? !stdout.includes(expected) : code !== 0) throw new Error(`${step[1]}:\n${stdout}${stderr}`)
  }
  return megabytes
}

/** The median of three runs in a row. */
async function costOfWhy({management}: World, machines: number) {
  const peaks: number[] = []
  const {ms} = await interleaved(3, {
    ms: async () => peaks.push(await run([[management, WHY]], 'Unschedulable')),
  })
  const megabytes = median(peaks)
  report(
    `${machines} machines, with nothing in between: why`,
    `${ms.toFixed(0)} ms, ${megabytes.toFixed(0)} MB`,
  )
  return {ms, megabytes}
}

export default async function () {
  const world = await startWorld()
  const {management, remote} = world
  const proxy = await startFaultProxy(remote)
  const reachWorkloadAt = (server: string) =>
    management.apply(
      secret(NAMESPACE, `${CLUSTER}-kubeconfig`, {value: remote.product.kubeconfigTextWith({server})}),
    )
  try {
    await stage(world, MACHINES)
    // The first run fills the servers' caches.
    await run([[management, WHY]], 'Unschedulable')
    const small = await costOfWhy(world, MACHINES)
    const launchers: Step = [remote, 'get pods -l kubevirt.io=virt-launcher']
    const events: Step = [remote, 'get events --field-selector type=Warning']
    const jobs: Record<string, {ours: Step[]; theirs: Step[]}> = {
      'One machine': {
        ours: [[management, `${WHY} machine/${STUCK}`]],
        theirs: [
          [
            management,
            `get machine/${STUCK} kubevirtmachine/${STUCK} kubeadmconfig/${STUCK} clusters.cluster.x-k8s.io/${CLUSTER} -o yaml`,
          ],
          [management, 'get secret/infra -o yaml'],
          [remote, `get virtualmachine/${STUCK} virtualmachineinstance/${STUCK} -o yaml`],
          launchers,
          events,
        ],
      },
      [`A namespace of ${MACHINES} machines`]: {
        ours: [[management, WHY]],
        // kubectl prints tables, which is its quickest way, and shows no condition.
        theirs: [
          [
            management,
            'get clusters.cluster.x-k8s.io,kubevirtclusters,machinedeployments,machinesets,machinepools,machines,' +
              'kubevirtmachines,kubevirtmachinetemplates,kubeadmconfigs,kubeadmconfigtemplates',
          ],
          [management, `get secret/infra secret/${CLUSTER}-kubeconfig -o yaml`],
          [management, 'get leases -A'],
          [remote, 'get virtualmachines,virtualmachineinstances,services'],
          launchers,
          events,
          [remote, 'get nodes'],
        ],
      },
    }
    const cost = (steps: Step[]) =>
      costOf(
        [management, remote],
        steps.map((step) => () => start(step)),
      )
    for (const [job, {ours, theirs}] of Object.entries(jobs)) {
      const ms = await interleaved(ROUNDS, {
        ours: () => run(ours, 'Unschedulable'),
        theirs: () => run(theirs),
      })
      report(
        `${job}: why`,
        `${ms.ours.toFixed(0)} ms, ${(ms.ours / ms.theirs).toFixed(2)}×; ${await cost(ours)}`,
      )
      report(
        `  kubectl, the same objects in ${theirs.length} commands`,
        `${ms.theirs.toFixed(0)} ms; ${await cost(theirs)}`,
      )
    }
    await reachWorkloadAt(proxy.url)
    proxy.goSilent()
    const {hung} = await interleaved(3, {hung: () => run([[management, WHY]], 'APIServerDown')})
    report('That namespace with its workload cluster hung: why', `${hung.toFixed(0)} ms`)

    await reachWorkloadAt(remote.url)
    await stage(world, 10 * MACHINES)
    // The servers digest what was seeded, which takes about as long as one list of it.
    await run([[management, 'get machines --chunk-size=0 -o name']])
    report('  ten times the machines', growth(small, await costOfWhy(world, 10 * MACHINES)))
  } finally {
    await proxy.close()
    await world.stop()
  }
}
