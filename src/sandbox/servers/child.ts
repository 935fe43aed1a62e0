import {type ChildProcess, spawn} from 'node:child_process'
import {closeSync, openSync, readFileSync} from 'node:fs'
import {Failure, sentence} from '../../model/failure.js'
import {until} from '../until.js'

// The kernel closes our end of the pipe however we end, SIGKILL included.
const TIED_TO_PARENT = 'exec 3<&0; (read -r _ <&3; kill -9 0) & exec "$@" 3<&- </dev/null'

/** A program that cannot outlive this process. It has its own process group, so Ctrl-C reaches only us. */
export class Child {
  readonly ended: Promise<void>
  private readonly process: ChildProcess

  constructor(
    readonly name: string,
    command: readonly string[],
    private readonly logPath: string,
    env: NodeJS.ProcessEnv = {},
  ) {
    const log = openSync(logPath, 'w')
    this.process = spawn('/bin/sh', ['-c', TIED_TO_PARENT, 'sh', ...command], {
      detached: true,
      env,
      stdio: ['pipe', log, log],
    })
    closeSync(log)
    this.process.stdin?.on('error', () => {})
    this.ended = new Promise((resolve) => {
      this.process.once('error', () => resolve())
      this.process.once('exit', () => resolve())
    })
  }

  get pid(): number | undefined {
    return this.process.pid
  }

  get isRunning(): boolean {
    return this.pid !== undefined && this.process.exitCode === null && this.process.signalCode === null
  }

  get succeeded(): boolean {
    return this.process.exitCode === 0
  }

  /** Leaves nothing running if it fails. */
  async untilReady(isReady: () => Promise<boolean>, signal?: AbortSignal): Promise<void> {
    try {
      await until(`${this.name} to start`, () => !this.isRunning || isReady(), signal)
      if (!this.isRunning) throw this.failure()
    } catch (error) {
      await this.kill()
      throw error
    }
  }

  /** Why it ended, in its own last words. */
  failure(): Failure {
    const lastLine = readFileSync(this.logPath, 'utf8').trim().split('\n').at(-1)
    const how = this.process.signalCode ?? `exit code ${this.process.exitCode}`
    return new Failure(sentence(`${this.name} ended with ${how}${lastLine ? `: ${lastLine}` : ''}`))
  }

  /** Nothing that a sandbox stores is worth a graceful shutdown, which waits for every watch. */
  async kill(): Promise<void> {
    if (this.isRunning && this.pid !== undefined) process.kill(-this.pid, 'SIGKILL')
    await this.ended
  }
}
