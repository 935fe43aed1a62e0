import {formatDuration} from '../model/duration.js'
import {someOf} from '../model/text.js'
import type {Tone} from '../print/style.js'
import type {Column} from '../print/table.js'
import type {Health, ObjectRow, Row, RowOf, Staleness, Usage, ViewName} from '../services/top/rows.js'

export interface TopColumn<R> extends Column<R> {
  /** Where room is short, the highest rank goes first. A column without one always stays. */
  readonly rank?: number
  /** What to sort by, where that is not the text. */
  amount?(row: R): number | undefined
  /** Its values are fetched only for the clusters on screen, unless the rows are sorted by it. */
  readonly isLazy?: boolean
  /** It is left out until a row has a value in it. */
  readonly isSparse?: boolean
}

export const NONE = '-'
export const HEALTH: Readonly<Record<Health, {readonly mark: string; readonly tone?: Tone}>> = {
  blocked: {mark: '✗', tone: 'bad'},
  unknown: {mark: '?', tone: 'accent'},
  waiting: {mark: '…', tone: 'warn'},
  ok: {mark: ' '},
}
const PROBE_TONES = {down: 'bad', degraded: 'warn', unknown: 'accent', ready: 'good'} as const
const BARS = [...'▁▂▃▄▅▆▇█']
/** Below this, differences in latency are noise, and should look flat. */
const LEAST_FULL_BAR_MS = 100
/** More than any screen has room for. A message can be 30 KB. */
const LONGEST_CELL = 500
const MOST_QUORUMS = 10
const AGE_UNITS = [
  ['d', 86_400],
  ['h', 3600],
  ['m', 60],
] as const

/** In one unit, so that a screen of old objects seldom needs drawing again. */
export function ageText(time: string | Date | undefined, now: Date): string {
  if (!time) return NONE
  const seconds = Math.max(0, (now.getTime() - new Date(time).getTime()) / 1000)
  const [unit, size] = AGE_UNITS.find(([, size]) => seconds >= 2 * size) ?? ['s', 1]
  return `${Math.floor(seconds / size)}${unit}`
}

export function staleText({since, why}: Staleness, now: Date): string {
  return `STALE for ${ageText(since, now)}: ${why}`
}

export function sparkline(latenciesMs: readonly (number | null)[]): string {
  const full = Math.max(LEAST_FULL_BAR_MS, ...latenciesMs.map((ms) => ms ?? 0))
  const bar = (ms: number | null): string | undefined =>
    ms === null ? '×' : BARS[Math.round((ms / full) * (BARS.length - 1))]
  return latenciesMs.map(bar).join('')
}

function waitText({waitsFor}: Row): string {
  return waitsFor ? `${waitsFor.reason}: ${waitsFor.message.slice(0, LONGEST_CELL)}` : ''
}

const healthTone = ({health}: Row): Tone | undefined => HEALTH[health].tone
const youth = (time: string | undefined): number | undefined => (time ? -Date.parse(time) : undefined)

function stateTone(state: string | undefined, good: string): Tone | undefined {
  if (state === undefined) return undefined
  return state === good ? 'good' : /Err|BackOff|Fail|NotReady/.test(state) ? 'bad' : 'warn'
}

const NAMESPACE: TopColumn<Row> = {title: 'NAMESPACE', rank: 3, cell: ({namespace}) => namespace ?? NONE}
const NAME: TopColumn<Row> = {title: 'NAME', cell: ({name}) => name, tone: healthTone}
const CLUSTER: TopColumn<ObjectRow> = {title: 'CLUSTER', cell: ({cluster}) => cluster}
const INFRA: TopColumn<Row & {infra?: string}> = {
  title: 'INFRA',
  rank: 11,
  cell: ({infra}) => infra ?? NONE,
  wide: true,
  isSparse: true,
}
const VERSION: TopColumn<ObjectRow> = {title: 'VERSION', rank: 6, cell: ({version}) => version ?? NONE}
const PHASE: TopColumn<ObjectRow> = {title: 'PHASE', rank: 8, cell: ({phase}) => phase ?? NONE}
const AGE: TopColumn<Row & {createdAt?: string}> = {
  title: 'AGE',
  rank: 7,
  cell: ({createdAt}, now) => ageText(createdAt, now),
  amount: ({createdAt}) => youth(createdAt),
}
const WAITS_FOR: TopColumn<Row> = {title: 'WAITS FOR', cell: waitText, tone: healthTone}

const CLUSTERS: readonly TopColumn<RowOf['clusters']>[] = [
  NAME,
  {
    title: 'PROBE',
    cell: ({probe}) => probe?.status ?? NONE,
    tone: ({probe}) => (probe ? PROBE_TONES[probe.status] : 'dim'),
  },
  {
    title: 'LATENCY',
    rank: 2,
    cell: ({probe}) => (typeof probe?.latencyMs === 'number' ? formatDuration(probe.latencyMs) : NONE),
    amount: ({probe}) => probe?.latencyMs ?? undefined,
  },
  {title: 'HISTORY', rank: 4, wide: true, cell: ({latenciesMs}) => sparkline(latenciesMs)},
  {
    title: 'READY',
    rank: 1,
    cell: ({machines}) => (machines ? `${machines.ready}/${machines.total}` : '?'),
    tone: ({machines}) => (machines && machines.ready < machines.total ? 'warn' : undefined),
    amount: ({machines}) => machines && machines.ready / (machines.total || 1),
  },
  {...VERSION, rank: 5},
  INFRA,
  {...PHASE, wide: true},
  AGE,
  {title: 'ROUTE', rank: 10, wide: true, cell: ({probe}) => probe?.route ?? NONE},
  WAITS_FOR,
]

function usage(
  title: string,
  field: keyof Usage,
  unit: number,
  suffix: string,
): TopColumn<RowOf['machines']> {
  const cell = ({usage}: RowOf['machines']): string =>
    usage ? `${Math.round(usage[field] / unit)}${suffix}` : NONE
  return {title, rank: 6, isLazy: true, isSparse: true, cell, amount: ({usage}) => usage?.[field]}
}

const MACHINES: readonly TopColumn<RowOf['machines']>[] = [
  NAME,
  {...CLUSTER, wide: true},
  {...PHASE, rank: 2},
  {title: 'VM', rank: 1, cell: ({vm}) => vm ?? NONE, tone: ({vm}) => stateTone(vm, 'Running')},
  {title: 'ADDRESS', rank: 4, cell: ({address}) => address ?? NONE},
  INFRA,
  {title: 'HOST', rank: 5, cell: ({host}) => host ?? NONE},
  {title: 'NODE', rank: 2, cell: ({node}) => node ?? NONE, tone: ({node}) => stateTone(node, 'Ready')},
  usage('CPU', 'cpuCores', 0.001, 'm'),
  usage('MEMORY', 'memoryBytes', 2 ** 20, 'Mi'),
  {...VERSION, rank: 10, wide: true},
  AGE,
  WAITS_FOR,
]

function count<R>(title: string, rank: number, amount: (row: R) => number | undefined): TopColumn<R> {
  return {title, rank, amount, cell: (row) => String(amount(row) ?? NONE)}
}

/** `v1.33.4→v1.34.1` while no machine runs yet what is asked for. */
function runningText({version, runningVersions: running = []}: RowOf['pools']): string {
  if (running.length === 0) return version ?? NONE
  return running.join(',') + (version && !running.includes(version) ? `→${version}` : '')
}

const POOLS: readonly TopColumn<RowOf['pools']>[] = [
  NAME,
  {title: 'KIND', rank: 3, cell: ({kind}) => kind},
  {...CLUSTER, rank: 9},
  count('DESIRED', 1, ({desired}) => desired),
  count('CURRENT', 4, ({current}) => current),
  count('READY', 1, ({ready}) => ready),
  count('UP-TO-DATE', 1, ({upToDate}) => upToDate),
  {...VERSION, rank: 2, cell: runningText},
  {...PHASE, rank: 10, wide: true},
  AGE,
  WAITS_FOR,
]

const WATCHES: readonly TopColumn<RowOf['watches']>[] = [
  {...NAME, title: 'RESOURCE', cell: ({name}) => name.replace(/\..*/, '')},
  {title: 'ON', rank: 1, cell: ({role}) => role},
  {title: 'CLUSTER', rank: 6, cell: ({cluster}) => cluster ?? NONE},
  {title: 'NAMESPACE', rank: 7, cell: ({namespace}) => namespace ?? NONE},
  {title: 'MODE', cell: ({mode}) => mode, tone: healthTone},
  {title: 'AGE', rank: 2, cell: ({since}, now) => ageText(since, now), amount: ({since}) => youth(since)},
  count('OBJECTS', 5, ({objects}) => objects),
  count('RECONNECTS', 3, ({reconnects}) => reconnects),
  count('EVENTS/MIN', 4, ({eventsPerMinute}) => eventsPerMinute),
  {title: 'PROBLEM', rank: 8, cell: ({waitsFor}) => waitsFor?.message ?? '', tone: healthTone},
]

const HOSTS: readonly TopColumn<RowOf['hosts']>[] = [
  NAME,
  {...INFRA, rank: 5, wide: false},
  {title: 'STATE', cell: ({state}) => state, tone: ({state}) => stateTone(state, 'Ready')},
  count('VMS', 1, ({vms}) => vms),
  {...count('OTHER-VMS', 8, ({otherVms}) => otherVms), wide: true},
  count('TENANTS', 3, ({tenants}) => tenants.length),
  count('CONTROL-PLANE', 2, ({controlPlanes}) => controlPlanes),
  count('UNMIGRATABLE', 4, ({unmigratable}) => unmigratable),
  {...AGE, wide: true},
  {
    title: 'QUORUMS',
    cell: ({quorums}) => someOf(quorums, MOST_QUORUMS) || NONE,
    tone: ({quorums}) => (quorums.length > 0 ? 'warn' : undefined),
  },
]

const COLUMNS: Readonly<Record<ViewName, readonly TopColumn<Row>[]>> = {
  clusters: CLUSTERS,
  machines: MACHINES,
  pools: POOLS,
  watches: WATCHES,
  hosts: HOSTS,
}

/** One list for both the plain table and the live one. They are only ever given their own view's rows. */
export function columnsOf(view: ViewName, showsNamespace: boolean): readonly TopColumn<Row>[] {
  return showsNamespace && view !== 'watches' && view !== 'hosts'
    ? [NAMESPACE, ...COLUMNS[view]]
    : COLUMNS[view]
}

export function scopeText(scope: string | undefined): string {
  return scope === undefined ? 'any namespace' : `namespace ${scope}`
}
