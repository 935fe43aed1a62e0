// One scenario under one plan: run the product as a user or a supervisor would, and then judge.
import {existsSync, readFileSync} from 'node:fs'
import {setTimeout as sleep} from 'node:timers/promises'
import * as checks from './checks.js'
import {keepsCap, keepsQuorum} from './disruption-checks.js'
import {creation, deletion, eviction, pool, type Scenario} from './fleet-scenarios.js'
import {latest, ROLES, type Role} from './history.js'
import type {Plan} from './plan.js'
import {type Launch, launchInProcess, launchProcess, launchTrace} from './product.js'
import {patiently} from './rig.js'
import {Saboteur} from './saboteur.js'
import {differences, type Snapshot, snapshotOf} from './snapshot.js'
import type {Tenant} from './tenant.js'
import {upgrade} from './upgrade-scenario.js'
import {World} from './world.js'

const SCENARIOS = {creation, eviction, pool, deletion, upgrade}
const TRACED = ['secrets', 'events']
const POLL_MS = 100
/** How long a fleet must stand still before a single run is repeated. */
const QUIET_MS = 600
const MOST_IDLE_MS = 1500

export interface TrialOptions {
  /** How the tenant's objects end without faults. Without it, this run is to show that. */
  expected?: Promise<Snapshot>
  /** How long the fleet may stand still short of its goal. */
  patienceMs?: number
}

export class Trial {
  readonly violations: string[] = []
  readonly launches: Launch[] = []
  readonly saboteur: Saboteur
  readonly world: World
  private readonly skewFile: string
  private readonly scenario: Scenario
  private readonly marks: {offset: number}[]
  private running?: Launch
  private lastExit?: number | string
  private endedAt = 0

  constructor(
    private readonly tenant: Tenant,
    private readonly plan: Plan,
    private readonly options: TrialOptions = {},
  ) {
    this.scenario = SCENARIOS[plan.scenario](tenant)
    this.marks = ROLES.map((role) => tenant.rig.fleet[role].mark())
    this.world = new World(tenant, plan.changes)
    this.skewFile = tenant.skewClock(0)
    this.saboteur = new Saboteur(plan.faults, {
      restart: (role) => tenant.rig.restart(role as Role),
      kill: async () => {
        this.running?.kill?.()
        return (await this.running?.ended) === 'SIGKILL'
      },
    })
  }

  async run(): Promise<this> {
    const {tenant, scenario, saboteur, world} = this
    await scenario.prepare?.()
    const expected = await this.options.expected
    const recording = tenant.pathOf(`${this.plan.scenario}.trace`)
    const trace = await this.startTrace(recording)
    tenant.handle = (exchange) => world.take(exchange, () => saboteur.take(exchange))
    try {
      await this.drive(expected)
    } finally {
      await this.stopProduct()
      await world.finish()
      await saboteur.finish()
      tenant.handle = (exchange) => exchange.pass()
    }
    if (!expected && this.violations.length === 0) await this.runToRest()
    const writes = await this.catchUp()
    trace.stop()
    await trace.ended

    const {chronicle, id, markers, rig} = tenant
    const output = this.launches.map((launch) => launch.output).join('\n')
    const stored = [...chronicle.lives.values()].filter((life) => latest(life).kind.startsWith('Kubevirt'))
    this.violations.push(
      ...world.violations,
      ...(expected ? differences(expected, snapshotOf(chronicle)) : []),
      ...checks.oneVmPerMachine(chronicle),
      ...checks.oneKeyPairPerCluster(chronicle),
      ...checks.finalizersGoLast(chronicle),
      ...checks.drainComesFirst(chronicle),
      ...keepsQuorum(chronicle),
      ...keepsCap(chronicle, scenario.cap),
      ...checks.timesAreTheServers(stored),
      ...checks.staysInBounds(id, rig.history, writes),
      ...checks.keepsSecrets(checks.secretsOf(chronicle, markers), {
        'the output': output,
        "the trace's output": trace.output,
        'the recording': readFileSync(recording, 'utf8'),
        "the provider's objects": JSON.stringify(stored),
      }),
      ...checks.hasNoBug(`${output}\n${trace.output}`),
    )
    return this
  }

  transcript(): string {
    const {saboteur, world, launches} = this
    return [
      `Requests: ${JSON.stringify(saboteur.traffic)}`,
      ...[...saboteur.log, ...world.log].toSorted(),
      ...launches.map(({output}, at) => `\n--- Launch ${at + 1}\n${output}`),
    ].join('\n')
  }

  /** Resolves once a Secret is on record, so that an empty recording cannot pass for a clean one. */
  private startTrace(recording: string): Promise<Launch> {
    return patiently(async () => {
      const trace = launchTrace(this.tenant.traceKubeconfig, TRACED, recording)
      const hasSecret = () => existsSync(recording) && readFileSync(recording, 'utf8').includes('"Secret"')
      while (!hasSecret()) {
        if ((await Promise.race([trace.ended, sleep(POLL_MS)])) !== undefined) throw new Error(trace.output)
      }
      return trace
    })
  }

  private async drive(expected?: Snapshot) {
    const {steps, isSelfContained} = this.scenario
    if (this.plan.startsFirst && !(await this.keepRunning('watching', () => isWatching(this.running)))) return
    for (const step of steps) {
      const isJudged = expected && step === steps.at(-1)
      const isThere = () =>
        step.isDone() &&
        (!isJudged ||
          (this.world.close() && differences(expected, snapshotOf(this.tenant.chronicle)).length === 0))
      await step.change()
      const isOnItsWord = isSelfContained && this.plan.mode !== 'watch'
      const isReached = isOnItsWord ? () => this.lastExit === 0 : isThere
      // An eviction ends as it began, so a chronicle that lags on one cluster can show the goal too soon.
      do {
        if (!(await this.keepRunning('its goal', isReached))) return
        if (isJudged) await this.catchUp()
      } while (!isReached())
    }
  }

  /** Starts the product again whenever it has ended short of the goal. */
  private async keepRunning(goal: string, isReached: () => boolean): Promise<boolean> {
    const {chronicle} = this.tenant
    const {patienceMs = 90_000} = this.options
    const startedAt = performance.now()
    for (; !isReached(); await sleep(POLL_MS)) {
      const now = performance.now()
      const stillMs = now - Math.max(startedAt, chronicle.changedAt)
      if (stillMs > patienceMs || now - startedAt > 5 * patienceMs) {
        this.violations.push(`It never came to ${goal}`)
        return false
      }
      const isWorthIt =
        chronicle.changedAt > this.endedAt ? stillMs > QUIET_MS : now - this.endedAt > MOST_IDLE_MS
      const isRestarting = this.tenant.rig.restartMarks % 2 === 1
      if (
        !this.running &&
        !isRestarting &&
        (this.launches.length === 0 || this.lastExit === 'SIGKILL' || isWorthIt)
      )
        this.launch()
    }
    return true
  }

  private launch(plan = this.plan): Launch {
    const args = [...this.scenario.args(plan), '-v', '-o', plan.format]
    const launch = plan.isProcess ? launchProcess(args, this.skewFile) : launchInProcess(args)
    this.launches.push(launch)
    this.running = launch
    void launch.ended.then((exit) => {
      if (this.running !== launch) return
      if (isWatching(launch) && exit !== 'SIGKILL')
        this.violations.push(`--watch ended by itself, with ${exit}`)
      this.running = undefined
      this.lastExit = exit
      this.endedAt = performance.now()
    })
    return launch
  }

  private async stopProduct() {
    const {running} = this
    this.running = undefined
    if (!running) return
    running.stop()
    const patience = new AbortController()
    const overdue = sleep(30_000, 'overdue', patience).catch(() => {})
    if ((await Promise.race([running.ended, overdue])) === 'overdue') {
      this.violations.push('It did not stop on SIGINT')
      running.kill?.()
    }
    patience.abort()
  }

  /** The yardstick is a state in which a further run finds nothing to write. */
  private async runToRest() {
    const {chronicle} = this.tenant
    const once = {...this.plan, mode: 'once'} as const
    for (let before = -1; before !== chronicle.changedAt || !this.isAtRest(); await sleep(QUIET_MS)) {
      before = chronicle.changedAt
      await this.launch(once).ended
      await this.catchUp()
    }
  }

  /** Once its cluster is gone, a run is told so, with exit 2. */
  private isAtRest() {
    return this.lastExit === (this.plan.scenario === 'deletion' ? 2 : 0)
  }

  /** Gives the product's writes, once the chronicle holds what came of them. */
  private async catchUp() {
    const {rig, id} = this.tenant
    const audited = ROLES.map(async (role, at) =>
      (await rig.fleet[role].audit.writes(this.marks[at], id)).map((write) => ({...write, role})),
    )
    const writes = (await Promise.all(audited)).flat()
    await patiently(async () => {
      if (!(await rig.history.isCurrent(id, writes))) throw new Error(`The objects of ${id} keep changing.`)
    })
    return writes
  }
}

function isWatching(launch: Launch | undefined): boolean {
  return /^watching$/m.test(launch?.output ?? '')
}
