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

export interface TableOptions {
  readonly paint: Paint
  readonly wide?: boolean
  /** On a terminal, the last column wraps within this many columns. */
  readonly width?: number
  readonly now?: Date
}

const GAP = '   '
const NARROWEST_WRAP = 28
/** The library's layout is quadratic in rows, so it gets a few at a time, at fixed widths. */
const ROWS_AT_ONCE = 20
const BORDERS =
  'top top-mid top-left top-right bottom bottom-mid bottom-left bottom-right left left-mid mid mid-mid right right-mid'
const NO_BORDERS = {...Object.fromEntries(BORDERS.split(' ').map((name) => [name, ''])), middle: GAP}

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

  const leading: string[] = []
  for (let first = 0; first < texts.length && widths.length > 0; first += ROWS_AT_ONCE) {
    const style = {'padding-left': 0, 'padding-right': 0, head: [], border: [], compact: true}
    const table = new Table({chars: NO_BORDERS, style, colWidths: [...widths]})
    const batch = texts.slice(first, first + ROWS_AT_ONCE)
    table.push(
      ...batch.map((cells, line) =>
        cells.slice(0, -1).map((text, at) => paint(toneAt(first + line, at), text)),
      ),
    )
    leading.push(
      ...table
        .toString()
        .split('\n')
        .map((line) => line + GAP),
    )
  }

  return texts
    .map((cells, line) => {
      const last = cells.at(-1) ?? ''
      const painted = (text: string): string => paint(toneAt(line, widths.length), text)
      const start = leading[line] ?? ''
      if (!width || indent + widthOf(last) <= width) return (start + painted(last)).trimEnd()
      if (width - indent >= NARROWEST_WRAP)
        return (
          start +
          wrap(last, width - indent)
            .map(painted)
            .join(`\n${' '.repeat(indent)}`)
        )
      // No room beside the other columns, so it goes below them.
      const below =
        line === 0 || last === '' ? [] : wrap(last, width - GAP.length).map((text) => GAP + painted(text))
      return [start.trimEnd(), ...below].join('\n')
    })
    .join('\n')
}
