import {closeSync, createReadStream, openSync, readdirSync, readSync, type Stats, statSync} from 'node:fs'
import {addAbortSignal, type Readable} from 'node:stream'
import {setImmediate as nextTurn} from 'node:timers/promises'
import {BadInput, explain, Failure} from '../../../model/failure.js'
import {isRecord} from '../../../model/object.js'
import {fileSink, type Sink, type Visitor} from './unpack.js'

export const STDIN = '-'
const CHUNK_BYTES = 2 ** 18
/** How many synchronous reads may pass before a signal gets its turn. */
const READS_PER_TURN = 64
const CAUSES: Readonly<Record<string, string>> = {
  ENOENT: 'there is no such file',
  ENOTDIR: 'there is no such file',
  EACCES: 'it may not be read',
}

/** The cause of a failed system call. Any other error is thrown on. */
function causeOf(error: unknown): string {
  if (!isRecord(error) || typeof error.code !== 'string' || !('syscall' in error)) throw error
  return CAUSES[error.code] ?? error.code
}

async function pour(stream: Readable, sink: Sink, signal: AbortSignal): Promise<void> {
  for await (const chunk of addAbortSignal(signal, stream)) if (!sink.write(chunk)) break
  sink.end()
}

/** Reads synchronously: a dump may be 100,000 small files, and a round trip for each costs more than its parsing. */
class Walk {
  private reads = 0

  constructor(
    private readonly visitor: Visitor,
    private readonly signal: AbortSignal,
  ) {}

  async folder(path: string): Promise<void> {
    const entries = readdirSync(path, {withFileTypes: true}).sort((a, b) => (a.name < b.name ? -1 : 1))
    for (const entry of entries) {
      const inner = `${path.replace(/\/$/, '')}/${entry.name}`
      this.visitor.budget.addFile(inner, 0)
      try {
        if (entry.isDirectory()) {
          if (entry.name !== '.git') await this.folder(inner)
        } else if (!this.visitor.skips(inner)) {
          // A link to a folder could lead in a circle, and a pipe could stay silent.
          const stats = statSync(inner)
          if (stats.isFile()) await this.file(inner, stats)
        }
      } catch (error) {
        this.visitor.broken(inner, causeOf(error), entry.isDirectory())
      }
    }
  }

  async file(path: string, {size}: Stats): Promise<void> {
    const sink = fileSink(path, size, this.visitor, 0)
    const descriptor = openSync(path, 'r')
    try {
      for (let at = Math.max(0, size - (sink.lastBytes ?? size)); at < size; ) {
        if (++this.reads % READS_PER_TURN === 0) await nextTurn(undefined, {signal: this.signal})
        const buffer = Buffer.allocUnsafe(Math.min(CHUNK_BYTES, size - at))
        const chunk = buffer.subarray(0, readSync(descriptor, buffer, {position: at}))
        if (at === 0 && chunk.toString('latin1', 0, 4) === 'PK\x03\x04') return await this.zip(path)
        if (chunk.length === 0 || !sink.write(chunk)) break
        at += chunk.length
      }
    } finally {
      closeSync(descriptor)
    }
    sink.end()
  }

  private async zip(path: string): Promise<void> {
    const {visitor, signal} = this
    const corrupt = (place: string, error: unknown): void => {
      signal.throwIfAborted()
      if (error instanceof Failure) throw error
      visitor.broken(
        place,
        `the archive is corrupt (${explain(error).replace(/\. .*/s, '')})`,
        place === path,
      )
    }
    const {openPromise} = await import('yauzl')
    const archive = await openPromise(path).catch((error) => corrupt(path, error))
    if (!archive) return
    try {
      for await (const entry of archive.eachEntry()) {
        const inner = `${path}/${entry.fileName}`
        visitor.budget.addFile(inner, entry.uncompressedSize)
        if (inner.endsWith('/') || visitor.skips(inner)) continue
        await archive
          .openReadStreamPromise(entry)
          .then((stream) => pour(stream, fileSink(inner, entry.uncompressedSize, visitor, 1), signal))
          .catch((error) => corrupt(inner, error))
      }
    } catch (error) {
      corrupt(path, error)
    } finally {
      archive.close()
    }
  }
}

/** Shows the visitor every file at `path`: a file, a folder, an archive or a pipe. */
export async function walk(path: string, visitor: Visitor, signal: AbortSignal): Promise<void> {
  try {
    const stats = path === STDIN ? undefined : statSync(path)
    if (stats?.isDirectory()) await new Walk(visitor, signal).folder(path)
    else if (stats?.isFile()) await new Walk(visitor, signal).file(path, stats)
    else {
      const stream = stats ? createReadStream(path) : process.stdin
      await pour(stream, fileSink(stats ? path : 'stdin', 0, visitor, 0), signal)
    }
  } catch (error) {
    signal.throwIfAborted()
    const cause = causeOf(error)
    if (/^https?:\/\//.test(path))
      throw new BadInput(`--from does not fetch ${path}.`, 'Download it, or pipe it into --from -.')
    throw new BadInput(
      `Cannot read ${path}: ${cause}.`,
      'Give --from a file, a folder or an archive, alone or after management=, infra= or workload=.',
    )
  }
}
