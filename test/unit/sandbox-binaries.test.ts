import {createHash} from 'node:crypto'
import {mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync} from 'node:fs'
import {createServer} from 'node:http'
import {tmpdir} from 'node:os'
import {join} from 'node:path'
import {load} from 'js-yaml'
import {create} from 'tar'
import {afterEach, beforeEach, expect, test} from 'vitest'
import {officialArchive} from '../../src/sandbox/binaries/envtest.js'
import {findBinaries} from '../../src/sandbox/binaries/find.js'
import {listen} from '../../src/sandbox/servers/ports.js'
import {upstreamMissing, upstreamPath} from '../support/upstream.js'

const ALL = ['etcd', 'kube-apiserver', 'kubectl']
let root: string
let server
let archive
let requests: number
let respond

function programs(folder: string, names = ALL, script = '') {
  mkdirSync(join(root, folder), {recursive: true})
  for (const name of names) writeFileSync(join(root, folder, name), `#!/bin/sh\n${script}`, {mode: 0o755})
  return join(root, folder)
}

const find = (env = {}, more = {}) =>
  findBinaries({env: {KUBECTL_CAPK_CACHE: join(root, 'cache'), ...env}, archive, ...more})
const cached = (name: string) => join(root, 'cache/kubernetes-1.34', name)

beforeEach(async () => {
  root = mkdtempSync(join(tmpdir(), 'capk-binaries-'))
  programs('controller-tools/envtest')
  create({sync: true, gzip: true, cwd: root, file: join(root, 'archive')}, ['controller-tools'])
  const bytes = readFileSync(join(root, 'archive'))
  requests = 0
  respond = (response) => response.end(bytes)
  server = createServer((_, response) => {
    requests++
    respond(response)
  })
  archive = {
    url: `http://127.0.0.1:${await listen(server)}/envtest.tar.gz`,
    sha512: createHash('sha512').update(bytes).digest('hex'),
  }
})

afterEach(() => {
  server.close().closeAllConnections()
  rmSync(root, {recursive: true})
})

test('KUBEBUILDER_ASSETS comes before the cache, and the cache before PATH', async () => {
  const PATH = programs('path')
  expect((await find({PATH})).etcd).toBe(join(PATH, 'etcd'))
  programs('cache/kubernetes-1.34')
  expect((await find({PATH})).etcd).toBe(cached('etcd'))
  expect((await find({PATH, KUBEBUILDER_ASSETS: programs('assets')})).etcd).toBe(join(root, 'assets/etcd'))
  expect(requests).toBe(0)
})

test('a wrong KUBEBUILDER_ASSETS is an error, not a reason to download', async () => {
  await expect(find({KUBEBUILDER_ASSETS: programs('assets', ['etcd'])})).rejects.toThrow(
    'has no kube-apiserver',
  )
  expect(requests).toBe(0)
})

test('the archive is fetched once', async () => {
  expect(await find()).toEqual({
    etcd: cached('etcd'),
    apiServer: cached('kube-apiserver'),
    kubectl: cached('kubectl'),
  })
  await find()
  expect(requests).toBe(1)
  expect(readdirSync(join(root, 'cache'))).toEqual(['kubernetes-1.34'])
})

test('kubectl is fetched only for those who need it', async () => {
  const PATH = programs('path', ['etcd', 'kube-apiserver'])
  expect((await find({PATH})).kubectl).toBeUndefined()
  expect((await find({PATH}, {needsKubectl: true})).kubectl).toBe(cached('kubectl'))
})

test.each([
  ['checksum is wrong', (response) => response.end('something else')],
  ['answered 404', (response) => response.writeHead(404).end()],
  [
    'closed',
    (response) => response.writeHead(200, {'content-length': 99}).write('half', () => response.destroy()),
  ],
])('a download that fails (%s) leaves nothing', async (cause, answer) => {
  respond = answer
  await expect(find()).rejects.toThrow(cause)
  expect(readdirSync(join(root, 'cache'))).toEqual([])
})

test('an interrupted download leaves nothing', async () => {
  const interruption = new AbortController()
  respond = (response) => response.write('half', () => interruption.abort())
  await expect(find({}, {signal: interruption.signal})).rejects.toThrow('abort')
  expect(readdirSync(join(root, 'cache'))).toEqual([])
})

test('conda comes before the archive', async () => {
  const script = `while [ "$1" != --prefix ]; do shift; done; /bin/mkdir "$2"; /bin/cp -R "${root}/controller-tools/envtest" "$2/bin"`
  expect((await find({PATH: programs('path', ['mamba'], script)})).kubectl).toBe(cached('kubectl'))
  expect(requests).toBe(0)
})

test('a failing conda falls back to the archive, and is quoted if that fails too', async () => {
  const PATH = programs('path', ['conda'], 'echo no such package; exit 1')
  await expect(find({PATH}, {archive: {...archive, sha512: ''}})).rejects.toThrow(
    /no such package.*\n.*checksum/,
  )
  expect((await find({PATH})).etcd).toBe(cached('etcd'))
})

test.skipIf(upstreamMissing).each(['linux x64', 'linux arm64', 'darwin x64', 'darwin arm64'])(
  'the pinned archive for %s is a published one',
  (target) => {
    const {url, sha512} = officialArchive(...(target.split(' ') as [string, string]))!
    const {releases} = load(readFileSync(upstreamPath('envtest-releases.yaml'), 'utf8')) as any
    expect(Object.values(releases).flatMap(Object.values)).toContainEqual({selfLink: url, hash: sha512})
  },
)
