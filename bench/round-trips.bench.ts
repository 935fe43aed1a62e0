// What a VPN costs. Each command runs on one healthy cluster, with and without a delay on the way to the
// management cluster, and the difference is counted in round trips. The TLS handshake is one of them.
import {kubectl, startFaultProxy, startFleet} from '../test/support/index.js'
import {interleaved, report} from './measure.js'

const DELAY_MS = 200
const ROUNDS = 5
const BASELINE = 'get clusters.cluster.x-k8s.io,machines'
/** With the most round trips that each should take. */
const COMMANDS = {why: 6, 'top --once': 6, 'top machines --once': 6, 'reconcile --dry-run': 7, probe: 4}

export default async function () {
  const fleet = await startFleet()
  const proxy = await startFaultProxy(fleet.management)
  const kubeconfig = fleet.management.product.kubeconfigWith({server: proxy.url})
  const run = async (line: string, delayMs = 0) => {
    proxy.delayBy(delayMs)
    const {code, stdout, stderr} = await kubectl(line.split(' '), {kubeconfig})
    if (code !== 0) throw new Error(`kubectl ${line} exited with ${code}:\n${stdout}${stderr}`)
  }
  const roundTrips = async (line: string) => {
    // kubectl keeps discovery on disk, so its first run is not its usual one.
    await run(line)
    const {near, far} = await interleaved(ROUNDS, {near: () => run(line), far: () => run(line, DELAY_MS)})
    return `${((far - near) / DELAY_MS).toFixed(1)} round trips: ${far.toFixed(0)} ms, and ${near.toFixed(0)} ms nearby`
  }
  try {
    await fleet.addCluster({name: 'blue', workers: 2})
    await run('capk reconcile --wait')
    await fleet.simulators.idle()
    for (const [command, most] of Object.entries(COMMANDS))
      report(`${command}, which should take at most ${most}`, await roundTrips(`capk ${command}`))
    report(`kubectl ${BASELINE}`, await roundTrips(BASELINE))
  } finally {
    await proxy.close()
    await fleet.stop()
  }
}
