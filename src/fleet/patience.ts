import {unlessAborted} from '../kube/abort.js'
import {systemClock} from '../kube/clock.js'
import type {Registry} from '../kube/registry.js'
import {type ClusterRef, canonicalRef, clusterText} from '../model/cluster-ref.js'
import {formatDuration} from '../model/duration.js'
import {type Seen, type Unknown, unknown} from '../model/seen.js'
import {capitalized} from '../model/text.js'

const DEFAULT_PATIENCE_MS = 3000

interface Vigil {
  hasAnswered: boolean
  /** Settles only if the cluster stays silent. */
  readonly silence: Promise<Unknown>
}

/**
 * Gives each remote cluster one short deadline to show a sign of life. A cluster that is only slow to list
 * shows one by answering a small request, and then has the request timeout like any other.
 */
export class Patience {
  private readonly vigils = new Map<string, Vigil>()

  constructor(
    private readonly registry: Registry,
    private readonly signal: AbortSignal,
    readonly ms = DEFAULT_PATIENCE_MS,
  ) {}

  async within<Fact extends Seen<unknown>>(
    cluster: ClusterRef,
    read: Promise<Fact>,
  ): Promise<Fact | Unknown> {
    if (canonicalRef(cluster).role === 'management') return read
    const vigil = this.vigilOver(cluster)
    const fact = await Promise.race([read, vigil.silence])
    vigil.hasAnswered ||= fact.is !== 'unknown'
    return fact
  }

  /** Resolves to `late` at the deadline. */
  orAfter<T>(work: Promise<T>, late: T): Promise<T> {
    return Promise.race([work, systemClock.sleep(this.ms, this.signal).then(() => late)])
  }

  private vigilOver(cluster: ClusterRef): Vigil {
    const name = clusterText(cluster)
    const existing = this.vigils.get(name)
    if (existing) return existing
    const message = `${capitalized(name)} gave no answer within ${formatDuration(this.ms)}.`
    const vigil: Vigil = {
      hasAnswered: false,
      silence: new Promise((resolve) => {
        const giveUp = setTimeout(
          () => vigil.hasAnswered || resolve(unknown('unreachable', message)),
          this.ms,
        )
        const ask = setTimeout(() => vigil.hasAnswered || void this.ask(cluster, vigil), this.ms / 4)
        this.signal.addEventListener('abort', () => [giveUp, ask].forEach(clearTimeout), {once: true})
      }),
    }
    this.vigils.set(name, vigil)
    return vigil
  }

  private async ask(cluster: ClusterRef, vigil: Vigil): Promise<void> {
    const {signal} = this
    try {
      const {server} = await unlessAborted(this.registry.client(cluster), signal)
      await server.request({path: '/version', doing: 'read the version', signal})
      vigil.hasAnswered = true
    } catch {
      // The reads that are under way meet the same fault, and report it.
    }
  }
}
