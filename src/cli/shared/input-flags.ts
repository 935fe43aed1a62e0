// biome-ignore-all lint/suspicious/noTemplateCurlyInString: the help shows clusterctl's syntax
import {Flags, type Interfaces} from '@oclif/core'
import type {InputOptions} from '../../apply/input/load.js'
import {BadInput} from '../../model/failure.js'
import type {Output} from '../../print/output.js'

const input = {helpGroup: 'INPUT'}
const repeatable = {multiple: true, multipleNonGreedy: true, ...input} as const

/** Manifests and their variables, for `apply` and `check`. */
export const inputFlags = {
  filename: Flags.string({
    char: 'f',
    summary: 'A YAML or JSON file, a folder, or - for stdin',
    helpValue: '<path>',
    ...repeatable,
  }),
  recursive: Flags.boolean({char: 'R', summary: 'Also read the folders within a folder', ...input}),
  substitute: Flags.boolean({
    summary: "Fill in ${VARIABLES}; by default only a provider's are",
    allowNo: true,
    ...input,
  }),
  var: Flags.string({summary: "A variable's value", helpValue: '<name=value>', ...repeatable}),
  'var-file': Flags.string({
    summary: 'Variables as NAME=VALUE lines or YAML',
    helpValue: '<file>',
    ...repeatable,
  }),
  'var-env': Flags.boolean({summary: 'Let the input read environment variables', ...input}),
}

export type FileInput = Pick<InputOptions, 'paths' | 'recursive' | 'substitute' | 'variables' | 'stdin'>

export function fileInputOf(
  flags: Interfaces.InferredFlags<typeof inputFlags>,
  {streams}: Output,
): FileInput {
  const {var: assignments = [], 'var-file': files = [], 'var-env': usesEnv} = flags
  const hasVariables = usesEnv || assignments.length + files.length > 0
  if (flags.substitute === false && hasVariables)
    throw new BadInput('--no-substitute leaves no use for variables.', 'Leave out one of the two.')
  return {
    paths: flags.filename ?? [],
    recursive: flags.recursive,
    substitute: flags.substitute,
    variables: hasVariables ? {assignments, files, env: usesEnv ? streams.env : undefined} : undefined,
    stdin: () => streams.stdin,
  }
}
