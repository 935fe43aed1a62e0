import {constants, gunzipSync} from 'node:zlib'
import {Parser} from 'tar'
import {explain} from '../../../model/failure.js'
import {isRecord} from '../../../model/object.js'
import {type Budget, LIMITS} from './limits.js'

/** Takes a file piece by piece, so that no archive is ever held or unpacked whole. */
export interface Sink {
  /** Set where it needs only a file's end. */
  readonly lastBytes?: number
  /** False once the rest is of no interest. */
  write(chunk: Buffer): boolean
  end(): void
}

/** Paths lead through archives as through folders. */
export interface Visitor {
  readonly budget: Budget
  /** Whether a file's name alone rules it out, as that of most logs does. */
  skips(path: string): boolean
  /** For a log that is worth its end. */
  logSink(path: string): Sink | undefined
  /** Whether a file that starts like this is to be read whole. */
  wants(path: string, start: Buffer): boolean
  file(path: string, bytes: Buffer): void
  /** With `isArchive`, any number of files may be lost. */
  broken(path: string, cause: string, isArchive: boolean): void
}

const START_BYTES = 2 ** 14
/** Inflating is synchronous, and deflate expands up to a thousandfold: this bounds what one step makes. */
const INFLATE_STEP = 2 ** 14
const IGNORED: Sink = {write: () => false, end() {}}
const UNREAD_FORMATS: readonly [RegExp, string][] = [
  [/^504b0304/, 'a zip archive is read only from a file of its own'],
  [/^28b52ffd/, 'zstd is not read'],
  [/^fd377a585a/, 'xz is not read'],
  [/^425a683/, 'bzip2 is not read'],
  [/^377abcaf/, '7z is not read'],
]

const isGzip = (start: Buffer): boolean => start[0] === 0x1f && start[1] === 0x8b
const isTar = (start: Buffer): boolean => start.toString('latin1', 257, 262) === 'ustar'

function tarSink(path: string, visitor: Visitor, depth: number): Sink {
  let fault: string | undefined
  let hasEnded = false
  const parser = new Parser({
    // Logs repeat themselves more than the library expects. The budget sets the limit.
    maxDecompressionRatio: Number.POSITIVE_INFINITY,
    onwarn(_code, message) {
      fault ??= message
    },
    onReadEntry(entry) {
      const inner = `${path}/${entry.path.replace(/^\.?\//, '')}`
      visitor.budget.addFile(inner, entry.size)
      if (/File$/.test(entry.type) && !visitor.skips(inner)) {
        const sink = fileSink(inner, entry.size, visitor, depth + 1)
        let isWanted = true
        entry.on('end', () => entry.remain === 0 && sink.end())
        entry.on('data', (chunk) => {
          if (isWanted) isWanted = sink.write(chunk)
        })
      }
      entry.resume()
    },
  })
  parser.on('error', (error: Error) => {
    fault ??= error.message
  })
  parser.on('eof', () => {
    hasEnded = true
  })
  return {
    write(chunk) {
      for (let at = 0; at < chunk.length && !hasEnded; at += INFLATE_STEP)
        parser.write(chunk.subarray(at, at + INFLATE_STEP))
      return !hasEnded
    },
    end() {
      if (!hasEnded) parser.end()
      const isCut = fault === undefined ? !hasEnded : /Truncated|unexpected end/.test(fault)
      if (isCut) visitor.broken(path, 'the archive ends too early', true)
      else if (fault) visitor.broken(path, `the archive is corrupt (${fault})`, true)
    },
  }
}

function wholeSink(path: string, size: number, {budget}: Visitor, take: (bytes: Buffer) => void): Sink {
  const chunks: Buffer[] = []
  let [counted, length] = [size, 0]
  budget.addObjects(path, size, size)
  return {
    write(chunk) {
      chunks.push(chunk)
      length += chunk.length
      // A pipe has no size to go by.
      if (length > counted) budget.addObjects(path, length - counted, length)
      counted = Math.max(counted, length)
      return true
    },
    end: () => take(Buffer.concat(chunks.splice(0))),
  }
}

function gzipSink(path: string, size: number, start: Buffer, visitor: Visitor, depth: number): Sink {
  const inflated = (bytes: Buffer, finishFlush: number): Buffer | undefined => {
    try {
      return gunzipSync(bytes, {finishFlush, maxOutputLength: LIMITS.fileBytes})
    } catch (error) {
      if (isRecord(error) && error.code === 'ERR_BUFFER_TOO_LARGE')
        visitor.budget.addObjects(path, 0, Number.POSITIVE_INFINITY)
      visitor.broken(path, `the archive is corrupt (${explain(error)})`, true)
      return undefined
    }
  }
  const content = inflated(start.subarray(0, 2 ** 11), constants.Z_SYNC_FLUSH)
  if (content && isTar(content)) return tarSink(path, visitor, depth)
  if (!content || !visitor.wants(path, content)) return IGNORED
  return wholeSink(path, size, visitor, (bytes) => {
    const whole = inflated(bytes, constants.Z_FINISH)
    if (!whole) return
    visitor.budget.addObjects(path, whole.length, whole.length)
    visitor.file(path, whole)
  })
}

function sinkFor(path: string, size: number, start: Buffer, visitor: Visitor, depth: number): Sink {
  const magic = start.toString('hex', 0, 6)
  const isPacked = isGzip(start) || isTar(start)
  const unread =
    isPacked && depth >= LIMITS.nesting
      ? `it lies within ${LIMITS.nesting} archives, which is the limit`
      : UNREAD_FORMATS.find(([pattern]) => pattern.test(magic))?.[1]
  if (unread) {
    visitor.broken(path, `${unread}, so unpack it first`, false)
    return IGNORED
  }
  if (isTar(start)) return tarSink(path, visitor, depth)
  if (isGzip(start)) return gzipSink(path, size, start, visitor, depth)
  if (!visitor.wants(path, start)) return IGNORED
  return wholeSink(path, size, visitor, (bytes) => visitor.file(path, bytes))
}

/** Tells from its first bytes what a file is, and treats it so. `depth` counts the archives around it. */
export function fileSink(path: string, size: number, visitor: Visitor, depth: number): Sink {
  const log = visitor.logSink(path)
  if (log) return log
  let start: Buffer = Buffer.alloc(0)
  let sink: Sink | undefined
  const begin = (): boolean => {
    sink = sinkFor(path, size, start.subarray(0, START_BYTES), visitor, depth)
    return sink.write(start)
  }
  return {
    write(chunk) {
      if (sink) return sink.write(chunk)
      start = start.length > 0 ? Buffer.concat([start, chunk]) : chunk
      return start.length < START_BYTES || begin()
    },
    end() {
      if (!sink) begin()
      sink?.end()
    },
  }
}
