import {counted} from '../model/text.js'
import {type TraceEntry, type WatchEntry, watchId} from './entries.js'

/** Watches that begin within this time of each other are told together. */
const QUIET_MS = 750

/** Sums up the first list and watch of each kind, which would fill a screen before anything has happened. */
export class Opening {
  private readonly begun = new Set<string>()
  private untold: WatchEntry[] = []
  private timer?: NodeJS.Timeout

  constructor(private readonly tell: (summary: string) => void) {}

  /** Whether the entry is part of the sum. Trouble never is. */
  takes(entry: TraceEntry): boolean {
    if (entry.type !== 'WATCH' || this.begun.has(watchId(entry))) return false
    if (entry.state !== 'watching') return entry.state === 'synced' && entry.gapMs === undefined
    this.begun.add(watchId(entry))
    this.untold.push(entry)
    clearTimeout(this.timer)
    this.timer = setTimeout(() => this.flush(), QUIET_MS).unref()
    return true
  }

  flush(): void {
    const kinds = new Set(this.untold.map(({resource}) => resource))
    const roles = new Set(this.untold.map(({cluster}) => cluster))
    this.untold = []
    if (kinds.size > 0) this.tell(`Watching ${counted(kinds.size, 'kind')} (${[...roles].join(', ')})`)
  }
}
