// One real `reconcile --watch`, while clusters with ever new names come and go under faults.
import {setTimeout as sleep} from 'node:timers/promises'
import {until} from '../../src/sandbox/until.js'
import {type Running, startCapk} from '../support/index.js'
import {addCluster, addInfraSecret} from './fleet-scenarios.js'
import {planOf} from './plan.js'
import {HURRIED_ENV, hurry} from './product.js'
import type {Rig} from './rig.js'
import {Saboteur} from './saboteur.js'
import {Tenant} from './tenant.js'

export interface Sample {
  /** Bytes after a full collection. */
  heap: number
  buffers: number
  sockets: number
  timers: number
}

export const CLUSTERS_A_ROUND = 2
/** For caches and the runtime's own feedback, whatever the length of the soak. */
const MOST_GROWTH_BYTES = 2 ** 20
const SETTLING_MS = 60_000
const PROBE = new URL('soak-probe.mjs', import.meta.url)

async function sample(product: Running): Promise<Sample> {
  const {length} = product.stderr
  product.signal('SIGUSR2')
  const [, json = ''] = await until(
    'a sample',
    () => /^SAMPLE (.*)\n/m.exec(product.stderr.slice(length)) ?? false,
  )
  return JSON.parse(json)
}

/** A retry or a connection that is being given up holds a timer or a socket for a while. A leak holds it for good. */
async function sampleAtRest(product: Running, level: Sample): Promise<Sample> {
  for (const deadline = Date.now() + SETTLING_MS; ; await sleep(500)) {
    const taken = await sample(product)
    if ((taken.sockets <= level.sockets && taken.timers <= level.timers) || Date.now() > deadline)
      return taken
  }
}

/** The first sample is taken without faults. Memory is judged from a third of the way, when the code has warmed up. */
export function growthIn(samples: readonly Sample[]): string[] {
  const [first, warm, last] = [samples[0]!, samples[Math.floor(samples.length / 3)]!, samples.at(-1)!]
  return [
    ...(['sockets', 'timers'] as const)
      .filter((what) => last[what] > first[what])
      .map((what) => `Its ${what} grew from ${first[what]} to ${last[what]}`),
    ...(['heap', 'buffers'] as const)
      .filter((what) => last[what] > warm[what] + MOST_GROWTH_BYTES)
      .map((what) => `Its ${what} grew from ${warm[what]} to ${last[what]} bytes`),
  ]
}

export async function soak(rig: Rig, rounds: number, onSample: (sample: Sample) => void = () => {}) {
  const tenant = await Tenant.open(rig, 'external')
  const {chronicle, id, kubeconfig} = tenant
  await addInfraSecret(tenant)
  const product = startCapk(['reconcile', '--watch', '--allow-disruption', ...hurry()], {
    kubeconfig,
    env: {...HURRIED_ENV, NODE_OPTIONS: `--import=${PROBE}`},
  })
  const count = (kind: string, matches: (status: any) => unknown) =>
    chronicle.objects(kind).filter(({status}) => matches(status)).length
  const samples: Sample[] = []
  let faults = 0
  try {
    for (let round = 0; round <= rounds; round++) {
      // The faults of a creation seed, but for those that would end the process or reach other tests.
      const planned =
        round === 0 ? [] : planOf(5 * round + 1).faults.filter(({kind}) => !/kill|restart/.test(kind))
      const saboteur = new Saboteur(planned)
      tenant.handle = (exchange) => saboteur.take(exchange)
      const names = Array.from({length: CLUSTERS_A_ROUND}, (_, at) => `${id}-r${round}-${at}`)
      const clusters = await Promise.all(names.map((name) => addCluster(tenant, name)))
      await until(
        'the clusters to come up',
        () =>
          count('Machine', (status) => status?.nodeRef) +
            count('MachinePool', (status) => status?.nodeRefs) ===
          2 * names.length,
      )
      for (const cluster of clusters) await tenant.remove('management', cluster)
      await until(
        'the clusters to go',
        () => chronicle.all('Cluster').length + chronicle.objects('Secret', id).length === 0,
      )
      await saboteur.finish()
      faults += saboteur.fired.length
      chronicle.lives.clear()
      samples.push(samples[0] ? await sampleAtRest(product, samples[0]) : await sample(product))
      onSample(samples.at(-1)!)
    }
  } catch (error) {
    throw new Error(`${error}\n${product.stdout.slice(-4000)}\n${product.stderr.slice(-4000)}`)
  } finally {
    await product.stop()
    await tenant.close()
  }
  return {samples, faults, violations: growthIn(samples)}
}
