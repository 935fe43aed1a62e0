import {Writable} from 'node:stream'
import type {ObjectRow} from '../fleet/live/rows.js'
import {systemClock} from '../kube/clock.js'
import {explain, Failure} from '../model/failure.js'
import {descriptionLines} from '../print/describe-lines.js'
import {Output, toYaml} from '../print/output.js'
import {ReconcileView} from '../print/reconcile-view.js'
import type {Paint} from '../print/style.js'
import {oneLine} from '../print/terminal-text.js'
import {traceLines} from '../print/trace-lines.js'
import {visible} from '../print/trace-view.js'
import {connectionText} from '../services/connection.js'
import type {TopSession} from '../services/top.js'
import {RowActions} from '../services/top-actions.js'
import type {TraceEntry, WatchEntry} from '../trace/entries.js'
import type {Page} from './page.js'

interface PageJob {
  readonly page: Page
  readonly session: TopSession
  readonly row: ObjectRow
  readonly output: Output
}

const REFRESH_MS = 2000
const MOST_TRACE_ENTRIES = 1000

/** What failed to be renewed stays on screen, marked as stale. */
async function keepFresh(page: Page, renew: () => Promise<void>): Promise<void> {
  while (!page.signal.aborted) {
    await renew().catch((error: unknown) => {
      if (!(error instanceof Failure || page.signal.aborted)) throw error
      page.fail(error)
    })
    await systemClock.sleep(REFRESH_MS, page.signal)
  }
}

function tree({page, session, row, output: {paint}}: PageJob): Promise<void> {
  const actions = new RowActions(session, row)
  return keepFresh(page, async () => {
    const description = await actions.describe(page.signal)
    page.show((width) =>
      descriptionLines(description, {width, now: new Date(), unfold: page.isUnfolded}).map((spans) =>
        spans.map(({tone, text}) => paint(tone, text)).join(''),
      ),
    )
  })
}

function yamlLine(line: string, paint: Paint): string {
  // A block of text keeps its tabs, which a terminal would act on.
  return oneLine(line.replaceAll('\t', '    ')).replace(
    /^([ -]*)([\w./-]+:)(?= |$)/,
    (_, indent: string, key: string) => indent + paint('accent', key),
  )
}

function yaml({page, session, row, output: {paint}}: PageJob): Promise<void> {
  const actions = new RowActions(session, row)
  let shownVersion: string | undefined
  let lines: string[] = []
  const content = (): string[] => lines
  return keepFresh(page, async () => {
    const {apiVersion, kind, metadata, ...rest} = await actions.object(page.signal)
    if (metadata.resourceVersion !== shownVersion) {
      const text = toYaml({apiVersion, kind, metadata, ...rest})
      lines = text.split('\n').map((line) => yamlLine(line, paint))
    }
    shownVersion = metadata.resourceVersion
    page.show(content)
  })
}

function isRoutine(entry: TraceEntry): entry is WatchEntry {
  if (entry.type !== 'WATCH' || entry.gapMs !== undefined) return false
  return entry.state === 'synced' || entry.state === 'watching' || entry.endedBy === 'timeout'
}

async function trace({page, session, row, output: {paint}}: PageJob): Promise<void> {
  const entries: (TraceEntry | string)[] = []
  const watched = new Set<string>()
  const laidOut = new WeakMap<TraceEntry, {width: number; lines: string[]}>()
  const linesOf = (entry: TraceEntry | string, width: number): string[] => {
    if (typeof entry === 'string') return [paint('warn', oneLine(entry))]
    const known = laidOut.get(entry)
    const lines = known?.width === width ? known.lines : traceLines(entry, {paint, width})
    laidOut.set(entry, {width, lines})
    return lines
  }
  const add = (entry: TraceEntry | string | undefined): undefined => {
    if (entry === undefined) return
    // A dozen watches that start well would fill the screen before the first change.
    if (typeof entry !== 'string' && isRoutine(entry)) watched.add(entry.resource.replace(/\..*/, ''))
    else if (entries.push(entry) > MOST_TRACE_ENTRIES) entries.shift()
    const heading = paint(
      'dim',
      oneLine(`Changes appear below. Watching ${[...watched].join(', ') || 'nothing yet'}.`),
    )
    page.show((width) => [heading, ...entries.flatMap((each) => linesOf(each, width))])
  }
  await new RowActions(session, row).trace(
    {onEntry: (entry) => add(visible(entry, {format: 'table'})), onNotice: add},
    page.signal,
  )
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
  return text.trimEnd().split('\n')
}

async function reconcile({page, session, row, output}: PageJob): Promise<void> {
  const actions = new RowActions(session, row)
  const steps: ((output: Output) => void)[] = []
  const add = (step: (output: Output) => void): void => {
    steps.push(step)
    page.show((width) =>
      printed(output, width, (sink) => {
        for (const each of steps) each(sink)
      }),
    )
  }
  const notice = (text: string): void => add((sink) => sink.notice(text))
  const run = async (dryRun: boolean): Promise<number> => {
    add((sink) => sink.notice(`$ ${actions.command}${dryRun ? ' --dry-run' : ''}`, 'strong'))
    // Passes run side by side, and each question needs its own answer.
    let asked: Promise<unknown> = Promise.resolve()
    const confirm = (question: string): Promise<boolean> => {
      const answer = asked.then(() => page.ask(question))
      asked = answer
      return answer
    }
    const items = await actions.reconcile(dryRun, {notice, confirm}, page.signal)
    add((sink) => new ReconcileView(sink, {format: 'table', dryRun}).report(items))
    return items.length
  }
  try {
    if ((await run(true)) === 0) return
    const isAgreed = await page.ask(`Reconcile ${row.name} now, on ${connectionText(session.connection)}?`)
    page.follows = true
    notice('')
    if (isAgreed) await run(false)
    notice(isAgreed ? 'Finished.' : 'Nothing was written.')
  } catch (error) {
    if (!(error instanceof Failure)) throw error
    add((sink) => sink.notice(explain(error), 'bad'))
  }
}

/** Each fills a page until it is done or closed. */
export const ROW_PAGES = {tree, yaml, trace, reconcile}
