import stringWidth from 'string-width'

// Control characters, and the marks that reorder the text around them.
const UNSAFE = /[\p{Cc}\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/gu

const ESCAPE = '\u001b'
const PIECES = new RegExp(`${ESCAPE}\\[[\\d;]*m|[^]`, 'gu')
const COLOURS = new RegExp(`${ESCAPE}\\[[\\d;]*m`, 'g')
const RESET = `${ESCAPE}[0m`
const PLAIN_ASCII = /^[ -~]*$/
const characterWidths = new Map<string, number>()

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

function pieceWidth(piece: string): number {
  if (piece.startsWith(ESCAPE)) return 0
  const width = characterWidths.get(piece) ?? widthOf(piece)
  characterWidths.set(piece, width)
  return width
}

export function unpainted(text: string): string {
  return text.replace(COLOURS, '')
}

/** Like `widthOf`, for text with colours, and quick enough for every frame. */
export function measure(text: string): number {
  if (PLAIN_ASCII.test(text)) return text.length
  let width = 0
  for (const [piece] of text.matchAll(PIECES)) width += pieceWidth(piece)
  return width
}

/** Ends a line within a width, and reads no further into it than that. */
export function truncate(text: string, width: number): string {
  if (text.length <= width && PLAIN_ASCII.test(text)) return text
  let used = 0
  let end = 0
  for (const {0: piece, index} of text.matchAll(PIECES)) {
    if (used < width) end = index
    used += pieceWidth(piece)
    if (used <= width) continue
    const kept = text.slice(0, end)
    return width < 1 ? '' : `${kept}…${kept.includes(ESCAPE) ? RESET : ''}`
  }
  return text
}

/** Breaks a line with colours so that none of it is lost: at a space where there is one, and under its own indent. */
export function fold(text: string, width: number): string[] {
  if (text.length <= width && PLAIN_ASCII.test(text)) return [text]
  const indent = ' '.repeat(Math.min(unpainted(text).search(/[^ ]|$/), Math.floor(width / 2)))
  const lines: string[] = []
  let line = ''
  let used = 0
  let afterSpace = 0
  for (const [piece] of text.matchAll(PIECES)) {
    const size = pieceWidth(piece)
    if (used + size > width && used > indent.length) {
      const done = afterSpace > 0 ? line.slice(0, afterSpace) : line
      // No more than a colour and a weight are ever in force.
      const colours = done.match(COLOURS)?.slice(-2).join('') ?? ''
      lines.push(colours ? done + RESET : done)
      line = indent + colours + line.slice(done.length)
      used = measure(line)
      afterSpace = 0
    }
    line += piece
    used += size
    if (piece === ' ' && used > width * 0.7) afterSpace = line.length
  }
  return [...lines, line]
}

/** Breaks text without colours at spaces. A word that is too long gets a line of its own, or is broken too. */
export function wrap(text: string, columns: number, {breaksWords = false} = {}): string[] {
  // Measuring wide characters is slow, and a long message repeats its words and letters.
  const widths = new Map<string, number>()
  const sizeOf = (piece: string): number => {
    const width = widths.get(piece) ?? widthOf(piece)
    widths.set(piece, width)
    return width
  }
  const lines: string[] = []
  let line = ''
  let used = 0
  const add = (piece: string, gap: string): void => {
    if (used > 0 && used + gap.length + sizeOf(piece) > columns) {
      lines.push(line)
      line = ''
      used = 0
    }
    const lead = used > 0 ? gap : ''
    line += lead + piece
    used += lead.length + sizeOf(piece)
  }
  for (const word of text.split(' ')) {
    if (!breaksWords || (word.length <= columns && sizeOf(word) <= columns)) add(word, ' ')
    else for (const [at, character] of [...word].entries()) add(character, at === 0 ? ' ' : '')
  }
  return [...lines, line]
}
