import {
  type Blocker,
  type Description,
  type Evidence,
  type Severity,
  SHORT_KINDS,
  WORST_FIRST,
} from '../diagnose/description.js'
import {formatDuration} from '../model/duration.js'
import {groupBy} from '../model/group-by.js'
import {keyText} from '../model/object.js'
import {counted, someOf} from '../model/text.js'
import {BRIEF_CHARACTERS, type Line, type LineOptions, MARKS, nameOf, treeLines} from './describe-tree.js'
import type {Output} from './output.js'
import type {Tone} from './style.js'
import {oneLine, truncate, widthOf, wrap} from './terminal-text.js'

export function printLines(output: Output, lines: readonly Line[]): void {
  const painted = lines.map((line) =>
    line
      .map(({text, tone}) => output.paint(tone, text))
      .join('')
      .trimEnd(),
  )
  output.print(painted.join('\n'))
}

export function paragraph(
  label: string,
  text: string,
  {width = Infinity, isBrief}: LineOptions,
  tone?: Tone,
): Line[] {
  const parts = isBrief
    ? [truncate(oneLine(text.slice(0, BRIEF_CHARACTERS * 2)), BRIEF_CHARACTERS)]
    : text.split(/\r?\n/)

  return parts
    .flatMap((part) => wrap(oneLine(part), Math.max(2, width - label.length), {breaksWords: true}))
    .map((line, at) => [
      {text: at === 0 ? label : ' '.repeat(label.length), tone: 'dim'},
      {text: line, tone},
    ])
}

export function ageOf(time: string | undefined, now: Date): string | undefined {
  const ms = now.getTime() - Date.parse(time ?? '')
  return Number.isNaN(ms) ? undefined : formatDuration(Math.max(1, Math.round(ms / 1000)) * 1000)
}

function evidenceText({source, of, title, message, time, count = 1}: Evidence, now: Date): string {
  const age = source === 'event' ? ageOf(time, now) : undefined
  const when = [count > 1 && `${count} times`, age && `${age} ago`].filter(Boolean).join(', last ')
  const kind = SHORT_KINDS[of.kind] ?? of.kind
  return `${kind} ${source}${title && ` ${title}`}${when && ` (${when})`}${message && `: ${message}`}`
}

const worstOf = (blockers: readonly Blocker[]): Severity =>
  WORST_FIRST.find((wanted) => blockers.some(({severity}) => severity === wanted)) ?? 'waiting'

/** Where the fault is, what shows it, what else it holds up, and the command to run. */
export function detailLines(
  {message, at, evidence, next}: Omit<Blocker, 'cause'>,
  alike: readonly Blocker[],
  options: LineOptions,
): Line[] {
  const kinds = new Set(alike.map((other) => other.subject.kind))
  const news = evidence.filter((item) => options.unfold || !item.message || !message.includes(item.message))
  const others = someOf(
    alike.map((other) => other.subject.name),
    5,
  )
  return [
    ...paragraph('  at    ', `${at.kind} ${keyText(at)}, on the ${at.cluster} cluster`, options),
    ...news.flatMap((item, index) =>
      paragraph(index === 0 ? '  seen  ' : '        ', evidenceText(item, options.now), options),
    ),
    ...(others
      ? paragraph(
          '  also  ',
          `${counted(alike.length, `more ${kinds.size === 1 ? [...kinds].join() : 'object'}`)}: ${others}`,
          options,
        )
      : []),
    ...paragraph('  next  ', next, options.isBrief ? {now: options.now} : options, 'accent'),
  ]
}

function blockerLines([blocker, ...alike]: readonly Blocker[], options: LineOptions): Line[] {
  if (!blocker) return []
  const {subject, reason, since, message} = blocker
  const severity = worstOf([blocker, ...alike])
  const age = ageOf(since, options.now)
  const heading: Line = [
    MARKS[severity],
    {text: ` ${oneLine(reason)}`, tone: 'strong'},
    {text: `${age ? ` for ${age}` : ''}: ${nameOf(subject)}`},
    {text: oneLine(` in ${subject.namespace}`), tone: 'dim'},
  ]
  return [
    [],
    clipped(heading, options.isBrief ? undefined : options.width),
    ...paragraph('  ', message, options),
    ...detailLines(blocker, alike, options),
  ]
}

function grouped(blockers: readonly Blocker[]): Blocker[][] {
  return [...groupBy(blockers, ({cause}) => cause.id).values()]
}

function clipped(line: Line, width: number | undefined): Line {
  let room = width ?? Infinity
  return line.flatMap((span) => {
    const text = room === Infinity ? span.text : truncate(span.text, room)
    room = text === span.text ? room - widthOf(text) : 0
    return text ? {...span, text} : []
  })
}

const LONGEST_VERDICT = 240

/** The first cause, how many it holds up, and how many others there are. */
function verdictLine({blockers, notices}: Description, {width = LONGEST_VERDICT}: LineOptions): Line {
  const [group, ...others] = grouped(blockers)
  const [first] = group ?? []
  if (!group || !first) {
    const caveat = notices.length > 0 ? `, with ${counted(notices.length, 'notice')}` : ''
    return [{text: `No blockers${caveat}.`, tone: caveat ? 'strong' : 'good'}]
  }
  const severity = worstOf(group)
  const lead = {blocked: 'Needs a person', waiting: 'Waiting', unknown: 'Cannot tell'}[severity]
  const counts = [
    group.length > 1 && `${group.length} held up`,
    others.length > 0 && counted(others.length, 'more cause'),
  ]
  const tail = counts.some(Boolean) ? ` (${counts.filter(Boolean).join('; ')})` : ''
  const message = truncate(
    oneLine(first.message.slice(0, BRIEF_CHARACTERS)),
    Math.max(20, width - lead.length - tail.length - 4),
  )
  return [MARKS[severity], {text: ` ${lead}: `, tone: 'strong'}, {text: message}, {text: tail, tone: 'dim'}]
}

/** The verdict, the tree, each cause, and then the notices. All text is safe for a terminal. */
export function descriptionLines(description: Description, options: LineOptions): Line[] {
  const {tree, blockers, notices} = description
  const groups = options.unfold ? blockers.map((blocker) => [blocker]) : grouped(blockers)
  return [
    clipped(verdictLine(description, options), options.width),
    [],
    ...treeLines(tree, options).map((line) => clipped(line, options.width)),
    ...groups.flatMap((group) => blockerLines(group, options)),
    ...(options.isBrief ? [] : notices).flatMap((notice) => [[], ...paragraph('', notice, options, 'warn')]),
  ]
}
