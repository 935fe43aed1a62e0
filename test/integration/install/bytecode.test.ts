import {
  chmodSync,
  cpSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs'
import {tmpdir} from 'node:os'
import {join} from 'node:path'
import {afterEach, beforeEach, expect, it} from 'vitest'
import {Running} from '../../support/cli.js'
import {ROOT} from '../../support/upstream.js'

let folder: string
const at = (path: string) => join(folder, path)
const USER_CACHE = 'home/.cache/kubectl-capk/bytecode'

/** Bytecode holds its own copy of a string, so which word is printed shows which of the two ran. */
const program = (word: string) => `exports.main = () => console.log('${word}')`

async function run(env = {}) {
  const {stdout, stderr, code} = await new Running('node', [at('bin/run.js')], {
    env: {HOME: at('home'), ...env},
  }).ended
  expect({stderr, code}).toEqual({stderr: '', code: 0})
  return stdout.trim()
}

const precompile = () =>
  new Running('node', ['-e', 'require("./dist/launch.cjs").precompile()'], {cwd: folder}).ended
const cached = () => readdirSync(at(USER_CACHE)).map((file) => join(at(USER_CACHE), file))
const identities = () => cached().map((file) => statSync(file).ino)

beforeEach(() => {
  folder = mkdtempSync(join(tmpdir(), 'capk-bytecode-'))
  for (const path of ['bin', 'dist/launch.cjs']) cpSync(join(ROOT, path), at(path), {recursive: true})
  writeFileSync(at('dist/main.cjs'), program('old'))
  mkdirSync(at('home'))
})
afterEach(() => rmSync(folder, {recursive: true}))

it('runs from the bytecode that the build made, and leaves the home folder empty', async () => {
  await precompile()
  expect(await run()).toBe('old')
  expect(readdirSync(at('home'))).toEqual([])
})

it('makes a private copy on the first run, and keeps using it', async () => {
  await run()
  const first = identities()
  expect(await run()).toBe('old')
  expect(first).toHaveLength(1)
  expect(identities()).toEqual(first)
  expect(statSync(at(USER_CACHE)).mode & 0o777).toBe(0o700)
})

it('never runs the bytecode of other source of the same length', async () => {
  await run()
  await precompile()
  writeFileSync(at('dist/main.cjs'), program('new'))
  expect(await run()).toBe('new')
})

it('keeps a copy for each set of V8 flags', async () => {
  await precompile()
  expect(await run({NODE_OPTIONS: '--max-old-space-size=300'})).toBe('old')
  expect(await run({NODE_OPTIONS: '--disallow-code-generation-from-strings'})).toBe('old')
  expect(cached().length).toBeGreaterThan(0)
  const made = identities()
  await run({NODE_OPTIONS: '--max-old-space-size=300'})
  expect(identities()).toEqual(made)
})

it.each([
  ['emptied', () => Buffer.alloc(0)],
  ['cut short', (bytes: Buffer) => bytes.subarray(0, -40)],
  ['changed', (bytes: Buffer) => Buffer.from(bytes.toString('latin1').replaceAll('old', 'bad'), 'latin1')],
  ['of another version', () => readFileSync(join(ROOT, 'test/samples/bytecode-v1'))],
])('replaces bytecode that is %s', async (_, damage) => {
  await run()
  await precompile()
  for (const file of [at('dist/main.bytecode'), ...cached()]) writeFileSync(file, damage(readFileSync(file)))
  const damaged = identities()
  expect(await run()).toBe('old')
  expect(identities()).not.toEqual(damaged)
})

it('neither reads nor writes where others could write', async () => {
  await run()
  chmodSync(cached()[0], 0o666)
  await run()
  expect(statSync(cached()[0]).mode & 0o022).toBe(0)

  rmSync(cached()[0])
  chmodSync(at(USER_CACHE), 0o777)
  expect(await run()).toBe('old')
  expect(cached()).toEqual([])
})

it('runs with nowhere to write', async () => {
  writeFileSync(at('home/.cache'), '')
  expect(await run()).toBe('old')
})

it('leaves one whole file when first runs race', async () => {
  expect(await Promise.all(Array.from({length: 6}, () => run()))).toEqual(Array(6).fill('old'))
  const made = identities()
  await run()
  expect(made).toHaveLength(1)
  expect(identities()).toEqual(made)
})
