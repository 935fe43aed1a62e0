import {randomUUID} from 'node:crypto'
import {accessSync, constants, renameSync, rmSync, statSync, writeFileSync} from 'node:fs'
import {writeFile} from 'node:fs/promises'
import {dirname, join} from 'node:path'
import {BadInput, explain, Failure} from '../../model/failure.js'

/** `ENOENT: no such file or directory, open 'x'` without the parts that only a programmer wants. */
const causeOf = (error: unknown): string => explain(error).replace(/^\w+: |, \w+(?: '.*)?$/gs, '')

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
    if (stats?.isFile()) refuse('it exists already', 'Choose another name, or remove it.')
    accessSync(stats ? path : dirname(path), constants.W_OK)
    return stats !== undefined
  } catch (error) {
    if (error instanceof Failure) throw error
    return refuse(causeOf(error), 'Give --to a file in a folder that you may write to.')
  }
}

/** Whole or not at all, and for its owner only. */
export async function writeWhole(path: string, bytes: Buffer): Promise<void> {
  const isStream = checkDestination(path)
  const draft = join(dirname(path), `.snapshot-${randomUUID()}`)
  try {
    if (isStream) return await writeFile(path, bytes)
    // Synchronous, so that no signal comes between the draft and its renaming or removal.
    writeFileSync(draft, bytes, {flag: 'wx', mode: 0o600, flush: true})
    renameSync(draft, path)
  } catch (error) {
    if (!isStream) rmSync(draft, {force: true})
    throw new Failure(`Cannot write ${path}: ${causeOf(error)}.`, 'Give --to another place.')
  }
}
