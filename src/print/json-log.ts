import {subscribe} from 'node:diagnostics_channel'
import {Exit, Failure} from '../model/failure.js'
import {Output} from './output.js'
import type {Tone} from './style.js'
import {escapeUnsafe} from './terminal-text.js'

type Level = 'debug' | 'info' | 'warn' | 'error'

const LEVELS: Partial<Record<Tone, Level>> = {dim: 'debug', warn: 'warn', bad: 'error'}

/** Output for a log collector: every line is one JSON object, also those that Node would print by itself. */
export class JsonLog extends Output {
  constructor(process: NodeJS.Process) {
    super(process)
    subscribe('kubectl-capk:login-plugin', (text) => this.log('warn', String(text)))
    process.removeAllListeners('warning').on('warning', ({message}) => this.log('warn', message))
    process.on('uncaughtException', (error) => {
      this.error(error instanceof Error ? error : new Error(String(error)), true)
      // What Node would have done: after a bug, nothing more may be written.
      process.exit(Exit.failed)
    })
  }

  override get canAsk(): boolean {
    return false
  }

  override progress(): void {}

  override document(value: unknown): void {
    this.entry(value, 'json')
  }

  override notice(text: string, tone?: Tone): void {
    this.log((tone && LEVELS[tone]) ?? 'info', text)
  }

  override error(error: Error, withStack = false): void {
    const isExpected = error instanceof Failure
    this.log('error', error.message, {
      next: isExpected ? error.next : 'This is a bug in kubectl capk.',
      stack: withStack || !isExpected ? error.stack : undefined,
    })
  }

  private log(level: Level, message: string, more?: object): void {
    const {stderr} = this.streams
    const line = JSON.stringify({time: new Date().toISOString(), level, message: message.trim(), ...more})
    if (stderr.writable) stderr.write(`${escapeUnsafe(line)}\n`)
  }
}
