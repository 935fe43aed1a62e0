import {gunzipSync} from 'node:zlib'
import {decompress} from 'fzstd'
import {BadInput, explain} from '../../model/failure.js'
import {isRecord} from '../../model/object.js'
import {type Faults, MOST_BYTES, tooLarge} from './faults.js'

const ZSTD_MAGIC = 0xfd2fb528
const SKIPPABLE_MAGIC = 0x184d2a5
const LARGEST_BLOCK = 2 ** 17
const RUN_LENGTH_BLOCK = 1
const COMPRESSED_BLOCK = 2

interface Frame {
  readonly bytes: Buffer
  /** The most memory that its content or its window can take. */
  readonly bound: number
  readonly checksum?: number
}

/** Reads a frame's headers alone (RFC 8878), so that a bomb is known before it is opened. */
function frameAt(archive: Buffer, start: number): Frame {
  if (archive.readUInt32LE(start) !== ZSTD_MAGIC) throw new Error('it does not start like one')
  const flags = archive.readUInt8(start + 4)
  const isSingleSegment = (flags & 0x20) !== 0
  const window = isSingleSegment ? 0 : 2 ** (10 + (archive.readUInt8(start + 5) >> 3))
  const sizeAt = start + (isSingleSegment ? 5 : 6) + ((1 << (flags & 3)) >> 1)
  let at = sizeAt + (flags >> 6 === 0 ? Number(isSingleSegment) : 1 << (flags >> 6))
  const declared = archive.subarray(sizeAt, at).reduceRight((size, byte) => size * 256 + byte, 0)
  let content = 0
  for (let isLast = false; !isLast; ) {
    const header = archive.readUIntLE(at, 3)
    const [type, size] = [(header >> 1) & 3, header >> 3]
    isLast = (header & 1) === 1
    content += type === COMPRESSED_BLOCK ? LARGEST_BLOCK : Math.max(size, LARGEST_BLOCK)
    at += 3 + (type === RUN_LENGTH_BLOCK ? 1 : size)
  }
  const checksum = flags & 4 ? archive.readUInt32LE(at) : undefined
  const end = at + (checksum === undefined ? 0 : 4)
  if (end > archive.length) throw new RangeError()
  return {bytes: archive.subarray(start, end), bound: Math.max(content, declared, window), checksum}
}

async function unzstd(archive: Buffer, source: string): Promise<Buffer> {
  const frames: Frame[] = []
  for (let at = 0; at < archive.length; ) {
    const frame = archive.readUInt32LE(at) >>> 4 === SKIPPABLE_MAGIC ? undefined : frameAt(archive, at)
    if (frame) frames.push(frame)
    at += frame?.bytes.length ?? 8 + archive.readUInt32LE(at + 4)
  }
  if (frames.reduce((sum, {bound}) => sum + bound, 0) > MOST_BYTES) throw tooLarge({source})
  // fzstd skips the checksum.
  const {default: xxhash} = await import('xxhash-wasm')
  const {h64Raw} = await xxhash()
  return Buffer.concat(
    frames.map(({bytes, checksum}) => {
      const content = decompress(bytes)
      if (checksum !== undefined && checksum !== Number(BigInt.asUintN(32, h64Raw(content))))
        throw new Error('its checksum does not match')
      return content
    }),
  )
}

export async function unpack(
  format: 'gzip' | 'zstd',
  archive: Buffer,
  source: string,
  faults: Faults,
): Promise<Buffer | undefined> {
  try {
    return format === 'zstd'
      ? await unzstd(archive, source)
      : gunzipSync(archive, {maxOutputLength: MOST_BYTES})
  } catch (error) {
    if (error instanceof BadInput) throw error
    if (isRecord(error) && error.code === 'ERR_BUFFER_TOO_LARGE') throw tooLarge({source})
    const cause = error instanceof RangeError ? 'it ends too early' : explain(error)
    faults.add({source}, `the ${format} archive is corrupt: ${cause}`)
    return undefined
  }
}
