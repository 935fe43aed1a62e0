import {childController} from '../kube/abort.js'
import type {Lease} from '../model/core.js'
import {Failure} from '../model/failure.js'
import {keyText, type ObjectKey} from '../model/object.js'

// client-go's defaults, so that we and upstream's controller can stand by for each other.
export const LEASE_DURATION_MS = 15_000
export const RENEW_DEADLINE_MS = 10_000
export const RETRY_PERIOD_MS = 2000

/** A stale watch can show an old record again after a live read, and that is no renewal. */
const REMEMBERED_RECORDS = 16

export function durationMsOf({spec}: Lease): number {
  return spec?.leaseDurationSeconds ? spec.leaseDurationSeconds * 1000 : LEASE_DURATION_MS
}

/** A Lease's times need six fractional digits. */
export function microTime(time: Date): string {
  return time.toISOString().replace('Z', '000Z')
}

/** Changes with every renewal. */
export function recordOf({spec}: Lease): string {
  return `${spec?.holderIdentity} ${spec?.acquireTime} ${spec?.renewTime}`
}

/** Gives up on requests about a Lease while there is still time for another try. */
export async function inTime<T>(
  lease: ObjectKey,
  signal: AbortSignal,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const call = childController(signal)
  const overdue = (): void => call.abort(new Failure(`No answer about Lease ${keyText(lease)} came in time.`))
  const deadline = setTimeout(overdue, RENEW_DEADLINE_MS / 2)
  try {
    return await work(call.signal)
  } finally {
    clearTimeout(deadline)
    call.abort()
  }
}

/** Times a Lease by our own clock, from when we saw its record change. Its holder's clock may be anywhere. */
export class LeaseClock {
  private records: readonly string[] = []
  private since = 0

  /** Says whether the record is a new one, after others. */
  observe(lease: Lease): boolean {
    const record = recordOf(lease)
    if (this.records.includes(record)) return false
    this.records = [...this.records.slice(1 - REMEMBERED_RECORDS), record]
    this.since = performance.now()
    return this.records.length > 1
  }

  leftMs(lease: Lease): number {
    return this.since + durationMsOf(lease) - performance.now()
  }
}
