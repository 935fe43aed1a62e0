import {type ClusterRow, HEALTHS, type Row, type Staleness, type Table, VIEWS} from '../fleet/live/rows.js'
import {formatDuration} from '../model/duration.js'
import type {Paint, Tone} from '../print/style.js'
import {fold, measure, oneLine, truncate} from '../print/terminal-text.js'
import type {App} from './app.js'
import {ageText, HEALTH_TONES, placeText, scopeText, waitText} from './columns.js'
import {HEALTH_MARKS} from './grid.js'
import type {Page} from './page.js'
import type {Bar, Frame} from './screen.js'

const SMALLEST = {columns: 30, rows: 8}
const SEPARATOR = ' · '
const LONGEST_NOTE = 1000

type Size = Pick<Frame, 'columns' | 'rows'>
type Parts = Pick<Frame, 'header' | 'body' | 'placeholder' | 'footer'>

const number = (count: number): string => String(count).replace(/\B(?=(\d{3})+$)/g, ',')

/** Turns the state of the app into lines that fit. It also tells the app which rows are on screen. */
class Composer {
  private readonly paint: Paint
  private readonly width: number
  private readonly now = new Date()

  constructor(
    private readonly app: App,
    private readonly size: Size,
    private readonly holdsRows: boolean,
  ) {
    this.paint = app.options.output.paint
    this.width = size.columns
  }

  frame(): Frame {
    const {columns, rows} = this.size
    if (columns < SMALLEST.columns || rows < SMALLEST.rows)
      return {columns, rows, header: [], body: [{text: truncate('Too small; q quits', columns)}], footer: []}
    return {columns, rows, ...(this.app.page ? this.pageParts(this.app.page) : this.tableParts())}
  }

  private tableParts(): Parts {
    const {app, paint, width, now} = this
    const {tables} = app.session
    const {list, grid} = app.view
    const table = tables.of(app.viewName, this.holdsRows)
    list.update(table.rows)
    if (!app.session.fleet.isBusy) list.hold()
    const {selected} = list
    const staleness = tables.staleness() ?? (selected && tables.stalenessOf(selected))
    const problem = table.state === 'failed' || list.rows.length === 0 ? undefined : table.problem
    const warning = staleness ? this.staleBar(staleness) : problem && this.note('warn', `! ${problem}`)
    const header = [this.tabs(), this.summary(table), ...(warning ? [warning] : [])]
    const footer = [this.detail(selected), ...this.foot(this.tableHints())]
    app.bodyHeight = Math.max(1, this.size.rows - header.length - footer.length - 1)
    const shown = list.window(app.bodyHeight)
    const needsAll = app.viewName === 'clusters' || list.order.column?.isLazy
    app.session.attend(app.viewName, needsAll ? table.rows : shown)
    if (shown.length === 0) return {header, body: [], placeholder: this.placeholder(table), footer}
    const isStale = (row: Row): boolean => tables.stalenessOf(row) !== undefined
    return {header, body: grid.lines(shown, {width, paint, now, isStale}), footer}
  }

  private pageParts(page: Page): Parts {
    const {app, paint, width} = this
    const {failure} = page
    const staleness = failure?.lastGoodAt
      ? {since: failure.lastGoodAt, why: failure.message}
      : page.kind === 'tree' && app.session.tables.staleness()
    const warning = staleness ? [this.staleBar(staleness)] : []
    const hints = [
      'Esc back',
      '/ search',
      page.kind === 'tree' && 'u unfold',
      'j k scroll',
      '? help',
      'q quit',
    ]
    const footer = this.foot(hints)
    app.bodyHeight = Math.max(1, this.size.rows - 2 - warning.length - footer.length)
    const body = page.window(width, app.bodyHeight, paint)
    const position = [page.kind === 'stream' && (page.follows ? 'following' : 'paused'), page.position]
    const title = this.bar(paint('strong', oneLine(page.title)), position.filter(Boolean).join(SEPARATOR))
    return {
      header: [this.tabs(), title, ...warning],
      body,
      placeholder: page.isLoading ? ['Loading…'] : undefined,
      footer,
    }
  }

  private bar(left: string, right = ''): Bar {
    const kept = truncate(right, Math.max(Math.floor(this.width / 3), this.width - measure(left) - 1))
    return {left: truncate(left, this.width - (kept ? measure(kept) + 1 : 0)), right: kept}
  }

  private note(tone: Tone | undefined, text: string): Bar {
    return {left: this.paint(tone, truncate(oneLine(text.slice(0, LONGEST_NOTE)), this.width))}
  }

  private staleBar({since, why}: Staleness): Bar {
    return this.note('bad', `~ STALE for ${ageText(since, this.now)}: ${why}`)
  }

  private tabs(): Bar {
    const {app, paint} = this
    const {context, endpoint, scope} = app.session.connection
    const tabs = VIEWS.map((view, at) =>
      view === app.viewName
        ? paint('strong', paint('accent', `[${at + 1} ${view}]`))
        : paint('dim', ` ${at + 1} ${view} `),
    )
    const place = [scope ?? 'all namespaces', context || endpoint.server]
    return this.bar(tabs.join(''), oneLine(place.join(' @ ')))
  }

  private summary({rows, state}: Table): Bar {
    const {app, paint} = this
    const {list} = app.view
    const counts = {blocked: 0, unknown: 0, waiting: 0, ok: 0}
    for (const {health} of list.rows) counts[health]++
    const troubles = HEALTHS.filter((health) => health !== 'ok' && counts[health] > 0).map((health) =>
      paint(HEALTH_TONES[health], `${HEALTH_MARKS[health]} ${number(counts[health])} ${health}`),
    )
    const part = list.rows.length < rows.length ? `${number(list.rows.length)} of ` : ''
    const noun = rows.length === 1 ? app.viewName.replace(/(?<=ch)es$|s$/, '') : app.viewName
    const isJoining = app.viewName !== 'watches' && app.session.fleet.isJoining
    const parts = [
      state !== 'failed' && (state === 'ready' || rows.length > 0) && `${part}${number(rows.length)} ${noun}`,
      state === 'loading'
        ? paint('warn', 'loading')
        : state === 'ready' && isJoining && paint('dim', 'reading VMs'),
      ...troubles,
      list.within && paint('accent', oneLine(`in ${list.within.title}`)),
      list.filter && paint('accent', `/${oneLine(list.filter)}`),
    ]
    const {column, isReversed} = list.order
    const order = column ? `by ${column.title.toLowerCase()}` : isReversed ? 'worst last' : 'worst first'
    const right = [app.options.isReadOnly && 'read-only', order].filter(Boolean).join(SEPARATOR)
    return this.bar(parts.filter(Boolean).join(SEPARATOR), paint('dim', right))
  }

  private placeholder({rows, state, problem}: Table): string[] {
    const {app, paint} = this
    const {viewName} = app
    const {scope} = app.session.connection
    const prose = (tone: Tone | undefined, text: string): string[] =>
      fold(oneLine(text.slice(0, LONGEST_NOTE)), this.width - 4).map((line) => paint(tone, line))
    const why = problem ? ['', ...prose(undefined, problem)] : []
    const lines =
      state === 'failed'
        ? [paint('bad', `✗ Cannot read the ${viewName}`), ...why, '', paint('dim', 'Trying again.')]
        : state === 'loading'
          ? [`Loading the ${viewName}…`, ...why]
          : rows.length > 0
            ? ['Nothing matches.', paint('dim', 'Esc shows every row again.')]
            : [
                ...prose(undefined, `No ${viewName} in ${scopeText(scope)}.`),
                ...why,
                paint('dim', scope ? '0 looks everywhere; n chooses.' : ''),
              ]
    return lines.slice(0, app.bodyHeight + 1)
  }

  /** The whole width for what the selected row's last column has no room for. */
  private detail(row: Row | undefined): Bar {
    const {app, now} = this
    if (app.flash) return this.note(app.flash.tone, app.flash.text)
    if (row?.waitsFor) {
      const {since} = row.waitsFor
      return this.note(
        HEALTH_TONES[row.health],
        `${since ? `For ${ageText(since, now)}, ` : ''}${waitText(row)}`,
      )
    }
    if (!row) return {left: ''}
    if (app.viewName !== 'clusters') return this.note('dim', placeText(row))
    const intervalMs = app.session.fleet.probes.intervalMs(app.session.tables.of('clusters').rows.length)
    const {probedAt} = row as ClusterRow
    const last = probedAt ? `Probed ${ageText(probedAt, now)} ago` : 'Not probed yet'
    return this.note('dim', `${last}, and again every ${formatDuration(intervalMs)}; p probes now.`)
  }

  private tableHints(): (string | false)[] {
    const {viewName, options} = this.app
    const forObjects = ['y yaml', 't trace', 'p probe', !options.isReadOnly && 'r reconcile']
    return [
      'Enter why',
      '/ filter',
      ...(viewName === 'watches' ? [] : forObjects),
      's sort',
      '? help',
      'q quit',
    ]
  }

  private foot(hints: readonly (string | false)[]): Bar[] {
    const {app, paint, width} = this
    const question = app.page?.question
    if (question) {
      const lines = fold(`${oneLine(question.text.slice(0, LONGEST_NOTE))} [y/N]`, width).slice(-4)
      return lines.map((line) => ({left: paint('strong', line)}))
    }
    if (app.prompt) {
      const {options, text, matches} = app.prompt
      const typed = [...oneLine(text)].slice(-Math.floor(width / 2)).join('')
      return [
        {
          left: truncate(
            `${options.label}${typed}▏ ${paint('dim', oneLine(matches.slice(0, 30).join(' ')))}`,
            width,
          ),
        },
      ]
    }
    if (app.page && app.flash) return [this.note(app.flash.tone, app.flash.text)]
    const shown = hints.filter((hint) => hint !== false)
    // Help and quit are the last to go.
    while (shown.length > 2 && shown.join('  ').length > width) shown.splice(-3, 1)
    return [
      {
        left: shown
          .map((hint) => hint.replace(/^(j k|\S+)(.*)/, (_, key, rest) => key + paint('dim', rest)))
          .join('  '),
      },
    ]
  }
}

export function frameOf(app: App, size: Size, holdsRows: boolean): Frame {
  return new Composer(app, size, holdsRows).frame()
}
