import {keyText} from '../../../model/object.js'
import {Prober, type ProberOptions} from '../../../probe/prober.js'
import type {ProbeResult} from '../../../probe/result.js'
import type {ProbeTarget} from '../../../probe/target.js'

export interface ProbeHistory {
  readonly latest: ProbeResult
  readonly probedAt: Date
  readonly latenciesMs: readonly (number | null)[]
  /** The latest probe found a fault that the one before it did not. */
  readonly hasJustFailed: boolean
}

export interface ProbeSettings extends ProberOptions {
  /** For each cluster. By default it grows with the fleet. */
  readonly intervalMs?: number
  /** How far it may grow. */
  readonly longestIntervalMs?: number
}

const SHORTEST_INTERVAL_MS = 10_000
/** A probe is a TLS handshake and three requests, so a large fleet takes longer over a round. */
const SPACING_MS = 2500
const MOST_OUT_OF_TURN = 4
const HISTORY = 10

/** Probes each cluster as soon as it is known, and from then on in turn. */
export class Probes {
  private readonly prober: Prober
  private readonly histories = new Map<string, ProbeHistory>()
  private readonly running = new Map<string, Promise<ProbeResult | undefined>>()
  private lastTurnAt = performance.now()

  constructor(
    private readonly settings: ProbeSettings,
    private readonly signal: AbortSignal,
    private readonly onResult: (id: string) => void,
  ) {
    this.prober = new Prober(settings)
  }

  get isBusy(): boolean {
    return this.running.size > 0
  }

  get timeoutMs(): number {
    return this.settings.timeoutMs
  }

  historyOf(id: string): ProbeHistory | undefined {
    return this.histories.get(id)
  }

  intervalMs(clusters: number): number {
    const {intervalMs, longestIntervalMs = Infinity} = this.settings
    return intervalMs ?? Math.min(longestIntervalMs, Math.max(SHORTEST_INTERVAL_MS, clusters * SPACING_MS))
  }

  /**
   * Starts the probes that are due. Turns are spread over the interval, the longest unprobed first. A few
   * clusters that are in doubt need not wait for theirs.
   */
  advance(
    ids: readonly string[],
    targetOf: (id: string) => ProbeTarget | undefined,
    isInDoubt: (id: string) => boolean = () => false,
  ): void {
    const spacingMs = this.intervalMs(ids.length) / ids.length
    const turns = Math.floor((performance.now() - this.lastTurnAt) / spacingMs)
    this.lastTurnAt += turns * spacingMs
    const timeOf = (id: string): number => this.histories.get(id)?.probedAt.getTime() ?? 0
    const idle = ids.filter((id) => !this.running.has(id)).sort((a, b) => timeOf(a) - timeOf(b))
    const fresh = idle.filter((id) => !this.histories.has(id))
    const doubted = idle
      .slice(turns)
      .filter((id) => Date.now() - timeOf(id) > SHORTEST_INTERVAL_MS && isInDoubt(id))
    for (const id of [...fresh, ...idle.slice(0, turns), ...doubted.slice(0, MOST_OUT_OF_TURN)]) {
      const target = targetOf(id)
      if (target) void this.probe(target)
    }
  }

  probe(target: ProbeTarget): Promise<ProbeResult | undefined> {
    const id = keyText(target)
    const running = this.running.get(id) ?? this.record(id, target)
    this.running.set(id, running)
    return running
  }

  /** Keeps no history. Nothing, once the probes are closed. */
  async once(target: ProbeTarget): Promise<ProbeResult | undefined> {
    try {
      return (await this.prober.probe(target, this.signal)).result
    } catch (error) {
      if (!this.signal.aborted) throw error
      return undefined
    }
  }

  forget(target: Pick<ProbeTarget, 'source' | 'namespace' | 'name'>): void {
    this.histories.delete(keyText(target))
    this.prober.forget(target as ProbeTarget)
  }

  close(): void {
    this.prober.close()
  }

  private async record(id: string, target: ProbeTarget): Promise<ProbeResult | undefined> {
    try {
      const result = await this.once(target)
      if (!result) return undefined
      const before = this.histories.get(id)
      const latenciesMs = [...(before?.latenciesMs ?? []), result.latencyMs].slice(-HISTORY)
      const hasJustFailed = result.cause !== null && result.cause !== before?.latest.cause
      this.histories.set(id, {latest: result, probedAt: new Date(), latenciesMs, hasJustFailed})
      return result
    } finally {
      this.running.delete(id)
      this.onResult(id)
    }
  }
}
