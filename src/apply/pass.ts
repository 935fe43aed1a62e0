import type {Catalog} from '../kube/discovery.js'
import {ApiError} from '../kube/errors.js'
import type {AnyObject} from '../model/object.js'
import {readinessOf} from '../model/readiness.js'
import {planInstallation} from './clusterctl.js'
import {componentRefusals} from './component.js'
import type {Context} from './context.js'
import {Execution} from './execution.js'
import {findFormerSets} from './former-sets.js'
import type {Input} from './input/load.js'
import {type Inventory, PART_OF} from './inventory.js'
import {planRemovals} from './keeping.js'
import {unadoptedNotices, unprovenNotices} from './leftovers.js'
import {isProvenMember, type Removal} from './pruning.js'
import {named, type Report, toItem} from './report.js'
import {awaitTurn, Overtaken, otherRun} from './run-lock.js'
import {shareNamespaces} from './sharing.js'
import {readStart, type Start} from './start.js'
import {isChange, isStopper, type Step} from './step.js'
import {type Survey, survey} from './survey.js'
import {resolveTargets} from './targets.js'
import {judge, type Verdict} from './verdict.js'
import {awaitReady} from './waiting.js'

export interface Pass {
  readonly report: Report
  /** One for each object of the input, with the object as it was last seen. */
  readonly steps: readonly Step[]
}

interface PassOptions {
  /** What the server serves now. */
  catalog(): Promise<Catalog>
  /** Serves the first attempt, if it has been read ahead. */
  readonly start?: Promise<Start>
  /** How long to wait for readiness, if at all. */
  readonly waitMs?: number
  beforeWriting(): void
}

interface Deeds {
  readonly steps: ReadonlyMap<string, Step>
  readonly removals: readonly Removal[]
}

/** What was done, with what needed no doing. The other changes of the verdict were skipped. */
function account(verdict: Verdict, deeds: Deeds): Pick<Report, 'items' | 'skipped'> {
  const removed = new Map(deeds.removals.map((removal) => [removal.object, removal]))
  const entries = [
    ...verdict.steps.map((due) => ({
      due,
      object: due.target.object,
      done: deeds.steps.get(due.target.identity),
    })),
    ...verdict.removals.map((due) => ({due, object: due.object, done: removed.get(due.object)})),
  ]
  return {
    items: entries.flatMap(({due, object, done}) =>
      done || !isChange(due) ? toItem(object, done ?? due) : [],
    ),
    skipped: entries.flatMap(({due, object, done}) => (done || !isChange(due) ? [] : named(object))),
  }
}

/** What the set holds today. Sets that are about to be merged into it count only if it is new. */
function membersOf(context: Context, {live, strays}: Survey, inventory: Inventory): AnyObject[] {
  const ids = [context.set.id, ...((inventory.exists ? inventory : context.set).formerIds ?? [])]
  return [...live.values(), ...strays.map(({object}) => object)]
    .flatMap((object) => (object instanceof ApiError ? [] : object))
    .filter(
      (object) => ids.includes(object.metadata.labels?.[PART_OF] ?? '') && isProvenMember(context, object),
    )
}

/** One verdict and, if it passes and this is no dry run, its writes. */
async function attemptPass(
  given: Context,
  input: Input,
  {catalog, inventory, owner, lists}: Start,
  options: PassOptions,
): Promise<Pass> {
  const {
    name,
    id,
    inventory: {namespace},
  } = given.set
  const including = (formerIds: readonly string[]): Context => ({
    ...given,
    set: {...given.set, formerIds: [...new Set(formerIds)]},
  })
  const installation = await planInstallation(including(inventory.formerIds), input, catalog)
  const resolved = resolveTargets(installation.manifests, catalog, given, owner)
  const formerSets = await findFormerSets(given, input, resolved, catalog)
  const context = including([...inventory.formerIds, ...formerSets.map(({set}) => set.id)])
  const seen = await survey(
    context,
    resolved,
    [inventory, ...formerSets].flatMap(({places}) => places),
    catalog,
    lists,
  )
  const targets = shareNamespaces(context, resolved, seen)
  const verdict = await judge(
    context,
    targets,
    seen,
    await planRemovals(context, targets, seen, catalog),
    inventory,
  )
  const refusals = [
    ...installation.refusals,
    ...componentRefusals(
      context,
      membersOf(context, seen, inventory),
      targets.map(({object}) => object),
    ),
  ]
  const rival = otherRun(context, inventory)
  const notices = [
    ...input.notices,
    ...installation.notices,
    ...formerSets.map(
      ({set}) => `Set ${name} takes the place of set ${set.name}, which was named after a ConfigMap.`,
    ),
    ...(rival && context.dryRun
      ? [`Another run (${rival}) is applying this set, so this verdict may not last.`]
      : []),
    ...unprovenNotices(context, seen),
    ...(await unadoptedNotices(context, verdict.steps, catalog)),
  ]
  const findings = [...verdict.steps, ...verdict.removals]
  const pass = (result: Report['result'], deeds: Deeds, problems = verdict.problems): Pass => ({
    report: {set: {name, namespace, id}, result, ...account(verdict, deeds), problems, refusals, notices},
    steps: verdict.steps.map((step) => deeds.steps.get(step.target.identity) ?? step),
  })

  if (context.dryRun)
    return pass('dry-run', {
      steps: new Map(verdict.steps.map((step) => [step.target.identity, step])),
      removals: verdict.removals,
    })
  if (verdict.problems.length + refusals.length > 0 || findings.some(isStopper))
    return pass('refused', {steps: new Map(), removals: []})

  if (findings.some(isChange)) options.beforeWriting()
  const execution = new Execution(context, verdict, inventory, formerSets)
  await execution.run()
  if (execution.hasFailed) return pass('stopped', execution, execution.problems)
  const applied = pass('applied', execution)
  if (options.waitMs === undefined) return applied
  const steps = await awaitReady(context, applied.steps, options.waitMs)
  const items = applied.report.items.map((item, at) =>
    at < steps.length ? {...item, readiness: readinessOf(steps[at]?.live)} : item,
  )
  return {steps, report: {...applied.report, items}}
}

/** Waits for any other run of the set, and starts over if one gets in between the verdict and the first write. */
export async function runPass(context: Context, input: Input, options: PassOptions): Promise<Pass> {
  const deadline = performance.now() + context.timeoutMs
  for (let ahead = options.start; ; ahead = undefined) {
    context.progress('Reading the cluster')
    const start = await (ahead ?? readStart(context, options.catalog()))
    const rival = context.dryRun ? undefined : otherRun(context, start.inventory)
    try {
      if (!rival) return await attemptPass(context, input, start, options)
    } catch (error) {
      if (!(error instanceof Overtaken)) throw error
    }
    await awaitTurn(context, rival, deadline)
  }
}
