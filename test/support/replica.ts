// What a log collector, a kubelet and Prometheus see of a running controller.
import {shardOf} from '../../src/engine/sharding.js'

/** Throws where a line is not JSON. */
export function jsonLines(text: string): any[] {
  return text
    .split('\n')
    .slice(0, -1)
    .map((line) => JSON.parse(line))
}

export async function page(port: number, path: string) {
  const reply = await fetch(`http://127.0.0.1:${port}${path}`)
  return {status: reply.status, text: await reply.text()}
}

/** Each value, by its series as the page spells it. */
export async function scrape(port: number): Promise<Record<string, number>> {
  const {text} = await page(port, '/metrics')
  const samples = [...text.matchAll(/^(\w\S*) (\S+)$/gm)]
  return Object.fromEntries(samples.map(([, series, value]) => [series, Number(value)]))
}

/** A name for a Cluster that falls to this shard. */
export function clusterIn(namespace: string, index: number, count: number, prefix = 'c'): string {
  for (let n = 0; ; n++) if (shardOf({namespace, name: prefix + n}, count) === index) return prefix + n
}
