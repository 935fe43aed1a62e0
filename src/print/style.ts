/** What a piece of text means. Everything must read as well without its colour. */
export type Tone = 'good' | 'warn' | 'bad' | 'accent' | 'dim' | 'strong'

export type Paint = (tone: Tone | undefined, text: string) => string

const CODES: Readonly<Record<Tone, readonly [on: number, off: number]>> = {
  good: [32, 39],
  warn: [33, 39],
  bad: [31, 39],
  accent: [36, 39],
  dim: [2, 22],
  strong: [1, 22],
}

export const plain: Paint = (_, text) => text

export const coloured: Paint = (tone, text) =>
  tone && text ? `\u001b[${CODES[tone][0]}m${text}\u001b[${CODES[tone][1]}m` : text
