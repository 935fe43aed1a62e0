import type {FleetSource} from '../../fleet/source.js'
import {LiveSource} from '../../fleet/sources/live/live-source.js'
import {type LogRange, readLog} from '../../kube/pod-logs.js'
import {Failure} from '../../model/failure.js'
import type {LogLine} from '../../model/log-lines.js'
import {epochOf} from '../../model/time.js'
import type {LogTarget} from './targets.js'

export interface LogListener {
  onLines(target: LogTarget, lines: readonly LogLine[]): void
  onNotice(text: string): void
}

const last = <T>(items: T[], count = Infinity): T[] => items.slice(Math.max(0, items.length - count))

/** One target's lines, from its cluster or from the files. */
export async function* linesOf(
  source: FleetSource,
  {log, keeps}: LogTarget,
  range: LogRange,
  signal: AbortSignal,
): AsyncGenerator<LogLine[]> {
  const kept = (lines: readonly LogLine[]): LogLine[] => lines.filter(({text}) => keeps?.(text) ?? true)
  if (!(source instanceof LiveSource)) {
    const saved = source.log(log)
    if (saved?.is !== 'present') throw new Failure(saved?.message ?? 'The files hold no logs.')
    const start = source.now().getTime() - (range.sinceSeconds ?? Infinity) * 1000
    yield last(kept(saved.value.filter(({time}) => !(epochOf(time) < start))), range.tailLines)
    return
  }
  const client = await source.cache.registry.client(log.cluster)
  if (!keeps || !range.tailLines) {
    for await (const lines of readLog(client, log, range, signal)) yield kept(lines)
    return
  }
  // The tail is of the lines that are kept, which a server cannot count.
  let tail: LogLine[] = []
  let end: string | undefined
  for await (const lines of readLog(client, log, {sinceSeconds: range.sinceSeconds}, signal)) {
    tail = last([...tail, ...kept(lines)], range.tailLines)
    end = lines.at(-1)?.time ?? end
  }
  yield tail
  if (!range.follow) return
  const rest = end ? {sinceTime: end} : {sinceSeconds: range.sinceSeconds}
  for await (const lines of readLog(client, log, {follow: true, ...rest}, signal))
    yield kept(after(end, lines))
}

/** A server takes `sinceTime` in whole seconds. A kubelet's stamps all have one length, so they sort as text. */
export function after(time: string | undefined, lines: LogLine[]): LogLine[] {
  return time ? lines.filter((line) => !line.time || line.time > time) : lines
}
