// What has been said of each subject, and what is news beside that.
import {CATALOGUE, type Reason} from '../../diagnose/catalogue.js'
import type {Blocker, Cause, Place, Severity} from '../../diagnose/description.js'
import type {ClusterRole} from '../../model/cluster-ref.js'

/** A cause's number and count hold only within one report. */
export interface OpenBlocker extends Omit<Blocker, 'cause'> {
  readonly cause: Pick<Cause, 'reason' | 'at'>
}

/** One line of `why --watch -o json`. `CLEARED` repeats the blocker as it last was. */
export interface BlockerEvent extends OpenBlocker {
  readonly type: 'BLOCKED' | 'CHANGED' | 'CLEARED'
  readonly time: Date
  /** With `CHANGED`. */
  readonly previous?: Pick<Blocker, 'reason' | 'severity'>
}

/** How well a subject could be seen when it was judged. Kinds are named by any text that tells them apart. */
export interface Sight {
  readonly read: ReadonlySet<string>
  readonly failed: ReadonlySet<string>
  /** The clusters that it rests on, and that may have changed unseen. */
  readonly stale: ReadonlySet<ClusterRole>
  /** A read that is `late` has been pending for longer than is worth waiting. */
  readonly state: 'fresh' | 'stale' | 'pending' | 'late'
}

export interface Entry {
  readonly blocker: OpenBlocker
  /** When the subject was first seen with this reason. */
  readonly seenAt: Date
  /** The kinds that the blocker was made from. */
  readonly read: ReadonlySet<string>
}

/** Stands for the console among the kinds. */
export const CONSOLE = 'PodLog'

const MILDEST_FIRST: readonly (Severity | undefined)[] = [undefined, 'unknown', 'waiting', 'blocked']

const TIMES = new RegExp(
  [
    String.raw`\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z| ?[+-]\d\d:?\d\d)?`,
    String.raw`(?<![\w./-])(\d+(\.\d+)?(ns|µs|ms|s|m|h|d))+(?![\w/-])`,
    String.raw`\b\d+(\.\d+)? (second|minute|hour|day)s?\b`,
  ].join('|'),
  'g',
)

/** A text without its ages and timestamps, which change while nothing else does. */
export const ageless = (text: string): string => text.replace(TIMES, '…')

export const placeId = ({cluster, kind, namespace, name}: Place): string =>
  `${cluster} ${kind} ${namespace}/${name}`

function isAlike(a: OpenBlocker, b: OpenBlocker): boolean {
  return (
    a.reason === b.reason &&
    a.severity === b.severity &&
    placeId(a.at) === placeId(b.at) &&
    (a.message === b.message || ageless(a.message) === ageless(b.message))
  )
}

/** Whether a blocker may seem milder, or gone, only because less can be seen than before. */
function isInDoubt({blocker, read}: Entry, next: OpenBlocker | undefined, sight: Sight): boolean {
  if (MILDEST_FIRST.indexOf(next?.severity) >= MILDEST_FIRST.indexOf(blocker.severity)) return false
  if (sight.state === 'late' || [...sight.failed].some((kind) => read.has(kind))) return true
  if (blocker.reason === 'APIServerDown' && next?.reason === 'WorkloadUnreachable') return true
  return sight.state === 'stale' && (!next || next.severity === 'unknown')
}

/** Whether a wait may seem to have run out only because its end could not be seen. */
function hasAgedUnseen(before: Entry | undefined, next: OpenBlocker | undefined, {stale}: Sight): boolean {
  if (next?.severity !== 'blocked' || before?.blocker.severity === 'blocked') return false
  return stale.has(next.at.cluster) && CATALOGUE[next.reason as Reason].limit !== 0
}

function kindsBehind({evidence}: OpenBlocker, {read, failed}: Sight): Set<string> {
  const kinds = new Set([...read].filter((kind) => !failed.has(kind)))
  return evidence.some(({source}) => source === 'console') ? kinds.add(CONSOLE) : kinds
}

/** The open blockers of one cluster. */
export class Ledger {
  readonly entries = new Map<string, Entry>()
  /** Something was left unsaid, for now. */
  isWithholding = false

  /** `sightOf` gives nothing for a subject that is known to be gone. */
  update(
    blockers: readonly OpenBlocker[],
    sightOf: (subject: Place) => Sight | undefined,
    time: Date,
  ): BlockerEvent[] {
    const found = new Map(blockers.map((blocker) => [placeId(blocker.subject), blocker]))
    const events: BlockerEvent[] = []
    this.isWithholding = false
    for (const [id, {subject}] of new Map([
      ...found,
      ...[...this.entries].map(([id, {blocker}]) => [id, blocker] as const),
    ])) {
      const [before, blocker, sight] = [this.entries.get(id), found.get(id), sightOf(subject)]
      if (
        sight &&
        (sight.state === 'pending' ||
          hasAgedUnseen(before, blocker, sight) ||
          (before && isInDoubt(before, blocker, sight)))
      ) {
        this.isWithholding = true
      } else if (blocker) {
        const seenAt = before?.blocker.reason === blocker.reason ? before.seenAt : time
        this.entries.set(id, {blocker, seenAt, read: sight ? kindsBehind(blocker, sight) : new Set()})
        if (!before) events.push({type: 'BLOCKED', time, ...blocker})
        else if (!isAlike(before.blocker, blocker)) {
          const {reason, severity} = before.blocker
          events.push({type: 'CHANGED', time, ...blocker, previous: {reason, severity}})
        }
      } else if (before) {
        this.entries.delete(id)
        events.push({type: 'CLEARED', time, ...before.blocker})
      }
    }
    return events
  }
}
