import fc from 'fast-check'
import {expect, test} from 'vitest'
import {coloured} from '../../../src/print/style.js'
import {truncate, widthOf} from '../../../src/print/terminal-text.js'
import {bannerLines, fold, paragraph, unpainted} from '../../../src/tui/text.js'

const seeded = {seed: 7, numRuns: 100}
const text = fc.string({unit: fc.constantFrom(...'ab  -容量🚧é'), maxLength: 200, size: 'max'})
const width = fc.integer({min: 8, max: 60})

test('folding loses nothing and stays within the width', () => {
  fc.assert(
    fc.property(text, width, (line, width) => {
      const lines = fold(coloured('bad', line), width).map((each) => unpainted(each))
      expect(lines.join('').replaceAll(' ', '')).toBe(line.replaceAll(' ', ''))
      expect(Math.max(...lines.map(widthOf))).toBeLessThanOrEqual(width)
    }),
    seeded,
  )
})

test('a folded line keeps its indent', () => {
  expect(fold('    note: one two three', 16)).toEqual(['    note: one', '    two three'])
  expect(fold(coloured('bad', '    note: one two three'), 16).map((each) => unpainted(each))).toEqual([
    '    note: one',
    '    two three',
  ])
})

test('cutting keeps what fits, and marks what does not', () => {
  fc.assert(
    fc.property(text, fc.integer({min: 1, max: 60}), (line, width) => {
      const kept = truncate(line, width)
      expect(widthOf(kept)).toBeLessThanOrEqual(width)
      expect(kept === line).toBe(widthOf(line) <= width)
      expect(line.startsWith(kept.replace(/…$/, ''))).toBe(true)
    }),
    seeded,
  )
})

test('a paragraph is whole, or else says that it is not', () => {
  fc.assert(
    fc.property(text, width, fc.integer({min: 1, max: 5}), (line, width, height) => {
      const lines = paragraph(line, width, height)
      const isWhole = lines.join('').replaceAll(' ', '') === line.replaceAll(' ', '')
      expect(isWhole || lines.at(-1)!.endsWith('…')).toBe(true)
      expect(lines.length).toBeLessThanOrEqual(height)
      expect(Math.max(...lines.map(widthOf))).toBeLessThanOrEqual(width)
    }),
    seeded,
  )
})

test('banners that do not fit are counted', () => {
  expect(bannerLines(['a', 'b', 'c', 'd'], 40, 12)).toEqual(['! a', '! b', '! 2 warnings do not fit.'])
})
