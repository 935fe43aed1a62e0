import type {Client} from '../kube/client.js'
import {SHARDS_ANNOTATION} from '../model/annotations.js'
import {type Lease, Leases} from '../model/core.js'
import type {ObjectKey} from '../model/object.js'
import {LEASE_DURATION_MS, LeaseClock, microTime} from './lease.js'
import {recordedShards, shardsRecord} from './sharding.js'

/** Takes, renews and releases one Lease as client-go does, always under its resourceVersion. */
export class LeaseLock {
  private readonly leaseClock = new LeaseClock()
  private lastSeen?: Lease

  constructor(
    private readonly client: Client,
    readonly key: ObjectKey,
    readonly identity: string,
    /** Holds it for so many shards, and says so on it. */
    private readonly shards?: number,
  ) {}

  /** Gives the Lease as it now is, whether ours or not. Losing a race for it is a conflict. */
  async claim(signal: AbortSignal): Promise<Lease> {
    const current = await this.client.get(Leases, this.key, {signal})
    // Deleting a Lease does not stop its holder, so that counts as a last renewal.
    const record = current ?? {metadata: this.key}
    this.leaseClock.observe(record)
    const known = current ?? this.lastSeen
    this.lastSeen = known
    if (known && this.isAnothers(known) && this.leaseClock.leftMs(record) > 0) return known

    const now = this.now()
    const tenure =
      current?.spec?.holderIdentity === this.identity
        ? {}
        : {acquireTime: now, leaseTransitions: current ? (current.spec?.leaseTransitions ?? 0) + 1 : 0}
    const spec = {
      ...current?.spec,
      ...tenure,
      holderIdentity: this.identity,
      leaseDurationSeconds: LEASE_DURATION_MS / 1000,
      renewTime: now,
    }
    const {[SHARDS_ANNOTATION]: _, ...others} = current?.metadata.annotations ?? {}
    const annotations = this.shards
      ? {...others, [SHARDS_ANNOTATION]: shardsRecord(this.shards, this.identity)}
      : others
    const lease: Lease = {...current, metadata: {...this.key, ...current?.metadata, annotations}, spec}
    this.lastSeen = await (current
      ? this.client.update(Leases, lease, {signal})
      : this.client.create(Leases, lease, {signal}))
    return this.lastSeen
  }

  async release(signal: AbortSignal): Promise<void> {
    const lease = await this.client.get(Leases, this.key, {signal})
    if (lease?.spec?.holderIdentity !== this.identity) return
    const now = this.now()
    const spec = {
      ...lease.spec,
      holderIdentity: '',
      leaseDurationSeconds: 1,
      acquireTime: now,
      renewTime: now,
    }
    await this.client.update(Leases, {...lease, spec}, {signal})
  }

  /** A Lease that is held for shards only keeps others out, so it may pass among those of one count at any time. */
  private isAnothers(lease: Lease): boolean {
    const holder = lease.spec?.holderIdentity
    const isHeldForUs = this.shards !== undefined && recordedShards(lease) === this.shards
    return Boolean(holder) && holder !== this.identity && !isHeldForUs
  }

  /** By the server's clock, so that ours being wrong cannot make the Lease look long dead. */
  private now(): string {
    return microTime(this.client.server.time ?? new Date())
  }
}
