// `reconcile` on large fleets, beside a bare client that sends the same requests.
// MACHINES=500 runs one size alone, and WATCH=0 leaves out the minute under `--watch`.
import {setTimeout as sleep} from 'node:timers/promises'
import {KubevirtMachines} from '../src/model/capk.js'
import {VirtualMachineInstances} from '../src/model/kubevirt.js'
import {startCapk, startFaultProxy} from '../test/support/index.js'
import {CAPI, CAPK, runningInstance} from '../test/support/staging.js'
import {median, memoryOf, peakMemoryOf, percentile, report, timed} from './measure.js'
import {
  audited,
  bootFleet,
  inParallel,
  leaveAsUpstream,
  machinesOf,
  PER_CLUSTER,
  replay,
  type Sent,
  stageClusters,
  stageMachines,
  startWorld,
  tenantsOf,
  type World,
} from './staged-fleet.js'
import {nextChangeOf} from './watching.js'

const SIZES = (process.env.MACHINES ?? '500,5000').split(',').map(Number)
const SAMPLES = 500
const SAMPLE_PAUSE_MS = 20
const IDLE_MS = 20_000
const RECONCILE = ['reconcile', '-A', '--only', 'kubevirt-cluster,kubevirt-machine']
/** So that the samples span a hang's whole course: unnoticed, noticed, and dialled again. */
const QUICK_PINGS = {HTTP2_READ_IDLE_TIMEOUT_SECONDS: '5', HTTP2_PING_TIMEOUT_SECONDS: '3'}

type Port = Awaited<ReturnType<typeof startFaultProxy>>
const seconds = (ms: number) => `${(ms / 1000).toFixed(1)} s`
const times = (ratio: number) => `${ratio.toFixed(2)}×`

function byKind(requests: Sent[]) {
  const kinds = new Set(requests.map(({verb, resource}) => `${verb} ${resource}`))
  return kinds.size > 0 ? ` (${[...kinds].join(', ')})` : ''
}

async function runOnce(world: World) {
  let peakMb = 0
  const result = await audited(world, async () => {
    const run = startCapk([...RECONCILE, '-o', 'json'], {kubeconfig: world.management.product})
    peakMb = await peakMemoryOf(run)
    const {code, stderr} = await run.ended
    if (code !== 0 && code !== 3) throw new Error(`reconcile exited ${code}: ${stderr}`)
  })
  const {ms, requests, writes} = result
  const counts = `${writes.length} writes, ${requests.length - writes.length} reads`
  return {...result, peakMb, figures: `${seconds(ms)}, ${peakMb.toFixed(0)} MB, ${counts}`}
}

async function bareWrites(size: number, writes: Sent[]) {
  const twin = await startWorld()
  try {
    await stageClusters(twin, tenantsOf(size))
    await stageMachines(twin, machinesOf(size), true)
    return await replay(
      twin,
      writes.filter(({code}) => code! < 300),
    )
  } finally {
    await twin.stop()
  }
}

/** Each kind that a pass reads, once: whole, unparsed, 16 at once, and over one open connection to each server. */
function bareLists({management, remote}: World, size: number) {
  const lists = [
    ...['kubevirtclusters', 'kubevirtmachines'].map((kind) => ({
      from: management,
      path: `/apis/${CAPK}/${kind}`,
    })),
    ...['clusters', 'machines'].map((kind) => ({from: management, path: `/apis/${CAPI}/${kind}`})),
    {from: management, path: '/api/v1/secrets'},
    ...tenantsOf(size).flatMap((namespace) =>
      [
        `/api/v1/namespaces/${namespace}/services`,
        `/api/v1/namespaces/${namespace}/secrets`,
        `/apis/kubevirt.io/v1/namespaces/${namespace}/virtualmachines`,
        `/apis/kubevirt.io/v1/namespaces/${namespace}/virtualmachineinstances`,
        '/api/v1/nodes',
      ].map((path) => ({from: remote, path})),
    ),
  ]
  return timed(() =>
    inParallel(lists, ({from, path}) => from.product.client.server.request({path, doing: 'list'})),
  )
}

/** Each pass is followed by the bare lists. A small fleet's times vary more, so it gets the median of three. */
async function settledPass(what: string, world: World, size: number) {
  const runs: Awaited<ReturnType<typeof runOnce>>[] = []
  const listTimes: number[] = []
  for (let round = 0; round < (size > 1000 ? 1 : 3); round++) {
    runs.push(await runOnce(world))
    listTimes.push(await bareLists(world, size))
  }
  const written = runs.flatMap(({writes}) => writes)
  if (written.length > 0) throw new Error(`A settled pass wrote${byKind(written)}.`)
  const run = runs.find(({ms}) => ms === median(runs.map((each) => each.ms)))!
  const single = run.requests.filter(({verb, name}) => verb === 'get' && /^m\d/.test(name ?? ''))
  const listsMs = median(listTimes)
  report(what, `${run.figures}, ${single.length} of them for one machine`)
  report(
    '    beside the bare lists, which it should take at most 1.5× of',
    `${seconds(listsMs)}: ${times(run.ms / listsMs)}`,
  )
  return run
}

async function underWatch(world: World, size: number, ports: Port[]) {
  const {management, remote} = world
  const machines = machinesOf(size)
  const stopping = new AbortController()
  const run = startCapk([...RECONCILE, '--watch', '--sync-period', '15s'], {
    kubeconfig: management.product,
    env: QUICK_PINGS,
  })
  try {
    await run.waitFor(/^watching$/m)
    const idle = await audited(world, () => sleep(IDLE_MS))
    const {now, peak} = memoryOf(run.pid)
    report(
      `  --watch, idle for ${seconds(IDLE_MS)} with a poll in it`,
      `${idle.requests.length} requests${byKind(idle.requests)}, ${now.toFixed(0)} MB (peak ${peak.toFixed(0)})`,
    )

    const next = await nextChangeOf(management.client, KubevirtMachines, {signal: stopping.signal})
    const latency = async (what: string, subnet: number) => {
      const samples: number[] = []
      for (let n = 0; n < SAMPLES; n++) {
        const key = machines[(n * 37) % size]
        const address = `127.${subnet}.${n >> 7}.${(n % 128) + 1}`
        const arrival = next(({status}) => status?.addresses?.some((entry) => entry.address === address))
        const {status} = runningInstance(key.namespace, key.name, address)
        samples.push(
          await timed(() =>
            Promise.all([arrival, remote.client.patch(VirtualMachineInstances, key, {status})]),
          ),
        )
        await sleep(SAMPLE_PAUSE_MS)
      }
      const slow = percentile(samples, 0.99)
      report(what, `median ${median(samples).toFixed(0)} ms, 99th percentile ${slow.toFixed(0)} ms`)
    }
    await latency('  change to status under --watch', 2)
    for (const port of ports.filter((_, n) => n % 10 === 0)) port.goSilent()
    await latency('  the same while a tenth of the workload clusters hang', 3)
    report('  peak memory of --watch in all', `${memoryOf(run.pid).peak.toFixed(0)} MB`)
  } finally {
    stopping.abort()
    await run.stop()
  }
}

async function fleetOf(size: number) {
  const world = await startWorld()
  const ports = await Promise.all(
    Array.from({length: size / PER_CLUSTER}, () => startFaultProxy(world.remote)),
  )
  try {
    await stageClusters(world, tenantsOf(size), ports)
    await stageMachines(world, machinesOf(size))
    const first = await runOnce(world)
    report(`First reconcile of ${size} machines in ${ports.length} clusters`, first.figures)
    const bareMs = await bareWrites(size, first.writes)
    report(
      '  beside a bare client that sends the same writes',
      `${seconds(bareMs)}: ${times(first.ms / bareMs)}`,
    )

    await bootFleet(world, size)
    await runOnce(world)
    const settled = await settledPass('  a settled pass', world, size)
    if (size === SIZES.at(-1)) {
      await leaveAsUpstream(world, size)
      await settledPass("  the same on objects as upstream's controller leaves them", world, size)
      if (process.env.WATCH !== '0') await underWatch(world, size, ports)
    }
    return {size, firstMs: first.ms, settledMs: settled.ms, peakMb: first.peakMb}
  } finally {
    await Promise.all(ports.map((port) => port.close()))
    await world.stop()
  }
}

export default async function () {
  let last: Awaited<ReturnType<typeof fleetOf>> | undefined
  for (const size of SIZES) {
    const before = last
    last = await fleetOf(size)
    if (!before) continue
    const [first, settled, memory] = (['firstMs', 'settledMs', 'peakMb'] as const).map((figure) =>
      times(last![figure] / before[figure]),
    )
    report(`${size / before.size} times the machines`, `first ${first}, settled ${settled}, memory ${memory}`)
  }
}
