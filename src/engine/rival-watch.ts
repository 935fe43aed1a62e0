import {childController, onAbort} from '../kube/abort.js'
import type {Client} from '../kube/client.js'
import {fieldEquals} from '../kube/paths.js'
import {type Lease, Leases} from '../model/core.js'
import {keyOf, keyText, type ObjectKey} from '../model/object.js'
import {ifPresent, type Known, present} from '../model/seen.js'
import {Source} from '../watch/source.js'
import {durationMsOf, LeaseClock, RETRY_PERIOD_MS} from './lease.js'
import type {RivalName} from './reconciler.js'

export const RIVAL_LEASES: Readonly<Record<RivalName, Required<ObjectKey>>> = {
  provider: {namespace: 'capk-system', name: 'controller-leader-election-capk'},
  core: {namespace: 'capi-system', name: 'controller-leader-election-capi'},
}

/** No two clocks of one cluster are this far apart, so a Lease this old needs no watching. */
const LONG_DEAD_MS = 300_000

export type RivalState =
  | {readonly is: 'starting' | 'absent'}
  /** `deciding`: it was renewed lately, but not yet before our eyes. */
  | {
      readonly is: 'deciding' | 'live'
      readonly lease: ObjectKey
      readonly holder: string
      readonly durationMs: number
    }
  | {readonly is: 'unreadable'; readonly message: string}

export interface RivalOptions {
  readonly rival: RivalName
  /** Where to look without the right to look everywhere. */
  readonly namespace?: string
  /** The Lease that we ourselves compete for. Its holder is the election's business. */
  ownLease?(): ObjectKey | undefined
  readonly signal: AbortSignal
  onChange(state: RivalState): void
}

/** Follows whether a controller in the cluster is at work, by its Lease. It only reads. */
export class RivalWatch {
  state: RivalState = {is: 'starting'}
  /** The Leases of that name that were found. */
  leases: readonly Lease[] = []
  private readonly clocks = new Map<
    string,
    {readonly clock: LeaseClock; first: 'recent' | 'long-dead' | 'superseded'}
  >()
  private read?: () => Promise<Known<readonly Lease[]>>
  private expiry?: NodeJS.Timeout

  constructor(
    private readonly management: Client,
    private readonly options: RivalOptions,
  ) {}

  /** Resolves once the Leases have been read, when the state may still be `deciding`. */
  async start(): Promise<void> {
    onAbort(this.options.signal, () => clearTimeout(this.expiry))
    const {name, namespace: usual} = RIVAL_LEASES[this.options.rival]
    const trying = childController(this.options.signal)
    const everywhere = this.source(undefined, trying.signal)
    await everywhere.start()
    if (everywhere.mode === 'by-name') {
      trying.abort()
      const [asked, ...others] = [...new Set([this.options.namespace ?? usual, usual])].map((namespace) => {
        const source = this.source(namespace, this.options.signal)
        return () => source.start().then(() => source.get({namespace, name}))
      })
      this.read = async () => {
        const [first, ...rest] = await Promise.all([asked?.(), ...others.map((read) => read())])
        // The user has said where the Lease is, so the usual place counts only if it can be read.
        return first?.is === 'unknown'
          ? first
          : present([first, ...rest].flatMap((seen) => ifPresent(seen) ?? []))
      }
    } else {
      this.read = () => everywhere.list()
    }
    await this.judge()
  }

  /** For when `ownLease` has changed. */
  async judge(): Promise<void> {
    const leases = await this.read?.()
    if (!leases || this.options.signal.aborted) return
    clearTimeout(this.expiry)
    if (leases.is === 'unknown') return this.enter({is: 'unreadable', message: leases.message})
    this.leases = leases.value
    const own = this.options.ownLease?.()
    const held = leases.value.filter(
      (lease) => lease.spec?.holderIdentity && !(own && keyText(own) === keyText(lease.metadata)),
    )
    const active = held.map((lease) => ({lease, ...this.track(lease)})).filter(({leftMs}) => leftMs > 0)
    const rival = active.find(({isRenewed}) => isRenewed) ?? active[0]
    if (!rival) return this.enter({is: 'absent'})
    this.expiry = setTimeout(() => this.judgeSoon(), Math.min(rival.leftMs + 1, LONG_DEAD_MS))
    const {lease, isRenewed} = rival
    this.enter({
      is: isRenewed ? 'live' : 'deciding',
      lease: keyOf(lease),
      holder: lease.spec?.holderIdentity ?? '',
      durationMs: durationMsOf(lease),
    })
  }

  private judgeSoon(): void {
    this.judge().catch((error: unknown) => {
      if (!this.options.signal.aborted) throw error
    })
  }

  private track(lease: Lease): {leftMs: number; isRenewed: boolean} {
    const id = keyText(lease.metadata)
    const ageMs =
      (this.management.server.time?.getTime() ?? Number.NaN) - Date.parse(lease.spec?.renewTime ?? '')
    const isNew = this.state.is === 'absent'
    const tracked = this.clocks.get(id) ?? {
      clock: new LeaseClock(),
      first: ageMs > LONG_DEAD_MS ? 'long-dead' : isNew ? 'superseded' : 'recent',
    }
    this.clocks.set(id, tracked)
    if (tracked.clock.observe(lease)) tracked.first = 'superseded'
    return {
      leftMs: tracked.first === 'long-dead' ? 0 : tracked.clock.leftMs(lease),
      isRenewed: tracked.first === 'superseded',
    }
  }

  private enter(state: RivalState): void {
    const holderOf = (of: RivalState): string => ('holder' in of ? of.holder : '')
    const isSame = state.is === this.state.is && holderOf(state) === holderOf(this.state)
    this.state = state
    if (!isSame) this.options.onChange(state)
  }

  private source(namespace: string | undefined, signal: AbortSignal): Source<Lease> {
    const judge = (): void => this.judgeSoon()
    return new Source(this.management, Leases, {
      namespace,
      fieldSelector: fieldEquals('metadata.name', RIVAL_LEASES[this.options.rival].name),
      syncPeriodMs: RETRY_PERIOD_MS,
      signal,
      onChange: judge,
      onTransition: judge,
    })
  }
}
