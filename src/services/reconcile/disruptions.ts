import type {Objection} from '../../engine/guard.js'
import type {PassResult} from '../../engine/pass.js'
import {type Job, jobId, type Reconciler} from '../../engine/reconciler.js'
import type {Action} from '../../model/action.js'
import {MANAGEMENT} from '../../model/cluster-ref.js'
import {type KubeObject, keyOf, keyText} from '../../model/object.js'
import type {Index, Reader} from '../../model/reader.js'
import {ifPresent, type Known, present} from '../../model/seen.js'
import {counted} from '../../model/text.js'
import type {ReconcileListener} from './request.js'

interface DisruptionOptions extends Pick<ReconcileListener, 'confirm'> {
  readonly isAllowed?: boolean
  readonly most?: number
  readonly reconcilers: readonly Reconciler[]
  readonly namespace: string | undefined
  readonly signal: AbortSignal
}

function describe({reconciler}: Job, actions: readonly Action[]): string {
  const each = actions.map(({verb, resource, key}) => `${verb} ${resource.kind} ${keyText(key)}`)
  return reconciler.lastingDisruption?.what ?? each.join(', ')
}

/** Consent to take capacity from a running cluster, and the cap on how much is taken at once. */
export class Disruptions {
  /** For each job, the disruption that a person was asked about, and their answer. */
  private readonly answers = new Map<string, {readonly what: string; readonly isYes: boolean}>()
  /** Begun by this process, and not yet over. Those begun elsewhere show on their objects. */
  private readonly begun = new Set<string>()
  private readonly indexes: readonly [Reconciler, Index<KubeObject>][]

  constructor(
    private readonly reader: Reader,
    private readonly options: DisruptionOptions,
  ) {
    this.indexes = options.reconcilers.flatMap((reconciler): [Reconciler, Index<KubeObject>][] => {
      const {lastingDisruption} = reconciler
      const valuesOf = (subject: KubeObject): string[] =>
        lastingDisruption?.isUnderWay(subject) ? ['yes'] : []
      return lastingDisruption ? [[reconciler, {name: 'disrupted', valuesOf}]] : []
    })
  }

  async admit(job: Job, actions: readonly Action[]): Promise<'go' | 'replan' | Objection> {
    const {isAllowed, confirm, most, signal} = this.options
    const id = jobId(job)
    const what = describe(job, actions)
    const answer = this.answers.get(id)
    if (!isAllowed && !(answer?.what === what && answer.isYes)) {
      if (!confirm || answer?.what === what) {
        const message = `It would ${what}, because ${actions.at(-1)?.why}. Pass --allow-disruption to permit that.`
        return {is: 'refused', reason: 'DisruptionNotAllowed', message}
      }
      const question = `${job.reconciler.resource.kind} ${keyText(job.key)}: ${what}, because ${actions.at(-1)?.why}?`
      this.answers.set(id, {what, isYes: await confirm(question, signal)})
      return 'replan'
    }
    if (most !== undefined) {
      const shown = await this.shownOnObjects()
      if (shown.is === 'unknown') {
        return {
          is: 'blocked',
          reason: 'DisruptionLimit',
          message: `The disruptions under way cannot be counted. ${shown.message}`,
        }
      }
      const underWay = new Set([...shown.value, ...this.begun])
      if (!underWay.has(id) && underWay.size >= most) {
        const message = `It waits to ${what}: ${counted(underWay.size, 'disruption')} under way, and --max-disruptions is ${most}.`
        return {is: 'blocked', reason: 'DisruptionLimit', message}
      }
    }
    this.begun.add(id)
    return 'go'
  }

  /** A lasting disruption holds its place, and its answer, until its object is well again. */
  passed({job, verdict}: PassResult): void {
    const isOver = verdict.is === 'settled' || verdict.is === 'gone'
    if (isOver || !job.reconciler.lastingDisruption) this.begun.delete(jobId(job))
    if (isOver) this.answers.delete(jobId(job))
  }

  private async shownOnObjects(): Promise<Known<string[]>> {
    const {namespace} = this.options
    const ids: string[] = []
    for (const [reconciler, index] of this.indexes) {
      const listed = await this.reader.list(MANAGEMENT, reconciler.resource, {
        namespace,
        where: [index, 'yes'],
      })
      if (listed.is === 'unknown' && listed.why !== 'not-served') return listed
      ids.push(...(ifPresent(listed) ?? []).map((subject) => jobId({reconciler, key: keyOf(subject)})))
    }
    return present(ids)
  }
}
