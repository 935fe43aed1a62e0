import Table from 'cli-table3'
import type {Paint, Tone} from './style.js'
import {oneLine, widthOf, wrap} from './terminal-text.js'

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
/** The library takes about 0.1 ms a row, and more as they grow in number, so longer tables are padded here. */
const MOST_LIBRARY_ROWS = 50
const BORDERS =
  'top top-mid top-left top-right bottom bottom-mid bottom-left bottom-right left left-mid mid mid-mid right right-mid'
const NO_BORDERS = {...Object.fromEntries(BORDERS.split(' ').map((name) => [name, ''])), middle: GAP}

/** Lines of cells at fixed widths, each cell followed by a gap. */
function layOut(
  lines: string[][],
  widths: readonly number[],
  widthAt: (line: number, at: number) => number,
): string[] {
  if (lines.length > MOST_LIBRARY_ROWS || widths.length === 0) {
    return lines.map((cells, line) =>
      cells.map((text, at) => text + ' '.repeat((widths[at] ?? 0) - widthAt(line, at)) + GAP).join(''),
    )
  }
  const style = {'padding-left': 0, 'padding-right': 0, head: [], border: [], compact: true}
  const table = new Table({chars: NO_BORDERS, style, colWidths: [...widths]})
  table.push(...lines)
  return table
    .toString()
    .split('\n')
    .map((line) => line + GAP)
}

/** A table as kubectl prints them: no borders, and three spaces between columns. */
export function renderTable<Row>(
  allColumns: readonly Column<Row>[],
  rows: readonly Row[],
  options: TableOptions,
): string {
  const {paint, width, now = new Date()} = options
  const columns = allColumns.filter((column) => options.wide || !column.wide)
  const texts = [
    columns.map(({title}) => title),
    ...rows.map((row) => columns.map((column) => oneLine(column.cell(row, now)))),
  ]
  const widths = columns
    .slice(0, -1)
    .map((_, at) => texts.reduce((most, cells) => Math.max(most, widthOf(cells[at] ?? '')), 1))
  const indent = widths.reduce((sum, columnWidth) => sum + columnWidth + GAP.length, 0)
  const toneAt = (line: number, at: number): Tone | undefined => {
    const row = rows[line - 1]
    return row === undefined ? 'strong' : columns[at]?.tone?.(row)
  }

  const painted = texts.map((cells, line) =>
    cells.slice(0, -1).map((text, at) => paint(toneAt(line, at), text)),
  )
  const leading = layOut(painted, widths, (line, at) => widthOf(texts[line]?.[at] ?? ''))

  return texts
    .map((cells, line) => {
      const last = cells.at(-1) ?? ''
      const paintLast = (text: string): string => paint(toneAt(line, widths.length), text)
      const start = leading[line] ?? ''
      if (!width || indent + widthOf(last) <= width) return (start + paintLast(last)).trimEnd()
      if (width - indent >= NARROWEST_WRAP)
        return (
          start +
          wrap(last, width - indent)
            .map(paintLast)
            .join(`\n${' '.repeat(indent)}`)
        )
      // No room beside the other columns, so it goes below them.
      const below =
        line === 0 || last === '' ? [] : wrap(last, width - GAP.length).map((text) => GAP + paintLast(text))
      return [start.trimEnd(), ...below].join('\n')
    })
    .join('\n')
}
