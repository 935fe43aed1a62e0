import {readFileSync} from 'node:fs'
import {join} from 'node:path'
import type {Command, Interfaces} from '@oclif/core'

/** What the build recorded about the commands. Reading it loads none of them, nor oclif. */
export interface Manifest extends Interfaces.Manifest {
  readonly pjson: Interfaces.PJSON
}

export function readManifest(root: string): Manifest {
  const read = (file: string): string => readFileSync(join(root, file), 'utf8')
  return {...JSON.parse(read('oclif.manifest.json')), pjson: JSON.parse(read('package.json'))}
}

/** Every command that help lists, under each of its names, as it is typed: `sandbox up`. */
export function visibleCommands({commands}: Manifest): Map<string, Command.Cached> {
  const visible = Object.values(commands).filter(({hidden}) => !hidden)
  return new Map(
    visible.flatMap((command) =>
      [command.id, ...command.aliases].map((id) => [id.replaceAll(':', ' '), command]),
    ),
  )
}

/** The words that can follow `path`, which is a topic or nothing, each with its summary. */
export function commandsUnder(path: readonly string[], manifest: Manifest): Map<string, string | undefined> {
  const start = path.map((word) => `${word} `).join('')
  const next = new Map<string, string | undefined>()
  for (const [name, {summary}] of visibleCommands(manifest)) {
    if (!name.startsWith(start)) continue
    const [word = '', more] = name.slice(start.length).split(' ')
    next.set(word, more ? manifest.pjson.oclif.topics?.[word]?.description : summary)
  }
  return next
}
