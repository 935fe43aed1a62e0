import {expect, it} from 'vitest'
import {coloured, plain} from '../../../src/print/style.js'
import {renderTable} from '../../../src/print/table.js'
import {escapeUnsafe, oneLine, truncate} from '../../../src/print/terminal-text.js'

const columns = ['NAME', 'STATE', 'MESSAGE'].map((title, at) => ({
  title,
  cell: (row: string[]) => row[at],
  tone: () => 'good' as const,
}))

it("looks like kubectl's, with wide characters and colour taking no extra room", () => {
  const rows = [
    ['日本', 'up', 'fine'],
    ['a-long-name', '', ''],
  ]
  const expected = 'NAME          STATE   MESSAGE\n日本          up      fine\na-long-name'
  expect(renderTable(columns, rows, {paint: plain})).toBe(expected)
  expect(renderTable(columns, rows, {paint: coloured}).replace(/\p{Cc}\[\d+m/gu, '')).toBe(expected)
})

it('keeps its columns in line over many rows', () => {
  const lines = renderTable(
    columns,
    Array.from({length: 150}, (_, n) => [`n${n}`, 'up', '|']),
    {paint: plain},
  ).split('\n')
  expect([lines.length, new Set(lines.slice(1).map((line) => line.indexOf('|')))]).toEqual([
    151,
    new Set([15]),
  ])
})

it('lays a long table out just as a short one', () => {
  const render = (length: number) =>
    renderTable(columns, Array(length).fill(['日本', '', 'fine']), {paint: coloured})
      .split('\n')
      .slice(0, 2)
  expect(render(500)).toEqual(render(1))
})

it('wraps its last column on a terminal, or puts it below where there is no room', () => {
  const rows = [['n', 'up', 'one two three four five six seven eight']]
  expect(renderTable(columns, rows, {paint: plain, width: 45}).split('\n').slice(1)).toEqual([
    'n      up      one two three four five six',
    '               seven eight',
  ])
  expect(renderTable(columns, rows, {paint: plain, width: 30}).split('\n')).toEqual([
    'NAME   STATE   MESSAGE',
    'n      up',
    '   one two three four five six',
    '   seven eight',
  ])
})

it('text from a cluster cannot move the cursor, and survives as JSON', () => {
  const hostile = 'a\u001b[2J\r\n\tb\u009b\u202e'
  expect(oneLine(hostile)).toBe('a�[2J b��')
  const json = escapeUnsafe(JSON.stringify(hostile))
  expect([/^[ -~]+$/.test(json), JSON.parse(json)]).toEqual([true, hostile])
  expect([truncate('日本語です', 6), truncate('short', 5)]).toEqual(['日本…', 'short'])
})
