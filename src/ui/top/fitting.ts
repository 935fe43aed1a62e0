import {widthOf} from '../terminal-text.js'

// The shared helpers suit a line that is printed once. These measure every frame, and text with colours in it.

const ESCAPE = '\u001b'
const PIECES = new RegExp(`${ESCAPE}\\[[\\d;]*m|[^]`, 'gu')
const COLOURS = new RegExp(`${ESCAPE}\\[[\\d;]*m`, 'g')
const RESET = `${ESCAPE}[0m`
const PLAIN_ASCII = /^[ -~]*$/
const characterWidths = new Map<string, number>()

function pieceWidth(piece: string): number {
  if (piece.startsWith(ESCAPE)) return 0
  const width = characterWidths.get(piece) ?? widthOf(piece)
  characterWidths.set(piece, width)
  return width
}

export function unpainted(text: string): string {
  return text.replace(COLOURS, '')
}

export function measure(text: string): number {
  if (PLAIN_ASCII.test(text)) return text.length
  let width = 0
  for (const [piece] of text.matchAll(PIECES)) width += pieceWidth(piece)
  return width
}

/** Ends a line within a width, and reads no further into it than that. */
export function cut(text: string, width: number): string {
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

/** Breaks a line so that none of it is lost: at a space where there is one, and under its own indent. */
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
