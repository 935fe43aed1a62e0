import {mkdtempSync, readFileSync, rmSync, writeFileSync} from 'node:fs'
import {tmpdir} from 'node:os'
import {join} from 'node:path'
import {Readable} from 'node:stream'
import fc from 'fast-check'
import {afterAll, describe, expect, it} from 'vitest'
import {Faults} from '../../../src/apply/input/faults.js'
import {Substitution} from '../../../src/apply/input/substitution.js'
import {readVariables} from '../../../src/apply/input/variables.js'
import {NetworkError} from '../../../src/kube/errors.js'
import {NARROW_LIMITS} from '../../../src/kube/limits.js'
import {watchFrames} from '../../../src/kube/watch-frames.js'
import {parseDuration} from '../../../src/model/duration.js'
import {BadInput} from '../../../src/model/failure.js'
import {decodeText} from '../../../src/model/text.js'
import {plain} from '../../../src/print/style.js'
import {traceLines} from '../../../src/print/trace-lines.js'
import {replay} from '../../../src/services/trace.js'

const folder = mkdtempSync(join(tmpdir(), 'capk-fuzz-'))
afterAll(() => rmSync(folder, {recursive: true}))

const runs = (numRuns: number) => ({seed: 9, numRuns})
const madeOf = (pieces: string[], maxLength = 14) =>
  fc.string({unit: fc.constantFrom(...pieces), maxLength, size: 'max'})

/** The result, or the message of a refusal. Any other error is a crash. */
async function outcomeOf<T>(work: () => T | Promise<T>, refusal: new (...args: any[]) => Error = BadInput) {
  try {
    return {value: await work()}
  } catch (error) {
    if (!(error instanceof refusal)) throw error
    return {refusal: error.message}
  }
}

/** The same JSON with one value, at any depth, replaced or removed. */
function mutated(value: any, path: number[], replacement: unknown): unknown {
  const keys = typeof value === 'object' && value ? Object.keys(value) : []
  if (path.length === 0 || keys.length === 0) return replacement
  const key = keys[path[0] % keys.length]
  return Object.assign(structuredClone(value), {[key]: mutated(value[key], path.slice(1), replacement)})
}
const mutation = fc.tuple(
  fc.array(fc.nat(), {minLength: 1, maxLength: 4}),
  fc.oneof(
    fc.jsonValue({maxDepth: 2}),
    fc.constantFrom(undefined, '', '__proto__', -1, 1e308, '0', [null], {toString: 1}),
  ),
)

describe('bytes', () => {
  const text = fc.string({unit: 'grapheme'}).filter((each) => !/^\ufeff|\0/.test(each))

  it('give the same text in UTF-8, with or without a mark, and in UTF-16 of either order', () =>
    fc.assert(
      fc.property(text, (each) => {
        const wide = () => Buffer.from(`\ufeff${each}`, 'utf16le')
        const saved = [Buffer.from(each), Buffer.from(`\ufeff${each}`), wide(), wide().swap16()]
        expect(saved.map(decodeText)).toEqual(Array(4).fill(each))
      }),
      runs(300),
    ))

  it.each([
    [Buffer.from('a\nb\né', 'latin1'), 'not UTF-8 text', 3],
    [Buffer.from('a\nb', 'utf16le'), 'not UTF-8 text, nor UTF-16 with a byte-order mark', 1],
    [Buffer.from('\ufeffa\nb\ud800c', 'utf16le'), 'not UTF-16 text', 2],
  ])('that are ambiguous are refused with their line: %#', (bytes, message, line) =>
    expect(() => decodeText(bytes)).toThrow(expect.objectContaining({message, line})),
  )
})

describe('variables', () => {
  function fill(text: string, values: object) {
    const faults = new Faults()
    const substitution = new Substitution(new Map(Object.entries(values)), faults)
    const filled = substitution.fill({name: 'f', text}).text
    substitution.reportUnset()
    faults.throwIfAny()
    return filled
  }

  async function read(text: string) {
    const faults = new Faults()
    const variables = await readVariables(
      {files: ['f'], assignments: []},
      async (name) => ({name, text}),
      faults,
    )
    faults.throwIfAny()
    return Object.fromEntries(variables)
  }

  it('in any text are filled in, or refused with a line and without a value', () => {
    const pieces = ['${V', '${V', '${U', '${#V', '}', '}', '}', ':=', ':-', ...'$:/#%^,*?[]\\-19 é\n']
    const property = fc.asyncProperty(madeOf(pieces), async (text) => {
      const {value, refusal} = await outcomeOf(() => fill(text, {V: 'hush.é'}))
      if (refusal) expect(refusal).toMatch(/^(?!.*hush).*f:\d+: /s)
      else if (!/\$[${]/.test(text)) expect(value).toBe(text)
    })
    return fc.assert(property, runs(2000))
  })

  it('keep any value as it is, and so does text whose dollars are doubled', () =>
    fc.assert(
      fc.property(madeOf([...'${}V&`\\\n']), madeOf([...'${}V&`\\\n']), (text, V) => {
        expect(fill(`${text.replaceAll('$', () => '$$')}\${V}`, {V})).toBe(text + V)
      }),
      runs(1000),
    ))

  it('in a file keep their values, however they are quoted', () => {
    const spellings = [
      (value: string) => `V="${value.replace(/["\\$`]/g, '\\$&')}" # why`,
      (value: string) => (value.includes("'") ? undefined : `export V = '${value}'`),
      (value: string) => (/^["'\s]|\s$|\s#|\n/.test(value) ? undefined : `V=${value}  # why`),
      (value: string) => `V: ${JSON.stringify(value)}`,
    ]
    const property = fc.asyncProperty(
      madeOf([...'a0é =:#$`"\'\\\n']),
      fc.constantFrom(...spellings),
      fc.constantFrom('\n', '\r\n'),
      async (V, spell, end) => {
        fc.pre(spell(V) !== undefined)
        expect(await read(`\n# note\n${spell(V)}\n\n`.replaceAll('\n', end))).toEqual({V})
      },
    )
    return fc.assert(property, runs(2000))
  })

  it('in any file are read, or refused with a line and without a value', () => {
    const pieces = ['V=', 'V: ', 'export ', 'hush', '---', '&a', '*a', '!', ...'"\'\\#[{|- \t\r\n\n']
    const property = fc.asyncProperty(madeOf(pieces), async (text) => {
      const {value, refusal} = await outcomeOf(() => read(text))
      if (refusal) expect(refusal).toMatch(/^(?!.*hush).*f:\d+: /s)
      else expect(Object.values(value!).filter((each) => typeof each !== 'string')).toEqual([])
    })
    return fc.assert(property, runs(2000))
  })
})

describe('durations', () => {
  it('are the sum of their terms', () => {
    const term = fc.tuple(
      fc.nat(9999),
      fc.constantFrom(['ms', 1], ['s', 1e3], ['m', 6e4], ['h', 36e5]) as fc.Arbitrary<[string, number]>,
    )
    const property = fc.property(fc.array(term, {minLength: 1, maxLength: 4}), (terms) => {
      const text = terms.map(([hundredths, [unit]]) => `${hundredths / 100}${unit}`).join('')
      expect(parseDuration(text)).toBeCloseTo(
        terms.reduce((sum, [hundredths, [, ms]]) => sum + (hundredths * ms) / 100, 0),
      )
    })
    fc.assert(property, runs(1000))
  })

  it('in any text fit a timer, or are refused', () => {
    const property = fc.asyncProperty(madeOf(['999999', ...'0159.hmsnuµe-+ '], 8), async (text) => {
      const {value, refusal} = await outcomeOf(() => parseDuration(text))
      if (refusal) expect(refusal).toContain(`"${text}"`)
      else expect(value! >= 0 && value! < 2 ** 31).toBe(true)
    })
    return fc.assert(property, runs(1000))
  })
})

it('watch frames that are damaged anywhere come out sound, or are refused without being quoted', () => {
  const frames = [
    {type: 'MODIFIED', object: {metadata: {name: 'a', resourceVersion: '1'}, data: 'hush'}},
    {
      type: 'ERROR',
      object: {code: 410, message: 'old', details: {retryAfterSeconds: 1, causes: [{message: 'x'}]}},
    },
  ]
  const damage = fc.option(fc.tuple(fc.nat(), fc.nat(255)), {freq: 2})
  const property = fc.asyncProperty(
    fc.constantFrom(...frames),
    mutation,
    damage,
    async (frame, change, byte) => {
      const bytes = Buffer.from(`${JSON.stringify(mutated(frame, ...change))}\n`)
      if (byte) bytes[byte[0] % bytes.length] = byte[1]
      const read = () => Readable.from(watchFrames(Readable.from([bytes]), NARROW_LIMITS)).toArray()
      const {value = [], refusal} = await outcomeOf(read, NetworkError)
      expect([undefined, 'it sent a line that is not a watch event.']).toContain(refusal)
      for (const {type, object} of value) {
        const [text, code] =
          type === 'ERROR' ? [object.message, object.code] : [object.metadata.resourceVersion]
        expect([typeof (text ?? ''), typeof (code ?? 0)]).toEqual(['string', 'number'])
      }
    },
  )
  return fc.assert(property, runs(1000))
})

describe('recordings', () => {
  const sample = readFileSync(join(import.meta.dirname, '../../samples/trace-v1.jsonl'), 'utf8')
  const lines = sample.trim().split('\n')

  async function replayed(content: string | Buffer) {
    const path = join(folder, 'recording')
    writeFileSync(path, content)
    const shown: unknown[] = []
    const listener: any = {
      onEntry: (entry) => shown.push(traceLines(entry, {paint: plain, wide: true})),
      onNotice: (notice) => shown.push(notice),
    }
    const {summary} = await replay(path, listener, new AbortController().signal)
    return [shown, summary]
  }

  it('that were saved again by an editor or PowerShell replay the same', async () => {
    const clean = await replayed(sample)
    const windows = `\ufeff${sample.replaceAll('\n', '\r\n')}\r\n`
    for (const content of [windows, Buffer.from(windows, 'utf16le'), sample.trim(), `\n${sample}`])
      expect(await replayed(content)).toEqual(clean)
  })

  it('that are damaged anywhere replay, or are refused with the line', () => {
    const property = fc.asyncProperty(fc.nat(lines.length - 1), mutation, async (at, change) => {
      const content = lines.with(at, JSON.stringify(mutated(JSON.parse(lines[at]), ...change))).join('\n')
      const {value, refusal} = await outcomeOf(() => replayed(content))
      if (refusal) expect(refusal).toMatch(at === 0 ? /recording/ : `Line ${at + 1} of`)
      else expect(value![0]).not.toEqual([])
    })
    return fc.assert(property, runs(600))
  })

  it('that are empty are no recordings', () => expect(replayed('\n\n')).rejects.toThrow('is not a recording'))
})
