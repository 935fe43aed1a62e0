// What can follow on a command line. Commands, flags and fixed values come from the manifest.
import type {Command} from '@oclif/core'
import {type CommandLine, readFlag} from '../shared/command-line.js'
import {commandsUnder, type Manifest} from '../shared/manifest.js'
import {ARGUMENTS, FLAG_VALUES, withinList} from './subjects.js'

export interface Candidate {
  readonly word: string
  readonly about?: string
}

/** `files` leaves it to the shell. */
export type Answer = readonly Candidate[] | 'files'

const candidates = (words: readonly string[]): Candidate[] => [...new Set(words)].map((word) => ({word}))

function commandsAfter({path}: CommandLine, manifest: Manifest): Candidate[] {
  const under = commandsUnder(path[0] === 'help' ? path.slice(1) : path, manifest)
  if (path.length === 0) under.set('help', 'Explain a command').set('version', 'Print the version')
  return [...under].map(([word, about]) => ({word, about}))
}

function flagsAfter({command, flags: given}: CommandLine): Candidate[] {
  const open = Object.values(command?.flags ?? {}).filter(
    (flag) => !flag.hidden && (!given.has(flag.name) || (flag.type === 'option' && flag.multiple)),
  )
  return [...open, {name: 'help', summary: 'Explain this command'}].map(({name, summary}) => ({
    word: `--${name}`,
    about: summary,
  }))
}

async function valuesOf(flag: Command.Flag.Cached, line: CommandLine, typed: string): Promise<Answer> {
  if (flag.type === 'boolean') return candidates(['true', 'false'])
  if (/^<(?:file|(?:\[role=\])?path)>$/.test(String(flag.helpValue))) return 'files'
  const values = flag.options ?? (await FLAG_VALUES[flag.name]?.(line, typed)) ?? []
  return candidates(flag.delimiter ? withinList(values, typed) : values)
}

const starting = (answer: Answer, typed: string): Answer =>
  answer === 'files' ? answer : answer.filter(({word}) => word.startsWith(typed))

export async function answerFor(line: CommandLine, typed: string, manifest: Manifest): Promise<Answer> {
  // What follows is the command line of another program.
  if (line.rest.includes('--')) return 'files'
  if (line.awaited) return starting(await valuesOf(line.awaited, line, typed), typed)
  if (/^-[\w-]+=/.test(typed)) {
    // The shell puts the flag back in front.
    const {flag, value = ''} = readFlag(typed, line, manifest)
    return flag ? starting(await valuesOf(flag, line, value), value) : []
  }
  if (typed.startsWith('-')) return starting(flagsAfter(line), typed)
  if (!line.command) return starting(commandsAfter(line, manifest), typed)
  const words = (await ARGUMENTS[line.command.id]?.(line, typed)) ?? []
  return starting(candidates(words.filter((word) => !line.args.includes(word))), typed)
}
