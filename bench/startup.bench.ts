// Whole processes, with an empty home folder. Ours go through kubectl, as a user's do, and also directly.
import {capiCluster, node} from '../test/integration/probe/fixtures.js'
import {Running, startClusters, type TestClusters} from '../test/support/index.js'
import {interleaved, memoryOf, report} from './measure.js'

const ROUNDS = 15
type World = TestClusters<'management' | 'workload'>

const BARE_NODE = 'node -e 0'
const GET_NODES = 'kubectl get nodes'
/** Each command line, and the one that it is measured against. */
const PEERS: Record<string, string | undefined> = {
  [BARE_NODE]: undefined,
  // kubectl's own start, which comes before any plugin's.
  'kubectl options': undefined,
  'kubectl capk --help': BARE_NODE,
  'kubectl-capk --help': BARE_NODE,
  'kubectl-capk probe --help': BARE_NODE,
  'kubectl __complete capk re': BARE_NODE,
  'kubectl_complete-capk re': BARE_NODE,
  'kubectl_complete-capk probe --wa': BARE_NODE,
  'kubectl_complete-capk probe -n team-a b': BARE_NODE,
  [GET_NODES]: undefined,
  'kubectl capk probe -n team-a': GET_NODES,
  'kubectl-capk probe -n team-a': GET_NODES,
}

function start(line: string, {management, workload}: World): Running {
  const [program, ...args] = line.split(' ')
  return new Running(program, args, {kubeconfig: (line === GET_NODES ? workload : management).product})
}

async function succeeded(run: Running): Promise<void> {
  const {code, stdout, stderr} = await run.ended
  if (code !== 0) throw new Error(`${run.child.spawnargs.join(' ')} exited ${code}:\n${stdout}${stderr}`)
}

/** A run of its own, since watching so short a process this closely takes a core. */
async function costOf(line: string, world: World): Promise<string> {
  const servers = [world.management, world.workload].map((cluster) => ({cluster, mark: cluster.mark()}))
  const run = start(line, world)
  let peakMb = 0
  // An ended process has no figures.
  for (let mb = 0; !Number.isNaN(mb); mb = memoryOf(run.pid).peak) peakMb = Math.max(peakMb, mb)
  await succeeded(run)
  const requests = await Promise.all(servers.map(({cluster, mark}) => cluster.product.requests(mark)))
  return `${peakMb.toFixed(0)} MB, ${requests.flat().length} requests`
}

export default async function () {
  const world = await startClusters({management: {crds: ['cluster-api', 'capk']}, workload: {}})
  try {
    await world.workload.apply(['a', 'b', 'c'].map((name) => node(name)))
    await world.management.apply(capiCluster('team-a', 'blue', world.workload.product.kubeconfigText))
    const lines = Object.keys(PEERS)
    const rivals = Object.fromEntries(lines.map((line) => [line, () => succeeded(start(line, world))]))
    // kubectl fills its cache of discovery here.
    await interleaved(1, rivals)
    const times = await interleaved(ROUNDS, rivals)
    for (const [line, peer] of Object.entries(PEERS)) {
      const ratio = peer ? `, ${(times[line] / times[peer]).toFixed(2)}× ${peer}` : ''
      report(line, `${times[line].toFixed(0)} ms${ratio}; ${await costOf(line, world)}`)
    }
  } finally {
    await world.stop()
  }
}
