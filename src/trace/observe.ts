import {childController} from '../kube/abort.js'
import type {ClusterCache} from '../watch/cluster-cache.js'
import {describeChange} from './changes.js'
import {Channel} from './channel.js'
import {type ChangeEntry, type Observation, originOf} from './entries.js'
import {type Audience, Feed, type FeedContext, type FeedScope, type Sighting} from './feed.js'
import {markingMask} from './kinds.js'
import {type Reach, Spread} from './spread.js'

const DEFAULT_POLL_MS = 10_000

export interface TracePlan {
  readonly targets?: readonly FeedScope[]
  readonly reach?: Reach
  /** Gives what to add to a change's entry, or nothing to leave the change out. */
  annotate?(sighting: Sighting): Pick<ChangeEntry, 'wakes'> | undefined
  /** Lists the fields of the objects that are there at the start, too. */
  readonly initialFields?: boolean
  /** How often to read what may not be watched. */
  readonly syncPeriodMs?: number
}

function everyObject({cluster, kind}: FeedScope, context: FeedContext): Audience {
  let objects = 0
  return {
    take(changes, learned) {
      for (const {before, after} of changes) objects += Number(!before) - Number(!after)
      return {
        objects,
        changes: changes.length,
        report() {
          for (const change of changes) context.report({cluster, roles: [cluster], kind, change, learned})
        },
      }
    },
  }
}

/**
 * Yields changes and the life of their watches, with secrets masked, until the signal aborts. It reads
 * from the servers only as fast as its caller does. One object's trace is
 * `observe(cache, {targets: [{cluster, kind: kindOf(resource), namespace, name}]}, signal)`.
 */
export async function* observe(
  cache: ClusterCache,
  plan: TracePlan,
  signal: AbortSignal,
): AsyncGenerator<Observation> {
  const {registry} = cache
  const running = childController(signal, registry.management.server.closed)
  const channel = new Channel<Observation>(running.signal)
  const context: FeedContext = {
    registry,
    channel,
    mask: markingMask(),
    signal: running.signal,
    syncPeriodMs: plan.syncPeriodMs ?? DEFAULT_POLL_MS,
    report(sighting) {
      const {cluster, kind, change, learned} = sighting
      const notes = plan.annotate ? plan.annotate(sighting) : {}
      if (!notes) return
      const withFields = learned !== 'initial' || plan.initialFields === true
      channel.push({
        ...originOf(cluster),
        ...describeChange(change, learned, withFields),
        resource: kind.name,
        ...notes,
      })
    },
  }
  try {
    for (const target of plan.targets ?? []) new Feed(target, everyObject(target, context), context)
    if (plan.reach) new Spread(plan.reach, cache, context)
    yield* channel.read()
  } finally {
    running.abort()
  }
}
