import {randomUUID} from 'node:crypto'
import {
  accessSync,
  constants,
  existsSync,
  realpathSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs'
import {writeFile} from 'node:fs/promises'
import {dirname, join} from 'node:path'
import {BadInput, Failure, systemReason} from '../../model/failure.js'

/** Refuses a path that cannot or must not be written. True for a pipe or a device, which is written in place. */
export function checkDestination(path: string): boolean {
  const refuse = (cause: string, next: string): never => {
    throw new BadInput(`Cannot write ${path}: ${cause}.`, next)
  }
  try {
    const stats = statSync(path, {throwIfNoEntry: false})
    if (stats?.isDirectory() || path === '' || path.endsWith('/'))
      refuse('it names no file', 'Write it like --to incident.tgz.')
    // An earlier snapshot may be the only record of its incident.
    if (stats?.isFile() && stats.size > 0) refuse('it exists already', 'Choose another name, or remove it.')
    accessSync(stats ? path : dirname(path), constants.W_OK)
    return stats !== undefined && !stats.isFile()
  } catch (error) {
    if (error instanceof Failure) throw error
    return refuse(systemReason(error), 'Give --to a file in a folder that you may write to.')
  }
}

/** Whole or not at all, and for its owner only. */
export async function writeWhole(path: string, bytes: Buffer): Promise<void> {
  const isStream = checkDestination(path)
  const target = !isStream && existsSync(path) ? realpathSync(path) : path
  const draft = join(dirname(target), `.snapshot-${randomUUID()}`)
  try {
    if (isStream) return await writeFile(path, bytes)
    // Synchronous, so that no signal comes between the draft and its renaming or removal.
    writeFileSync(draft, bytes, {flag: 'wx', mode: 0o600, flush: true})
    renameSync(draft, target)
  } catch (error) {
    if (!isStream) rmSync(draft, {force: true})
    throw new Failure(`Cannot write ${path}: ${systemReason(error)}.`, 'Give --to another place.')
  }
}
