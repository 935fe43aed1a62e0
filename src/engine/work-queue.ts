import {type Clock, systemClock} from '../kube/clock.js'

const FIRST_RETRY_MS = 5
const LONGEST_RETRY_MS = 1_000_000
/** Between batches the event loop turns, so a large poll does not hold up watches. */
const STARTS_PER_TURN = 32
/** With as many items running as fill this many lanes, more would only wait for the same servers, and take memory. */
const FULL_LANES_AT_ONCE = 4
/** What runs may be stuck, though. So at each tick one more starts, or several if nothing has finished. */
const RELIEF_TICK_MS = 50
const RELIEF_WHEN_STUCK = 8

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
  /** Must not reject. */
  work(item: Item): Promise<void>
  onIdle?(): void
  readonly monitor?: QueueMonitor<Item>
  readonly clock?: Clock
}

interface Lane<Item> {
  readonly name: string
  readonly waiting: Map<string, Item>
  running: number
}

/** Holds each item once, first in first out. One never runs twice at once, and adds during its run give one more. */
export class WorkQueue<Item> {
  private readonly clock: Clock
  private readonly lanes = new Map<string, Lane<Item>>()
  /** The lanes with an item waiting and a worker free, in turn. */
  private readonly ready = new Set<Lane<Item>>()
  /** The lanes that would be ready, but are at work while enough runs already. */
  private readonly heldBack = new Set<Lane<Item>>()
  private relief?: {hasProgressed: boolean}
  private readonly states = new Map<string, 'waiting' | 'running' | 'again'>()
  private readonly delayed = new Map<string, {readonly dueAt: number; readonly timer: AbortController}>()
  private readonly failures = new Map<string, number>()
  private readonly runs = new Set<Promise<void>>()
  private nextTurn?: NodeJS.Immediate
  private isStopped = false

  constructor(private readonly options: QueueOptions<Item>) {
    this.clock = options.clock ?? systemClock
  }

  /** Nothing waits or runs. Delayed items do not count. */
  get isIdle(): boolean {
    return this.states.size === 0
  }

  add(item: Item): void {
    if (this.isStopped) return
    const id = this.options.idOf(item)
    const state = this.states.get(id)
    if (state === 'running') this.states.set(id, 'again')
    if (state) return
    this.cancelDelay(id)
    this.states.set(id, 'waiting')
    this.options.monitor?.added(item)
    const name = this.options.laneOf(item)
    const lane = this.lanes.get(name) ?? {name, waiting: new Map(), running: 0}
    this.lanes.set(name, lane)
    lane.waiting.set(id, item)
    this.offer(lane)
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
    await Promise.all(this.runs)
  }

  private cancelDelay(id: string): void {
    this.delayed.get(id)?.timer.abort()
    this.delayed.delete(id)
  }

  private offer(lane: Lane<Item>): void {
    if (lane.waiting.size > 0 && lane.running < this.options.workersPerLane) this.ready.add(lane)
    this.heldBack.delete(lane)
    if (lane.waiting.size === 0 && lane.running === 0) this.lanes.delete(lane.name)
    if (this.ready.size > 0 && !this.isStopped) this.nextTurn ??= setImmediate(() => this.takeTurn())
  }

  private takeTurn(): void {
    let starts = 0
    for (const lane of this.ready) {
      if (starts++ === STARTS_PER_TURN) break
      this.ready.delete(lane)
      if (lane.running === 0 || !this.isFull) this.startNext(lane)
      else this.heldBack.add(lane)
    }
    this.nextTurn = this.ready.size > 0 ? setImmediate(() => this.takeTurn()) : undefined
    if (this.heldBack.size > 0 && !this.relief) void this.relieve()
  }

  private get isFull(): boolean {
    return this.runs.size >= FULL_LANES_AT_ONCE * this.options.workersPerLane
  }

  private async relieve(): Promise<void> {
    while (this.heldBack.size > 0 && !this.isStopped) {
      this.relief = {hasProgressed: false}
      await this.clock.sleep(RELIEF_TICK_MS)
      for (let left = this.relief.hasProgressed ? 1 : RELIEF_WHEN_STUCK; left > 0; left--) {
        const [lane] = this.heldBack
        if (lane && !this.isStopped) this.startNext(lane)
      }
    }
    this.relief = undefined
  }

  private startNext(lane: Lane<Item>): void {
    this.ready.delete(lane)
    this.heldBack.delete(lane)
    const [first] = lane.waiting
    if (first) this.start(lane, ...first)
    if (lane.waiting.size === 0 || lane.running >= this.options.workersPerLane) return
    if (this.isFull) this.heldBack.add(lane)
    else this.offer(lane)
  }

  private start(lane: Lane<Item>, id: string, item: Item): void {
    lane.waiting.delete(id)
    lane.running++
    this.states.set(id, 'running')
    this.options.monitor?.started(item)
    const run = this.options.work(item).then(() => {
      const isWantedAgain = this.states.get(id) === 'again'
      this.runs.delete(run)
      this.states.delete(id)
      lane.running--
      this.options.monitor?.finished(item)
      if (this.relief) this.relief.hasProgressed = true
      this.offer(lane)
      const [longestHeld] = this.heldBack
      if (longestHeld && !this.isFull) this.offer(longestHeld)
      if (isWantedAgain) this.add(item)
      if (this.isIdle) this.options.onIdle?.()
    })
    this.runs.add(run)
  }
}
