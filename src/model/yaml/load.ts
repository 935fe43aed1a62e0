import yaml from 'js-yaml'

export const MOST_LEVELS = 200
export const TOO_DEEP = `nests more than ${MOST_LEVELS} levels deep, which is the limit`
/** What a value costs beside its text, so that a flood of empty values meets a limit too. */
const BYTES_PER_VALUE = 32

const EMPTY_ITEM = '\u{10fffd}empty'
/** A dash with nothing after it, and the indentation of a dash that comes next. */
const BARE_DASH = /^( *(?:- +){0,200})-(?=(?:[ \t]+#.*|[ \t]*)\r?\n(?:[ \t]*(?:#.*)?\r?\n){0,1000}( *)-)/gm

/** YAML that cannot be read. The message quotes nothing, since any word of the text may be a secret. */
export class UnreadableYaml extends Error {
  constructor(
    message: string,
    /** From 0. Missing where the fault is the whole document's. */
    readonly line?: number,
  ) {
    super(message)
  }
}

export interface LoadOptions {
  readonly schema: yaml.Schema
  /** Told of each value's size as it is read, with aliases written out. It throws to end the reading. */
  spend(bytes: number): void
  /** May replace each scalar as it is read. */
  onScalar?(state: yaml.State): void
  /** Told of each map, with its line from 0 and how deep it lies. */
  onMap?(map: unknown, line: number, level: number): void
}

interface Extent {
  bytes: number
  levels: number
}

/** A `spend` for text that may expand to so much. */
export function upTo(mostBytes: number): LoadOptions['spend'] {
  let left = mostBytes
  return (bytes) => {
    left -= bytes
    if (left < 0)
      throw new UnreadableYaml(
        `the document expands to more than ${mostBytes / 2 ** 20} MiB, which is the limit`,
      )
  }
}

/**
 * After a list's empty last item, such as a variable without a value leaves, js-yaml takes the next item
 * of the outer list for the inner one's. So those items get a word, which is taken out as it is read.
 */
function fillEmptyItems(text: string): string {
  return text.replace(BARE_DASH, (whole, before: string, next: string) =>
    next.length < before.length ? `${whole} ${EMPTY_ITEM}` : whole,
  )
}

/** Measures during the parse, since the parser itself writes out an alias that is used as a key. */
function measuring({spend, onMap, onScalar}: LoadOptions): NonNullable<yaml.LoadOptions['listener']> {
  const open: (Extent & {line: number; last?: unknown})[] = []
  const anchored = new Map<unknown, Extent>()
  return (event, state) => {
    if (event === 'open') {
      open.push({bytes: 0, levels: 0, line: state.line})
      return
    }
    const node = open.pop()
    if (typeof state.result === 'string' && state.result.includes(EMPTY_ITEM))
      state.result = state.result === EMPTY_ITEM ? null : state.result.replaceAll(` ${EMPTY_ITEM}`, '')
    if (state.kind === 'scalar') onScalar?.(state)
    const {result, kind} = state
    if (!node) return
    // The parser reads a value as a key first, and closes it twice if no colon follows.
    if (node.bytes === 0 || node.last !== result) {
      const isCollection = kind === 'mapping' || kind === 'sequence'
      const aliased = isCollection ? undefined : anchored.get(result)
      const isCycle = !kind && !aliased && (Array.isArray(result) || result?.constructor === Object)
      const bytes = aliased?.bytes ?? BYTES_PER_VALUE + (typeof result === 'string' ? result.length : 0)
      node.bytes += bytes
      node.levels = aliased?.levels ?? node.levels + Number(isCollection)
      if (isCycle || node.levels > MOST_LEVELS) throw new UnreadableYaml(`the document ${TOO_DEEP}`)
      spend(bytes)
      if (kind === 'mapping') onMap?.(result, node.line, open.length)
    }
    if ('anchor' in state && state.anchor !== null && node.levels > 0) anchored.set(result, node)
    const parent = open.at(-1)
    if (!parent) return
    parent.bytes += node.bytes
    parent.levels = Math.max(parent.levels, node.levels)
    parent.last = result
  }
}

/** What a copy from a web page or a chat brings along. The parser stumbles over it, or over the next line. */
const PASTED: readonly [RegExp, string][] = [
  [/^```/, 'a Markdown fence; remove it'],
  [/^[ -]*\u00a0|:\u00a0/, 'a no-break space; type a plain one'],
  [/^\s*\/\//, 'a // comment, which neither JSON nor YAML has'],
]

function pastedFault(text: string, line: number): UnreadableYaml | undefined {
  const lines = text.split('\n', line + 1)
  for (const at of [line - 1, line]) {
    const cause = PASTED.find(([pattern]) => pattern.test(lines[at] ?? ''))?.[1]
    if (cause) return new UnreadableYaml(`broken YAML: ${cause}`, at)
  }
  return undefined
}

/** Every document of a text, within limits on size and depth. The last of two equal keys wins. */
export function loadYaml(text: string, options: LoadOptions): unknown[] {
  const settings = {
    schema: options.schema,
    json: true,
    maxDepth: MOST_LEVELS + 2,
    listener: measuring(options),
  }
  try {
    return yaml.loadAll(fillEmptyItems(text), null, settings)
  } catch (error) {
    if (!(error instanceof yaml.YAMLException)) throw error
    const pasted = pastedFault(text, error.mark?.line ?? 0)
    if (pasted) throw pasted
    // The library's own message shows the lines around the fault, and some reasons quote a word.
    const reason = error.reason.replace(/ (?:"|!<).*|: .*/s, '')
    throw new UnreadableYaml(
      reason.includes('maxDepth') ? `the document ${TOO_DEEP}` : `broken YAML: ${reason}`,
      error.mark?.line,
    )
  }
}
