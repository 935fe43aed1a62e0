/** With as many items running as fill this many lanes, more would only wait for the same servers, and take memory. */
const FULL_LANES_AT_ONCE = 4

/** `prompt` answers a change. `routine` is one of the many in a first sync or a poll. */
export type Urgency = 'prompt' | 'routine'

interface Lane<Item> {
  readonly waiting: Record<Urgency, Map<string, Item>>
  readonly running: Record<Urgency, number>
}

export interface Turn<Item> {
  readonly id: string
  readonly item: Item
  end(): void
}

/**
 * Decides which waiting item runs next. Prompt ones go first, and each lane may always run one of them.
 * Routine ones go lane by lane, so that few clusters are in the works at a time and each is soon done.
 */
export class Lanes<Item> {
  private readonly lanes = new Map<string, Lane<Item>>()
  private readonly laneOfRoutine = new Map<string, Lane<Item>>()
  private running = 0
  private extraRoom = 0

  constructor(private readonly workersPerLane: number) {}

  /** Something waits only because enough runs already. */
  get isHoldingBack(): boolean {
    return (
      this.isFull && this.first(({waiting}) => waiting.prompt.size + waiting.routine.size > 0) !== undefined
    )
  }

  add(name: string, id: string, item: Item, urgency: Urgency): void {
    const lane = this.lanes.get(name) ?? {
      waiting: {prompt: new Map(), routine: new Map()},
      running: {prompt: 0, routine: 0},
    }
    this.lanes.set(name, lane)
    lane.waiting[urgency].set(id, item)
    if (urgency === 'routine') this.laneOfRoutine.set(id, lane)
  }

  /** Makes a waiting item prompt, if it is not. */
  hasten(id: string, item: Item): void {
    const waiting = this.laneOfRoutine.get(id)?.waiting
    if (waiting?.routine.delete(id)) waiting.prompt.set(id, item)
    this.laneOfRoutine.delete(id)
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
    const routine = isFull ? undefined : this.first(({waiting}) => waiting.routine.size > 0)
    return routine && this.take(...routine, 'routine')
  }

  private get isFull(): boolean {
    return this.running >= FULL_LANES_AT_ONCE * this.workersPerLane + this.extraRoom
  }

  /** Among the lanes with a worker free. */
  private first(isMeant: (lane: Lane<Item>) => boolean): [string, Lane<Item>] | undefined {
    for (const [name, lane] of this.lanes)
      if (lane.running.prompt + lane.running.routine < this.workersPerLane && isMeant(lane))
        return [name, lane]
    return undefined
  }

  private take(name: string, {waiting, running}: Lane<Item>, urgency: Urgency): Turn<Item> | undefined {
    const [first] = waiting[urgency]
    if (!first) return undefined
    const [id, item] = first
    waiting[urgency].delete(id)
    this.laneOfRoutine.delete(id)
    running[urgency]++
    this.running++
    const end = (): void => {
      running[urgency]--
      this.running--
      if (running.prompt + running.routine + waiting.prompt.size + waiting.routine.size === 0)
        this.lanes.delete(name)
      if (this.lanes.size === 0) this.extraRoom = 0
    }
    return {id, item, end}
  }
}
