import {type Mark, type Place, SHORT_KINDS, type TreeNode} from '../diagnose/description.js'
import {counted, someOf} from '../model/text.js'
import type {Tone} from './style.js'
import {oneLine, truncate, widthOf} from './terminal-text.js'

interface Span {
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
  /** For a terminal's scrollback: long messages are cut short, commands stay on one line to be copied, and notices are left to stderr. */
  readonly isBrief?: boolean
}

export const MARKS: Readonly<Record<Mark, Required<Span>>> = {
  ready: {text: '✓', tone: 'good'},
  waiting: {text: '…', tone: 'warn'},
  blocked: {text: '✗', tone: 'bad'},
  unknown: {text: '?', tone: 'warn'},
  absent: {text: '-', tone: 'dim'},
}
export const BRIEF_CHARACTERS = 600
const LEAST_SUMMARY = 22
const WHERE_COLUMNS = 'management'.length

export const nameOf = ({kind, name}: Place): string => oneLine(`${SHORT_KINDS[kind] ?? kind}/${name}`)

interface Row {
  readonly branch: string
  readonly health: Mark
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

export function treeLines(tree: readonly TreeNode[], {width = Infinity, unfold}: LineOptions): Line[] {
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
