// Many seeds on one rig, several at once so that their waits overlap.
import {
  calmPlan,
  type Design,
  designOf,
  type FaultKind,
  type Plan,
  planOf,
  SCENARIOS,
  tenantOf,
} from './plan.js'
import type {Rig} from './rig.js'
import {type Snapshot, snapshotOf} from './snapshot.js'
import {Tenant} from './tenant.js'
import {Trial} from './trial.js'

export interface SeedResult {
  seed: number
  plan: Plan
  violations: string[]
  fired: FaultKind[]
  launches: number
  /** A server was restarted while it ran, at its own wish or another seed's. */
  metRestart: boolean
  ms: number
  /** The faults as they struck, and all that the product printed. */
  transcript(): string
}

async function runCalmly(tenant: Tenant, scenario: Plan['scenario'], expected?: Promise<Snapshot>) {
  const {violations, launches} = await new Trial(tenant, calmPlan(scenario), {expected}).run()
  if (violations.length > 0)
    throw new Error(
      [`Without any fault, ${scenario} failed.`, ...violations, launches.at(-1)?.output].join('\n'),
    )
  return snapshotOf(tenant.chronicle)
}

export class Campaign {
  private readonly baselines = new Map<Design, Promise<Snapshot>[]>()
  private readonly closings: Promise<unknown>[] = []

  constructor(private readonly rig: Rig) {}

  /** How each scenario ends without faults. */
  baseline(design: Design): Promise<Snapshot>[] {
    let snapshots = this.baselines.get(design)
    if (snapshots) return snapshots
    const opening = Tenant.open(this.rig, design)
    let previous: Promise<unknown> = opening
    snapshots = SCENARIOS.map(
      (scenario) => (previous = previous.then(async () => runCalmly(await opening, scenario))),
    )
    this.closings.push(previous.then(async () => (await opening).close()))
    this.baselines.set(design, snapshots)
    return snapshots
  }

  async run(seeds: readonly number[], atOnce: number, onResult: (result: SeedResult) => void): Promise<void> {
    const groups = [...new Set(seeds.map(tenantOf))].map((tenant) =>
      seeds.filter((seed) => tenantOf(seed) === tenant),
    )
    // First, so that no restart meets a run that is to have no faults.
    await Promise.all(groups.flatMap(([seed]) => this.baseline(designOf(tenantOf(seed!)))))
    const lane = async () => {
      for (let group = groups.shift(); group; group = groups.shift()) await this.runTenant(group, onResult)
    }
    await Promise.all([...Array.from({length: atOnce}, lane), ...this.closings])
  }

  /** A scenario whose seed is not asked for runs without faults, so each seed starts from the same state. */
  private async runTenant(seeds: number[], onResult: (result: SeedResult) => void): Promise<void> {
    const design = designOf(tenantOf(seeds[0]!))
    const tenant = await Tenant.open(this.rig, design)
    for (const [at, scenario] of SCENARIOS.entries()) {
      const expected = this.baseline(design)[at]
      if (seeds.length === 0) break
      if (planOf(seeds[0]!).scenario !== scenario) {
        await runCalmly(tenant, scenario, expected)
        continue
      }
      const result = await this.runSeed(tenant, seeds.shift()!, expected)
      onResult(result)
      if (result.violations.length > 0) break
    }
    await tenant.close()
    if (seeds.length > 0) await this.runTenant(seeds, onResult)
  }

  private async runSeed(tenant: Tenant, seed: number, expected?: Promise<Snapshot>): Promise<SeedResult> {
    const plan = planOf(seed)
    const startedAt = performance.now()
    const {restartMarks} = this.rig
    const trial = new Trial(tenant, plan, {expected})
    await trial.run().catch((error) => trial.violations.push(`The harness failed: ${error.stack}`))
    const {violations, saboteur, launches} = trial
    return {
      ...{seed, plan, violations, fired: saboteur.fired, launches: launches.length},
      metRestart: restartMarks % 2 === 1 || restartMarks !== this.rig.restartMarks,
      ms: performance.now() - startedAt,
      transcript: () =>
        [
          `Requests: ${JSON.stringify(saboteur.traffic)}`,
          ...saboteur.log.toSorted(),
          ...launches.map(({output}, at) => `\n--- Launch ${at + 1}\n${output}`),
        ].join('\n'),
    }
  }
}
