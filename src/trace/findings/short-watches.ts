import {formatDuration} from '../../model/duration.js'
import {someOf} from '../../model/text.js'
import {placeText, type WatchEntry, watchId} from '../entries.js'
import {type Finding, Tally} from './finding.js'

const REMEMBERED_ENDS = 8
const FEWEST_ALIKE = 3
/** A watch that is refused at once has met no timeout. */
const SHORTEST_TIMEOUT_MS = 200

type Measure = 'ageMs' | 'quietMs'
type End = Readonly<Record<Measure, number>>

/** The ends that are like the latest, if they are the rule and not chance. */
function alike(ends: readonly End[], measure: Measure): number[] | undefined {
  const latest = ends.at(-1)?.[measure] ?? 0
  const tolerance = Math.min(latest / 4, 150 + latest / 20)
  const similar = ends.map((end) => end[measure]).filter((ms) => Math.abs(ms - latest) <= tolerance)
  const isSteady = similar.length >= FEWEST_ALIKE && similar.length > ends.length * 0.6
  return isSteady && latest >= SHORTEST_TIMEOUT_MS ? similar : undefined
}

/** Timeouts are set in round numbers, and a watch starts a moment after its connection. */
function roundedMs(ms: number): number {
  const seconds = Math.round(ms / 1000) * 1000
  return Math.abs(seconds - ms) <= ms / 10 ? seconds : Math.round(ms / 100) * 100
}

class ShortWatches implements Finding {
  readonly finding = 'short-watches'
  readonly resources = new Tally()
  measure: Measure = 'ageMs'
  typicalMs = 0
  ends = 0

  constructor(private readonly place: string) {}

  message(): string {
    const time = formatDuration(roundedMs(this.typicalMs))
    const [when, cause] =
      this.measure === 'ageMs'
        ? [`at an age of about ${time}`, 'a timeout']
        : [`after about ${time} of quiet`, 'an idle timeout']
    return (
      `Watches on the ${this.place} cluster keep ending ${when} (${this.ends} times: ${someOf(this.resources.names())}). ` +
      `That points to ${cause} of ${time} in a proxy, load balancer or client on the way to the API server.`
    )
  }
}

/** Looks for watches that are cut before their time, and always after the same time. One finding a cluster. */
export class ShortWatchDetector {
  private readonly watches = new Map<string, {readonly ends: End[]; isCounted: boolean}>()
  private readonly findings = new Map<string, ShortWatches>()

  take(entry: WatchEntry): Finding[] {
    const {endedBy, ageMs, quietMs = 0} = entry
    if (ageMs === undefined || (endedBy !== 'server' && endedBy !== 'network')) return []
    const watch = this.watches.get(watchId(entry)) ?? {ends: [], isCounted: false}
    this.watches.set(watchId(entry), watch)
    if (watch.ends.push({ageMs, quietMs}) > REMEMBERED_ENDS) watch.ends.shift()
    const steadyAges = alike(watch.ends, 'ageMs')
    const steady = steadyAges ?? alike(watch.ends, 'quietMs')
    if (!steady) return []

    const place = placeText(entry)
    const known = this.findings.get(place)
    const finding = known ?? new ShortWatches(place)
    this.findings.set(place, finding)
    finding.resources.add(entry.resource)
    finding.measure = steadyAges ? 'ageMs' : 'quietMs'
    finding.typicalMs = Math.max(...steady)
    finding.ends += watch.isCounted ? 1 : steady.length
    watch.isCounted = true
    return known ? [] : [finding]
  }
}
