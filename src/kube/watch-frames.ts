import type {Readable} from 'node:stream'
import {LineSplitter} from '../model/lines.js'
import {type AnyObject, isRecord} from '../model/object.js'
import {isStatus, NetworkError, type Status} from './errors.js'
import {type Limits, MAX_WATCH_LINE_BYTES, parseWithin, pastLimit} from './limits.js'
import {maskStatus} from './masked-status.js'

export type WatchFrame = {readonly size: number} & (
  | {readonly type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK'; readonly object: AnyObject}
  | {readonly type: 'ERROR'; readonly object: Status}
)

const OBJECT_FRAMES: readonly unknown[] = ['ADDED', 'MODIFIED', 'DELETED', 'BOOKMARK']

const tooLong = (): NetworkError => pastLimit('it sent a watch event', MAX_WATCH_LINE_BYTES)

function parseFrame(line: string, limits: Limits): WatchFrame {
  if (line.length > MAX_WATCH_LINE_BYTES) throw tooLong()
  const frame = parseWithin(limits, line)
  if (isRecord(frame) && isRecord(frame.object)) {
    const {type, object} = frame
    if (type === 'ERROR' && isStatus(object)) return {type, object: maskStatus(object), size: line.length}
    const isEvent =
      OBJECT_FRAMES.includes(type) &&
      isRecord(object.metadata) &&
      typeof (object.metadata.resourceVersion ?? '') === 'string'
    if (isEvent) return {type, object, size: line.length} as WatchFrame
  }
  throw new NetworkError('malformed', 'it sent a line that is not a watch event')
}

/** An unfinished last line is dropped. */
export async function* watchFrames(body: Readable, limits: Limits): AsyncGenerator<WatchFrame> {
  const splitter = new LineSplitter()
  const claim = limits.pool.claim((error) => body.destroy(error))
  try {
    for await (const chunk of body) {
      const lines = splitter.take(chunk)
      claim.resize(splitter.unfinishedBytes)
      for (const line of lines) if (line.trim() !== '') yield parseFrame(line, limits)
      if (splitter.unfinishedBytes > MAX_WATCH_LINE_BYTES) throw tooLong()
    }
  } finally {
    claim.resize(0)
  }
}
