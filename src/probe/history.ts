import type {ProbeResult} from './result.js'
import {targetId} from './target.js'

/** One line of `--watch`. A cluster that is `removed` carries its last result. */
export interface Transition extends ProbeResult {
  readonly event: 'added' | 'changed' | 'removed'
  readonly previous: Pick<ProbeResult, 'status' | 'cause'> | null
}

interface Entry {
  reported: ProbeResult
  /** Failures in a row that differ from what was reported. */
  dissent: number
}

function idOf({source, namespace, name}: ProbeResult): string {
  return targetId({source, namespace: namespace ?? undefined, name})
}

/** Turns results into transitions. A failure is believed after `threshold` in a row, and a recovery at once. */
export class History {
  private readonly entries = new Map<string, Entry>()

  constructor(private readonly threshold: number) {}

  record(result: ProbeResult): Transition | undefined {
    const entry = this.entries.get(idOf(result))
    if (!entry) {
      this.entries.set(idOf(result), {reported: result, dissent: 0})
      return {event: 'added', previous: null, ...result}
    }
    const {status, cause, warnings} = entry.reported
    const isSame = result.cause === cause
    if (!isSame && result.cause !== null && ++entry.dissent < this.threshold) return undefined
    entry.reported = result
    entry.dissent = 0
    if (isSame && result.warnings.length <= warnings.length) return undefined
    return {event: 'changed', previous: {status, cause}, ...result}
  }

  remove(id: string): Transition | undefined {
    const last = this.entries.get(id)?.reported
    this.entries.delete(id)
    return last && {event: 'removed', previous: {status: last.status, cause: last.cause}, ...last}
  }
}
