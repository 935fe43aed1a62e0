import {BadInput} from '../../../model/failure.js'

const MiB = 2 ** 20
const GiB = 2 ** 30

export const LIMITS = {
  /** One file of objects. Node holds no text that is much longer. */
  fileBytes: 500 * MiB,
  /** All files of objects. Logs do not count. */
  objectBytes: GiB,
  /** The ends of logs that are kept. More logs are no excess: each is cut shorter. */
  logBytes: 32 * MiB,
  /** All that archives hold, logs included. */
  unpackedBytes: 64 * GiB,
  files: 1_000_000,
  /** A must-gather may hold the archive of `hypershift dump`. */
  nesting: 3,
} as const

const sizeText = (bytes: number): string => (bytes < GiB ? `${bytes / MiB} MiB` : `${bytes / GiB} GiB`)

/** Counts what the dumps of one command take, and refuses as soon as a size is known. */
export class Budget {
  private files = 0
  private unpacked = 0
  private objects = 0

  addFile(path: string, unpackedBytes: number): void {
    this.unpacked += unpackedBytes
    if (++this.files > LIMITS.files)
      refuse(`With ${path}, the dump has more than ${LIMITS.files / 1e6} million files`)
    if (this.unpacked > LIMITS.unpackedBytes)
      refuse(`With ${path}, the dump unpacks to more than ${sizeText(LIMITS.unpackedBytes)}`)
  }

  /** `bytes` more of a file of objects, which makes `fileBytes` of that file. */
  addObjects(path: string, bytes: number, fileBytes: number): void {
    this.objects += bytes
    if (fileBytes > LIMITS.fileBytes) refuse(`${path} is larger than ${sizeText(LIMITS.fileBytes)}`)
    if (this.objects > LIMITS.objectBytes)
      refuse(`With ${path}, the dump holds more than ${sizeText(LIMITS.objectBytes)} of objects`)
  }
}

function refuse(excess: string): never {
  throw new BadInput(`${excess}, which is the limit.`, 'Give --from the part that concerns your cluster.')
}
