// The product under test: a real process, or the same command class inside this one.
import {Writable} from 'node:stream'
import {Config, settings} from '@oclif/core'
import Apply from '../../src/cli/commands/apply.js'
import Reconcile from '../../src/cli/commands/reconcile.js'
import {childController} from '../../src/kube/abort.js'
import {Failure} from '../../src/model/failure.js'
import {Output} from '../../src/print/output.js'
import {TraceView} from '../../src/print/trace-view.js'
import {trace} from '../../src/services/trace.js'
import {ROOT, startCapk} from '../support/index.js'

export const REQUEST_TIMEOUT_MS = 4000
/** Without the poll, a wake-up that is missed stays missed. */
export const hurry = (polls = true) => [
  '--request-timeout',
  `${REQUEST_TIMEOUT_MS}ms`,
  '--sync-period',
  polls ? '3s' : '1h',
]
/** A silent connection is given up in 8 s rather than 45. */
export const HURRIED_ENV = {HTTP2_READ_IDLE_TIMEOUT_SECONDS: '4', HTTP2_PING_TIMEOUT_SECONDS: '4'}

export interface Launch {
  /** Both streams, so far. */
  readonly output: string
  /** The exit code, or the name of the signal. */
  readonly ended: Promise<number | string>
  stop(): void
  kill?(): void
}

const SKEWED_CLOCK = new URL('skewed-clock.mjs', import.meta.url)

export function launchProcess(args: string[], skewFile: string): Launch {
  const running = startCapk(args, {
    env: {...HURRIED_ENV, NODE_OPTIONS: `--import=${SKEWED_CLOCK}`, CLOCK_SKEW_FILE: skewFile},
  })
  return {
    get output() {
      return `${running.stdout}\n${running.stderr}`
    },
    ended: running.ended.then(({code, signal}) => code ?? signal!),
    stop: () => running.signal('SIGINT'),
    kill: () => running.signal('SIGKILL'),
  }
}

function launchHere(work: (output: Output, signal: AbortSignal) => Promise<number>): Launch {
  let text = ''
  const sink = new Writable({
    decodeStrings: false,
    write(chunk, _, done) {
      text += chunk
      done()
    },
  })
  const output = new Output({stdin: {}, stdout: sink, stderr: sink, env: HURRIED_ENV} as any)
  const stopping = childController()
  const ended = work(output, stopping.signal)
    .catch((error) => {
      if (stopping.signal.aborted) return 0
      output.error(error, true)
      return error instanceof Failure ? error.exit : 1
    })
    .finally(() => stopping.abort())
  return {
    get output() {
      return text
    },
    ended,
    stop: () => stopping.abort(),
  }
}

settings.enableAutoTranspile = false
const config = await Config.load({root: ROOT, userPlugins: false, devPlugins: false})

/** The command's own flags, service and view. Only its streams, signals and exit are ours. */
export function launchInProcess([name, ...args]: string[]): Launch {
  return launchHere((output, signal) => {
    const command: any = new (name === 'apply' ? Apply : Reconcile)(args, config)
    return Object.defineProperties(command, {output: {value: output}, signal: {value: signal}}).execute()
  })
}

/** `trace -v -o wide --initial --record`. */
export function launchTrace(kubeconfig: string, words: string[], record: string): Launch {
  return launchHere(async (output, signal) => {
    const view = new TraceView(output, {format: 'wide', initial: true, verbose: true}, signal)
    const connection = {kubeconfig, env: HURRIED_ENV, log: (line: string) => output.notice(line)}
    const {summary, exit} = await trace(
      {connection, words, record, initial: true, syncPeriodMs: 1000},
      view,
      signal,
    )
    view.printSummary(summary)
    return exit
  })
}
