import {fork} from 'node:child_process'
import {randomBytes} from 'node:crypto'
import {closeSync, mkdirSync, openSync} from 'node:fs'
import {onAbort} from '../kube/abort.js'
import {Client} from '../kube/client.js'
import {resolveKubeconfig} from '../kube/kubeconfig/local.js'
import {explain, Failure} from '../model/failure.js'
import {findBinaries} from '../sandbox/binaries/find.js'
import {Home, isAlive, type Run, readState, type State} from '../sandbox/state.js'
import {until} from '../sandbox/until.js'

const GRACE_MS = 10_000

/** What a supervisor tells the `sandbox up` that started it. */
export type SupervisorMessage =
  | {readonly is: 'busy'; readonly doing: string}
  | {readonly is: 'ready'}
  | {readonly is: 'failed'; readonly message: string; readonly next?: string}

export interface Commentary {
  notice(text: string): void
  progress(text: string): void
}

export type ClusterStatus = State['clusters'][number] & {readonly ready: boolean; readonly message?: string}

interface SandboxStatus {
  readonly status: 'running' | 'starting' | 'stopped'
  readonly pid?: number
  readonly startedAt?: string
  readonly kubeconfig?: string
  readonly log?: string
  readonly items: readonly ClusterStatus[]
}

async function end(run: Run): Promise<void> {
  const send = (signal: NodeJS.Signals): void => {
    try {
      if (isAlive(run)) process.kill(run.pid, signal)
    } catch (error) {
      if (isAlive(run))
        throw new Failure(
          `Cannot stop the sandbox, process ${run.pid}: ${explain(error)}.`,
          'Stop it as its user.',
        )
    }
  }
  send('SIGTERM')
  // Its servers die with it, so nothing is left by this either.
  const impatience = setTimeout(send, GRACE_MS, 'SIGKILL')
  await until('the sandbox to stop', () => !isAlive(run)).finally(() => clearTimeout(impatience))
}

function supervise(
  home: Home,
  program: string,
  env: NodeJS.ProcessEnv,
  signal: AbortSignal,
  {progress}: Commentary,
): Promise<void> {
  mkdirSync(home.folder, {recursive: true, mode: 0o700})
  const log = openSync(home.log, 'a')
  const id = randomBytes(16).toString('hex')
  const supervisor = fork(program, ['sandbox', 'supervise', id], {
    env,
    detached: true,
    execArgv: [],
    stdio: ['ignore', log, log, 'ipc'],
  })
  closeSync(log)
  const stopListening = onAbort(signal, () => supervisor.kill('SIGTERM'))
  return new Promise<void>((resolve, reject) => {
    let failure = new Failure('The sandbox ended while it was starting.', `See ${home.log}.`)
    supervisor.once('error', reject).once('close', () => reject(failure))
    supervisor.on('message', (message: SupervisorMessage) => {
      if (message.is === 'busy') progress(message.doing)
      else if (message.is === 'failed') failure = new Failure(message.message, message.next)
      else if (!signal.aborted) {
        supervisor.disconnect()
        supervisor.unref()
        resolve()
      }
    })
  }).finally(stopListening)
}

/** Starts a sandbox that outlives this process, unless one runs. `program` is our own entry point. */
export async function sandboxUp(
  program: string,
  env: NodeJS.ProcessEnv,
  signal: AbortSignal,
  commentary: Commentary,
): Promise<{readonly kubeconfig: string; readonly wasRunning: boolean}> {
  const home = new Home(env)
  const [run] = home.running()
  if (run) {
    commentary.progress('Waiting for the sandbox that is starting')
    await until('the sandbox that is starting', () => readState(run) ?? !isAlive(run), signal)
    if (isAlive(run)) return {kubeconfig: home.kubeconfig, wasRunning: true}
  }
  home.sweep()
  await findBinaries({env, signal, onFetch: commentary.notice})
  try {
    await supervise(home, program, env, signal, commentary)
  } finally {
    if (signal.aborted) home.sweep()
  }
  return {kubeconfig: home.kubeconfig, wasRunning: false}
}

export async function sandboxDown(env: NodeJS.ProcessEnv): Promise<'stopped' | 'swept' | 'nothing'> {
  const home = new Home(env)
  const running = home.running()
  await Promise.all(running.map(end))
  const hadLeftovers = home.sweep()
  return running.length > 0 ? 'stopped' : hadLeftovers ? 'swept' : 'nothing'
}

/** The running sandbox's kubeconfig. */
export function sandboxKubeconfig(env: NodeJS.ProcessEnv): string {
  const home = new Home(env)
  const [run] = home.running()
  if (!run) throw new Failure('No sandbox is running.', 'Start one with `kubectl capk sandbox up`.')
  if (!readState(run))
    throw new Failure('The sandbox is still starting.', '`kubectl capk sandbox up` waits for it.')
  return home.kubeconfig
}

async function check(kubeconfig: string, cluster: State['clusters'][number]): Promise<ClusterStatus> {
  let client: Client | undefined
  try {
    const {endpoint} = resolveKubeconfig({kubeconfig, context: cluster.context}, {env: {}})
    client = new Client(endpoint, {name: `the ${cluster.role} cluster`, env: {}})
    await client.server.request({path: '/readyz', doing: 'check readiness', retry: false})
    return {...cluster, ready: true}
  } catch (error) {
    if (!(error instanceof Failure)) throw error
    return {...cluster, ready: false, message: error.message}
  } finally {
    client?.close()
  }
}

export async function sandboxStatus(env: NodeJS.ProcessEnv): Promise<SandboxStatus> {
  const home = new Home(env)
  const [run] = home.running()
  const state = run && readState(run)
  if (!run || !state) return {status: run ? 'starting' : 'stopped', pid: run?.pid, items: []}
  const {kubeconfig, log} = home
  const items = await Promise.all(state.clusters.map((cluster) => check(kubeconfig, cluster)))
  return {status: 'running', pid: run.pid, startedAt: state.startedAt, kubeconfig, log, items}
}
