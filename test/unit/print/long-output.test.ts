import {expect, it} from 'vitest'
import {plain} from '../../../src/print/style.js'
import {renderTable} from '../../../src/print/table.js'

const columns = ['NAME', 'MESSAGE'].map((title, at) => ({title, cell: (row: string[]) => row[at]}))
const linesOf = (rows: string[][], shown = columns) => renderTable(shown, rows, {paint: plain}).split('\n')

it('a table of 10,000 rows has each of them, in order and in line', () => {
  const rows = Array.from({length: 10_000}, (_, n) => [`n${n}`, `m${n}`])
  expect(linesOf(rows).slice(1)).toEqual(rows.map(([name, message]) => name.padEnd(8) + message))
})

it('a table may have one column, or no rows', () => {
  expect(linesOf([['a'], ['b']], columns.slice(0, 1))).toEqual(['NAME', 'a', 'b'])
  expect(linesOf([])).toEqual(['NAME   MESSAGE'])
})

it('a name with combining marks is not cut', () => {
  expect(linesOf([['किताबकिताब', 'x']])[1]).toMatch(/^किताबकिताब +x$/)
})

it('a huge cell is cut, and says where the rest is', () => {
  expect(linesOf([['a', 'x'.repeat(600_000)]])[1]).toBe(
    `a      ${'x'.repeat(2000)}… (598000 more characters in -o json)`,
  )
})
