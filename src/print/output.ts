import yaml from 'js-yaml'
import {loginTerminal} from '../kube/login-terminal.js'
import {WarningLog} from '../kube/warnings.js'
import {Failure} from '../model/failure.js'
import {coloured, type Paint, plain, type Tone} from './style.js'
import {type Column, renderTable} from './table.js'
import {abridged, escapeUnsafe, oneLine, safeLines, truncate} from './terminal-text.js'

export const FORMATS = ['table', 'wide', 'json', 'yaml'] as const
export type Format = (typeof FORMATS)[number]

export interface Streams {
  readonly stdin: NodeJS.ReadStream
  readonly stdout: NodeJS.WriteStream
  readonly stderr: NodeJS.WriteStream
  readonly env: NodeJS.ProcessEnv
}

const SPINNER = [...'⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏']
const SPINNER_FRAME_MS = 80
const ERASE_LINE = '\r\u001b[2K'

export function isStructured(format: Format): format is 'json' | 'yaml' {
  return format === 'json' || format === 'yaml'
}

/** Results go to stdout; progress, notices and errors go to stderr. */
export class Output {
  /** For text that goes to stdout. */
  readonly paint: Paint
  private readonly paintAside: Paint
  private status?: {text: () => string; readonly timer: NodeJS.Timeout}
  private isStatusDrawn = false
  private frame = 0
  /** Login plugins that are running. The spinner would erase what they ask. */
  private logins = 0
  private questions: Promise<unknown> = Promise.resolve()
  /** Lines that came while a question was waiting for its answer. */
  private heldBack?: (() => void)[]
  private readonly warnings = new WarningLog((line) => {
    if (this.heldWarnings) this.heldWarnings.push(oneLine(line))
    else this.notice(oneLine(line), 'warn')
  })
  private heldWarnings?: string[]

  constructor(readonly streams: Streams) {
    this.paint = this.isFancy(streams.stdout) ? coloured : plain
    this.paintAside = this.isFancy(streams.stderr) ? coloured : plain
    if (!this.isFancy(streams.stderr)) return
    loginTerminal.subscribe((hasStarted) => {
      this.logins += hasStarted ? 1 : -1
      this.eraseStatus()
    })
  }

  /** The terminal's width, if results go to one. */
  get width(): number | undefined {
    return this.streams.stdout.isTTY ? this.streams.stdout.columns || undefined : undefined
  }

  get canAsk(): boolean {
    return Boolean(this.streams.stdin.isTTY && this.streams.stderr.isTTY)
  }

  /** Prints as it is given: text from a cluster must have gone through `oneLine` or `safeLines`. */
  print(text: string): void {
    this.write(this.streams.stdout, text)
  }

  table<Row>(columns: readonly Column<Row>[], rows: readonly Row[], format: Format): void {
    this.print(renderTable(columns, rows, {paint: this.paint, wide: format === 'wide', width: this.width}))
  }

  document(value: unknown, format: 'json' | 'yaml'): void {
    this.print(format === 'json' ? escapeUnsafe(JSON.stringify(value, null, 2)) : toYaml(value))
  }

  /** One entry of a stream: a line of JSON, or a YAML document. */
  entry(value: unknown, format: 'json' | 'yaml'): void {
    this.print(format === 'json' ? escapeUnsafe(JSON.stringify(value)) : `---\n${toYaml(value)}`)
  }

  notice(text: string, tone?: Tone): void {
    this.write(this.streams.stderr, this.paintAside(tone, safeLines(text)))
  }

  /** A warning about a cluster, which would otherwise come again with every request. */
  warnOnce(text: string): void {
    this.warnings.add(text)
  }

  hasWarned(text: string): boolean {
    return this.warnings.has(text)
  }

  /** For work that takes the whole screen: warnings are shown when it has ended. */
  async holdingWarnings<T>(work: () => Promise<T>): Promise<T> {
    const held: string[] = []
    this.heldWarnings = held
    try {
      return await work()
    } finally {
      this.heldWarnings = undefined
      for (const line of held) this.notice(line, 'warn')
    }
  }

  error(error: Error, withStack = false): void {
    const next = error instanceof Failure ? error.next : 'This is a bug in kubectl capk; -v shows where.'
    const lines = [`${this.paintAside('bad', 'error:')} ${safeLines(error.message)}`]
    if (next) lines.push(safeLines(next))
    if (withStack && error.stack) lines.push(this.paintAside('dim', safeLines(error.stack)))
    this.write(this.streams.stderr, lines.join('\n'))
  }

  /** Shows, on a terminal only, a line that is redrawn on a clock. Without an argument it is removed. */
  progress(text?: string | (() => string)): void {
    clearInterval(this.status?.timer)
    this.status = undefined
    this.eraseStatus()
    if (text === undefined || !this.isFancy(this.streams.stderr)) return
    const timer = setInterval(() => this.drawStatus(), SPINNER_FRAME_MS).unref()
    this.status = {text: typeof text === 'string' ? () => text : text, timer}
  }

  /** Asks one question at a time. Anything but a yes, the end of input included, is a no. */
  confirm(question: string, signal: AbortSignal): Promise<boolean> {
    const answer = this.questions.then(async () => {
      const {createInterface} = await import('node:readline')
      if (signal.aborted || this.streams.stdin.readableEnded) return false
      this.eraseStatus()
      this.heldBack = []
      this.streams.stderr.write(`${this.paintAside('strong', oneLine(question))} [y/N] `)
      // The terminal's own line editing keeps Ctrl-C a signal.
      const lines = createInterface({input: this.streams.stdin, terminal: false, signal})
      const reply = await new Promise<string>((resolve) =>
        lines.once('line', resolve).once('close', () => resolve('')),
      )
      lines.close()
      const held = this.heldBack
      this.heldBack = undefined
      for (const write of held) write()
      return /^y(es)?$/i.test(reply.trim())
    })
    this.questions = answer
    return answer
  }

  private isFancy(stream: NodeJS.WriteStream): boolean {
    const {NO_COLOR, TERM} = this.streams.env
    return Boolean(stream.isTTY) && !NO_COLOR && TERM !== 'dumb'
  }

  private write(stream: NodeJS.WriteStream, text: string): void {
    if (this.heldBack) {
      this.heldBack.push(() => this.write(stream, text))
      return
    }
    this.eraseStatus()
    if (stream.writable) stream.write(`${text}\n`)
  }

  private drawStatus(): void {
    if (!this.status || this.heldBack || this.logins > 0) return
    const {stderr} = this.streams
    const text = truncate(oneLine(abridged(this.status.text())), (stderr.columns || 80) - 3)
    stderr.write(
      `${ERASE_LINE}${this.paintAside('accent', SPINNER[this.frame++ % SPINNER.length] ?? '')} ${text}`,
    )
    this.isStatusDrawn = true
  }

  private eraseStatus(): void {
    if (this.isStatusDrawn) this.streams.stderr.write(ERASE_LINE)
    this.isStatusDrawn = false
  }
}

/** Goes through JSON, so that both formats hold the same fields and masks. */
export function toYaml(value: unknown): string {
  const text = yaml.dump(JSON.parse(JSON.stringify(value)), {
    lineWidth: -1,
    noRefs: true,
    noArrayIndent: true,
  })
  // The library escapes control characters but not the reordering marks.
  return text.replace(/[\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]/g, '�').trimEnd()
}
