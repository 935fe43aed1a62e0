import type {FieldPath} from '../../model/fields.js'
import {isRecord} from '../../model/object.js'
import {lineBreaksIn} from '../../model/text.js'
import {fieldLinesOf} from '../../model/yaml/field-lines.js'
import {type Lines, readAsKubectl} from '../../model/yaml/kubectl.js'
import {UnreadableYaml} from '../../model/yaml/load.js'
import {splitYaml} from '../../model/yaml/split.js'
import {type Allowance, type Faults, type Origin, originText, type SourceText} from './faults.js'

export interface Document {
  readonly value: unknown
  readonly origin: Origin
  /** The line of a field, or of the nearest around it that is written. */
  lineOf?(path: FieldPath): number | undefined
}

export interface ParseContext {
  readonly faults: Faults
  readonly allowance: Allowance
  readonly notices: string[]
  /** The line that the user sees, where substitution has moved it. */
  originalLine?(line: number): number
}

/** What a document costs beside its values, so that a flood of empty ones meets the limit too. */
const BYTES_PER_DOCUMENT = 256
const CONTENT = /^[ \t]*[^\s#%]/m

function isList(value: unknown): value is {kind: string; apiVersion?: unknown; items: unknown[] | null} {
  if (!isRecord(value) || typeof value.kind !== 'string' || !value.kind.endsWith('List')) return false
  return Array.isArray(value.items) || value.items === null
}

/** The items of a List, or the value itself. As the server prints them, a `SecretList`'s items name no kind. */
function* unlisted(
  value: unknown,
  line: number,
  lines: Lines,
  path: FieldPath,
): Generator<[unknown, number, FieldPath]> {
  if (!isList(value)) {
    yield [value, line, path]
    return
  }
  const implied = value.kind === 'List' ? {} : {apiVersion: value.apiVersion, kind: value.kind.slice(0, -4)}
  for (const [at, item] of (value.items ?? []).entries()) {
    const object = isRecord(item) ? {...implied, ...item} : item
    yield* unlisted(object, lines.get(item) ?? line, lines, [...path, 'items', at])
  }
}

/** Every document of a YAML or JSON text, with Lists unpacked. Each is parsed when it is asked for. */
export function* parseDocuments({name, text}: SourceText, context: ParseContext): Generator<Document> {
  const {faults, allowance, notices, originalLine = (line) => line} = context
  let firstLine = 1
  for (const part of splitYaml(text)) {
    const top = firstLine
    const originAt = (line: number): Origin => ({source: name, line: originalLine(top + line)})
    const content = part.replace(/^---/, '').search(CONTENT)
    const start = lineBreaksIn(part.replace(/^---/, '').slice(0, Math.max(0, content)))
    if (`\n${part}`.split('\nkind:', 3).length > 2)
      notices.push(
        `${originText(originAt(start))}: this document has more than one kind, and the last wins. Is a --- missing?`,
      )
    const origin = originAt(start)
    allowance.spend(BYTES_PER_DOCUMENT, origin)
    try {
      const lines: Lines = new Map()
      const wholes = content < 0 ? [] : readAsKubectl(part, (bytes) => allowance.spend(bytes, origin), lines)
      const findLine = fieldLinesOf(part)
      for (const [at, whole] of wholes.entries())
        for (const [value, line, within] of unlisted(whole, start, lines, [at])) {
          const lineOf = (path: FieldPath) => originAt(findLine([...within, ...path]) ?? line).line
          yield {value, origin: originAt(line), lineOf}
        }
    } catch (error) {
      if (!(error instanceof UnreadableYaml)) throw error
      faults.add(originAt(Math.min(error.line ?? start, lineBreaksIn(part.trimEnd()))), error.message)
    }
    firstLine += lineBreaksIn(part)
  }
}
