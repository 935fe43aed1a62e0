import {createReadStream} from 'node:fs'
import {readdir, stat} from 'node:fs/promises'
import {join} from 'node:path'
import {addAbortSignal, type Readable} from 'node:stream'
import {isRecord} from '../../model/object.js'
import {decodeText, NotText} from '../../model/text.js'
import type {Allowance, Faults, SourceText} from './faults.js'

const STDIN = '-'
const PIPE = 'pipe'
const MANIFEST_NAME = /\.(?:ya?ml|json)$/i
const CAUSES: Readonly<Record<string, string>> = {
  ENOENT: 'there is no such file',
  ENOTDIR: 'there is no such file',
  EACCES: 'it may not be read',
  EISDIR: 'it is a folder',
}

function reportUnreadable(source: string, error: unknown, faults: Faults): undefined {
  if (!isRecord(error) || typeof error.code !== 'string' || !('syscall' in error)) throw error
  const isAddress = /^https?:\/\//.test(source)
  const cause = CAUSES[error.code] ?? `it cannot be read (${error.code})`
  faults.add({source}, isAddress ? 'addresses are not fetched; download it, or pipe it into -f -' : cause)
}

export function asText(name: string, bytes: Buffer, faults: Faults): SourceText | undefined {
  try {
    return {name, text: decodeText(bytes)}
  } catch (error) {
    if (!(error instanceof NotText)) throw error
    faults.add({source: name, line: error.line}, `this is ${error.message}; save it as UTF-8`)
    return undefined
  }
}

async function readStream(
  name: string,
  stream: Readable,
  faults: Faults,
  allowance: Allowance,
): Promise<SourceText | undefined> {
  const chunks: Buffer[] = []
  try {
    for await (const chunk of stream) {
      allowance.spend(chunk.length, {source: name})
      chunks.push(chunk)
    }
  } catch (error) {
    return reportUnreadable(name, error, faults)
  }
  return asText(name, Buffer.concat(chunks), faults)
}

/** Hidden entries are left out: a mounted ConfigMap keeps a second copy of its files in one. */
async function filesWithin(folder: string, recursive: boolean): Promise<string[]> {
  const entries = (await readdir(folder, {withFileTypes: true})).filter(({name}) => !name.startsWith('.'))
  const files: string[] = []
  for (const entry of entries.sort((a, b) => (a.name < b.name ? -1 : 1))) {
    const path = join(folder, entry.name)
    if (entry.isDirectory()) files.push(...(recursive ? await filesWithin(path, true) : []))
    else if (MANIFEST_NAME.test(entry.name)) files.push(path)
  }
  return files
}

/** The files that paths name, with folders opened. */
export async function listFiles(
  paths: readonly string[],
  recursive: boolean,
  faults: Faults,
): Promise<string[]> {
  const files: string[] = []
  for (const path of paths) {
    try {
      const found =
        path !== STDIN && (await stat(path)).isDirectory() ? await filesWithin(path, recursive) : [path]
      if (found.length === 0)
        faults.add(
          {source: path},
          `the folder has no .yaml, .yml or .json file${recursive ? '' : '; -R looks deeper'}`,
        )
      files.push(...found)
    } catch (error) {
      reportUnreadable(path, error, faults)
    }
  }
  return [...new Set(files)]
}

/** Reads files and stdin. A pipe can be read only once, so its text is kept for later passes. */
export class FileReader {
  private readonly piped = new Map<string, SourceText | undefined>()

  constructor(
    private readonly stdin: () => Readable,
    private readonly signal: AbortSignal,
  ) {}

  async read(path: string, faults: Faults, allowance: Allowance): Promise<SourceText | undefined> {
    if (this.piped.has(path)) return this.piped.get(path)
    const stream = path === STDIN ? this.stdin() : createReadStream(path, {highWaterMark: 2 ** 20})
    const source = await readStream(
      path === STDIN ? 'stdin' : path,
      addAbortSignal(this.signal, stream),
      faults,
      allowance,
    )
    if (source && (await versionOf(path)) === PIPE) this.piped.set(path, source)
    return source
  }
}

/** Text that changes when the file does. */
export async function versionOf(path: string): Promise<string> {
  if (path === STDIN) return PIPE
  const file = await stat(path).catch(() => undefined)
  return !file || file.isFile() ? [path, file?.ino, file?.size, file?.mtimeMs, file?.ctimeMs].join() : PIPE
}
