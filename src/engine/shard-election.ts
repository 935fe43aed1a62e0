import {childController} from '../kube/abort.js'
import type {Client} from '../kube/client.js'
import {systemClock} from '../kube/clock.js'
import {isApiError} from '../kube/errors.js'
import {type Lease, Leases} from '../model/core.js'
import {explain} from '../model/failure.js'
import {keyText} from '../model/object.js'
import {type Shard, shardText} from '../model/shard.js'
import {type Election, type ElectionOptions, heldBy, LeaderElection} from './leader-election.js'
import {inTime, recordOf} from './lease.js'
import {LeaseLock} from './lease-lock.js'
import {recordedShards, shardLease} from './sharding.js'
import {type Leadership, type Moment, Tenure} from './tenure.js'

const LOOK_PERIOD_MS = 1000

interface ShardOptions extends Omit<ElectionOptions, 'afterRenewal'> {
  readonly shard: Shard
}

/**
 * A shard writes while it holds its own Lease and sees the provider's being renewed for the same count.
 * Shard 0 does that renewing, and never releases: the others may go on writing after it has gone.
 */
export class ShardElection implements Election {
  private readonly own: LeaderElection
  /** What the provider's Lease allows. */
  private readonly mandate: Tenure
  private readonly providerLock?: LeaseLock
  private lastLook?: {readonly startedAt: Moment; readonly lease: Lease | undefined}
  private claimFailure?: string
  private state: Leadership
  private following?: Promise<void>

  /** `options.lease` is the provider's. */
  constructor(
    private readonly client: Client,
    private readonly options: ShardOptions,
  ) {
    const {lease, shard, clock} = options
    const onChange = (): void => this.combine()
    this.own = new LeaderElection(client, {
      ...options,
      lease: shardLease(lease, shard),
      onChange,
      afterRenewal: (signal) => this.claimProvider(signal),
    })
    this.mandate = new Tenure({
      clock,
      onChange,
      lapse: `${this.keeper} has stopped renewing Lease ${keyText(lease)}.`,
    })
    if (shard.index === 0) this.providerLock = new LeaseLock(client, lease, this.identity, shard.count)
    this.state = this.own.leadership
  }

  get identity(): string {
    return this.own.identity
  }

  get leadership(): Leadership {
    this.combine()
    return this.state
  }

  get leases(): Election['leases'] {
    if (!this.providerLock) return this.own.leases
    const isNamed = this.lastLook?.lease?.spec?.holderIdentity === this.identity
    return [
      ...this.own.leases,
      {key: this.options.lease, isHeld: isNamed && this.leadership.is === 'leading'},
    ]
  }

  async start(): Promise<void> {
    await this.own.start()
    await this.look()
    this.following = this.keepLooking()
    this.options.onChange(this.state)
  }

  async release(): Promise<void> {
    await this.following
    this.mandate.end()
    await this.own.release()
  }

  private get keeper(): string {
    return `Shard ${shardText({...this.options.shard, index: 0})}`
  }

  private combine(): void {
    const own = this.own.leadership
    const mandate = this.mandate.leadership
    const before = this.state
    if (own.is === 'leading' && mandate.is === 'leading') {
      if (before.is === 'leading' && !before.term.aborted) return
      this.state = {is: 'leading', term: childController(own.term, mandate.term).signal}
    } else {
      const obstacle = own.is === 'standing-by' ? own : mandate
      if (obstacle === before) return
      this.state = obstacle
    }
    if (this.following && !this.options.signal.aborted) this.options.onChange(this.state)
  }

  private async claimProvider(signal: AbortSignal): Promise<void> {
    try {
      await this.providerLock?.claim(signal)
      this.claimFailure = undefined
    } catch (error) {
      if (!isApiError(error, 'conflict', 'already-exists')) this.claimFailure = explain(error)
      throw error
    }
  }

  private async keepLooking(): Promise<void> {
    const {signal, clock = systemClock} = this.options
    while (!signal.aborted) {
      await clock.sleep(LOOK_PERIOD_MS, signal)
      await this.look().catch((error: unknown) => {
        if (!signal.aborted && this.mandate.leadership.is !== 'leading') this.mandate.standBy(explain(error))
      })
    }
  }

  /** Reads live: a watch can be late by any time, so it cannot tell how old a renewal is. */
  private async look(): Promise<void> {
    const {lease: key, signal, shard} = this.options
    const startedAt = this.mandate.now()
    const lease = await inTime(key, signal, (signal) => this.client.get(Leases, key, {signal}))
    const before = this.lastLook
    this.lastLook = {startedAt, lease}
    const isOurs = (seen: Lease): boolean => recordedShards(seen) === shard.count

    if (!lease || !isOurs(lease)) {
      const whose = lease?.spec?.holderIdentity
        ? `${heldBy(lease)} This is shard ${shardText(shard)}.`
        : `${this.keeper} does not hold Lease ${keyText(key)} yet.`
      this.mandate.standBy(this.claimFailure ?? whose)
    } else if (!before?.lease || !isOurs(before.lease)) {
      this.mandate.standBy(`Waiting to see Lease ${keyText(key)} renewed.`)
    } else if (recordOf(lease) !== recordOf(before.lease)) {
      // The look before did not show this renewal, so it landed after that look began.
      this.mandate.extend(before.startedAt)
    } else if (this.claimFailure && this.mandate.leadership.is !== 'leading') {
      this.mandate.standBy(this.claimFailure)
    }
  }
}
