/** With as many items running as fill this many lanes, more would only wait for the same servers, and take memory. */
const FULL_LANES_AT_ONCE = 4

/** `prompt` answers a change. `routine` is one of the many in a first sync or a poll. `deferred` has only to report. */
export type Urgency = 'prompt' | 'routine' | 'deferred'

interface Lane<Item> {
  readonly waiting: Record<Urgency, Map<string, Item>>
  readonly running: Record<Urgency, number>
}

const hasWaiting = ({waiting}: Lane<unknown>): boolean =>
  waiting.prompt.size + waiting.routine.size + waiting.deferred.size > 0

const runningIn = ({running}: Lane<unknown>): number => running.prompt + running.routine + running.deferred

export interface Turn<Item> {
  readonly id: string
  readonly item: Item
  end(): void
}

/**
 * Decides which waiting item runs next. Prompt ones go first, and each lane may always run one of them.
 * Routine ones go lane by lane, so that few clusters are in the works at a time and each is soon done.
 * Deferred ones get the workers that no other can use.
 */
export class Lanes<Item> {
  private readonly lanes = new Map<string, Lane<Item>>()
  private readonly laneOfUnhurried = new Map<string, Lane<Item>>()
  private running = 0
  private extraRoom = 0

  constructor(private readonly workersPerLane: number) {}

  /** Something waits only because enough runs already. */
  get isHoldingBack(): boolean {
    return this.isFull && this.first(hasWaiting) !== undefined
  }

  add(name: string, id: string, item: Item, urgency: Urgency): void {
    const lane = this.lanes.get(name) ?? {
      waiting: {prompt: new Map(), routine: new Map(), deferred: new Map()},
      running: {prompt: 0, routine: 0, deferred: 0},
    }
    this.lanes.set(name, lane)
    lane.waiting[urgency].set(id, item)
    if (urgency !== 'prompt') this.laneOfUnhurried.set(id, lane)
  }

  /** Makes a waiting item prompt, if it is not. */
  hasten(id: string, item: Item): void {
    const waiting = this.laneOfUnhurried.get(id)?.waiting
    if (waiting?.routine.delete(id) || waiting?.deferred.delete(id)) waiting.prompt.set(id, item)
    this.laneOfUnhurried.delete(id)
  }

  /** Lets more run at once, until nothing is left to do. */
  widen(by: number): void {
    this.extraRoom += by
  }

  next(): Turn<Item> | undefined {
    const {isFull} = this
    const prompt = this.first(
      ({waiting, running}) => waiting.prompt.size > 0 && !(isFull && running.prompt > 0),
    )
    if (prompt) return this.take(...prompt, 'prompt')
    if (isFull) return undefined
    for (const urgency of ['routine', 'deferred'] as const) {
      const found = this.first(({waiting}) => waiting[urgency].size > 0)
      if (found) return this.take(...found, urgency)
    }
    return undefined
  }

  private get isFull(): boolean {
    return this.running >= FULL_LANES_AT_ONCE * this.workersPerLane + this.extraRoom
  }

  /** Among the lanes with a worker free. */
  private first(isMeant: (lane: Lane<Item>) => boolean): [string, Lane<Item>] | undefined {
    for (const [name, lane] of this.lanes)
      if (runningIn(lane) < this.workersPerLane && isMeant(lane)) return [name, lane]
    return undefined
  }

  private take(name: string, lane: Lane<Item>, urgency: Urgency): Turn<Item> | undefined {
    const {waiting, running} = lane
    const [first] = waiting[urgency]
    if (!first) return undefined
    const [id, item] = first
    waiting[urgency].delete(id)
    this.laneOfUnhurried.delete(id)
    running[urgency]++
    this.running++
    const end = (): void => {
      running[urgency]--
      this.running--
      if (runningIn(lane) === 0 && !hasWaiting(lane)) this.lanes.delete(name)
      if (this.lanes.size === 0) this.extraRoom = 0
    }
    return {id, item, end}
  }
}
