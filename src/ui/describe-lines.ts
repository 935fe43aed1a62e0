import type {Blocker, Description, Evidence, Health, Place, TreeNode} from '../fleet/tree.js'
import {formatDuration} from '../model/duration.js'
import {keyText} from '../model/object.js'
import {counted, someOf} from '../model/text.js'
import type {Tone} from './style.js'
import {oneLine, truncate, widthOf} from './terminal-text.js'

export interface Span {
  readonly text: string
  readonly tone?: Tone
}

export type Line = readonly Span[]

export interface LineOptions {
  /** Left out, nothing is cut or wrapped. */
  readonly width?: number
  readonly now: Date
  /** Shows every object and every blocker, however alike. */
  readonly unfold?: boolean
  /** For a terminal's scrollback: long messages are cut short, and commands stay on one line to be copied. */
  readonly isBrief?: boolean
}

const MARKS: Readonly<Record<Health, Required<Span>>> = {
  ready: {text: '✓', tone: 'good'},
  waiting: {text: '…', tone: 'warn'},
  blocked: {text: '✗', tone: 'bad'},
  unknown: {text: '?', tone: 'warn'},
  absent: {text: '-', tone: 'dim'},
}
const SHORT_KINDS: Readonly<Record<string, string>> = {VirtualMachine: 'VM', VirtualMachineInstance: 'VMI'}
const BRIEF_CHARACTERS = 600
const LEAST_SUMMARY = 22
const WHERE_COLUMNS = 'management'.length

const nameOf = ({kind, name}: Place): string => oneLine(`${SHORT_KINDS[kind] ?? kind}/${name}`)

interface Row {
  readonly branch: string
  readonly health: Health
  readonly name: string
  readonly where: string
  readonly state: string
}

function isAllReady({health, children}: TreeNode): boolean {
  return health === 'ready' && children.every(isAllReady)
}

function folded(nodes: readonly TreeNode[], adjective: string): TreeNode[] {
  const [first] = nodes
  if (!first) return []
  const names = someOf(nodes.map(({name}) => name))
  const count = counted(nodes.length, `${adjective} ${first.kind}`)
  return [{...first, kind: '', name: count, summary: names, children: []}]
}

/** Ready clusters, machines and Nodes become one line. So do machines that are held up like an earlier one. */
function fold(nodes: readonly TreeNode[], isLone: boolean): readonly TreeNode[] {
  const alike = new Map<unknown, TreeNode[]>()
  for (const node of nodes) {
    const isMember =
      node.kind === 'Machine' || node.kind === 'Node' || (node.kind === 'Cluster' && isAllReady(node))
    const id = isMember ? `${node.kind} ${isAllReady(node) ? '' : `${node.health} ${node.reason}`}` : node
    const group = alike.get(id)
    if (group) group.push(node)
    else alike.set(id, [node])
  }
  return [...alike.values()].flatMap((group) => {
    const [first, ...rest] = group
    if (!first) return []
    if (!isAllReady(first)) return rest.length > 1 ? [first, ...folded(rest, 'more')] : group
    if (rest.length > 0) return folded(group, 'ready')
    return (first.kind === 'Machine' || first.kind === 'Cluster') && !isLone
      ? {...first, children: []}
      : first
  })
}

function rowsOf(
  node: TreeNode,
  lead: string,
  indent: string,
  shown: (node: TreeNode) => readonly TreeNode[],
): Row[] {
  const {health, cluster, reason, summary} = node
  const name = node.kind ? nameOf(node) + (lead === '' ? oneLine(` in ${node.namespace}`) : '') : node.name
  const state = oneLine(
    (reason && summary ? `${reason} (${summary})` : (reason ?? summary)).slice(0, BRIEF_CHARACTERS),
  )
  const children = shown(node)
  return [
    {branch: lead, health, name, where: cluster, state},
    ...children.flatMap((child, at) => {
      const isLast = at === children.length - 1
      return rowsOf(child, indent + (isLast ? '└ ' : '├ '), indent + (isLast ? '  ' : '│ '), shown)
    }),
  ]
}

function countMachines({kind, children}: TreeNode): number {
  return kind === 'Machine' ? 1 : children.reduce((sum, child) => sum + countMachines(child), 0)
}

/** Generated names differ at their ends, so a name loses its middle. */
function squeezed(name: string, columns: number): string {
  if (widthOf(name) <= columns || columns < 12) return truncate(name, columns)
  const end = name.slice(-6)
  return truncate(name, columns - widthOf(end)) + end
}

function treeLines(tree: readonly TreeNode[], {width = Infinity, unfold}: LineOptions): Line[] {
  const rows = (unfold ? tree : fold(tree, tree.length === 1)).flatMap((root) => {
    const isLone = countMachines(root) === 1
    return rowsOf(root, '', '', ({children}) => (unfold ? children : fold(children, isLone)))
  })
  const widest = rows.reduce((most, {branch, name}) => Math.max(most, branch.length + 2 + widthOf(name)), 0)
  const columns = Math.min(widest, Math.max(24, width - WHERE_COLUMNS - 4 - LEAST_SUMMARY))
  return rows.map(({branch, health, name, where, state}) => {
    const room = columns - branch.length - 2
    const text = squeezed(name, room)
    return [
      {text: branch, tone: 'dim'},
      MARKS[health],
      {text: ` ${text}${' '.repeat(Math.max(0, room - widthOf(text)))}  `},
      {text: `${where.padEnd(WHERE_COLUMNS)}  `, tone: 'dim'},
      {text: state, tone: health === 'ready' ? undefined : MARKS[health].tone},
    ]
  })
}

/** Measuring wide characters is slow, and a long message repeats its words and letters. */
function measurer(): (text: string) => number {
  const widths = new Map<string, number>()
  return (text) => {
    const width = widths.get(text) ?? widthOf(text)
    widths.set(text, width)
    return width
  }
}

/** Breaks at spaces where it can, and inside a word that is wider than a line. */
function broken(text: string, columns: number, measure: (text: string) => number): string[] {
  const lines: string[] = []
  let line = ''
  let used = 0
  const add = (piece: string, gap: string): void => {
    const width = measure(piece)
    const fits = used === 0 || used + gap.length + width <= columns
    if (!fits) lines.push(line)
    line = fits && used > 0 ? line + gap + piece : piece
    used = fits && used > 0 ? used + gap.length + width : width
  }
  for (const word of text.split(' ')) {
    if (word.length <= columns && measure(word) <= columns) add(word, ' ')
    else for (const [at, character] of [...word].entries()) add(character, at === 0 ? ' ' : '')
  }
  return [...lines, line]
}

function paragraph(
  label: string,
  text: string,
  {width = Infinity, isBrief}: LineOptions,
  tone?: Tone,
): Line[] {
  const parts = isBrief
    ? [truncate(oneLine(text.slice(0, BRIEF_CHARACTERS * 2)), BRIEF_CHARACTERS)]
    : text.split(/\r?\n/)
  const measure = measurer()
  return parts
    .flatMap((part) => broken(oneLine(part), Math.max(2, width - label.length), measure))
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
  return `${kind} ${source} ${title}${when && ` (${when})`}${message && `: ${message}`}`
}

function blockerLines([blocker, ...alike]: readonly Blocker[], options: LineOptions): Line[] {
  if (!blocker) return []
  const {subject, severity, reason, since, message, at, evidence, next} = blocker
  const age = ageOf(since, options.now)
  const others = someOf(
    alike.map((other) => other.subject.name),
    5,
  )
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
    ...paragraph('  at    ', `${at.kind} ${keyText(at)}, on the ${at.cluster} cluster`, options),
    ...evidence.flatMap((item, index) =>
      paragraph(index === 0 ? '  seen  ' : '        ', evidenceText(item, options.now), options),
    ),
    ...(others
      ? paragraph('  also  ', `${counted(alike.length, `more ${subject.kind}`)}: ${others}`, options)
      : []),
    ...paragraph('  next  ', next, options.isBrief ? {now: options.now} : options, 'accent'),
  ]
}

function grouped(blockers: readonly Blocker[]): Blocker[][] {
  const groups = new Map<string, Blocker[]>()
  for (const blocker of blockers) {
    const {subject, clusterName, reason} = blocker
    const id = `${subject.namespace} ${clusterName} ${subject.kind} ${reason}`
    const group = groups.get(id)
    if (group) group.push(blocker)
    else groups.set(id, [blocker])
  }
  return [...groups.values()]
}

function clipped(line: Line, width: number | undefined): Line {
  let room = width ?? Infinity
  return line.flatMap((span) => {
    const text = room === Infinity ? span.text : truncate(span.text, room)
    room = text === span.text ? room - widthOf(text) : 0
    return text ? {...span, text} : []
  })
}

/** The tree, then each blocker, then the notices. All text is safe for a terminal. */
export function descriptionLines({tree, blockers, notices}: Description, options: LineOptions): Line[] {
  const groups = options.unfold ? blockers.map((blocker) => [blocker]) : grouped(blockers)
  return [
    ...treeLines(tree, options).map((line) => clipped(line, options.width)),
    ...groups.flatMap((group) => blockerLines(group, options)),
    ...notices.flatMap((notice) => [[], ...paragraph('', notice, options, 'warn')]),
  ]
}
