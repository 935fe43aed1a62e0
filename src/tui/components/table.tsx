import {Box, Text} from 'ink'
import {type ReactNode, useState} from 'react'
import type {Paint, Tone} from '../../print/style.js'
import {oneLine, truncate, widthOf} from '../../print/terminal-text.js'
import type {Row} from '../../services/top/rows.js'
import {HEALTH, NONE, type TopColumn} from '../columns.js'
import {useCommands} from '../hooks/use-keys.js'
import type {ListState} from '../hooks/use-list.js'
import {pure} from './layout.js'

type Column = TopColumn<Row>

interface TableProps {
  readonly columns: readonly Column[]
  /** Only those on screen. */
  readonly rows: readonly Row[]
  readonly selected: Row
  readonly list: ListState
  readonly width: number
  readonly now: Date
  readonly paint: Paint
  stalenessOf(row: Row): unknown
  onChange(change: Partial<ListState>): void
}

/** The selection's mark, the row's health, and whether it is stale. */
const GUTTER = 3
const GAP = 2
const WIDEST_CELL = 44
const WIDEST_SHARE = 0.4
const NARROWEST_CAUSE = 14

interface Cell {
  readonly text: string
  readonly tone: Tone | undefined
  readonly width: number
  /** Generated names differ at their end, so a name loses its middle. */
  readonly isName: boolean
}

/** A row is one `Text`. With a `Box` for each cell, a screenful of new rows takes longer than a key may. */
const TableRow = pure<{marks: string; cells: Cell[]; paint: Paint}>(({marks, cells, paint}) => {
  const texts = cells.map(({text, tone, width, isName}) => {
    const cut = truncate(text, width, isName ? 'middle' : 'end')
    return paint(tone, cut) + ' '.repeat(width - widthOf(cut))
  })
  return (
    <Box height={1} flexShrink={0}>
      <Text inverse={marks.startsWith('>')} wrap="truncate">
        {marks + texts.join(' '.repeat(GAP))}
      </Text>
    </Box>
  )
})

/** Gives room first to the columns without a rank and the sorted one, then by rank, but for the `pan` best. */
function fit(needs: ReadonlyMap<Column, number>, room: number, sorted: Column | undefined, pan: number) {
  const rankOf = (column: Column): number => (column === sorted ? 0 : (column.rank ?? 0))
  const ranked = [...needs].filter(([, need]) => need > 0).sort(([a], [b]) => rankOf(a) - rankOf(b))
  const fixed = ranked.filter(([column]) => rankOf(column) === 0)
  // The widest give way until all that have to stay can.
  let most = Math.floor(room * WIDEST_SHARE)
  while (most > 1 && fixed.reduce((sum, [, need]) => sum + Math.min(need, most) + GAP, -GAP) > room) most--
  const widths = new Map<Column, number>()
  let left = room + GAP
  for (const [column, need] of ranked.toSpliced(fixed.length, pan)) {
    if (Math.min(need, most) + GAP > left) break
    widths.set(column, Math.min(need, most))
    left -= Math.min(need, most) + GAP
  }
  const last = [...needs.keys()].findLast((column) => widths.has(column))
  if (last) widths.set(last, (widths.get(last) ?? 0) + left)
  return {widths, hasHidden: widths.size + pan < ranked.length}
}

/** The titles and the rows, in as many columns as fit. */
export function Table(props: TableProps): ReactNode {
  const {columns, rows, selected, list, width, now, paint, stalenessOf, onChange} = props
  const {pan = 0} = list
  // They only grow, so that columns hold still while rows scroll.
  const [needs] = useState(new Map<Column, number>())
  const titleOf = (column: Column): string =>
    column.title + (column !== list.column ? '' : list.isReversed ? '↓' : '↑')
  for (const column of columns) {
    const texts = rows.map((row) => column.cell(row, now).slice(0, WIDEST_CELL))
    // The last column needs room for a reason, and takes what is left over for the message.
    const sizes = texts.map((text) =>
      column === columns.at(-1)
        ? Math.max(NARROWEST_CAUSE, Math.floor(width / 6), text.indexOf(':') + 2)
        : widthOf(text),
    )
    const isEmpty = column.isSparse && column !== list.column && texts.every((text) => text === NONE)
    needs.set(
      column,
      Math.max(needs.get(column) ?? 0, ...(isEmpty ? [] : [titleOf(column).length, ...sizes])),
    )
  }
  const {widths, hasHidden} = fit(needs, width - GUTTER, list.column, pan)
  useCommands({pan: (step) => (step < 0 || hasHidden) && onChange({pan: Math.max(0, pan + step)})})

  const cells = (textOf: (column: Column) => string, toneOf: (column: Column) => Tone | undefined): Cell[] =>
    columns.flatMap((column) => {
      const [width, isName] = [widths.get(column), column.rank === undefined && column !== columns.at(-1)]
      if (!width) return []
      // A message can be a megabyte, and all that is handed on is measured.
      const text = oneLine(textOf(column)).slice(0, isName ? undefined : width + 1)
      return {text, tone: toneOf(column), width, isName}
    })
  const body = rows.map((row, at) => {
    const isStale = Boolean(stalenessOf(row))
    const toned = (tone?: Tone): Tone | undefined => (row === selected ? undefined : isStale ? 'dim' : tone)
    const {mark, tone} = HEALTH[row.health]
    const marks = `${row === selected ? '>' : ' '}${paint(toned(tone), mark)}${isStale ? '~' : ' '}`
    const own = cells(
      (column) => column.cell(row, now),
      (column) => toned(column.tone?.(row)),
    )
    return <TableRow key={at} marks={marks} cells={own} paint={paint} />
  })
  const more = paint('dim', `${pan > 0 ? '‹' : ' '}${hasHidden ? '›' : ' '} `)
  return [
    <TableRow key="titles" marks={more} cells={cells(titleOf, () => 'strong')} paint={paint} />,
    ...body,
  ]
}
