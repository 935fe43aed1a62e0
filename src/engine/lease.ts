import type {Lease} from '../model/core.js'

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

/** Times a Lease by our own clock, from when we saw its record change. Its holder's clock may be anywhere. */
export class LeaseClock {
  private records: readonly string[] = []
  private since = 0

  /** Says whether the record is a new one, after others. */
  observe({spec}: Lease): boolean {
    const record = `${spec?.holderIdentity} ${spec?.acquireTime} ${spec?.renewTime}`
    if (this.records.includes(record)) return false
    this.records = [...this.records.slice(1 - REMEMBERED_RECORDS), record]
    this.since = performance.now()
    return this.records.length > 1
  }

  leftMs(lease: Lease): number {
    return this.since + durationMsOf(lease) - performance.now()
  }
}
