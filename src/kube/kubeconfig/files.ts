import {closeSync, openSync, readSync} from 'node:fs'
import {Failure} from '../../model/failure.js'
import {decodeText, NotText} from '../../model/text.js'

/** A kubeconfig of a thousand clusters is about 6 MiB. */
export const MOST_FILE_BYTES = 64 * 2 ** 20
const CHUNK_BYTES = 2 ** 16
const CAUSES: Readonly<Record<string, string>> = {
  ENOENT: 'does not exist',
  EISDIR: 'is a folder',
  EACCES: 'may not be read',
}

/** A kubeconfig cannot be used. The message follows the words "The kubeconfig …", and quotes no value. */
export class Unusable extends Failure {}

export function textOf(bytes: Buffer): string {
  try {
    return decodeText(bytes)
  } catch (error) {
    if (!(error instanceof NotText)) throw error
    throw new Unusable(`is ${error.message} at line ${error.line}`, 'Save it as UTF-8.')
  }
}

/** A kubeconfig, or a file that one names. It can be a pipe, whose size shows only by reading. */
export function readTextFile(path: string): string {
  const chunks: Buffer[] = []
  let file: number | undefined
  try {
    file = openSync(path, 'r')
    for (let size = 0; size <= MOST_FILE_BYTES; ) {
      const chunk = Buffer.allocUnsafe(CHUNK_BYTES)
      const length = readSync(file, chunk)
      if (length === 0) return textOf(Buffer.concat(chunks))
      chunks.push(chunk.subarray(0, length))
      size += length
    }
    throw new Unusable(`is larger than ${MOST_FILE_BYTES / 2 ** 20} MiB, which is the limit`)
  } catch (error) {
    if (error instanceof Unusable) throw error
    const {code = ''} = error as NodeJS.ErrnoException
    throw new Unusable(CAUSES[code] ?? `cannot be read (${code})`)
  } finally {
    if (file !== undefined) closeSync(file)
  }
}
