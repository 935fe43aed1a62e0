import type {Lease} from '../model/core.js'

// client-go's defaults, so that we and upstream's controller can stand by for each other.
export const LEASE_DURATION_MS = 15_000
export const RENEW_DEADLINE_MS = 10_000
export const RETRY_PERIOD_MS = 2000

export function durationMsOf({spec}: Lease): number {
  return spec?.leaseDurationSeconds ? spec.leaseDurationSeconds * 1000 : LEASE_DURATION_MS
}

/** A Lease's times need six fractional digits. */
export function microTime(time: Date): string {
  return time.toISOString().replace('Z', '000Z')
}

/** Times a Lease by our own clock, from when we saw its record change. Its holder's clock may be anywhere. */
export class LeaseClock {
  private record?: string
  private since = 0

  constructor(private readonly elapsedMs: () => number = () => performance.now()) {}

  /** Says whether the record differs from one that was seen before. */
  observe({spec}: Lease): boolean {
    const before = this.record
    this.record = `${spec?.holderIdentity} ${spec?.acquireTime} ${spec?.renewTime}`
    if (this.record !== before) this.since = this.elapsedMs()
    return before !== undefined && this.record !== before
  }

  leftMs(lease: Lease): number {
    return this.since + durationMsOf(lease) - this.elapsedMs()
  }
}
