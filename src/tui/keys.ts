import type {Key} from 'ink'

/** Every command's keys and its line of the help. Where keys come in pairs, they go forward and then back. */
export const BINDINGS = {
  move: [['j', 'k', 'Down', 'Up'], 'Move'],
  page: [['^f', '^b', 'PgDn', 'PgUp', ' '], 'Move a page'],
  halfPage: [['^d', '^u'], 'Move half a page'],
  end: [['G', 'g', 'End', 'Home'], 'Go to the end or the start'],
  pan: [['l', 'h', 'Right', 'Left'], 'Bring in the columns that do not fit'],
  sort: [['s', '<', '>'], 'Sort by another column'],
  reverse: [['S'], 'Reverse the order'],
  filter: [['/'], 'Filter by words, and !word to leave out; in a text, search'],
  nextMatch: [['n', 'N'], 'In a text, the next or the previous match'],
  view: [['1', '2', '3', '4', '5'], 'Clusters, machines, pools, watches, hosts'],
  nextView: [['Tab', 'Shift-Tab'], 'The next or the previous view'],
  namespace: [['n'], 'Choose a namespace'],
  allNamespaces: [['0'], 'All namespaces, and back'],
  command: [[':'], 'A command, as in k9s: :machines, :ns NAME, :q'],
  describe: [['Enter', 'd'], 'Describe: its tree, and why it is stuck; check a host'],
  unfold: [['u'], 'In a tree, unfold the healthy objects'],
  members: [['m'], 'The machines of this cluster, pool or host'],
  yaml: [['y'], 'Its YAML, with secrets masked'],
  logs: [['c', 'L'], 'Its console log, or those of its machines'],
  trace: [['t'], 'Its live trace'],
  probe: [['p'], 'Probe its cluster now'],
  reconcile: [['r'], 'Reconcile: show the plan, and run it after a yes'],
  back: [['Esc'], 'Go back, or clear the filter'],
  redraw: [['^l'], 'Redraw'],
  suspend: [['^z'], 'Suspend'],
  help: [['?'], 'This help'],
  quit: [['q', '^c'], 'Quit'],
} satisfies Record<string, [keys: string[], help: string]>

const NAMES = {
  ...{upArrow: 'Up', downArrow: 'Down', leftArrow: 'Left', rightArrow: 'Right'},
  ...{
    pageUp: 'PgUp',
    pageDown: 'PgDn',
    home: 'Home',
    end: 'End',
    backspace: 'Backspace',
    delete: 'Backspace',
  },
}
const CONTROL_NAMES: Readonly<Record<string, string>> = {
  ...{'\r': 'Enter', '\n': 'Enter', '\t': 'Tab', '\u001b': 'Esc', '\b': 'Backspace', '\u007f': 'Backspace'},
}

function nameOf(character: string): string {
  const isControl = character < ' '
  return (
    CONTROL_NAMES[character] ??
    (isControl ? `^${String.fromCharCode(character.charCodeAt(0) + 96)}` : character)
  )
}

/** Characters, and names such as `Enter` or `^d`. Ink gives what was typed quickly as one input. */
export function keysOf(input: string, key: Key): string[] {
  const [, name] = Object.entries(NAMES).find(([flag]) => key[flag as keyof Key]) ?? []
  if (name) return [name]
  if (key.tab) return [key.shift ? 'Shift-Tab' : 'Tab']
  if (key.ctrl) return input ? [`^${input}`] : []
  // What Ink leaves of a key that it does not know.
  if (/^\[[\d;]*[~A-Za-z]$/.test(input)) return []
  // A quick Escape and then a key arrive as Alt with that key.
  return [...(key.escape || (key.meta && input) ? ['Esc'] : []), ...[...input].map(nameOf)]
}
