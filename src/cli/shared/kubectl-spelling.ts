import type {Command} from '@oclif/core'
import {BadInput} from '../../model/failure.js'

/** What Go takes for a boolean. */
const TRUE = /^(1|t|T|true|True|TRUE)$/
const FALSE = /^(0|f|F|false|False|FALSE)$/
/** kubectl's kinds of dry run. Ours always asks the server, and stores nothing. */
const DRY_RUNS = new Map([
  ['server', true],
  ['client', true],
  ['none', false],
])

function truthOf(name: string, value: string): boolean {
  const isDryRun = name === 'dry-run'
  const truth = TRUE.test(value)
    ? true
    : FALSE.test(value)
      ? false
      : isDryRun
        ? DRY_RUNS.get(value)
        : undefined
  if (truth !== undefined) return truth
  throw new BadInput(
    `--${name} does not take the value "${value}".`,
    `Give it alone, or with ${isDryRun ? '=server, =client or =none' : '=true or =false'}.`,
  )
}

/**
 * Rewrites the spellings that kubectl takes and oclif does not: `--wait=True`, `-A=false`,
 * `--dry-run=server`, `-v=6`, `-v 6` and `-o=json`. Of a switch that is given twice, the last counts.
 */
export function respell(argv: readonly string[], flags: Command.Class['flags']): string[] {
  const switchIn = (word: string): string | undefined => {
    const [, long, short] = /^(?:--([\w-]+)|-(\w))(?:=|$)/.exec(word) ?? []
    return Object.entries(flags).find(
      ([name, {type, char}]) => type === 'boolean' && (name === long || (char && char === short)),
    )?.[0]
  }
  let words: string[] = []
  for (let at = 0; at < argv.length; at++) {
    const word = argv[at] ?? ''
    if (word === '--') return [...words, ...argv.slice(at)]
    const [, isVerbose, attached] = /^(--?v)(?:=?(\d+))?$/.exec(word) ?? []
    const [, flag = '', value] = /^(-[\w-]+)=(.*)$/s.exec(word) ?? []
    const name = switchIn(word)
    if (isVerbose) {
      const level = attached ?? (/^\d+$/.test(argv[at + 1] ?? '') ? argv[++at] : undefined)
      if (level !== '0') words.push('--verbose')
    } else if (name && value !== undefined) {
      words = words.filter((earlier) => switchIn(earlier) !== name)
      if (truthOf(name, value)) words.push(`--${name}`)
    } else {
      words.push(...(flag.length === 2 && value !== undefined ? [flag, value] : [word]))
    }
  }
  return words
}
