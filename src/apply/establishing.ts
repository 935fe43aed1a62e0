import {systemClock} from '../kube/clock.js'
import type {AnyObject} from '../model/object.js'
import {type Readiness, readinessOf} from '../model/readiness.js'
import {qualifiedName} from '../model/resource.js'
import type {Context} from './context.js'
import type {Step} from './step.js'
import {awaitReady} from './waiting.js'

const ESTABLISHING_MS = 60_000
/** A server establishes CRDs one by one, and each look at discovery takes time from that. */
const PAUSE_PER_DEFINITION_MS = 10
const LONGEST_PAUSE_MS = 100
/** Only a CRD itself says why it is not served, so it is read once discovery has stood still for this long. */
const STANDSTILL_MS = 1000

/** A bad bundle is mended by an injector, which needs the Certificate of a later stage. */
function establishment(definition: AnyObject | undefined): Readiness {
  const readiness = readinessOf(definition)
  return readiness.message.startsWith('InvalidCABundle') ? {status: 'Current', message: ''} : readiness
}

/** The CRDs that discovery has not come to list. Rereading their schemas would slow the server that establishes them. */
async function awaitServed(
  {client, signal}: Context,
  definitions: readonly Step[],
): Promise<readonly Step[]> {
  let pending = definitions
  for (let movedAt = performance.now(); pending.length > 0 && performance.now() - movedAt < STANDSTILL_MS; ) {
    await systemClock.sleep(Math.min(LONGEST_PAUSE_MS, pending.length * PAUSE_PER_DEFINITION_MS), signal)
    signal.throwIfAborted()
    const catalog = await client.schemas.discovery.refresh().catch(() => undefined)
    const served = new Set(catalog?.resources.map(qualifiedName))
    const left = pending.filter(({target}) => !served.has(target.object.metadata.name))
    if (left.length < pending.length) movedAt = performance.now()
    pending = left
  }
  return pending
}

/** Waits for CRDs that have been applied. Gives those that did not become established, as failed. */
export async function awaitEstablished(context: Context, definitions: readonly Step[]): Promise<Step[]> {
  const unsettled = definitions.filter(({live}) => establishment(live).status !== 'Current')
  const coming = unsettled.filter(({live}) => establishment(live).status === 'InProgress')
  const doubted = [
    ...unsettled.filter((step) => !coming.includes(step)),
    ...(await awaitServed(context, coming)),
  ]
  const latest = await awaitReady(context, doubted, ESTABLISHING_MS, establishment)
  const hasFailure = latest.some(({live}) => establishment(live).status === 'Failed')
  return latest.flatMap((step): Step[] => {
    const {status, message} = establishment(step.live)
    const isToBlame = hasFailure ? status === 'Failed' : status !== 'Current'
    return isToBlame
      ? [{...step, outcome: 'failed', message: `Applied, but not established (${message}).`}]
      : []
  })
}
