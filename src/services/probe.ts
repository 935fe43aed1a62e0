import {childController, unlessAborted} from '../kube/abort.js'
import {systemClock} from '../kube/clock.js'
import {KubevirtClusters} from '../model/capk.js'
import {Clusters} from '../model/cluster-api.js'
import {kubeconfigSecretOf} from '../model/cluster-ref.js'
import {Secrets} from '../model/core.js'
import {formatDuration} from '../model/duration.js'
import {Exit, Failure} from '../model/failure.js'
import {isSameConnection, type Member, Members} from '../model/kubesphere.js'
import {keyText} from '../model/object.js'
import {History, type Transition} from '../probe/history.js'
import type {ProbeTarget} from '../probe/target.js'
import type {CacheChange} from '../watch/cluster-cache.js'
import {type ProbeListener, type ProbeRequest, ProbeSession, type Round} from './probe-session.js'

/** Lets changes that come together, such as a Cluster and its Secret, share one extra round. */
const SETTLE_MS = 250

export async function probeOnce(
  request: ProbeRequest,
  listener: ProbeListener,
  signal: AbortSignal,
): Promise<Round> {
  return inSession(new ProbeSession(request, listener, false), signal, (session) => session.round(signal))
}

async function inSession<T>(
  session: ProbeSession,
  signal: AbortSignal,
  work: (session: ProbeSession) => Promise<T>,
): Promise<T> {
  try {
    return await unlessAborted(work(session), signal)
  } finally {
    session.close()
  }
}

interface WaitRequest extends ProbeRequest {
  readonly intervalMs: number
  readonly waitMs: number
}

/** Repeats until one round finds every cluster ready. Gives the last whole round. */
export async function probeUntilReady(
  request: WaitRequest,
  listener: ProbeListener & {onRound?(round: Round): void},
  signal: AbortSignal,
): Promise<Round> {
  const session = new ProbeSession(request, listener, true)
  const waiting = childController(signal)
  const timer = setTimeout(() => waiting.abort(), request.waitMs)
  let last: Round | undefined
  try {
    return await inSession(session, waiting.signal, async () => {
      for (;;) {
        last = await session.round(waiting.signal)
        if (last.exit === Exit.ok) return last
        listener.onRound?.(last)
        await systemClock.sleep(request.intervalMs, waiting.signal)
        waiting.signal.throwIfAborted()
      }
    })
  } catch (error) {
    if (signal.aborted || !waiting.signal.aborted) throw error
    const message = `Not every cluster was ready within ${formatDuration(request.waitMs)}.`
    if (!last) throw new Failure(message, 'No round had finished; raise --wait-timeout.', Exit.unsettled)
    return {...last, problems: [...last.problems, {message, exit: Exit.unsettled}], exit: Exit.unsettled}
  } finally {
    clearTimeout(timer)
    waiting.abort()
  }
}

/** What a change on the management cluster makes worth probing before the next round. Status never does. */
function concern({cluster, resource, before, after, cause}: CacheChange): string | undefined {
  const object = after ?? before
  if (cluster.role !== 'management' || cause !== 'server' || !object) return undefined
  if (resource === Secrets) return `secret ${keyText(object.metadata)}`
  if (resource === Members) {
    const isSame = before && after && isSameConnection(before as Member, after as Member)
    return isSame ? undefined : `member ${object.metadata.name}`
  }
  return (resource === Clusters || resource === KubevirtClusters) && !(before && after) ? 'fleet' : undefined
}

function concernOf({ref, name}: ProbeTarget): string | undefined {
  const secret = ref && kubeconfigSecretOf(ref)
  return secret ? `secret ${keyText(secret)}` : `member ${name}`
}

export interface WatchListener extends ProbeListener {
  onRound(round: Round, transitions: readonly Transition[]): void
}

/**
 * Probes on a timer until the signal aborts. Between rounds it probes only clusters that are new or
 * have a new kubeconfig. One loop does both, so nothing overlaps.
 */
export async function probeOverTime(
  request: ProbeRequest & {readonly intervalMs: number},
  listener: WatchListener,
  signal: AbortSignal,
): Promise<void> {
  await inSession(new ProbeSession(request, listener, true), signal, async (session) => {
    const history = new History(request.failureThreshold ?? 1)
    let concerns = new Set<string | undefined>()
    let pause: AbortController | undefined
    session.cache?.listen({
      onChange(change) {
        const what = concern(change)
        if (!what) return
        concerns.add(what)
        pause?.abort()
      },
    })
    for (let dueAt = 0; !signal.aborted; ) {
      const changed = concerns
      concerns = new Set()
      const isDue = performance.now() >= dueAt
      if (isDue) dueAt = performance.now() + request.intervalMs
      const round = await session.round(
        signal,
        isDue ? undefined : (target) => changed.has(concernOf(target)),
      )
      const transitions = [
        ...round.items.map((item) => history.record(item)),
        ...round.gone.map((id) => history.remove(id)),
      ]
      if (isDue || transitions.length > 0)
        listener.onRound(
          round,
          transitions.filter((transition) => transition !== undefined),
        )

      pause = childController(signal)
      if (concerns.size === 0) await systemClock.sleep(Math.max(0, dueAt - performance.now()), pause.signal)
      pause.abort()
      // A timer can fire a moment early.
      if (concerns.size === 0) dueAt = 0
      else await systemClock.sleep(SETTLE_MS, signal)
    }
  })
}
