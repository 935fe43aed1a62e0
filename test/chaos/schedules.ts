// The real observers, planners and reports, interleaved with the rest of the world at every single write.
import {refId} from '../../src/model/action.js'
import {kubevirtCluster, kubevirtMachine, machineNode, machinePool} from '../../src/reconcilers/index.js'
import {NOW} from '../unit/reconcilers/world.js'
import {Dice} from './dice.js'
import {MemoryFleet, type Story} from './memory-fleet.js'

export const PLANNERS = [kubevirtCluster, kubevirtMachine, machineNode, machinePool]

const KINDS = [
  ...['Cluster', 'Machine', 'KubevirtCluster', 'Secret', 'ConfigMap'].map((kind) => `management ${kind}`),
  ...['Namespace', 'Service', 'VirtualMachine', 'VirtualMachineInstance', 'Secret'].map(
    (kind) => `infra ${kind}`,
  ),
  ...['Node', 'Pod'].map((kind) => `workload ${kind}`),
]
const POOL_STORIES = [[[1]], [[1, 2], [2]], [[1, 2], [2, 3], [3]], [[1], [2], []]]
const MOST_CALM_ROUNDS = 100

export const newTally = () => ({writes: 0, blind: 0, refused: 0, 'lost reply': 0, outdated: 0})
type Tally = ReturnType<typeof newTally>

/** One reconciler, between its reads and its writes. */
class Worker {
  private pending: any[] = []
  /** Objects as this plan's own writes left them. */
  private readonly written = new Map<string, unknown>()

  constructor(
    private readonly reconciler: any,
    private readonly fleet: MemoryFleet,
    private readonly tally: Tally,
  ) {}

  /** Makes a plan, or sends its next write. With dice, either can go wrong. Says whether there was work. */
  async step(dice?: Dice): Promise<boolean> {
    const action = this.pending.shift()
    if (!action) return this.plan(dice)
    const id = refId(action)
    const mishap = dice?.oneIn(6) ? dice.pick(['refused', 'lost reply'] as const) : undefined
    const isStored = mishap !== 'refused' && this.fleet.write(action, this.written.get(id) ?? action.seen)
    this.written.set(id, this.fleet.world.objects.get(id)?.object)
    this.tally[mishap ?? (isStored ? 'writes' : 'outdated')]++
    // Whatever went wrong, the rest of the plan is lost, just as when the process dies.
    if (mishap || !isStored) this.pending = []
    return true
  }

  private async plan(dice?: Dice): Promise<boolean> {
    const {reconciler, fleet} = this
    const {world} = fleet
    if (!world.find(reconciler.resource)) return false
    if (dice?.oneIn(3)) world.blind.set(dice.pick(KINDS), dice.pick(['forbidden', 'unreachable']))
    if (dice?.oneIn(6)) world.bootstrap = {is: dice.pick(['unfinished', 'unverifiable']), message: 'Not yet.'}
    const plan = await world.plan(reconciler)
    if (world.reads.some(({seen}) => seen.is === 'unknown')) this.tally.blind++
    world.blind.clear()
    world.bootstrap = {is: 'finished'}
    const status = plan.actions.length === 0 && reconciler.report(plan.facts, plan, [], NOW)
    this.pending = status ? [status] : [...plan.actions]
    this.written.clear()
    return this.pending.length > 0
  }
}

async function play(story: Story, planners: readonly unknown[], tally: Tally, dice?: Dice) {
  const fleet = new MemoryFleet(story)
  const workers = planners.map((planner) => new Worker(planner, fleet, tally))
  // A deletion is always possible, so it is offered seldom, or it would always come early.
  for (let steps = dice?.between(0, 250) ?? 0; dice && steps > 0; steps--) {
    const moves = dice.oneIn(3) ? fleet.moves(dice.oneIn(25)) : []
    await (moves.length > 0 ? dice.pick(moves)() : dice.pick([...workers, workers[1]!]).step(dice))
  }
  for (let round = 0; round < MOST_CALM_ROUNDS; round++) {
    let isBusy = false
    for (const worker of workers) for (let left = 10; left > 0 && (await worker.step()); left--) isBusy = true
    const [move] = fleet.moves(!isBusy)
    if (!move && !isBusy) return fleet
    move?.()
  }
  fleet.violations.push('It never came to rest')
  return fleet
}

/** Runs the schedule of each seed, and gives the first that breaks a rule or ends unlike its story without faults. */
export async function runSchedules(seeds: Iterable<number>, planners: readonly unknown[] = PLANNERS) {
  const tally = newTally()
  const endings = new Map<string, Record<string, string>>()
  for (const seed of seeds) {
    const dice = new Dice(`schedule ${seed}`)
    const story = {evicts: dice.oneIn(2), pools: dice.pick(POOL_STORIES), deletes: dice.oneIn(2)}
    const storyId = JSON.stringify(story)
    const expected = endings.get(storyId) ?? (await play(story, PLANNERS, newTally())).state()
    endings.set(storyId, expected)

    const fleet = await play(story, planners, tally, dice)
    const actual = fleet.state()
    const violations = [
      ...fleet.violations,
      ...Object.keys({...expected, ...actual})
        .filter((id) => expected[id] !== actual[id])
        .map((id) => `${id} ends as ${actual[id]}, not as ${expected[id]}`),
    ]
    if (violations.length > 0) return {tally, failure: {seed, violations}}
  }
  return {tally}
}
