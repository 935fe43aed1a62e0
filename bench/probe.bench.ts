// Some clusters accept a connection and never answer. The rest are one real API server, which each
// enters with a client certificate of its own. PROBE_FLEETS=50 runs one size alone.
import {writeFileSync} from 'node:fs'
import {join} from 'node:path'
import {capiCluster, node, serveSilence} from '../test/integration/probe/fixtures.js'
import {Running, startCapk, startClusters, type TestClusters} from '../test/support/index.js'
import {median, peakMemoryOf, report, timed} from './measure.js'

const TIMEOUT_MS = 3000
const SMALL = 50
type World = TestClusters<'management' | 'workload'>

const inTimeouts = (ms: number) => `${(ms / 1000).toFixed(2)} s, ${(ms / TIMEOUT_MS).toFixed(2)} timeouts`

async function createFleet(
  {management, workload, authority, folder}: World,
  size: number,
  silentEvery: number,
) {
  const namespace = `fleet-${size}`
  const listeners: Awaited<ReturnType<typeof serveSilence>>[] = []
  const files: string[] = []
  const create = async (index: number) => {
    const silent = index % silentEvery === silentEvery - 1 ? await serveSilence() : undefined
    if (silent) listeners.push(silent)
    const name = `c${String(index).padStart(4, '0')}-${silent ? 'silent' : 'healthy'}`
    const credentials = await authority.client('admin', ['system:masters'])
    const kubeconfig = workload.admin.kubeconfigTextWith({server: silent?.url ?? workload.url, credentials})
    files[index] = join(folder, `${namespace}-${name}`)
    writeFileSync(files[index], kubeconfig)
    await management.apply(capiCluster(namespace, name, kubeconfig))
  }
  let next = 0
  await create(next++)
  await Promise.all(
    Array.from({length: 8}, async () => {
      while (next < size) await create(next++)
    }),
  )
  return {namespace, size, files, listeners}
}

async function probe(world: World, {namespace, size}: {namespace: string; size: number}) {
  const startedAt = performance.now()
  const run = startCapk(['probe', '-n', namespace, '-o', 'json'], {kubeconfig: world.management.admin})
  const peakMb = await peakMemoryOf(run)
  const ms = performance.now() - startedAt
  const {json} = await run.ended
  const right = json.items.filter(({name, cause}) => cause === (name.endsWith('silent') ? 'timeout' : null))
  return {ms, peakMb, wrong: size - right.length}
}

/** By the servers' metrics, as an audit log would slow them. Their own few requests are among these. */
async function requestsServed({management, workload}: World) {
  const pages = await Promise.all(
    [management, workload].map(({client}) =>
      client.server.request({path: '/metrics', doing: 'read metrics'}),
    ),
  )
  const counts = pages.flatMap(({text}) => [...text.matchAll(/^apiserver_request_total\{.*\} (\S+)$/gm)])
  return counts.reduce((sum, [, count]) => sum + Number(count), 0)
}

/** kubectl is spared the finding of clusters and Secrets, and asks /readyz alone. */
async function withKubectl(files: string[], atOnce: number) {
  const command = `xargs -P${atOnce} -I{} kubectl --kubeconfig {} --request-timeout 3s get --raw /readyz`
  return timed(() => new Running('sh', ['-c', command], {input: files.join('\n')}).ended)
}

export default async function () {
  const world = await startClusters({management: {crds: ['cluster-api', 'capk']}, workload: {}})
  try {
    await world.workload.apply(['a', 'b', 'c'].map((name) => node(name)))
    for (const size of (process.env.PROBE_FLEETS ?? `${SMALL},100,1000`).split(',').map(Number)) {
      const fleet = await createFleet(world, size, size === SMALL ? 5 : 10)
      try {
        const title = `${size} clusters, ${fleet.listeners.length} silent`
        const runs: Awaited<ReturnType<typeof probe>>[] = []
        const servedBefore = await requestsServed(world)
        for (let round = 0; round < 5; round++) runs.push(await probe(world, fleet))
        const served = ((await requestsServed(world)) - servedBefore) / runs.length
        const times = runs.map(({ms}) => ms)
        report(`${title}: probe, median of ${runs.length}`, inTimeouts(median(times)))
        report(`${title}: probe, slowest`, inTimeouts(Math.max(...times)))
        const peakMb = Math.max(...runs.map((run) => run.peakMb))
        report(`${title}: cost`, `${peakMb.toFixed(0)} MB, ${served.toFixed(0)} requests`)
        report(`${title}: false verdicts in all runs`, `${runs.reduce((sum, {wrong}) => sum + wrong, 0)}`)
        if (size !== SMALL) continue
        report(`${title}: kubectl under xargs -P50`, inTimeouts(await withKubectl(fleet.files, 50)))
        report(`${title}: kubectl in a loop`, inTimeouts(await withKubectl(fleet.files, 1)))
      } finally {
        for (const listener of fleet.listeners) listener.close()
      }
    }
  } finally {
    await world.stop()
  }
}
