import type {ApiServer} from './api-server.js'
import type {NetworkError} from './errors.js'
import {type Claim, pastLimit} from './limits.js'

/** What an object and a page count as at least, so that a flood of tiny ones meets the limit too. */
const LEAST_OBJECT_BYTES = 1024
const LEAST_PAGE_BYTES = 256 * 1024

/** What one list or one watch has brought so far. Each reply can be within its limit, and the whole have no end. */
export class Holding {
  private readonly claim: Claim
  private readonly sizes = new Map<string, number>()
  private refusal?: NetworkError

  constructor(private readonly server: ApiServer) {
    this.claim = server.limits.kindPool.claim((error) => {
      this.refusal = error
    })
  }

  addPage(bytes: number, objects: number): void {
    this.grow(Math.max(bytes, objects * LEAST_OBJECT_BYTES, LEAST_PAGE_BYTES))
  }

  /** A changed object takes the place of one that was listed, so only its name counts. */
  addEvent(type: 'ADDED' | 'MODIFIED' | 'DELETED', id: string, bytes: number): void {
    const before = this.sizes.get(id) ?? 0
    const after = type === 'DELETED' ? 0 : Math.max(type === 'ADDED' ? bytes : before, LEAST_OBJECT_BYTES)
    if (after > 0) this.sizes.set(id, after)
    else this.sizes.delete(id)
    this.grow(after - before)
  }

  release(): void {
    this.claim.resize(0)
  }

  private grow(bytes: number): void {
    const {kindBytes} = this.server.limits
    if (this.claim.bytes + bytes > kindBytes) this.refusal ??= pastLimit('its list is', kindBytes)
    if (!this.refusal) this.claim.resize(this.claim.bytes + bytes)
    if (this.refusal) throw this.server.located(this.refusal)
  }
}
