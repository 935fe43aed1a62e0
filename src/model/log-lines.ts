// Where a log's bytes become text that is safe to show and to store.
import {stripVTControlCharacters} from 'node:util'
import {LineSplitter} from './lines.js'
import {HIDDEN, maskText} from './secret-text.js'

export interface LogLine {
  /** RFC 3339, as the kubelet stamped it. Not every dump has it. */
  readonly time?: string
  readonly text: string
}

/** As much of a log's end as a diagnosis reads. */
export const TAIL = {lines: 500, bytes: 256 * 1024} as const

const LONGEST_LINE_BYTES = 64 * 1024
const LINE_BREAK = Buffer.from('\n')
const STAMP = /^(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d{1,9})?(?:Z|[+-]\d\d:\d\d))(?: |$)/
/** Control characters but the tab, and the marks that reorder the text around them. */
const CONTROL = /[^\P{Cc}\t]|[\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/gu

/** The tokens of kubeadm and Talos, and those of k3s and RKE2. */
const JOIN_TOKEN = /(?<![a-z\d])[a-z\d]{6}\.[a-z\d]{16}(?![a-z\d])|\bK10[\da-f]{64}::\S+/g
/** A whole row of a PEM or OpenSSH key. A tail may begin below the key's heading. */
const KEY_ROW = /(?<=^|[:\]+] |\s\s)(?=\S*[A-Z])(?=\S*[a-z])[A-Za-z\d+/]{64,76}={0,2}$/
/** Lines that announce secrets, and how each of those ends the lines that follow. */
const ANNOUNCED: readonly (readonly [heading: RegExp, secret: RegExp])[] = [
  [new RegExp(`BEGIN [A-Z\\d ]*PRIVATE KEY|${KEY_ROW.source}`), /(?<!\S)[A-Za-z\d+/]+={0,2}$/],
  [/Using certificate key:$/, /(?<!\S)[\da-f]{32,}$/],
  [/Set the following 'random' passwords/, /(?<=(?:^|\s)[\w.-]+:)\S+$/],
]

/** Takes one log, piece by piece. A secret can span lines, so it must see them in order. */
export class LogDecoder {
  private readonly splitter = new LineSplitter()
  private isSkipping = false
  private awaited?: RegExp

  /** The lines that this chunk completes. */
  take(chunk: Buffer): LogLine[] {
    const start = this.isSkipping ? chunk.indexOf(LINE_BREAK) + 1 : 0
    if (this.isSkipping && start === 0) return []
    const lines = this.splitter.take(chunk.subarray(start))
    this.isSkipping = this.splitter.unfinishedBytes > LONGEST_LINE_BYTES
    if (this.isSkipping) lines.push(...this.splitter.take(LINE_BREAK))
    return lines.map((line) => this.decode(line))
  }

  /** A last line without its line break. */
  end(): LogLine[] {
    return this.splitter.unfinishedBytes > 0 ? this.take(LINE_BREAK) : []
  }

  private decode(line: string): LogLine {
    const [stamp = '', time] = STAMP.exec(line) ?? []
    // Half of a secret would go unrecognised, so a cut falls between words.
    const kept =
      Buffer.byteLength(line) > LONGEST_LINE_BYTES
        ? `${line.slice(0, Math.max(0, line.lastIndexOf(' ', LONGEST_LINE_BYTES)))} …`
        : line
    const pieces = stripVTControlCharacters(kept.slice(stamp.length)).split('\r').filter(Boolean)
    return {time, text: this.masked(pieces.join(' ').replace(CONTROL, '').trimEnd())}
  }

  private masked(text: string): string {
    const rest = this.awaited ? text.replace(this.awaited, HIDDEN) : text
    if (rest === text && text !== '') this.awaited = ANNOUNCED.find(([heading]) => heading.test(text))?.[1]
    return maskText(rest.replace(KEY_ROW, HIDDEN)).replace(JOIN_TOKEN, HIDDEN)
  }
}

export function decodeLog(bytes: Buffer): LogLine[] {
  const decoder = new LogDecoder()
  return [...decoder.take(bytes), ...decoder.end()]
}

/** As `kubectl logs --timestamps` writes it. */
export function stamped({time, text}: LogLine): string {
  return time ? `${time} ${text}` : text
}
