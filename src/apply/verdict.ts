import {ApiError, isApiError} from '../kube/errors.js'
import {ConfigMaps} from '../model/core.js'
import {textAt} from '../model/fields.js'
import {groupKindOf} from '../model/group-kind.js'
import {type AnyObject, keyText} from '../model/object.js'
import {installersOf, leftoverMessage} from './adoption.js'
import {PROVIDER_RECORD} from './clusterctl.js'
import {concurrently} from './concurrency.js'
import type {Context} from './context.js'
import {guardFields} from './field-loss.js'
import {isApplied} from './field-sets.js'
import {identityOf, objectText} from './input/manifest.js'
import {type Contents, describeSet, hasSetLabel, type Inventory, PART_OF} from './inventory.js'
import {Permissions} from './permissions.js'
import {DroppedWebhooks, type Removal, rehearseRemoval} from './pruning.js'
import {conflictsIn, evidentObstacle, isImmutable, refusalText} from './refusals.js'
import {creation, refusal, rehearse} from './rehearsal.js'
import {boundRole} from './rules.js'
import {sharingManager} from './sharing.js'
import {isChange, type Step} from './step.js'
import {asRefusal, type Survey} from './survey.js'
import type {ResolvedManifest} from './targets.js'

export interface Verdict {
  readonly steps: readonly Step[]
  readonly removals: readonly Removal[]
  readonly droppedWebhooks: DroppedWebhooks
  /** What the inventory holds while the pass runs, and at its end. */
  readonly during: Contents
  readonly after: Contents
  /** Whether there is anything to write, be it only the inventory. */
  readonly hasWrites: boolean
  /** What stops the run and is not about one of its objects. */
  readonly problems: readonly string[]
}

export const namespaceIdentity = (name = ''): string =>
  identityOf({apiVersion: 'v1', kind: 'Namespace', metadata: {name}})

/** What the server looks up when it admits the object. */
function referencesOf(object: AnyObject): string[] {
  if (object.kind !== 'Pod') return [boundRole(object)?.identity ?? '']
  const named = (apiVersion: string, kind: string, field: string, namespace?: string): string =>
    identityOf({apiVersion, kind, metadata: {namespace, name: textAt(object, 'spec', field) ?? ''}})
  return [
    named('v1', 'ServiceAccount', 'serviceAccountName', object.metadata.namespace),
    named('scheduling.k8s.io/v1', 'PriorityClass', 'priorityClassName'),
    named('node.k8s.io/v1', 'RuntimeClass', 'runtimeClassName'),
  ]
}

function isSettled({fieldManager, adopt}: Context, object: AnyObject, live: AnyObject): boolean {
  return (
    isApplied(object, live, fieldManager) && !(adopt && installersOf(live, object, fieldManager).length > 0)
  )
}

/** How one object is applied. */
export function contextOf(context: Context, {isShared, object}: ResolvedManifest): Context {
  if (isShared) return {...context, fieldManager: sharingManager(context)}
  // The record must say what is installed, whoever wrote it last.
  return groupKindOf(object) === PROVIDER_RECORD ? {...context, forceConflicts: true} : context
}

class Judge {
  readonly droppedWebhooks: DroppedWebhooks
  private readonly targets: Map<string, ResolvedManifest>
  private readonly permissions: Permissions
  private readonly setNames = new Map<string, Promise<string>>()

  constructor(
    private readonly context: Context,
    targets: readonly ResolvedManifest[],
    private readonly survey: Survey,
    removals: readonly Removal[],
  ) {
    this.targets = new Map(targets.map((target) => [target.identity, target]))
    this.permissions = new Permissions(context, this.targets)
    const remaining = [...survey.live.values()].flatMap((live) => (live instanceof ApiError ? [] : live))
    this.droppedWebhooks = new DroppedWebhooks(removals, remaining)
  }

  async step(target: ResolvedManifest): Promise<Step> {
    const context = contextOf(this.context, target)
    const {object, resource, readable} = target
    const live = this.survey.live.get(target.identity)
    if (live instanceof ApiError) return {target, ...refusal(context, target, live)}
    const obstacle = target.obstacle ?? (live && evidentObstacle(object, live))
    if (obstacle) return {target, live, outcome: 'failed', message: obstacle}
    const setId =
      live && !target.isShared && !hasSetLabel(context.set, live) && live.metadata.labels?.[PART_OF]
    if (setId && !context.takeFromSets) {
      const message = `It belongs to another set, ${await this.nameOfSet(setId)}. --take-from-sets moves it to this one.`
      return {target, live, outcome: 'conflict', message}
    }
    if (live && isSettled(context, object, live))
      return {
        target,
        live,
        outcome: 'unchanged',
        message: leftoverMessage(live, object, context.fieldManager),
      }
    const namespace = this.created(namespaceIdentity(object.metadata.namespace))
    const definition = readable?.versions[0] === resource.versions[0] ? undefined : target.definition
    const awaited = namespace ?? definition
    if (awaited) return this.unverified(target, live, `${objectText(awaited)} is applied`)
    try {
      return await guardFields(context, await rehearse(context, target, live))
    } catch (error) {
      const until = this.excuse(target, error)
      return until
        ? guardFields(context, await this.unverified(target, live, until))
        : {target, live, ...refusal(context, target, asRefusal(error), live)}
    }
  }

  async removal(removal: Removal): Promise<Removal> {
    const {resource, object} = removal
    try {
      await rehearseRemoval(this.context, removal)
      return removal
    } catch (error) {
      if (this.droppedWebhooks.culprit(error, resource)) return {...removal, unverified: true}
      return {
        ...removal,
        outcome: 'failed',
        message: `It cannot be pruned. ${refusalText(asRefusal(error), object)}`,
      }
    }
  }

  async inventoryProblem(inventory: Inventory, contents: Contents): Promise<string | undefined> {
    const metadata = this.context.set.inventory
    const verbs = this.created(namespaceIdentity(metadata.namespace)) ? ['create', 'patch'] : undefined
    const [refused, lacked] = await Promise.all([
      verbs ? undefined : this.tryInventory(inventory, contents),
      inventory.exists ? undefined : this.permissions.lackedOn(ConfigMaps, {metadata}, verbs ?? ['patch']),
    ])
    const problem = refused ?? lacked
    return problem && `The set cannot be recorded in ConfigMap ${keyText(metadata)}. ${problem}`
  }

  private async tryInventory(inventory: Inventory, contents: Contents): Promise<string | undefined> {
    const metadata = this.context.set.inventory
    try {
      await inventory.rehearse(contents)
      return undefined
    } catch (error) {
      // Another run has just made it, which taking the lock will show.
      if (isApiError(error, 'already-exists') || this.droppedWebhooks.culprit(error, ConfigMaps))
        return undefined
      if (isApiError(error, 'not-found'))
        return `Namespace ${metadata.namespace} does not exist. Create it, or give another -n.`
      return refusalText(asRefusal(error), {metadata})
    }
  }

  /** The object of this set with that identity, if it does not exist yet. */
  private created(identity: string): AnyObject | undefined {
    return this.survey.live.has(identity) ? undefined : this.targets.get(identity)?.object
  }

  /** What this very run will do that may cure a failed dry run. */
  private excuse({object, resource, definition}: ResolvedManifest, error: unknown): string | undefined {
    const webhook = this.droppedWebhooks.culprit(error, resource)
    if (webhook) return `the dropped webhook ${webhook} is gone`
    if (!(error instanceof ApiError) || conflictsIn(error).length > 0 || isImmutable(error)) return undefined
    if (error.kind === 'forbidden' || error.kind === 'not-found') {
      const missing = referencesOf(object).flatMap((identity) => this.created(identity) ?? [])
      const awaited = missing.find(({metadata}) => error.status.message?.includes(metadata.name))
      return awaited && `${objectText(awaited)} is applied`
    }
    const next = definition && this.targets.get(identityOf(definition))
    const current = next && this.survey.live.get(next.identity)
    const isChanging =
      next &&
      current &&
      !(current instanceof ApiError) &&
      !isApplied(next.object, current, this.context.fieldManager)
    return isChanging && !error.message.includes('webhook "')
      ? `${objectText(next.object)} is applied`
      : undefined
  }

  private async unverified(
    target: ResolvedManifest,
    live: AnyObject | undefined,
    until: string,
  ): Promise<Step> {
    const lacked = await this.permissions.lackedToApply(target, !live)
    if (lacked) return {target, live, outcome: 'failed', message: lacked}
    const finding = live ? {outcome: 'configured' as const} : creation(this.context, target)
    return {target, live, ...finding, unverified: true, message: `Unverified until ${until}.`}
  }

  private nameOfSet(id: string): Promise<string> {
    const name = this.setNames.get(id) ?? describeSet(this.context, id)
    this.setNames.set(id, name)
    return name
  }
}

/** A place stays on record while it may hold a member, or an object with the set's label. */
function contentsAfter(
  {set}: Context,
  targets: readonly ResolvedManifest[],
  survey: Survey,
  removals: readonly Removal[],
): Contents {
  const gone = new Set(
    removals.filter((removal) => isChange(removal) || removal.isLeaving).map(({object}) => object),
  )
  const left = survey.strays.filter(({object}) => !gone.has(object))
  const isCarried = (id: string): boolean =>
    survey.blindSpots.size > 0 || left.some(({object}) => object.metadata.labels?.[PART_OF] === id)
  return {
    places: [...survey.blindSpots.keys(), ...[...targets, ...left].map(({place}) => place)],
    formerIds: set.formerIds?.filter(isCarried) ?? [],
  }
}

/** Finds out what a pass would do and all that would stop it, and stores nothing. */
export async function judge(
  context: Context,
  targets: readonly ResolvedManifest[],
  survey: Survey,
  planned: readonly Removal[],
  inventory: Inventory,
): Promise<Verdict> {
  const court = new Judge(context, targets, survey, planned)
  const after = contentsAfter(context, targets, survey, planned)
  const during = {
    places: [...inventory.places, ...after.places, ...planned.map(({place}) => place)],
    formerIds: context.set.formerIds ?? [],
  }
  // Any write needs the lock, which is on the inventory. It is tried as soon as one is known to be due.
  let inventoryTrial: Promise<string | undefined> | undefined
  const tryInventory = (): Promise<string | undefined> =>
    (inventoryTrial ??= court.inventoryProblem(inventory, during))
  let judged = 0
  const judgeOne = async (target: ResolvedManifest): Promise<Step> => {
    const step = await court.step(target)
    context.progress(`Checking: ${++judged} of ${targets.length}`)
    if (isChange(step)) tryInventory().catch(() => {})
    return step
  }
  const isRecorded = inventory.holds(during) && inventory.holds(after)
  const [steps, removals] = await Promise.all([
    concurrently(targets, ({object}) => object, judgeOne),
    concurrently(
      planned,
      ({object}) => object,
      (removal) => court.removal(removal),
    ),
    isRecorded ? undefined : tryInventory(),
  ])
  const hasWrites =
    !isRecorded || [...steps, ...removals].some(isChange) || removals.some(({isLeaving}) => isLeaving)
  const inventoryProblem = hasWrites ? await tryInventory() : undefined
  const blindSpots = context.prune ? [...survey.blindSpots.values()] : []
  const problems = [
    ...blindSpots.map((cause) => `--prune cannot see all that the set holds. ${cause}`),
    inventoryProblem ?? [],
  ].flat()
  return {steps, removals, during, after, hasWrites, problems, droppedWebhooks: court.droppedWebhooks}
}
