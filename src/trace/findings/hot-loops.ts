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
  private readonly times: number[] = []
  private readonly managers = new Tally()
  private readonly paths = new Tally()
  private loop?: HotLoop
  private countedUntil = 0

  take(entry: ChangeEntry): Finding[] {
    const now = Date.parse(entry.time)
    const {times} = this
    if (times.push(now) > REMEMBERED_WRITES) times.shift()
    if (entry.manager) this.managers.add(entry.manager)
    for (const {path} of entry.changes.length > 0 ? entry.changes : (entry.noise ?? [])) this.paths.add(path)

    const pace = PACES.find(({writes, withinMs}) => now - (times.at(-writes) ?? -Infinity) <= withinMs)
    if (!pace) return []
    const since = times.at(-pace.writes) ?? now
    const isKnown = this.loop !== undefined
    this.loop ??= new HotLoop(subjectOf(entry), this.managers, this.paths)
    const goesOn = isKnown && this.countedUntil >= since
    this.loop.writes += goesOn ? 1 : pace.writes
    this.loop.hotMs += now - (goesOn ? this.countedUntil : since)
    this.countedUntil = now
    return isKnown ? [] : [this.loop]
  }
}
