import type {AnyObject} from '../model/object.js'
import {isRecord} from '../model/object.js'
import {NetworkError, type Status} from './errors.js'

/** Over ten times the largest object that etcd stores by default. */
export const MAX_WATCH_LINE_BYTES = 16 * 1024 * 1024
const NEWLINE = 0x0a

export type WatchFrame =
  | {readonly type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK'; readonly object: AnyObject}
  | {readonly type: 'ERROR'; readonly object: Status}

const OBJECT_FRAMES: readonly unknown[] = ['ADDED', 'MODIFIED', 'DELETED', 'BOOKMARK']

function parseFrame(line: string): WatchFrame {
  try {
    const frame: unknown = JSON.parse(line)
    if (isRecord(frame) && isRecord(frame.object)) {
      const isObjectFrame = OBJECT_FRAMES.includes(frame.type) && isRecord(frame.object.metadata)
      if (isObjectFrame || frame.type === 'ERROR') return frame as WatchFrame
    }
  } catch {
    // The parser's message would quote the line, which may hold a secret.
  }
  throw new NetworkError('malformed', 'it sent a line that is not a watch event')
}

/** Splits on bytes, since a chunk can end inside a line or a character. An unfinished last line is dropped. */
export async function* watchFrames(chunks: AsyncIterable<Buffer>): AsyncGenerator<WatchFrame> {
  let pieces: Buffer[] = []
  let size = 0
  for await (const chunk of chunks) {
    for (let start = 0; start < chunk.length; ) {
      const end = chunk.indexOf(NEWLINE, start)
      const piece = chunk.subarray(start, end < 0 ? chunk.length : end)
      pieces.push(piece)
      size += piece.length
      if (size > MAX_WATCH_LINE_BYTES) {
        throw new NetworkError(
          'malformed',
          `it sent a watch event of over ${MAX_WATCH_LINE_BYTES / 2 ** 20} MiB`,
        )
      }
      if (end < 0) break
      const line = (pieces.length === 1 ? piece : Buffer.concat(pieces)).toString()
      pieces = []
      size = 0
      start = end + 1
      if (line.trim() !== '') yield parseFrame(line)
    }
  }
}
