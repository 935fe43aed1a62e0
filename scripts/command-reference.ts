// Writes docs/commands.md from oclif.manifest.json, which the build makes from the commands. With --check, a stale page fails instead.
import {readFileSync, writeFileSync} from 'node:fs'
import {join} from 'node:path'
import type {Command} from '@oclif/core'

type Flag = Command.Flag.Cached

const root = join(import.meta.dirname, '..')
const page = join(root, 'docs/commands.md')
const manifest: {commands: Record<string, Command.Cached>} = JSON.parse(
  readFileSync(join(root, 'oclif.manifest.json'), 'utf8'),
)
const commands = Object.values(manifest.commands).filter(({hidden}) => !hidden)

const nameOf = ({id}: Command.Cached): string => id.replaceAll(':', ' ')
const isConnection = ({helpGroup, name}: Flag): boolean => helpGroup === 'CONNECTION' && name !== 'route'
const flagsOf = ({flags}: Command.Cached): Flag[] => Object.values(flags).filter(({hidden}) => !hidden)
/** Help is plain text, in which Markdown would find tags and formulas. */
const plain = (text: string): string =>
  text.replace(/`[^`]*`|[<$*]/g, (found) => (found.length > 1 ? found : `\\${found}`))

function table(titles: string[], rows: string[][]): string {
  const line = (cells: string[]): string =>
    `| ${cells.map((cell) => cell.replaceAll('|', '\\|')).join(' | ')} |`
  return rows.length > 0
    ? [line(titles), `|${'---|'.repeat(titles.length)}`, ...rows.map(line)].join('\n')
    : ''
}

function flagRow(flag: Flag): string[] {
  const spelling = `${flag.char ? `-${flag.char}, ` : ''}--${flag.name}`
  const meaning = plain(flag.summary ?? flag.description ?? '')
  if (flag.type === 'boolean') return [`\`${spelling}\``, meaning, '']
  const value = flag.options?.join('|') ?? flag.helpValue ?? '<value>'
  const usual = flag.default === undefined ? '' : `\`${flag.default}\``
  return [`\`${spelling} ${value}\``, flag.multiple ? `${meaning}. Repeatable` : meaning, usual]
}

const flagTable = (flags: Flag[]): string => table(['Flag', 'Meaning', 'Default'], flags.map(flagRow))

function usageOf(command: Command.Cached): string {
  const words = Object.keys(command.args).map(
    (name) => `[${name.toUpperCase()}${command.strict ? '' : '...'}]`,
  )
  const usage = String(command.usage ?? [...words, '[flags]'].join(' '))
  return `kubectl capk ${usage.startsWith(nameOf(command)) ? usage : `${nameOf(command)} ${usage}`}`
}

function examplesOf({examples = []}: Command.Cached): string {
  const lines = examples.map((example) =>
    typeof example === 'string' ? example : `# ${example.description.replace(/:$/, '')}\n${example.command}`,
  )
  return `\`\`\`sh\n${lines.join('\n').replaceAll('<%= config.bin %>', 'kubectl capk')}\n\`\`\``
}

function section(command: Command.Cached): string[] {
  const {summary = '', description = '', aliases, args} = command
  const flags = flagsOf(command)
  return [
    `## ${nameOf(command)}`,
    `${plain(summary)}.${aliases.map((alias) => ` Also \`${alias}\`.`).join('')}`,
    `\`\`\`\n${usageOf(command)}\n\`\`\``,
    // Help indents a list, and aligns it in two columns.
    plain(description).replace(/^ {2}(\S+) {2,}/gm, '- `$1`: '),
    ...Object.values(args).map((arg) => `Argument: ${plain(arg.description ?? '')}.`),
    flagTable(flags.filter((flag) => !isConnection(flag))),
    flags.some(isConnection) ? 'It also takes the [connection flags](#connection-flags).' : '',
    command.examples?.length ? examplesOf(command) : '',
  ]
}

const connection = new Map(
  commands
    .flatMap(flagsOf)
    .filter(isConnection)
    .map((flag) => [flag.name, flag]),
)
const blocks = [
  '<!-- Generated from src/cli/commands by `npm run docs`. -->',
  '# Command reference',
  commands.map((command) => `[${nameOf(command)}](#${command.id.replaceAll(':', '-')})`).join(' · '),
  ...commands.flatMap(section),
  '## Connection flags',
  'They mean what they mean to kubectl.',
  flagTable([...connection.values()]),
]
const text = `${blocks.filter(Boolean).join('\n\n')}\n`

if (!process.argv.includes('--check')) {
  writeFileSync(page, text)
} else if (readFileSync(page, 'utf8') !== text) {
  console.error('docs/commands.md is stale. Run `npm run docs` and commit it.')
  process.exitCode = 1
}
