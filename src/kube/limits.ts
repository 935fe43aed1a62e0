import {ExcessiveJson, parseJson} from '../model/json.js'
import {NetworkError} from './errors.js'

const MIB = 2 ** 20
/** Over ten times the largest object that etcd stores by default. */
export const MAX_WATCH_LINE_BYTES = 16 * MIB

/** A server sent more than it may. */
export class PastLimit extends NetworkError {
  constructor(detail: string) {
    super('malformed', detail, undefined, 'Check that this is an API server, and what stands in front of it.')
  }
}

export function pastLimit(what: string, bytes: number): PastLimit {
  return new PastLimit(`${what} larger than ${bytes / MIB} MiB`)
}

/** The memory that one unfinished reply holds. */
export interface Claim {
  readonly bytes: number
  resize(bytes: number): void
}

/** Memory that unfinished replies share, so that many endless ones at once take no more than a few. */
class Pool {
  private readonly refusals = new Map<Claim, (error: NetworkError) => void>()
  private total = 0

  constructor(private readonly mostBytes: number) {}

  /** Resize it to 0 when done. `refuse` is called if it is the largest when the pool overflows. */
  claim(refuse: (error: NetworkError) => void): Claim {
    const claim = {
      bytes: 0,
      resize: (bytes: number): void => {
        this.total += bytes - claim.bytes
        claim.bytes = bytes
        if (bytes > 0) this.refusals.set(claim, refuse)
        else this.refusals.delete(claim)
        while (this.total > this.mostBytes) this.refuseLargest()
      },
    }
    return claim
  }

  private refuseLargest(): void {
    const [claim, refuse] = [...this.refusals].reduce((a, b) => (b[0].bytes > a[0].bytes ? b : a))
    this.total -= claim.bytes
    this.refusals.delete(claim)
    Object.assign(claim, {bytes: 0})
    refuse(pastLimit('its reply is the largest of several that together are', this.mostBytes))
  }
}

/** How much a server may send. */
export interface Limits {
  /** Of one reply, before and after gzip. */
  readonly replyBytes: number
  /** In one reply or watch event. */
  readonly values: number
  /** Of all the pages of a list, or all that one watch adds. */
  readonly kindBytes: number
  /** For replies that are still coming. */
  readonly pool: Pool
  /** For the objects of lists that are still coming, and those that watches have added. */
  readonly kindPool: Pool
}

/** For management and infra clusters. A page of 500 of the largest objects in common use is about 30 MiB. */
export const WIDE_LIMITS: Limits = {
  replyBytes: 128 * MIB,
  values: 8e6,
  kindBytes: 1024 * MIB,
  pool: new Pool(512 * MIB),
  kindPool: new Pool(2048 * MIB),
}

/** For workload clusters, which are many and are run by others. A page of 500 Nodes is about 8 MiB. */
export const NARROW_LIMITS: Limits = {
  replyBytes: 32 * MIB,
  values: 2e6,
  kindBytes: 128 * MIB,
  pool: new Pool(128 * MIB),
  kindPool: new Pool(256 * MIB),
}

/** What a server sent, or nothing where that is no JSON. */
export function parseWithin(limits: Limits, text: string): unknown {
  try {
    return parseJson(text, limits.values)
  } catch (error) {
    throw error instanceof ExcessiveJson ? new PastLimit(`its reply ${error.message}`) : error
  }
}
