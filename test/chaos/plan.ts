// What a seed means: a scenario, a way to run the product, and the faults and changes that it meets.
import {Dice} from './dice.js'

/** In the order in which one tenant goes through them. */
export const SCENARIOS = ['creation', 'eviction', 'pool', 'deletion', 'upgrade'] as const
export type ScenarioName = (typeof SCENARIOS)[number]

/** `central` has its VMs on the management cluster, boots from volumes, and has a CRD in its release. */
export const MACHINES = {
  external: {controlPlanes: 1, workers: 0},
  central: {controlPlanes: 1, workers: 1},
  replicated: {controlPlanes: 3, workers: 0},
} as const
export type Design = keyof typeof MACHINES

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

const STRANGERS = ['stranger-service', 'stranger-user-data', 'stranger-vm'] as const
const ANY_TIME = ['rotated-secrets', 'dead-webhook', 'rival'] as const
export const CHANGE_KINDS = [
  ...STRANGERS,
  ...ANY_TIME,
  'other-namespace',
  'crd-upgrade',
  'clock-jump',
  'slow-boot',
] as const
export type ChangeKind = (typeof CHANGE_KINDS)[number]

/** The changes that a seed draws one of. The others come with a trait of the seed. */
const CHANGES: Record<ScenarioName, readonly ChangeKind[]> = {
  creation: [...STRANGERS, ...ANY_TIME],
  eviction: [...ANY_TIME, 'other-namespace'],
  pool: [...ANY_TIME, 'other-namespace'],
  deletion: [...STRANGERS, ...ANY_TIME, 'other-namespace'],
  upgrade: ['dead-webhook'],
}

export interface Change {
  kind: ChangeKind
  /** It comes just before the write with this number. */
  at: number
  /** How long it stays once the product has met it, where it ends at all. */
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
  /** Without it, only a watch or a timer of the product's own brings the next pass. */
  polls: boolean
  faults: Fault[]
  changes: Change[]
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
export const designOf = (tenant: number): Design =>
  (({1: 'central', 3: 'replicated'}) as const)[tenant % 8] ?? 'external'

export function calmPlan(scenario: ScenarioName): Plan {
  const manner = {isProcess: false, tunnels: false, startsFirst: false, format: 'table', polls: true} as const
  return {...manner, scenario, mode: scenario === 'upgrade' ? 'once' : 'watch', faults: [], changes: []}
}

/** All tenants share the CRDs, so such a seed runs alone. Its period keeps it to creations, which need no prelude. */
export const upgradesCrds = (seed: number) => seed % 125 === 11

function changesOf(seed: number, scenario: ScenarioName, isProcess: boolean): Change[] {
  const dice = new Dice(`changes ${seed}`)
  const design = designOf(tenantOf(seed))
  const change = (kind: ChangeKind, share = 0.7): Change => ({
    kind,
    at: dice.between(1, Math.floor(TRAFFIC[scenario].write * share)),
    ms: dice.between(100, 1000),
  })
  const drawn = dice.pick(
    CHANGES[scenario].filter((kind) => kind !== 'other-namespace' || design !== 'central'),
  )
  return [
    // A stranger has to come before the name is taken.
    ...(dice.oneIn(scenario === 'upgrade' ? 4 : 2)
      ? [change(drawn, drawn.startsWith('stranger') ? 0.2 : 0.7)]
      : []),
    ...(upgradesCrds(seed) ? [change('crd-upgrade')] : []),
    ...(isProcess ? [change('clock-jump', 0.3)] : []),
    ...(scenario === 'eviction' && design !== 'external' ? [{...change('slow-boot'), at: 1}] : []),
  ]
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
  // No event tells of an upgraded CRD, or of a right to read that has come back.
  const needsPoll = upgradesCrds(seed) || faults.some(({kind, on}) => kind === '403' && on === 'read')
  return {
    ...{scenario, mode, isProcess, faults},
    tunnels: dice.oneIn(5) && scenario !== 'upgrade',
    startsFirst: mode === 'watch' && dice.oneIn(2),
    format: dice.pick(['table', 'json', 'yaml']),
    polls: mode === 'once' || !dice.oneIn(3) || needsPoll,
    changes: changesOf(seed, scenario, isProcess),
  }
}

export function planText({scenario, mode, isProcess, tunnels, polls, faults, changes}: Plan): string {
  const manner = [
    scenario,
    mode,
    isProcess ? 'real process' : 'in-process',
    ...(tunnels ? ['tunnel'] : []),
    ...(polls ? [] : ['no poll']),
  ]
  const strikes = faults.map(
    ({kind, on, at, times}) => `${kind} at ${on} ${at}${times > 1 ? ` ×${times}` : ''}`,
  )
  const turns = changes.map(({kind, at}) => `${kind} at write ${at}`)
  return `${manner.join(', ')}: ${[...strikes, ...turns].join(', ') || 'no faults'}`
}
