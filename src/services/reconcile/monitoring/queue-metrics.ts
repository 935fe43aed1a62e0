import {Counter, exponentialBuckets, Gauge, Histogram, type Registry} from 'prom-client'
import {type Job, jobId, type Reconciler} from '../../../engine/reconciler.js'
import type {QueueMonitor} from '../../../engine/work-queue.js'

/** controller-runtime names a controller after its kind. */
export function controllerOf({resource}: Reconciler): string {
  return resource.kind.toLowerCase()
}

function labelsOf(reconciler: Reconciler): {name: string; controller: string} {
  const controller = controllerOf(reconciler)
  return {name: controller, controller}
}

const secondsSince = (start: number | undefined): number =>
  start === undefined ? 0 : (performance.now() - start) / 1000

/** client-go's `workqueue_*`, as if each reconciler had a queue of its own. */
export class QueueMetrics implements QueueMonitor<Job> {
  private readonly waitingSince = new Map<string, number>()
  private readonly runningSince = new Map<Reconciler, Map<string, number>>()
  private readonly depth: Gauge
  private readonly adds: Counter
  private readonly retries: Counter
  private readonly waited: Histogram
  private readonly worked: Histogram
  private readonly unfinished: Gauge
  private readonly longest: Gauge

  constructor(registry: Registry) {
    const named = (name: string, help: string) => ({
      name: `workqueue_${name}`,
      help,
      labelNames: ['name', 'controller'],
      registers: [registry],
    })
    const buckets = exponentialBuckets(1e-8, 10, 12).map((bound) => Number(bound.toPrecision(1)))
    this.depth = new Gauge(named('depth', 'Objects that wait for a pass.'))
    this.adds = new Counter(named('adds_total', 'Objects that were queued.'))
    this.retries = new Counter(named('retries_total', 'Objects that were given a timer to look again.'))
    this.waited = new Histogram({...named('queue_duration_seconds', 'Time in the queue.'), buckets})
    this.worked = new Histogram({...named('work_duration_seconds', 'Time with a worker.'), buckets})
    this.unfinished = new Gauge(named('unfinished_work_seconds', 'The ages of the running passes, summed.'))
    this.longest = new Gauge(
      named('longest_running_processor_seconds', 'The age of the oldest running pass.'),
    )
  }

  added(job: Job): void {
    this.waitingSince.set(jobId(job), performance.now())
    this.adds.inc(labelsOf(job.reconciler))
    this.depth.inc(labelsOf(job.reconciler))
  }

  started(job: Job): void {
    const id = jobId(job)
    this.depth.dec(labelsOf(job.reconciler))
    this.waited.observe(labelsOf(job.reconciler), secondsSince(this.waitingSince.get(id)))
    this.waitingSince.delete(id)
    const running = this.runningSince.get(job.reconciler) ?? new Map()
    this.runningSince.set(job.reconciler, running.set(id, performance.now()))
  }

  finished(job: Job): void {
    this.worked.observe(labelsOf(job.reconciler), this.secondsRunning(job))
    this.runningSince.get(job.reconciler)?.delete(jobId(job))
  }

  retried(job: Job): void {
    this.retries.inc(labelsOf(job.reconciler))
  }

  secondsRunning(job: Job): number {
    return secondsSince(this.runningSince.get(job.reconciler)?.get(jobId(job)))
  }

  /** Brings a reconciler's series up to date for a scrape, and gives the number of its running passes. */
  sample(reconciler: Reconciler): number {
    const labels = labelsOf(reconciler)
    const ages = [...(this.runningSince.get(reconciler)?.values() ?? [])].map(secondsSince)
    for (const series of [this.depth, this.adds, this.retries]) series.inc(labels, 0)
    this.unfinished.set(
      labels,
      ages.reduce((sum, age) => sum + age, 0),
    )
    this.longest.set(labels, ages[0] ?? 0)
    return ages.length
  }
}
