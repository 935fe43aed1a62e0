import fc from 'fast-check'
import {dump, load} from 'js-yaml'
import {expect, it} from 'vitest'
import {isWithSshUser, withSshUser} from '../../../src/reconcilers/kubevirt-machine/cloud-config.js'
import {PUBLIC_KEY} from './world.js'

const CAPK = {
  name: 'capk',
  gecos: 'CAPK User',
  sudo: 'ALL=(ALL) NOPASSWD:ALL',
  groups: 'users, admin',
  ssh_authorized_keys: [PUBLIC_KEY],
}
const HEADER = '## template: jinja\n#cloud-config\n'
const inject = (body: string) => withSshUser(HEADER + body, PUBLIC_KEY)!
const read = (text: string): any => load(text)

it('adds lines and changes none', () => {
  const before =
    '\nhostname: {{ ds.meta_data.local_hostname }}\nusers:\n  # ours\n  -   name: ann\n      lock_passwd: no\n'
  const after = '\n# files\nwrite_files:\n- {path: /a, permissions: 0644, content: !!binary aGk=}\n'
  const result = inject(before + after)
  expect(result.startsWith(HEADER + before) && result.endsWith(after)).toBe(true)
  expect(read(result).users.at(-1)).toEqual(CAPK)
  expect(result).toContain(PUBLIC_KEY)
})

it.each([
  ['no users', 'a: 1', []],
  ['an end marker', 'a: 1\n...\n', []],
  ['an empty value', 'users:\na: 1\n', []],
  ['null', 'users: ~\n', []],
  ['a flow list', 'users: [default, {name: ann}]\n', ['default', {name: 'ann'}]],
  ['names with commas', 'users: default, ann\n', ['default', 'ann']],
  [
    'a mapping',
    'users:\n  ann: {shell: /bin/sh}\n  bo: true\n  cy: false\n',
    [{name: 'ann', shell: '/bin/sh'}, 'bo'],
  ],
  ['an earlier capk', 'users:\n- ann\n- {name: capk, sudo: no}\n', ['ann']],
  ['CRLF', 'users:\r\n- ann\r\na: 1\r\n', ['ann']],
  ['JSON', '{"users": ["ann"]}', ['ann']],
])('gives one users list, with capk once, for %s', (_, body, others) => {
  expect(read(inject(body)).users).toEqual([...others, CAPK])
  expect(inject(body).startsWith(HEADER)).toBe(true)
})

it('keeps what YAML 1.1 makes of each scalar when it has to rewrite', () => {
  const result = inject('users: [{name: ann, lock_passwd: no, uid: 0755, gecos: "no", shell: }]\n')
  expect(result).toContain("lock_passwd: no\n    uid: 0755\n    gecos: 'no'\n    shell: null\n")
})

it('keeps a last block of text that has no line end', () => {
  expect(read(inject('script: |\n  echo')).script).toBe('echo\n')
})

it.each([
  ['Ignition', '{"ignition": {"version": "3.3.0"}}'],
  ['a script', '#!/bin/sh\n#\necho a: b\n#cloud-config\n'],
  ['Talos', 'version: v1alpha1\nmachine: {}\n'],
  ['an empty cloud-config', '#cloud-config\n'],
  ['Jinja that a rewrite would destroy', `${HEADER}users: [{name: {{ v1.user }} }]\n`],
  ['a list', '#cloud-config\n- a\n'],
  ['Jinja that is not YAML', `${HEADER}{% if a %}\nb: 1\n{% endif %}\n`],
])('leaves %s alone', (_, text) => {
  expect(withSshUser(text, PUBLIC_KEY)).toBeUndefined()
})

it('tells layout from meaning', () => {
  const body = "runcmd: ['join a']\n"
  const isCurrent = (userData: string) => isWithSshUser(userData, HEADER + body, PUBLIC_KEY)
  const ours = inject(body)
  const relaid = HEADER + dump(read(ours), {indent: 4, sortKeys: true})
  expect([ours, relaid, HEADER + body].map(isCurrent)).toEqual([true, true, false])
  expect(isCurrent(relaid.replace('join a', 'join b'))).toBe(false)
  expect(isCurrent(relaid.replace('## template: jinja\n', ''))).toBe(false)
})

it('tells one unquoted Jinja variable from another', () => {
  const body = (variable: string) => `hostname: {{ ${variable} }}\n`
  const isCurrent = (variable: string) =>
    isWithSshUser(inject(body('a')), HEADER + body(variable), PUBLIC_KEY)
  expect(['a', 'b'].map(isCurrent)).toEqual([true, false])
})

it('changes nothing but users, and nothing more the second time, in any document', () => {
  const config = fc.dictionary(fc.stringMatching(/^[a-z_]{1,6}$/), fc.jsonValue({maxDepth: 2}), {
    minKeys: 1,
    noNullPrototype: true,
  })
  fc.assert(
    fc.property(
      config,
      fc.array(fc.record({name: fc.constantFrom('ann', 'bo')})),
      fc.integer({min: 2, max: 4}),
      fc.boolean(),
      (rest, users, indent, noArrayIndent) => {
        const body = dump(
          {...(users.length > 0 && {users}), ...rest},
          {indent, noArrayIndent, sortKeys: true},
        )
        const result = inject(body)
        expect(read(result)).toEqual({...read(body), users: [...users, CAPK]})
        expect(isWithSshUser(withSshUser(result, PUBLIC_KEY)!, HEADER + body, PUBLIC_KEY)).toBe(true)
      },
    ),
    {seed: 7, numRuns: 300},
  )
})
