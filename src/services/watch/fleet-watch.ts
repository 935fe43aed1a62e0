import {controllerNotices} from '../../diagnose/controllers.js'
import {gapNotices} from '../../diagnose/describe.js'
import {Graph} from '../../fleet/graph.js'
import type {LiveSource} from '../../fleet/sources/live/live-source.js'
import {type ClusterRef, clusterText, MANAGEMENT} from '../../model/cluster-ref.js'
import {sentence} from '../../model/failure.js'
import {keyText, type ObjectKey} from '../../model/object.js'
import {capitalized} from '../../model/text.js'
import {isAvailable} from '../../probe/result.js'
import {Follower} from '../live/follower.js'
import {BlockerStore, type BlockerStoreOptions} from './blocker-store.js'
import {ageless, type BlockerEvent, CONSOLE} from './ledger.js'

/** A watch that has ended is open again within this time, unless something is wrong. */
const STALE_AFTER_MS = 3000
/** A notice that comes back within this time is no news. */
const NOTICE_KEPT_MS = 300_000
const TICKS_BETWEEN_SWEEPS = 30

export interface WatchListener {
  event(event: BlockerEvent): void
  notice(text: string, tone?: 'warn'): void
  /** All that was blocked at the start has been told. */
  synced(): void
}

/** A cluster that is read, and why it cannot be now. */
export interface SourceState {
  readonly cluster: ClusterRef
  readonly problem?: string
}

/** Follows a fleet for an alert: every cluster is connected to and probed, as by a single `why`. */
export class FleetWatch extends Follower<BlockerStore> {
  /** By `clusterText`. */
  sources = new Map<string, SourceState>()
  /** When each notice last held. */
  private readonly notices = new Map<string, number>()
  private ticksToSweep = TICKS_BETWEEN_SWEEPS
  private isStarted = false

  constructor(
    source: LiveSource,
    options: Omit<BlockerStoreOptions, `on${string}`>,
    private readonly listener: WatchListener,
  ) {
    const {subject} = options
    const store = new BlockerStore(source, {
      ...options,
      onEvents: (events) => {
        for (const event of events) listener.event(event)
      },
      onFirstProbe: (cluster) => queueMicrotask(() => this.probe(cluster)),
      onGone: (cluster) => {
        source.forget({role: 'workload', cluster})
        this.ticksToSweep = 0
      },
    })
    super(source, store, 'key' in subject ? subject.key.namespace : subject.namespace)
  }

  /** The management cluster has answered, so what cannot be read from here on is a blocker and no failure. */
  start(): void {
    this.isStarted = true
    this.schedule()
  }

  advance(): void {
    const {store} = this
    if (!store.isOpen) return
    const isSweep = --this.ticksToSweep <= 0 && !store.isBehind
    if (isSweep) {
      store.sweep()
      this.ticksToSweep = TICKS_BETWEEN_SWEEPS
    }
    this.announce()
    this.probeInTurn()
    store.revisit(isSweep)
  }

  protected readonly changed = (): void => {
    const {store} = this
    if (!this.isStarted || !this.hasMachines || store.isOpen || store.isBehind || store.isUnsettled) return
    store.open()
    // A mistyped namespace or label would else pass for a fleet that is well.
    if (store.isEmpty)
      this.listener.notice('No cluster matches yet. Check -n and -l, or use -A for all namespaces.')
    this.announce()
    this.listener.synced()
  }

  /** Its members may outlive it, so the store says when it is gone. */
  protected override forget(cluster: ObjectKey): void {
    this.store.setCluster(cluster, true)
  }

  private probe(cluster: ObjectKey): void {
    const target = this.probeTargetOf(cluster)
    if (target) void this.source.probes.probe(target)
  }

  private probeInTurn(): void {
    const {probes} = this.source
    const keys = new Map(this.store.probed.map((key) => [keyText(key), key]))
    const keyOf = (id: string): ObjectKey => keys.get(id) ?? {name: ''}
    const isInDoubt = (id: string): boolean =>
      this.sources.get(clusterText({role: 'workload', cluster: keyOf(id)}))?.problem !== undefined ||
      !isAvailable(probes.historyOf(id)?.latest.cause ?? null)
    if (keys.size > 0) probes.advance([...keys.keys()], (id) => this.probeTargetOf(keyOf(id)), isInDoubt)
  }

  private announce(): void {
    this.announceSources()
    const {store, source, scope} = this
    const notices = [
      ...controllerNotices(new Graph(source), ['provider', ...store.awaited], scope),
      ...gapNotices(
        // A cluster that cannot be reached has been called stale.
        store.gaps.filter(({why, resource}) => why !== 'unreachable' || resource.kind === CONSOLE),
        store.entries.map(({blocker}) => blocker.message),
      ),
    ]
    const now = performance.now()
    for (const text of notices) {
      if (!this.notices.has(ageless(text))) this.listener.notice(text, 'warn')
      this.notices.set(ageless(text), now)
    }
    for (const [text, heldAt] of this.notices) if (now - heldAt > NOTICE_KEPT_MS) this.notices.delete(text)
  }

  private announceSources(): void {
    const before = this.sources
    this.sources = new Map([[clusterText(MANAGEMENT), {cluster: MANAGEMENT}]])
    for (const {cluster, log, problem} of this.source.followed()) {
      const id = clusterText(cluster)
      const outage = log?.outage
      // One that is stale stays so until all its watches are back.
      const graceMs = before.get(id)?.problem === undefined ? STALE_AFTER_MS : -Infinity
      const why = outage && Date.now() - outage.since.getTime() > graceMs ? outage.why : problem
      this.sources.set(id, {cluster, problem: this.sources.get(id)?.problem ?? why})
    }
    for (const [id, {problem}] of this.sources) {
      if ((problem === undefined) === (before.get(id)?.problem === undefined)) continue
      if (problem === undefined) this.listener.notice(`${capitalized(id)} is no longer stale.`)
      else
        this.listener.notice(
          `${capitalized(id)} is stale, so no blocker that rests on it is cleared. ${sentence(problem)}`,
          'warn',
        )
    }
  }
}
