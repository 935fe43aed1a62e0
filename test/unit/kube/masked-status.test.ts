import {expect, test} from 'vitest'
import {parseStatus} from '../../../src/kube/errors.js'
import {parseWarnings} from '../../../src/kube/warnings.js'

const told = (message: string) => parseStatus(JSON.stringify({kind: 'Status', message})).message

test.each([
  ['a: Invalid value: "hunter": field is immutable', 'a: Invalid value: "***": field is immutable'],
  ['a: Invalid value: core.Spec{Env:[]string{"hunter"}}: field is immutable', 'a: field is immutable'],
  [
    'spec is immutable\n  core.Spec{\n-\u00a0\tValue: "hunter",\n+\u00a0\tValue: "new",\n  }',
    'spec is immutable (changed: Value)',
  ],
  ['a: Invalid value: "A_": must be lower case', 'a: Invalid value: "A_": must be lower case'],
  ['denied:\n- no owner label', 'denied:\n- no owner label'],
])('the refusal %j reads %j', (message, shown) => {
  expect(told(message)).toBe(shown)
})

test("a proxy's page is masked before it is cut, and so is a warning", () => {
  expect(parseStatus(`${'x '.repeat(140)}https://me:hunterhunter@localhost`).message).not.toContain('hunter')
  expect(parseWarnings('299 - "see https://me:hunter@localhost"')).toEqual(['see https://me:***@localhost'])
})
