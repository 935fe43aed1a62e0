import {VIEWS} from '../fleet/live/rows.js'
import type {Paint} from '../print/style.js'
import type {App} from './app.js'
import {HEALTH_MARKS} from './grid.js'
import type {Terminal} from './terminal.js'

export interface Binding {
  readonly keys: readonly string[]
  /** The keys, as the help names them. */
  readonly label: string
  readonly help: string
  /** Where it works; by default everywhere. */
  readonly on?: 'table' | 'page'
  readonly writes?: boolean
  /** It takes the foot of the screen, where a question may be waiting. */
  readonly prompts?: boolean
  /** `at` is the key's place in `keys`. */
  run(
    app: App,
    at: number,
    around: {readonly terminal: Terminal; readonly bindings: readonly Binding[]},
  ): void
}

/** Keys come in pairs: forward, then back. */
const direction = (at: number): 1 | -1 => (at % 2 === 0 ? 1 : -1)

const BINDINGS: readonly Binding[] = [
  {keys: ['j', 'k', 'down', 'up'], label: 'j k ↓ ↑', help: 'Move', run: (app, at) => app.move(direction(at))},
  {
    keys: ['ctrl+f', 'ctrl+b', 'pagedown', 'pageup', ' '],
    label: '^f ^b PgDn PgUp',
    help: 'Move a page',
    run: (app, at) => app.move(direction(at) * app.bodyHeight),
  },
  {
    keys: ['ctrl+d', 'ctrl+u'],
    label: '^d ^u',
    help: 'Move half a page',
    run: (app, at) => app.move(direction(at) * Math.ceil(app.bodyHeight / 2)),
  },
  {
    keys: ['G', 'g', 'end', 'home'],
    label: 'G g End Home',
    help: 'Go to the end or the start',
    run: (app, at) => app.move(direction(at) * Infinity),
  },
  {
    keys: ['l', 'h', 'right', 'left'],
    label: 'l h → ←',
    help: 'Bring in the columns that do not fit',
    on: 'table',
    run: (app, at) => app.view.grid.scroll(direction(at)),
  },
  {
    keys: ['s', '<', '>'],
    label: 's > <',
    help: 'Sort by the next or the previous column',
    on: 'table',
    run: (app, at) => app.view.list.sortByNext(direction(at)),
  },
  {keys: ['S'], label: 'S', help: 'Reverse the order', on: 'table', run: (app) => app.view.list.reverse()},
  {
    keys: ['/'],
    label: '/',
    help: 'Filter by words, and !word to leave out; in a text, search',
    prompts: true,
    run: (app) => app.askForFilter(),
  },
  {
    keys: ['n', 'N'],
    label: 'n N',
    help: 'In a text, the next or the previous match',
    on: 'page',
    run: (app, at) => app.page?.findNext(direction(at)),
  },
  {
    keys: ['1', '2', '3', '4'],
    label: '1 2 3 4',
    help: 'Clusters, machines, pools, watches',
    run: (app, at) => app.switchTo(VIEWS[at] ?? 'clusters'),
  },
  {
    keys: ['tab', 'backtab'],
    label: 'Tab Shift-Tab',
    help: 'The next or the previous view',
    run: (app, at) =>
      app.switchTo(VIEWS.at((VIEWS.indexOf(app.viewName) + direction(at)) % VIEWS.length) ?? 'clusters'),
  },
  {keys: ['n'], label: 'n', help: 'Choose a namespace', on: 'table', run: (app) => app.askForNamespace()},
  {
    keys: ['0'],
    label: '0',
    help: 'All namespaces, and back',
    on: 'table',
    run: (app) => app.toggleAllNamespaces(),
  },
  {
    keys: [':'],
    label: ':',
    help: 'A command, as in k9s: :machines, :ns NAME, :q',
    prompts: true,
    run: (app) => app.askForCommand(),
  },
  {
    keys: ['enter', 'd'],
    label: 'Enter d',
    help: 'Describe: its tree, and why it is stuck',
    on: 'table',
    run: (app) => app.open('tree'),
  },
  {
    keys: ['u'],
    label: 'u',
    help: 'In a tree, unfold the healthy objects',
    on: 'page',
    run: (app) => app.unfold(),
  },
  {
    keys: ['m'],
    label: 'm',
    help: 'The machines of this cluster or pool',
    on: 'table',
    run: (app) => app.showMembers(),
  },
  {
    keys: ['y'],
    label: 'y',
    help: 'Its YAML, with secrets masked',
    on: 'table',
    run: (app) => app.open('yaml'),
  },
  {keys: ['t'], label: 't', help: 'Its live trace', on: 'table', run: (app) => app.open('trace')},
  {keys: ['p'], label: 'p', help: 'Probe its cluster now', on: 'table', run: (app) => app.probe()},
  {
    keys: ['r'],
    label: 'r',
    help: 'Reconcile: show the plan, and run it after a yes',
    on: 'table',
    writes: true,
    run: (app) => app.open('reconcile'),
  },
  {keys: ['escape'], label: 'Esc', help: 'Go back, or clear the filter', run: (app) => app.back()},
  {
    keys: ['ctrl+l', 'ctrl+z'],
    label: '^l ^z',
    help: 'Redraw; suspend',
    run: (_, at, {terminal}) => (at === 0 ? terminal.repaint() : terminal.suspend()),
  },
  {
    keys: ['?'],
    label: '?',
    help: 'This help',
    run: (app, _, {bindings}) => app.showText('Keys', helpLines(bindings, app.options.output.paint)),
  },
  {keys: ['q'], label: 'q ^c', help: 'Quit', run: (app) => app.quit()},
]

export function bindingsFor(isReadOnly: boolean | undefined): readonly Binding[] {
  return BINDINGS.filter(({writes}) => !(writes && isReadOnly))
}

function helpLines(bindings: readonly Binding[], paint: Paint): string[] {
  const {blocked, unknown, waiting} = HEALTH_MARKS
  return [
    `${paint('bad', blocked)} needs a person   ${paint('accent', unknown)} cannot be seen   ${paint('warn', waiting)} waits   ~ is stale`,
    '',
    ...bindings.map(({label, help}) => `${paint('accent', label.padEnd(17))}${help}`),
  ]
}
