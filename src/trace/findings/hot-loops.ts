import {formatDuration} from '../../model/duration.js'
import {someOf} from '../../model/text.js'
import type {ChangeEntry} from '../entries.js'
import {type Finding, subjectOf, Tally} from './finding.js'

/** The slower pace catches controllers that space their passes by a second. A Lease, at one write in 2 s, stays below both. */
const PACES = [
  {writes: 20, withinMs: 10_000},
  {writes: 50, withinMs: 60_000},
] as const
const REMEMBERED_WRITES = Math.max(...PACES.map(({writes}) => writes))

const STAMP_RESOLUTION_MS = 1000
/** Without the server's times, only lasting tells a loop from a backlog. */
const LONGEST_BURST_MS = 5000

/** When we read of a write, and when the server says that it was made. */
interface Write {
  readonly readAt: number
  readonly stampedAt?: number
}

/** After an outage or behind a slow reader, writes that were far apart are read in one burst. */
function msBetween(first: Write, last: Write): number {
  const stamped = first.stampedAt && last.stampedAt ? last.stampedAt - first.stampedAt : 0
  return Math.max(last.readAt - first.readAt, stamped - STAMP_RESOLUTION_MS)
}

class HotLoop implements Finding {
  readonly finding = 'hot-loop'
  writes = 0
  /** Only the time spent looping counts, so that a calm spell does not water the rate down. */
  hotMs = 0

  constructor(
    private readonly subject: string,
    private readonly managers: Tally,
    private readonly paths: Tally,
  ) {}

  message(): string {
    const rate = Number(((this.writes * 1000) / Math.max(this.hotMs, 1)).toPrecision(2))
    const [managers, paths] = [this.managers.names(), this.paths.names()]
    return [
      `${this.subject} is in a hot loop: rewritten ${this.writes} times in ${formatDuration(this.hotMs)} (${rate} a second)`,
      managers.length > 0 ? ` by ${someOf(managers)}` : '',
      `, changing ${paths.length > 0 ? someOf(paths) : 'nothing but its bookkeeping'}.`,
    ].join('')
  }
}

/** Looks for one object being rewritten over and over. */
export class HotLoopDetector {
  private readonly writes: Write[] = []
  private readonly managers = new Tally()
  private readonly paths = new Tally()
  private loop?: HotLoop
  private isTold = false
  /** The latest stretch of looping, and how long those before it took. */
  private spell?: {readonly first: Write; last: Write; readonly earlierMs: number}

  take(entry: ChangeEntry): Finding[] {
    const {time, writtenAt} = entry
    const last: Write = {readAt: Date.parse(time), stampedAt: writtenAt ? Date.parse(writtenAt) : undefined}
    if (this.writes.push(last) > REMEMBERED_WRITES) this.writes.shift()
    if (entry.manager) this.managers.add(entry.manager)
    for (const {path} of entry.changes.length > 0 ? entry.changes : (entry.noise ?? [])) this.paths.add(path)

    for (const {writes, withinMs} of PACES) {
      const first = this.writes.at(-writes)
      if (!first || msBetween(first, last) > withinMs) continue
      this.loop ??= new HotLoop(subjectOf(entry), this.managers, this.paths)
      const countedUpTo = this.spell ? this.writes.lastIndexOf(this.spell.last) : -1
      const uncounted = this.writes.length - 1 - countedUpTo
      if (this.spell && uncounted < writes) this.spell.last = last
      else this.spell = {first, last, earlierMs: this.loop.hotMs}
      this.loop.writes += Math.min(uncounted, writes)
      const spellMs = msBetween(this.spell.first, last)
      this.loop.hotMs = this.spell.earlierMs + spellMs
      if (this.isTold || (writtenAt === null && spellMs < LONGEST_BURST_MS)) return []
      this.isTold = true
      return [this.loop]
    }
    return []
  }
}
