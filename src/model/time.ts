// Times as objects record them: RFC 3339, and often missing.

/** A time that was handed over. A diagnosis may not name `Date`, so that it cannot read a clock. */
export type Instant = Pick<Date, 'getTime'>

export type Time = string | null | undefined

/** Milliseconds since 1970. A missing time is NaN, so it is neither before nor after any other. */
export function epochOf(time: Time): number {
  return Date.parse(time ?? '')
}

export function timeOf(epoch: number): string {
  return new Date(epoch).toISOString()
}

function inOrder(times: readonly Time[]): string[] {
  return times.filter((time): time is string => epochOf(time) > 0).sort((a, b) => epochOf(a) - epochOf(b))
}

export function earliest(...times: readonly Time[]): string | undefined {
  return inOrder(times)[0]
}

export function latest(times: readonly Time[]): string | undefined {
  return inOrder(times).at(-1)
}
