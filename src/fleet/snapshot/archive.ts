import {Header, Pack, ReadEntry} from 'tar'
import {timestamp} from '../../model/object.js'
import type {Snapshot} from './contents.js'

/** A `.tgz` with one folder, which is named after the time so that two snapshots unpack side by side. */
export function packed({index, files}: Snapshot): Promise<Buffer> {
  const mtime = new Date(index.takenAt)
  const folder = `snapshot-${timestamp(mtime).replace(/[-:]/g, '')}`
  const archive = new Pack({gzip: true, portable: true})
  for (const [path, text] of files) {
    const bytes = Buffer.from(text)
    const entry = new ReadEntry(
      new Header({path: `${folder}/${path}`, type: 'File', size: bytes.length, mode: 0o600, mtime}),
    )
    entry.end(bytes)
    archive.add(entry)
  }
  return archive.end().concat()
}
