import type {Catalog} from '../kube/discovery.js'
import {readinessOf} from '../model/readiness.js'
import type {Context} from './context.js'
import {Execution} from './execution.js'
import type {Input} from './input/load.js'
import {Inventory} from './inventory.js'
import {unadoptedNotices, unprovenNotices} from './leftovers.js'
import {isProvenMember, type Removal} from './pruning.js'
import {named, type Report, toItem} from './report.js'
import {isChange, isStopper, type Step} from './step.js'
import {survey} from './survey.js'
import {readOwner, resolveTargets} from './targets.js'
import {judge, type Verdict} from './verdict.js'
import {awaitReady} from './waiting.js'

export interface Pass {
  readonly report: Report
  /** One for each object of the input, with the object as it was last seen. */
  readonly steps: readonly Step[]
}

interface PassOptions {
  readonly catalog: Promise<Catalog>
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

/** One verdict and, if it passes and this is no dry run, its writes. */
export async function runPass(context: Context, input: Input, options: PassOptions): Promise<Pass> {
  const {
    name,
    id,
    inventory: {namespace},
  } = context.set
  context.progress('Reading the cluster')
  const [catalog, inventory, owner] = await Promise.all([
    options.catalog,
    Inventory.read(context),
    readOwner(context),
  ])
  const targets = resolveTargets(input.manifests, catalog, context, owner)
  const seen = await survey(context, targets, inventory.places, catalog)
  const verdict = await judge(context, targets, seen, inventory)
  const notices = [
    ...input.notices,
    ...unprovenNotices(context, seen),
    ...(await unadoptedNotices(context, verdict.steps, catalog)),
  ]
  const findings = [...verdict.steps, ...verdict.removals]
  const pass = (result: Report['result'], deeds: Deeds, problems = verdict.problems): Pass => ({
    report: {set: {name, namespace, id}, result, ...account(verdict, deeds), problems, notices},
    steps: verdict.steps.map((step) => deeds.steps.get(step.target.identity) ?? step),
  })

  if (context.dryRun)
    return pass('dry-run', {
      steps: new Map(verdict.steps.map((step) => [step.target.identity, step])),
      removals: verdict.removals,
    })
  if (verdict.problems.length > 0 || findings.some(isStopper))
    return pass('refused', {steps: new Map(), removals: []})

  if (findings.some(isChange)) options.beforeWriting()
  const execution = new Execution(context, verdict, inventory)
  const unproven = seen.strays.filter(({object}) => !isProvenMember(context, object)).map(({place}) => place)
  await execution.run([...seen.blindSpots.keys(), ...unproven])
  if (execution.hasFailed) return pass('stopped', execution, execution.problems)
  const applied = pass('applied', execution)
  if (options.waitMs === undefined) return applied
  const steps = await awaitReady(context, applied.steps, options.waitMs)
  const items = applied.report.items.map((item, at) =>
    at < steps.length ? {...item, readiness: readinessOf(steps[at]?.live)} : item,
  )
  return {steps, report: {...applied.report, items}}
}
