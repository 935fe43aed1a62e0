import {join} from 'node:path'
import {describe, expect, test} from 'vitest'
import {promtool, promtoolMissing} from '../../support/promtool.js'

const near = (path: string) => join(import.meta.dirname, path)

describe.skipIf(promtoolMissing)('the alert rules', () => {
  test('are accepted by promtool', () => {
    const checked = promtool(['check', 'rules', '--lint-fatal', near('../../../deploy/alerts/rules.yaml')])
    expect(checked).toEqual({status: 0, output: expect.stringContaining('4 rules found')})
  })

  test('fire when they should, and only then', () => {
    const tested = promtool(['test', 'rules', near('rules.test.yaml')])
    expect(tested).toEqual({status: 0, output: expect.stringContaining('SUCCESS')})
  })
})
