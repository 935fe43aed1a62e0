import {type ReactNode, useEffect, useMemo, useState} from 'react'
import type {Row} from '../../services/top/rows.js'
import {ageText, columnsOf, staleText} from '../columns.js'
import {useCommands, useMovement} from '../hooks/use-keys.js'
import {clamp, type ListState, prepareFilter, useList} from '../hooks/use-list.js'
import {TYPING_PAUSE_MS} from '../hooks/use-snapshot.js'
import {detailLines, placeholderLines, summaryText} from '../notes.js'
import {bannerLines, paragraph} from '../text.js'
import type {ViewProps} from './app.js'
import {Bar, Hints, Lines} from './layout.js'
import {Prompt} from './prompt.js'
import {Table} from './table.js'

const ROW_COMMANDS = ['describe', 'members', 'yaml', 'logs', 'trace', 'probe', 'reconcile'] as const
export type RowCommand = (typeof ROW_COMMANDS)[number]

interface TableViewProps extends ViewProps {
  readonly list: ListState
  onChange(change: Partial<ListState>): void
  onRow(command: RowCommand, row: Row): void
}

/** The summary, the titles and the foot. */
const FIXED_LINES = 3

/** One view's rows, between its banners and the details of the selected row. */
export function TableView(props: TableViewProps): ReactNode {
  const {store, actions, view, snapshot, list, width, paint, message, isReadOnly, onChange} = props
  const {stalenessOf} = snapshot
  const [isFiltering, setIsFiltering] = useState(false)
  const now = store.now()
  const columns = useMemo(() => columnsOf(view, store.scope === undefined), [view, store.scope])
  const {rows, index} = useList(snapshot.rows, columns, list)
  const selected = rows[index]

  const stale = selected && stalenessOf(selected)
  const isUnexplained = stale && !snapshot.banners.some((banner) => banner.includes(stale.why))
  const own = [selected && snapshot.problem, isUnexplained && staleText(stale, now)]
  const banners = bannerLines(
    [...snapshot.banners, ...own.flatMap((text) => text || [])],
    width,
    props.height,
  )
  const room = props.height - FIXED_LINES - banners.length
  const age = ageText(selected?.waitsFor?.since, now)
  const pane = Math.floor(room / 2)
  const details = useMemo(
    () => (selected ? detailLines(props, selected, pane) : []),
    [selected, pane, width, age],
  )
  const said = message && paragraph(message.text, width, pane).map((line) => paint(message.tone, line))
  const height = room - (said ?? details).length

  // It scrolls no further than it takes to show the selection.
  const first = Math.max(0, index - height + 1, Math.min(list.first, index, rows.length - height))
  const shown = useMemo(() => rows.slice(first, first + height), [rows, first, height])
  const held = selected?.id ?? list.selectedId
  const selectedId = list.selectedId === undefined && snapshot.isBusy ? undefined : held
  useEffect(() => {
    if (first !== list.first || index !== list.index || selectedId !== list.selectedId)
      onChange({first, index, selectedId})
  })
  const attended = view === 'clusters' || list.column?.isLazy ? snapshot.rows : shown
  // Rows that a filter shows for one letter are not worth connecting to their clusters.
  useEffect(() => {
    if (!isFiltering) return store.attend(view, attended)
    const timer = setTimeout(() => store.attend(view, attended), TYPING_PAUSE_MS)
    return () => clearTimeout(timer)
  }, [store, view, attended, isFiltering])

  const setFilter = (filter: string): void => onChange({filter, index: 0, selectedId: held})
  // Somebody who has not picked a row sorts in order to see the first.
  const sortBy = (column: ListState['column'], isReversed = false): void =>
    onChange({column, isReversed, selectedId: list.hasMoved ? held : undefined})
  const choices = [undefined, ...columns]
  const onRow = (command: RowCommand) => (): void => {
    onChange({selectedId: held})
    if (selected) props.onRow(command, selected)
  }
  useMovement(height, (lines) =>
    onChange({selectedId: rows[clamp(index + lines, rows.length - 1)]?.id ?? held, hasMoved: true}),
  )
  useCommands({
    ...Object.fromEntries(ROW_COMMANDS.map((command) => [command, onRow(command)])),
    sort: (step) => sortBy(choices.at((choices.indexOf(list.column) + step) % choices.length)),
    reverse: () => sortBy(list.column, !list.isReversed),
    filter: () => {
      prepareFilter(snapshot.rows, columns)
      setIsFiltering(true)
    },
    back: () => (list.filter ? setFilter('') : props.onBack()),
  })

  const summary = useMemo(() => summaryText(props, rows, list), [snapshot, rows])
  const order = list.column
    ? `by ${list.column.title.toLowerCase()}`
    : `worst ${list.isReversed ? 'last' : 'first'}`
  const live = [
    actions.trace && 't trace',
    actions.probe && 'p probe',
    actions.reconcile && !isReadOnly && 'r reconcile',
  ]
  const hints = [
    view === 'hosts' ? 'Enter check' : 'Enter why',
    '/ filter',
    ...(view === 'watches' ? [] : view === 'hosts' ? ['m machines'] : ['c console', 'y yaml', ...live]),
    's sort',
  ]
  const filterPrompt = isFiltering && (
    <Prompt {...props} label="/" text={list.filter} onEdit={setFilter} onDone={() => setIsFiltering(false)} />
  )
  return (
    <>
      <Bar left={summary} right={paint('dim', `${isReadOnly ? 'read-only · ' : ''}${order}`)} />
      <Lines lines={banners.map((line) => paint('bad', line))} />
      {selected && <Table {...props} {...{columns, selected, now, stalenessOf}} rows={shown} />}
      <Lines fills="center" lines={selected ? [] : placeholderLines(props, height).slice(0, height + 1)} />
      <Lines lines={said ?? details} />
      {props.prompt || filterPrompt || <Hints {...props} hints={hints} />}
    </>
  )
}
