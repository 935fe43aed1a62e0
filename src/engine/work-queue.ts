import {type Clock, systemClock} from '../kube/clock.js'
import {Lanes, type Turn, type Urgency} from './lanes.js'

const FIRST_RETRY_MS = 5
const LONGEST_RETRY_MS = 1_000_000
/** Between batches the event loop turns, so a large poll does not hold up watches. */
const STARTS_PER_TURN = 4
/** While what runs is stuck, so many more may start at each tick. */
const RELIEF = 16
const RELIEF_TICK_MS = 50
/** After this long, an item that has given way goes first again. */
const LONGEST_DEFERRAL_MS = 5000

/** Hears of each step of an item through a queue. */
export interface QueueMonitor<Item> {
  added(item: Item): void
  started(item: Item): void
  finished(item: Item): void
  retried(item: Item): void
}

export interface QueueOptions<Item> {
  idOf(item: Item): string
  /** Items of one lane share its workers. A lane that is stuck holds up no other. */
  laneOf(item: Item): string
  readonly workersPerLane: number
  /** Must not reject. `giveWay` hands its worker to the items that wait, and resolves when it has one again. */
  work(item: Item, giveWay: () => Promise<void>): Promise<void>
  /** Whether what all lanes share is at work. If not, what runs is waiting for something of its own. */
  isSharedPartBusy?(): boolean
  onIdle?(): void
  readonly monitor?: QueueMonitor<Item>
  readonly clock?: Clock
}

/** An item that has given way in the middle of its run. */
interface Deferral<Item> {
  readonly item: Item
  readonly dueAt: number
  resume(turn?: Turn<Item>): void
}

/** Holds each item once. One never runs twice at once, and adds during its run give one more. */
export class WorkQueue<Item> {
  private readonly clock: Clock
  private readonly lanes: Lanes<Item>
  private readonly states = new Map<string, 'waiting' | 'running' | 'again'>()
  private readonly delayed = new Map<string, {readonly dueAt: number; readonly timer: AbortController}>()
  /** The oldest first. */
  private readonly deferred = new Map<string, Deferral<Item>>()
  private readonly failures = new Map<string, number>()
  private readonly runs = new Set<Promise<void>>()
  private nextTurn?: NodeJS.Immediate
  private isRelieving = false
  private isStopped = false

  constructor(private readonly options: QueueOptions<Item>) {
    this.clock = options.clock ?? systemClock
    this.lanes = new Lanes(options.workersPerLane)
  }

  /** Nothing waits or runs. Delayed items do not count. */
  get isIdle(): boolean {
    return this.states.size === 0
  }

  add(item: Item, urgency: Urgency = 'prompt'): void {
    if (this.isStopped) return
    const id = this.options.idOf(item)
    const state = this.states.get(id)
    if (state === 'running') this.states.set(id, 'again')
    if (state === 'waiting' && urgency === 'prompt') this.lanes.hasten(id, item)
    if (!state) {
      this.cancelDelay(id)
      this.states.set(id, 'waiting')
      this.options.monitor?.added(item)
      this.lanes.add(this.options.laneOf(item), id, item, urgency)
    }
    this.schedule()
  }

  /** Of several delays for one item, the earliest wins. */
  addAfter(item: Item, delayMs: number): void {
    const id = this.options.idOf(item)
    const dueAt = this.clock.now().getTime() + delayMs
    if (this.isStopped || dueAt >= (this.delayed.get(id)?.dueAt ?? Infinity)) return
    this.cancelDelay(id)
    const timer = new AbortController()
    this.delayed.set(id, {dueAt, timer})
    void this.clock.sleep(delayMs, timer.signal).then(() => {
      if (timer.signal.aborted) return
      this.delayed.delete(id)
      this.add(item)
    })
  }

  /** Adds after a delay that doubles with each call, until `forget`. */
  retry(item: Item, firstMs = FIRST_RETRY_MS, longestMs = LONGEST_RETRY_MS): void {
    const id = this.options.idOf(item)
    const failures = this.failures.get(id) ?? 0
    this.failures.set(id, failures + 1)
    this.options.monitor?.retried(item)
    this.addAfter(item, Math.min(longestMs, firstMs * 2 ** failures))
  }

  forget(item: Item): void {
    this.failures.delete(this.options.idOf(item))
  }

  /** Starts nothing more, and resolves when what runs has ended. */
  async stop(): Promise<void> {
    this.isStopped = true
    clearImmediate(this.nextTurn)
    for (const id of this.delayed.keys()) this.cancelDelay(id)
    for (const {resume} of this.deferred.values()) resume()
    await Promise.all(this.runs)
  }

  private cancelDelay(id: string): void {
    this.delayed.get(id)?.timer.abort()
    this.delayed.delete(id)
  }

  private schedule(): void {
    if (!this.isStopped) this.nextTurn ??= setImmediate(() => this.takeTurn())
  }

  private takeTurn(): void {
    this.nextTurn = undefined
    for (const [id, {item, dueAt}] of this.deferred) {
      if (dueAt > this.clock.now().getTime()) break
      this.lanes.hasten(id, item)
    }
    for (let starts = 0; starts < STARTS_PER_TURN; starts++) {
      const turn = this.lanes.next()
      if (!turn) return void this.relieve()
      const deferral = this.deferred.get(turn.id)
      if (deferral) deferral.resume(turn)
      else this.start(turn)
    }
    this.schedule()
  }

  private async relieve(): Promise<void> {
    if (this.isRelieving || !this.lanes.isHoldingBack) return
    this.isRelieving = true
    await this.clock.sleep(RELIEF_TICK_MS)
    this.isRelieving = false
    if (this.lanes.isHoldingBack && !this.options.isSharedPartBusy?.()) this.lanes.widen(RELIEF)
    this.schedule()
  }

  /** Resolves to the item's next turn, or to none once the queue has stopped. */
  private defer({id, item, end}: Turn<Item>): Promise<Turn<Item> | undefined> {
    return new Promise((resolve) => {
      const resume = (turn?: Turn<Item>): void => {
        this.deferred.delete(id)
        resolve(turn)
      }
      this.deferred.set(id, {item, dueAt: this.clock.now().getTime() + LONGEST_DEFERRAL_MS, resume})
      this.lanes.add(this.options.laneOf(item), id, item, 'deferred')
      end()
      this.schedule()
    })
  }

  private start(first: Turn<Item>): void {
    const {id, item} = first
    let turn: Turn<Item> | undefined = first
    const giveWay = async (): Promise<void> => {
      if (turn && !this.isStopped) turn = await this.defer(turn)
    }
    this.states.set(id, 'running')
    this.options.monitor?.started(item)
    const run = this.options.work(item, giveWay).then(() => {
      const isWantedAgain = this.states.get(id) === 'again'
      this.runs.delete(run)
      this.states.delete(id)
      turn?.end()
      this.options.monitor?.finished(item)
      this.schedule()
      if (isWantedAgain) this.add(item)
      if (this.isIdle) this.options.onIdle?.()
    })
    this.runs.add(run)
  }
}
