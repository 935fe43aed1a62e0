import {isRecord} from '../object.js'
import {type LoadOptions, loadYaml, UnreadableYaml} from './load.js'
import {KUBECTL_SCHEMA, MERGE_KEY} from './schema.js'

/** The line, from 0, of each map near the top of its document. */
export type Lines = Map<unknown, number>

/** Deep enough for the items of Lists within Lists. */
const LEVELS_WITH_LINES = 8

/** Starts a key that has been numbered, so that it keeps its place among the merges even if it is given twice. */
const NUMBERED = /^\0key\d+ /
const COLON = /[ \t]*:/y

function watchingKeys(): LoadOptions['onScalar'] {
  let sinceMerge = 0
  return (state) => {
    const {result} = state
    const isMerge = typeof result === 'string' && result.startsWith(MERGE_KEY)
    if (isMerge) sinceMerge++
    if (isMerge || (result !== null && sinceMerge === 0)) return
    COLON.lastIndex = state.position
    if (!COLON.test(state.input)) return
    if (result === null) throw new UnreadableYaml('a key is null; put it in quotes', state.line)
    state.result = `\0key${sinceMerge++} ${result}`
  }
}

function setField(record: Record<string, unknown>, key: string, value: unknown): void {
  if (key !== '__proto__') record[key] = value
  else Object.defineProperty(record, key, {value, enumerable: true, writable: true, configurable: true})
}

/** A copy in which aliases share nothing and merges are carried out. */
function expand(value: unknown, lines?: Lines): unknown {
  if (typeof value === 'string') return value.startsWith(MERGE_KEY) ? '<<' : value
  if (Number.isNaN(value))
    throw new UnreadableYaml('the document holds .inf or .nan, which JSON cannot carry')
  if (typeof value !== 'object' || value === null) return value
  if (Array.isArray(value)) return value.map((item) => expand(item, lines))
  const copy: Record<string, unknown> = {}
  // A provider has 20,000 keys, and a list of entries would cost several times as much.
  for (const key in value) {
    const field = expand(Reflect.get(value, key), lines)
    if (key === '[object Object]')
      throw new UnreadableYaml('a key is a map, as an unfilled {{ template }} would be')
    if (key[0] !== '\0') setField(copy, key, field)
    else if (!key.startsWith(MERGE_KEY)) setField(copy, key.replace(NUMBERED, ''), field)
    else {
      for (const merged of [field].flat().reverse()) {
        if (!isRecord(merged)) throw new UnreadableYaml('`<<` needs a map or a list of maps')
        for (const entry of Object.entries(merged)) setField(copy, ...entry)
      }
    }
  }
  const line = lines?.get(value)
  if (line !== undefined) lines?.set(copy, line)
  return copy
}

/** The documents of a text that are not empty, with the values that kubectl would read. */
export function readAsKubectl(text: string, spend: LoadOptions['spend'], lines?: Lines): unknown[] {
  const onMap: LoadOptions['onMap'] = (map, line, level) => {
    if (level < LEVELS_WITH_LINES) lines?.set(map, line)
  }
  return loadYaml(text, {schema: KUBECTL_SCHEMA, spend, onMap, onScalar: watchingKeys()})
    .filter((document) => document !== null && document !== undefined)
    .map((document) => expand(document, lines))
}
