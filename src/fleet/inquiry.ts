import type {RivalName} from '../engine/reconciler.js'
import type {ObjectRef} from '../model/action.js'
import type {KubeObject} from '../model/object.js'
import type {Seen} from '../model/seen.js'
import type {ClusterCache} from '../watch/cluster-cache.js'
import {
  blamingController,
  type ControllerState,
  controllerState,
  shardNotices,
  stateFor,
} from './controllers.js'
import {gatherEvidence, type Witness} from './evidence.js'
import {Lookout} from './lookout.js'
import {Commands} from './next-command.js'
import {Patience} from './patience.js'
import {type Blocker, type Health, placeOf, type TreeNode, type Wait} from './tree.js'

/** A rollout can have hundreds of guests booting, and a few logins tell as much as all would. */
const MOST_BOOTSTRAP_CHECKS = 16

export interface InquiryOptions {
  readonly signal: AbortSignal
  /** How long a remote cluster may stay silent. */
  readonly patienceMs?: number
  /** Logs in to a guest whose bootstrap is unconfirmed, as the provider's controller does. */
  readonly checksBootstrap?: boolean
  /** What suggested commands need to reach the same management cluster. */
  readonly kubectlFlags?: readonly string[]
}

/** Part of the tree, with the blockers in it. */
export interface Branch {
  readonly node: TreeNode
  readonly blockers: readonly Blocker[]
}

export interface Case {
  readonly subject: ObjectRef
  readonly clusterName: string
  readonly witnesses: readonly Witness[]
  /** Objects that are gone, but whose Events may not be. */
  readonly formerly?: readonly ObjectRef[]
}

/** What all parts of one description share. */
export class Inquiry {
  readonly now = new Date()
  readonly lookout: Lookout
  readonly withoutSecrets: Lookout
  readonly commands: Commands
  private readonly controllers: Readonly<Record<RivalName, Promise<ControllerState>>>
  private readonly awaited = new Set<RivalName>()
  private readonly gaps = new Set<string>()
  private bootstrapChecksLeft: number

  constructor(
    cache: ClusterCache,
    options: InquiryOptions,
    readonly breadth: 'machine' | 'cluster' | 'namespace',
  ) {
    const {signal, patienceMs, kubectlFlags = []} = options
    const settings = {
      signal,
      patience: new Patience(cache.registry, signal, patienceMs),
      listsKinds: breadth !== 'machine',
    }
    this.lookout = new Lookout(cache, settings)
    this.withoutSecrets = new Lookout(cache, {...settings, skipsSecrets: true})
    this.commands = new Commands(kubectlFlags)
    this.bootstrapChecksLeft = options.checksBootstrap ? MOST_BOOTSTRAP_CHECKS : 0
    const look = (rival: RivalName): Promise<ControllerState> => {
      const state = controllerState(this.lookout, cache.registry.management, rival)
      // A description that ends early never awaits it.
      state.catch(() => {})
      return state
    }
    this.controllers = {provider: look('provider'), core: look('core')}
  }

  mayCheckBootstrap(): boolean {
    return this.bootstrapChecksLeft-- > 0
  }

  /** Notes a part of the answer that is missing. */
  noteGap(message: string): void {
    this.gaps.add(message)
  }

  async explain(
    found: Wait | undefined,
    {subject, clusterName, witnesses, formerly}: Case,
  ): Promise<Blocker | undefined> {
    if (!found) return undefined
    if (found.turnOf) this.awaited.add(found.turnOf)
    const cluster = {namespace: subject.key.namespace, name: clusterName ?? subject.key.name}
    const wait = found.turnOf
      ? blamingController(found, stateFor(cluster, await this.controllers[found.turnOf]))
      : found
    const {reason, severity, since, message} = wait
    return {
      machine: subject.resource.kind.endsWith('Machine') ? subject.key.name : undefined,
      ...{reason, severity, since, message},
      next: this.commands.after(wait, subject, clusterName),
      at: placeOf(wait.on),
      subject: placeOf(subject),
      clusterName,
      evidence: await gatherEvidence(this.lookout, wait.on, witnesses, formerly),
    }
  }

  /** Many run core without its usual Lease, and many accounts cannot read Leases: said only where it matters. */
  async notices(): Promise<string[]> {
    const said = await Promise.all(
      (['provider', 'core'] as const).map(async (rival) => {
        const state = await this.controllers[rival]
        const matters =
          state.is === 'down' || this.awaited.has(rival) || (state.is === 'absent' && rival === 'provider')
        return state.is !== 'up' && matters ? [state.message] : shardNotices(state)
      }),
    )
    return [...said.flat(), ...this.gaps]
  }
}

const WHY_UNSEEN = {
  pending: '',
  'not-dumped': '',
  forbidden: 'unknown: forbidden',
  unreachable: 'unknown: unreachable',
  'not-served': 'unknown: its kind is not installed',
  'no-credentials': 'unknown: no kubeconfig',
  'bad-credentials': 'unknown: bad credentials',
}

export interface State {
  readonly isReady: boolean
  readonly summary: string
}

/** One object's line. The object that a blocker points at, and the one that it holds up, take its severity. */
export function nodeFor<T extends KubeObject>(
  ref: ObjectRef,
  seen: Seen<T>,
  stateOf: (object: T) => State,
  blocker: Blocker | undefined,
  children: readonly TreeNode[] = [],
): TreeNode {
  const place = placeOf(ref)
  if (seen.is === 'unknown') return {...place, health: 'unknown', summary: WHY_UNSEEN[seen.why], children}
  if (seen.is === 'absent') return {...place, health: 'absent', summary: 'does not exist', children}
  const {isReady, summary} = stateOf(seen.value)
  const isThis = (other: typeof place | undefined): boolean =>
    other?.kind === place.kind && other.name === place.name
  const isGoing = seen.value.metadata.deletionTimestamp !== undefined
  const own: Health = isReady && !isGoing ? 'ready' : 'waiting'
  return {
    ...place,
    health: blocker && (isThis(blocker.subject) || isThis(blocker.at)) ? blocker.severity : own,
    summary: isGoing && !/Deleting|Terminating/.test(summary) ? `being deleted, ${summary}` : summary,
    reason: isThis(blocker?.subject) ? blocker?.reason : undefined,
    children,
  }
}

export function words(...parts: readonly (string | false | undefined)[]): string {
  return parts.filter(Boolean).join(', ')
}

export function witness(ref: ObjectRef, seen: Seen<Witness['object']> | undefined): Witness[] {
  return seen?.is === 'present' ? [{ref, object: seen.value}] : []
}
