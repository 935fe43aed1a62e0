import {systemClock} from '../kube/clock.js'
import {isApiError, NotServed} from '../kube/errors.js'
import {ConfigMaps} from '../model/core.js'
import {Failure} from '../model/failure.js'
import {CRD, groupKindOf, inStages} from '../model/group-kind.js'
import type {Resource} from '../model/resource.js'
import {takeOver} from './adoption.js'
import {PROVIDER_RECORD} from './clusterctl.js'
import {concurrently} from './concurrency.js'
import type {Context} from './context.js'
import {awaitEstablished} from './establishing.js'
import type {Inventory} from './inventory.js'
import {isWebhookConfiguration, type Removal, remove} from './pruning.js'
import {refusalText} from './refusals.js'
import {refusal, rehearse} from './rehearsal.js'
import {serverSideApply} from './requests.js'
import {RunLock} from './run-lock.js'
import {isChange, isStopper, type Step} from './step.js'
import {asRefusal} from './survey.js'
import {contextOf, namespaceIdentity, type Verdict} from './verdict.js'

/** A server's own caches learn of a new CRD, role or deleted webhook a moment after the write. */
const CATCH_UP_PAUSES_MS = [50, 100, 200, 400, 800, 1500, 3000]

function expected(error: unknown, {signal}: Context): Failure {
  if (error instanceof Failure && !signal.aborted) return error
  throw error
}

/** Carries out a verdict that has passed, in an order that lets the next run finish from any point. */
export class Execution {
  /** What has been done or has failed, by identity. The rest was not attempted. */
  readonly steps = new Map<string, Step>()
  readonly removals: Removal[] = []
  readonly problems: string[] = []

  private readonly lock: RunLock

  constructor(
    private readonly context: Context,
    private readonly verdict: Verdict,
    inventory: Inventory,
    private readonly formerSets: readonly Inventory[],
  ) {
    this.lock = new RunLock(context, inventory)
  }

  get hasFailed(): boolean {
    return this.problems.length > 0 || [...this.steps.values(), ...this.removals].some(isStopper)
  }

  /** Throws `Overtaken` if another run has written since the verdict. */
  async run(): Promise<void> {
    const {steps, removals, after, hasWrites} = this.verdict
    const doomed = removals.filter((removal) => isChange(removal) || removal.isLeaving)
    const webhooks = doomed.filter(({object}) => isWebhookConfiguration(object))
    const homeIdentity = namespaceIdentity(this.context.set.inventory.namespace)
    const home = steps.filter(({target, live}) => target.identity === homeIdentity && !live)
    // clusterctl's record must not tell of a version before that is installed.
    const records = steps.filter(({target}) => groupKindOf(target.object) === PROVIDER_RECORD)
    const others = steps.filter((step) => !home.includes(step) && !records.includes(step))
    const phases = [
      () => this.applyStage(home),
      () => hasWrites && this.begin(webhooks),
      ...[...inStages(others, ({target}) => target.object), records].map(
        (stage) => () => this.applyStage(stage),
      ),
      ...inStages(
        doomed.filter((removal) => !webhooks.includes(removal)),
        ({object}) => object,
      )
        .reverse()
        .map((stage) => () => this.prune(stage)),
      () => hasWrites && this.record(() => this.lock.release(after)),
    ]
    try {
      for (const phase of phases) {
        await phase()
        if (this.hasFailed) return
      }
    } finally {
      await this.lock.abandon()
    }
  }

  /** Takes the lock and prunes the dropped webhooks, in the other order if one of them stands in the lock's way. */
  private async begin(webhooks: readonly Removal[]): Promise<void> {
    const {during, droppedWebhooks} = this.verdict
    let pending = webhooks
    await this.record(async () => {
      try {
        await this.lock.acquire(during)
      } catch (error) {
        if (droppedWebhooks.culprit(error, ConfigMaps)) await this.prune(pending)
        pending = []
        throw error
      }
    })
    if (this.hasFailed) return
    await this.prune(pending)
    // The inventory now has their places and ids. One that may not be deleted is empty soon, and does no harm.
    await Promise.all(this.formerSets.map((former) => former.delete().catch(asRefusal)))
  }

  private async applyStage(planned: readonly Step[]): Promise<void> {
    const {context} = this
    const verified = await concurrently(
      planned,
      ({target}) => target.object,
      async (step) =>
        step.unverified
          ? this.attempt(step, () => rehearse(contextOf(context, step.target), step.target, step.live))
          : step,
    )
    if (verified.some(isStopper)) {
      this.note(verified.filter(isStopper))
      return
    }
    const written = await concurrently(
      verified,
      ({target}) => target.object,
      async (step) => {
        const done = isChange(step) ? await this.attempt(step, () => this.write(step)) : step
        this.note([done])
        context.progress(`Applying: ${this.steps.size} of ${this.verdict.steps.length}`)
        return done
      },
    )
    if (written.some(isStopper)) return
    const definitions = written.filter(({target}) => groupKindOf(target.object) === CRD)
    this.note(await awaitEstablished(context, definitions))
  }

  private async write(step: Step): Promise<Step> {
    const {target, live} = step
    const context = contextOf(this.context, target)
    await this.lock.confirm()
    const options = {
      dryRun: false,
      force: context.forceConflicts || step.force === true,
      uid: live?.metadata.uid,
      wantsMetadataOnly: !context.followsObjects && !context.adopt,
    }
    if (live && context.adopt) await takeOver(context, target, live)
    let result = await serverSideApply(context, target, options)
    // An object without managed fields gets an entry for its old ones only now.
    if (context.adopt && (await takeOver(context, target, result)))
      result = await serverSideApply(context, target, options)
    if (!options.wantsMetadataOnly) return {...step, live: result}
    // A CRD's status says whether it is established, and no apply changes that.
    return groupKindOf(result) === CRD ? {...step, live: {...result, status: live?.status}} : step
  }

  private async attempt(step: Step, work: () => Promise<Step>): Promise<Step> {
    const {target, live, unverified} = step
    const mayLag = (error: unknown): boolean =>
      error instanceof NotServed ||
      isApiError(error, 'unknown-path') ||
      (unverified === true && isApiError(error, 'not-found', 'forbidden')) ||
      (unverified === true &&
        target.definition !== undefined &&
        target.readable !== undefined &&
        isApiError(error, 'invalid', 'server'))
    try {
      return await this.patiently(target.resource, work, mayLag)
    } catch (error) {
      return {target, live, ...refusal(this.context, target, expected(error, this.context), live)}
    }
  }

  private async prune(removals: readonly Removal[]): Promise<void> {
    if (removals.length > 0) this.context.progress('Pruning')
    const attempt = (removal: Removal): Promise<Removal> =>
      this.patiently(removal.resource, async () => {
        await this.lock.confirm()
        return remove(this.context, {...removal, unverified: false})
      }).catch((error): Removal => {
        const cause = refusalText(expected(error, this.context), removal.object)
        return {...removal, outcome: 'failed', message: `It cannot be pruned. ${cause}`}
      })
    for (const removal of await concurrently(removals, ({object}) => object, attempt))
      this.removals.push(removal)
  }

  private async record(write: () => Promise<void>): Promise<void> {
    try {
      await this.patiently(ConfigMaps, write)
    } catch (error) {
      this.problems.push(expected(error, this.context).message)
    }
  }

  private async patiently<T>(
    resource: Resource,
    work: () => Promise<T>,
    mayLag?: (error: unknown) => boolean,
  ): Promise<T> {
    for (const pauseMs of CATCH_UP_PAUSES_MS) {
      try {
        return await work()
      } catch (error) {
        if (!mayLag?.(error) && !this.verdict.droppedWebhooks.culprit(error, resource)) throw error
        await systemClock.sleep(pauseMs, this.context.signal)
      }
    }
    return work()
  }

  private note(steps: readonly Step[]): void {
    for (const step of steps) this.steps.set(step.target.identity, step)
  }
}
