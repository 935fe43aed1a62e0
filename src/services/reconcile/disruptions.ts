import type {Objection} from '../../engine/guard.js'
import type {PassResult} from '../../engine/pass.js'
import {type Job, jobId, type Reconciler} from '../../engine/reconciler.js'
import {asUnknown} from '../../kube/errors.js'
import type {Action, Disruption} from '../../model/action.js'
import {MANAGEMENT} from '../../model/cluster-ref.js'
import {type KubeObject, keyOf, keyText} from '../../model/object.js'
import type {Index} from '../../model/reader.js'
import {ifPresent, type Known, present} from '../../model/seen.js'
import {counted} from '../../model/text.js'
import type {ClusterCache} from '../../watch/cluster-cache.js'
import type {ReconcileListener} from './request.js'

/** No trigger tells one machine that another has recovered. */
const QUORUM_RECHECK_MS = 5000

interface DisruptionOptions extends Pick<ReconcileListener, 'confirm'> {
  readonly isAllowed?: boolean
  readonly allowsQuorumLoss?: boolean
  readonly dryRun?: boolean
  readonly most?: number
  readonly reconcilers: readonly Reconciler[]
  readonly namespace: string | undefined
  readonly signal: AbortSignal
  /** A job that the cap turned away may now have room. */
  onRoom(job: Job): void
}

interface Admitted {
  readonly job: Job
  readonly disruption: Disruption | undefined
}

function describe(actions: readonly Action[]): string {
  return actions.map(({verb, resource, key}) => `${verb} ${resource.kind} ${keyText(key)}`).join(', ')
}

function limit(message: string): Objection {
  return {is: 'blocked', reason: 'DisruptionLimit', message}
}

/** Consent to take capacity from a running cluster, and the limits on how much is taken at once. */
export class Disruptions {
  /** For each job, the disruption that a person was asked about, and their answer. */
  private readonly answers = new Map<string, {readonly what: string; readonly isYes: boolean}>()
  /** Admitted by this process, for as long as their objects may not show it. */
  private readonly admitted = new Map<string, Admitted>()
  private readonly turnedAway = new Map<string, Job>()
  /** How often a pass may have ended a disruption. */
  private endings = 0
  private readonly indexes: readonly [Reconciler, Index<KubeObject>][]

  constructor(
    private readonly cache: ClusterCache,
    private readonly options: DisruptionOptions,
  ) {
    this.indexes = options.reconcilers.flatMap((reconciler): [Reconciler, Index<KubeObject>][] => {
      const valuesOf = (subject: KubeObject): string[] => (reconciler.isDisrupted?.(subject) ? ['yes'] : [])
      return reconciler.isDisrupted ? [[reconciler, {name: 'disrupted', valuesOf}]] : []
    })
  }

  async admit(job: Job, actions: readonly Action[]): Promise<'go' | 'replan' | Objection> {
    const {isAllowed, dryRun, allowsQuorumLoss, confirm, signal} = this.options
    const id = jobId(job)
    const disruption = actions.find((action) => action.disruption)?.disruption
    const {what = describe(actions), because = actions.at(-1)?.why, quorumLoss, withdrawal} = disruption ?? {}
    const answer = this.answers.get(id)
    const hasConsent = isAllowed || dryRun || (answer?.what === what && answer.isYes)
    if (quorumLoss && !allowsQuorumLoss) {
      const flags = `${isAllowed ? '' : '--allow-disruption and '}--allow-quorum-loss`
      const message = `It would ${what}, but ${quorumLoss} Pass ${flags} to go ahead all the same.`
      const instead = hasConsent ? withdrawal : undefined
      return {is: 'refused', reason: 'QuorumAtRisk', message, recheckMs: QUORUM_RECHECK_MS, instead}
    }
    if (!hasConsent) {
      if (!confirm || answer?.what === what) {
        const message = `It would ${what}, because ${because}. Pass --allow-disruption to permit that.`
        return {is: 'refused', reason: 'DisruptionNotAllowed', message}
      }
      const question = `${job.reconciler.resource.kind} ${keyText(job.key)}: ${what}, because ${because}?`
      this.answers.set(id, {what, isYes: await confirm(question, signal)})
      return 'replan'
    }
    const {endings} = this
    const objection = await this.takePlace({job, disruption}, what)
    if (!objection) return 'go'
    if (endings === this.endings) this.turnedAway.set(id, job)
    else this.options.onRoom(job)
    return {...objection, instead: withdrawal}
  }

  /** An answer stands until its object is well again. So does a place, unless the object itself shows it. */
  passed({job, verdict, writes}: PassResult): void {
    const id = jobId(job)
    const isOver = verdict.is === 'settled' || verdict.is === 'gone'
    const isShown = this.admitted.get(id)?.disruption && !this.options.dryRun
    if (isOver || isShown || !job.reconciler.isDisrupted) this.admitted.delete(id)
    if (!isOver) return
    this.answers.delete(id)
    this.turnedAway.delete(id)
    const hasEndedOne = writes.some(
      ({action}) =>
        action.isDisruptive || (action.verb === 'patch' && job.reconciler.isDisrupted?.(action.seen)),
    )
    if (!hasEndedOne) return
    this.endings++
    for (const waiting of this.turnedAway.values()) this.options.onRoom(waiting)
    this.turnedAway.clear()
  }

  /**
   * Memory is enough for a no. A yes takes a live count, both before a disruption is marked on its object and
   * after: of two runs or shards that start one at once, at least one then sees the other, and withdraws.
   */
  private async takePlace(candidate: Admitted, what: string): Promise<Objection | undefined> {
    const {most, dryRun} = this.options
    const id = jobId(candidate.job)
    const isCapped = most !== undefined && !candidate.disruption?.hasBegun
    for (const isLive of !isCapped ? [] : dryRun ? [false] : [false, true]) {
      const shown = await this.shownOnObjects(isLive)
      if (shown.is === 'unknown')
        return limit(`The disruptions under way cannot be counted. ${shown.message}`)
      const others = new Set([...shown.value, ...this.admitted.keys()])
      others.delete(id)
      if (others.size >= (most ?? Infinity)) {
        return limit(
          `It waits to ${what}: ${counted(others.size, 'disruption')} under way, and --max-disruptions is ${most}.`,
        )
      }
    }
    const group = candidate.disruption?.group
    const [, ahead] =
      [...this.admitted].find(
        ([other, {disruption}]) => group && other !== id && disruption?.group === group,
      ) ?? []
    if (ahead)
      return limit(`It waits to ${what}: ${group} goes one at a time, and ${ahead.job.key.name} is first.`)
    this.admitted.set(id, candidate)
    return undefined
  }

  private async shownOnObjects(isLive: boolean): Promise<Known<string[]>> {
    const {namespace, signal} = this.options
    const ids: string[] = []
    for (const [reconciler, index] of this.indexes) {
      const {resource} = reconciler
      const listed = await (isLive
        ? this.cache.registry.management
            .list(resource, {namespace, signal, metadataOnly: true})
            .then(({items}) => present(items.filter((item) => reconciler.isDisrupted?.(item))), asUnknown)
        : this.cache.list(MANAGEMENT, resource, {namespace, where: [index, 'yes']}))
      if (listed.is === 'unknown' && listed.why !== 'not-served') return listed
      ids.push(...(ifPresent(listed) ?? []).map((subject) => jobId({reconciler, key: keyOf(subject)})))
    }
    return present(ids)
  }
}
