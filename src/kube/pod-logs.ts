import {Pods} from '../model/core.js'
import {decodeLog, LogDecoder, type LogLine, TAIL} from '../model/log-lines.js'
import type {ObjectKey} from '../model/object.js'
import {type Call, requestFor} from './call.js'
import type {Client} from './client.js'

export interface ContainerLog {
  readonly pod: ObjectKey
  readonly container: string
  /** That of the container's run before its last restart. */
  readonly previous?: boolean
}

export interface LogRange {
  readonly follow?: boolean
  readonly tailLines?: number
  readonly sinceSeconds?: number
  readonly sinceTime?: string
}

/** A container runtime stores a line in pieces of 16 KiB, and a tail counts pieces. */
const LINES_THAT_ALWAYS_FIT = Math.floor(TAIL.bytes / (17 * 1024))

function callFor({pod, container, previous}: ContainerLog, query: Call['query'], signal: AbortSignal): Call {
  return {
    verb: 'get',
    key: pod,
    subresource: 'log',
    query: {container, previous: previous || undefined, timestamps: true, ...query},
    headers: {accept: '*/*'},
    signal,
  }
}

/** A log's lines as they arrive, masked. */
export async function* readLog(
  {server}: Client,
  log: ContainerLog,
  range: LogRange,
  signal: AbortSignal,
): AsyncGenerator<LogLine[]> {
  const body = await server.stream(requestFor(Pods, 'v1', callFor(log, {...range}, signal)))
  const decoder = new LogDecoder()
  try {
    for await (const chunk of body) yield decoder.take(chunk)
  } catch (error) {
    signal.throwIfAborted()
    throw server.located(error)
  }
  yield decoder.end()
}

/** The end of a log, masked. Its cost does not grow with the log. */
export async function readTail({server}: Client, log: ContainerLog, signal: AbortSignal): Promise<LogLine[]> {
  const read = async (tailLines: number): Promise<Buffer> => {
    const call = callFor(log, {tailLines, limitBytes: TAIL.bytes}, signal)
    // The API server waits for a kubelet, whose silence is not its own.
    const {text} = await server.request({...requestFor(Pods, 'v1', call), awaitsWebhook: true})
    return Buffer.from(text)
  }
  const tail = await read(TAIL.lines)
  // The limit cuts off the newest lines, which are those that say whether an error was overcome.
  const bytes = tail.length < TAIL.bytes ? tail : await read(LINES_THAT_ALWAYS_FIT)
  return decodeLog(bytes.subarray(-TAIL.bytes)).slice(-TAIL.lines)
}
