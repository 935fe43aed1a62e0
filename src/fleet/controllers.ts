import {durationMsOf} from '../engine/lease.js'
import type {Observer, RivalName} from '../engine/reconciler.js'
import {RIVAL_LEASES, RIVAL_NAMES} from '../engine/rival-watch.js'
import {recordedShards, shardLease, shardOf} from '../engine/sharding.js'
import type {Client} from '../kube/client.js'
import {fieldEquals} from '../kube/paths.js'
import type {ObjectRef} from '../model/action.js'
import {MANAGEMENT} from '../model/cluster-ref.js'
import {type Lease, Leases} from '../model/core.js'
import {formatDuration} from '../model/duration.js'
import {keyOf, keyText, type ObjectKey} from '../model/object.js'
import {ifPresent} from '../model/seen.js'
import {shardText} from '../model/shard.js'
import {capitalized} from '../model/text.js'
import type {Wait} from './tree.js'

/** A Lease is judged at one look, by the API server's clock. This allows for its holder's being behind. */
const CLOCK_SLACK_MS = 15_000

export type ControllerState =
  /** Where it runs as shards, they are listed by index. */
  | {readonly is: 'up'; readonly shards?: readonly ControllerState[]}
  | {readonly is: 'unknown'; readonly message: string}
  | {
      readonly is: 'down' | 'absent'
      readonly message: string
      readonly lease: ObjectRef
      readonly since?: string
    }

const renewedAt = ({spec}: Lease): number => Date.parse(spec?.renewTime ?? '') || 0

export async function controllerState(
  observer: Observer,
  management: Client,
  rival: RivalName,
): Promise<ControllerState> {
  const usual = RIVAL_LEASES[rival]
  const name = RIVAL_NAMES[rival]
  const everywhere = await observer.select(MANAGEMENT, Leases, {
    fieldSelector: fieldEquals('metadata.name', usual.name),
  })
  const fallback = everywhere.is === 'unknown' ? await management.see(Leases, usual) : undefined
  if (fallback?.is === 'unknown')
    return {is: 'unknown', message: `Cannot tell whether ${name} is running. ${fallback.message}`}
  const found =
    everywhere.is === 'present' ? everywhere.value : fallback?.is === 'present' ? [fallback.value] : []
  const [latest] = found.toSorted((a, b) => renewedAt(b) - renewedAt(a))
  const now = management.server.time ?? new Date()
  if (!latest) {
    const message = `${capitalized(name)} holds no Lease ${usual.name}: it is not running, or runs without leader election.`
    return {is: 'absent', lease: {cluster: MANAGEMENT, resource: Leases, key: usual}, message}
  }
  const state = judged(capitalized(name), latest, now)
  const count = recordedShards(latest)
  if (state.is !== 'up' || !count) return state

  const shards = Array.from({length: count}, async (_, index): Promise<ControllerState> => {
    const key = shardLease(keyOf(latest), {index, count})
    const who = `Shard ${shardText({index, count})} of ${name}`
    const seen = await management.see(Leases, key)
    if (seen.is === 'unknown')
      return {is: 'unknown', message: `Cannot tell whether every shard is running. ${seen.message}`}
    return judged(who, ifPresent(seen) ?? {metadata: key}, now)
  })
  return {is: 'up', shards: await Promise.all(shards)}
}

function judged(who: string, lease: Lease, now: Date): ControllerState {
  const {holderIdentity: holder, renewTime: since} = lease.spec ?? {}
  const ageMs = now.getTime() - renewedAt(lease)
  if (holder && ageMs <= durationMsOf(lease) + CLOCK_SLACK_MS) return {is: 'up'}
  const sign = holder && since ? `${holder} last renewed it ${formatDuration(ageMs)} ago` : 'nobody holds it'
  const key = keyOf(lease)
  return {
    is: 'down',
    lease: {cluster: MANAGEMENT, resource: Leases, key},
    since,
    message: `${who} is down, by Lease ${keyText(key)}: ${sign}.`,
  }
}

/** The state of whoever works for this cluster: its shard, if there are shards. */
export function stateFor(cluster: ObjectKey, state: ControllerState): ControllerState {
  return (state.is === 'up' && state.shards?.[shardOf(cluster, state.shards.length)]) || state
}

/** What there is to say of shards that are down. */
export function shardNotices(state: ControllerState): string[] {
  const shards = (state.is === 'up' && state.shards) || []
  return shards.flatMap((shard) => (shard.is === 'down' ? shard.message : []))
}

/** A missing controller is the blocker only where the next move is its own. */
export function blamingController(wait: Wait, state: ControllerState): Wait {
  if (state.is === 'up' || state.is === 'unknown') return wait
  const message = `${wait.message} ${state.message}`
  return state.is === 'down'
    ? {...wait, reason: 'ControllerDown', severity: 'blocked', message, on: state.lease, since: state.since}
    : {...wait, reason: 'ControllerAbsent', message}
}
