import {systemClock} from '../kube/clock.js'
import {isApiError, NetworkError} from '../kube/errors.js'
import {type AnyObject, keyOf} from '../model/object.js'
import {type Readiness, readinessOf} from '../model/readiness.js'
import type {Context} from './context.js'
import {objectText} from './input/manifest.js'
import {memberSelector} from './inventory.js'
import type {Step} from './step.js'

const FIRST_PAUSE_MS = 25
const LONGEST_PAUSE_MS = 1000
const WORTH_A_LIST = 20

/** Rereads objects of one kind and namespace. A server that is away for a moment leaves them as they were. */
async function reread({client, set, signal}: Context, steps: readonly Step[]): Promise<Step[]> {
  const [first] = steps
  try {
    const options = {
      namespace: first?.target.object.metadata.namespace,
      labelSelector: memberSelector(set),
      signal,
    }
    const listing =
      first &&
      steps.length >= WORTH_A_LIST &&
      (await client.list(first.target.resource, options).catch(() => undefined))
    const listed = new Map<string, AnyObject>(
      listing ? listing.items.map((item) => [item.metadata.name, item]) : [],
    )
    return await Promise.all(
      steps.map(async (step) => {
        const {resource, object} = step.target
        return {
          ...step,
          live: listed.get(object.metadata.name) ?? (await client.get(resource, keyOf(object), {signal})),
        }
      }),
    )
  } catch (error) {
    if (error instanceof NetworkError || isApiError(error, 'server', 'throttled')) return [...steps]
    throw error
  }
}

/** Waits until all are ready, one has failed or the time is up. Gives the steps with their objects as last seen. */
export async function awaitReady(
  context: Context,
  steps: readonly Step[],
  timeoutMs: number,
  assess: (object: AnyObject | undefined) => Readiness = readinessOf,
): Promise<Step[]> {
  const deadline = performance.now() + timeoutMs
  const latest = new Map(steps.map((step) => [step.target.identity, step]))
  for (let pauseMs = FIRST_PAUSE_MS; ; pauseMs = Math.min(LONGEST_PAUSE_MS, pauseMs * 2)) {
    const pending = [...latest.values()].filter(({live}) => assess(live).status !== 'Current')
    const [first] = pending
    const leftMs = deadline - performance.now()
    if (!first || leftMs <= 0 || pending.some(({live}) => assess(live).status === 'Failed'))
      return [...latest.values()]
    const example = `${objectText(first.target.object)}: ${assess(first.live).message}`
    context.progress(
      `Waiting: ${steps.length - pending.length} of ${steps.length} ready. ${example}`,
      pauseMs === LONGEST_PAUSE_MS,
    )
    await systemClock.sleep(Math.min(pauseMs, leftMs), context.signal)
    context.signal.throwIfAborted()
    const places = [...new Set(pending.map(({target}) => target.place))]
    const reads = places.map((place) =>
      reread(
        context,
        pending.filter(({target}) => target.place === place),
      ),
    )
    for (const step of (await Promise.all(reads)).flat()) latest.set(step.target.identity, step)
  }
}
