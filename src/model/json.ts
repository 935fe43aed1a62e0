/** What an API server itself refuses to parse, so nothing that it stores is deeper. */
const MOST_LEVELS_READ = 10_000
/** More than a manifest may have, and far fewer than would overflow the stack of code that recurses. */
const MOST_LEVELS_KEPT = 256
export const CUT_BRANCH = `(nested more than ${MOST_LEVELS_KEPT} levels deep)`

const [QUOTE, COMMA, BACKSLASH] = [0x22, 0x2c, 0x5c]
/** With the bit 0x20 set, `[` and `]` are `{` and `}`. */
const [OPENING, CLOSING] = [0x7b, 0x7d]

/** The message says what the text does: `nests more than …`. */
export class ExcessiveJson extends Error {}

/** Counts the signs within strings too, and so takes a tenth of the time of `refuseExcess`. */
function mayExceed(text: string, mostValues: number): boolean {
  if (text.length <= mostValues) return false
  let left = mostValues
  for (const sign of ',{[')
    for (let at = text.indexOf(sign); at >= 0 && left >= 0; at = text.indexOf(sign, at + 1)) left--
  return left < 0
}

/** Counts without building anything, since a few bytes of JSON can take twenty times the memory. */
function refuseExcess(text: string, mostValues: number): void {
  let [depth, deepest, values] = [0, 0, 0]
  for (let at = 0; at < text.length; at++) {
    const code = text.charCodeAt(at)
    if (code === QUOTE) {
      for (at++; at < text.length; at++) {
        const inner = text.charCodeAt(at)
        if (inner === QUOTE) break
        if (inner === BACKSLASH) at++
      }
    } else if (code === COMMA) values++
    else if ((code | 0x20) === CLOSING) depth--
    else if ((code | 0x20) === OPENING) {
      values++
      if (++depth > deepest) deepest = depth
    }
  }
  if (deepest > MOST_LEVELS_READ) throw new ExcessiveJson(`nests more than ${MOST_LEVELS_READ} levels deep`)
  if (values > mostValues) throw new ExcessiveJson(`holds more than ${mostValues / 1e6} million values`)
}

function isTooDeep(value: object, level: number): boolean {
  if (level > MOST_LEVELS_KEPT) return true
  if (Array.isArray(value)) {
    for (const item of value) if (typeof item === 'object' && item && isTooDeep(item, level + 1)) return true
    return false
  }
  // Every reply passes here, and `Object.values` would cost several times as much.
  for (const key in value) {
    const field = (value as Record<string, unknown>)[key]
    if (typeof field === 'object' && field && isTooDeep(field, level + 1)) return true
  }
  return false
}

function cut(value: unknown, level: number): unknown {
  if (typeof value !== 'object' || value === null) return value
  if (level > MOST_LEVELS_KEPT) return CUT_BRANCH
  if (Array.isArray(value)) return value.map((item) => cut(item, level + 1))
  return Object.fromEntries(Object.entries(value).map(([key, field]) => [key, cut(field, level + 1)]))
}

/**
 * JSON that somebody else wrote, or nothing where it is no JSON: the parser's own message would quote
 * the text, which may hold a secret. A branch that is too deep is cut rather than refused, or one
 * tenant's object would hide the whole list from everybody.
 */
export function parseJson(text: string, mostValues = 8e6): unknown {
  if (mayExceed(text, mostValues)) refuseExcess(text, mostValues)
  let value: unknown
  try {
    value = JSON.parse(text)
  } catch {
    return undefined
  }
  if (typeof value !== 'object' || value === null || !isTooDeep(value, 1)) return value
  refuseExcess(text, mostValues)
  return cut(value, 1)
}
