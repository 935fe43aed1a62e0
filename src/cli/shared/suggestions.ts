import {distance} from 'fastest-levenshtein'
import {BadInput} from '../../model/failure.js'
import {readCommandLine, readFlag} from './command-line.js'
import {commandsUnder, type Manifest, visibleCommands} from './manifest.js'

const MOST_SUGGESTIONS = 3

const lettersOf = (text: string): string => [...text].sort().join('')

/** Those that start with the word or have its letters, or else the nearest within two edits: one, if it is short. */
function closest(word: string, known: readonly string[]): string[] {
  const typed = word.toLowerCase()
  if (typed.length < 2) return []
  const likely = known.filter((name) => name.startsWith(typed) || lettersOf(name) === lettersOf(typed))
  if (likely.length > 0) return likely
  const least = Math.min(typed.length > 3 ? 2 : 1, ...known.map((name) => distance(typed, name)))
  return known.filter((name) => distance(typed, name) <= least)
}

function didYouMean(choices: readonly string[]): string {
  return choices.length > 0 ? `Did you mean ${choices.slice(0, MOST_SUGGESTIONS).join(' or ')}? ` : ''
}

/** Starts the next step after a flag that does not exist. It is empty where nothing is close. */
export function flagSuggestion(flag: string, known: readonly string[]): string {
  return didYouMean(closest(flag.replace(/^-+/, ''), [...known, 'help']).map((name) => `--${name}`))
}

/** Says what is wrong with a line in which no command was found. */
export function noSuchCommand(argv: readonly string[], manifest: Manifest): BadInput {
  const line = readCommandLine(argv, manifest)
  const {path} = line
  const [first = ''] = argv
  const help = 'See `kubectl capk --help`.'
  // The word after a mistyped flag may be its value, and a secret.
  if (first.startsWith('-') && !['-h', '--help'].includes(first) && !readFlag(first, line, manifest).flag) {
    const [flag = ''] = first.split('=')
    const known = Object.values(manifest.commands).flatMap(({flags}) => Object.keys(flags))
    return new BadInput(
      `Nonexistent flag: ${flag}.`,
      flagSuggestion(flag, [...new Set(known), 'version']) + help,
    )
  }
  if (path.length === 0) return new BadInput('No command was given.', help)
  const wrongAt = path.findIndex((word, at) => !commandsUnder(path.slice(0, at), manifest).has(word))
  const topic = path.slice(0, Math.max(wrongAt, 0))
  const word = path[topic.length] ?? ''
  const siblings = [
    ...commandsUnder(topic, manifest).keys(),
    ...(topic.length === 0 ? ['help', 'version'] : []),
  ]
  const elsewhere = [...visibleCommands(manifest).keys()].filter((name) => name.split(' ').at(-1) === word)
  const meant =
    elsewhere.length > 0 ? elsewhere : closest(word, siblings).map((name) => [...topic, name].join(' '))
  return new BadInput(
    `There is no command "${[...topic, word].join(' ')}".`,
    `${didYouMean(meant.map((name) => `\`kubectl capk ${name}\``))}See \`${['kubectl capk', ...topic].join(' ')} --help\`.`,
  )
}
