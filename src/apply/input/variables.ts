import yaml from 'js-yaml'
import {isRecord} from '../../model/object.js'
import {lineBreaksIn} from '../../model/text.js'
import {loadYaml, UnreadableYaml, upTo} from '../../model/yaml/load.js'
import {type Faults, MOST_BYTES, type SourceText} from './faults.js'
import type {Variables} from './substitution.js'

export interface VariableSources {
  /** `NAME=VALUE` words. */
  readonly assignments: readonly string[]
  readonly files: readonly string[]
  /** Only when asked for: whoever writes a manifest could otherwise read the user's secrets. */
  readonly env?: NodeJS.ProcessEnv
}

type Entry = [name: string, value: string]

const NEXT_STATEMENT = /^[^\S\n]*(?=[^\s#])/gm
const ASSIGNMENT =
  /(?:export[ \t]+)?(\w+)[ \t]*=(?:[ \t]*(?:"([^"\\]*(?:\\.[^"\\]*)*)"|'([^']*)')(?:[ \t]+#[^\n]*|[ \t]*)|(?![ \t]*["'])([^\n]*))(?:\n|$)/sy

function matchAt(pattern: RegExp, text: string, at: number): RegExpExecArray | null {
  pattern.lastIndex = at
  return pattern.exec(text)
}

function skipBlank(text: string, at: number): number {
  return matchAt(NEXT_STATEMENT, text, at) ? NEXT_STATEMENT.lastIndex : text.length
}

function withoutComment(bare: string): string {
  const comment = bare.search(/[ \t]#/)
  return (comment < 0 ? bare : bare.slice(0, comment)).trim()
}

/** `NAME=value` lines, as a shell would source them, except that nothing is expanded or run. */
function readAssignments({name: source, text}: SourceText, faults: Faults): Entry[] {
  const entries: Entry[] = []
  for (let at = skipBlank(text, 0); at < text.length; at = skipBlank(text, at)) {
    const [whole, name, doubleQuoted, singleQuoted, bare] = matchAt(ASSIGNMENT, text, at) ?? []
    if (whole && name) {
      entries.push([
        name,
        doubleQuoted?.replace(/\\(["\\$`])/g, '$1') ?? singleQuoted ?? withoutComment(bare ?? ''),
      ])
      at += whole.length
    } else {
      faults.add({source, line: lineBreaksIn(text.slice(0, at)) + 1}, 'this line is not NAME=VALUE')
      at = text.indexOf('\n', at) + 1 || text.length
    }
  }
  return entries
}

/** A map, as in clusterctl.yaml, whose `providers` and `images` are no variables. Values stay as they are spelled. */
function readMap({name: source, text}: SourceText, faults: Faults): Entry[] {
  try {
    const maps = loadYaml(text, {schema: yaml.FAILSAFE_SCHEMA, spend: upTo(MOST_BYTES)}).map(
      (map) => map ?? {},
    )
    if (maps.every(isRecord)) {
      return maps
        .flatMap((map) => Object.entries(map))
        .flatMap(([name, value]): Entry[] =>
          value && typeof value === 'object' ? [] : [[name, String(value ?? '')]],
        )
    }
    faults.add({source, line: 1}, 'a variable file holds `NAME=VALUE` or `NAME: VALUE` lines')
  } catch (error) {
    if (!(error instanceof UnreadableYaml)) throw error
    faults.add({source, line: (error.line ?? 0) + 1}, error.message)
  }
  return []
}

/** `--var` beats a file, a later file beats an earlier one, and all beat the environment. */
export async function readVariables(
  sources: VariableSources,
  readFile: (path: string) => Promise<SourceText | undefined>,
  faults: Faults,
): Promise<Variables> {
  const variables = new Map<string, string>()
  for (const [name, value] of Object.entries(sources.env ?? {})) variables.set(name, value ?? '')
  for (const name of sources.files) {
    const text = (await readFile(name))?.text.replace(/\r\n?/g, '\n') ?? ''
    const read = matchAt(/(?:export[ \t]+)?\w+[ \t]*=/y, text, skipBlank(text, 0)) ? readAssignments : readMap
    for (const entry of read({name, text}, faults)) variables.set(...entry)
  }
  for (const [at, assignment] of sources.assignments.entries()) {
    const [, name, value] = /^(\w+)=(.*)$/s.exec(assignment) ?? []
    if (name && value !== undefined) variables.set(name, value)
    else
      faults.add(
        {source: `--var number ${at + 1}`},
        'write it as NAME=VALUE, with letters, digits and _ in NAME',
      )
  }
  return variables
}
