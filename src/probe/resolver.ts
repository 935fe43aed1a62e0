import {type ChildProcess, spawn} from 'node:child_process'
import {unlessAborted} from '../kube/abort.js'
import {NetworkError} from '../kube/errors.js'

/** Gives the addresses of a host name. */
export type Resolve = (host: string, signal: AbortSignal) => Promise<readonly string[]>

/** libuv lends half of its threads to look-ups. */
const THREADS = 512
const IDLE_MS = 1000

const LOOK_UP_PROGRAM = `
process.on('message', (host) => require('node:dns').lookup(host, {all: true}, (error, found) =>
  process.send({host, code: error?.code, addresses: found?.map(({address}) => address)})))
process.on('disconnect', () => process.kill(process.pid, 'SIGKILL'))`

interface Answer {
  readonly host: string
  readonly code?: string
  readonly addresses?: readonly string[]
}

/** One child process, and the look-ups that it has not answered yet. */
class LookUps {
  hasEnded = false
  private readonly child: ChildProcess
  private readonly pending = new Map<string, ((answer?: Answer) => void)[]>()

  constructor(env: NodeJS.ProcessEnv) {
    const end = (): void => {
      this.hasEnded = true
      for (const host of this.pending.keys()) this.settle(host)
    }
    this.child = spawn(process.execPath, ['--input-type=commonjs', '-e', LOOK_UP_PROGRAM], {
      env: {...env, UV_THREADPOOL_SIZE: String(THREADS)},
      stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
    })
      .on('message', (answer: Answer) => this.settle(answer.host, answer))
      .on('error', end)
      .on('exit', end)
  }

  /** Gives nothing if the process ends first. */
  ask(host: string): Promise<Answer | undefined> {
    return new Promise((resolve) => {
      if (!this.pending.has(host) && this.child.connected) this.child.send(host)
      this.pending.set(host, [...(this.pending.get(host) ?? []), resolve])
    })
  }

  end(): void {
    this.child.kill('SIGKILL')
  }

  private settle(host: string, answer?: Answer): void {
    for (const resolve of this.pending.get(host) ?? []) resolve(answer)
    this.pending.delete(host)
  }
}

/**
 * The system's own resolver, with its hosts file, search domains and VPN rules, in a child process.
 * In this one, two slow names would block all others, and a look-up cannot be cancelled even to exit.
 */
export class SystemResolver {
  private lookUps?: LookUps
  private waiting = 0
  private idleTimer?: NodeJS.Timeout

  constructor(private readonly env: NodeJS.ProcessEnv) {}

  readonly resolve: Resolve = async (host, signal) => {
    if (host === 'localhost') return ['127.0.0.1', '::1']
    clearTimeout(this.idleTimer)
    if (!this.lookUps || this.lookUps.hasEnded) this.lookUps = new LookUps(this.env)
    this.waiting++
    try {
      const answer = await unlessAborted(this.lookUps.ask(host), signal)
      if (!answer) throw new NetworkError('no-route', 'names cannot be looked up on this machine')
      if (answer.addresses?.length) return answer.addresses
      throw new NetworkError('dns', `the name ${host} does not resolve (${answer.code})`)
    } finally {
      // Ending it also frees the threads of look-ups that nobody waits for.
      if (--this.waiting === 0) this.idleTimer = setTimeout(() => this.close(), IDLE_MS).unref()
    }
  }

  close(): void {
    clearTimeout(this.idleTimer)
    this.lookUps?.end()
    this.lookUps = undefined
  }
}
