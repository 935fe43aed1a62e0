import type {BlockerEvent} from '../services/watch/ledger.js'
import {ageOf, detailLines, printLines} from './describe-lines.js'
import {blockerEntry} from './describe-report.js'
import {BRIEF_CHARACTERS, type Line, MARKS, nameOf} from './describe-tree.js'
import {type Format, isStructured, type Output} from './output.js'
import {oneLine, truncate} from './terminal-text.js'

function eventLine(event: BlockerEvent): Line {
  const {type, time, reason, severity, since, subject, clusterName, message, previous} = event
  const isOver = type === 'CLEARED'
  const age = ageOf(since, time)
  const was = previous && (previous.reason === reason ? previous.severity : previous.reason)
  const details = [
    !isOver && severity,
    age && `${isOver ? 'after' : 'for'} ${age}`,
    was && was !== severity && `was ${was}`,
  ].filter(Boolean)
  const words = truncate(oneLine(message.slice(0, BRIEF_CHARACTERS * 2)), BRIEF_CHARACTERS)
  return [
    {text: `${time.toTimeString().slice(0, 8)}  `, tone: 'dim'},
    {
      text: `${type} ${MARKS[isOver ? 'ready' : severity].text}`,
      tone: MARKS[isOver ? 'ready' : severity].tone,
    },
    {text: `  ${oneLine([subject.namespace, clusterName].filter(Boolean).join('/'))}  ${nameOf(subject)}  `},
    {text: oneLine(reason), tone: 'strong'},
    {text: details.length > 0 ? ` (${details.join(', ')})` : '', tone: 'dim'},
    {text: isOver ? '' : `: ${words}`},
  ]
}

/** One line, and with `wide` the place, the evidence and the next command below it. */
export function printBlockerEvent(output: Output, event: BlockerEvent, format: Format): void {
  if (isStructured(format)) {
    output.entry(blockerEntry(event), format)
    return
  }
  const hasDetails = format === 'wide' && event.type !== 'CLEARED'
  const details = hasDetails ? detailLines(event, [], {now: event.time, isBrief: true}) : []
  printLines(output, [eventLine(event), ...details])
}
