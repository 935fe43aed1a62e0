import {readFileSync} from 'node:fs'
import type {Running, TestCluster} from '../test/support/index.js'

export function percentile(samples: readonly number[], share: number): number {
  const sorted = samples.toSorted((a, b) => a - b)
  return sorted[Math.min(sorted.length - 1, Math.floor(sorted.length * share))] ?? Number.NaN
}

export const median = (samples: readonly number[]): number => percentile(samples, 0.5)

export async function timed(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now()
  await work()
  return performance.now() - start
}

/** Runs the rivals in turn, so that a busy moment costs them all alike. Gives each one's median time. */
export async function interleaved<Name extends string>(
  rounds: number,
  rivals: Record<Name, (round: number) => Promise<unknown>>,
): Promise<Record<Name, number>> {
  const names = Object.keys(rivals) as Name[]
  const times = new Map(names.map((name) => [name, [] as number[]]))
  for (let round = 0; round < rounds; round++) {
    for (const name of names) times.get(name)!.push(await timed(() => rivals[name](round)))
  }
  return Object.fromEntries(names.map((name) => [name, median(times.get(name)!)])) as Record<Name, number>
}

/** A running process's resident memory now and at its peak, in MB. Linux only. */
export function memoryOf(pid: number): {now: number; peak: number} {
  const status = readFileSync(`/proc/${pid}/status`, 'utf8')
  const megabytes = (field: string) => Number(new RegExp(`${field}:\\s*(\\d+)`).exec(status)?.[1]) / 1024
  return {now: megabytes('VmRSS'), peak: megabytes('VmHWM')}
}

export function report(what: string, figure: string): void {
  console.log(`${what.padEnd(72)} ${figure}`)
}

/** Follows a process until it ends, and gives its peak memory in MB. */
export async function peakMemoryOf(run: Running, everyMs = 25): Promise<number> {
  let peak = 0
  const sampler = setInterval(() => {
    try {
      peak = memoryOf(run.pid).peak || peak
    } catch {
      // It has just ended.
    }
  }, everyMs)
  await run.ended.finally(() => clearInterval(sampler))
  return peak
}

/** The peak memory of some commands, run one after another, and the requests that their servers counted. */
export async function costOf(clusters: TestCluster[], commands: (() => Running)[]): Promise<string> {
  const marks = clusters.map((cluster) => ({cluster, mark: cluster.mark()}))
  let peakMb = 0
  for (const start of commands) peakMb = Math.max(peakMb, await peakMemoryOf(start(), 2))
  const requests = await Promise.all(marks.map(({cluster, mark}) => cluster.product.requests(mark)))
  return `${peakMb.toFixed(0)} MB, ${requests.flat().length} requests`
}

interface Cost {
  readonly ms: number
  readonly megabytes: number
}

export function growth(small: Cost, large: Cost): string {
  const times = (what: keyof Cost) => `${(large[what] / small[what]).toFixed(1)}×`
  return `${times('ms')} the time, ${times('megabytes')} the memory`
}
