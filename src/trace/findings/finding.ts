import {type ChangeEntry, type FindingEntry, objectText, placeText} from '../entries.js'

/** A finding that keeps itself up to date after it was first said. */
export interface Finding {
  readonly finding: FindingEntry['finding']
  message(): string
}

/** Names an object, and its cluster unless that is the management cluster. */
export function subjectOf(entry: ChangeEntry): string {
  return objectText(entry) + (entry.cluster === 'management' ? '' : ` (${placeText(entry)})`)
}

/** Counts by name, for a bounded number of names. */
export class Tally {
  private readonly counts = new Map<string, number>()

  constructor(private readonly mostNames = 32) {}

  add(name: string): void {
    const count = this.counts.get(name)
    if (count !== undefined || this.counts.size < this.mostNames) this.counts.set(name, (count ?? 0) + 1)
  }

  /** The most frequent first. */
  ranked(): [name: string, count: number][] {
    return [...this.counts].sort(([, a], [, b]) => b - a)
  }

  names(): string[] {
    return this.ranked().map(([name]) => name)
  }
}
