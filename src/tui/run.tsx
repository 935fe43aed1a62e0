import {render} from 'ink'
import {childController, onAbort} from '../kube/abort.js'
import type {AppProps} from './components/app.js'
import {Screen} from './components/screen.js'
import {Keyboard} from './hooks/use-keys.js'

/** The alternate screen, with no cursor and no wrapping of long lines. */
const ENTER = '\u001b[?1049h\u001b[H\u001b[?25l\u001b[?7l'
const LEAVE = '\u001b[0m\u001b[?7h\u001b[?25h\u001b[?1049l'
/** Ink ends the process on these, with the screen still taken, unless it finds another listener. */
const ENDING_SIGNALS = ['SIGHUP', 'SIGINT', 'SIGQUIT', 'SIGTERM'] as const

/** Takes the screen until the user quits or the signal aborts, and gives it back whatever happens. */
export async function runTop(props: AppProps, signal: AbortSignal): Promise<void> {
  const {stdin, stdout, stderr} = props.output.streams
  const stopping = childController(signal)
  const stop = (): void => stopping.abort()

  /** Raw mode turns Ctrl-Z into a mere key. The signal stops this process until it is continued. */
  const suspend = (): void => {
    if (process.platform === 'win32') return
    stdout.write(LEAVE)
    stdin.setRawMode(false)
    process.kill(process.pid, 'SIGTSTP')
    stdin.setRawMode(true)
    stdout.write(ENTER)
    // A resize in the meantime was told to the shell.
    process.kill(process.pid, 'SIGWINCH')
  }

  for (const name of ENDING_SIGNALS) process.on(name, stop)
  stdin.on('error', stop)
  stdout.write(ENTER)
  const screen = (
    <Keyboard>
      <Screen {...props} onSuspend={suspend} />
    </Keyboard>
  )
  const ink = render(screen, {
    ...{stdin, stdout, stderr},
    incrementalRendering: true,
    // The hooks pace what the fleet changes. This limit would only hold up a key.
    maxFps: 100,
    exitOnCtrlC: false,
    patchConsole: false,
    isScreenReaderEnabled: false,
  })
  const giveBack = (): void => {
    process.off('exit', giveBack).off('uncaughtExceptionMonitor', giveBack)
    ink.unmount()
    stdout.write(LEAVE)
  }
  // These cover a crash, and come before Node prints it.
  process.on('exit', giveBack).on('uncaughtExceptionMonitor', giveBack)
  try {
    const exited = ink.waitUntilExit()
    onAbort(stopping.signal, ink.unmount)
    await exited
  } finally {
    giveBack()
    for (const name of ENDING_SIGNALS) process.off(name, stop)
  }
}
