import {spawnSync} from 'node:child_process'
import {existsSync, readdirSync, readFileSync} from 'node:fs'
import {dirname, join} from 'node:path'
import {expect, it} from 'vitest'
import {ROOT} from '../support/upstream.js'

const docs = readdirSync(join(ROOT, 'docs'))
  .filter((name) => name.endsWith('.md'))
  .map((name) => `docs/${name}`)
const proseOf = (page: string) => readFileSync(join(ROOT, page), 'utf8').replace(/^```.*?^```/gms, '')
const linksOf = (page: string) =>
  [
    ...proseOf(page)
      .replace(/`[^`\n]*`/g, '')
      .matchAll(/\]\(([^)\s]+)\)/g),
  ].map(([, link]) => link)

/** As GitHub makes them. */
const anchorsOf = (page: string) =>
  [...proseOf(page).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  )

it.each(['README.md', 'test/support/README.md', ...docs])('the links of %s resolve', (page) => {
  const broken = linksOf(page).filter((link) => {
    const [path, anchor] = link.split('#')
    const target = path ? join(dirname(page), path) : page
    const isThere = existsSync(join(ROOT, target)) && (!anchor || anchorsOf(target).includes(anchor))
    return !link.startsWith('https://') && !isThere
  })
  expect(broken).toEqual([])
})

it('the README leads to every page', () => {
  const linked = linksOf('README.md').map((link) => link.split('#')[0])
  expect(docs.filter((page) => !linked.includes(page))).toEqual([])
})

it.each(['command', 'reason'])('the %s reference is what the source says', (page) => {
  const script = join(ROOT, `scripts/${page}-reference.ts`)
  const {status, stderr} = spawnSync(join(ROOT, 'node_modules/.bin/tsx'), [script, '--check'], {
    encoding: 'utf8',
  })
  expect(status, stderr).toBe(0)
})
