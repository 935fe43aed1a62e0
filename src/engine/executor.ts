import {childController} from '../kube/abort.js'
import type {WriteOptions} from '../kube/client.js'
import {type Clock, systemClock} from '../kube/clock.js'
import {ApiError, isApiError} from '../kube/errors.js'
import {restartVm} from '../kube/restart-vm.js'
import {type Action, type Outcome, refId} from '../model/action.js'
import {explain, Failure} from '../model/failure.js'
import {VirtualMachineRequests} from '../model/kubevirt.js'
import {applyMergePatch} from '../model/merge-patch.js'
import {type KubeObject, keyText} from '../model/object.js'
import {qualifiedName, type Resource} from '../model/resource.js'
import {seenIf} from '../model/seen.js'
import {keyPair} from '../ssh/key-pair.js'
import type {ClusterCache} from '../watch/cluster-cache.js'
import {EventRecorder} from './events.js'
import {Barred, type Guard, type Objection} from './guard.js'
import type {Overlay} from './overlay.js'
import type {PassView} from './pass-view.js'
import type {Job} from './reconciler.js'
import type {ObservedChange} from './trigger.js'

export interface ExecutorOptions {
  readonly guard: Guard
  readonly signal: AbortSignal
  /** With one, nothing is sent. */
  readonly overlay?: Overlay
  readonly clock?: Clock
  notice(text: string): void
  beforeFirstWrite?(): void
  onWritten(change: ObservedChange): void
}

/** The actions of one plan, and the pass that they belong to. */
export interface Batch {
  readonly job: Job
  readonly subject: KubeObject
  readonly view: PassView
  readonly actions: readonly Action[]
  /** Given where the Events, and all after them, can wait for other passes. */
  giveWay?(): Promise<void>
}

/** A write whose Event has yet to be left. */
interface Unrecorded {
  readonly action: Action
  readonly at: Date
}

/** The only place where a reconciler's actions become requests. */
export class Executor {
  private readonly clock: Clock
  private readonly events: EventRecorder
  private readonly unrecorded = new Map<Batch, Unrecorded[]>()
  private hasWritten = false

  constructor(
    private readonly cache: ClusterCache,
    private readonly options: ExecutorOptions,
  ) {
    this.clock = options.clock ?? systemClock
    this.events = new EventRecorder(cache.registry.management, options.notice)
  }

  get owesEvents(): boolean {
    return this.unrecorded.size > 0
  }

  /** Gives false where the plan turned out to rest on old facts, and the rest of it was dropped. */
  async execute(batch: Batch, onOutcome: (outcome: Outcome) => void): Promise<boolean> {
    if (!batch.giveWay || this.options.overlay) return this.performAll(batch, onOutcome)
    const unrecorded: Unrecorded[] = []
    this.unrecorded.set(batch, unrecorded)
    try {
      const isCurrent = await this.performAll(batch, onOutcome)
      if (unrecorded.length === batch.actions.length) {
        await batch.giveWay()
        batch.view.forgetFirsthand()
      }
      return isCurrent
    } finally {
      await this.recordLate(batch, unrecorded).finally(() => this.unrecorded.delete(batch))
    }
  }

  /** These heed every guard, but not the run's signal: an interruption must not lose seconds' worth of Events. */
  private async recordLate({job, subject}: Batch, writes: readonly Unrecorded[]): Promise<void> {
    try {
      for (const {action, at} of writes)
        await this.guarded(job, action, undefined, (options) =>
          this.events.record(subject, action, at, options),
        )
    } catch (error) {
      this.standingOf(job)
      throw error
    }
  }

  private async performAll(batch: Batch, onOutcome: (outcome: Outcome) => void): Promise<boolean> {
    const actions = await this.admit(batch, onOutcome)
    if (!actions) return false
    const written = new Map<string, KubeObject | undefined>()
    for (const action of actions) {
      try {
        const onDone = (): void => onOutcome({is: 'done', action})
        written.set(refId(action), await this.perform(batch, action, written.get(refId(action)), onDone))
      } catch (error) {
        this.options.signal.throwIfAborted()
        this.standingOf(batch.job)
        if (!(error instanceof Failure) || error instanceof Barred) throw error
        // Also after a failure: a write whose reply was lost may have happened.
        batch.view.doubt(action)
        if (isOutdated(action, error)) {
          // Read at once, so that the store is put right for plans that find the object through a list.
          await batch.view.get(action.cluster, action.resource, action.key)
          return false
        }
        const outcome = outcomeOf(action, error)
        onOutcome(outcome)
        if (outcome.is === 'failed') break
      }
    }
    // The next step must not rest on what was read before this one: others may have acted on the same facts.
    if (actions.some(({disruption}) => disruption)) batch.view.doubtAll()
    return true
  }

  /** The actions that the guards and our rights allow. */
  private async admit(
    {job, view, actions}: Batch,
    onOutcome: (outcome: Outcome) => void,
  ): Promise<readonly Action[] | undefined> {
    let admitted = actions
    const setAside = (isMeant: (action: Action) => unknown, outcome: Objection | {is: 'skipped'}): void => {
      for (const action of admitted.filter(isMeant)) onOutcome({...outcome, action})
      admitted = admitted.filter((action) => !isMeant(action))
    }
    if (this.standingOf(job).is === 'limited')
      setAside(({isSafeBesideRival}) => !isSafeBesideRival, {is: 'skipped'})

    const disruptions = admitted.filter(({isDisruptive}) => isDisruptive)
    const answer = disruptions.length > 0 ? await this.options.guard.admitDisruption(job, disruptions) : 'go'
    if (answer === 'replan') {
      view.doubtAll()
      return undefined
    }
    if (answer !== 'go') {
      const {instead = [], ...objection} = answer
      setAside(({isDisruptive}) => isDisruptive, {...objection, isWithdrawn: instead.length > 0})
      admitted = [...admitted, ...instead]
    }
    const forbidden = await this.firstForbidden(admitted)
    if (forbidden) onOutcome(forbidden)
    return forbidden ? [] : admitted
  }

  /** Throws `Barred` where the job may not write at all, or may not make this write now. */
  private standingOf(job: Job, write?: Action): {is: 'clear' | 'limited'; term?: AbortSignal} {
    const standing = this.options.guard.standing(job, write && !this.options.overlay)
    if (standing.is === 'barred') throw new Barred(standing)
    if (standing.is === 'limited' && write && !write.isSafeBesideRival) {
      const message = 'A rival controller came to life during the pass.'
      throw new Barred({is: 'barred', isPending: true, reason: 'RivalLive', message})
    }
    return standing
  }

  /** Rights are checked for a whole plan first, so that a missing one leaves nothing half done. */
  private async firstForbidden(actions: readonly Action[]): Promise<Outcome | undefined> {
    const writes = actions.flatMap((step) =>
      [step, step.leadsTo ?? []].flat().map((action) => ({step, action})),
    )
    if (this.options.overlay || writes.length < 2) return undefined
    const answers = writes.map(async ({step, action}): Promise<Outcome | undefined> => {
      const {key} = action
      const {verb, resource, subresource} = rightFor(action)
      const client = await this.cache.registry.client(action.cluster)
      const name = action.verb === 'create' ? undefined : key.name
      if (await client.rights.allows({verb, resource, subresource, namespace: key.namespace, name}))
        return undefined
      const what = `${verb} ${qualifiedName(resource)}${subresource ? `/${subresource}` : ''} ${keyText(key)}`
      const message = `Cannot ${what} on ${client.server.options.name}: forbidden. Ask for that right, or use credentials that have it.`
      return {is: 'failed', action: step, reason: 'Forbidden', message}
    })
    return (await Promise.all(answers)).find((outcome) => outcome !== undefined)
  }

  /** `latest` is the object as an earlier action of the same plan left it. */
  private async perform(
    batch: Batch,
    planned: Action,
    latest: KubeObject | undefined,
    onDone: () => void,
  ): Promise<KubeObject | undefined> {
    const {job, subject, view} = batch
    const action = await withKeys(planned)
    const {overlay, signal} = this.options
    return this.guarded(job, action, signal, async (options) => {
      const after = overlay
        ? overlay.write(action, this.clock.now())
        : await this.send(action, latest, view, options)
      onDone()
      if (action.verb === 'create' || action.verb === 'patch') view.learn(action, seenIf(after))
      else view.doubt(action)
      this.options.onWritten({...action, before: action.verb === 'create' ? undefined : action.seen, after})
      const unrecorded = this.unrecorded.get(batch)
      if (unrecorded) unrecorded.push({action, at: this.clock.now()})
      else if (!overlay) await this.events.record(subject, action, this.clock.now(), options)
      return after
    })
  }

  /** Gives a write the options that stop it as soon as the job may no longer make it. */
  private async guarded<T>(
    job: Job,
    action: Action,
    signal: AbortSignal | undefined,
    write: (options: WriteOptions) => Promise<T>,
  ): Promise<T> {
    if (!this.options.overlay) await this.options.guard.refresh(job.reconciler)
    const {term} = this.standingOf(job, action)
    const call = term && childController(signal, term)
    try {
      return await write({signal: call?.signal ?? signal, fence: () => void this.standingOf(job, action)})
    } finally {
      call?.abort(null)
    }
  }

  private async send(
    action: Action,
    latest: KubeObject | undefined,
    view: PassView,
    options: WriteOptions,
  ): Promise<KubeObject | undefined> {
    const {cluster, resource, key} = action
    if (!this.hasWritten) this.options.beforeFirstWrite?.()
    this.hasWritten = true

    if (action.verb === 'restart') {
      await restartVm(await this.cache.registry.client(cluster), key, options)
      return action.seen
    }
    if (action.verb === 'delete' || action.verb === 'evict') {
      const client = await this.cache.registry.client(cluster)
      const {uid} = action.seen.metadata
      if (action.verb === 'evict') await client.evict(key, {...options, uid})
      else
        await client.delete(resource, key, {
          ...options,
          uid,
          propagation: action.inForeground ? 'Foreground' : 'Background',
        })
      return undefined
    }
    const source = await this.cache.source(cluster, resource, key.namespace)
    return source.learn(key, async () => {
      if (action.verb === 'create') return source.client.create(resource, action.body, options)
      const {resourceVersion} = (latest ?? action.seen).metadata
      const metadata = {...(action.patch.metadata as object | undefined), resourceVersion}
      const reply = await source.client.patch(
        resource,
        key,
        {...action.patch, metadata},
        {...options, subresource: action.subresource, basis: view.basisOf(action)},
      )
      // The patch that takes the last finalizer is answered with the object that it has just let go.
      return action.releasesFinalizer && action.seen.metadata.finalizers?.length === 1 ? undefined : reply
    })
  }
}

function rightFor(action: Action): {verb: string; resource: Resource; subresource?: string} {
  const {verb, resource} = action
  if (verb === 'evict') return {verb: 'create', resource, subresource: 'eviction'}
  if (verb === 'restart') return {verb: 'update', resource: VirtualMachineRequests, subresource: 'restart'}
  return {verb, resource, subresource: action.verb === 'patch' ? action.subresource : undefined}
}

async function withKeys(action: Action): Promise<Action> {
  if (!action.keyPair) return action
  const data = await keyPair(action.keyPair.privateKey)
  if (action.verb === 'create') return {...action, body: applyMergePatch(action.body, {data})}
  return action.verb === 'patch' ? {...action, patch: {...action.patch, data}} : action
}

function isOutdated({verb}: Action, error: Failure): boolean {
  if (verb === 'restart') return false
  // To a creation, "not found" means the namespace.
  return (
    isApiError(error, 'conflict', 'already-exists') || (verb !== 'create' && isApiError(error, 'not-found'))
  )
}

function outcomeOf(action: Action, error: Failure): Outcome {
  if (isApiError(error, 'forbidden') && /cannot \w+ resource/.test(error.status.message ?? '')) {
    return {is: 'failed', action, reason: 'Forbidden', message: explain(error)}
  }
  // One pod that may not leave yet must not keep the others from leaving.
  if (action.verb === 'evict' && error instanceof ApiError) {
    const cause = error.status.details?.causes?.[0]?.message ?? error.status.message
    return {
      is: 'blocked',
      action,
      reason: 'DrainBlocked',
      message: `Pod ${keyText(action.key)} cannot be evicted yet: ${cause}`,
    }
  }
  const isFinal =
    isApiError(error, 'invalid') && error.status.details?.causes?.some(({field}) => field === 'metadata.name')
  return {is: 'failed', action, reason: 'WriteFailed', message: explain(error), isFinal}
}
