import type {FieldChange} from '../model/field-diff.js'
import {isRecord} from '../model/object.js'
import type {Paint} from './style.js'
import {abridged, oneLine, truncate, widthOf} from './terminal-text.js'

export interface ChangeLayout {
  readonly paint: Paint
  /** Values are cut so that each line fits this many columns. Without it they are whole. */
  readonly width?: number
}

const NARROWEST_VALUE = 24
const MOST_PARTS_WHEN_CUT = 12

/** Like YAML's flow style: quotes only where text could be taken for something else. */
function valueText(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(valueText).join(', ')}]`
  if (isRecord(value)) {
    const fields = Object.entries(value).map(([name, field]) => `${name}: ${valueText(field)}`)
    return `{${fields.join(', ')}}`
  }
  if (typeof value !== 'string') return String(value)
  const isPlain =
    /^[\w*/][^\s,]*$|^\*\*\* \(changed\)$/.test(value) && !/^(true|false|null|[\d.]+)$/.test(value)
  return isPlain ? value : JSON.stringify(value)
}

/** The lines of a text or the items of a list, where it reads better by its parts. */
function partsOf(value: unknown): string[] | undefined {
  if (Array.isArray(value)) return value.map(valueText)
  return typeof value === 'string' && value.trimEnd().includes('\n') ? value.split('\n') : undefined
}

function without(parts: readonly string[], others: readonly string[]): string[] {
  const left = new Map<string, number>()
  for (const other of others) left.set(other, (left.get(other) ?? 0) + 1)
  return parts.filter((part) => {
    const count = left.get(part) ?? 0
    left.set(part, count - 1)
    return count <= 0
  })
}

function changeLines({path, from, to}: FieldChange, {paint, width}: ChangeLayout): string[] {
  const name = oneLine(path)
  const fit = (text: string, used: number): string =>
    width === undefined
      ? oneLine(text)
      : truncate(oneLine(abridged(text)), Math.max(NARROWEST_VALUE, width - used))
  const used = widthOf(name) + 4
  if (from === null) return [`${paint('good', '+')} ${name}: ${paint('good', fit(valueText(to), used))}`]
  if (to === null) return [`${paint('bad', '-')} ${name}: ${paint('bad', fit(valueText(from), used))}`]

  const heading = `${paint('warn', '~')} ${name}:`
  const [oldParts, newParts] = [partsOf(from), partsOf(to)]
  let gone = oldParts && newParts ? without(oldParts, newParts) : []
  let come = oldParts && newParts ? without(newParts, oldParts) : []
  if (gone.length + come.length === 0) {
    const [old, current] = [oneLine(valueText(from)), oneLine(valueText(to))]
    if (width === undefined || used + widthOf(old) + 3 + widthOf(current) <= width)
      return [`${heading} ${paint('bad', old)} → ${paint('good', current)}`]
    gone = [old]
    come = [current]
  }
  const listed = (parts: readonly string[], sign: string, tone: 'bad' | 'good'): string[] => {
    const shown = width === undefined ? parts : parts.slice(0, MOST_PARTS_WHEN_CUT)
    const lines = shown.map((part) => `    ${paint(tone, `${sign} ${fit(part, 6)}`)}`)
    const more = parts.length - shown.length
    return more > 0 ? [...lines, `    ${paint('dim', `${sign} and ${more} more`)}`] : lines
  }
  return [heading, ...listed(gone, '-', 'bad'), ...listed(come, '+', 'good')]
}

/** Lines that are safe for a terminal: `+ path: new`, `- path: old` and `~ path: old → new`. */
export function renderChanges(changes: readonly FieldChange[], layout: ChangeLayout): string[] {
  return changes.flatMap((change) => changeLines(change, layout))
}
