import pLimit from 'p-limit'
import {timeOfEvent} from '../../diagnose/events.js'
import {type Found, Graph} from '../../fleet/graph.js'
import {Events} from '../../fleet/kinds.js'
import {LiveCache} from '../../fleet/sources/live/live-cache.js'
import {LiveSource} from '../../fleet/sources/live/live-source.js'
import type {LogRange} from '../../kube/pod-logs.js'
import {BadInput, Exit, type ExitCode, explain, Failure, worstExit} from '../../model/failure.js'
import type {LogLine} from '../../model/log-lines.js'
import {epochOf} from '../../model/time.js'
import {resolveConnection} from '../connection.js'
import {type OpenSource, probingOf, type SourceRequest, withSource} from '../fleet-source.js'
import {focusOf, isReadByName, type SubjectRequest, subjectOf} from '../subject.js'
import {follow} from './follow.js'
import {type LogListener, linesOf} from './reader.js'
import {type Choice, type LogTarget, logTargets, NoLog} from './targets.js'

export interface LogsRequest extends SourceRequest, Choice {
  readonly follow?: boolean
  /** Below zero, all lines. */
  readonly tail?: number
  readonly sinceMs?: number
  readonly mostStreams: number
}

export interface LogsListener extends LogListener {
  /** Before any line: whether they may come from several machines or controllers. */
  onStart(isShared: boolean): void
  /** What stands in for the log of a VM that is between two crashes. */
  onEvents(lines: readonly LogLine[]): void
}

type LogSubject = Pick<Found, 'resource' | 'key'>

/** As in kubectl, for a selector. */
const LINES_OF_EACH = 10
const READS_AT_ONCE = 8
const MOST_CHARACTERS_HELD = 128 * 2 ** 20
const MOST_EVENTS = 20

const isOneMachine = ({resource}: LogSubject): boolean => resource.kind.endsWith('Machine')

function rangeOf({tail, sinceMs, source}: LogsRequest, subject: LogSubject): LogRange {
  const isWhole = isOneMachine(subject) || source === 'controller' || sinceMs !== undefined
  const lines = tail ?? (isWhole ? -1 : LINES_OF_EACH)
  return {tailLines: lines < 0 ? undefined : lines, sinceSeconds: sinceMs && Math.ceil(sinceMs / 1000)}
}

/** The Events of a VM, and of the VMIs and launcher pods that it has had. */
function historyOf({cluster, key}: Found, graph: Graph): LogLine[] {
  const isAbout = (name = ''): boolean =>
    name === key.name || name.replace(/-[a-z\d]{5}$/, '') === `virt-launcher-${key.name}`
  return (graph.list(cluster, Events, {namespace: key.namespace}) ?? [])
    .filter(({value}) => isAbout(value.involvedObject?.name))
    .map(({value}) => ({
      time: timeOfEvent(value) ?? undefined,
      text: `${value.type} ${value.involvedObject.kind} ${value.reason}: ${value.message}`,
    }))
    .sort((a, b) => epochOf(a.time) - epochOf(b.time))
    .slice(-MOST_EVENTS)
}

/** Several logs, in the order of their times. One that cannot be read costs only its own lines. */
async function interleave(
  targets: readonly LogTarget[],
  read: (target: LogTarget) => AsyncIterable<LogLine[]>,
  listener: LogListener,
): Promise<Failure[]> {
  const held: {target: LogTarget; line: LogLine; at: number}[] = []
  const failures: Failure[] = []
  let characters = 0
  const hold = async (target: LogTarget): Promise<void> => {
    let at = 0
    try {
      for await (const lines of read(target))
        for (const line of lines) {
          at = Math.max(at, epochOf(line.time) || 0)
          held.push({target, line, at})
          characters += line.text.length + 100
          if (characters > MOST_CHARACTERS_HELD)
            throw new BadInput(
              'These logs are too long to interleave.',
              'Narrow them with --tail or --since.',
            )
        }
    } catch (error) {
      if (!(error instanceof Failure) || error instanceof BadInput) throw error
      failures.push(error)
    }
  }
  const inTurn = pLimit(READS_AT_ONCE)
  await Promise.all(targets.map((target) => inTurn(hold, target)))
  for (const {target, line} of held.sort((a, b) => a.at - b.at)) listener.onLines(target, [line])
  return failures
}

async function printOnce(
  {source, settle}: Pick<OpenSource, 'source' | 'settle'>,
  subject: LogSubject,
  request: LogsRequest,
  listener: LogsListener,
  signal: AbortSignal,
): Promise<ExitCode> {
  const all = await settle(() => logTargets(subject, request, new Graph(source)))
  const missing = all.filter((one) => one instanceof NoLog)
  const targets = all.filter((one): one is LogTarget => !(one instanceof NoLog))
  const [only] = all.length === 1 ? all : []
  if (only instanceof NoLog) {
    const {crashed} = only
    const history = crashed ? await settle(() => historyOf(crashed, new Graph(source))) : []
    if (history.length === 0) throw only
    listener.onNotice(`${explain(only)} These are the Events of its last starts:`)
    listener.onEvents(history)
    return Exit.ok
  }
  const range = rangeOf(request, subject)
  let count = 0
  const read = async function* (target: LogTarget): AsyncGenerator<LogLine[]> {
    for await (const lines of linesOf(source, target, range, signal)) {
      count += lines.length
      yield lines
    }
  }
  if (only) for await (const lines of read(only)) listener.onLines(only, lines)
  const failures = only ? [] : await interleave(targets, read, listener)
  for (const text of new Set([...missing, ...failures].map(explain))) listener.onNotice(text)
  if (count === 0 && failures.length < targets.length && range.tailLines !== 0)
    listener.onNotice(
      targets[0]?.keeps
        ? `No line of the controllers names ${subject.key.name}. --unfiltered shows all that they wrote.`
        : `The ${request.source} log holds no line${request.sinceMs ? ' of that time' : ''}.`,
    )
  return worstExit([...missing, ...failures].map(({exit}) => exit))
}

/** For a subject that is known already. */
export async function logsOf(
  open: Pick<OpenSource, 'source' | 'settle'>,
  subject: LogSubject,
  request: LogsRequest,
  listener: LogsListener,
  signal: AbortSignal,
): Promise<ExitCode> {
  listener.onStart(!isOneMachine(subject) || request.source === 'controller')
  if (!request.follow) return printOnce(open, subject, request, listener, signal)
  const connection = resolveConnection(request.connection)
  const source = new LiveSource(
    new LiveCache(connection.endpoint, {...connection.options, allNamespaces: false}),
    {probing: probingOf(request.connection, connection, request.timeoutMs)},
  )
  try {
    const limits = {range: rangeOf(request, subject), mostStreams: request.mostStreams}
    return await follow(source, (graph) => logTargets(subject, request, graph), limits, listener, signal)
  } finally {
    source.close()
  }
}

export async function showLogs(
  request: LogsRequest & SubjectRequest,
  listener: LogsListener,
  signal: AbortSignal,
): Promise<ExitCode> {
  const focus = focusOf(request)
  const unnamed = new BadInput(
    'logs needs the name of a machine, a deployment or a cluster.',
    'Write it like `kubectl capk logs machine/NAME`.',
  )
  if (focus.name === undefined) throw unnamed
  return withSource({...request, byName: isReadByName(focus)}, signal, async (open) => {
    const subject = await subjectOf(focus, request, open)
    if (!('key' in subject)) throw unnamed
    return logsOf(open, subject, request, listener, signal)
  })
}
