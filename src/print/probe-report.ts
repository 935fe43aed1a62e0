import {formatDuration} from '../model/duration.js'
import {timestamp} from '../model/object.js'
import {counted, someOf} from '../model/text.js'
import type {Transition} from '../probe/history.js'
import {nameOf, type ProbeResult, STAGES, type Status, statusOf, WORST_FIRST} from '../probe/result.js'
import type {FailureGroup, Summary} from '../probe/summary.js'
import type {Paint, Tone} from './style.js'
import type {Column} from './table.js'
import {oneLine} from './terminal-text.js'

const NONE = '-'
const TONES: Readonly<Record<Status, Tone>> = {
  down: 'bad',
  degraded: 'warn',
  unknown: 'accent',
  ready: 'good',
}

function durationText(ms: number | null | undefined): string {
  return ms === null || ms === undefined ? NONE : formatDuration(ms)
}

function remarks({message, warnings, stored}: ProbeResult): string {
  const clash = stored?.disagrees && `Its stored condition says ${stored.type}=${stored.status}.`
  return [message, clash, ...warnings].filter(Boolean).join(' ')
}

const COLUMNS: readonly Column<ProbeResult>[] = [
  {title: 'SOURCE', cell: ({source}) => source},
  {title: 'NAME', cell: nameOf},
  {title: 'STATUS', cell: ({status}) => status, tone: ({status}) => TONES[status]},
  {title: 'CAUSE', cell: ({cause}) => cause ?? NONE},
  {title: 'LATENCY', cell: ({latencyMs}) => durationText(latencyMs)},
  {title: 'VERSION', cell: ({version}) => version ?? NONE},
  {title: 'NODES', cell: ({nodes}) => (nodes ? `${nodes.ready}/${nodes.total}` : NONE)},
  {title: 'ROUTE', wide: true, cell: ({route}) => route ?? NONE},
  {title: 'SERVER', wide: true, cell: ({server}) => server ?? NONE},
  ...STAGES.map(
    (stage): Column<ProbeResult> => ({
      title:
        {credentials: 'AUTH', version: 'GET-VERSION', nodes: 'GET-NODES'}[stage as string] ??
        stage.toUpperCase(),
      wide: true,
      cell: ({stages}) => durationText(stages[stage]),
    }),
  ),
  {
    title: 'MESSAGE',
    cell: remarks,
    tone: ({status, warnings}) => (status === 'ready' && warnings.length > 0 ? 'warn' : undefined),
  },
]

/** A column that says the same nothing in every row is left out. */
export function probeColumns(results: readonly ProbeResult[]): Column<ProbeResult>[] {
  const hasRemarks = results.some(remarks)
  return COLUMNS.filter(({title}) => title !== 'MESSAGE' || hasRemarks)
}

function groupText({shared, cause, isInfraFailing, clusters}: FailureGroup): string {
  const count = counted(clusters.length, 'cluster')
  if (!shared) return `${cause}, ${count}`
  if ('host' in shared) return `${cause}, ${count} at ${shared.host}`
  return isInfraFailing
    ? `infra cluster ${shared.infra} is ${statusOf(cause)} (${cause}), and under it ${count}`
    : `${cause}, ${count} on infra cluster ${shared.infra}`
}

export function countsText(summary: Summary, paint: Paint): string {
  const counts = WORST_FIRST.filter((status) => summary[status] > 0)
  const parts = counts.map((status) => paint(TONES[status], `${summary[status]} ${status}`))
  return `${counted(summary.total, 'cluster')}: ${parts.join(', ')}`
}

export function summaryText(summary: Summary, results: readonly ProbeResult[], paint: Paint): string {
  const aside = (what: string, applies: (result: ProbeResult) => unknown): string[] => {
    const names = results.filter(applies).map(nameOf)
    return names.length > 0 ? [`${what}, ${counted(names.length, 'cluster')}: ${someOf(names)}`] : []
  }
  const lines = [
    ...summary.groups.map((group) => `${groupText(group)}: ${someOf(group.clusters)}`),
    ...aside('stored condition disagrees', ({stored}) => stored?.disagrees),
    ...aside('expiry within 7 days', ({warnings}) => warnings.length),
  ]
  return [countsText(summary, paint), ...lines.map((line) => `  ${oneLine(line)}`)].join('\n')
}

export function transitionText(transition: Transition, time: Date, paint: Paint): string {
  const {event, previous, source} = transition
  const state = ({status, cause}: Pick<ProbeResult, 'status' | 'cause'>): string =>
    paint(TONES[status], cause ? `${status} (${cause})` : status)
  const from = previous ? state(previous) : 'new'
  const change =
    event === 'removed'
      ? [`${from} -> removed`]
      : [`${from} -> ${state(transition)}`, oneLine(remarks(transition))]
  return [paint('dim', timestamp(time)), source, oneLine(nameOf(transition)), ...change].join('  ').trimEnd()
}
