import {type Clock, systemClock} from '../kube/clock.js'
import {DEFAULT_CONCURRENCY} from '../kube/throttle.js'
import {refTo} from '../model/action.js'
import type {ClusterCache} from '../watch/cluster-cache.js'
import {Executor, type ExecutorOptions} from './executor.js'
import {Overlay} from './overlay.js'
import {Pass, type PassResult, type Verdict} from './pass.js'
import {PassView} from './pass-view.js'
import {type Job, jobId, type Reconciler} from './reconciler.js'
import {type ObservedChange, wakesOf} from './trigger.js'
import {type QueueMonitor, WorkQueue} from './work-queue.js'

const FIRST_RECHECK_MS = 500
const UNWATCHED_RECHECK_MS = 10_000
const BLIND_RECHECK_MS = 30_000

export interface ControllerOptions extends Omit<ExecutorOptions, 'overlay' | 'onWritten'> {
  readonly reconcilers: readonly Reconciler[]
  readonly dryRun?: boolean
  /** Reacts to changes and keeps timers. Without it, only our own writes lead to further passes. */
  readonly follows: boolean
  readonly workersPerLane?: number
  readonly clock?: Clock
  readonly monitor?: QueueMonitor<Job>
  /** The tenant that a job works for. Its slow clusters hold up only its own jobs. */
  laneOf(job: Job): string
  isSelected(job: Job): Promise<boolean>
  /** Called for every job that was taken up; without a result where it was not selected. */
  onDone(job: Job, result?: PassResult): void
  onIdle(): void
}

/** Turns changes into jobs, and jobs into passes. */
export class Controller {
  private readonly queue: WorkQueue<Job>
  private readonly executor: Executor
  private readonly overlay?: Overlay
  /** Plans store times, and compare them with those that others stored, so our own clock must have no say. */
  private readonly serverClock: Clock
  private readonly stopListening?: () => void
  /** For each running job, the changes that came meanwhile. Most are echoes of its own writes. */
  private readonly heardWhileRunning = new Map<string, ObservedChange[]>()
  private readonly barred = new Map<string, Job>()
  private readonly blindTo = new WeakMap<object, Map<string, Job>>()
  /** The jobs that are neither settled nor paused, and why. */
  private readonly unsettled = new Map<string, string>()

  constructor(
    private readonly cache: ClusterCache,
    private readonly options: ControllerOptions,
  ) {
    const {follows, laneOf, clock, onIdle, monitor, workersPerLane = DEFAULT_CONCURRENCY} = options
    this.overlay = options.dryRun ? new Overlay() : undefined
    this.serverClock = {...systemClock, now: () => cache.registry.management.server.time ?? systemClock.now()}
    this.queue = new WorkQueue({
      idOf: jobId,
      laneOf,
      workersPerLane,
      clock,
      onIdle,
      monitor,
      work: (job, giveWay) => this.work(job, giveWay),
      isSharedPartBusy: () => cache.registry.management.server.isBusy,
    })
    const onWritten = follows ? () => {} : (change: ObservedChange) => this.wake(change)
    this.executor = new Executor(cache, {
      ...options,
      clock: this.serverClock,
      overlay: this.overlay,
      onWritten,
    })
    if (follows) {
      this.stopListening = cache.listen({
        onChange: (change) => this.wake(change),
        onRecovery: (source) => this.wakeBlind(source),
      })
    }
  }

  get isIdle(): boolean {
    return this.queue.isIdle
  }

  /** Some passes have made objects, and have yet to leave their Events. They still do so after `stop`. */
  get owesEvents(): boolean {
    return this.executor.owesEvents
  }

  add(job: Job): void {
    this.queue.add(job, 'routine')
  }

  /** Takes up again the jobs that a guard had barred. */
  resume(): void {
    for (const job of this.barred.values()) this.add(job)
    this.barred.clear()
  }

  stop(): Promise<void> {
    this.stopListening?.()
    return this.queue.stop()
  }

  private wake(change: ObservedChange): void {
    for (const reconciler of this.options.reconcilers) {
      for (const key of wakesOf(reconciler.triggers, change, this.cache).flatMap(({keys}) => keys)) {
        const heard = this.heardWhileRunning.get(jobId({reconciler, key}))
        if (heard) heard.push(change)
        else this.queue.add({reconciler, key})
      }
    }
  }

  private wakeBlind(source: object): void {
    for (const job of this.blindTo.get(source)?.values() ?? []) this.queue.add(job)
    this.blindTo.delete(source)
  }

  private async work(job: Job, giveWay: () => Promise<void>): Promise<void> {
    const {guard, signal} = this.options
    const id = jobId(job)
    const isSelected = await this.options.isSelected(job).catch(() => false)
    if (!isSelected) return this.options.onDone(job)

    const heard: ObservedChange[] = []
    this.heardWhileRunning.set(id, heard)
    const onBlind = (source: object): unknown =>
      this.blindTo.set(source, (this.blindTo.get(source) ?? new Map()).set(id, job))
    const view = new PassView(this.cache, {
      signal,
      overlay: this.overlay,
      rereadsUnwatched: this.unsettled.has(id),
      onBlind,
    })
    const standing = guard.standing(job)
    const result =
      standing.is === 'barred'
        ? {job, verdict: standing, writes: []}
        : await new Pass(job, view, this.executor, giveWay, this.serverClock).run()
    this.heardWhileRunning.delete(id)

    if (result.verdict.is === 'barred') this.barred.set(id, job)
    // The bar may have been lifted while the pass was ending.
    if (result.verdict.is === 'barred' && guard.standing(job).is !== 'barred') this.resume()
    if (heard.some((change) => isNews(change, view))) this.queue.add(job)
    if (this.options.follows) this.schedule(job, result.verdict, view)
    this.options.onDone(job, result)
  }

  /** Sets a timer only where no event will tell that it is time to look again. */
  private schedule(job: Job, verdict: Verdict, view: PassView): void {
    const id = jobId(job)
    const isUnsettled =
      verdict.is === 'waiting' ||
      (verdict.is === 'failed' && !verdict.isFinal) ||
      verdict.recheckMs !== undefined
    if (this.unsettled.get(id) !== verdict.reason) this.queue.forget(job)
    if (isUnsettled) this.unsettled.set(id, verdict.reason)
    else this.unsettled.delete(id)
    if (!isUnsettled) return

    const longestMs = Math.min(
      verdict.recheckMs ?? Infinity,
      verdict.unknown ? BLIND_RECHECK_MS : Infinity,
      view.hasReadUnwatched ? UNWATCHED_RECHECK_MS : Infinity,
    )
    if (longestMs < Infinity) this.queue.retry(job, FIRST_RECHECK_MS, longestMs)
    else if (verdict.is === 'failed') this.queue.retry(job)
  }
}

function isNews({cluster, resource, before, after}: ObservedChange, view: PassView): boolean {
  const object = after ?? before
  return object !== undefined && !view.hasSeen(refTo(cluster, resource, object), after)
}
