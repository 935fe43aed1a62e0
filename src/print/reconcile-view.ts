import {keyText} from '../model/object.js'
import {counted} from '../model/text.js'
import type {ActionItem, Item, ItemOutcome} from '../services/reconcile/item.js'
import type {Progress} from '../services/reconcile/report.js'
import type {ReconcileListener} from '../services/reconcile/request.js'
import {type Format, isStructured, type Output} from './output.js'
import type {Tone} from './style.js'
import type {Column} from './table.js'
import {abridged, oneLine} from './terminal-text.js'

interface ViewOptions {
  readonly format: Format
  readonly showsNamespace?: boolean
  readonly dryRun?: boolean
  /** Prints each pass as it ends. */
  readonly streams?: boolean
  /** The report may be minutes away, so a failure is said at once. */
  readonly waits?: boolean
}

interface WriteRow {
  readonly item: Item
  readonly action: ActionItem
  /** How many writes the row stands for. */
  readonly times?: number
}

const OUTCOME_TONES: Readonly<Record<ItemOutcome, Tone>> = {
  settled: 'good',
  paused: 'dim',
  waiting: 'warn',
  refused: 'bad',
  failed: 'bad',
}
const VERB_TONES: Readonly<Record<ActionItem['verb'], Tone>> = {
  create: 'good',
  patch: 'accent',
  delete: 'bad',
  evict: 'bad',
  restart: 'bad',
}

const subjectOf = ({kind, name}: Item): string => `${kind.toLowerCase()}/${name}`

function targetOf({item, action}: WriteRow): string {
  const isSubject = action.cluster === 'management' && action.kind === item.kind && action.name === item.name
  if (isSubject) return action.subresource ? `its ${action.subresource}` : 'itself'
  return `${action.kind} ${keyText(action)}`
}

/** A status that is rewritten as a VM boots takes one row, with the last reason. */
function foldedWrites(item: Item): WriteRow[] {
  const rows: WriteRow[] = []
  for (const action of item.actions) {
    const isRepeat =
      action.subresource !== undefined && rows.at(-1)?.action.subresource === action.subresource
    rows.push({item, action, times: isRepeat ? (rows.pop()?.times ?? 1) + 1 : undefined})
  }
  return rows
}

/** A rival's holder and the ways on are said once, as a notice, rather than in every row. */
function messageOf({reason, message, actions}: Item): string {
  if (reason !== 'RivalLive' && reason !== 'RivalUnknown') return message
  return actions.length > 0 ? 'Nothing more was written.' : 'Nothing was written.'
}

function summaryOf(items: readonly Item[], dryRun: boolean | undefined): string {
  const outcomes = (Object.keys(OUTCOME_TONES) as ItemOutcome[]).flatMap((outcome) => {
    const count = items.filter((item) => item.outcome === outcome).length
    return count > 0 ? `${count} ${outcome}` : []
  })
  const actions = items.flatMap((item) => item.actions)
  const writes = actions.length === 0 ? 'no writes' : counted(actions.length, 'write')
  const consent =
    dryRun && actions.some(({disruptive}) => disruptive)
      ? ' The disruptive ones need --allow-disruption.'
      : ''
  return dryRun
    ? `Dry run: ${writes} planned, none sent; that would leave ${outcomes.join(', ')}.${consent}`
    : `${outcomes.join(', ')}; ${writes}.`
}

function progressText({total, done, writes, pending}: Progress): string {
  if (total === 0) return 'Reading the management cluster'
  const counts = `${done} of ${total} done, ${counted(writes, 'write')}`
  return pending ? `${counts} · ${subjectOf(pending)}: ${pending.message}` : counts
}

/** Shows what was written, on which cluster and why, and what each object waits for. */
export class ReconcileView implements ReconcileListener {
  readonly confirm?: ReconcileListener['confirm']
  private readonly lastStanding = new Map<string, string>()

  constructor(
    private readonly output: Output,
    private readonly options: ViewOptions,
  ) {
    if (output.canAsk) this.confirm = (question, signal) => output.confirm(question, signal)
  }

  notice(text: string): void {
    this.output.notice(text)
  }

  onStart(progress: () => Progress): void {
    this.output.progress(() => progressText(progress()))
  }

  onWatching(): void {
    this.output.progress()
    this.output.notice('watching')
  }

  onItem(item: Item): void {
    const {format, streams, waits} = this.options
    if (waits && item.outcome === 'failed')
      this.output.notice(`${subjectOf(item)}: ${abridged(item.message)}`, 'bad')
    if (!streams) return
    if (isStructured(format)) this.output.entry({time: new Date().toISOString(), ...item}, format)
    else this.printPass(item)
  }

  /** The result of a run that has ended. Where its passes were streamed, their writes are not listed again. */
  report(items: readonly Item[]): void {
    const {format} = this.options
    this.output.progress()
    if (isStructured(format)) this.output.document({items}, format)
    else if (items.length > 0) this.printTables(items)
  }

  private printPass(item: Item): void {
    const {showsNamespace} = this.options
    const {paint} = this.output
    const subject = oneLine(showsNamespace ? `${item.namespace} ${subjectOf(item)}` : subjectOf(item))
    const line = (tone: Tone, word: string, text: string): void =>
      this.output.print(
        `${paint('dim', new Date().toTimeString().slice(0, 8))}  ${paint(tone, word.padEnd(7))}  ${subject}  ${oneLine(abridged(text))}`,
      )
    for (const action of item.actions)
      line(
        VERB_TONES[action.verb],
        action.verb,
        `${targetOf({item, action})} on ${action.cluster}: ${action.why}`,
      )
    const id = `${item.kind} ${keyText(item)}`
    const standing = `${item.reason}: ${item.message}`
    if (this.lastStanding.get(id) !== standing) line(OUTCOME_TONES[item.outcome], item.outcome, standing)
    if (item.reason === 'Deleted') this.lastStanding.delete(id)
    else this.lastStanding.set(id, standing)
  }

  private printTables(items: readonly Item[]): void {
    const {format, dryRun, streams} = this.options
    const rowsOf = (item: Item): WriteRow[] =>
      format === 'wide' ? item.actions.map((action) => ({item, action})) : foldedWrites(item)
    const writes = streams ? [] : items.flatMap(rowsOf)
    if (writes.length > 0) this.output.table(this.writeColumns(), writes, format)
    if (writes.length > 0 || streams) this.output.print('')
    this.output.table(this.itemColumns(), items, format)
    this.output.notice(`\n${summaryOf(items, dryRun)}`)
  }

  private writeColumns(): Column<WriteRow>[] {
    const step: Column<WriteRow> = {
      title: 'STEP',
      cell: ({action}) =>
        `${action.projected ? 'projected' : 'next'}${action.disruptive ? ', disruptive' : ''}`,
      tone: ({action}) => (action.disruptive ? 'bad' : action.projected ? 'dim' : undefined),
    }
    return [
      {title: 'NAMESPACE', wide: !this.options.showsNamespace, cell: ({item}) => item.namespace ?? ''},
      {title: 'FOR', cell: ({item}) => subjectOf(item)},
      ...(this.options.dryRun ? [step] : []),
      {
        title: 'WRITE',
        cell: ({action, times}) => (times ? `${action.verb} ×${times}` : action.verb),
        tone: ({action}) => VERB_TONES[action.verb],
      },
      {title: 'TARGET', cell: targetOf},
      {title: 'CLUSTER', cell: ({action}) => action.cluster},
      {title: 'WHY', cell: ({action}) => action.why},
    ]
  }

  private itemColumns(): Column<Item>[] {
    return [
      {title: 'NAMESPACE', wide: !this.options.showsNamespace, cell: ({namespace = ''}) => namespace},
      {title: 'OBJECT', cell: subjectOf},
      {title: 'RECONCILER', wide: true, cell: ({reconciler}) => reconciler},
      {title: 'WRITES', wide: true, cell: ({actions}) => String(actions.length)},
      {title: 'OUTCOME', cell: ({outcome}) => outcome, tone: ({outcome}) => OUTCOME_TONES[outcome]},
      {title: 'REASON', cell: ({reason}) => reason},
      {title: 'MESSAGE', cell: messageOf},
    ]
  }
}
