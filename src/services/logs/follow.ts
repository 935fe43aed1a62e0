import {Graph} from '../../fleet/graph.js'
import {logText} from '../../fleet/logs.js'
import type {LiveSource} from '../../fleet/sources/live/live-source.js'
import {childController, unlessAborted} from '../../kube/abort.js'
import {systemClock} from '../../kube/clock.js'
import {isApiError} from '../../kube/errors.js'
import type {LogRange} from '../../kube/pod-logs.js'
import {clusterText} from '../../model/cluster-ref.js'
import {BadInput, Exit, explain, Failure} from '../../model/failure.js'
import {after, type LogListener, linesOf} from './reader.js'
import {type LogTarget, NoLog} from './targets.js'

/** A round asks only the watches' stores, and a launcher that crashes may last a second. */
const ROUND_MS = 200
const REOPEN_MS = 2000
const ROUNDS_BETWEEN_RETRIES = 50

interface Stream {
  readonly range: LogRange
  /** Of the last line that was printed. */
  time?: string
  problem?: string
  isOpen: boolean
  opensAt: number
}

/** Prints the logs of whichever pods `find` names, as they come and go. Only the signal or a refusal ends it. */
export async function follow(
  source: LiveSource,
  find: (graph: Graph) => (LogTarget | NoLog)[],
  {range, mostStreams}: {readonly range: LogRange; readonly mostStreams: number},
  listener: LogListener,
  parent: AbortSignal,
): Promise<never> {
  const stopping = childController(parent)
  const {signal} = stopping
  const streams = new Map<string, Stream>()
  let told = new Set<string>()

  const pour = async (target: LogTarget, stream: Stream): Promise<void> => {
    const {time} = stream
    const rest = time ? {sinceTime: time} : stream.range
    try {
      for await (const lines of linesOf(source, target, {...rest, follow: true}, signal)) {
        listener.onLines(target, after(time, lines))
        stream.time = lines.at(-1)?.time ?? stream.time
        stream.problem = undefined
      }
      stream.opensAt = target.isOver ? Infinity : performance.now() + REOPEN_MS
    } catch (error) {
      if (!(error instanceof Failure) || isApiError(error, 'forbidden')) return stopping.abort(error)
      if (!signal.aborted && !isApiError(error, 'not-found') && stream.problem !== error.message)
        listener.onNotice(`${error.message} Trying again.`)
      stream.problem = error.message
      stream.opensAt = performance.now() + REOPEN_MS
    } finally {
      stream.isOpen = false
    }
  }

  try {
    for (let round = 0; ; round++) {
      const all = await unlessAborted(
        source.settle(() => find(new Graph(source))),
        signal,
      )
      const missing = all.filter((one) => one instanceof NoLog)
      const targets = all.filter((one): one is LogTarget => !(one instanceof NoLog))
      const hopeless = missing.every(({exit}) => exit !== Exit.unsettled) ? missing[0] : undefined
      if (round === 0 && targets.length === 0 && hopeless) throw hopeless
      if (round === 0 && targets.length > mostStreams)
        throw new BadInput(
          `There are ${targets.length} logs to follow, and the limit is ${mostStreams}.`,
          'Choose a deployment or a machine, or give `kubectl capk logs` a higher --max-log-requests.',
        )
      const notices = missing.map((one) =>
        one.exit === Exit.unsettled ? `${one.message} Waiting.` : explain(one),
      )
      const current = new Map(
        targets.map((one) => [`${clusterText(one.log.cluster)} ${logText(one.log)}`, one]),
      )
      // A cluster that cannot be read hides its pods for a while, and they must not start over.
      if (missing.every(({exit}) => exit === Exit.unsettled))
        for (const [id, {isOpen}] of streams) if (!isOpen && !current.has(id)) streams.delete(id)
      for (const [id, target] of current) {
        if (!streams.has(id) && [...streams.values()].filter(({isOpen}) => isOpen).length >= mostStreams) {
          notices.push(`${target.name} is not followed: raise --max-log-requests.`)
          continue
        }
        if (!streams.has(id) && round > 0)
          listener.onNotice(`${target.name}: following pod ${target.log.pod.name}.`)
        // A pod that appears later is read from its start.
        const stream = streams.get(id) ?? {range: round === 0 ? range : {}, isOpen: false, opensAt: 0}
        streams.set(id, stream)
        if (stream.isOpen || performance.now() < stream.opensAt) continue
        stream.isOpen = true
        void pour(target, stream)
      }
      for (const text of notices) if (!told.has(text)) listener.onNotice(text)
      told = new Set(notices)
      if ((round + 1) % ROUNDS_BETWEEN_RETRIES === 0) source.retry()
      await systemClock.sleep(ROUND_MS, signal)
      signal.throwIfAborted()
    }
  } finally {
    stopping.abort()
  }
}
