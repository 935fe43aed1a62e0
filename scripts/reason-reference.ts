// Writes docs/reasons.md from the catalogue. With --check, a stale page fails instead.
import {readFileSync, writeFileSync} from 'node:fs'
import {join} from 'node:path'
import {type Entry, SECTIONS} from '../src/diagnose/catalogue.js'
import {formatDuration} from '../src/model/duration.js'

const page = join(import.meta.dirname, '../docs/reasons.md')

function limitText({limit}: Entry): string {
  if (limit === 'unknown') return 'Never: it is `unknown`'
  if (limit === Infinity) return 'Never: it stays a wait'
  return limit === 0 ? 'At once' : `After ${formatDuration(limit * 60_000)}`
}

function row([reason, entry]: [string, Entry]): string {
  const meaning = entry.means ?? `${entry.says.replace(/\{(\w+)\}/g, '*$1*')}.`
  return `| \`${reason}\` | ${meaning} | ${limitText(entry)} | ${entry.remedy} |`
}

const blocks = [
  '<!-- Generated from src/diagnose/catalogue.ts by `npm run docs`. -->',
  '# Reasons',
  'These are all the reasons that [`why`](describe.md), `top` and `check` give. Where several apply to one machine or group, the first on this page is its blocker. A word in italics stands for a name or a value. `--stuck-after` replaces every limit but "At once" and "Never".',
  ...Object.entries(SECTIONS).flatMap(([title, entries]) => [
    `## ${title}`,
    [
      '| Reason | Meaning | Needs a person | Remedy |',
      '|---|---|---|---|',
      ...Object.entries<Entry>(entries).map(row),
    ].join('\n'),
  ]),
]
const text = `${blocks.join('\n\n')}\n`

if (!process.argv.includes('--check')) {
  writeFileSync(page, text)
} else if (readFileSync(page, 'utf8') !== text) {
  console.error('docs/reasons.md is stale. Run `npm run docs` and commit it.')
  process.exitCode = 1
}
