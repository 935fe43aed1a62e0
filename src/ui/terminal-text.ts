import stringWidth from 'string-width'

// Control characters, and the marks that reorder the text around them.
const UNSAFE = /[\p{Cc}\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/gu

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
  return /^[ -~]*$/.test(text) ? text.length : stringWidth(text)
}

/** Cuts text without colours to a number of columns. Very long text is cut before it is measured. */
export function truncate(text: string, columns: number): string {
  const start = text.slice(0, columns * 4)
  if (start === text && widthOf(text) <= columns) return text
  let kept = ''
  let used = 0
  for (const character of start) {
    used += widthOf(character)
    if (used >= columns) break
    kept += character
  }
  return columns > 0 ? `${kept}…` : ''
}

/** Breaks text without colours at spaces. A word that is too long gets a line of its own. */
export function wrap(text: string, columns: number): string[] {
  const lines: string[] = []
  for (const word of text.split(' ')) {
    const last = lines.at(-1)
    if (last !== undefined && widthOf(last) + 1 + widthOf(word) <= columns)
      lines[lines.length - 1] = `${last} ${word}`
    else lines.push(word)
  }
  return lines
}
