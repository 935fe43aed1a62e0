import {type ChildProcessWithoutNullStreams, spawn} from 'node:child_process'
import {mkdirSync, symlinkSync, writeFileSync} from 'node:fs'
import {tmpdir} from 'node:os'
import {delimiter, join} from 'node:path'
import {findBinaries} from '../../src/sandbox/binaries/find.js'
import {scratchFolder} from '../../src/sandbox/servers/scratch-folder.js'
import {until} from '../../src/sandbox/until.js'
import {ROOT} from './upstream.js'

export interface RunOptions {
  /** A path, or an account. Without it, the kubeconfig leads to no server. */
  kubeconfig?: string | {kubeconfig: string}
  env?: Record<string, string | undefined>
  cwd?: string
  /** Standard input, which is then closed. */
  input?: string
}

export interface Result {
  stdout: string
  stderr: string
  code: number | null
  signal: string | null
  /** Standard output, parsed. */
  readonly json: any
}

const binaries = await findBinaries({needsKubectl: true})
let home: string | undefined

/** No client speaks this scheme, so nothing is looked up or dialled. */
const NO_SERVER = 'none://the-test-gave-no-kubeconfig'
const NO_SERVER_FILE = 'no-server.kubeconfig'
const NO_SERVER_KUBECONFIG = {
  'current-context': 'none',
  contexts: [{name: 'none', context: {cluster: 'none'}}],
  clusters: [{name: 'none', cluster: {server: NO_SERVER}}],
}

/** An empty home folder, whose `bin` holds the programs and the plugin. It goes away with this process. */
function testHome(): string {
  if (home) return home
  home = scratchFolder(tmpdir()).path
  mkdirSync(join(home, 'bin'))
  writeFileSync(join(home, NO_SERVER_FILE), JSON.stringify(NO_SERVER_KUBECONFIG))
  const links = {
    etcd: binaries.etcd,
    'kube-apiserver': binaries.apiServer,
    kubectl: binaries.kubectl!,
    node: process.execPath,
    'kubectl-capk': join(ROOT, 'bin/run.js'),
    'kubectl_complete-capk': join(ROOT, 'bin/complete.js'),
  }
  for (const [name, target] of Object.entries(links)) symlinkSync(target, join(home, 'bin', name))
  return home
}

/** Nothing of the developer's: no kubeconfig, proxy, colour setting or cache. */
export function scrubbedEnv({kubeconfig, env}: RunOptions = {}): Record<string, string | undefined> {
  return {
    HOME: testHome(),
    PATH: [join(testHome(), 'bin'), '/usr/bin', '/bin'].join(delimiter),
    LANG: 'C.UTF-8',
    KUBECONFIG:
      (typeof kubeconfig === 'object' ? kubeconfig.kubeconfig : kubeconfig) ??
      join(testHome(), NO_SERVER_FILE),
    // kubectl's default address, which it takes when a test's own kubeconfig is missing, empty or unset.
    KUBERNETES_MASTER: NO_SERVER,
    ...env,
  }
}

/** A running program. kubectl replaces itself with its plugin, so `pid` is the plugin's. */
export class Running {
  stdout = ''
  stderr = ''
  readonly ended: Promise<Result>
  readonly child: ChildProcessWithoutNullStreams
  private isOver = false

  constructor(program: string, args: string[], options: RunOptions = {}) {
    this.child = spawn(program, args, {env: scrubbedEnv(options), cwd: options.cwd ?? testHome()})
    for (const stream of ['stdout', 'stderr'] as const) {
      this.child[stream].setEncoding('utf8').on('data', (chunk) => {
        this[stream] += chunk
      })
    }
    this.child.stdin.on('error', () => {}).end(options.input)
    const killOnExit = () => this.child.kill('SIGKILL')
    process.setMaxListeners(0).once('exit', killOnExit)
    this.ended = new Promise((resolve, reject) => {
      this.child.once('error', reject).once('close', (code, signal) => {
        this.isOver = true
        process.off('exit', killOnExit)
        const {stdout, stderr} = this
        const result = {stdout, stderr, code, signal}
        resolve(Object.defineProperty(result, 'json', {get: () => JSON.parse(stdout)}) as Result)
      })
    })
  }

  get pid() {
    return this.child.pid!
  }

  /** Waits for text on either stream. Fails, quoting the output, if the program ends first. */
  async waitFor(wanted: string | RegExp): Promise<void> {
    const isThere = () => [this.stdout, this.stderr].some((output) => matches(output, wanted))
    await until(`${wanted}`, () => this.isOver || isThere()).catch(() => {})
    if (!isThere()) throw new Error(`Never printed ${wanted}:\n${this.stdout}\n${this.stderr}`)
  }

  signal(signal: NodeJS.Signals) {
    this.child.kill(signal)
  }

  stop(signal: NodeJS.Signals = 'SIGINT'): Promise<Result> {
    this.signal(signal)
    return this.ended
  }
}

export function matches(text: string, wanted: string | RegExp) {
  return typeof wanted === 'string' ? text.includes(wanted) : wanted.test(text)
}

export const kubectl = (args: string[], options?: RunOptions) => new Running('kubectl', args, options).ended
export const startCapk = (args: string[], options?: RunOptions) =>
  new Running('kubectl', ['capk', ...args], options)
export const capk = (args: string[], options?: RunOptions) => startCapk(args, options).ended
