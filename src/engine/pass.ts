import {type Clock, systemClock} from '../kube/clock.js'
import {type Action, type Outcome, refId} from '../model/action.js'
import {MANAGEMENT} from '../model/cluster-ref.js'
import {explain, sentence} from '../model/failure.js'
import type {KubeObject} from '../model/object.js'
import {cannotSee, failed, type Next, settled, waiting} from '../model/plan.js'
import {maskText} from '../model/secret-text.js'
import type {Executor} from './executor.js'
import {Barred} from './guard.js'
import type {PassView} from './pass-view.js'
import type {Job} from './reconciler.js'

/** Rounds that achieve nothing new. Past this many, something undoes our writes as fast as we make them. */
const MOST_IDLE_ROUNDS = 16
const BLOCKED_RECHECK_MS = 5000

export interface Write {
  readonly action: Action
  /** In a dry run: it follows from earlier writes that were only planned. */
  readonly isProjected: boolean
}

/** A plan's `Next`, after what became of its actions. `barred` is a refusal of the whole reconciler. */
export type Verdict = Omit<Next, 'is'> & {
  readonly is: Next['is'] | 'refused' | 'barred' | 'gone'
  readonly isPending?: boolean
}

export interface PassResult {
  readonly job: Job
  readonly verdict: Verdict
  readonly writes: readonly Write[]
}

function actionId(action: Action): string {
  return `${action.verb} ${refId(action)} ${action.why}`
}

function verdictOf(next: Next, undone: readonly Outcome[]): Verdict {
  const worst = (['failed', 'refused', 'blocked'] as const).flatMap((is) =>
    undone.filter((outcome) => outcome.is === is),
  )[0]
  if (!worst || !('reason' in worst)) return next
  const {is, reason, action: on} = worst
  const message = sentence(worst.message)
  if (is !== 'blocked') return {is, reason, message, on, recheckMs: worst.recheckMs, isFinal: worst.isFinal}
  return waiting(reason, message, {on, recheckMs: next.recheckMs ?? BLOCKED_RECHECK_MS})
}

/** Drives one object as far as it can go now: observe, plan and act until a plan has nothing left to do, then report. */
export class Pass {
  private readonly writes: Write[] = []
  private readonly done = new Set<string>()
  private readonly asked = new Set<string>()
  /** Actions that were tried and show no effect. They are not tried twice in a pass. */
  private readonly undone = new Map<string, Outcome>()

  constructor(
    private readonly job: Job,
    private readonly view: PassView,
    private readonly executor: Executor,
    private readonly giveWay: () => Promise<void>,
    private readonly clock: Clock = systemClock,
  ) {}

  /** Never throws: one broken object must not stop the others. */
  async run(): Promise<PassResult> {
    const verdict = await this.converge()
    // Facts stay unmasked, since writes are made from them. What a plan quotes of them is masked here.
    return {job: this.job, verdict: {...verdict, message: maskText(verdict.message)}, writes: this.writes}
  }

  private async converge(): Promise<Verdict> {
    try {
      for (let idleRounds = 0; idleRounds < MOST_IDLE_ROUNDS; ) {
        const achieved = this.done.size
        const verdict = await this.round()
        if (verdict) return verdict
        if (this.done.size === achieved) idleRounds++
      }
      const message =
        'Its objects change as fast as they are written. Look for another writer with `kubectl capk trace`.'
      return failed('NotConverging', message)
    } catch (error) {
      return error instanceof Barred ? error.standing : failed('Error', explain(error))
    }
  }

  /** Gives no verdict where the facts have changed, or more of them are needed. */
  private async round(): Promise<Verdict | undefined> {
    const {reconciler, key} = this.job
    const subject = await this.view.get(MANAGEMENT, reconciler.resource, key)
    if (subject.is === 'unknown') return cannotSee('management', subject)
    if (subject.is === 'absent') return {...settled('Deleted', 'It is gone.'), is: 'gone'}

    const facts = await reconciler.observe(this.view, subject.value, this.asked)
    const plan = reconciler.plan(facts, this.clock.now())
    if (plan.needs && !this.asked.has(plan.needs)) {
      this.asked.add(plan.needs)
      return undefined
    }

    // To start over would leave marks behind that hold up others, since the step after them is not tried twice.
    const withdrawn = [...this.undone.values()].find((outcome) => 'reason' in outcome && outcome.isWithdrawn)
    for (const action of plan.actions)
      if (withdrawn && action.disruption) this.undone.set(actionId(action), {...withdrawn, action})

    const undone = plan.actions.flatMap((action) => this.undone.get(actionId(action)) ?? [])
    const hasFailed = undone.some(({is}) => is === 'failed')
    const untried = hasFailed ? [] : plan.actions.filter((action) => !this.undone.has(actionId(action)))
    if (untried.length > 0) {
      const subjectRef = {cluster: MANAGEMENT, resource: reconciler.resource, key}
      if (this.view.vouchesFor(untried, subjectRef))
        await this.execute(subject.value, untried, plan.canReportLater)
      return undefined
    }

    const lacksRight = undone.some((outcome) => outcome.is === 'failed' && outcome.reason === 'Forbidden')
    const status = lacksRight ? undefined : reconciler.report(facts, plan, undone, this.clock.now())
    const reported = status ? await this.execute(subject.value, [status]) : []
    return reported && verdictOf(plan.next, [...undone, ...reported])
  }

  private async execute(
    subject: KubeObject,
    actions: readonly Action[],
    canReportLater = false,
  ): Promise<readonly Outcome[] | undefined> {
    const {job, view} = this
    const isProjected = view.hasReadProjection
    const giveWay = canReportLater ? this.giveWay : undefined
    const isCurrent = await this.executor.execute({job, subject, view, actions, giveWay}, (outcome) => {
      const {action} = outcome
      if (outcome.is === 'done') {
        this.done.add(actionId(action))
        this.writes.push({action, isProjected})
        // KubeVirt has only accepted it, so the next plan may well ask again.
        if (action.verb === 'restart') this.undone.set(actionId(action), outcome)
      } else {
        this.undone.set(actionId(action), outcome)
      }
    })
    return isCurrent ? actions.flatMap((action) => this.undone.get(actionId(action)) ?? []) : undefined
  }
}
