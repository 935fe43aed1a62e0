import {useApp} from 'ink'
import {type ReactNode, useRef, useState} from 'react'
import {formatDuration} from '../../model/duration.js'
import {explain, Failure} from '../../model/failure.js'
import type {Output} from '../../print/output.js'
import type {Paint, Tone} from '../../print/style.js'
import {oneLine} from '../../print/terminal-text.js'
import type {ProbeResult} from '../../probe/result.js'
import {isHostRow, isObjectRow, type Row, VIEWS, type ViewName, viewNamed} from '../../services/top/rows.js'
import {useCommands, useKeys} from '../hooks/use-keys.js'
import {type ListState, NEW_LIST} from '../hooks/use-list.js'
import {useSnapshot} from '../hooks/use-snapshot.js'
import {helpPage, hostPage, type Page, rowPage, watchPage} from '../pages.js'
import type {Snapshot, TopActions, TopStore} from '../store.js'
import {Bar} from './layout.js'
import {PageView} from './page-view.js'
import {Prompt} from './prompt.js'
import {type RowCommand, TableView} from './table-view.js'

export interface AppProps {
  readonly store: TopStore
  readonly actions: TopActions
  readonly output: Output
  readonly view: ViewName
  readonly isReadOnly?: boolean
}

type SizedProps = AppProps & Readonly<{width: number; height: number; isVisible: boolean}>

/** What the table and a page are both given. */
export interface ViewProps extends SizedProps {
  readonly snapshot: Snapshot
  readonly paint: Paint
  /** Takes the foot of the screen while it is there. */
  readonly prompt: ReactNode
  /** What was said since the last key. */
  readonly message?: {readonly text: string; readonly tone?: Tone}
  say(text: string, tone?: Tone): void
  onBack(): void
}

function probedText({status, cause, message, latencyMs}: ProbeResult): string {
  const took = latencyMs === null ? '' : `, in ${formatDuration(latencyMs)}`
  return `${status}${cause ? ` (${cause})` : ''}${took}. ${message}`
}

/** Holds where the user is: which view, in which namespace, and what covers it. */
export function App(props: SizedProps): ReactNode {
  const {store, actions, width, isReadOnly} = props
  const {paint} = props.output
  const {exit} = useApp()
  const [view, setView] = useState(props.view)
  const [lists, setLists] = useState<Partial<Record<ViewName, ListState>>>({})
  const [lastNamespace, setLastNamespace] = useState(store.scope ?? store.homeNamespace)
  const [page, setPage] = useState<Page>()
  const [asking, setAsking] = useState<':' | 'Namespace: '>()
  const [message, setMessage] = useState<ViewProps['message']>()
  const pressedAt = useRef(-Infinity)
  const snapshot = useSnapshot(store, view, pressedAt)
  const list = lists[view] ?? NEW_LIST

  const say = (text: string, tone?: Tone): void => setMessage({text, tone})
  const fail = (error: unknown): void => (error instanceof Failure ? say(explain(error), 'bad') : exit(error))
  const change = (to: Partial<ListState>, name = view): void =>
    setLists((all) => ({...all, [name]: {...(all[name] ?? NEW_LIST), ...to}}))
  const switchTo = (name = view): void => {
    setPage(undefined)
    setView(name)
  }
  const moveTo = (namespace: string | undefined): void => {
    try {
      store.moveTo(namespace === 'all' ? undefined : namespace)
      setLastNamespace(store.scope ?? lastNamespace)
      setLists({})
    } catch (error) {
      fail(error)
    }
  }
  const onTyped = (text: string): void => {
    setAsking(undefined)
    if (!text) return
    const [word = '', namespace] = asking === ':' ? text.split(/ +/) : ['ns', text]
    const isNamespace = /^(ns|namespaces?)$/.test(word)
    if (/^q(uit|a?!?)$/.test(word)) exit()
    else if (isNamespace || viewNamed(word)) {
      switchTo(viewNamed(word))
      if (namespace) moveTo(namespace)
      else if (isNamespace) setAsking('Namespace: ')
    } else say(`There is no command "${word}". Try ${VIEWS.join(', ')}, ns NAME or q.`, 'warn')
  }
  const onRow = (command: RowCommand, row: Row): void => {
    if (command === 'members' && (isObjectRow(row) || isHostRow(row))) {
      if (view !== 'machines') change({within: row, filter: '', index: 0}, 'machines')
      switchTo('machines')
    } else if (!isObjectRow(row) || command === 'members') {
      if (command === 'describe') setPage(isHostRow(row) ? hostPage(row, props) : watchPage(row, store.now()))
    } else if (command === 'reconcile' && isReadOnly) say('--read-only has removed that key.', 'warn')
    else if (command !== 'yaml' && !actions[command])
      say(`There is no live cluster to ${command}: these rows come from files.`, 'warn')
    else if (command === 'probe') {
      say(`Probing ${row.cluster}…`)
      const report = (result?: ProbeResult): void =>
        result && say(`Probed ${row.cluster}: ${probedText(result)}`, result.cause ? 'warn' : 'good')
      actions.probe?.(row).then(report, fail)
    } else setPage(rowPage(command, {...props, row}))
  }
  const onBack = (): void => {
    if (page) setPage(undefined)
    else if (list.within) {
      change({within: undefined, index: 0})
      setView(isHostRow(list.within) ? 'hosts' : list.within.kind === 'Cluster' ? 'clusters' : 'pools')
    }
  }

  useKeys('watcher', () => {
    pressedAt.current = performance.now()
    setMessage(undefined)
  })
  useCommands({
    view: (_, at) => switchTo(VIEWS[at]),
    nextView: (step) => switchTo(VIEWS.at((VIEWS.indexOf(view) + step) % VIEWS.length)),
    command: () => setAsking(':'),
    help: () => setPage(helpPage(paint, isReadOnly)),
    ...(!page && {
      namespace: () => setAsking('Namespace: '),
      allNamespaces: () => moveTo(store.scope === undefined ? lastNamespace : undefined),
    }),
  })

  const choices = async (): Promise<readonly string[]> =>
    asking === ':' ? [...VIEWS, 'ns', 'quit'] : store.namespaces()
  const prompt = asking && (
    <Prompt key={asking} label={asking} {...{width, paint, choices}} onDone={onTyped} />
  )
  const shared = {...props, height: props.height - 1, view, snapshot, paint, prompt, message, say, onBack}
  const tabs = VIEWS.map((each, at) =>
    each === view ? paint('accent', `[${at + 1} ${each}]`) : paint('dim', ` ${at + 1} ${each} `),
  )
  return (
    <>
      <Bar left={tabs.join('')} right={oneLine(`${store.scope ?? 'all namespaces'} @ ${store.source}`)} />
      {page && <PageView key={page.title} {...shared} page={page} />}
      {!page && (
        <TableView key={`${view} ${store.scope}`} {...shared} list={list} onChange={change} onRow={onRow} />
      )}
    </>
  )
}
