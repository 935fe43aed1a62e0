import type {PassResult, Verdict, Write} from '../../engine/pass.js'
import {type Job, jobId} from '../../engine/reconciler.js'
import {Exit, type ExitCode, worstExit} from '../../model/failure.js'
import {RECONCILERS} from '../../reconcilers/index.js'
import type {ActionItem, Item, ItemOutcome} from './item.js'

export interface Progress {
  readonly total: number
  readonly done: number
  readonly writes: number
  /** One of the objects that are not done. */
  readonly pending?: Item
}

function actionItem({action, isProjected}: Write): ActionItem {
  return {
    verb: action.verb,
    cluster: action.cluster.role,
    kind: action.resource.kind,
    namespace: action.key.namespace,
    name: action.key.name,
    subresource: action.verb === 'patch' ? action.subresource : undefined,
    why: action.why,
    disruptive: action.isDisruptive || undefined,
    projected: isProjected || undefined,
  }
}

function itemOf(
  {reconciler, key}: Job,
  {is, reason, message, isPending}: Verdict,
  actions: readonly ActionItem[],
): Item {
  const outcome = is === 'gone' ? 'settled' : is === 'barred' ? (isPending ? 'waiting' : 'refused') : is
  return {
    reconciler: reconciler.name,
    kind: reconciler.resource.kind,
    namespace: key.namespace,
    name: key.name,
    outcome,
    reason,
    message,
    actions,
  }
}

const UNTRIED: Verdict = {
  is: 'waiting',
  reason: 'NotReached',
  message: 'The run ended before it was reconciled.',
}

function isOver({is, isFinal, isPending}: Verdict): boolean {
  return is !== 'waiting' && !isPending && (is !== 'failed' || isFinal === true)
}

/** Where each object of a run stands. Tables, JSON and the exit code all come from here. */
export class Ledger {
  private readonly entries = new Map<
    string,
    {readonly job: Job; verdict: Verdict; readonly actions: ActionItem[]}
  >()
  private readonly open = new Set<string>()
  private writes = 0

  /** A run without end keeps no history. */
  constructor(private readonly keepsHistory: boolean) {}

  get isAllOver(): boolean {
    return this.open.size === 0
  }

  has(job: Job): boolean {
    return this.entries.has(jobId(job))
  }

  jobs(): Job[] {
    return [...this.entries.values()].map(({job}) => job)
  }

  expect(job: Job): void {
    if (this.has(job)) return
    this.entries.set(jobId(job), {job, verdict: UNTRIED, actions: []})
    this.open.add(jobId(job))
  }

  /** Leaves an object out of the run, but never hides what was written for it. */
  drop(job: Job): void {
    const id = jobId(job)
    if (!this.entries.get(id)?.actions.length) this.entries.delete(id)
    this.open.delete(id)
  }

  /** Gives the pass as an item if it is news. A pass that was cut short gives its writes but no verdict. */
  record({job, verdict, writes}: PassResult, wasCutShort: boolean): Item | undefined {
    const id = jobId(job)
    const entry = this.entries.get(id) ?? {job, verdict: UNTRIED, actions: []}
    const before = entry.verdict
    const actions = writes.map(actionItem)
    if (verdict.is === 'gone' && before === UNTRIED && actions.length === 0) return void this.drop(job)

    this.writes += actions.length
    this.entries.set(id, entry)
    if (this.keepsHistory) entry.actions.push(...actions)
    else if (verdict.is === 'gone') this.entries.delete(id)
    if (!wasCutShort) entry.verdict = verdict
    if (isOver(entry.verdict)) this.open.delete(id)
    else this.open.add(id)
    const hasMoved = (['is', 'reason', 'message'] as const).some(
      (field) => before[field] !== entry.verdict[field],
    )
    return hasMoved || actions.length > 0 ? itemOf(job, entry.verdict, actions) : undefined
  }

  progress(): Progress {
    const [first = ''] = this.open
    const pending = this.entries.get(first)
    const total = this.entries.size
    const isTried = pending && pending.verdict !== UNTRIED
    return {
      total,
      done: total - this.open.size,
      writes: this.writes,
      pending: isTried ? itemOf(pending.job, pending.verdict, []) : undefined,
    }
  }

  items(): Item[] {
    // Those of a library's user come last.
    const all = [...RECONCILERS, ...this.jobs().map(({reconciler}) => reconciler)]
    const order = [...new Set(all.map(({name}) => name))]
    const rank = ({reconciler}: Item): number => order.indexOf(reconciler)
    const compare = new Intl.Collator('en', {numeric: true}).compare
    return [...this.entries.values()]
      .map(({job, verdict, actions}) => itemOf(job, verdict, actions))
      .sort(
        (a, b) =>
          compare(a.namespace ?? '', b.namespace ?? '') || rank(a) - rank(b) || compare(a.name, b.name),
      )
  }
}

const EXITS: Readonly<Record<ItemOutcome, ExitCode>> = {
  settled: Exit.ok,
  paused: Exit.ok,
  waiting: Exit.unsettled,
  refused: Exit.refused,
  failed: Exit.failed,
}

export function exitOf(
  items: readonly Item[],
  {dryRun, exitCode}: {dryRun?: boolean; exitCode?: boolean} = {},
): ExitCode {
  const exit = worstExit(items.map(({outcome}) => EXITS[outcome]))
  if (!dryRun || exit === Exit.failed) return exit
  // What could not be reached may well need writes too.
  const mayNeedWrites = ({actions, reason}: Item): boolean =>
    actions.length > 0 || reason.endsWith('Unreachable')
  return exitCode && items.some(mayNeedWrites) ? Exit.unsettled : Exit.ok
}
