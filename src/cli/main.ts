import {dirname} from 'node:path'
import {Errors, run, settings} from '@oclif/core'
import {Exit} from '../model/failure.js'
import {listenForBrokenOutput} from './shared/broken-output.js'
import {readCommandLine} from './shared/command-line.js'
import {respell} from './shared/kubectl-spelling.js'
import {type Manifest, readManifest} from './shared/manifest.js'
import {ManifestPlugin} from './shared/plugin.js'

/** kubectl takes flags before the command, and has `help` and `version` as commands. oclif does neither. */
function inOclifsOrder(argv: string[], manifest: Manifest): string[] {
  const [first, ...others] = argv
  if (first === 'help' || first === 'version') return [...others, `--${first}`]
  if (!first?.startsWith('-')) return argv
  const {command, path, rest} = readCommandLine(respell(argv, {}), manifest)
  return command ? [...path, ...rest] : argv
}

/** Commands report their own failures, so what oclif refuses here is a command that does not exist. */
async function report(error: Error, argv: string[], manifest: Manifest): Promise<void> {
  const {Output} = await import('../print/output.js')
  const {noSuchCommand} = await import('./shared/suggestions.js')
  const isMistyped = error instanceof Errors.CLIError && /^command .* not found/is.test(error.message)
  new Output(process).error(isMistyped ? noSuchCommand(argv, manifest) : error, !isMistyped)
  process.exitCode = isMistyped ? Exit.usage : Exit.failed
}

export async function main(words: string[]): Promise<void> {
  settings.enableAutoTranspile = false
  // For help and the version. A command listens for itself.
  listenForBrokenOutput({onFailure: ({message}) => console.error(`error: ${message}`)})
  const root = dirname(import.meta.dirname)
  const manifest = readManifest(root)
  const plugin = new ManifestPlugin(root, manifest)
  const argv = inOclifsOrder(words, manifest)
  await run([...argv], {root, plugins: new Map([[plugin.name, plugin]])}).catch((error) =>
    report(error, argv, manifest),
  )
}
