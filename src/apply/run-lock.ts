import {systemClock} from '../kube/clock.js'
import {isApiError} from '../kube/errors.js'
import {Exit, Failure} from '../model/failure.js'
import {textAt} from '../model/fields.js'
import type {Context} from './context.js'
import {type Contents, Inventory} from './inventory.js'

/** How long a run that was killed holds up the next. */
const EXPIRY_MS = 15_000
const RENEWAL_MS = 3000
const POLL_MS = 250
/** Ctrl-C must not hang on a server that has gone. The lock then expires by itself. */
const RELEASE_MS = 2000
const MOST_TRIES = 5

/** Another run has written the inventory since it was read, so the verdict is out of date. */
export class Overtaken extends Error {}

const isRace = (error: unknown): boolean => isApiError(error, 'conflict', 'already-exists')
/** By the server's clock, which all runs share. */
const now = ({client}: Context): Date => client.server.time ?? new Date()

function lockOf({run}: Inventory): {holder?: string; renewTime?: string} {
  try {
    const record: unknown = JSON.parse(run ?? '')
    return {holder: textAt(record, 'holder'), renewTime: textAt(record, 'renewTime')}
  } catch {
    return {}
  }
}

/** Who else is writing the set right now. */
export function otherRun(context: Context, inventory: Inventory): string | undefined {
  const {holder, renewTime = ''} = lockOf(inventory)
  const isAlive = Math.abs(now(context).getTime() - Date.parse(renewTime)) < EXPIRY_MS
  return isAlive && holder !== context.runName ? holder : undefined
}

/** Resolves once no other run holds the set. */
export async function awaitTurn(
  context: Context,
  holder: string | undefined,
  deadline: number,
): Promise<void> {
  const {set, signal} = context
  let other = holder
  do {
    const run = `Another run${other ? ` (${other})` : ''} is applying set ${set.name}.`
    if (performance.now() >= deadline)
      throw new Failure(
        run,
        'Nothing was written. Try again, or wait for it with a longer --timeout.',
        Exit.refused,
      )
    if (other) context.progress(`Waiting for its turn: ${run}`, true)
    await systemClock.sleep(POLL_MS, signal)
    signal.throwIfAborted()
    other = otherRun(context, await Inventory.read(context))
  } while (other)
}

/**
 * Keeps other runs of a set out while this one writes. It is an annotation on the inventory, and not a Lease,
 * so that it needs no further right, and so that taking it also proves that no run wrote since our read.
 */
export class RunLock {
  private readonly held = new AbortController()
  private contents?: Contents
  private renewedAt = 0
  private renewal?: Promise<void>
  private isLost = false

  constructor(
    private readonly context: Context,
    private readonly inventory: Inventory,
  ) {}

  /** Records the contents in the same write. */
  async acquire(contents: Contents): Promise<void> {
    this.contents = contents
    const startedAt = Date.now()
    try {
      await this.inventory.write(contents, this.record())
    } catch (error) {
      throw isRace(error) ? new Overtaken() : error
    }
    this.renewedAt = startedAt
    void this.keepAlive()
  }

  /** Comes before each write: a run that was suspended may have lost its turn. */
  async confirm(): Promise<void> {
    if (this.renewedAt > 0 && (this.isLost || Date.now() - this.renewedAt > EXPIRY_MS / 2)) await this.renew()
  }

  /** Records the contents in the same write. */
  async release(contents: Contents): Promise<void> {
    this.held.abort()
    // If this write is stored and its reply is not seen, `abandon` must not bring back the pruned places.
    this.contents = contents
    await this.renewal?.catch(() => {})
    await this.rewrite(contents, null)
    this.contents = undefined
  }

  /** Ends a run that did not get to its release. Whoever has taken over learns where it may have left members. */
  async abandon(): Promise<void> {
    // A release that was cut short may have been stored, and then nobody has taken over.
    const mayBeLost = this.isLost || (this.renewedAt > 0 && !this.held.signal.aborted)
    this.held.abort()
    const {contents, inventory} = this
    if (!contents) return
    const signal = AbortSignal.timeout(RELEASE_MS)
    for (let tries = 0; tries < MOST_TRIES; tries++) {
      try {
        await inventory.reread(signal)
        const places = [...inventory.places, ...contents.places]
        if (this.isOurs()) await inventory.write(inventory, null, signal)
        else if (mayBeLost)
          await inventory.write({places, formerIds: inventory.formerIds}, inventory.run, signal)
        return
      } catch (error) {
        if (!isRace(error)) return
      }
    }
  }

  private async keepAlive(): Promise<void> {
    const {signal} = this.held
    for (;;) {
      await systemClock.sleep(RENEWAL_MS, signal)
      if (signal.aborted || this.isLost) return
      // If it goes on failing, `confirm` tells.
      await this.renew().catch(() => {})
    }
  }

  private renew(): Promise<void> {
    const startedAt = Date.now()
    this.renewal ??= this.rewrite(this.inventory, this.record())
      .then(() => {
        this.renewedAt = startedAt
      })
      .finally(() => {
        this.renewal = undefined
      })
    return this.renewal
  }

  private async rewrite(contents: Contents, run: string | null): Promise<void> {
    for (let tries = 1; !this.isLost; tries++) {
      try {
        return await this.inventory.write(contents, run)
      } catch (error) {
        if (!isRace(error) || tries === MOST_TRIES) throw error
        await this.inventory.reread()
        // An earlier try was stored, and only its reply was lost.
        if (run === null && this.inventory.holds(contents)) return
        this.isLost = !this.isOurs()
      }
    }
    throw new Failure(
      `Another run took over set ${this.context.set.name} while this one stood still. Apply again.`,
    )
  }

  private isOurs(): boolean {
    return lockOf(this.inventory).holder === this.context.runName
  }

  private record(): string {
    return JSON.stringify({holder: this.context.runName, renewTime: now(this.context).toISOString()})
  }
}
