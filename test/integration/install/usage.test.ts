import {writeFileSync} from 'node:fs'
import {join} from 'node:path'
import {describe, expect, it} from 'vitest'
import {readCommandLine, readFlag} from '../../../src/cli/shared/command-line.js'
import {readManifest, visibleCommands} from '../../../src/cli/shared/manifest.js'
import {capk, freePort, ROOT, scrubbedEnv} from '../../support/index.js'

const manifest = readManifest(ROOT)

describe.each([...visibleCommands(manifest)])('the help of %s', (name, {id, examples = []}) => {
  it('shows examples', async () => {
    const {code, stdout} = await capk([...name.split(' '), '--help'])
    expect(code).toBe(0)
    expect(stdout.split('\nEXAMPLES\n')[1]).toContain(`kubectl capk ${id.replace(':', ' ')}`)
    expect(stdout).not.toContain('<%')
  })

  it('uses in them only commands, flags and values that exist', () => {
    const texts = examples.map((example) => (typeof example === 'string' ? example : example.command))
    const calls = [...texts.join('\n').matchAll(/<%= config.bin %> ([^|&;)>\n]*)/g)]
    expect(calls.length).toBeGreaterThanOrEqual(Math.max(examples.length, 1))
    for (const [, call] of calls) {
      const line = readCommandLine(call.split(' -- ')[0].trim().split(' '), manifest)
      expect(line.command, call).toBeDefined()
      expect(line.awaited, call).toBeUndefined()
      expect(line.rest.filter((word) => /^-./.test(word) && !readFlag(word, line, manifest).flag)).toEqual([])
      for (const [flag, values] of line.flags) {
        const {options} = line.command!.flags[flag] as {options?: string[]}
        if (options) expect(options).toEqual(expect.arrayContaining(values.join().split(',')))
      }
    }
  })
})

it.each([
  [
    'recon',
    'There is no command "recon".',
    'Did you mean `kubectl capk reconcile`? See `kubectl capk --help`.',
  ],
  [
    'porbe blue',
    'There is no command "porbe".',
    'Did you mean `kubectl capk probe`? See `kubectl capk --help`.',
  ],
  [
    'help aply',
    'There is no command "aply".',
    'Did you mean `kubectl capk apply`? See `kubectl capk --help`.',
  ],
  ['up', 'There is no command "up".', 'Did you mean `kubectl capk sandbox up`? See `kubectl capk --help`.'],
  [
    'sandbox stats',
    'There is no command "sandbox stats".',
    'Did you mean `kubectl capk sandbox status`? See `kubectl capk sandbox --help`.',
  ],
  ['sandbox supervis', 'There is no command "sandbox supervis".', 'See `kubectl capk sandbox --help`.'],
  ['xylophone', 'There is no command "xylophone".', 'See `kubectl capk --help`.'],
  ['-n blue', 'No command was given.', 'See `kubectl capk --help`.'],
  ['probe --wacth', 'Nonexistent flag: --wacth.', 'Did you mean --watch? See `kubectl capk probe --help`.'],
  [
    'reconcile --dryrun',
    'Nonexistent flag: --dryrun.',
    'Did you mean --dry-run? See `kubectl capk reconcile --help`.',
  ],
  ['top --xylophone', 'Nonexistent flag: --xylophone.', 'See `kubectl capk top --help`.'],
  ['--tokn hunter2 probe', 'Nonexistent flag: --tokn.', 'Did you mean --token? See `kubectl capk --help`.'],
])('`%s` is told what is wrong, and what is close', async (line, cause, next) => {
  expect(await capk(line.split(' '))).toMatchObject({
    code: 2,
    stdout: '',
    stderr: `error: ${cause}\n${next}\n`,
  })
})

it('takes flags before the command, as kubectl does', async () => {
  const kubeconfig = join(scrubbedEnv().HOME!, 'empty.kubeconfig')
  writeFileSync(kubeconfig, '')
  const server = `https://127.0.0.1:${await freePort()}`
  const {stderr} = await capk(['-v', '6', '-s', server, '--namespace=top', 'describe'], {kubeconfig})
  expect(stderr).toContain(`GET ${server}/`)
  // The stack names our functions, and lines that can be read.
  expect(stderr).toMatch(/at .*\w+ \(.*dist\/commands\/describe\.cjs:\d{2,}:\d{1,3}\)/)
})

it.each(Object.keys(manifest.commands))('%s takes no argument from what is piped in', async (id) => {
  const {default: command} = await import(join(ROOT, 'src/cli/commands', `${id.replace(':', '/')}.ts`))
  expect(Object.values<any>(command.args).filter(({ignoreStdin}) => !ignoreStdin)).toEqual([])
})
