import {ApiError, isApiError} from '../kube/errors.js'
import {ConfigMaps} from '../model/core.js'
import {textAt} from '../model/fields.js'
import {type AnyObject, keyOf, keyText} from '../model/object.js'
import {installersOf, leftoverMessage} from './adoption.js'
import {concurrently} from './concurrency.js'
import type {Context} from './context.js'
import {isApplied} from './field-sets.js'
import {identityOf, objectText} from './input/manifest.js'
import {describeSet, type Inventory, PART_OF, type Place} from './inventory.js'
import {Permissions} from './permissions.js'
import {DroppedWebhooks, isProvenMember, planRemoval, type Removal} from './pruning.js'
import {conflictsIn, evidentObstacle, isImmutable, refusalText} from './refusals.js'
import {creation, refusal, rehearse} from './rehearsal.js'
import {boundRole} from './rules.js'
import type {Step} from './step.js'
import {asRefusal, type Survey} from './survey.js'
import type {ResolvedManifest} from './targets.js'

export interface Verdict {
  readonly steps: readonly Step[]
  readonly removals: readonly Removal[]
  readonly droppedWebhooks: DroppedWebhooks
  /** Where members may be while the pass runs. */
  readonly places: readonly Place[]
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

class Judge {
  readonly droppedWebhooks: DroppedWebhooks
  readonly removals: Removal[]
  private readonly targets: Map<string, ResolvedManifest>
  private readonly permissions: Permissions
  private readonly setNames = new Map<string, Promise<string>>()

  constructor(
    private readonly context: Context,
    targets: readonly ResolvedManifest[],
    private readonly survey: Survey,
  ) {
    this.targets = new Map(targets.map((target) => [target.identity, target]))
    this.permissions = new Permissions(context, this.targets)
    this.removals = survey.strays
      .filter(({object}) => isProvenMember(context, object))
      .map((member) => planRemoval(context, member, targets))
    const remaining = [...survey.live.values()].flatMap((live) => (live instanceof ApiError ? [] : live))
    this.droppedWebhooks = new DroppedWebhooks(this.removals, remaining)
  }

  async step(target: ResolvedManifest): Promise<Step> {
    const {context} = this
    const {object, resource, readable} = target
    const live = this.survey.live.get(target.identity)
    if (live instanceof ApiError) return {target, ...refusal(context, target, live)}
    const obstacle = target.obstacle ?? (live && evidentObstacle(object, live))
    if (obstacle) return {target, live, outcome: 'failed', message: obstacle}
    const setId = live?.metadata.labels?.[PART_OF] || context.set.id
    if (setId !== context.set.id && !context.takeFromSets) {
      const message = `It belongs to another set, ${await this.nameOfSet(setId)}. --take-from-sets moves it to this one.`
      return {target, live, outcome: 'conflict', message}
    }
    if (live && this.isSettled(object, live))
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
      return await rehearse(context, target, live)
    } catch (error) {
      const until = this.excuse(target, error)
      return until
        ? this.unverified(target, live, until)
        : {target, live, ...refusal(context, target, asRefusal(error), live)}
    }
  }

  async removal(removal: Removal): Promise<Removal> {
    const {client, signal} = this.context
    const {resource, object, outcome} = removal
    try {
      if (outcome === 'pruned')
        await client.delete(resource, keyOf(object), {dryRun: true, uid: object.metadata.uid, signal})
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

  async inventoryProblem(inventory: Inventory, places: readonly Place[]): Promise<string | undefined> {
    const key = this.context.set.inventory
    const problem = await this.tryInventory(inventory, places)
    return problem && `The set cannot be recorded in ConfigMap ${keyText(key)}. ${problem}`
  }

  private async tryInventory(inventory: Inventory, places: readonly Place[]): Promise<string | undefined> {
    const metadata = this.context.set.inventory
    const lacked = (verb: string): Promise<string | undefined> =>
      this.permissions.lackedOn(ConfigMaps, {metadata}, [verb])
    if (this.created(namespaceIdentity(metadata.namespace))) return lacked('create')
    const mayNarrow = this.removals.some(({outcome}) => outcome === 'pruned')
    if (inventory.holds(places)) return mayNarrow ? lacked('patch') : undefined
    try {
      await inventory.record(places, true)
      return undefined
    } catch (error) {
      if (this.droppedWebhooks.culprit(error, ConfigMaps)) return undefined
      if (isApiError(error, 'not-found'))
        return `Namespace ${metadata.namespace} does not exist. Create it, or give another -n.`
      return refusalText(asRefusal(error), {metadata})
    }
  }

  private isSettled(object: AnyObject, live: AnyObject): boolean {
    const {fieldManager, adopt} = this.context
    return (
      isApplied(object, live, fieldManager) && !(adopt && installersOf(live, object, fieldManager).length > 0)
    )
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

/** Finds out what a pass would do and all that would stop it, and stores nothing. */
export async function judge(
  context: Context,
  targets: readonly ResolvedManifest[],
  survey: Survey,
  inventory: Inventory,
): Promise<Verdict> {
  const court = new Judge(context, targets, survey)
  const places = [...inventory.places, ...[...targets, ...court.removals].map(({place}) => place)]
  let judged = 0
  const judgeOne = (target: ResolvedManifest): Promise<Step> =>
    court.step(target).finally(() => context.progress(`Checking: ${++judged} of ${targets.length}`))
  const [steps, removals, inventoryProblem] = await Promise.all([
    concurrently(targets, ({object}) => object, judgeOne),
    Promise.all(court.removals.map((removal) => court.removal(removal))),
    court.inventoryProblem(inventory, places),
  ])
  const blindSpots = context.prune ? [...survey.blindSpots.values()] : []
  const problems = [
    ...blindSpots.map((cause) => `--prune cannot see all that the set holds. ${cause}`),
    inventoryProblem ?? [],
  ].flat()
  return {steps, removals, places, problems, droppedWebhooks: court.droppedWebhooks}
}
