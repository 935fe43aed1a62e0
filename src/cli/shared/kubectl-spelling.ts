import type {Command} from '@oclif/core'

/** Rewrites the spellings that kubectl takes and oclif does not: `--wait=true`, `-v=6`, `-v 6` and `-o=json`. */
export function respell(argv: readonly string[], flags: Command.Class['flags']): string[] {
  const words: string[] = []
  for (let at = 0; at < argv.length; at++) {
    const word = argv[at] ?? ''
    if (word === '--') return [...words, ...argv.slice(at)]
    const [, isVerbose, attached] = /^(--?v)(?:=?(\d+))?$/.exec(word) ?? []
    const [, name = '', value] = /^--([\w-]+)=(true|false)$/.exec(word) ?? []
    if (isVerbose) {
      const level = attached ?? (/^\d+$/.test(argv[at + 1] ?? '') ? argv[++at] : undefined)
      if (level !== '0') words.push('--verbose')
    } else if (value && flags[name]?.type === 'boolean') {
      if (value === 'true') words.push(`--${name}`)
    } else {
      const [, short, operand] = /^(-\w)=(.*)$/s.exec(word) ?? []
      words.push(...(short && operand !== undefined ? [short, operand] : [word]))
    }
  }
  return words
}
