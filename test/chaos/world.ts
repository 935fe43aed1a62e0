import {setTimeout as sleep} from 'node:timers/promises'
import {BEGINNINGS, type UnderWay} from './changes.js'
import type {Change, ChangeKind} from './plan.js'
import type {Exchange} from './proxy.js'
import type {Tenant} from './tenant.js'

/** A change stays for so many of the product's requests, so that a slow machine meets it too, but not for longer than this. */
const LEAST_REQUESTS = 20
const MOST_WAIT_MS = 2000
const POLL_MS = 50

/** Changes the world around one run, each time just before the request that the plan names. */
export class World {
  readonly fired: ChangeKind[] = []
  readonly log: string[] = []
  readonly violations: string[] = []
  private readonly pending: Set<Change>
  private readonly underWay = new Set<Promise<UnderWay>>()
  private readonly work = new Set<Promise<unknown>>()
  private requests = 0
  private writes = 0
  private isClosed = false

  constructor(
    private readonly tenant: Tenant,
    changes: readonly Change[],
  ) {
    this.pending = new Set(changes)
  }

  /** Hands the request on once each change that is under way has had its say. */
  take(exchange: Exchange, onwards: () => void): void {
    this.requests++
    if (exchange.class === 'write') this.writes++
    for (const change of this.pending) if (change.at <= this.writes) this.begin(change)
    const meetings = [...this.underWay].map(async (change) => (await change).meet?.(exchange))
    if (meetings.length === 0) onwards()
    else this.track(Promise.all(meetings).finally(onwards))
  }

  /** Begins nothing more but an upgrade, which the end state needs. Says whether all that was begun is over. */
  close(): boolean {
    for (const change of this.pending) if (change.kind === 'crd-upgrade') this.begin(change)
    this.pending.clear()
    this.isClosed = true
    return this.work.size === 0
  }

  async finish(): Promise<void> {
    while (!this.close()) await Promise.all(this.work)
  }

  private track(work: Promise<unknown>) {
    const tracked = work
      .catch((error) => this.violations.push(`The harness failed: ${error.stack}`))
      .finally(() => this.work.delete(tracked))
    this.work.add(tracked)
  }

  private begin(change: Change) {
    this.pending.delete(change)
    this.track(this.follow(change))
  }

  private async follow(change: Change) {
    const note = (what: string) => this.log.push(`${new Date().toISOString()} ${change.kind} ${what}`)
    const beginning = BEGINNINGS[change.kind](this.tenant, change, this.violations)
    this.underWay.add(beginning)
    try {
      const {hasStruck = () => true, end} = await beginning
      while (!hasStruck() && !this.isClosed) await sleep(POLL_MS)
      if (hasStruck()) {
        this.fired.push(change.kind)
        note('begins')
        if (end) await this.linger(change)
      }
      this.underWay.delete(beginning)
      await end?.()
      if (end && hasStruck()) note('ends')
    } finally {
      this.underWay.delete(beginning)
    }
  }

  private async linger({ms}: Change) {
    const [enough, deadline] = [this.requests + LEAST_REQUESTS, performance.now() + MOST_WAIT_MS]
    while (this.requests < enough && performance.now() < deadline) await sleep(POLL_MS)
    await sleep(ms)
  }
}
