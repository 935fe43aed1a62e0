import {dirname} from 'node:path'
import {run, settings} from '@oclif/core'
import {ManifestPlugin} from './commands/shared/plugin.js'
import {BadInput, Exit, explain, sentence} from './model/failure.js'

/** kubectl has these as commands; oclif, as flags. */
function withFlagForm([first, ...rest]: string[]): string[] {
  if (first === undefined) return []
  return first === 'help' || first === 'version' ? [...rest, `--${first}`] : [first, ...rest]
}

export async function main(argv: string[]): Promise<void> {
  settings.enableAutoTranspile = false
  const plugin = new ManifestPlugin(dirname(import.meta.dirname))
  try {
    await run(withFlagForm(argv), {root: plugin.root, plugins: new Map([[plugin.name, plugin]])})
  } catch (error) {
    // Commands report their own failures, so this is a command that does not exist.
    const {Output} = await import('./ui/output.js')
    const cause = explain(error).replace(
      /^command (.*) not found\.?$/i,
      (_, id: string) => `There is no command "${id.split(':')[0]}"`,
    )
    new Output(process).error(new BadInput(sentence(cause), 'See `kubectl capk --help`.'))
    process.exitCode = Exit.usage
  }
}
