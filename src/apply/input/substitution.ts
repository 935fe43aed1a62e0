// biome-ignore-all lint/suspicious/noTemplateCurlyInString: the messages show clusterctl's syntax
import {lineBreaksIn} from '../../model/text.js'
import {MOST_LEVELS, TOO_DEEP} from '../../model/yaml/load.js'
import {type Faults, MOST_BYTES, type SourceText, tooLarge} from './faults.js'
import {STRING_FUNCTIONS} from './string-functions.js'

export type Variables = ReadonlyMap<string, string>

export interface Substituted extends SourceText {
  originalLine(line: number): number
}

interface Expression {
  readonly name: string
  /** Empty for `${V}`, and `length` for `${#V}`. */
  readonly operator: string
  readonly operands: readonly Template[]
}

type Template = readonly (string | Expression)[]

const DEFAULTS = new Set([':=', '=', ':-', ':?', ':+'])
const SPACED = /[ \t]*(\w+)[ \t]*\}/y
const LENGTH = /#(\w+)\}/y
const OPERATION = /(\w+)(:[-=?+]?|=|\^\^?|,,?|##?|%%?|\/[/#%]?)/y
/** Keeps the YAML around a faulty variable readable, so that its own faults are still found. */
const STAND_IN = 'unset'

class Malformed extends Error {}

/** Reads one `${…}`, from just after its opening. */
class Parser {
  constructor(
    private readonly text: string,
    public at: number,
  ) {}

  expression(level = 1): Expression {
    if (level > MOST_LEVELS) throw new Malformed(`a variable ${TOO_DEEP}`)
    const [, plain] = this.take(SPACED)
    if (plain) return {name: plain, operator: '', operands: []}
    const [, measured] = this.take(LENGTH)
    if (measured) return {name: measured, operator: 'length', operands: []}
    const [, name, operator] = this.take(OPERATION)
    if (!name || !operator)
      throw new Malformed(
        'this ${…} is not a variable: write ${NAME} or ${NAME:=default}, or $${ for a plain ${',
      )
    const separator = operator === ':' || operator.startsWith('/') ? operator.charAt(0) : '}'
    const operands = [this.template(separator, {name, operator}, level)]
    if (this.text[this.at++] !== '}') {
      operands.push(this.template('}', {name, operator}, level))
      this.at++
    }
    if (/^[,^]/.test(operator) && operands[0]?.length)
      throw new Malformed(`\${${name}${operator}} takes nothing after "${operator}"`)
    return {name, operator, operands}
  }

  private template(
    separator: string,
    {name, operator}: Omit<Expression, 'operands'>,
    level: number,
  ): Template {
    const parts: (string | Expression)[] = []
    for (let next = this.text[this.at]; next !== '}' && next !== separator; next = this.text[this.at]) {
      if (next === undefined || next === '\n') throw new Malformed(`\${${name}… has no closing brace`)
      const pair = this.text.slice(this.at, this.at + 2)
      const isEscape = pair === '$$' || (pair === '\\/' && operator.startsWith('/'))
      this.at += isEscape || pair === '${' ? 2 : 1
      parts.push(pair === '${' ? this.expression(level + 1) : isEscape ? pair.charAt(1) : next)
    }
    return parts
  }

  private take(pattern: RegExp): (string | undefined)[] {
    pattern.lastIndex = this.at
    const match = pattern.exec(this.text)
    if (match) this.at = pattern.lastIndex
    return match ?? []
  }
}

/** Fills in variables as clusterctl does, on the raw text of any number of sources. */
export class Substitution {
  /** A variable's first occurrence decides whether it needs a value. */
  private readonly met = new Set<string>()
  private readonly unset = new Map<string, {source: string; line: number}>()
  private place = {source: '', line: 0}

  constructor(
    private readonly variables: Variables,
    private readonly faults: Faults,
  ) {}

  fill({name, text}: SourceText): Substituted {
    const pieces: string[] = []
    /** The lines on which a value with line breaks was put, and how many it has. */
    const insertions: [line: number, added: number][] = []
    const opening = /\$[${]/g
    let [copied, line, size] = [0, 1, text.length]
    for (let found = opening.exec(text); found; found = opening.exec(text)) {
      const between = text.slice(copied, found.index)
      line += lineBreaksIn(between)
      this.place = {source: name, line}
      const parser = new Parser(text, opening.lastIndex)
      const value = found[0] === '$$' ? '$' : this.read(parser)
      size += value.length
      if (size > MOST_BYTES) throw tooLarge(this.place)
      if (value.includes('\n')) insertions.push([line, lineBreaksIn(value)])
      pieces.push(between, value)
      copied = opening.lastIndex = parser.at
    }
    const originalLine = (moved: number): number =>
      insertions.reduce((at, [start, added]) => (at > start ? Math.max(start, at - added) : at), moved)
    return {name, text: pieces.join('') + text.slice(copied), originalLine}
  }

  reportUnset(): void {
    for (const [name, place] of [...this.unset].sort(([a], [b]) => (a < b ? -1 : 1)))
      this.faults.add(place, `the variable ${name} is not set and has no default; give --var ${name}=VALUE`)
  }

  private read(parser: Parser): string {
    try {
      return this.evaluate(parser.expression())
    } catch (error) {
      if (!(error instanceof Malformed)) throw error
      this.faults.add(this.place, error.message)
      return STAND_IN
    }
  }

  private evaluate({name, operator, operands}: Expression): string {
    const [fallback = []] = DEFAULTS.has(operator) ? operands : []
    if (!this.met.has(name) && !this.variables.has(name) && fallback.length === 0)
      this.unset.set(name, this.place)
    this.met.add(name)
    if (this.unset.has(name)) return STAND_IN
    const value = this.variables.get(name) ?? ''
    if (operator === '' || DEFAULTS.has(operator)) return value || this.join(fallback)
    if (operator === 'length') return String([...value].length)
    const [first = '', second] = operands.map((operand) => this.join(operand))
    if (operator === ':' && ![first, second ?? '0'].every((number) => /^ *-?\d+ *$/.test(number)))
      throw new Malformed(`\${${name}:…} needs whole numbers; for a default write \${${name}:=…}`)
    const result = STRING_FUNCTIONS[operator]?.(value, first, second)
    if (result === undefined) throw tooLarge(this.place)
    return result
  }

  private join(template: Template): string {
    let joined = ''
    for (const part of template) {
      joined += typeof part === 'string' ? part : this.evaluate(part)
      if (joined.length > MOST_BYTES) throw tooLarge(this.place)
    }
    return joined
  }
}

/** The variables that a text seems to hold, each with the line of its first occurrence. Comments do not count. */
export function placeholdersIn(text: string): Map<string, number> {
  const lines = new Map<string, number>()
  if (!text.includes('${')) return lines
  let [counted, line] = [0, 1]
  for (const {1: name, index} of text.matchAll(/^[ \t]*#.*|\$\{[ #]?(\w+)/gm)) {
    if (!name || lines.has(name)) continue
    line += lineBreaksIn(text.slice(counted, index))
    counted = index
    lines.set(name, line)
  }
  return lines
}
