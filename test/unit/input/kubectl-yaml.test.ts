import {mkdtempSync, rmSync, writeFileSync} from 'node:fs'
import {tmpdir} from 'node:os'
import {join} from 'node:path'
import fc from 'fast-check'
import {expect, it, onTestFinished} from 'vitest'
import {parseDocuments} from '../../../src/apply/input/documents.js'
import {Allowance, Faults} from '../../../src/apply/input/faults.js'
import {kubectl} from '../../support/cli.js'
import {yamlFields} from './yaml-texts.js'

const REFUSED = 'refused'

/** Integers of 64 bits as their digits, since a double would hide a wrong last one. */
function comparable(_: string, value: unknown) {
  if (typeof value !== 'bigint') return value
  return BigInt.asIntN(64, value) === value ? `${value}n` : Number(value)
}

function ours(text: string) {
  const faults = new Faults()
  const [document] = parseDocuments({name: 'file', text}, {faults, allowance: new Allowance(), notices: []})
  return document ? JSON.parse(JSON.stringify(document.value, comparable)).spec : REFUSED
}

/** One call for all. A file of its own for each, since kubectl leaves a file at its first fault. */
async function theirs(texts: string[]) {
  const folder = mkdtempSync(join(tmpdir(), 'capk-yaml-'))
  onTestFinished(() => rmSync(folder, {recursive: true}))
  for (const [at, text] of texts.entries()) writeFileSync(join(folder, `${at}.yaml`), text)
  const {stdout} = await kubectl(['label', '--local', '-f', folder, 'read=yes', '-o', 'json'])
  const exact = stdout.replace(/(?<= )-?\d{16,19}(?=,?$)/gm, (digits) =>
    Number.isSafeInteger(Number(digits)) ? digits : JSON.stringify(BigInt(digits), comparable),
  )
  const read = new Map(
    exact
      .split(/^(?=\{)/m)
      .map((json) => JSON.parse(json))
      .map(({metadata, spec}) => [metadata.name, spec]),
  )
  return texts.map((_, at) => (read.has(`n${at}`) ? read.get(`n${at}`) : REFUSED))
}

it('YAML has the value that kubectl gives it, or both refuse it', async () => {
  const fields = fc.sample(yamlFields, {seed: 9, numRuns: 4000})
  const texts = fields.map((text, at) => `apiVersion: a.test/v1\nkind: A\nmetadata: {name: n${at}}\n${text}`)
  const expected = (await theirs(texts)).map((value) => JSON.parse(JSON.stringify([value]))[0])
  const sorted = (value) =>
    JSON.stringify(value, (_, each) =>
      each?.constructor === Object ? Object.fromEntries(Object.entries(each).sort()) : each,
    )
  const differences = texts
    .map((text, at) => ({
      text: text.slice(text.indexOf('spec:')),
      kubectl: sorted(expected[at]),
      ours: sorted(ours(text)),
    }))
    .filter(({kubectl, ours}) => kubectl !== ours)
    .sort((a, b) => a.text.length - b.text.length)
  expect(differences.slice(0, 5)).toEqual([])
  expect(expected.filter((value) => value !== REFUSED).length).toBeGreaterThan(3000)
})

function refusalOf(text: string) {
  const faults = new Faults()
  Array.from(parseDocuments({name: 'file', text}, {faults, allowance: new Allowance(), notices: []}))
  return () => faults.throwIfAny()
}

it("an empty last item leaves the outer list's next item where it is", () =>
  expect(ours('spec:\n- args:\n  - a\n  -\n- name: b\n  text: |2\n      -\n    - c\n')).toEqual([
    {args: ['a', null]},
    {name: 'b', text: '  -\n- c\n'},
  ]))

it.each([
  ['```yaml\na: b\n```\n', 'file:1: broken YAML: a Markdown fence'],
  ['a: b\nc:\u00a0d\ne: f\n', 'file:2: broken YAML: a no-break space'],
  ['{"a": "b"}\n// why\n', 'file:2: broken YAML: a // comment'],
  ['a: b\n~: c\n', 'file:2: a key is null'],
])('%j is refused with its cause and line', (text, message) => expect(refusalOf(text)).toThrow(message))

it('a key named __proto__ is a key like any other', () =>
  expect(JSON.stringify(ours('spec:\n  __proto__: {a: 1}\n  b: {<<: {__proto__: 2}}\n'))).toBe(
    '{"__proto__":{"a":1},"b":{"__proto__":2}}',
  ))

it.each([
  ['kind: A\nkind: B\n', 1],
  ['a: 1\nkind: A\nb: 2\nkind: B\n', 1],
  ['kind: A\nb:\n  kind: B\n---\nkind: C\n', 0],
  ['a: 1\n', 0],
])('%j gets %i notices of a missing ---', (text, count) => {
  const notices = []
  Array.from(
    parseDocuments({name: 'file', text}, {faults: new Faults(), allowance: new Allowance(), notices}),
  )
  expect(notices).toHaveLength(count)
})
