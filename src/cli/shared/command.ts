import {Command} from '@oclif/core'
import {childController} from '../../kube/abort.js'
import {BadInput, Exit, Failure, sentence} from '../../model/failure.js'
import {Output} from '../../print/output.js'
import {listenForBrokenOutput} from './broken-output.js'
import {respell} from './kubectl-spelling.js'
import {flagSuggestion} from './suggestions.js'

const SIGNAL_EXITS = {SIGHUP: 129, SIGINT: 130, SIGTERM: 143} as const
/** What a shell reports for a program that SIGPIPE ended. */
const CLOSED_PIPE_EXIT = 141

/** What oclif's parser throws. */
function isUsageError(error: Error): boolean {
  return 'oclif' in error || error.message.startsWith('Parsing --')
}

/** Gives every command its output, its signals and its exit code. No command calls `process.exit`. */
export abstract class CapkCommand extends Command {
  protected readonly output = new Output(process)
  private readonly stopping = childController()
  private interruption?: number
  private readonly signalListeners = new Map<string, () => void>()

  /** Aborts on Ctrl-C, on SIGTERM, and when the reader of our output has gone. */
  protected get signal(): AbortSignal {
    return this.stopping.signal
  }

  /** A run that only a signal ends, such as `--watch`, sets this, and then exits 0 on one. */
  protected runsUntilStopped = false

  /** An endless run that only prints sets this, and then exits 0 when its reader has had enough. */
  protected runsWhileRead = false

  /** Gives an `ExitCode`, or the code of a program that it ran for the user. */
  protected abstract execute(): Promise<number>

  /** Takes `--` and all that follows off the command line, before any of it is parsed as ours. */
  protected takeCommand(): string[] {
    const at = this.argv.indexOf('--')
    return at < 0 ? [] : this.argv.splice(at).slice(1)
  }

  /** For a command that passes signals on to a program. */
  protected stopListeningForSignals(): void {
    for (const [name, listener] of this.signalListeners) process.off(name, listener)
  }

  async run(): Promise<void> {
    this.listenForStop()
    try {
      this.argv = respell(this.argv, this.ctor.flags ?? {})
      process.exitCode = await this.execute()
    } catch (thrown) {
      if (!this.signal.aborted) this.report(thrown instanceof Error ? thrown : new Error(String(thrown)))
    } finally {
      this.output.progress()
      if (this.interruption !== undefined) process.exitCode = this.interruption
      this.stopping.abort()
    }
  }

  private listenForStop(): void {
    const stop = (exit: number): void => {
      this.interruption ??= exit
      this.stopping.abort()
    }
    // Once only: a second Ctrl-C finds no listener and ends the process at once.
    for (const [name, exit] of Object.entries(SIGNAL_EXITS))
      this.signalListeners.set(name, () => stop(this.runsUntilStopped ? Exit.ok : exit))
    for (const [name, listener] of this.signalListeners) process.once(name, listener)
    listenForBrokenOutput({
      onClosed: () => stop(this.runsWhileRead ? Exit.ok : CLOSED_PIPE_EXIT),
      onFailure: (failure) => {
        stop(Exit.failed)
        this.output.error(failure)
      },
    })
  }

  private report(error: Error): void {
    const failure = isUsageError(error) ? this.asBadInput(error) : error
    this.output.error(failure, this.argv.includes('--verbose'))
    process.exitCode = failure instanceof Failure ? failure.exit : Exit.failed
  }

  private asBadInput(error: Error): BadInput {
    const cause = error.message
      .replace(/See more help with --help/, '')
      .replace(/^The following errors? occurred:/, '')
      .replace(/^Parsing (--[\w-]+)/, '$1:')
      // A mistyped `--tokn=…` must not show its value.
      .replace(
        /^(Nonexistent flags?: )(.*)/,
        (_, start: string, flags: string) => start + flags.replace(/=[^,]*/g, ''),
      )
      .replace(/\s+/g, ' ')
    const [, mistyped] = /Nonexistent flags?: ([^\s,]+)/.exec(cause) ?? []
    const suggestion = mistyped ? flagSuggestion(mistyped, Object.keys(this.ctor.flags ?? {})) : ''
    const help = `${suggestion}See \`${this.config.bin} ${this.id?.replaceAll(':', ' ')} --help\`.`
    return new BadInput(sentence(cause), (error instanceof Failure && error.next) || help)
  }
}
