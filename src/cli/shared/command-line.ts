import type {Command} from '@oclif/core'
import {type Manifest, visibleCommands} from './manifest.js'

type Flag = Command.Flag.Cached

/** A command line that may be unfinished or wrong, as far as it can be understood. */
export interface CommandLine {
  /** The words that name the command, or that fail to. */
  readonly path: string[]
  command?: Command.Cached
  /** All the other words, in order. */
  readonly rest: string[]
  readonly args: string[]
  /** The values of each flag, by its long name. */
  readonly flags: Map<string, string[]>
  /** The last word is this flag, and its value is still to come. */
  awaited?: Flag
}

/** Reads `--name`, `--name=value`, `-n`, `-n=value` and `-nvalue`. Without a command, any command's flags count. */
export function readFlag(
  word: string,
  {command}: CommandLine,
  manifest: Manifest,
): {flag?: Flag; value?: string} {
  const [, long, short, attached] = /^(?:--([^=]+)|-([^-]))(.+)?$/s.exec(word) ?? []
  const flags = (command ? [command] : Object.values(manifest.commands)).flatMap(({flags}) =>
    Object.values(flags),
  )
  const flag = flags.find(({name, char}) => name === long || (short !== undefined && char === short))
  return {flag, value: attached?.replace(/^=/, '')}
}

export function readCommandLine(words: readonly string[], manifest: Manifest): CommandLine {
  const commands = visibleCommands(manifest)
  const line: CommandLine = {path: [], rest: [], args: [], flags: new Map()}
  const record = ({name}: Flag, value: string): void => {
    line.flags.set(name, [...(line.flags.get(name) ?? []), value])
  }
  for (const word of words) {
    const isFlag = word.startsWith('-') && !line.rest.includes('--')
    if (line.awaited) {
      record(line.awaited, word)
      line.awaited = undefined
    } else if (isFlag) {
      const {flag, value} = readFlag(word, line, manifest)
      if (flag?.type === 'option' && value === undefined) line.awaited = flag
      else if (flag) record(flag, value ?? 'true')
    } else if (line.command) {
      line.args.push(word)
    } else {
      line.path.push(word)
      line.command = commands.get(line.path.join(' '))
      continue
    }
    line.rest.push(word)
  }
  return line
}
