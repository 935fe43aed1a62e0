import {useEffect, useMemo, useRef} from 'react'
import {
  type HostRow,
  isPartOf,
  type MachineRow,
  type ObjectRow,
  type Row,
  worstFirst,
} from '../../services/top/rows.js'
import type {TopColumn} from '../columns.js'

type Columns = readonly TopColumn<Row>[]

/** How the user has arranged one view. */
export interface ListState {
  /** To sort by. Without one, the worst come first. */
  readonly column?: TopColumn<Row>
  readonly isReversed?: boolean
  readonly filter: string
  /** Narrows the machines to those of a cluster, pool or host. */
  readonly within?: ObjectRow | HostRow
  /** Until the first rows have settled or the user has picked one, the first row is selected. */
  readonly selectedId?: string
  readonly hasMoved?: boolean
  /** Where the selection was last, and so where it goes if its row does. */
  readonly index: number
  /** The first row on screen. */
  readonly first: number
  /** How many columns have been scrolled away. */
  readonly pan?: number
}

export const NEW_LIST: ListState = {filter: '', index: 0, first: 0}
const ROWS_AT_ONCE = 500

export const clamp = (value: number, most: number): number => Math.max(0, Math.min(most, value))

/** A row never changes, so what is derived from it is kept for as long as the row is. */
function remembered<By, T>(derive: (row: Row, by: By, now: Date) => T): (row: Row, by: By) => T {
  const memory = new WeakMap<Row, {readonly by: By; readonly value: T}>()
  return (row, by) => {
    let known = memory.get(row)
    if (known?.by !== by) known = {by, value: derive(row, by, new Date())}
    memory.set(row, known)
    return known.value
  }
}

/** Numbers are padded, so that `w-9` comes before `w-10` at the cost of a plain comparison. */
const sortKey = remembered((row, column: TopColumn<Row>, now) => {
  if (column.amount) return column.amount(row)
  return column
    .cell(row, now)
    .toLowerCase()
    .replace(/\d+/g, (digits) => digits.padStart(10, '0'))
})

/** Amounts are left out: an age or a latency would make rows come and go. */
const searchText = remembered((row, columns: Columns, now) =>
  [row.health, ...columns.map((column) => (column.amount ? '' : column.cell(row, now)))]
    .join(' ')
    .toLowerCase(),
)

function sortRows(rows: Row[], column: ListState['column'], sign: number): Row[] {
  if (!column) return rows.sort((a, b) => sign * worstFirst(a, b))
  const keyed = rows.map((row) => ({row, key: sortKey(row, column)}))
  keyed.sort((a, b) => {
    if (a.key === b.key) return worstFirst(a.row, b.row)
    // A row without a value is last in both directions.
    if (a.key === undefined || b.key === undefined) return a.key === undefined ? 1 : -1
    return a.key < b.key ? -sign : sign
  })
  return keyed.map(({row}) => row)
}

/** Reads the rows' text in the background, so that a filter's first letter does not have to. */
export function prepareFilter(rows: readonly Row[], columns: Columns, from = 0): void {
  for (const row of rows.slice(from, from + ROWS_AT_ONCE)) searchText(row, columns)
  if (from + ROWS_AT_ONCE < rows.length) setImmediate(prepareFilter, rows, columns, from + ROWS_AT_ONCE)
}

/** The rows as sorted and filtered, and the place of a selection that stays on its object. */
export function useList(all: readonly Row[], columns: Columns, state: ListState) {
  const {column, isReversed, filter, within, selectedId} = state
  const lastOrder = useRef<readonly Row[]>([])
  const sorted = useMemo(() => {
    // Rows come nearly in the order of their IDs. Begun from the last order, any other sort has little to do too.
    if (!column) return sortRows([...all], column, isReversed ? -1 : 1)
    const added = new Set(all)
    const kept = lastOrder.current.filter((row) => added.delete(row))
    return sortRows(kept.concat([...added]), column, isReversed ? -1 : 1)
  }, [all, column, isReversed])
  useEffect(() => {
    lastOrder.current = sorted
  })
  const isFiltered = filter !== ''
  // Each key searches these, which is several times as quick as looking up each row's.
  const texts = useMemo(
    () => (isFiltered ? sorted.map((row) => searchText(row, columns)) : []),
    [sorted, columns, isFiltered],
  )
  const rows = useMemo(() => {
    // Each word must be in the row, or with a leading `!` must not.
    const terms = Array.from(
      filter.toLowerCase().matchAll(/(?<!\S)(!|(?!!))(\S+)/g),
      ([, not, word = '']) => ({
        word,
        isWanted: !not,
      }),
    )
    const left = isFiltered
      ? sorted.filter((_, at) => terms.every(({word, isWanted}) => texts[at]?.includes(word) === isWanted))
      : sorted
    return within ? left.filter((row) => isPartOf(row as MachineRow, within)) : left
  }, [sorted, texts, filter, isFiltered, within])
  const found = useMemo(
    () => (selectedId ? rows.findIndex(({id}) => id === selectedId) : 0),
    [rows, selectedId],
  )
  return {rows, index: found >= 0 ? found : clamp(state.index, rows.length - 1)}
}
