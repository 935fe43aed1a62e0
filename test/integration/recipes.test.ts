// Types docs/recipes.md into one bash, as its reader would.
import {spawn} from 'node:child_process'
import {mkdtempSync, readFileSync, rmSync, symlinkSync} from 'node:fs'
import {tmpdir} from 'node:os'
import {join} from 'node:path'
import {afterAll, expect, it} from 'vitest'
import {until} from '../../src/sandbox/until.js'
import {capk, ROOT, scrubbedEnv} from '../support/index.js'

const END = '\n<<exit '

function stepsOf(section: string) {
  const blocks = [...section.matchAll(/^```console\n(.*?)^```$/gms)].map(([, block]) => block).join('')
  return blocks
    .split(/^\$ /m)
    .slice(1)
    .map((step) => {
      const [, typed, shown] = /^(.*\n(?:> .*\n)*)([\s\S]*)$/.exec(step)!
      return {command: typed.replace(/^> /gm, ''), shown, exit: Number(/# exits (\d+)/.exec(typed)?.[1] ?? 0)}
    })
}

/** Columns are as wide as their random names, so spacing does not count. */
const squeezed = (text: string) => text.replace(/ +/g, ' ').replace(/^ | $/gm, '')

/** `…` is any text within a line, and alone on its line, any number of lines. */
function patternOf(shown: string) {
  const literal = squeezed(shown).replace(/[\\^$.*+?()[\]{}|]/g, '\\$&')
  return new RegExp(`^${literal.replace(/^…\n/gm, '(?:.*\\n)*').replaceAll('…', '.*')}$`)
}

const recipes = readFileSync(join(ROOT, 'docs/recipes.md'), 'utf8')
  .split(/^#{1,2} /m)
  .slice(1)
  .map((section) => ({title: section.split('\n')[0], steps: stepsOf(section)}))

const cwd = mkdtempSync(join(tmpdir(), 'capk-recipes-'))
symlinkSync(join(ROOT, 'examples'), join(cwd, 'examples'))
const env = {KUBECTL_CAPK_CACHE: join(cwd, 'cache')}
// A process group of its own, so that a failure leaves none of its background jobs.
const shell = spawn('bash', {cwd, env: scrubbedEnv({env}), detached: true})
let heard = ''
shell.stdout.setEncoding('utf8').on('data', (chunk) => {
  heard += chunk
})
shell.stdin.write('exec 2>&1\n')

afterAll(async () => {
  process.kill(-shell.pid!, 'SIGKILL')
  await capk(['sandbox', 'down'], {env})
  rmSync(cwd, {recursive: true})
})

async function type(command: string) {
  heard = ''
  shell.stdin.write(`{ ${command}} </dev/null; echo "${END}$?>>"\n`)
  await until(command, () => heard.includes(END) && heard.endsWith('>>\n'))
  const [output, exit] = heard.split(END)
  return {output, exit: Number.parseInt(exit, 10)}
}

it('shown output is compared strictly, but for spacing and …', () => {
  expect('a 1\nb\nc\n').toMatch(patternOf('a   …\n…\n'))
  expect('a\nb\n').not.toMatch(patternOf('a\n'))
  expect('ab\n').not.toMatch(patternOf('a.\n'))
  expect('error\n').not.toMatch(patternOf(''))
})

it.each(recipes)('$title', async ({steps}) => {
  expect(steps).not.toEqual([])
  for (const {command, shown, exit} of steps) {
    const result = await type(command)
    expect(squeezed(result.output), `${command}${result.output}`).toMatch(patternOf(shown))
    expect(result.exit, command).toBe(exit)
  }
})
