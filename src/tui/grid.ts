import type {Health, Row} from '../fleet/live/rows.js'
import type {Paint} from '../print/style.js'
import {measure, oneLine, truncate} from '../print/terminal-text.js'
import {HEALTH_TONES, NONE, type TopColumn} from './columns.js'
import type {RowList} from './row-list.js'

interface GridOptions {
  readonly width: number
  readonly paint: Paint
  readonly now: Date
  isStale(row: Row): boolean
}

export interface Line {
  readonly text: string
  readonly isSelected?: boolean
}

export const HEALTH_MARKS: Readonly<Record<Health, string>> = {
  blocked: '✗',
  unknown: '?',
  waiting: '…',
  ok: ' ',
}
const GAP = '  '
/** The selection's mark, the row's health, and whether it is stale. */
const GUTTER = 3
const WIDEST_CELL = 44
const NARROWEST_NAME = 20
/** Enough for most reasons. The last column takes whatever is left over. */
const NARROWEST_LAST = 14

/** Lays out the rows on screen in as many columns as fit. */
export class Grid {
  /** How many of the columns that fit best have been scrolled away, to make room for the rest. */
  private shift = 0
  private hasHidden = false
  /** They only grow, so that columns hold still while rows scroll. */
  private readonly widths = new Map<TopColumn<Row>, number>()

  /** The lazy columns that have had a value. The others would only take up room. */
  private readonly filled = new Set<TopColumn<Row>>()

  constructor(private readonly list: RowList) {}

  scroll(by: 1 | -1): void {
    if (by < 0 || this.hasHidden) this.shift = Math.max(0, this.shift + by)
  }

  /** The titles, then one line for each row. */
  lines(rows: readonly Row[], {width, paint, now, isStale}: GridOptions): Line[] {
    const {columns, selected} = this.list
    const cells = rows.map((row) => columns.map((column) => oneLine(column.cell(row, now))))
    const titles = columns.map((column) => this.titleOf(column))
    columns.forEach((column, at) => {
      const texts = [titles, ...(at < columns.length - 1 ? cells : [])].map((line) => line[at] ?? '')
      if (!column.isLazy || texts.slice(1).some((text) => text !== NONE)) this.filled.add(column)
      const widest = Math.max(...texts.map((text) => measure(truncate(text, WIDEST_CELL))))
      this.widths.set(column, Math.max(widest, this.widths.get(column) ?? 0))
    })
    const shown = this.fit(width - GUTTER)
    const joined = (texts: readonly string[], painted: (column: TopColumn<Row>, text: string) => string) =>
      columns
        .flatMap((column, at) => {
          const room = shown.get(column)
          if (room === undefined) return []
          const text = fitted(texts[at] ?? '', room, column.rank === undefined && at < columns.length - 1)
          return painted(column, text) + ' '.repeat(Math.max(0, room - measure(text)))
        })
        .join(GAP)

    const more = `${this.shift > 0 ? '‹' : ' '}${this.hasHidden ? '›' : ' '} `
    const body = rows.map((row, line): Line => {
      const isSelected = row === selected
      const isOld = isStale(row)
      const toned: Paint = (tone, text) => (isSelected ? text : paint(isOld ? 'dim' : tone, text))
      const mark = toned(HEALTH_TONES[row.health], HEALTH_MARKS[row.health])
      const text = joined(cells[line] ?? [], (column, cell) => toned(column.tone?.(row), cell))
      const whole = `${isSelected ? '>' : ' '}${mark}${isOld ? '~' : ' '}${text}`
      return {text: isSelected ? whole : whole.trimEnd(), isSelected}
    })
    return [{text: paint('dim', more) + joined(titles, (_, title) => paint('strong', title))}, ...body]
  }

  private titleOf(column: TopColumn<Row>): string {
    const {order} = this.list
    return column === order.column ? `${column.title}${order.isReversed ? '↓' : '↑'}` : column.title
  }

  private fit(room: number): Map<TopColumn<Row>, number> {
    const {columns, order} = this.list
    const last = columns.at(-1)
    const rankOf = (column: TopColumn<Row>): number => (column === order.column ? 0 : (column.rank ?? 0))
    const widthOf = (column: TopColumn<Row>): number => {
      const natural = this.widths.get(column) ?? 0
      if (column === last) return Math.max(natural, NARROWEST_LAST, Math.floor(room / 6))
      return Math.min(natural, Math.max(NARROWEST_NAME, Math.floor(room * 0.36)))
    }
    const fixed = columns.filter((column) => rankOf(column) === 0)
    const optional = columns
      .filter((column) => rankOf(column) > 0 && this.filled.has(column))
      .sort((a, b) => rankOf(a) - rankOf(b))
    const shown = new Map<TopColumn<Row>, number>()
    let left = room + GAP.length
    this.hasHidden = false
    for (const column of [...fixed, ...optional.slice(this.shift)]) {
      const width = Math.min(widthOf(column), fixed.includes(column) ? left - GAP.length : Infinity)
      if (width < 1 || width + GAP.length > left) {
        this.hasHidden = true
        break
      }
      shown.set(column, width)
      left -= width + GAP.length
    }
    const stretched = columns.findLast((column) => shown.has(column))
    if (stretched) shown.set(stretched, (shown.get(stretched) ?? 0) + left)
    return shown
  }
}

/** Generated names differ at their end, so a name loses its middle. */
function fitted(text: string, room: number, isName: boolean): string {
  if (!isName || text.length <= room || measure(text) !== text.length) return truncate(text, room)
  const tail = Math.floor(room / 2)
  return truncate(text, room - tail) + text.slice(text.length - tail)
}
