import {execFile, spawnSync} from 'node:child_process'
import {existsSync, readFileSync, writeFileSync} from 'node:fs'
import {tmpdir} from 'node:os'
import {join} from 'node:path'
import {promisify} from 'node:util'
import {Child} from '../../src/sandbox/servers/child.js'
import {scratchFolder} from '../../src/sandbox/servers/scratch-folder.js'
import {until} from '../../src/sandbox/until.js'
import {matches, type RunOptions, scrubbedEnv} from './cli.js'

const TMUX = spawnSync('/bin/sh', ['-c', 'command -v tmux'], {encoding: 'utf8'}).stdout.trim()
export const tmuxMissing = TMUX === ''

// The shell outlives Ctrl-C and the command, so the last screen and the exit code can be read.
const RECORD_EXIT = `trap : INT; sh -c 'echo $$ > "$0/pid"; exec "$@"' "$0" "$@"; echo $? > "$0/exit"; exec cat`

export interface TerminalOptions extends Omit<RunOptions, 'input'> {
  columns?: number
  rows?: number
}

/** Runs any command in a pseudo-terminal, on a tmux server of its own. */
export async function startInTerminal(command: string[], options: TerminalOptions = {}) {
  const {columns = 120, rows = 40} = options
  const scratch = scratchFolder(tmpdir())
  const file = (name: string) => join(scratch.path, name)
  const env = scrubbedEnv(options)
  const base = ['-u', '-S', file('tmux'), '-f', file('tmux.conf')]
  const tmux = async (...args: string[]) =>
    (await promisify(execFile)(TMUX, [...base, ...args], {env})).stdout
  const numberIn = (name: string) => {
    const content = existsSync(file(name)) ? readFileSync(file(name), 'utf8') : ''
    return content.endsWith('\n') ? Number(content) : undefined
  }
  writeFileSync(file('tmux.conf'), 'set -g status off\nset -s escape-time 0\n')
  const server = new Child('tmux', [TMUX, ...base, '-D'], file('tmux.log'), env)
  await server.untilReady(async () => existsSync(file('tmux')))
  const size = ['-x', `${columns}`, '-y', `${rows}`]
  await tmux(
    'new-session',
    '-d',
    ...size,
    '-c',
    options.cwd ?? env.HOME!,
    '/bin/sh',
    '-c',
    RECORD_EXIT,
    scratch.path,
    ...command,
  )

  const screen = ({colours = false, history = false} = {}) =>
    tmux('capture-pane', '-p', ...(colours ? ['-e'] : []), ...(history ? ['-S', '-'] : []))
  return {
    pid: await until('the command to start', () => numberIn('pid')),
    tmux,
    screen,
    /** Gives the first screen that shows the text. */
    async waitFor(wanted: string | RegExp): Promise<string> {
      let shown = ''
      const isSettled = async () => {
        const isOver = numberIn('exit') !== undefined
        shown = await screen()
        return isOver || matches(shown, wanted)
      }
      await until(`${wanted}`, isSettled).catch(() => {})
      if (!matches(shown, wanted)) shown = await screen()
      if (!matches(shown, wanted)) throw new Error(`The terminal never showed ${wanted}:\n${shown}`)
      return shown
    },
    /** Keys by tmux's names: `Enter`, `Down`, `C-c`, `q`. */
    press: (...keys: string[]) => tmux('send-keys', ...keys),
    type: (text: string) => tmux('send-keys', '-l', '--', text),
    resize: (width: number, height: number) => tmux('resize-window', '-x', `${width}`, '-y', `${height}`),
    exitCode: () => until('the command to end', () => numberIn('exit')),
    async close() {
      await server.kill()
      await scratch.remove()
    },
  }
}

export const capkInTerminal = (args: string[], options?: TerminalOptions) =>
  startInTerminal(['kubectl', 'capk', ...args], options)
