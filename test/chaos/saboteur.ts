import {setTimeout as sleep} from 'node:timers/promises'
import type {Fault, FaultKind, RequestClass} from './plan.js'
import {REQUEST_TIMEOUT_MS} from './product.js'
import {EXPIRY_EVENT, type Exchange, refusal} from './proxy.js'

export interface Powers {
  /** Resolves, once the product is dead, to whether it was this signal that ended it. */
  kill(): Promise<boolean>
  restart(role: string): Promise<void>
}

/** Decides the fate of each request of one run, and keeps count of the faults that really struck. */
export class Saboteur {
  readonly fired: FaultKind[] = []
  readonly traffic: Record<RequestClass, number> = {read: 0, write: 0, watch: 0, tunnel: 0}
  readonly log: string[] = []
  private readonly left: Map<Fault, number>
  private readonly underWay = new Set<Promise<unknown>>()
  private isKilling = false

  constructor(
    faults: readonly Fault[],
    private readonly powers?: Powers,
  ) {
    this.left = new Map(faults.map((fault) => [fault, fault.times]))
  }

  take(exchange: Exchange): void {
    // Nothing gets past the write that the product is to die at.
    if (this.isKilling && exchange.class === 'write') return
    const number = ++this.traffic[exchange.class]
    // A run that always dies on taking its set's lock would never come to any other write.
    const isSpared = ({kind, times}: Fault) =>
      kind === 'kill-after-write' && times > 1 && exchange.path.includes('/configmaps/capk-set-')
    const [fault, left = 0] =
      [...this.left].find(
        ([due, times]) => times > 0 && due.on === exchange.class && due.at <= number && !isSpared(due),
      ) ?? []
    if (fault) this.left.set(fault, left - 1)
    const work = (fault ? this.strike(fault, exchange) : exchange.pass()).finally(() =>
      this.underWay.delete(work),
    )
    this.underWay.add(work)
  }

  /** Strikes no more, and resolves when nothing is held back or on its way to a server. */
  async finish(): Promise<void> {
    this.left.clear()
    while (this.underWay.size > 0) await Promise.all(this.underWay)
  }

  private async strike(fault: Fault, exchange: Exchange): Promise<void> {
    const {method, path, proxy} = exchange
    const line = `${new Date().toISOString()} ${fault.kind}: ${method} ${path} on ${proxy.role}`
    if ((await this.perform(fault, exchange)) === false) return
    this.fired.push(fault.kind)
    this.log.push(line)
  }

  /** Gives false where the fault found nothing to act on. */
  private async perform({kind, ms}: Fault, exchange: Exchange): Promise<unknown> {
    const {proxy, method, pass, send, answer} = exchange
    const isEven = ms % 2 === 0
    switch (kind) {
      case 'lost-reply':
        await send()
        return answer()
      case 'unanswered-write':
        return send()
      case 'error-after-write':
        await send()
        return answer(refusal(isEven ? 500 : 504, method, isEven))
      case 'late-write':
        await sleep(REQUEST_TIMEOUT_MS + ms / 4)
        return send()
      case 'delay': {
        await sleep(isEven ? ms / 2 : 0)
        const reply = await send()
        await sleep(isEven ? 0 : ms / 2)
        return answer(reply)
      }
      case 'watch-lag': {
        const release = proxy.holdWatches()
        await Promise.all([pass(), release && sleep(ms).then(release)])
        return release !== undefined
      }
      case 'cut':
        if (isEven && exchange.class === 'write') await send()
        return proxy.network.cutAll()
      case 'half-reply': {
        const reply = await send()
        if (reply) await exchange.begin(reply)
        // The half has to cross the relay before that is cut.
        await sleep(20)
        return proxy.network.cutAll()
      }
      case 'outage':
        proxy.network.goDown()
        await sleep(ms)
        return proxy.network.restore()
      case 'silence':
        proxy.network.silenceOpen()
        return isEven ? pass() : undefined
      case 'restart':
        return Promise.all([this.powers!.restart(proxy.role), pass()])
      case 'kill-before-write':
      case 'kill-after-write':
        this.isKilling = true
        if (kind === 'kill-after-write') await send()
        return this.powers!.kill().finally(() => {
          this.isKilling = false
        })
      case '410':
        // No server says it to a write. It says it to a watch in the stream, at its start or later.
        if (exchange.class === 'write') return (await Promise.all([proxy.expireWatches(), pass()]))[0]
        if (exchange.class === 'watch') return answer({headers: {':status': 200}, body: EXPIRY_EVENT})
        return answer(refusal(410, method))
      default:
        return answer(refusal(Number(kind), method, kind === '429' || (kind === '503' && isEven)))
    }
  }
}
