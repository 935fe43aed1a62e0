import {MOST_BYTES} from './faults.js'

/** Which lengths of the text's start a shell pattern matches. `*` and `?` and `[a-z]` are special. */
function matchedLengths(tokens: readonly string[], text: readonly string[]): number[] {
  // One sweep for each token, where a regular expression could backtrack without end.
  let reached = [true, ...text.map(() => false)]
  for (const token of tokens) {
    const first = reached.indexOf(true)
    if (first < 0) return []
    const before = reached
    reached = before.map((_, at) =>
      token === '*' ? at >= first : before[at - 1] === true && accepts(token, text[at - 1] ?? ''),
    )
  }
  return reached.flatMap((isReached, length) => (isReached ? length : []))
}

function accepts(token: string, character: string): boolean {
  const [, negated, members] = /^\[(\^?)(.+)\]$/su.exec(token) ?? []
  if (members === undefined) return token === '?' || token.replace(/^\\(?=.)/su, '') === character
  const isMember = [...members.matchAll(/(.)(?:-(.))?/gsu)].some(
    ([, low = '', high = low]) => character >= low && character <= high,
  )
  return isMember !== (negated === '^')
}

function trim(value: string, pattern: string, operator: string): string {
  const facing = <T>(items: T[]): T[] => (operator.startsWith('%') ? items.reverse() : items)
  const characters = facing([...value])
  const lengths = matchedLengths(facing([...(pattern.match(/\\.|\[\^?[^\]]+\]|./gsu) ?? [])]), characters)
  return facing(characters.slice(lengths.at(operator.length === 2 ? -1 : 0) ?? 0)).join('')
}

function substring(value: string, offset: string, length: string | undefined): string {
  const rest = [...value].slice(Number(offset))
  return rest.slice(0, length === undefined ? undefined : Number(length)).join('')
}

/** Gives nothing where the result would be past the size limit. */
function replaceAll(value: string, old: string, replacement: string): string | undefined {
  const parts = value.split(old)
  return parts.length * replacement.length > MOST_BYTES ? undefined : parts.join(replacement)
}

type StringFunction = (value: string, first: string, second?: string) => string | undefined

/** What each operator of `${V…}` does to a value, the defaults aside. Replacements match plain text. */
export const STRING_FUNCTIONS: Readonly<Record<string, StringFunction>> = {
  '^': (value) => value.replace(/^./su, (first) => first.toUpperCase()),
  '^^': (value) => value.toUpperCase(),
  ',': (value) => value.replace(/^./su, (first) => first.toLowerCase()),
  ',,': (value) => value.toLowerCase(),
  ':': substring,
  '#': (value, pattern) => trim(value, pattern, '#'),
  '##': (value, pattern) => trim(value, pattern, '##'),
  '%': (value, pattern) => trim(value, pattern, '%'),
  '%%': (value, pattern) => trim(value, pattern, '%%'),
  '/': (value, old, next = '') => value.replace(old, () => next),
  '//': (value, old, next = '') => replaceAll(value, old, next),
  '/#': (value, old, next = '') => (value.startsWith(old) ? next + value.slice(old.length) : value),
  '/%': (value, old, next = '') =>
    value.endsWith(old) ? value.slice(0, value.length - old.length) + next : value,
}
