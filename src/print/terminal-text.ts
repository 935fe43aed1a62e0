import cliTruncate from 'cli-truncate'
import stringWidth from 'string-width'
import wrapAnsi from 'wrap-ansi'

// Control characters, and the marks that reorder the text around them.
const UNSAFE = /[\p{Cc}\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/gu

const PLAIN_ASCII = /^[ -~]*$/
/** About a screenful. */
const LONGEST_MESSAGE = 2000

/** Text from a cluster or a user, on one line and unable to steer a terminal. */
export function oneLine(text: string): string {
  return text.replace(/[ \t]*[\r\n\t][ \t\r\n]*/g, ' ').replace(UNSAFE, '�')
}

/** The same, keeping line breaks. */
export function safeLines(text: string): string {
  return text.split(/\r?\n/).map(oneLine).join('\n')
}

/** JSON leaves some characters raw that a terminal acts on. Their escapes mean the same to a parser. */
export function escapeUnsafe(json: string): string {
  return json.replace(UNSAFE, (mark) =>
    mark === '\n' ? mark : `\\u${mark.charCodeAt(0).toString(16).padStart(4, '0')}`,
  )
}

export function widthOf(text: string): number {
  return PLAIN_ASCII.test(text) ? text.length : stringWidth(text)
}

/** A controller may report a megabyte. Only JSON and YAML carry all of it. */
export function abridged(text: string): string {
  if (text.length <= LONGEST_MESSAGE) return text
  const kept = text.slice(0, LONGEST_MESSAGE).replace(/\p{Surrogate}$/u, '')
  return `${kept}… (${text.length - kept.length} more characters in -o json)`
}

/** Cuts a line down to a width. */
export function truncate(text: string, width: number, position: 'end' | 'middle' = 'end'): string {
  if (text.length <= width && PLAIN_ASCII.test(text)) return text
  const cut = cliTruncate(text, width, {position})
  // The library keeps a wide character of which only half fits.
  return widthOf(cut) > width ? truncate(text, width - 1, position) : cut
}

/** Breaks text at spaces. A word that is too long gets a line of its own, or is broken too. */
export function wrap(text: string, columns: number, {breaksWords = false} = {}): string[] {
  return widthOf(text) <= columns ? [text] : wrapAnsi(text, columns, {hard: breaksWords}).split('\n')
}
