// As a user would: with npm, outside the checkout, on the Node that runs this test.
import {execFile} from 'node:child_process'
import {createHash} from 'node:crypto'
import {cpSync, lstatSync, mkdirSync, readdirSync, readFileSync, rmSync, symlinkSync} from 'node:fs'
import {tmpdir} from 'node:os'
import {delimiter, dirname, join} from 'node:path'
import {promisify} from 'node:util'
import yaml from 'js-yaml'
import {afterAll, beforeAll, describe, expect, it} from 'vitest'
import {VirtualMachines} from '../../../src/model/kubevirt.js'
import {scratchFolder} from '../../../src/sandbox/servers/scratch-folder.js'
import {
  capk,
  capkInTerminal,
  type Fleet,
  INFRA_NAMESPACE,
  kubectl,
  ROOT,
  scrubbedEnv,
  startFleet,
  tmuxMissing,
} from '../../support/index.js'

const {version} = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'))
const scratch = scratchFolder(tmpdir())
const at = (...path: string[]) => join(scratch.path, ...path)
const TARBALL = at('release', `kubectl-capk-${version}.tgz`)
let fleet: Fleet

/** With the developer's own registry and cache, but not what `npm test` adds about this package. */
async function run(cwd: string, program: string, ...args: string[]) {
  const ofThisRun = /^(npm_(package|lifecycle|command)|npm_config_(global_|local_)?prefix|INIT_CWD|NODE_ENV)/
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !ofThisRun.test(name)))
  const path = process.env.PATH!.split(delimiter).filter((folder) => !folder.includes('node_modules'))
  env.PATH = [dirname(process.execPath), ...path].join(delimiter)
  return (await promisify(execFile)(program, args, {cwd, env})).stdout
}

const installGlobally = (what: string, prefix: string) =>
  run(scratch.path, 'npm', 'install', '--global', '--prefer-offline', '--prefix', prefix, what)

/** What a clone would hold, with any changes that are not committed yet. */
async function commitSources(repository: string) {
  const sources = readdirSync(ROOT).filter(
    (name) => !['.git', 'dist', 'node_modules', 'release'].includes(name),
  )
  for (const name of sources) cpSync(join(ROOT, name), join(repository, name), {recursive: true})
  const author = ['user.name=Test', 'user.email=test@localhost', 'commit.gpgsign=false'].flatMap(
    (setting) => ['-c', setting],
  )
  for (const step of [['init'], ['add', '.'], [...author, 'commit', '--no-verify', '-m', 'Sources']]) {
    await run(repository, 'git', ...step)
  }
}

/** The programs that the tests need, and no plugin but the one in `bin`. */
function using(bin: string) {
  const home = join(dirname(bin), 'home')
  mkdirSync(home, {recursive: true})
  const env = {HOME: home, PATH: [bin, at('tools'), '/usr/bin', '/bin'].join(delimiter)}
  return {env, kubeconfig: fleet.management.product}
}

beforeAll(async () => {
  mkdirSync(at('tools'))
  for (const tool of ['etcd', 'kube-apiserver', 'kubectl', 'node']) {
    symlinkSync(join(scrubbedEnv().HOME!, 'bin', tool), at('tools', tool))
  }
  await commitSources(at('repository'))
  // Packing rebuilds dist/, which the other tests are running from.
  await run(scratch.path, 'git', 'clone', 'repository', 'checkout')
  symlinkSync(join(ROOT, 'node_modules'), at('checkout/node_modules'))
  await run(
    at('checkout'),
    'npm',
    'run',
    'release',
    '--',
    '--out',
    at('release'),
    '--url',
    'https://localhost/v1/',
  )
  rmSync(at('checkout'), {recursive: true})
  fleet = await startFleet()
})
afterAll(async () => {
  await fleet?.stop()
  await scratch.remove()
})

/** Makes a cluster's VM, and then shows its machine. */
async function expectToWork(bin: string, name: string) {
  const options = using(bin)
  await fleet.addCluster({name, workers: 0})
  await fleet.simulators.idle()
  const reconciled = await capk(['reconcile', `cluster/${name}`, '--wait'], options)
  expect(reconciled.code, reconciled.stderr).toBe(0)
  const {items} = await fleet.infra.client.list(VirtualMachines, {namespace: INFRA_NAMESPACE})
  expect(items.filter(({metadata}) => metadata.name.startsWith(`${name}-`))).toHaveLength(1)

  expect((await capk(['top', 'machines', '--once'], options)).stdout).toContain(`${name}-cp`)
  expect((await kubectl(['__complete', 'capk', 'probe', name], options)).stdout).toBe(`${name}\n:4\n`)
  if (tmuxMissing) return
  const terminal = await capkInTerminal(['top', 'machines'], options)
  try {
    await terminal.waitFor(`${name}-cp`)
    await terminal.press('q')
    expect(await terminal.exitCode(), await terminal.screen({history: true})).toBe(0)
  } finally {
    await terminal.close()
  }
}

describe.each([
  ['tarball', TARBALL],
  ['git', `git+file://${at('repository')}`],
])('a global install from %s', (name, source) => {
  const bin = at(name, 'bin')
  const installed = at(name, 'lib/node_modules/kubectl-capk')
  beforeAll(() => installGlobally(source, at(name)))

  it('is a folder of its own, with bytecode and no dependencies', () => {
    expect(lstatSync(installed).isDirectory()).toBe(true)
    expect(readdirSync(bin).sort()).toEqual(['kubectl-capk', 'kubectl_complete-capk'])
    expect(readdirSync(installed).sort()).toEqual([
      'LICENSE',
      'README.md',
      'bin',
      'dist',
      'oclif.manifest.json',
      'package.json',
    ])
    expect(readdirSync(join(installed, 'dist'))).toContain('main.bytecode')
    expect(readFileSync(join(installed, 'dist/THIRD-PARTY-NOTICES.txt'), 'utf8')).toMatch(/^==== ink \d/m)
  })

  it('reconciles, completes and runs top', () => expectToWork(bin, name))

  it('runs the demo', async () => {
    const {code, stdout, stderr} = await capk(['demo'], {env: using(bin).env})
    expect(code, stderr).toBe(0)
    expect(stdout.match(/^blue-\S+ +Running/gm)).toHaveLength(3)
  })

  it('can be imported', async () => {
    const script = "import('kubectl-capk').then(({reconcile}) => console.log(typeof reconcile))"
    expect(await run(at(name, 'lib'), 'node', '-e', script)).toBe('function\n')
  })
})

describe('a release', () => {
  const read = (file: string) => readFileSync(at('release', file))
  const sha256 = (file: string) => createHash('sha256').update(read(file)).digest('hex')

  it('has a checksum for each file', () => {
    const files = readdirSync(at('release')).filter((file) => file !== 'checksums.txt')
    expect(files).toHaveLength(3)
    expect(`${read('checksums.txt')}`.trim().split('\n').sort()).toEqual(
      files.map((file) => `${sha256(file)}  ${file}`).sort(),
    )
  })

  it('runs when it is unpacked and linked as krew does it', async () => {
    const {metadata, spec}: any = yaml.load(`${read('capk.yaml')}`)
    const [{uri, sha256: stated, bin}] = spec.platforms
    const archive = uri.replace('https://localhost/v1/', '')
    expect(stated).toBe(sha256(archive))

    const store = at('krew/store', metadata.name, spec.version)
    for (const folder of [store, at('krew/bin')]) mkdirSync(folder, {recursive: true})
    await run(store, 'tar', 'xzf', at('release', archive))
    symlinkSync(join(store, bin), at('krew/bin', `kubectl-${metadata.name}`))
    await run(store, 'env', `KREW_ROOT=${at('krew')}`, 'sh', '-c', /ln -s.*/.exec(spec.caveats)![0])
    await expectToWork(at('krew/bin'), 'krew')
    expect(readdirSync(at('krew/home'), {recursive: true}).join()).toContain('bytecode')
  })
})
