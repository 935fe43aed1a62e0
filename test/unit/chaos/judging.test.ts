import {readFileSync, rmSync} from 'node:fs'
import {dirname} from 'node:path'
import {describe, expect, it} from 'vitest'
import {hasNoBug, keepsSecrets} from '../../chaos/checks.js'
import {FAULT_KINDS, planOf, SCENARIOS} from '../../chaos/plan.js'
import {Report} from '../../chaos/report.js'
import {growthIn} from '../../chaos/soak.js'

describe('the fault harness', () => {
  it('gives a seed the same plan each time, and each scenario every fault within 1,000 seeds', () => {
    const plans = () => Array.from({length: 1000}, (_, at) => planOf(at + 1))
    expect(plans()).toEqual(plans())
    for (const scenario of SCENARIOS) {
      const faults = plans().flatMap((plan) => (plan.scenario === scenario ? plan.faults : []))
      expect(new Set(faults.map(({kind}) => kind))).toEqual(new Set(FAULT_KINDS))
      expect(faults.some(({times}) => times === 100)).toBe(true)
    }
  })

  it('finds a secret in plain text, and wherever it stands in a base64 text', () => {
    const secret = 'planted0123456789abcdef01234567'
    const texts = [
      secret,
      ...['', 'a', 'ab'].flatMap((start) => [start + secret, `${start}${secret}z`].map(btoa)),
    ]
    for (const text of texts)
      expect(keepsSecrets([secret], {here: `first\n${text}`})).toEqual(['A secret is in here, on line 2'])
    expect(keepsSecrets([secret], {here: btoa('planted0123, and no more of it')})).toEqual([])
  })

  it('tells an error of the runtime from a refusal', () => {
    expect(hasNoBug("failed  Error: Cannot read properties of undefined (reading 'uid')")).toHaveLength(1)
    expect(hasNoBug('error: Cannot read machines on the management cluster.')).toEqual([])
  })

  it('finds growth in a soak, but for memory only after the warm-up', () => {
    const level = {heap: 2 ** 24, buffers: 0, sockets: 3, timers: 20}
    const warm = {...level, heap: 2 ** 25}
    expect(growthIn([level, warm, warm, warm])).toEqual([])
    for (const [what, more] of Object.entries({heap: 2 ** 21, buffers: 2 ** 21, sockets: 1, timers: 1}))
      expect(growthIn([level, warm, warm, {...warm, [what]: warm[what] + more}])).toEqual([
        expect.stringContaining(`Its ${what} grew`),
      ])
  })

  it('prints a failing seed with its replay command, and what fired', () => {
    let printed = ''
    const report = new Report((text) => (printed += `${text}\n`))
    const run = {
      fired: ['cut' as const],
      launches: 1,
      metRestart: false,
      ms: 1,
      transcript: () => 'its output',
    }
    report.take({...run, seed: 1, plan: planOf(1), violations: []})
    report.take({...run, seed: 2, plan: planOf(2), violations: ['A VM is left over']})
    report.conclude(2)
    expect(printed).toMatch(/^Seed 2 FAILED.*\n {2}A VM is left over\n.*\n {2}Replay: npm run chaos -- 2\n/)
    expect(printed).toMatch(/\n {2}cut +2\n.*1 of 2 seeds passed/s)
    const [, file = ''] = /Transcript: (.*)/.exec(printed) ?? []
    expect(readFileSync(file, 'utf8')).toContain('its output')
    rmSync(dirname(file), {recursive: true})
  })
})
