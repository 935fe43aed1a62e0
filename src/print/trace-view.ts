import {once} from 'node:events'
import {formatDuration} from '../model/duration.js'
import {counted, someOf} from '../model/text.js'
import type {Analysis, ReconcilerSummary, Summary, WatchSummary} from '../trace/analysis.js'
import {isChange, placeText, type TraceEntry} from '../trace/entries.js'
import {type FieldPath, withOnlyFields} from '../trace/field-filter.js'
import {Opening} from '../trace/opening.js'
import {type Format, isStructured, type Output} from './output.js'
import type {Column} from './table.js'
import {oneLine, wrap} from './terminal-text.js'
import {STATE_TONES, traceLines} from './trace-lines.js'

interface TraceViewOptions {
  readonly format: Format
  readonly initial?: boolean
  readonly ignoreStatus?: boolean
  readonly verbose?: boolean
  readonly fields?: readonly FieldPath[]
  /** The trace finds its own kinds to watch, which are many. */
  readonly spreads?: boolean
}

const MOST_FINDINGS_SHOWN = 20
const ROLES = ['management', 'infra', 'workload']

const WATCH_COLUMNS: readonly Column<WatchSummary>[] = [
  {title: 'CLUSTER', cell: placeText},
  {title: 'WATCH', cell: ({resource}) => resource},
  {title: 'SCOPE', wide: true, cell: ({scope}) => scope ?? '(all)'},
  {title: 'CONNECTS', cell: ({connects}) => `${connects}`},
  {title: 'GAPS', cell: ({gaps}) => `${gaps}`},
  {
    title: 'STATE',
    cell: ({state, stale}) => (stale ? `${state} (stale)` : state),
    tone: ({state}) => (STATE_TONES[state] === 'dim' ? 'good' : STATE_TONES[state]),
  },
]

const RECONCILER_COLUMNS: readonly Column<ReconcilerSummary>[] = [
  {title: 'RECONCILER', cell: ({reconciler}) => reconciler},
  {title: 'EVENTS', cell: ({events}) => `${events}`},
  {title: 'DROPPED', cell: ({dropped}) => `${dropped}`},
  {title: 'UNMATCHED', cell: ({unmatched}) => `${unmatched}`},
  {title: 'RECONCILES', cell: ({reconciles}) => `${reconciles}`},
]

/** The entry as the options let it be seen, or nothing. */
export function visible(observed: TraceEntry, options: TraceViewOptions): TraceEntry | undefined {
  const entry = options.fields && isChange(observed) ? withOnlyFields(observed, options.fields) : observed
  if (!entry) return undefined
  if (entry.type === 'WATCH') return entry.state !== 'bookmark' || options.verbose ? entry : undefined
  if (!isChange(entry)) return entry
  if (entry.type !== 'MODIFIED') return !entry.initial || options.initial ? entry : undefined
  if (options.ignoreStatus && entry.changes.every(({path}) => /^status\b(?!-)/.test(path))) return undefined
  if (options.verbose || options.format === 'wide') return entry
  // That a heartbeat wakes a reconciler, or is dropped, is just what was asked.
  if (entry.changes.length === 0 && entry.wakes?.length) return entry
  return entry.changes.length > 0 ? {...entry, noise: undefined} : undefined
}

/** Prints a trace, no faster than its reader takes it. */
export class TraceView {
  private readonly opening?: Opening

  constructor(
    private readonly output: Output,
    private readonly options: TraceViewOptions,
    private readonly signal: AbortSignal,
  ) {
    if (options.spreads && options.format === 'table' && !options.verbose && output.streams.stdout.isTTY)
      this.opening = new Opening((text) => output.print(output.paint('dim', `${text}; -o wide lists them.`)))
  }

  onStart(analysis: Analysis): void {
    // Beside a pipe, the line would be drawn over whatever the reader prints.
    if (!this.output.streams.stdout.isTTY) return
    this.output.progress(() => {
      const stale = analysis.stale.map(({resource}) => resource)
      const state = stale.length > 0 ? `STALE: ${someOf(stale)}` : 'Tracing'
      return `${state}; ${counted(analysis.changes, 'change')} so far. Ctrl-C stops and sums up.`
    })
  }

  onEntry(observed: TraceEntry): Promise<void> | undefined {
    const {output, options, signal} = this
    const entry = visible(observed, options)
    if (!entry || this.opening?.takes(entry)) return undefined
    if (isStructured(options.format)) output.entry(entry, options.format)
    else this.printEntry(entry)
    const {stdout} = output.streams
    // A broken pipe and a signal both end the wait, and the command deals with either.
    return stdout.writableNeedDrain
      ? once(stdout, 'drain', {signal}).then(
          () => {},
          () => {},
        )
      : undefined
  }

  onNotice(text: string): void {
    this.output.notice(text, 'warn')
  }

  onReady(): void {
    this.output.notice('Everything that was waited for is ready.', 'good')
  }

  printSummary(summary: Summary): void {
    const {output} = this
    const {format} = this.options
    output.progress()
    this.opening?.flush()
    if (isStructured(format)) {
      output.entry(summary, format)
      return
    }
    const {added, modified, deleted, onlyNoise, watches, findings} = summary
    const noise = onlyNoise > 0 ? ` (${onlyNoise} only in heartbeats or bookkeeping; -o wide shows them)` : ''
    const writers = Object.entries(summary.managers).map(([manager, count]) => `${manager} ${count}`)
    output.print('')
    this.printProse(
      `Summary of ${formatDuration(summary.durationMs)}: ${added} added, ${modified} modified${noise}, ${deleted} deleted.`,
    )
    if (writers.length > 0) this.printProse(`Writes: ${someOf(writers, 6)}.`)
    this.printWatches(watches)
    if (summary.reconcilers?.length) {
      output.print('')
      output.table(RECONCILER_COLUMNS, summary.reconcilers, format)
    }
    output.print(
      `\n${findings.length > 0 ? output.paint('bad', `${counted(findings.length, 'finding')}:`) : 'No findings.'}`,
    )
    const shown = format === 'wide' ? findings : findings.slice(0, MOST_FINDINGS_SHOWN)
    for (const {finding, message} of shown) this.printProse(`${finding}: ${message}`, '  ')
    if (shown.length < findings.length)
      output.print(`  and ${findings.length - shown.length} more, which -o wide shows.`)
  }

  private printEntry(entry: TraceEntry): void {
    const {paint, width} = this.output
    const {format, fields} = this.options
    const layout = {paint, width, wide: format === 'wide', showsNewFields: fields !== undefined}
    this.output.print(traceLines(entry, layout).join('\n'))
  }

  /** Only `-o wide` lists the watches to which nothing happened. */
  private printWatches(watches: readonly WatchSummary[]): void {
    const {format} = this.options
    const eventful = watches.filter(
      ({state, connects, gaps}) => STATE_TONES[state] !== 'dim' || connects > 1 || gaps > 0,
    )
    const calm = watches.length - eventful.length
    if (calm > 0) this.printProse(`${counted(calm, 'watch', 'watches')} ran undisturbed.`)
    const rows = format === 'wide' ? watches : eventful
    if (rows.length === 0) return
    this.output.print('')
    this.output.table(
      WATCH_COLUMNS,
      rows.toSorted((a, b) => ROLES.indexOf(a.cluster) - ROLES.indexOf(b.cluster)),
      format,
    )
  }

  private printProse(text: string, indent = ''): void {
    const {width} = this.output
    const lines = width ? wrap(oneLine(text), width - 2 * indent.length) : [oneLine(text)]
    this.output.print(indent + lines.join(`\n${indent}${indent}`))
  }
}
