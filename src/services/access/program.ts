// Runs the user's program in the foreground, with a private folder that does not outlive it.
import {spawn} from 'node:child_process'
import {once} from 'node:events'
import {mkdtempSync, rmSync} from 'node:fs'
import {constants, tmpdir} from 'node:os'
import {join, resolve} from 'node:path'
import {isatty} from 'node:tty'
import {Failure, systemReason} from '../../model/failure.js'

const SIGNALS = ['SIGHUP', 'SIGINT', 'SIGQUIT', 'SIGTERM'] as const
const FROM_KEYS: readonly NodeJS.Signals[] = ['SIGINT', 'SIGQUIT']

/** With the exit codes that a shell gives. */
export class CannotRun extends Failure {
  readonly code: number

  constructor(program: string, error: NodeJS.ErrnoException) {
    const isMissing = error.code === 'ENOENT'
    super(
      `Cannot run "${program}": ${isMissing ? 'there is no such program on this machine' : `it is not executable (${error.code})`}.`,
      'Give a local program after --, with each of its arguments as a word of its own.',
    )
    this.code = isMissing ? 127 : 126
  }
}

export function exitCodeOfSignal(name: string): number {
  return 128 + (constants.signals[name as NodeJS.Signals] ?? 0)
}

/** Only this user can enter the folder. */
export async function withPrivateFolder<T>(use: (folder: string) => Promise<T>): Promise<T> {
  let folder: string
  try {
    folder = mkdtempSync(join(resolve(tmpdir()), 'kubectl-capk-exec-'))
  } catch (error) {
    throw new Failure(
      `Cannot make a folder for the kubeconfig in ${tmpdir()}: ${systemReason(error)}.`,
      'Set TMPDIR to a folder that you can write to.',
    )
  }
  // No handler sees SIGKILL. This shell sees its input end, however we do.
  const sweeper = spawn('/bin/sh', ['-c', 'read -r _; rm -rf -- "$0"', folder], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  }).on('error', () => {})
  try {
    return await use(folder)
  } finally {
    rmSync(folder, {recursive: true, force: true})
    sweeper.kill()
  }
}

/** Gives the program's exit code. A signal is the program's to act on, and we stay until it has ended. */
export async function runProgram(
  [program = '', ...args]: readonly string[],
  env: NodeJS.ProcessEnv,
): Promise<number> {
  // A terminal sends Ctrl-C to the program too, and many take a second one as "stop without cleaning up".
  const hasTerminal = [0, 1, 2].some(isatty)
  const pass = (signal: NodeJS.Signals): void => {
    if (!hasTerminal || !FROM_KEYS.includes(signal)) child.kill(signal)
  }
  for (const signal of SIGNALS) process.on(signal, pass)
  const child = spawn(program, args, {env, stdio: 'inherit'})
  try {
    const [code, signal] = await once(child, 'exit')
    return code ?? exitCodeOfSignal(signal)
  } catch (error) {
    throw new CannotRun(program, error as NodeJS.ErrnoException)
  } finally {
    for (const signal of SIGNALS) process.off(signal, pass)
  }
}
