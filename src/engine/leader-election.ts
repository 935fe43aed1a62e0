import {randomUUID} from 'node:crypto'
import {hostname} from 'node:os'
import type {Client} from '../kube/client.js'
import {type Clock, systemClock} from '../kube/clock.js'
import {isApiError} from '../kube/errors.js'
import type {Lease} from '../model/core.js'
import {explain, Failure} from '../model/failure.js'
import {keyText, type ObjectKey} from '../model/object.js'
import {counted} from '../model/text.js'
import {inTime, RETRY_PERIOD_MS} from './lease.js'
import {LeaseLock} from './lease-lock.js'
import {recordedShards} from './sharding.js'
import {type Leadership, Tenure} from './tenure.js'

const CANDIDATE_JITTER = 1.2

/** Decides whether this process may write. */
export interface Election {
  readonly identity: string
  readonly leadership: Leadership
  /** The Leases that it competes for, its own first. */
  readonly leases: readonly {readonly key: ObjectKey; readonly isHeld: boolean}[]
  /** Makes the first attempt, so that a missing right or namespace is an error, and goes on in the background. */
  start(): Promise<void>
  /** Call it once the signal has aborted and all writing has stopped. */
  release(): Promise<void>
}

export interface ElectionOptions {
  readonly lease: ObjectKey
  readonly signal: AbortSignal
  readonly clock?: Clock
  onChange(leadership: Leadership): void
  afterRenewal?(signal: AbortSignal): Promise<void>
}

export function heldBy(lease: Lease): string {
  const shards = recordedShards(lease)
  const purpose = shards ? `, for ${counted(shards, 'shard')}` : ''
  return `Lease ${keyText(lease.metadata)} is held by ${lease.spec?.holderIdentity}${purpose}.`
}

/** Competes for a Lease as client-go does, but stands by again, rather than exiting, when it is lost. */
export class LeaderElection implements Election {
  readonly identity = `${hostname()}_${randomUUID()}`
  private readonly lock: LeaseLock
  private readonly tenure: Tenure
  private campaign?: Promise<void>

  constructor(
    client: Client,
    private readonly options: ElectionOptions,
  ) {
    this.lock = new LeaseLock(client, options.lease, this.identity)
    this.tenure = new Tenure({...options, lapse: `Lease ${keyText(options.lease)} was not renewed in time.`})
  }

  get leadership(): Leadership {
    return this.tenure.leadership
  }

  get leases(): Election['leases'] {
    return [{key: this.options.lease, isHeld: this.isLeading}]
  }

  async start(): Promise<void> {
    await this.attempt()
    this.campaign = this.keepTrying()
  }

  async release(): Promise<void> {
    await this.campaign
    this.tenure.end()
    const signal = AbortSignal.timeout(RETRY_PERIOD_MS)
    await this.lock.release(signal).catch((error: unknown) => {
      // It then runs out by itself.
      if (!(error instanceof Failure) && !signal.aborted) throw error
    })
  }

  private get isLeading(): boolean {
    return this.leadership.is === 'leading'
  }

  private async keepTrying(): Promise<void> {
    const {signal, clock = systemClock} = this.options
    while (!signal.aborted) {
      await clock.sleep(RETRY_PERIOD_MS * (this.isLeading ? 1 : 1 + Math.random() * CANDIDATE_JITTER), signal)
      await this.attempt().catch((error: unknown) => {
        if (!signal.aborted && !this.isLeading) this.tenure.standBy(explain(error))
      })
    }
  }

  private async attempt(): Promise<void> {
    const startedAt = this.tenure.now()
    try {
      await inTime(this.options.lease, this.options.signal, async (signal) => {
        const lease = await this.lock.claim(signal)
        if (lease.spec?.holderIdentity !== this.identity) return this.tenure.standBy(heldBy(lease))
        this.tenure.extend(startedAt)
        if (this.isLeading) await this.options.afterRenewal?.(signal)
      })
    } catch (error) {
      if (!isApiError(error, 'conflict', 'already-exists')) throw error
    }
  }
}
