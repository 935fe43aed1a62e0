import {durationMsOf} from '../engine/lease.js'
import type {Observer, RivalName} from '../engine/reconciler.js'
import {RIVAL_LEASES} from '../engine/rival-watch.js'
import type {Client} from '../kube/client.js'
import {fieldEquals} from '../kube/paths.js'
import type {ObjectRef} from '../model/action.js'
import {MANAGEMENT} from '../model/cluster-ref.js'
import {type Lease, Leases} from '../model/core.js'
import {formatDuration} from '../model/duration.js'
import {keyOf, keyText} from '../model/object.js'
import {capitalized} from '../model/text.js'
import type {Wait} from './tree.js'

/** A Lease is judged at one look, by the API server's clock. This allows for its holder's being behind. */
const CLOCK_SLACK_MS = 15_000

const NAMES: Readonly<Record<RivalName, string>> = {
  provider: "the provider's controller",
  core: 'core Cluster API',
}

export type ControllerState =
  | {readonly is: 'up'}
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
  const name = NAMES[rival]
  const everywhere = await observer.select(MANAGEMENT, Leases, {
    fieldSelector: fieldEquals('metadata.name', usual.name),
  })
  const fallback = everywhere.is === 'unknown' ? await management.see(Leases, usual) : undefined
  if (fallback?.is === 'unknown')
    return {is: 'unknown', message: `Cannot tell whether ${name} is running. ${fallback.message}`}
  const found =
    everywhere.is === 'present' ? everywhere.value : fallback?.is === 'present' ? [fallback.value] : []
  const [latest] = found.toSorted((a, b) => renewedAt(b) - renewedAt(a))
  const lease = {cluster: MANAGEMENT, resource: Leases, key: latest ? keyOf(latest) : usual}
  if (!latest) {
    const message = `${capitalized(name)} holds no Lease ${usual.name}: it is not running, or runs without leader election.`
    return {is: 'absent', lease, message}
  }
  const {holderIdentity: holder, renewTime: since} = latest.spec ?? {}
  const ageMs = (management.server.time ?? new Date()).getTime() - renewedAt(latest)
  if (holder && ageMs <= durationMsOf(latest) + CLOCK_SLACK_MS) return {is: 'up'}
  const sign = holder && since ? `${holder} last renewed it ${formatDuration(ageMs)} ago` : 'nobody holds it'
  return {
    is: 'down',
    lease,
    since,
    message: `${capitalized(name)} is down, by Lease ${keyText(lease.key)}: ${sign}.`,
  }
}

/** A missing controller is the blocker only where the next move is its own. */
export function blamingController(wait: Wait, state: ControllerState): Wait {
  if (state.is === 'up' || state.is === 'unknown') return wait
  const message = `${wait.message} ${state.message}`
  return state.is === 'down'
    ? {...wait, reason: 'ControllerDown', severity: 'blocked', message, on: state.lease, since: state.since}
    : {...wait, reason: 'ControllerAbsent', message}
}
