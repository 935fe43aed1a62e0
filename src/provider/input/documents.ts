import yaml from 'js-yaml'
import {isRecord} from '../../model/object.js'
import {
  type Allowance,
  type Faults,
  lineBreaksIn,
  MOST_LEVELS,
  type Origin,
  originText,
  type SourceText,
  TOO_DEEP,
} from './faults.js'
import {KUBECTL_SCHEMA, MERGE_KEY} from './yaml-schema.js'

export interface Document {
  readonly value: unknown
  readonly origin: Origin
}

export interface ParseContext {
  readonly faults: Faults
  readonly allowance: Allowance
  readonly notices: string[]
  /** The line that the user sees, where substitution has moved it. */
  originalLine?(line: number): number
}

/** What a value costs beside its text, so that a flood of empty values meets the limit too. */
const BYTES_PER_VALUE = 16
const CONTENT = /^[ \t]*[^\s#%]/m

class Unreadable extends Error {}

/** Cuts at the `---` lines, so that a broken document does not hide the faults of the next. */
function splitYaml(text: string): string[] {
  // Files that were joined with `cat` keep their byte-order marks.
  return text.replaceAll('\n\ufeff', '\n').split(/(?<=\n)(?=---(?:\s|$))/)
}

/** Cuts `{…}{…}`, as jq prints it. Text that only starts like JSON stays whole. */
function splitJson(text: string): string[] {
  if (!/^\s*\{\s*"/.test(text)) return [text]
  const parts: string[] = []
  const nextObject = /\s*\{/y
  let [start, depth, isInString] = [0, 0, false]
  for (let at = 0; at < text.length; at++) {
    const character = text[at]
    if (character === '"') isInString = !isInString
    else if (isInString) at += character === '\\' ? 1 : 0
    else if (character === '{') depth++
    else if (character === '}' && --depth === 0) {
      nextObject.lastIndex = at + 1
      if (!nextObject.test(text)) break
      parts.push(text.slice(start, at + 1))
      start = at + 1
    }
  }
  return [...parts, text.slice(start)]
}

/** The size with every alias written out. Each anchor is measured once, so a bomb is refused at once. */
function measure(value: unknown, level: number, known: Map<object, number>): number {
  if (typeof value !== 'object' || value === null)
    return BYTES_PER_VALUE + (typeof value === 'string' ? value.length : 0)
  if (level > MOST_LEVELS) throw new Unreadable(`the document ${TOO_DEEP}`)
  let size = known.get(value)
  if (size === undefined) {
    size = BYTES_PER_VALUE
    for (const [key, field] of Object.entries(value)) size += key.length + measure(field, level + 1, known)
    known.set(value, size)
  }
  return size
}

/** A copy in which aliases share nothing and merges are carried out. */
function expand(value: unknown, level: number, lines: Map<unknown, number>): unknown {
  if (typeof value === 'string') return value.startsWith(MERGE_KEY) ? '<<' : value
  if (Number.isNaN(value)) throw new Unreadable('the document holds .inf or .nan, which JSON cannot carry')
  if (typeof value !== 'object' || value === null) return value
  if (level > MOST_LEVELS) throw new Unreadable(`the document ${TOO_DEEP}`)
  if (Array.isArray(value)) return value.map((item) => expand(item, level + 1, lines))
  const fields: [string, unknown][] = []
  for (const [key, raw] of Object.entries(value)) {
    const field = expand(raw, level + 1, lines)
    if (key === '[object Object]')
      throw new Unreadable('a key is a map, as an unfilled {{ template }} would be')
    if (!key.startsWith(MERGE_KEY)) fields.push([key, field])
    else {
      for (const merged of [field].flat().reverse()) {
        if (!isRecord(merged)) throw new Unreadable('`<<` needs a map or a list of maps')
        for (const entry of Object.entries(merged)) fields.push(entry)
      }
    }
  }
  const copy = Object.fromEntries(fields)
  const line = lines.get(value)
  if (line !== undefined) lines.set(copy, line)
  return copy
}

/** Parses one part, and notes the line of each map that could be an object or an item of a List. */
function load(part: string, lines: Map<unknown, number>): unknown[] {
  const opened: number[] = []
  const listener = (event: yaml.EventType, state: yaml.State): void => {
    if (event === 'open') opened.push(state.line)
    else {
      const line = opened.pop()
      if (line !== undefined && opened.length < 8 && state.kind === 'mapping' && !lines.has(state.result))
        lines.set(state.result, line)
    }
  }
  // `json` lets the last of two equal keys win.
  const options = {schema: KUBECTL_SCHEMA, json: true, maxDepth: MOST_LEVELS + 2, listener}
  return yaml.loadAll(part, null, options)
}

/** The library's own message shows the lines around the fault, and some reasons quote a word. Either may be a secret. */
export function yamlFault({reason}: yaml.YAMLException): string {
  if (reason.includes('maxDepth')) return `the document ${TOO_DEEP}`
  return `broken YAML: ${reason.replace(/ (?:"|!<).*|: .*/s, '')}`
}

function isList(value: unknown): value is {kind: string; apiVersion?: unknown; items: unknown[] | null} {
  if (!isRecord(value) || typeof value.kind !== 'string' || !value.kind.endsWith('List')) return false
  return Array.isArray(value.items) || value.items === null
}

/** The items of a List, or the value itself. As the server prints them, a `SecretList`'s items name no kind. */
function* unlisted(value: unknown, line: number, lines: Map<unknown, number>): Generator<[unknown, number]> {
  if (!isList(value)) {
    yield [value, line]
    return
  }
  const implied = value.kind === 'List' ? {} : {apiVersion: value.apiVersion, kind: value.kind.slice(0, -4)}
  for (const item of value.items ?? [])
    yield* unlisted(isRecord(item) ? {...implied, ...item} : item, lines.get(item) ?? line, lines)
}

/** Every document of a YAML or JSON text, with Lists unpacked. */
export function parseDocuments({name, text}: SourceText, context: ParseContext): Document[] {
  const {faults, allowance, notices, originalLine = (line) => line} = context
  const documents: Document[] = []
  let firstLine = 1
  for (const part of splitYaml(text).flatMap(splitJson)) {
    const originAt = (line: number): Origin => ({source: name, line: originalLine(firstLine + line)})
    const content = part.replace(/^---/, '').search(CONTENT)
    const start = lineBreaksIn(part.replace(/^---/, '').slice(0, Math.max(0, content)))
    if ((part.match(/^kind:/gm)?.length ?? 0) > 1)
      notices.push(
        `${originText(originAt(start))}: this document has more than one kind, and the last wins. Is a --- missing?`,
      )
    try {
      const lines = new Map<unknown, number>()
      for (const raw of content < 0 ? [] : load(part, lines)) {
        if (raw === null || raw === undefined) continue
        allowance.spend(measure(raw, 1, new Map()), originAt(start))
        for (const [value, line] of unlisted(expand(raw, 1, lines), start, lines))
          documents.push({value, origin: originAt(line)})
      }
    } catch (error) {
      if (error instanceof Unreadable) faults.add(originAt(start), error.message)
      else if (!(error instanceof yaml.YAMLException)) throw error
      else faults.add(originAt(Math.min(error.mark.line, lineBreaksIn(part.trimEnd()))), yamlFault(error))
    }
    firstLine += lineBreaksIn(part)
  }
  return documents
}
