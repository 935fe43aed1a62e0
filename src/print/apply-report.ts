import type {Item, Report} from '../apply/report.js'
import {isChange, isStopper, type Outcome} from '../apply/step.js'
import {Failure, sentence} from '../model/failure.js'
import type {FieldChange} from '../model/field-diff.js'
import {keyText} from '../model/object.js'
import {counted} from '../model/text.js'
import {renderChanges} from './field-changes.js'
import {type Format, isStructured, type Output} from './output.js'
import type {Tone} from './style.js'
import type {Column} from './table.js'
import {oneLine, wrap} from './terminal-text.js'

const TONES: Readonly<Record<Outcome, Tone>> = {
  created: 'good',
  configured: 'warn',
  unchanged: 'dim',
  pruned: 'bad',
  kept: 'accent',
  conflict: 'bad',
  failed: 'bad',
}

const VERBS: Partial<Record<string, string>> = {created: 'create', configured: 'configure', pruned: 'prune'}

/** Where nothing was written, `created` reads `would create` in a row and `to create` in a count. */
function outcomeText(outcome: string, {result}: Report, lead = 'would'): string {
  const verb = result === 'dry-run' || result === 'refused' ? VERBS[outcome] : undefined
  return verb ? `${lead} ${verb}` : outcome
}

function isUnready({readiness}: Item): boolean {
  return readiness !== undefined && readiness.status !== 'Current'
}

function messageOf(item: Item): string {
  const {message, changes, outcome, readiness, warnings} = item
  const fields = outcome === 'configured' && changes.length > 0 ? counted(changes.length, 'change') : ''
  const topics = new Set(
    outcome === 'configured' ? warnings.map((warning) => warning.replace(/:.*/s, '').toLowerCase()) : [],
  )
  const summary = [fields, ...topics].filter(Boolean).join(', ')
  const waiting = isUnready(item) ? `${readiness?.status}: ${readiness?.message}` : ''
  return [waiting, summary, message].filter(Boolean).map(sentence).join(' ')
}

function columnsFor(items: readonly Item[], report: Report): Column<Item>[] {
  const messages: Column<Item> = {
    title: 'MESSAGE',
    cell: messageOf,
    tone: (item) => (isUnready(item) ? 'warn' : undefined),
  }
  return [
    {
      title: 'OUTCOME',
      cell: ({outcome}) => outcomeText(outcome, report),
      tone: ({outcome}) => TONES[outcome],
    },
    {title: 'KIND', cell: ({kind}) => kind},
    {title: 'VERSION', wide: true, cell: ({apiVersion}) => apiVersion},
    {title: 'NAME', cell: ({namespace, name}) => keyText({namespace: namespace ?? undefined, name})},
    ...(items.some(messageOf) ? [messages] : []),
  ]
}

/** `schema[v1].spec.disks[].size (type)`: a CRD's field as its users know it, and then the schema's keyword. */
function inSchemaTerms(change: FieldChange): FieldChange {
  const [, version, rest = ''] =
    /^spec\.versions\[name=(.+?)\]\.schema\.openAPIV3Schema(.*)$/s.exec(change.path) ?? []
  if (version === undefined) return change
  const field = rest.replace(
    /\.properties(\.[\w-]+)|(\.items)(?=\.|$)|\.(.+)/gs,
    (_, name, items, keyword) => (keyword ? ` (${keyword})` : items ? '[]' : name),
  )
  return {...change, path: `schema[${version}]${field}`}
}

function diffLines(item: Item, report: Report, {paint, width}: Output): string[] {
  const {outcome, kind, namespace, name, message, warnings, changes} = item
  const title = oneLine(`${kind} ${keyText({namespace: namespace ?? undefined, name})}`)
  const wrapped = (text: string): string[] => wrap(oneLine(text), (width ?? Number.POSITIVE_INFINITY) - 4)
  const body = [
    ...(message ? wrapped(message).map((line) => paint(isStopper(item) ? 'bad' : 'dim', line)) : []),
    ...warnings.flatMap((warning) =>
      wrapped(warning).map((line, at) => paint('warn', `${at ? ' ' : '!'} ${line}`)),
    ),
    ...renderChanges(kind === 'CustomResourceDefinition' ? changes.map(inSchemaTerms) : changes, {
      paint,
      width: width && width - 2,
    }),
  ]
  return [
    `${paint(TONES[outcome], outcomeText(outcome, report))} ${paint('strong', title)}`,
    ...body.map((line) => `  ${line}`),
    '',
  ]
}

/** `3 created, 12 unchanged`. */
function tally(report: Report): string {
  const {items, skipped} = report
  const counts: [number, string][] = [
    ...Object.keys(TONES).map((outcome): [number, string] => [
      items.filter((item) => item.outcome === outcome).length,
      outcome,
    ]),
    [skipped.length, 'not attempted'],
  ]
  return counts
    .filter(([count]) => count > 0)
    .map(
      ([count, word]) => `${count} ${word === 'conflict' ? 'in conflict' : outcomeText(word, report, 'to')}`,
    )
    .join(', ')
}

function conclusion(report: Report): [text: string, tone: Tone | undefined] {
  const {set, result, items, problems, refusals} = report
  const start = `Set ${set.name}: ${tally(report)}.`
  if (result === 'refused') return [`${start} Nothing was written.`, 'bad']
  if (result === 'stopped')
    return [`${start} It stopped at the first failure; a later run goes on from here.`, 'bad']
  if (result === 'dry-run') {
    const unverified = items.filter((item) => item.unverified).length
    const isRefused = problems.length + refusals.length > 0 || items.some(isStopper)
    const caveat = isRefused
      ? ' A real run would be refused.'
      : unverified > 0
        ? ` ${unverified} unverified.`
        : ''
    return [`${start} Dry run: nothing was written.${caveat}`, isRefused ? 'bad' : undefined]
  }
  const unready = items.filter(isUnready).length
  if (unready > 0) return [`${start} ${counted(unready, 'object is', 'objects are')} not ready.`, 'warn']
  return [items.some(({readiness}) => readiness) ? `${start} All are ready.` : start, undefined]
}

interface ReportView {
  readonly format: Format
  readonly diff?: boolean
  /** Leaves out the objects that are unchanged and call for no remark. */
  readonly brief?: boolean
}

export function printItems(output: Output, report: Report, {format, diff, brief}: ReportView): void {
  const isBrief = brief || diff || report.result === 'refused'
  const items = report.items
    .filter((item) => !isBrief || isChange(item) || item.message)
    .map((item) => ({...item, warnings: item.warnings.filter((text) => !output.hasWarned(text))}))
  if (isStructured(format)) output.document(report, format)
  else if (items.length > 0 && diff)
    output.print(items.flatMap((item) => diffLines(item, report, output)).join('\n'))
  else if (items.length > 0) output.table(columnsFor(items, report), items, format)
}

export function printConclusion(output: Output, report: Report): void {
  for (const problem of [...report.problems, ...report.refusals]) output.error(new Failure(problem))
  output.notice(...conclusion(report))
}
