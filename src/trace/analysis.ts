import type {ClusterRole} from '../model/cluster-ref.js'
import {
  type ChangeEntry,
  type FindingEntry,
  type Observation,
  objectId,
  type WakeNote,
  type WatchEntry,
  watchId,
} from './entries.js'
import {FightDetector} from './findings/fights.js'
import {type Finding, Tally} from './findings/finding.js'
import {HotLoopDetector} from './findings/hot-loops.js'
import {ShortWatchDetector} from './findings/short-watches.js'

const MOST_FINDINGS = 1000
const MOST_MANAGERS = 100

export interface WatchSummary {
  readonly cluster: ClusterRole
  readonly clusterName?: string
  readonly resource: string
  readonly scope?: string
  state: WatchEntry['state']
  stale: boolean
  hasSynced: boolean
  connects: number
  gaps: number
}

export interface ReconcilerSummary {
  readonly reconciler: string
  /** Changes to the kinds that it listens to. */
  events: number
  dropped: number
  /** Events that passed the filters and led to none of its objects. */
  unmatched: number
  /** One for each event and key. A queue merges those that come close together, so this is the most there can be. */
  reconciles: number
}

export interface Summary {
  readonly time: string
  readonly type: 'SUMMARY'
  readonly durationMs: number
  readonly added: number
  readonly modified: number
  readonly deleted: number
  /** Of the modified: those that changed nothing but heartbeats and bookkeeping. */
  readonly onlyNoise: number
  readonly managers: Readonly<Record<string, number>>
  readonly watches: readonly WatchSummary[]
  readonly reconcilers?: readonly ReconcilerSummary[]
  readonly findings: readonly Pick<FindingEntry, 'finding' | 'message'>[]
}

/** Findings and totals. It goes by the entries' own times and asks no clock, so a replay comes out the same. */
export class Analysis {
  private readonly objects = new Map<string, {fights: FightDetector; loops: HotLoopDetector}>()
  private readonly shortWatches = new ShortWatchDetector()
  private readonly findings: Finding[] = []
  private readonly watches = new Map<string, WatchSummary>()
  private reconcilers?: Map<string, ReconcilerSummary>
  private readonly managers = new Tally(MOST_MANAGERS)
  private readonly counts = {ADDED: 0, MODIFIED: 0, DELETED: 0, onlyNoise: 0}

  constructor(private readonly startedAt: string) {}

  get changes(): number {
    return this.counts.ADDED + this.counts.MODIFIED + this.counts.DELETED
  }

  get stale(): WatchSummary[] {
    return [...this.watches.values()].filter(({stale}) => stale)
  }

  /** Gives the findings that are new with this entry. */
  take(entry: Observation): FindingEntry[] {
    const found = entry.type === 'WATCH' ? this.takeWatch(entry) : this.takeChange(entry)
    this.findings.push(...found.slice(0, MOST_FINDINGS - this.findings.length))
    return found.map((one) => ({
      time: entry.time,
      type: 'FINDING',
      finding: one.finding,
      message: one.message(),
    }))
  }

  summary(time: string): Summary {
    const {ADDED: added, MODIFIED: modified, DELETED: deleted, onlyNoise} = this.counts
    return {
      time,
      type: 'SUMMARY',
      durationMs: Date.parse(time) - Date.parse(this.startedAt),
      ...{added, modified, deleted, onlyNoise},
      managers: Object.fromEntries(this.managers.ranked()),
      watches: [...this.watches.values()],
      reconcilers: this.reconcilers && [...this.reconcilers.values()],
      findings: this.findings.map((one) => ({finding: one.finding, message: one.message()})),
    }
  }

  private takeWatch(entry: WatchEntry): Finding[] {
    const {cluster, clusterName, resource, scope, state} = entry
    if (state === 'bookmark') return []
    const watch = this.watches.get(watchId(entry)) ?? {
      ...{cluster, clusterName, resource, scope, state},
      ...{stale: false, hasSynced: false, connects: 0, gaps: 0},
    }
    this.watches.set(watchId(entry), watch)
    // Until a watch knows its namespace, its failures are told without one.
    const placeholder = watchId({...entry, scope: undefined})
    if (scope && this.watches.get(placeholder)?.hasSynced === false) this.watches.delete(placeholder)
    watch.state = state
    watch.stale = entry.stale ?? false
    watch.hasSynced ||= state === 'synced'
    if (state === 'watching') watch.connects++
    if (entry.gapMs !== undefined) watch.gaps++
    return this.shortWatches.take(entry)
  }

  private countWakes(wakes: readonly WakeNote[]): void {
    this.reconcilers ??= new Map()
    for (const reconciler of new Set(wakes.map((wake) => wake.reconciler))) {
      const row = this.reconcilers.get(reconciler) ?? {
        reconciler,
        events: 0,
        dropped: 0,
        unmatched: 0,
        reconciles: 0,
      }
      this.reconcilers.set(reconciler, row)
      const passed = wakes.filter((wake) => wake.reconciler === reconciler && !wake.droppedBy)
      const woken = new Set(passed.flatMap(({keys}) => keys)).size
      row.events++
      row.reconciles += woken
      if (passed.length === 0) row.dropped++
      else if (woken === 0) row.unmatched++
    }
  }

  private takeChange(entry: ChangeEntry): Finding[] {
    if (entry.initial) return []
    this.counts[entry.type]++
    if (entry.manager) this.managers.add(entry.manager)
    if (entry.wakes) this.countWakes(entry.wakes)
    const id = objectId(entry)
    if (entry.type === 'DELETED') this.objects.delete(id)
    // An Event is rewritten each time that it recurs, and its own count says so.
    if (entry.type !== 'MODIFIED' || entry.event) return []
    if (entry.changes.length === 0) this.counts.onlyNoise++
    const detectors = this.objects.get(id) ?? {fights: new FightDetector(), loops: new HotLoopDetector()}
    this.objects.set(id, detectors)
    return [...detectors.fights.take(entry), ...detectors.loops.take(entry)]
  }
}
