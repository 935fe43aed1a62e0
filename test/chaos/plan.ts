// What a seed means: a scenario, a way to run the product, and the faults that it meets.
import {Dice} from './dice.js'

/** In the order in which one tenant goes through them. */
export const SCENARIOS = ['creation', 'eviction', 'pool', 'deletion', 'upgrade'] as const
export type ScenarioName = (typeof SCENARIOS)[number]

/** `external` has one machine. `central` has a worker too, boots from volumes, and has a CRD in its release. */
export type Design = 'external' | 'central'

/** `write` can store something. Dry runs and access reviews count as `read`. */
export type RequestClass = 'read' | 'write' | 'watch' | 'tunnel'

const ANY = ['read', 'write', 'write', 'watch', 'tunnel'] as const
const WRITE = ['write'] as const

/** Each fault, and the requests that can set it off. */
const TRIGGERS = {
  'lost-reply': WRITE,
  'unanswered-write': WRITE,
  'error-after-write': WRITE,
  'late-write': WRITE,
  delay: ['read', 'write'],
  'watch-lag': WRITE,
  cut: ANY,
  'half-reply': ['read', 'write'],
  outage: ANY,
  silence: ['read', 'write', 'watch'],
  '401': ANY,
  '403': ANY,
  '409': WRITE,
  '410': ['read', 'watch', 'write'],
  '429': ANY,
  '500': ANY,
  '502': ANY,
  '503': ANY,
  '504': ANY,
} as const satisfies Record<string, readonly RequestClass[]>

const COMMON = Object.keys(TRIGGERS) as (keyof typeof TRIGGERS)[]
export const FAULT_KINDS = [...COMMON, 'restart', 'kill-before-write', 'kill-after-write'] as const
export type FaultKind = (typeof FAULT_KINDS)[number]

export interface Fault {
  kind: FaultKind
  on: RequestClass
  /** It strikes at the request of that class with this number, counted from 1 over all clusters and launches. */
  at: number
  /** How many requests in a row it strikes. */
  times: number
  /** How long it lasts, where it lasts. */
  ms: number
}

export interface Plan {
  scenario: ScenarioName
  mode: 'once' | 'wait' | 'watch'
  /** Through kubectl, rather than inside the harness. */
  isProcess: boolean
  /** Reaches the workload API server through a VM's port. */
  tunnels: boolean
  /** A `--watch` run is under way before the change is made. */
  startsFirst: boolean
  format: 'table' | 'json' | 'yaml'
  faults: Fault[]
}

/** About how many requests of each class a run without faults sends. */
const TRAFFIC: Record<ScenarioName, Record<RequestClass, number>> = {
  creation: {write: 26, read: 34, watch: 14, tunnel: 1},
  eviction: {write: 13, read: 40, watch: 14, tunnel: 0},
  pool: {write: 10, read: 32, watch: 14, tunnel: 0},
  deletion: {write: 11, read: 60, watch: 12, tunnel: 0},
  upgrade: {write: 14, read: 50, watch: 8, tunnel: 0},
}

/** Five seeds in a row share a tenant, each taking it on from where the last one left it. */
export const tenantOf = (seed: number) => Math.floor((seed - 1) / SCENARIOS.length)
export const designOf = (tenant: number): Design => (tenant % 6 === 1 ? 'central' : 'external')

export function calmPlan(scenario: ScenarioName): Plan {
  const manner = {isProcess: false, tunnels: false, startsFirst: false, format: 'table'} as const
  return {...manner, scenario, mode: scenario === 'upgrade' ? 'once' : 'watch', faults: []}
}

export function planOf(seed: number): Plan {
  const dice = new Dice(seed)
  const scenario = SCENARIOS[(seed - 1) % SCENARIOS.length]!
  // Both are costly. Their periods are prime to the number of scenarios, so they come to each in turn.
  const restarts = seed % 151 === 12
  const killsAtEveryWrite = seed % 197 === 8
  const isProcess = killsAtEveryWrite || dice.oneIn(7)
  const modes =
    scenario === 'upgrade' ? ['once', 'once', 'watch'] : ['once', 'wait', 'wait', 'watch', 'watch']
  const mode = dice.pick(modes as Plan['mode'][])
  const traffic = TRAFFIC[scenario]

  const fault = (kind: FaultKind, classes: readonly RequestClass[], times = 1): Fault => {
    const on = dice.pick(classes.filter((each) => traffic[each] > 0 && (each !== 'watch' || mode !== 'once')))
    return {kind, on, at: dice.between(1, traffic[on]), times, ms: dice.between(100, 1500)}
  }
  // Most faults end a single run, and a real process is costly to start again.
  const isFrugal = isProcess && mode === 'once'
  const faults = Array.from({length: isFrugal ? 1 : dice.between(2, 5)}, () => {
    const kind = dice.pick(COMMON)
    return fault(
      kind,
      TRIGGERS[kind],
      /^\d/.test(kind) ? dice.pick(mode === 'once' ? [1, 1, 1, 2] : [1, 1, 2, 3]) : 1,
    )
  })
  if (killsAtEveryWrite) faults.unshift({kind: 'kill-after-write', on: 'write', at: 1, times: 100, ms: 0})
  else if (isProcess) faults.unshift(fault(dice.pick(['kill-before-write', 'kill-after-write']), WRITE))
  if (restarts) faults.unshift({...fault('restart', WRITE), at: dice.between(2, 5)})
  return {
    ...{scenario, mode, isProcess, faults},
    tunnels: dice.oneIn(5) && scenario !== 'upgrade',
    startsFirst: mode === 'watch' && dice.oneIn(2),
    format: dice.pick(['table', 'json', 'yaml']),
  }
}

export function planText({scenario, mode, isProcess, tunnels, faults}: Plan): string {
  const manner = [scenario, mode, isProcess ? 'real process' : 'in-process', ...(tunnels ? ['tunnel'] : [])]
  const strikes = faults.map(
    ({kind, on, at, times}) => `${kind} at ${on} ${at}${times > 1 ? ` ×${times}` : ''}`,
  )
  return `${manner.join(', ')}: ${strikes.join(', ') || 'no faults'}`
}
