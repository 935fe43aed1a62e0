import {type Row, worstFirst} from '../fleet/live/rows.js'
import type {TopColumn} from './columns.js'

interface Order {
  /** Without one, the worst come first. */
  readonly column?: TopColumn<Row>
  readonly isReversed: boolean
}

const ROWS_AT_ONCE = 500

type SortKey = string | number | undefined

/** Pads numbers, so that `w-9` comes before `w-10` at the cost of a plain comparison. */
function naturalKey(text: string): string {
  return text.toLowerCase().replace(/\d+/g, (digits) => digits.padStart(10, '0'))
}

function remembered<T>(memory: WeakMap<Row, T>, row: Row, derive: () => T): T {
  const value = memory.get(row) ?? derive()
  memory.set(row, value)
  return value
}

/** The rows of one view as the user has filtered and sorted them, with a selection that stays on its object. */
export class RowList {
  rows: readonly Row[] = []
  filter = ''
  order: Order = {isReversed: false}
  index = 0
  /** Narrows the rows to the machines of a cluster or pool. */
  within?: {readonly title: string; has(row: Row): boolean}
  private all: readonly Row[] = []
  private sorted: readonly Row[] = []
  /** Until the first rows have settled or a key is pressed, the selection is whatever comes first. */
  private selectedId?: string
  private hasMoved = false
  private first = 0
  private readonly searchTexts = new WeakMap<Row, string>()
  private sortKeys = new WeakMap<Row, SortKey>()

  constructor(readonly columns: readonly TopColumn<Row>[]) {}

  get selected(): Row | undefined {
    return this.rows[this.index]
  }

  update(all: readonly Row[]): void {
    if (all === this.all) return
    this.all = all
    this.sort()
  }

  /** Each word must be in the row, or with a leading `!` must not. */
  setFilter(filter: string): void {
    this.filter = filter
    this.hold()
    this.narrow(0)
  }

  /** Reads the rows' text in the background, so that a filter's first letter does not have to. */
  prepareFilter(from = 0): void {
    for (const row of this.all.slice(from, from + ROWS_AT_ONCE)) this.searchText(row)
    if (from + ROWS_AT_ONCE < this.all.length) setImmediate(() => this.prepareFilter(from + ROWS_AT_ONCE))
  }

  setWithin(within: RowList['within']): void {
    this.within = within
    this.narrow(0)
  }

  /** Steps through the columns, and through worst first between the last and the first. */
  sortByNext(step: 1 | -1): void {
    const choices = [undefined, ...this.columns]
    const at = choices.indexOf(this.order.column) + step
    this.sortKeys = new WeakMap()
    this.reorder({column: choices.at(at % choices.length), isReversed: false})
  }

  reverse(): void {
    this.reorder({...this.order, isReversed: !this.order.isReversed})
  }

  move(by: number): void {
    this.index = Math.max(0, Math.min(this.rows.length - 1, this.index + by))
    this.hasMoved = true
    this.hold()
  }

  /** Ties the selection to the object that it is on. */
  hold(): void {
    this.selectedId = this.selected?.id ?? this.selectedId
  }

  /** The rows on screen. It scrolls no further than it takes to show the selection. */
  window(height: number): readonly Row[] {
    const first = Math.min(this.first, this.index, this.rows.length - height)
    this.first = Math.max(0, first, this.index - height + 1)
    return this.rows.slice(this.first, this.first + height)
  }

  /** Somebody who has not picked a row sorts in order to see the first. */
  private reorder(order: Order): void {
    this.order = order
    if (!this.hasMoved) this.selectedId = undefined
    this.sort()
  }

  private sort(): void {
    const {column, isReversed} = this.order
    const sign = isReversed ? -1 : 1
    this.sorted = column ? this.sortedBy(column, sign) : this.all.toSorted((a, b) => sign * worstFirst(a, b))
    this.narrow(this.index)
  }

  private sortedBy(column: TopColumn<Row>, sign: number): Row[] {
    const now = new Date()
    const keyOf = (row: Row): SortKey =>
      column.amount ? column.amount(row) : naturalKey(column.cell(row, now))
    return this.all
      .map((row) => ({row, key: remembered(this.sortKeys, row, () => keyOf(row))}))
      .sort((a, b) => {
        if (a.key === b.key) return worstFirst(a.row, b.row)
        // A row without a value is last in both directions.
        if (a.key === undefined || b.key === undefined) return a.key === undefined ? 1 : -1
        return a.key < b.key ? -sign : sign
      })
      .map(({row}) => row)
  }

  /** `fallback` is where the selection goes if its row is no longer there. */
  private narrow(fallback: number): void {
    const {within} = this
    const terms = this.filter
      .toLowerCase()
      .split(' ')
      .map((word) => ({isWanted: !word.startsWith('!'), text: word.replace(/^!/, '')}))
      .filter(({text}) => text)
    const matches = (row: Row): boolean =>
      (!within || within.has(row)) &&
      terms.every(({text, isWanted}) => this.searchText(row).includes(text) === isWanted)
    this.rows = terms.length > 0 || within ? this.sorted.filter(matches) : this.sorted
    const found = this.selectedId === undefined ? 0 : this.rows.findIndex(({id}) => id === this.selectedId)
    this.index = found >= 0 ? found : Math.max(0, Math.min(fallback, this.rows.length - 1))
    if (found < 0) this.hold()
  }

  /** Amounts are left out: an age or a latency would make rows come and go. */
  private searchText(row: Row): string {
    return remembered(this.searchTexts, row, () => {
      const now = new Date()
      const cells = this.columns.map((column) => (column.amount ? '' : column.cell(row, now)))
      return `${row.health} ${cells.join(' ')}`.toLowerCase()
    })
  }
}
