import {closeSync, createReadStream, fchmodSync, fstatSync, openSync, writeFileSync} from 'node:fs'
import {BadInput, Failure, systemReason} from '../model/failure.js'
import {ExcessiveJson, parseJson} from '../model/json.js'
import {LineSplitter} from '../model/lines.js'
import {isRecord} from '../model/object.js'
import {listOf, maybe, number, type Shape, shaped, text, time} from '../model/shape.js'
import {asUtf8} from '../model/text.js'
import {type Observation, WATCH_STATES} from './entries.js'

const FORMAT = 'kubectl-capk-trace'
const VERSION = 1
const OWNER_ONLY = 0o600
const LONGEST_HEADER_BYTES = 4096
const LONGEST_LINE_BYTES = 64 * 1024 * 1024

/** The first and the last line of a recording. */
type Bound = {readonly type: 'START'; readonly time: string} | {readonly type: 'END'; readonly time: string}

/** Writes each line at once, so that a trace that is killed loses at most the last. */
export class Recorder {
  private readonly file: number

  constructor(
    private readonly path: string,
    startedAt: string,
  ) {
    try {
      this.file = openSync(path, 'a', OWNER_ONLY)
      // An empty file that was there already has a mode of its own. A pipe or a device keeps its.
      const stats = fstatSync(this.file)
      if (stats.isFile() && stats.size === 0) fchmodSync(this.file, OWNER_ONLY)
    } catch (error) {
      throw new BadInput(`Cannot record to ${path}: ${systemReason(error)}.`, 'Choose another file.')
    }
    if (fstatSync(this.file).size > 0) {
      this.close()
      throw new BadInput(`Cannot record to ${path}: it exists already.`, 'Choose another name, or remove it.')
    }
    this.writeLine({format: FORMAT, version: VERSION, type: 'START', time: startedAt})
  }

  write(entry: Observation | Bound): void {
    this.writeLine(entry)
  }

  close(): void {
    closeSync(this.file)
  }

  private writeLine(value: object): void {
    try {
      writeFileSync(this.file, `${JSON.stringify(value)}\n`)
    } catch (error) {
      throw new Failure(
        `Cannot go on recording to ${this.path}: ${systemReason(error)}.`,
        'What was written until now can be replayed.',
      )
    }
  }
}

const given: Shape = (value) => value !== undefined
const changes = listOf(shaped({path: text, from: given, to: given}))
const origin = {time, cluster: text, clusterName: maybe(text), resource: text, resourceVersion: maybe(text)}
const object = {kind: text, namespace: maybe(text), name: text, uid: maybe(text)}
const change = shaped({
  ...origin,
  ...object,
  manager: maybe(text),
  writtenAt: maybe(time),
  changes,
  noise: maybe(changes),
  wakes: maybe(listOf(shaped({reconciler: text, via: text, keys: listOf(text), droppedBy: maybe(text)}))),
  event: maybe(shaped({type: text, reason: text, about: text, message: text, count: number})),
})

const SHAPES = new Map<unknown, Shape>([
  ['ADDED', change],
  ['MODIFIED', change],
  ['DELETED', change],
  [
    'WATCH',
    shaped({
      ...origin,
      state: (value) => WATCH_STATES.some((state) => state === value),
      detail: text,
      scope: maybe(text),
      endedBy: maybe(text),
      objects: maybe(number),
      gapMs: maybe(number),
      retryInMs: maybe(number),
      ageMs: maybe(number),
      quietMs: maybe(number),
    }),
  ],
  ['END', shaped({time})],
])

function parse(line: string): Record<string, unknown> | undefined {
  try {
    const value = parseJson(line)
    return isRecord(value) ? value : undefined
  } catch (error) {
    if (!(error instanceof ExcessiveJson)) throw error
    return undefined
  }
}

function notARecording(path: string): BadInput {
  return new BadInput(
    `${path} is not a recording of a trace.`,
    'Make one with `kubectl capk trace … --record FILE`.',
  )
}

function readHeader(line: string, path: string): Bound {
  const header = parse(line)
  if (header?.format !== FORMAT || !number(header.version)) throw notARecording(path)
  if (header.version !== VERSION) {
    throw new BadInput(
      `${path} is a recording of version ${header.version}, and this release reads version ${VERSION}.`,
      'Upgrade kubectl capk.',
    )
  }
  if (!time(header.time)) throw notARecording(path)
  return {type: 'START', time: String(header.time)}
}

async function* chunksOf(path: string): AsyncGenerator<Buffer> {
  try {
    yield* asUtf8(createReadStream(path))
  } catch (error) {
    throw new BadInput(`Cannot read ${path}: ${systemReason(error)}.`, 'Check the path of the recording.')
  }
}

/** Yields `START` first. Entries of a type that a later release has added are passed over. */
export async function* readRecording(
  path: string,
  onCutOff: (line: number) => void,
): AsyncGenerator<Observation | Bound> {
  const splitter = new LineSplitter()
  let lines = 0
  let hasStarted = false
  let unreadable: number | undefined
  const damaged = (line: number): BadInput =>
    new BadInput(`Line ${line} of the recording ${path} is damaged.`, 'Remove that line to replay the rest.')

  function* read(chunk: Buffer): Generator<Observation | Bound> {
    for (const line of splitter.take(chunk)) {
      lines++
      if (line.trim() === '') continue
      if (!hasStarted) {
        hasStarted = true
        yield readHeader(line, path)
        continue
      }
      // Only the last line can have been cut off.
      if (unreadable) throw damaged(unreadable)
      const entry = parse(line)
      if (!entry) unreadable = lines
      else if (!text(entry.type) || SHAPES.get(entry.type)?.(entry) === false) throw damaged(lines)
      else if (SHAPES.has(entry.type)) yield entry as object as Observation | Bound
    }
  }

  for await (const chunk of chunksOf(path)) {
    yield* read(chunk)
    if (!hasStarted && lines + splitter.unfinishedBytes > LONGEST_HEADER_BYTES) throw notARecording(path)
    if (splitter.unfinishedBytes > LONGEST_LINE_BYTES) throw damaged(lines + 1)
  }
  yield* read(Buffer.from('\n'))
  if (!hasStarted) throw notARecording(path)
  if (unreadable) onCutOff(unreadable)
}
