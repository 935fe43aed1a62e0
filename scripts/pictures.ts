// Makes the README's pictures from what the plugin prints in a terminal, on the demo's fleet.
// Build first, then: npx tsx scripts/pictures.ts
import {mkdirSync, writeFileSync} from 'node:fs'
import {join} from 'node:path'
import xterm, {type IBufferCell} from '@xterm/headless'
import {capkInTerminal, ROOT, startCapk} from '../test/support/index.js'

const FOLDER = join(ROOT, 'docs/images')
const CELL = {width: 8.4, height: 19}
const MARGIN = 16
const BACKGROUND = '#14181f'
const FOREGROUND = '#d8dee9'
const PALETTE = ['#14181f', '#f47067', '#6bc46d', '#daaa3f', '#6cb6ff', '#dcbdfb', '#56d4dd', '#d8dee9']
const FONTS = "ui-monospace,Menlo,Consolas,'DejaVu Sans Mono',monospace"

interface Run {
  readonly column: number
  readonly style: string
  readonly isInverse: boolean
  text: string
}

const escaped = (text: string): string => text.replace(/[&<>]/g, (mark) => `&#${mark.charCodeAt(0)};`)
const x = (columns: number): string => (columns * CELL.width).toFixed(1)

function styleOf(cell: IBufferCell): string {
  const colour = cell.isInverse()
    ? BACKGROUND
    : cell.isFgPalette()
      ? PALETTE[cell.getFgColor() % 8]
      : undefined
  return [
    colour ? ` fill="${colour}"` : '',
    cell.isBold() ? ' font-weight="bold"' : '',
    cell.isDim() ? ' opacity=".6"' : '',
  ].join('')
}

function lineElements(cells: readonly IBufferCell[], row: number): string[] {
  const runs: Run[] = []
  for (const [column, cell] of cells.entries()) {
    const last = runs.at(-1)
    const [style, text] = [styleOf(cell), cell.getChars() || ' ']
    if (last?.style === style) last.text += text
    else runs.push({column, style, text, isInverse: Boolean(cell.isInverse())})
  }
  const top = row * CELL.height
  return runs.flatMap(({column, style, text, isInverse}) => [
    ...(isInverse
      ? [`<rect x="${x(column)}" y="${top}" width="${x(text.length)}" height="${CELL.height}"/>`]
      : []),
    // Each word is pinned to its columns, so that tables line up in whatever font the reader has.
    ...[...text.matchAll(/\S+/g)].map(
      ({0: word, index}) =>
        `<text x="${x(column + index)}" y="${top + 14}" textLength="${x(word.length)}"${style}>${escaped(word)}</text>`,
    ),
  ])
}

async function svgOf(command: string, screen: string, columns: number): Promise<string> {
  const lines = [`\u001b[2m$\u001b[0m ${command}`, ...screen.trimEnd().split('\n')]
  const terminal = new xterm.Terminal({cols: columns, rows: lines.length, allowProposedApi: true})
  await new Promise<void>((resolve) => terminal.write(lines.join('\r\n'), resolve))
  const elements = lines.map((_, row) => {
    const line = terminal.buffer.active.getLine(row)
    const cells = Array.from({length: columns}, (_, column) => line?.getCell(column) ?? []).flat()
    return lineElements(cells, row).join('')
  })
  const [width, height] = [
    Math.ceil(columns * CELL.width) + 2 * MARGIN,
    lines.length * CELL.height + 2 * MARGIN,
  ]
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" viewBox="0 0 ${width} ${height}" role="img">`,
    `<title>${escaped(command)}</title>`,
    `<rect width="100%" height="100%" rx="8" fill="${BACKGROUND}"/>`,
    `<g transform="translate(${MARGIN} ${MARGIN})" font-family="${FONTS}" font-size="14" fill="${FOREGROUND}">`,
    ...elements,
    '</g></svg>\n',
  ].join('\n')
}

interface Picture {
  readonly args: readonly string[]
  readonly columns: number
  readonly rows: number
  /** What the screen shows once a command that stays has settled. Any other is left to end. */
  readonly settled?: RegExp
}

const PICTURES: Readonly<Record<string, Picture>> = {
  top: {
    args: ['top', 'machines', '-A'],
    columns: 140,
    rows: 19,
    settled: /^(?![\s\S]*reading)[\s\S]*host-[\s\S]*unknown/,
  },
  why: {args: ['why', 'green'], columns: 140, rows: 60},
}

const demo = startCapk(['demo', '--keep'])
try {
  await demo.waitFor('export KUBECONFIG=')
  const kubeconfig = /export KUBECONFIG='?([^'\n]+)/.exec(demo.stdout)?.[1]
  if (!kubeconfig) throw new Error(`The demo named no kubeconfig:\n${demo.stdout}`)
  mkdirSync(FOLDER, {recursive: true})
  for (const [name, {args, columns, rows, settled}] of Object.entries(PICTURES)) {
    const terminal = await capkInTerminal([...args], {kubeconfig, columns, rows})
    try {
      await (settled ? terminal.waitFor(settled) : terminal.exitCode())
      const screen = await terminal.tmux('capture-pane', '-p', '-e', ...(settled ? ['-N'] : []))
      writeFileSync(
        join(FOLDER, `${name}.svg`),
        await svgOf(`kubectl capk ${args.join(' ')}`, screen, columns),
      )
      console.log(await terminal.screen())
    } finally {
      await terminal.close()
    }
  }
} finally {
  await demo.stop()
}
