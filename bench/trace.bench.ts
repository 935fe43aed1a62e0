// Writes as fast as the server allows, while `trace` and `kubectl get --watch` look on in turn.
import {spawn} from 'node:child_process'
import {once} from 'node:events'
import {readFileSync} from 'node:fs'
import {createInterface} from 'node:readline'
import {setTimeout as sleep} from 'node:timers/promises'
import {ConfigMaps} from '../src/model/core.js'
import {until} from '../src/sandbox/until.js'
import {scrubbedEnv, startClusters, type TestCluster} from '../test/support/index.js'
import {median, memoryOf, percentile, report} from './measure.js'

const SCALE = Number(process.env.BENCH_SCALE ?? 1)
const OBJECTS = 200
const WRITERS = 16
const ROUNDS = 3
const ROUND_MS = 6000 * SCALE
const LONG_MS = 48_000 * SCALE
const TICK_MS = 10
const namespace = 'default'

const RIVALS = {
  trace: ['capk', 'trace', 'configmaps', '--initial', '-o', 'json'],
  'kubectl get --watch': ['get', 'configmaps', '--watch', '-o', 'json'],
}
const NEW_STAMP = /"(?:to|stamp)": ?"stamp-(\d+)"/

let stamps = 0

function cpuMsOf(pid: number): number {
  const fields = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1]!.split(' ')
  return (Number(fields[11]) + Number(fields[12])) * TICK_MS
}

async function observeWrites(cluster: TestCluster, args: string[], ms: number, {isStalled = false} = {}) {
  const mark = cluster.mark()
  const child = spawn('kubectl', args, {
    env: scrubbedEnv({kubeconfig: cluster.product}),
    stdio: ['ignore', 'pipe', 'inherit'],
  })
  const seenAt = new Map<number, number>()
  let repeats = 0
  createInterface({input: child.stdout}).on('line', (line) => {
    const stamp = Number(NEW_STAMP.exec(line)?.[1] ?? Number.NaN)
    if (Number.isNaN(stamp)) return
    if (seenAt.has(stamp)) repeats++
    seenAt.set(stamp, performance.now())
  })
  try {
    await until('the first list', () => seenAt.size === OBJECTS)
    if (isStalled) child.stdout.pause()
    const cpuBefore = cpuMsOf(child.pid!)
    const sentAt = new Map<number, number>()
    const latest = new Map<string, number>()
    const start = performance.now()
    // Each writer has its own objects, so that the last write to each is known.
    const write = async (writer: number) => {
      for (
        let at = writer;
        performance.now() < start + ms;
        at = at + WRITERS < OBJECTS ? at + WRITERS : writer
      ) {
        const stamp = stamps++
        sentAt.set(stamp, performance.now())
        latest.set(`map-${at}`, stamp)
        await cluster.client.patch(
          ConfigMaps,
          {namespace, name: `map-${at}`},
          {data: {stamp: `stamp-${stamp}`}},
        )
      }
    }
    const writing = Promise.all(Array.from({length: WRITERS}, (_, writer) => write(writer)))
    const memory: number[] = []
    for (let quarter = 0; quarter < 4; quarter++) {
      await sleep(ms / 4)
      memory.push(memoryOf(child.pid!).now)
    }
    await writing
    child.stdout.resume()
    await until('the last write to each object', () =>
      [...latest.values()].every((stamp) => seenAt.has(stamp)),
    )
    const lags = [...sentAt].flatMap(([stamp, time]) =>
      seenAt.has(stamp) ? [seenAt.get(stamp)! - time] : [],
    )
    return {
      writes: sentAt.size,
      seen: lags.length,
      repeats,
      rate: (sentAt.size * 1000) / ms,
      lag50: median(lags),
      lag99: percentile(lags, 0.99),
      cpuPerChange: (cpuMsOf(child.pid!) - cpuBefore) / sentAt.size,
      memory,
      peak: memoryOf(child.pid!).peak,
      requests: (await cluster.product.requests(mark)).length,
    }
  } finally {
    child.kill('SIGKILL')
    await once(child, 'exit')
  }
}

export default async function () {
  const world = await startClusters({management: {}})
  try {
    const cluster = world.management
    const settings = Object.fromEntries(
      Array.from({length: 20}, (_, at) => [`setting-${at}`, 'x'.repeat(80)]),
    )
    for (let at = 0; at < OBJECTS; at++) {
      const data = {...settings, stamp: `stamp-${stamps++}`}
      await cluster.client.create(ConfigMaps, {metadata: {namespace, name: `map-${at}`}, data} as any)
    }

    const rounds = Object.entries(RIVALS).map(([name, args]) => ({name, args, results: [] as any[]}))
    for (let round = 0; round < ROUNDS; round++)
      for (const {args, results} of rounds) results.push(await observeWrites(cluster, args, ROUND_MS))
    for (const {name, results} of rounds) {
      const sum = (field: string) => results.reduce((total, result) => total + result[field], 0)
      const mid = (field: string, digits = 0) =>
        median(results.map((result) => result[field])).toFixed(digits)
      report(
        `${name}: changes shown, at the server's limit`,
        `${sum('seen')} of ${sum('writes')}, ${sum('repeats')} twice, ${mid('rate')} a second`,
      )
      report(
        `${name}: from sending a write to its line, median and p99`,
        `${mid('lag50')} ms, ${mid('lag99')} ms`,
      )
      report(
        `${name}: CPU for each change, peak memory, requests`,
        `${mid('cpuPerChange', 2)} ms, ${mid('peak')} MB, ${mid('requests')}`,
      )
    }

    for (const isStalled of [false, true]) {
      const {memory, peak, seen, writes, repeats} = await observeWrites(cluster, RIVALS.trace, LONG_MS, {
        isStalled,
      })
      const name = `trace, ${LONG_MS / 1000} s, reader ${isStalled ? 'stalled until the end' : 'keeping up'}`
      report(
        `${name}: memory by quarter`,
        `${memory.map(Math.round).join(', ')} MB, peak ${Math.round(peak)}`,
      )
      report(`${name}: changes shown`, `${seen} of ${writes}, ${repeats} twice; every object's last one`)
    }
  } finally {
    await world.stop()
  }
}
