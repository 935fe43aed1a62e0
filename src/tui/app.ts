import {
  isObjectRow,
  isPartOf,
  type MachineRow,
  type ObjectRow,
  VIEWS,
  type ViewName,
  viewNamed,
} from '../fleet/live/rows.js'
import {formatDuration} from '../model/duration.js'
import {explain, Failure} from '../model/failure.js'
import {keyText} from '../model/object.js'
import type {Output} from '../print/output.js'
import type {Tone} from '../print/style.js'
import {oneLine} from '../print/terminal-text.js'
import type {TopSession} from '../services/top.js'
import {columnsOf} from './columns.js'
import {Grid} from './grid.js'
import {Page} from './page.js'
import {Prompt} from './prompt.js'
import {RowList} from './row-list.js'
import type {ROW_PAGES} from './row-pages.js'

export interface TopOptions {
  readonly view: ViewName
  readonly isReadOnly?: boolean
  readonly output: Output
}

interface AppEvents {
  onChange(): void
  onBug(error: unknown): void
}

interface View {
  readonly list: RowList
  readonly grid: Grid
}

const PAGE_TITLES = {tree: 'Describe', yaml: 'YAML of', trace: 'Trace of', reconcile: 'Reconcile'}

/** What the user is looking at, and what each key does to that. It draws nothing. */
export class App {
  viewName: ViewName
  page?: Page
  prompt?: Prompt
  /** Said until the next key. */
  flash?: {readonly text: string; readonly tone?: Tone}
  /** How many rows the last frame had room for. */
  bodyHeight = 1
  isDone = false
  private readonly views = new Map<ViewName, View>()
  private readonly work = new Set<Promise<unknown>>()
  private lastNamespace: string
  private cameFrom?: ViewName

  constructor(
    public session: TopSession,
    readonly options: TopOptions,
    private readonly events: AppEvents,
  ) {
    this.viewName = options.view
    this.lastNamespace = session.connection.namespace
    session.onChange = events.onChange
  }

  get view(): View {
    const known = this.views.get(this.viewName)
    if (known) return known
    const list = new RowList(columnsOf(this.viewName, this.session.connection.scope === undefined))
    const view = {list, grid: new Grid(list)}
    this.views.set(this.viewName, view)
    return view
  }

  move(by: number): void {
    ;(this.page ?? this.view.list).move(by)
  }

  switchTo(view: ViewName): void {
    this.setPage(undefined)
    this.viewName = view
    this.cameFrom = undefined
  }

  back(): void {
    const {list} = this.view
    if (this.page) this.setPage(undefined)
    else if (list.filter) list.setFilter('')
    else if (list.within) {
      list.setWithin(undefined)
      this.switchTo(this.cameFrom ?? this.viewName)
    }
  }

  showMembers(): void {
    const group = this.viewName === 'machines' ? undefined : this.selectedObject()
    if (!group) return
    const from = this.viewName
    this.switchTo('machines')
    this.cameFrom = from
    this.view.list.setFilter('')
    this.view.list.setWithin({title: group.name, has: (row) => isPartOf(row as MachineRow, group)})
  }

  askForFilter(): void {
    const {page, view} = this
    if (!page) view.list.prepareFilter()
    const apply = (text: string): void => {
      if (page) page.setSearch(text)
      else view.list.setFilter(text)
    }
    const onDone = (text: string): void => {
      if (page && text && !page.setSearch(text)) this.say(`"${text}" is not in this text.`, 'warn')
    }
    this.prompt = new Prompt({
      label: '/',
      text: page ? '' : view.list.filter,
      onEdit: apply,
      onDone,
      onCancel: () => apply(''),
    })
  }

  askForNamespace(): void {
    const prompt = new Prompt({label: 'Namespace: ', onDone: (name) => name && this.moveTo(name)})
    this.prompt = prompt
    // Without the right to list them, a name can still be typed.
    this.inBackground(
      this.session.namespaces().then((names) => Object.assign(prompt, {choices: names})),
      () => {},
    )
  }

  askForCommand(): void {
    this.prompt = new Prompt({label: ':', onDone: (text) => this.command(text)})
    this.prompt.choices = [...VIEWS, 'ns', 'quit']
  }

  toggleAllNamespaces(): void {
    this.moveTo(this.session.connection.scope === undefined ? this.lastNamespace : undefined)
  }

  showText(title: string, lines: readonly string[]): void {
    this.setPage(new Page(title, this.events.onChange))?.show(() => lines)
  }

  open(name: keyof typeof ROW_PAGES): void {
    const {list} = this.view
    const {selected} = list
    if (selected && !isObjectRow(selected) && name === 'tree') {
      const now = new Date()
      const facts = list.columns.map(
        (column) => `${column.title.padEnd(12)}${oneLine(column.cell(selected, now))}`,
      )
      this.showText(`Watch of ${selected.name}`, facts)
      return
    }
    const row = this.selectedObject()
    if (!row) return
    const title = `${PAGE_TITLES[name]} ${row.kind} ${keyText(row)}`
    const page = new Page(
      title,
      this.events.onChange,
      name === 'tree' ? name : name === 'trace' ? 'stream' : undefined,
    )
    this.setPage(page)
    const job = {page, row, session: this.session, output: this.options.output}
    this.inBackground(
      import('./row-pages.js')
        .then(({ROW_PAGES}) => ROW_PAGES[name](job))
        .catch((error: unknown) => {
          if (!page.signal.aborted) throw error
        }),
      (failure) => page.fail(failure),
    )
  }

  unfold(): void {
    if (this.page?.kind !== 'tree') return
    this.page.isUnfolded = !this.page.isUnfolded
    this.page.invalidate()
  }

  probe(): void {
    const row = this.selectedObject()
    if (!row) return
    this.say(`Probing ${row.cluster}…`)
    const probing = this.session.probeNow(row).then((result) => {
      if (!result) return
      const {status, cause, message, latencyMs} = result
      const took = latencyMs === null ? '' : `, in ${formatDuration(latencyMs)}`
      this.say(
        `Probed ${row.cluster}: ${status}${cause ? ` (${cause})` : ''}${took}. ${message}`,
        cause ? 'warn' : 'good',
      )
    })
    this.inBackground(probing, (failure) => this.say(explain(failure), 'bad'))
  }

  quit(): void {
    this.isDone = true
  }

  /** Resolves once a reconcile that was under way has stopped writing. */
  async close(): Promise<void> {
    this.setPage(undefined)
    this.session.close()
    await Promise.allSettled(this.work)
  }

  private command(text: string): void {
    const [word = '', namespace] = text.split(/ +/)
    const view = viewNamed(word)
    if (/^q(uit|a?!?)$/.test(word)) this.quit()
    else if (/^(ns|namespaces?)$/.test(word) && !namespace) this.askForNamespace()
    else if (view || /^(ns|namespaces?)$/.test(word)) {
      this.switchTo(view ?? this.viewName)
      if (namespace) this.moveTo(namespace)
    } else if (word) this.say(`There is no command "${word}". Try ${VIEWS.join(', ')}, ns NAME or q.`, 'warn')
  }

  private moveTo(namespace: string | undefined): void {
    try {
      const next = this.session.movedTo(namespace === 'all' ? undefined : namespace)
      this.setPage(undefined)
      this.session.close()
      this.session = next
      this.lastNamespace = next.connection.scope ?? this.lastNamespace
      next.onChange = this.events.onChange
      this.views.clear()
    } catch (error) {
      if (!(error instanceof Failure)) throw error
      this.say(explain(error), 'bad')
    }
  }

  /** From here on the selection stays on it. */
  private selectedObject(): ObjectRow | undefined {
    const {list} = this.view
    list.hold()
    return list.selected && isObjectRow(list.selected) ? list.selected : undefined
  }

  private setPage(page: Page | undefined): Page | undefined {
    this.page?.close()
    this.page = page
    return page
  }

  private say(text: string, tone?: Tone): void {
    this.flash = {text, tone}
    this.events.onChange()
  }

  private inBackground(job: Promise<unknown>, onFailure: (failure: Failure) => void): void {
    const work = job
      .catch((error: unknown) => (error instanceof Failure ? onFailure(error) : this.events.onBug(error)))
      .finally(() => {
        this.work.delete(work)
        this.events.onChange()
      })
    this.work.add(work)
  }
}
