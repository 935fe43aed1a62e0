import type {Load} from '../../kube/throttle.js'
import type {ListenAddress} from '../../model/listen-address.js'
import type {Shard} from '../../model/shard.js'
import type {ConnectionRequest} from '../connection.js'
import type {Item} from './item.js'
import type {Progress} from './report.js'

export interface ReconcileRequest extends ConnectionRequest, Load {
  /** `TYPE/NAME…`, or a type and its names. None means everything in the namespace. */
  readonly objects: readonly string[]
  readonly selector?: string
  /** Reconcilers by name. */
  readonly only?: readonly string[]
  /** `once` stops at the first outside wait; `wait`, when all is settled; `watch`, when it is told to. */
  readonly mode: 'once' | 'wait' | 'watch'
  /** For `wait`. 0 means no limit. */
  readonly timeoutMs?: number
  readonly syncPeriodMs?: number
  readonly dryRun?: boolean
  readonly nudge?: boolean
  readonly force?: boolean
  readonly allowDisruption?: boolean
  readonly allowQuorumLoss?: boolean
  readonly maxDisruptions?: number
  readonly leaderElect?: boolean
  readonly leaseNamespace?: string
  /** Works on this part of the clusters only. It implies `leaderElect`. */
  readonly shard?: Shard
  /** Where to serve `/healthz` and `/readyz`. */
  readonly healthAddress?: ListenAddress
  /** Where to serve `/metrics`. */
  readonly metricsAddress?: ListenAddress
}

/** How a run talks to whoever started it. */
export interface ReconcileListener {
  notice(text: string): void
  /** A pass wrote something, or left its object standing elsewhere than before. `actions` are that pass's alone. */
  onItem?(item: Item): void
  /** Gives a way to ask how far the run has come. */
  onStart?(progress: () => Progress): void
  /** In `watch` mode, once every object has had its first pass. */
  onWatching?(): void
  /** Given only where somebody can answer. */
  readonly confirm?: (question: string, signal: AbortSignal) => Promise<boolean>
}
