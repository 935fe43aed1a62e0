import {LineSplitter} from '../model/lines.js'
import {type AnyObject, isRecord} from '../model/object.js'
import {NetworkError, type Status} from './errors.js'

/** Over ten times the largest object that etcd stores by default. */
export const MAX_WATCH_LINE_BYTES = 16 * 1024 * 1024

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

/** An unfinished last line is dropped. */
export async function* watchFrames(chunks: AsyncIterable<Buffer>): AsyncGenerator<WatchFrame> {
  const splitter = new LineSplitter()
  for await (const chunk of chunks) {
    for (const line of splitter.take(chunk)) if (line.trim() !== '') yield parseFrame(line)
    if (splitter.unfinishedBytes > MAX_WATCH_LINE_BYTES)
      throw new NetworkError(
        'malformed',
        `it sent a watch event of over ${MAX_WATCH_LINE_BYTES / 2 ** 20} MiB`,
      )
  }
}
