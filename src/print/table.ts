import Table from 'cli-table3'
import type {Paint, Tone} from './style.js'
import {abridged, oneLine, widthOf, wrap} from './terminal-text.js'

export interface Column<Row> {
  readonly title: string
  /** Shown only by `-o wide`. */
  readonly wide?: boolean
  cell(row: Row, now: Date): string
  tone?(row: Row): Tone | undefined
}

interface TableOptions {
  readonly paint: Paint
  readonly wide?: boolean
  /** On a terminal, the last column wraps within this many columns. */
  readonly width?: number
  readonly now?: Date
}

const GAP = '   '
const NARROWEST_WRAP = 28
/** The library's time grows with the square of the rows that it is given at once. */
const BATCH_ROWS = 40
const BORDERS =
  'top top-mid top-left top-right bottom bottom-mid bottom-left bottom-right left left-mid mid mid-mid right right-mid middle'
const PLAIN = {
  chars: Object.fromEntries(BORDERS.split(' ').map((name) => [name, ''])),
  style: {'padding-left': 0, 'padding-right': GAP.length, head: [], border: [], compact: true},
}

/** A blank first row gives every batch the same widths. `colWidths` would cut scripts that the library measures wider. */
function layOut(rows: readonly string[][], widths: readonly number[]): string[] {
  const ruler = widths.map((width) => ' '.repeat(width))
  // The library is slow for each cell, and many rows differ only in the last column, which is not among these.
  const distinct = [...new Map(rows.map((cells) => [cells.join('\n'), cells])).values()]
  const lines = Array.from({length: Math.ceil(distinct.length / BATCH_ROWS)}, (_, batch) => {
    const table = new Table(PLAIN)
    table.push(ruler, ...distinct.slice(batch * BATCH_ROWS, (batch + 1) * BATCH_ROWS))
    return table.toString().split('\n').slice(1)
  }).flat()
  const byCells = new Map(distinct.map((cells, at) => [cells.join('\n'), lines[at]]))
  return rows.map((cells) => byCells.get(cells.join('\n')) ?? '')
}

/** A table as kubectl prints them: no borders, and three spaces between columns. */
export function renderTable<Row>(
  allColumns: readonly Column<Row>[],
  rows: readonly Row[],
  {paint, wide, width, now = new Date()}: TableOptions,
): string {
  const columns = allColumns.filter((column) => wide || !column.wide)
  const lines = [
    columns.map(({title}) => ({text: title, tone: 'strong' as Tone | undefined})),
    ...rows.map((row) =>
      columns.map((column) => ({text: oneLine(abridged(column.cell(row, now))), tone: column.tone?.(row)})),
    ),
  ]
  const widths = columns
    .slice(0, -1)
    .map((_, at) => lines.reduce((most, cells) => Math.max(most, widthOf(cells[at]?.text ?? '')), 1))
  const indent = widths.reduce((sum, columnWidth) => sum + columnWidth + GAP.length, 0)
  const starts = layOut(
    lines.map((cells) => cells.slice(0, -1).map(({text, tone}) => paint(tone, text))),
    widths,
  )

  return lines
    .map((cells, line) => {
      const {text = '', tone} = cells.at(-1) ?? {}
      const start = starts[line] ?? ''
      if (!width || indent + widthOf(text) <= width) return (start + paint(tone, text)).trimEnd()
      const wrapped = (margin: number): string =>
        wrap(text, width - margin)
          .map((part) => paint(tone, part))
          .join(`\n${' '.repeat(margin)}`)
      if (width - indent >= NARROWEST_WRAP) return start + wrapped(indent)
      // No room beside the other columns, so it goes below them.
      return start.trimEnd() + (line === 0 || text === '' ? '' : `\n${GAP}${wrapped(GAP.length)}`)
    })
    .join('\n')
}
