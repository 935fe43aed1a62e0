import {type ProbeResult, worstFirst} from '../probe/result.js'
import type {Output} from './output.js'
import {probeColumns} from './probe-report.js'
import {renderTable} from './table.js'

const FRAME_MS = 80
const NO_WRAP = '\u001b[?7l'
const WRAP = '\u001b[?7h'

/** On a terminal, the results so far, worst first. It is erased to make room for the final table. */
export class LiveResults {
  private readonly results: ProbeResult[] = []
  private expected = 0
  private drawnLines = 0
  private timer?: NodeJS.Timeout
  private isOn: boolean

  constructor(
    private readonly output: Output,
    isWanted: boolean,
  ) {
    const {stdout, env} = output.streams
    this.isOn = isWanted && Boolean(stdout.isTTY) && env.TERM !== 'dumb'
  }

  expect(count: number): void {
    this.expected += count
  }

  add(result: ProbeResult): void {
    if (!this.isOn) return
    this.results.push(result)
    this.timer ??= setTimeout(() => this.draw(), FRAME_MS)
  }

  end(): void {
    clearTimeout(this.timer)
    this.isOn = false
    this.replace([])
  }

  private draw(): void {
    this.timer = undefined
    // The cursor cannot go back to lines that have scrolled away.
    const room = Math.max(1, (this.output.streams.stdout.rows || 24) - 4)
    const shown = this.results.sort(worstFirst).slice(0, room)
    const {paint} = this.output
    const progress = `${this.results.length} of ${this.expected} probed…`
    this.replace([...renderTable(probeColumns(shown), shown, {paint}).split('\n'), paint('dim', progress)])
  }

  private replace(lines: readonly string[]): void {
    const erase = this.drawnLines > 0 ? `\r\u001b[${this.drawnLines}A\u001b[J` : ''
    const frame = lines.length > 0 ? `${NO_WRAP}${lines.join('\n')}\n${WRAP}` : ''
    if (erase || frame) this.output.streams.stdout.write(erase + frame)
    this.drawnLines = lines.length
  }
}
