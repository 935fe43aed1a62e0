import yaml from 'js-yaml'
import type {FieldPath} from '../fields.js'
import {MOST_LEVELS} from './load.js'

/** The line, from 0, of a field, or of the nearest around it that is written. The path starts with the document's number. */
export type LineFinder = (path: FieldPath) => number | undefined

interface Parsed {
  readonly line: number
  /** Its keys or items, as they are read. */
  readonly keys: Map<string, number>
  readonly items: number[]
}

const COLON = /[ \t]*:/y

function parse(text: string): {documents: unknown[]; lines: Map<unknown, Parsed>} {
  const lines = new Map<unknown, Parsed>()
  const open: Parsed[] = []
  const listener = (event: yaml.EventType, {line, kind, result, input, position}: yaml.State): void => {
    if (event === 'open') return void open.push({line, keys: new Map(), items: []})
    const [node, parent] = [open.pop(), open.at(-1)]
    if (!node) return
    // The parser tries a value as a key first, and then closes it twice. The inner one has its parts.
    if ((kind === 'mapping' || kind === 'sequence') && !lines.has(result)) lines.set(result, node)
    COLON.lastIndex = position
    if (kind === 'scalar' && COLON.test(input)) parent?.keys.set(String(result), line)
    parent?.items.push(node.line)
  }
  const settings = {json: true, maxDepth: MOST_LEVELS + 2, listener}
  try {
    return {documents: yaml.loadAll(text, null, settings).filter((one) => (one ?? null) !== null), lines}
  } catch (error) {
    if (!(error instanceof yaml.YAMLException)) throw error
    return {documents: [], lines}
  }
}

/** For a text that `loadYaml` has accepted. It is parsed again only when a line is asked for. */
export function fieldLinesOf(text: string): LineFinder {
  let parsed: ReturnType<typeof parse> | undefined
  return (path) => {
    parsed ??= parse(text)
    let holder: unknown = parsed.documents
    let line: number | undefined
    for (const step of path) {
      if (typeof holder !== 'object' || holder === null || !Object.hasOwn(holder, step)) break
      const {keys, items = []} = parsed.lines.get(holder) ?? {}
      const isCounted = Array.isArray(holder) && items.length === holder.length
      line = (isCounted ? items[Number(step)] : keys?.get(String(step))) ?? line
      holder = Reflect.get(holder, step)
    }
    return line
  }
}
