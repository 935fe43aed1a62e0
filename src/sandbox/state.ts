import {execFileSync} from 'node:child_process'
import {existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync} from 'node:fs'
import {join} from 'node:path'
import {cacheFolder} from '../kube/cache-folder.js'
import {Failure} from '../model/failure.js'
import {isRecord} from '../model/object.js'
import type {Role} from './kubeconfig.js'

const STATE_VERSION = 1
const RUN_FOLDER = /^run-([1-9]\d*)-([0-9a-f]{32})$/

/** One supervisor. Its folder's name holds its process id, and a random id that is also among its arguments. */
export interface Run {
  readonly pid: number
  readonly id: string
  readonly folder: string
}

/** Written once a sandbox is ready. */
export interface State {
  readonly version: typeof STATE_VERSION
  readonly startedAt: string
  readonly clusters: readonly {readonly role: Role; readonly context: string; readonly server: string}[]
}

function argumentsOf(pid: number): string {
  try {
    if (existsSync('/proc/self')) return readFileSync(`/proc/${pid}/cmdline`, 'utf8')
    return execFileSync('/bin/ps', ['-ww', '-o', 'args=', '-p', `${pid}`], {encoding: 'utf8'})
  } catch {
    return ''
  }
}

/** A process id alone proves nothing: after a crash or a reboot it may be anybody's. */
export function isAlive({pid, id}: Run): boolean {
  return argumentsOf(pid).includes(id)
}

/** Nothing while the sandbox is still starting. */
export function readState({folder}: Pick<Run, 'folder'>): State | undefined {
  const path = join(folder, 'state.json')
  if (!existsSync(path)) return undefined
  let state: unknown
  try {
    state = JSON.parse(readFileSync(path, 'utf8'))
  } catch {}
  if (isRecord(state) && state.version === STATE_VERSION && Array.isArray(state.clusters))
    return state as unknown as State
  throw new Failure(
    `${path} is damaged, or was written by a later release.`,
    'Run `kubectl capk sandbox down`, and start again.',
  )
}

export function writeState({folder}: Run, clusters: State['clusters']): void {
  const state: State = {version: STATE_VERSION, startedAt: new Date().toISOString(), clusters}
  writeFileSync(join(folder, 'state.new'), JSON.stringify(state))
  renameSync(join(folder, 'state.new'), join(folder, 'state.json'))
}

/** The folder where `sandbox` commands meet. */
export class Home {
  readonly folder: string
  readonly kubeconfig: string
  /** What the supervisor prints: the simulators' failures. */
  readonly log: string

  constructor(env: NodeJS.ProcessEnv) {
    this.folder = join(cacheFolder(env), 'sandbox')
    this.kubeconfig = join(this.folder, 'kubeconfig')
    this.log = join(this.folder, 'log')
  }

  running(): Run[] {
    return this.runs().filter(isAlive)
  }

  /** Each rival announces itself before it looks for the other, so two never both go on. */
  claim(id: string): Run {
    const run = {pid: process.pid, id, folder: join(this.folder, `run-${process.pid}-${id}`)}
    mkdirSync(this.folder, {recursive: true, mode: 0o700})
    mkdirSync(run.folder)
    if (this.running().every((other) => other.id === id)) return run
    rmSync(run.folder, {recursive: true})
    throw new Failure('Another sandbox is starting.', 'See `kubectl capk sandbox status`.')
  }

  release(run: Run): void {
    rmSync(this.kubeconfig, {force: true})
    rmSync(run.folder, {recursive: true, force: true})
  }

  /** Removes what dead supervisors left, and says whether there was any. */
  sweep(): boolean {
    const dead = this.runs().filter((run) => !isAlive(run))
    for (const {folder} of dead) rmSync(folder, {recursive: true, force: true, maxRetries: 3})
    if (this.runs().length === 0) for (const file of [this.kubeconfig, this.log]) rmSync(file, {force: true})
    return dead.length > 0
  }

  private runs(): Run[] {
    return (existsSync(this.folder) ? readdirSync(this.folder) : []).flatMap((name) => {
      const [, pid, id] = RUN_FOLDER.exec(name) ?? []
      return id ? [{pid: Number(pid), id, folder: join(this.folder, name)}] : []
    })
  }
}
