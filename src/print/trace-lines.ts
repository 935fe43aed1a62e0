import type {FieldChange} from '../model/field-diff.js'
import {isRecord} from '../model/object.js'
import {someOf} from '../model/text.js'
import {type ChangeEntry, objectText, placeText, type TraceEntry, type WatchEntry} from '../trace/entries.js'
import {type ChangeLayout, renderChanges} from './field-changes.js'
import type {Tone} from './style.js'
import {abridged, oneLine, widthOf, wrap} from './terminal-text.js'

interface TraceLayout extends ChangeLayout {
  /** Cuts nothing, and shows the fields of new objects. */
  readonly wide?: boolean
  readonly showsNewFields?: boolean
}

const TYPE_TONES: Readonly<Record<ChangeEntry['type'], Tone>> = {
  ADDED: 'good',
  MODIFIED: 'warn',
  DELETED: 'bad',
}
export const STATE_TONES: Readonly<Record<WatchEntry['state'], Tone>> = {
  synced: 'dim',
  watching: 'dim',
  bookmark: 'dim',
  ended: 'warn',
  backoff: 'bad',
  relisting: 'warn',
  polling: 'warn',
  'not-served': 'warn',
  forbidden: 'bad',
}
const LABEL_COLUMNS = 'MODIFIED'.length
const INDENT = ' '.repeat('00:00:00.000 '.length)

/** The local time of day. */
function clockText(time: string): string {
  const date = new Date(time)
  return new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toISOString().slice(-13, -1)
}

/** A whole condition starts with its timestamps, which would push its status off the line. */
function conditionFirst(change: FieldChange): FieldChange {
  if (!/conditions\[type=[^\]]*\]$/.test(change.path)) return change
  const brief = (condition: unknown): unknown =>
    isRecord(condition)
      ? Object.fromEntries(
          ['status', 'reason', 'message'].flatMap((name) =>
            condition[name] ? [[name, condition[name]]] : [],
          ),
        )
      : condition
  return {path: change.path, from: brief(change.from), to: brief(change.to)}
}

function wakeLines(wakes: ChangeEntry['wakes'], {paint, wide}: TraceLayout): string[] {
  if (!wakes) return []
  const lines = wakes
    .filter(({keys}) => keys.length > 0)
    .map(({reconciler, via, keys, droppedBy}) => {
      const whom = `${reconciler} for ${someOf(keys, wide ? keys.length : undefined)}`
      return droppedBy
        ? paint('dim', oneLine(`· dropped by the filter "${droppedBy}" of ${whom}`))
        : paint('accent', oneLine(`» wakes ${whom} (via ${via})`))
    })
  // Several triggers of one reconciler can share a filter.
  return lines.length > 0 ? [...new Set(lines)] : [paint('dim', '· wakes no reconciler')]
}

/** Lines that are safe for a terminal: the time, what happened, and below it the fields that changed. */
export function traceLines(entry: TraceEntry, layout: TraceLayout): string[] {
  const {paint, wide} = layout
  const width = layout.width && Math.max(layout.width - INDENT.length, 20)
  const place = 'cluster' in entry && entry.cluster !== 'management' ? oneLine(`[${placeText(entry)}] `) : ''
  const start = (label: string, tone: Tone): string =>
    `${paint('dim', clockText(entry.time))} ${paint(tone, label.padEnd(LABEL_COLUMNS))} ${paint('accent', place)}`
  /** Prose goes on below, where it does not fit beside its heading. */
  const prose = (label: string, tone: Tone, text: string, textTone?: Tone): string[] => {
    const lead = `${'x'.repeat(LABEL_COLUMNS + 1 + widthOf(place))}`
    const [first = '', ...rest] = width ? wrap(lead + oneLine(text), width) : [lead + oneLine(text)]
    return [
      start(label, tone) + paint(textTone, first.slice(lead.length)),
      ...rest.map((line) => INDENT + paint(textTone, line)),
    ]
  }

  if (entry.type === 'FINDING') return prose('FINDING', 'bad', `${entry.finding}: ${entry.message}`, 'strong')
  if (entry.type === 'WATCH') {
    const tone =
      entry.endedBy === 'timeout' ? 'dim' : entry.gapMs === undefined ? STATE_TONES[entry.state] : 'warn'
    const colon = ['watching', 'ended', 'bookmark'].includes(entry.state) ? '' : ':'
    return prose('WATCH', tone, `${entry.resource} ${entry.state}${colon} ${entry.detail}`, tone)
  }
  const gap = entry.afterGap ? ' (after a gap)' : ''
  if (entry.event) {
    const {type, reason, about, message, count} = entry.event
    const text = `${about} ${type === 'Normal' ? '' : `${type} `}${reason}: ${abridged(message)}${count > 1 ? ` (×${count})` : ''}${gap}`
    return prose('EVENT', type === 'Normal' ? 'accent' : 'bad', text)
  }
  const writer = entry.manager ? ` by ${paint('accent', oneLine(entry.manager))}` : ''
  const heading = `${start(entry.type, TYPE_TONES[entry.type])}${paint('strong', oneLine(objectText(entry)))}${writer}`
  const changes =
    entry.type === 'MODIFIED' || wide || layout.showsNewFields ? entry.changes.map(conditionFirst) : []
  return [
    heading + paint('warn', gap) + paint('dim', entry.initial ? ' (at the start)' : ''),
    ...renderChanges([...changes, ...(entry.noise ?? [])], {paint, width: wide ? undefined : width}).map(
      (line) => INDENT + line,
    ),
    ...wakeLines(entry.wakes, layout).map((line) => INDENT + line),
  ]
}
