// Many seeds on one rig, several at once so that their waits overlap.
import {
  type ChangeKind,
  calmPlan,
  type Design,
  designOf,
  type FaultKind,
  type Plan,
  planOf,
  SCENARIOS,
  tenantOf,
  upgradesCrds,
} from './plan.js'
import type {Rig} from './rig.js'
import {type Snapshot, snapshotOf} from './snapshot.js'
import {Tenant} from './tenant.js'
import {Trial} from './trial.js'

export interface SeedResult {
  seed: number
  plan: Plan
  violations: string[]
  fired: (FaultKind | ChangeKind)[]
  launches: number
  /** A server was restarted while it ran, at its own wish or another seed's. */
  metRestart: boolean
  ms: number
  /** The faults and changes as they struck, and all that the product printed. */
  transcript(): string
}

class CalmFailure extends Error {
  constructor(
    scenario: string,
    readonly trial: Trial,
  ) {
    super(`Even without any fault, ${scenario} failed:`)
  }
}

async function runCalmly(tenant: Tenant, scenario: Plan['scenario'], expected?: Promise<Snapshot>) {
  const trial = await new Trial(tenant, calmPlan(scenario), {expected}).run()
  if (trial.violations.length > 0) throw new CalmFailure(scenario, trial)
  return snapshotOf(tenant.chronicle)
}

export class Campaign {
  private readonly baselines = new Map<Design, {tenant: Promise<Tenant>; snapshots: Promise<Snapshot>[]}>()

  constructor(private readonly rig: Rig) {}

  async run(seeds: readonly number[], atOnce: number, onResult: (result: SeedResult) => void): Promise<void> {
    // First, so that no restart or upgrade meets a run that is to have no faults.
    await Promise.allSettled(
      seeds.map((seed) => this.baseline(designOf(tenantOf(seed)), planOf(seed).scenario)),
    )
    for (const {tenant} of this.baselines.values()) await (await tenant).close()
    for (const seed of seeds.filter(upgradesCrds)) {
      await this.rig.installProvider('capk-old')
      await this.runTenant([seed], onResult)
      await this.rig.installProvider('capk')
    }
    const together = seeds.filter((seed) => !upgradesCrds(seed))
    const groups = [...new Set(together.map(tenantOf))].map((tenant) =>
      together.filter((seed) => tenantOf(seed) === tenant),
    )
    const lane = async () => {
      for (let group = groups.shift(); group; group = groups.shift()) await this.runTenant(group, onResult)
    }
    await Promise.all(Array.from({length: atOnce}, lane))
  }

  /** How a scenario ends without faults. */
  private baseline(design: Design, scenario: Plan['scenario']): Promise<Snapshot> {
    const baseline = this.baselines.get(design) ?? {tenant: Tenant.open(this.rig, design), snapshots: []}
    this.baselines.set(design, baseline)
    const {tenant, snapshots} = baseline
    const at = SCENARIOS.indexOf(scenario)
    for (const next of SCENARIOS.slice(snapshots.length, at + 1))
      snapshots.push(Promise.all([tenant, snapshots.at(-1)]).then(([opened]) => runCalmly(opened, next)))
    return snapshots[at]!
  }

  /** A scenario whose seed is not asked for runs without faults, so each seed starts from the same state. */
  private async runTenant(seeds: number[], onResult: (result: SeedResult) => void): Promise<void> {
    const tenant = await Tenant.open(this.rig, designOf(tenantOf(seeds[0]!)))
    for (let done = 0, isSound = true; isSound && seeds.length > 0; ) {
      const seed = seeds.shift()!
      const at = SCENARIOS.indexOf(planOf(seed).scenario)
      const result = await this.runSeed(tenant, seed, SCENARIOS.slice(done, at))
      onResult(result)
      done = at + 1
      isSound = result.violations.length === 0
    }
    await tenant.close()
    if (seeds.length > 0) await this.runTenant(seeds, onResult)
  }

  private async runSeed(tenant: Tenant, seed: number, prelude: Plan['scenario'][]): Promise<SeedResult> {
    const plan = planOf(seed)
    const startedAt = performance.now()
    const {restartMarks} = this.rig
    const failures: string[] = []
    let trial: Trial | undefined
    try {
      const expected = this.baseline(tenant.design, plan.scenario)
      await expected
      for (const scenario of prelude)
        await runCalmly(tenant, scenario, this.baseline(tenant.design, scenario))
      trial = new Trial(tenant, plan, {expected})
      await trial.run()
    } catch (error) {
      failures.push(
        error instanceof CalmFailure ? error.message : `The harness failed: ${(error as Error).stack}`,
      )
      if (error instanceof CalmFailure) trial = error.trial
    }
    return {
      ...{seed, plan, violations: [...failures, ...(trial?.violations ?? [])]},
      fired: trial ? [...trial.saboteur.fired, ...trial.world.fired] : [],
      launches: trial?.launches.length ?? 0,
      metRestart: restartMarks % 2 === 1 || restartMarks !== this.rig.restartMarks,
      ms: performance.now() - startedAt,
      transcript: () => trial?.transcript() ?? '',
    }
  }
}
