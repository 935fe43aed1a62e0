import {Writable} from 'node:stream'
import {systemClock} from '../kube/clock.js'
import {explain, Failure} from '../model/failure.js'
import {stamped} from '../model/log-lines.js'
import {keyText} from '../model/object.js'
import {descriptionLines} from '../print/describe-lines.js'
import type {Line} from '../print/describe-tree.js'
import {hostLines} from '../print/host-report.js'
import {Output, toYaml} from '../print/output.js'
import {ReconcileView} from '../print/reconcile-view.js'
import type {Paint} from '../print/style.js'
import {oneLine} from '../print/terminal-text.js'
import {traceLines} from '../print/trace-lines.js'
import {visible} from '../print/trace-view.js'
import type {LogsListener} from '../services/logs/run.js'
import type {Health, HostRow, ObjectRow, Row} from '../services/top/rows.js'
import type {TraceEntry, WatchEntry} from '../trace/entries.js'
import {columnsOf, HEALTH} from './columns.js'
import type {AppProps} from './components/app.js'
import {BINDINGS} from './keys.js'
import {fold} from './text.js'

/** Lines that are safe for a terminal, and fit its width. */
export type Content = (layout: {readonly width: number; readonly unfold: boolean}) => readonly string[]

interface Sink {
  readonly signal: AbortSignal
  show(content: Content): void
  /** What was shown stays, marked as stale. */
  fail(error: unknown): void
  ask(question: string, withdrawn?: AbortSignal): Promise<boolean>
}

export interface Page {
  readonly title: string
  readonly kind?: 'tree' | 'stream'
  /** Goes on until it is done or the page is closed. */
  fill(sink: Sink): Promise<void>
}

type Subject = AppProps & {readonly row: ObjectRow}

const REFRESH_MS = 2000
/** A check lists the whole fleet. */
const RECHECK_MS = 10_000
const MOST_TRACE_ENTRIES = 1000
const MOST_LOG_LINES = 2000

/** Folds again only for another width. */
function folded(linesAt: (width: number) => readonly string[]): Content {
  let known: {readonly width: number; readonly lines: readonly string[]} | undefined
  return ({width}) => {
    if (known?.width !== width) known = {width, lines: linesAt(width).flatMap((line) => fold(line, width))}
    return known.lines
  }
}

async function keepFresh(
  {signal, show, fail}: Sink,
  renew: () => Promise<Content>,
  everyMs = REFRESH_MS,
): Promise<void> {
  while (!signal.aborted) {
    await renew().then(show, fail)
    await systemClock.sleep(everyMs, signal)
  }
}

function painted(lines: readonly Line[], paint: Paint, width: number): string[] {
  return lines.flatMap((spans) => fold(spans.map(({tone, text}) => paint(tone, text)).join(''), width))
}

function tree(sink: Sink, {row, store, actions, output: {paint}}: Subject): Promise<void> {
  return keepFresh(sink, async () => {
    const description = await actions.describe(row, sink.signal)
    return (layout) =>
      painted(descriptionLines(description, {...layout, now: store.now()}), paint, layout.width)
  })
}

function yamlLine(line: string, paint: Paint): string {
  // A block of text keeps its tabs, which a terminal would act on.
  return oneLine(line.replaceAll('\t', '    ')).replace(
    /^([ -]*)([\w./-]+:)(?= |$)/,
    (_, indent: string, key: string) => indent + paint('accent', key),
  )
}

function yaml(sink: Sink, {row, actions, output: {paint}}: Subject): Promise<void> {
  let shown: {readonly text: string; readonly content: Content} | undefined
  return keepFresh(sink, async () => {
    const {apiVersion, kind, metadata, ...rest} = await actions.object(row, sink.signal)
    const text = toYaml({apiVersion, kind, metadata, ...rest})
    if (shown?.text !== text)
      shown = {text, content: folded(() => text.split('\n').map((line) => yamlLine(line, paint)))}
    return shown.content
  })
}

function isRoutine(entry: TraceEntry): entry is WatchEntry {
  if (entry.type !== 'WATCH' || entry.gapMs !== undefined) return false
  return entry.state === 'synced' || entry.state === 'watching' || entry.endedBy === 'timeout'
}

async function trace({show, signal}: Sink, {row, actions, output: {paint}}: Subject): Promise<void> {
  const entries: Content[] = []
  const watched = new Set<string>()
  const add = (...added: Content[]): undefined => {
    if (entries.push(...added) > MOST_TRACE_ENTRIES) entries.shift()
    const heading = `Changes appear below. Watching ${[...watched].join(', ') || 'nothing yet'}.`
    show((layout) => [
      ...fold(paint('dim', oneLine(heading)), layout.width),
      ...entries.flatMap((entry) => entry(layout)),
    ])
  }
  const onEntry = (whole: TraceEntry): undefined => {
    const entry = visible(whole, {format: 'table'})
    if (!entry) return
    if (!isRoutine(entry)) return add(folded((width) => traceLines(entry, {paint, width})))
    // A dozen watches that start well would fill the screen before the first change.
    watched.add(entry.resource.replace(/\..*/, ''))
    add()
  }
  await actions.trace?.(
    row,
    {onEntry, onNotice: (text) => add(folded(() => [paint('warn', oneLine(text))]))},
    signal,
  )
}

async function logs({show, signal}: Sink, {row, actions, output: {paint}}: Subject): Promise<void> {
  let shown: readonly Content[] = []
  let isShared = false
  const add = (lines: readonly string[]): void => {
    const all = [...shown, ...lines.map((line) => folded(() => [line]))].slice(-MOST_LOG_LINES)
    shown = all
    show((layout) => all.flatMap((line) => line(layout)))
  }
  const listener: LogsListener = {
    onStart(shared) {
      isShared = shared
    },
    onLines: ({name}, lines) =>
      add(lines.map(({text}) => (isShared ? paint('accent', `[${oneLine(name)}] `) : '') + oneLine(text))),
    onEvents: (lines) => add(lines.map((line) => oneLine(stamped(line)))),
    onNotice: (text) => add([paint('warn', oneLine(text))]),
  }
  await actions.logs(row, listener, signal)
}

/** What a command would print on a terminal of this width. */
function printed(output: Output, columns: number, print: (output: Output) => void): string[] {
  let text = ''
  const sink = new Writable({
    decodeStrings: false,
    write(chunk: string, _, done) {
      text += chunk
      done()
    },
  })
  const terminal = Object.assign(sink, {isTTY: true, columns}) as unknown as NodeJS.WriteStream
  print(new Output({...output.streams, stdout: terminal, stderr: terminal}))
  return text.split('\n').slice(0, -1)
}

async function reconcile({show, ask, signal}: Sink, {row, actions, output}: Subject): Promise<void> {
  const reconciliation = await actions.reconcile?.(row)
  if (!reconciliation) return
  const steps: Content[] = []
  const add = (print: (output: Output) => void): void => {
    steps.push(folded((width) => printed(output, width, print)))
    show((layout) => steps.flatMap((step) => step(layout)))
  }
  const notice = (text: string): void => add((to) => to.notice(text))
  const run = async (dryRun: boolean): Promise<number> => {
    add((to) => to.notice(`$ ${reconciliation.command}${dryRun ? ' --dry-run' : ''}`, 'strong'))
    const items = await reconciliation.run(dryRun, {notice, confirm: ask}, signal)
    add((to) => new ReconcileView(to, {format: 'table', dryRun}).report(items))
    return items.length
  }
  try {
    if ((await run(true)) === 0) return
    const isAgreed = await ask(`Reconcile ${row.name} now, on ${reconciliation.target}?`)
    notice('')
    if (isAgreed) await run(false)
    notice(isAgreed ? 'Finished.' : 'Nothing was written.')
  } catch (error) {
    if (!(error instanceof Failure)) throw error
    add((to) => to.notice(explain(error), 'bad'))
  }
}

export function rowPage(
  command: 'describe' | 'yaml' | 'logs' | 'trace' | 'reconcile',
  subject: Subject,
): Page {
  const {verb, fill, ...rest} = {
    describe: {verb: 'Describe', fill: tree, kind: 'tree' as const},
    yaml: {verb: 'YAML of', fill: yaml},
    logs: {verb: 'Console of', fill: logs, kind: 'stream' as const},
    trace: {verb: 'Trace of', fill: trace, kind: 'stream' as const},
    reconcile: {verb: 'Reconcile', fill: reconcile},
  }[command]
  return {
    ...rest,
    title: `${verb} ${subject.row.kind} ${keyText(subject.row)}`,
    fill: (sink) => fill(sink, subject),
  }
}

export function hostPage(row: HostRow, {store, actions, output: {paint}}: AppProps): Page {
  const renew = async (signal: AbortSignal): Promise<Content> => {
    const report = await actions.check(row, signal)
    return (layout) => painted(hostLines(report, {...layout, now: store.now()}, paint), paint, layout.width)
  }
  return {
    title: `Check of host ${row.name}`,
    kind: 'tree',
    fill: (sink) => keepFresh(sink, () => renew(sink.signal), RECHECK_MS),
  }
}

const textPage = (title: string, lines: readonly string[]): Page => ({
  title,
  fill: async ({show}) => show(folded(() => lines)),
})

export function watchPage(row: Row, now: Date): Page {
  const facts = columnsOf('watches', false).map(
    (column) => column.title.padEnd(12) + oneLine(column.cell(row, now)),
  )
  return textPage(`Watch of ${row.name}`, facts)
}

export function helpPage(paint: Paint, isReadOnly?: boolean): Page {
  const mark = (health: Health): string => paint(HEALTH[health].tone, HEALTH[health].mark)
  const bindings = Object.values(BINDINGS).filter(
    (binding) => !(isReadOnly && binding === BINDINGS.reconcile),
  )
  return textPage('Keys', [
    `${mark('blocked')} needs a person   ${mark('unknown')} cannot be seen   ${mark('waiting')} waits   ~ is stale`,
    '',
    ...bindings.map(([keys, help]) => paint('accent', keys.join(' ').padEnd(18)) + help),
  ])
}
