import {emitKeypressEvents, type Interface, type Key} from 'node:readline'
import type {Streams} from '../print/output.js'

const CSI = '\u001b['
/** The alternate screen, with no cursor and no wrapping of long lines. */
const ENTER = `${CSI}?1049h${CSI}?25l${CSI}?7l`
const LEAVE = `${CSI}0m${CSI}?7h${CSI}?25h${CSI}?1049l`
const BEGIN_FRAME = `${CSI}?2026h`
const END_FRAME = `${CSI}?2026l`
/** How long a lone Escape may still turn out to begin an arrow key. */
const ESCAPE_TIMEOUT_MS = 25
/** Ink's own handler kills the process on these, with the screen still taken, unless it finds another. */
const ENDING_SIGNALS = ['SIGHUP', 'SIGINT', 'SIGQUIT', 'SIGTERM'] as const
const ALIASES: Readonly<Record<string, string>> = {return: 'enter', 'shift+tab': 'backtab'}

interface TerminalListener {
  /** A character, or a name such as `enter`, `pagedown` or `ctrl+d`. */
  onKey(key: string): void
  onResize(): void
}

function keysOf(text: string | undefined, {name = '', ctrl, meta, shift, sequence = ''}: Key): string[] {
  if (name === 'escape') return [...sequence].map(() => 'escape')
  // A quick Escape and then a key arrive as Alt with that key.
  if (meta && sequence.length === 2) return ['escape', sequence.slice(1)]
  if (text && !ctrl && /^\P{Cc}$/u.test(text)) return [text]
  const full = `${ctrl ? 'ctrl+' : ''}${shift ? 'shift+' : ''}${name}`
  return [ALIASES[full] ?? full]
}

/**
 * The whole screen, for as long as it is open. Only the lines that differ from the last frame are
 * written. Left to itself, Ink clears the terminal before every frame that fills it, which flickers.
 */
export class Terminal {
  private shown: readonly string[] = []
  private wanted: readonly string[] = []
  private isOpen = false

  constructor(
    private readonly streams: Streams,
    private readonly listener: TerminalListener,
  ) {
    // Node reads only the timeout from the interface.
    emitKeypressEvents(streams.stdin, {escapeCodeTimeout: ESCAPE_TIMEOUT_MS} as unknown as Interface)
  }

  get columns(): number {
    return this.streams.stdout.columns || 80
  }

  get rows(): number {
    return this.streams.stdout.rows || 24
  }

  open(): void {
    const {stdin, stdout} = this.streams
    this.isOpen = true
    // These cover a crash, and come before Node prints it.
    process.on('exit', this.close).on('uncaughtExceptionMonitor', this.close)
    for (const name of ENDING_SIGNALS) process.on(name, this.onInterrupt)
    stdin.setRawMode(true).on('keypress', this.onKeypress).on('error', this.onInterrupt).resume()
    stdout.on('resize', this.onResize).on('drain', this.paint).write(ENTER)
    this.repaint()
  }

  readonly close = (): void => {
    if (!this.isOpen) return
    const {stdin, stdout} = this.streams
    this.isOpen = false
    process.off('exit', this.close).off('uncaughtExceptionMonitor', this.close)
    for (const name of ENDING_SIGNALS) process.off(name, this.onInterrupt)
    stdout.off('resize', this.onResize).off('drain', this.paint).write(LEAVE)
    stdin.off('keypress', this.onKeypress).setRawMode(false).pause().off('error', this.onInterrupt)
  }

  /** Ctrl-Z, which raw mode turns into a mere key. The signal stops this process until it is continued. */
  suspend(): void {
    if (process.platform === 'win32') return
    this.close()
    process.kill(process.pid, 'SIGTSTP')
    this.open()
  }

  repaint(): void {
    this.shown = []
    this.paint()
  }

  show(lines: readonly string[]): void {
    this.wanted = lines
    this.paint()
  }

  private readonly paint = (): void => {
    const {stdout} = this.streams
    // A slow terminal skips frames, and gets the latest when it has caught up.
    if (!this.isOpen || stdout.writableNeedDrain) return
    const lines = Array.from({length: this.rows}, (_, at) => this.wanted[at] ?? '')
    const changes = lines.map((line, at) =>
      line === this.shown[at] ? '' : `${CSI}${at + 1}H${CSI}0m${CSI}K${line}`,
    )
    this.shown = lines
    if (changes.some(Boolean)) stdout.write(BEGIN_FRAME + changes.join('') + END_FRAME)
  }

  private readonly onKeypress = (text: string | undefined, key: Key): void => {
    for (const name of keysOf(text, key)) this.listener.onKey(name)
  }

  private readonly onInterrupt = (): void => this.listener.onKey('ctrl+c')

  private readonly onResize = (): void => {
    this.shown = []
    this.listener.onResize()
    this.paint()
  }
}
